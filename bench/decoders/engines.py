"""One run of an engine over prompts or clips."""

import argparse
import sys
from pathlib import Path
from typing import Any

from common.checkpoint import checkpoint
from common.machine import cpu_field
from common.peer_setting import Setting
from common.processes import Run, module_output, run_module
from decoders.llama_cpp_build import converted_model, converted_tower
from decoders.runs import run_headrace

Rows = list[dict[str, Any]]
TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIDEO_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
PROMPT = "Describe this video in detail."


def text_rows(path: Path, sequences: int, lines_each: int) -> Rows:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    if len(lines) < sequences * lines_each:
        sys.exit(f"{path} has fewer than {sequences * lines_each} lines.")
    starts = range(0, sequences * lines_each, lines_each)
    return [{"id": str(first), "text": " ".join(lines[first : first + lines_each])} for first in starts]


def video_rows(clips: list[Path]) -> Rows:
    return [{"id": str(clip), "video": str(clip)} for clip in clips]


def generate(args: argparse.Namespace, rows: Rows) -> Run:
    return run_headrace(args, "generate", "text", rows, "--raw", "--prompt", "{text}")


def caption(args: argparse.Namespace, rows: Rows) -> Run:
    return run_headrace(args, "caption", "caption", rows, "--prompt", PROMPT, "--max-frames", str(args.max_frames))


def llama_cpp_job(args: argparse.Namespace) -> dict[str, Any]:
    files = {
        "model": converted_model(args.model, args.precision),
        "tokenizer": checkpoint(args.model) / "tokenizer.json",
    }
    return {key: str(path) for key, path in files.items()} | {"tokens": args.tokens, "threads": args.threads}


def run_llama_cpp(args: argparse.Namespace, rows: Rows, setting: Setting) -> Run:
    return run_module("decoders.llama_cpp_peer", llama_cpp_job(args) | setting, rows)


def transformers_job(args: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in ("model", "threads", "max_frames", "tokens")} | {"prompt": PROMPT}


def transformers_settings() -> list[Setting]:
    # Without instructions for it, PyTorch's bf16 is many times slower than its fp32.
    return [{"dtype": "fp32"}] + ([{"dtype": "bf16"}] if "bf16" in cpu_field("flags") else [])


def run_transformers(args: argparse.Namespace, rows: Rows, setting: Setting) -> Run:
    return run_module("decoders.transformers_peer", transformers_job(args) | setting, rows)


def with_prompts(args: argparse.Namespace, rows: Rows) -> Rows:
    """Adds the frames and the prompt that Transformers would give the model."""
    return list(module_output("decoders.video_prompts", transformers_job(args), rows)[0])


def run_mtmd(args: argparse.Namespace, prompted: Rows, setting: Setting) -> Run:
    tower = {"tower": str(converted_tower(args.model, setting["tower_type"]))}
    return run_module("decoders.mtmd_peer", llama_cpp_job(args) | tower | setting, prompted)
