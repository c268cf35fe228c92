"""Times headrace against several peers, without paying in full for those that cannot win."""

import argparse
import hashlib
import json
import math
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from typing import Any

from common.environment import ENVIRONMENT, note
from common.machine import cpu_name, may_use_avx512
from common.peer_setting import Setting, Steps, climb
from common.processes import Run
from common.report import time_in_turns
from targets.results import OURS, Engine

SEARCHES = ENVIRONMENT / "searches"
# A sample is noisy, so a peer that is this near the quickest on it is timed in full too.
NEAR = 1.15
# Each peer's name in the table, and its package on PyPI.
PACKAGES = {
    "CTranslate2": "ctranslate2",
    "faster-whisper": "faster-whisper",
    "OpenVINO": "openvino",
    "whisper.cpp": "pywhispercpp",
    "llama.cpp": "llama-cpp-python",
    "Transformers": "transformers",
}

Figures = Callable[[Run], dict[str, float]]


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable[[list[Any], Setting], Run]
    start: Setting
    steps: Steps = field(default_factory=list)
    named: bool = False  # by the target, and so timed in full however slow it is


@dataclass(frozen=True)
class Entry:
    """A peer after its search."""

    peer: Peer
    setting: Setting
    sample_s: float | None  # None if it could not be run
    in_full: bool = False  # however it did on the sample


def receipt(args: argparse.Namespace, work: str, peer: Peer, sample: list[Any]) -> Path:
    """Where a search's result is kept."""
    facts = [cpu_name(), args.threads, args.limit, work, len(sample), peer.name, peer.start, peer.steps]
    with suppress(PackageNotFoundError):  # some are built at their first run
        facts.append(version(PACKAGES[peer.name]))
    return SEARCHES / hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def searched(args: argparse.Namespace, work: str, peer: Peer, sample: list[Any]) -> Entry:
    note(f"{work}: {peer.name}")
    if args.reuse_searches and (kept := receipt(args, work, peer, sample)).exists():
        return Entry(peer, *json.loads(kept.read_text()))
    found = climb(peer.start, peer.steps, lambda tried: peer.run(sample, tried).elapsed_s, args.search_runs)
    SEARCHES.mkdir(exist_ok=True)
    receipt(args, work, peer, sample).write_text(json.dumps(found))
    return Entry(peer, *found)


def search(args: argparse.Namespace, work: str, peers: Sequence[Peer], sample: list[Any]) -> dict[str, Entry]:
    """Finds each peer's best setting on the sample. A peer that no target names need not install."""
    entries = {}
    for peer in peers:
        try:
            entries[peer.name] = searched(args, work, peer, sample)
        except (SystemExit, subprocess.CalledProcessError) as error:
            if peer.named:
                raise
            note(f"{peer.name} could not be run: {error}")
            entries[peer.name] = Entry(peer, peer.start, None)
    return entries


def contenders(entries: dict[str, Entry]) -> dict[str, Entry]:
    """The named peers, and those that are near the quickest."""
    quickest = min((entry.sample_s for entry in entries.values() if entry.sample_s), default=0)
    return {
        name: entry
        for name, entry in entries.items()
        if entry.sample_s and (entry.peer.named or entry.in_full or entry.sample_s <= NEAR * quickest)
    }


def within(entry: Entry, isa: str, **changes: Any) -> Entry:
    """The entry for a row with a cap. It is timed in full, since the sample says little of it there."""
    if "force_avx512" in entry.setting and not may_use_avx512(isa):
        changes["force_avx512"] = False
    return replace(entry, setting=entry.setting | changes, in_full=True)


def summary(name: str, runs: list[Run], figures: Figures) -> Engine:
    each = [{"peak_rss_bytes": run.peak_rss_bytes, "load_s": run.load_s, **figures(run)} for run in runs]
    return Engine(name, [run.elapsed_s for run in runs], {key: median(one[key] for one in each) for key in each[0]})


def race(
    args: argparse.Namespace,
    ours: dict[str, Callable[[], Run]],
    entries: dict[str, Entry],
    rows: list[Any],
    figures: Figures,
) -> list[Engine]:
    """Times ours and the contenders in turns. The other peers have only their time on the sample."""

    failed: set[str] = set()

    def run_once(entry: Entry) -> Run:
        if entry.peer.name not in failed:
            try:
                return entry.peer.run(rows, entry.setting)
            except SystemExit as error:
                if entry.peer.named:
                    raise
                note(f"{entry.peer.name} could not be run: {error}")
                failed.add(entry.peer.name)
        return Run(math.nan, math.nan, 0, [])

    finalists = {name: partial(run_once, entry) for name, entry in contenders(entries).items()}
    runs = time_in_turns({**ours, **finalists}, args.repeats, args.seconds_each)
    used, cap = runs[OURS][0].isa, os.environ.get("HEADRACE_ISA")
    if cap and used != cap:
        raise SystemExit(f"headrace used {used} under a cap of {cap}.")

    engines = [summary(name, runs[name], figures) for name in ours]
    for name, entry in entries.items():
        if name in failed:
            engines.append(Engine(name))
            continue
        engine = summary(name, runs[name], figures) if name in runs else Engine(name)
        engine.setting, engine.sample_s = entry.setting, entry.sample_s
        engine.version = version(PACKAGES[name]) if entry.sample_s else ""
        engines.append(engine)
    engines[0].setting = {"isa": used}
    return engines
