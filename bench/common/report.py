"""Times engines in turns, and gives the figures that every report has."""

import argparse
import json
import math
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from statistics import median
from typing import Any

from common.environment import ENVIRONMENT, note
from common.machine import cpu_name
from common.peer_setting import PeerSetting
from common.processes import Run

Report = dict[str, Any]
# For a figure's key, its heading and its format.
Columns = dict[str, tuple[str, str]]


def time_in_turns(
    engines: dict[str, Callable[[], Run]], repeats: int, seconds_each: float = math.inf
) -> dict[str, list[Run]]:
    """Each round starts with another engine, so that a machine that drifts favours none.

    An engine sits out the later rounds once its runs have taken `seconds_each`.
    """
    names = list(engines)
    runs: dict[str, list[Run]] = {name: [] for name in names}
    spent = dict.fromkeys(names, 0.0)
    for turn in range(repeats):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            if spent[name] >= seconds_each:
                continue
            started = time.monotonic()
            runs[name].append(engines[name]())
            spent[name] += time.monotonic() - started
            note(f"round {turn + 1} of {repeats}: {runs[name][-1].elapsed_s:6.2f} s for {name}")
    return runs


def headrace_version(args: argparse.Namespace) -> str:
    return subprocess.run([args.binary, "--version"], capture_output=True, text=True, check=True).stdout.split()[-1]


def make_report(
    args: argparse.Namespace,
    setting: PeerSetting | dict[str, Any],
    runs: dict[str, list[Run]],
    own_figures: Callable[[Run], dict[str, float]],
    peer: str = "ctranslate2",
) -> Report:
    """Each of an engine's figures is the median over its runs."""
    peer_seconds = median(run.elapsed_s for run in runs[peer])
    ours = headrace_version(args)
    engines = []
    for name, own in runs.items():
        figures = [
            {"elapsed_s": run.elapsed_s, "load_s": run.load_s, "peak_rss_bytes": run.peak_rss_bytes, **own_figures(run)}
            for run in own
        ]
        medians = {key: median(one[key] for one in figures) for key in figures[0]}
        engines.append(
            {
                "name": name,
                "version": ours if name == "headrace" else version(name),
                "runs_s": [run.elapsed_s for run in own],
                f"speed_vs_{peer}": peer_seconds / medians["elapsed_s"],
                **medians,
            }
        )
    return {
        "cpu": cpu_name(),
        "threads": args.threads,
        "isa": runs["headrace"][0].isa,
        "isa_cap": args.isa,
        "model": args.model,
        "precision": args.precision,
        "repeats": args.repeats,
        "peer": peer,
        "peer_setting": setting if isinstance(setting, dict) else asdict(setting),
        "engines": engines,
    }


def markdown(report: Report, work: str, own_columns: Columns) -> str:
    """A column whose figure was not measured is left out."""
    speed = f"speed_vs_{report['peer']}"
    columns = {
        "name": ("Engine", "{name} {version}"),
        "elapsed_s": ("Seconds", "{elapsed_s:.2f}"),
        "runs_s": ("Range", "{least:.2f}-{most:.2f}"),
        speed: ("Speed", f"{{{speed}:.2f}}×"),
        **own_columns,
        "peak_rss_bytes": ("Peak memory", "{megabytes:.0f} MB"),
        "load_s": ("Second load", "{load_s:.2f} s"),
    }
    headings, cells = zip(*(column for key, column in columns.items() if key in report["engines"][0]), strict=True)
    lines = [
        f"{report['model']} at {report['precision']}, greedy, {work}, median of {report['repeats']}.",
        "{cpu}, {threads} threads, {isa}".format(**report) + (", every engine capped." if report["isa_cap"] else "."),
        "",
        f"| {' | '.join(headings)} |",
        "|---|" + "--:|" * (len(headings) - 1),
    ]
    for row in report["engines"]:
        shown = {"least": min(row["runs_s"]), "most": max(row["runs_s"]), "megabytes": row["peak_rss_bytes"] / 1e6}
        lines.append(f"| {' | '.join(cells)} |".format(**row, **shown))
    return "\n".join([*lines, "", f"The peer's setting: `{json.dumps(report['peer_setting'])}`"])


def publish(args: argparse.Namespace, report: Report, table: str, name: str) -> None:
    saved = ENVIRONMENT / f"{name}.json"
    saved.write_text(json.dumps(report, indent=2) + "\n")
    print(json.dumps(report) if args.json else table)
    note(f"The full report is in {saved}.")
