"""Times a published shape with random weights in headrace beside Transformers. docs/verify.md gives the method."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from common import environment
from common.arguments import existing_file, parse_with_timing_flags, positive
from common.machine import confine, cpu_field
from common.processes import Run, measure, run_job, run_module
from common.report import make_report, markdown, publish, time_in_turns
from decoders.runs import TOKEN_COLUMNS, quickest, token_figures
from families.shapes import SHAPES

PEER = "transformers"
PROMPT = "Describe this video in detail."
SECONDS = {"transcribe": 10, "caption": 4}
FRAME_SIZE = (640, 360)


def prepare(name: str, folder: Path, clip: Path, seconds: int) -> None:
    import numpy as np

    from families import media

    if not folder.exists():
        from families.random_checkpoint import write_checkpoint

        environment.note(f"Making {folder}")
        write_checkpoint(folder, SHAPES[name])
    speech = np.resize(media.samples_of(environment.ROOT / "examples/train.flac"), seconds * media.RATE)
    if clip.suffix == ".wav":
        media.write_sound(clip, speech)
    else:
        media.write_video(clip, speech, seconds, *FRAME_SIZE)


def run_headrace(args: argparse.Namespace, shared: list[str], clip: Path) -> Run:
    job = SHAPES[args.model].job
    own = ["--language", "en", "--no-fallback"] if job == "transcribe" else ["--prompt", PROMPT, "--ignore-end"]
    row = {"id": "clip", "audio_filepath" if job == "transcribe" else "video": str(clip)}
    summary, peak, (result,) = run_job(args.binary, job, [row], *shared, *own, "--max-new-tokens", str(args.tokens))
    tokens = result["prompt_tokens"], result["completion_tokens"]
    return Run(summary["elapsed_s"], summary["load_s"], peak, [], summary["isa"], *tokens)


def compare(args: argparse.Namespace, shared: list[str], folder: Path, clip: Path) -> None:
    def peer(setting: dict[str, Any]) -> Run:
        job = {key: getattr(args, key) for key in ("threads", "tokens", "seconds")}
        job |= {"job": SHAPES[args.model].job, "model": str(folder), "clip": str(clip), "prompt": PROMPT}
        return run_module("families.peer", job | setting, [])

    # Without instructions for it, PyTorch's bf16 is many times slower than its fp32.
    settings = [{"dtype": "float32"}] + ([{"dtype": "bfloat16"}] if "bf16" in cpu_field("flags") else [])
    setting = args.peer_setting or quickest(settings, peer, args.search_runs)
    engines = {"headrace": lambda: run_headrace(args, shared, clip), PEER: lambda: peer(setting)}
    runs = time_in_turns(engines, args.repeats)
    if len(counts := {(run.tokens_in, run.tokens_out) for own in runs.values() for run in own}) > 1:
        sys.exit(f"The engines did unlike work. Their tokens in and out: {sorted(counts)}.")
    report = make_report(args, setting, runs, token_figures, PEER)
    publish(args, report, markdown(report, f"a clip of {args.seconds} s", TOKEN_COLUMNS), f"report-{args.model}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SHAPES)
    parser.add_argument("--seconds", type=positive, help="of the clip (default: 10 of speech, or 4 of video)")
    parser.add_argument("--tokens", type=positive, default=32, help="tokens out (default: %(default)s)")
    parser.add_argument("--memory", action="store_true", help="give only headrace's peak memory. A video is scored")
    parser.add_argument("--binary", type=existing_file, default=str(environment.ROOT / "build/bin/headrace"))
    args = parse_with_timing_flags(parser, precisions=["int8", "int4", "bf16", "fp32"], peer_setting=dict)
    job = SHAPES[args.model].job
    args.seconds = args.seconds or SECONDS[job]
    environment.enter()
    confine(args.threads, args.isa)

    folder = environment.ENVIRONMENT / "models" / args.model
    shared = ["--model", str(folder), "--precision", args.precision, "--threads", str(args.threads)]
    with tempfile.TemporaryDirectory() as scratch:
        clip = Path(scratch) / ("clip.wav" if job == "transcribe" else "clip.mov")
        with ProcessPoolExecutor(1) as apart:  # PyTorch's memory must not become this process's
            apart.submit(prepare, args.model, folder, clip, args.seconds).result()
        if args.memory and job == "caption":
            questions = environment.ROOT / "examples/questions.json"
            peak = measure([args.binary, "score", clip, "--questions", questions, "--json", *shared], {})[1]
        else:
            peak = run_headrace(args, shared, clip).peak_rss_bytes  # it packs, so every timed load is a second load
        if args.memory:
            print(f"{args.model} at {args.precision} peaks at {peak / 1e6:.0f} MB on a clip of {args.seconds} s.")
        else:
            compare(args, shared, folder, clip)


if __name__ == "__main__":
    main()
