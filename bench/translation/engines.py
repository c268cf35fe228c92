"""One run of an engine over the lines."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from common.environment import note
from common.openvino_models import openvino_model
from common.peer_setting import PeerSetting, Setting
from common.processes import Run, run_job, run_module, run_peer_module
from common.server import Client, serve
from translation.dialects import Dialect
from translation.lines import Line


def translate(args: argparse.Namespace, lines: list[Line], *flags: str) -> tuple[Any, int, list[dict[str, Any]]]:
    rows = [{"id": line.id, "text": line.text} for line in lines]
    languages = ["--from", "en", "--to", args.to] if args.to else []
    return run_job(args.binary, "translate", rows, "--column", "text", "--model", args.model, *languages, *flags)


def run_headrace(args: argparse.Namespace, lines: list[Line], *flags: str) -> Run:
    summary, peak, rows = translate(args, lines, *flags)
    texts = [row["translation"] for row in rows]
    tokens = summary["prompt_tokens"], summary["completion_tokens"]
    return Run(summary["elapsed_s"], summary["load_s"], peak, texts, summary["isa"], *tokens)


def run_server(args: argparse.Namespace, lines: list[Line], *flags: str) -> Run:
    def ask(client: Client, text: str) -> str:
        answer = client.request("/translate", {"q": text, "source": "en", "target": args.to})
        return str(json.loads(answer)["translatedText"])

    return serve(args, ask, [line.text for line in lines], *flags)


def whole_lines(args: argparse.Namespace, lines: list[Line], *flags: str) -> list[Line]:
    """Those that headrace gives the model in one piece, as the others do. It splits a line of several sentences.

    With one new token allowed, a row's count of them is its count of sentences.
    """
    _, _, rows = translate(args, lines, *flags, "--max-new-tokens", "1")
    return kept(lines, [row["completion_tokens"] == 1 for row in rows], "are not one sentence")


def loopless_lines(args: argparse.Namespace, lines: list[Line], *flags: str) -> list[Line]:
    """headrace stops a loop that the peer runs to the limit, which is less work and not more speed."""
    _, _, rows = translate(args, lines, *flags)
    return kept(lines, ["looping" not in row["flags"] for row in rows], "make the model loop")


def kept(lines: list[Line], keep: list[bool], reason: str) -> list[Line]:
    if not all(keep):
        note(f"Left out {keep.count(False)} of {len(lines)} lines, which {reason}.")
    if not any(keep):
        sys.exit("No line is left.")
    return [line for line, wanted in zip(lines, keep, strict=True) if wanted]


def run_openvino(args: argparse.Namespace, lines: list[Line], dialect: Dialect, setting: Setting) -> Run:
    job = {"dialect": asdict(dialect), "clients": args.clients, "model": str(openvino_model(args.model))}
    return run_module("translation.openvino_peer", job | setting, [{"text": line.text} for line in lines])


def run_peer(args: argparse.Namespace, lines: list[Line], dialect: Dialect, setting: PeerSetting) -> Run:
    job = {"dialect": asdict(dialect), "clients": args.clients}
    rows = [{"text": line.text} for line in lines]
    return run_peer_module(args, "translation.peer", setting, job, rows, [dialect.pieces_file])
