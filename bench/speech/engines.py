"""One run of an engine over the clips."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from common.arguments import base_arguments, existing_file
from common.environment import ROOT
from common.openvino_models import openvino_model
from common.peer_setting import PeerSetting, Setting
from common.processes import Run, run_job, run_module, run_peer_module
from common.server import Client, serve
from speech.clips import Clip
from speech.whisper_cpp_build import whisper_cpp_model


def speech_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = base_arguments(description, "openai/whisper-base")
    examples = ROOT / "examples/manifest.jsonl"
    parser.add_argument("manifest", nargs="?", type=existing_file, default=examples, help="a NeMo manifest")
    parser.add_argument("--language", default="en", help="Whisper's code (default: %(default)s)")
    return parser


def run_headrace(args: argparse.Namespace, clips: list[Clip], *flags: str) -> Run:
    job = ["--model", args.model, "--language", args.language, *flags]
    summary, peak, rows = run_job(args.binary, "transcribe", [asdict(clip) for clip in clips], *job)
    return Run(summary["elapsed_s"], summary["load_s"], peak, [row["text"] for row in rows], summary["isa"])


def run_server(args: argparse.Namespace, clips: list[Clip], *flags: str) -> Run:
    def transcribe(client: Client, path: str) -> str:
        answer = client.upload("/v1/audio/transcriptions", Path(path).read_bytes(), language=args.language)
        return str(json.loads(answer)["text"])

    return serve(args, transcribe, [clip.audio_filepath for clip in clips], *flags)


def run_openvino(args: argparse.Namespace, clips: list[Clip], setting: Setting, beam: int) -> Run:
    model = openvino_model(args.model)
    job = {"engine": "openvino", "model": str(model), "language": args.language, "beam": beam, "batch": 1}
    return run_module("speech.peer", job | setting, [asdict(clip) for clip in clips])


def run_whisper_cpp(args: argparse.Namespace, clips: list[Clip], setting: Setting, beam: int) -> Run:
    model = whisper_cpp_model(args.model)
    job = {"engine": "whisper.cpp", "model": str(model), "language": args.language, "beam": beam, "batch": 1}
    return run_module("speech.peer", job | setting, [asdict(clip) for clip in clips])


def run_peer(args: argparse.Namespace, clips: list[Clip], engine: str, setting: PeerSetting, beam: int = 1) -> Run:
    """The engine is CTranslate2 or rests on it."""
    job = {"engine": engine, "language": args.language, "beam": beam}
    files = ["tokenizer.json", "preprocessor_config.json"]
    return run_peer_module(args, "speech.peer", setting, job, [asdict(clip) for clip in clips], files)
