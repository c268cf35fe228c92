"""Times headrace as a client of a server: its rows a second beside saturate's, and its window beside fixed ones."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from common.arguments import existing_file, positive
from common.environment import BENCH, ROOT, note
from common.machine import cpu_field
from common.processes import Run, measure, write_rows
from common.report import time_in_turns

VARIABLES = {"PYTHONPATH": f"{BENCH}:{ROOT / 'build/python'}", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
SEARCH_ROWS = 3000
WINDOW_ROWS = 2000
# For each capacity, the seconds of a request.
SATURATING = {1: 0.004, 8: 0.03, 64: 0.25, 256: 1.0}


@contextlib.contextmanager
def serving(capacity: int, seconds: float, spread: float = 0) -> Iterator[str]:
    command = [sys.executable, "-m", "remote.server", str(capacity), str(seconds), str(spread)]
    with subprocess.Popen(command, env=os.environ | VARIABLES, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def run_client(count: int, command: Callable[[Path, Path], list[str | Path]], whole_process: bool) -> Run:
    rows = [{"id": str(n), "text": f"Say briefly what a water mill does, for reader {n}."} for n in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        words = command(write_rows(rows, folder), Path(folder) / "out")
        start = time.perf_counter()
        summary, peak = measure(words, VARIABLES)
        seconds = time.perf_counter() - start
    if summary["rows_processed"] != count:
        sys.exit(f"{words[0]} did {summary['rows_processed']} rows of {count}.")
    return Run(elapsed_s=seconds if whole_process else summary["elapsed_s"], load_s=0, peak_rss_bytes=peak, texts=[])


def run_command(binary: Path, url: str, count: int, *more: str) -> Run:
    flags = ["--prompt", "{text}", "--id-column", "id", "--max-new-tokens", "64", "--endpoint", url, "--json", *more]
    return run_client(count, lambda rows, out: [binary, "generate", rows, "-o", out, *flags], whole_process=True)


def run_pump(library: str, url: str, count: int, setting: dict[str, int]) -> Run:
    script = [sys.executable, "-m", "remote.pump", library]
    return run_client(count, lambda rows, out: [*script, rows, url, out, json.dumps(setting)], whole_process=False)


def best_peer_setting(url: str) -> dict[str, int]:
    def seconds(setting: dict[str, int]) -> float:
        taken = run_pump("saturate", url, SEARCH_ROWS, setting).elapsed_s
        note(f"{SEARCH_ROWS / taken:8.0f} rows/s for saturate with {setting}")
        return taken

    windows: list[dict[str, int]] = [{}, *({"window": width} for width in (1, 2, 4, 8, 16, 64))]
    return min((window | {"flush_every": 1000} for window in windows), key=seconds)


def time_speed(args: argparse.Namespace) -> dict[str, Any]:
    with serving(0, 0) as url:
        setting = args.peer_setting or best_peer_setting(url)
        clients: dict[str, Callable[[], Run]] = {
            "headrace generate": partial(run_command, args.binary, url, args.rows),
            "headrace.pump": partial(run_pump, "headrace", url, args.rows, {}),
            "saturate.pump": partial(run_pump, "saturate", url, args.rows, setting),
        }
        runs = time_in_turns(clients, args.repeats)
    rates = {name: args.rows / median(run.elapsed_s for run in own) for name, own in runs.items()}
    return {"rows": args.rows, "saturate": version("saturate"), "peer_setting": setting, "rows_per_second": rates}


def time_window(args: argparse.Namespace, capacity: int) -> dict[str, Any]:
    def rate(*flags: str) -> float:
        with serving(capacity, SATURATING[capacity], args.spread) as url:
            found = WINDOW_ROWS / run_command(args.binary, url, WINDOW_ROWS, *flags).elapsed_s
        note(f"{found:8.1f} rows/s at a capacity of {capacity} {' '.join(flags)}")
        return found

    fixed = {width: rate("--concurrency", str(width)) for width in (capacity, 2 * capacity)}
    best = max(fixed, key=lambda width: fixed[width])
    figures = {"found": rate(), "best_fixed": fixed[best], "best_window": best}
    return {"capacity": capacity, "seconds": SATURATING[capacity], **figures}


def markdown(report: dict[str, Any]) -> str:
    lines = [f"{report['cpu']}, {report['cores']} cores, which the server shares."]
    if speed := report.get("speed"):
        rates = speed["rows_per_second"]
        lines += ["", "| Client | Rows a second | Speed |", "|---|--:|--:|"]
        lines += [f"| {name} | {rate:,.0f} | {rate / rates['saturate.pump']:.1f}× |" for name, rate in rates.items()]
        lines += ["", "{rows:,} rows. saturate {saturate}, with `{peer_setting}`.".format(**speed)]
    if windows := report.get("windows"):
        lines += ["", "| Capacity | Seconds a request | Rows a second | With the best fixed window | Share |"]
        cells = "| {capacity} | {seconds} | {found:.0f} | {best_fixed:.0f}, at {best_window} | {share:.0%} |"
        lines += ["|--:|--:|--:|--:|--:|", *(cells.format(**w, share=w["found"] / w["best_fixed"]) for w in windows)]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=existing_file, default=str(ROOT / "build/bin/headrace"))
    parser.add_argument("--only", choices=["speed", "window"])
    parser.add_argument("--rows", type=positive, default=30_000, help="for the speed (default: %(default)s)")
    parser.add_argument("--repeats", type=positive, default=3, help="timed runs for the speed (default: 3)")
    parser.add_argument("--peer-setting", type=json.loads, help='skip the search: such as {"window": 4}')
    parser.add_argument("--spread", type=float, default=0.3, help="of the log of a request's seconds (default: 0.3)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON in place of the tables")
    args = parser.parse_args()
    report: dict[str, Any] = {"cpu": cpu_field("model name"), "cores": len(os.sched_getaffinity(0))}
    if args.only != "window":
        report["speed"] = time_speed(args)
    if args.only != "speed":
        report["windows"] = [time_window(args, capacity) for capacity in SATURATING]
    print(json.dumps(report) if args.json else markdown(report))


if __name__ == "__main__":
    main()
