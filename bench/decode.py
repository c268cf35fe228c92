"""Times `headrace bench decode` beside Python's tarfile with soundfile. docs/bench-stages.md gives the method."""

import argparse
import io
import itertools
import json
import math
import os
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import soundfile

from common.arguments import existing_file, positive
from common.environment import ROOT, note
from common.machine import cpu_field
from common.processes import measure

SAMPLE_RATE = 16_000
Timing = dict[str, Any]


def write_shards(clips: list[Path], folder: Path, count: int, seconds: float) -> list[Path]:
    """WebDataset shards, in which the clips repeat until each holds that much audio."""
    coming = itertools.cycle([(clip.read_bytes(), soundfile.info(clip).duration) for clip in clips])
    shards = [folder / f"{number:03}.tar" for number in range(count)]
    for shard in shards:
        with tarfile.open(shard, "w") as tar:
            held, key = 0.0, 0
            while held < seconds:
                audio, duration = next(coming)
                for extension, content in [("flac", audio), ("txt", b"what was said")]:
                    member = tarfile.TarInfo(f"{key:06}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
                held, key = held + duration, key + 1
    os.sync()  # or the kernel would write them out during a timing
    return shards


def decode_shard(shard: Path) -> list[float]:
    """Each sample's seconds."""
    lengths = []
    with tarfile.open(shard, "r:") as tar:
        for member in tar:
            if member.name.endswith(".flac") and (file := tar.extractfile(member)):
                samples, rate = soundfile.read(io.BytesIO(file.read()), dtype="float32")
                lengths.append(len(samples) / rate)
    return lengths


def time_python(shards: list[Path], workers: int) -> Timing:
    """A worker is a process, so none waits for the interpreter's lock. They start before the clock does."""
    with ProcessPoolExecutor(workers) as pool:
        list(pool.map(soundfile.check_format, ["FLAC"] * workers))
        start = time.perf_counter()
        lengths = list(itertools.chain.from_iterable(pool.map(decode_shard, shards)))
        elapsed = time.perf_counter() - start
    return {"samples": len(lengths), "audio_hours": sum(lengths) / 3600, "elapsed_s": elapsed}


def time_headrace(binary: Path, shards: list[Path], workers: int) -> Timing:
    flags = ["--workers", str(workers), "--shards", str(len(shards)), "--json"]
    return dict(measure([binary, "bench", "decode", *shards, *flags], {})[0][0])


def compare(args: argparse.Namespace, shards: list[Path], workers: int) -> Timing:
    engines = {
        "headrace": lambda: time_headrace(args.binary, shards, workers),
        "python": lambda: time_python(shards, workers),
    }
    runs: dict[str, list[Timing]] = {name: [] for name in engines}
    for turn in range(args.repeats):
        for name in sorted(engines, reverse=turn % 2 == 1):
            runs[name].append(engines[name]())
            note(f"--workers {workers}, round {turn + 1}: {runs[name][-1]['elapsed_s']:6.2f} s for {name}")
    ours, peer = runs["headrace"][0], runs["python"][0]
    if ours["samples"] != peer["samples"] or not math.isclose(ours["audio_hours"], peer["audio_hours"]):
        sys.exit(f"The two did not decode the same audio: {ours} and {peer}")
    seconds = {name: [run["elapsed_s"] for run in own] for name, own in runs.items()}
    rates = {name: 3600 * peer["audio_hours"] / median(own) for name, own in seconds.items()}
    return {
        "workers": workers,
        "samples": peer["samples"],
        "audio_hours": peer["audio_hours"],
        "runs_s": seconds,
        "audio_sec_per_sec": rates,
        "speed_vs_python": rates["headrace"] / rates["python"],
    }


def markdown(report: dict[str, Any]) -> str:
    row = (
        "| {workers} | {audio_sec_per_sec[headrace]:,.0f} | {audio_sec_per_sec[python]:,.0f} | {speed_vs_python:.2f}× |"
    )
    return "\n".join(
        [
            "{samples} samples, {audio_hours:.2f} hours".format(**report["results"][0])
            + ", {shards} shards, median of {repeats}. {cpu}. {peer}.".format(**report),
            "",
            "| Workers | headrace, audio s/s | Python, audio s/s | Speed |",
            "|--:|--:|--:|--:|",
            *(row.format(**result) for result in report["results"]),
        ]
    )


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="?", type=Path, default=ROOT / "examples", help="a folder of 16 kHz FLAC files")
    parser.add_argument("--workers", type=positive, nargs="+", default=sorted({1, cores}), help="default: 1 and all")
    parser.add_argument("--shards", type=positive, default=4 * cores, help="default: 4 for each core")
    parser.add_argument("--shard-minutes", type=positive, default=30, help="of audio in each (default: 30)")
    parser.add_argument("--repeats", type=positive, default=5, help="timed runs of each (default: 5)")
    parser.add_argument("--binary", type=existing_file, default=str(ROOT / "build/bin/headrace"))
    parser.add_argument("--json", action="store_true", help="print the report as JSON in place of the table")
    args = parser.parse_args()
    clips = sorted(args.clips.rglob("*.flac"))
    if not clips or any(info.samplerate != SAMPLE_RATE or not info.frames for info in map(soundfile.info, clips)):
        parser.error(f"{args.clips} must hold .flac files, all with sound at 16 kHz")

    with tempfile.TemporaryDirectory() as folder:
        shards = write_shards(clips, Path(folder), args.shards, 60 * args.shard_minutes)
        results = [compare(args, shards, workers) for workers in args.workers]
    peer = f"soundfile {soundfile.__version__} with libsndfile {soundfile.__libsndfile_version__}"
    report = {"cpu": cpu_field("model name"), "peer": peer, "shards": args.shards, "repeats": args.repeats}
    report["results"] = results
    print(json.dumps(report) if args.json else markdown(report))


if __name__ == "__main__":
    main()
