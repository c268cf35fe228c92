"""What the rows of the table share."""

import argparse
from typing import Any

from common.machine import cpu_isas

MANIFEST = "speech-en/manifest.jsonl"
ENGLISH, GERMAN = "translation/news.en.txt", "translation/news.de.txt"
VIDEOS = ("video/flower.mp4", "video/friday.mp4", "video/bottle-detection.mp4")


def variant(args: argparse.Namespace, **changes: Any) -> argparse.Namespace:
    return argparse.Namespace(**vars(args) | changes)


def at_most(args: argparse.Namespace, count: int) -> int:
    return min(count, args.limit or count)


def bulk_target(without_vnni: float, isa: str | None = None) -> float:
    """With VNNI the hardware's limit is further from the peers."""
    return 3 if (isa or cpu_isas()[-1]) in {"avxvnni", "vnni", "amx"} else without_vnni


def shared_flags(args: argparse.Namespace) -> list[str]:
    return ["--precision", args.precision, "--threads", str(args.threads)]
