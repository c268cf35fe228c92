"""Measures every speed target in one run. docs/benchmarks.md gives the data and the method."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import environment
from common.arguments import existing_file, positive
from common.environment import ENVIRONMENT, ROOT, note
from common.machine import ISA_VARIABLES, confine, cpu_isas, cpu_name
from common.report import headrace_version
from targets import chart, page, results
from targets.decoder_rows import DecoderRows
from targets.kernel_rows import kernels
from targets.plan import ENGLISH, GERMAN, MANIFEST, VIDEOS
from targets.results import Comparison, Row
from targets.speech_rows import SpeechRows
from targets.translation_rows import TranslationRows

PAGE = ROOT / "docs/performance.md"
SPEECH, TEXT = (MANIFEST,), (ENGLISH, GERMAN)
# A row's files in the folder of data, and what measures it.
Recipe = tuple[tuple[str, ...], Callable[[], list[Comparison]]]


def recipes(args: argparse.Namespace) -> dict[str, Recipe]:
    speech, translation, decoders = SpeechRows(args), TranslationRows(args), DecoderRows(args)

    def capped(isa: str) -> Recipe:
        return SPEECH + TEXT, lambda: [speech.capped(isa), translation.capped(isa)]

    cores: Recipe = SPEECH + TEXT, lambda: [speech.cores(), translation.cores()]
    return {
        "whisper-base": (SPEECH, speech.base),
        "whisper-small": (SPEECH, speech.small),
        "recording": (SPEECH, speech.recording),
        "t5": (TEXT, translation.t5),
        "nllb": (TEXT, translation.nllb),
        "clients": (TEXT, translation.clients),
        "transcribe-alone": (SPEECH, speech.alone),
        "translate-alone": (TEXT, translation.alone),
        "generate-alone": ((ENGLISH,), decoders.sequence_alone),
        "caption-alone": (VIDEOS, decoders.caption_alone),
        "captions": (VIDEOS, decoders.captions),
        "sequences": ((ENGLISH,), decoders.sequences),
        "kernels": ((), lambda: kernels(args)),
        **({"cores": cores} if args.threads > 1 else {}),
        # The rows above have the CPU's best.
        **{isa: capped(isa) for isa in reversed(cpu_isas()[:-1])},
    }


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("BENCH_DATA") or None, help="(default: BENCH_DATA)")
    parser.add_argument("--only", metavar="NAME,...", help="measure these rows, and keep the others as last saved")
    parser.add_argument("--output", type=Path, default=ENVIRONMENT / "table", help="(default: .env-bench/table)")
    parser.add_argument("--publish", action="store_true", help="measure nothing: put the saved results in the docs")
    parser.add_argument("--threads", type=positive, default=cores, help="cores for each engine (default: all)")
    parser.add_argument("--repeats", type=positive, default=3, help="timed runs of each engine (default: 3)")
    parser.add_argument("--seconds-each", type=positive, default=30, help="no more repeats after this (default: 30)")
    parser.add_argument("--search-runs", type=positive, default=1, help="runs of each setting tried (default: 1)")
    parser.add_argument("--reuse-searches", action="store_true", help="take the peers' settings from an earlier run")
    parser.add_argument("--limit", type=positive, help="at most N rows, frames and tokens: only a smoke test")
    parser.add_argument("--binary", type=existing_file, default=str(ROOT / "build/bin/headrace"))
    parser.set_defaults(precision="int8")
    args = parser.parse_args()
    if args.threads > cores:
        parser.error(f"--threads is more than the {cores} cores that there are")
    if caps := [name for name in ISA_VARIABLES if os.environ.get(name)]:
        parser.error(f"unset {', '.join(caps)}: the table has a row for each instruction set")
    known = recipes(args)
    args.names = [] if args.publish else args.only.split(",") if args.only else list(known)
    for name in args.names:
        if name not in known:
            parser.error(f'there is no row "{name}" on this machine. There are: {", ".join(known)}')
        for file in known[name][0]:
            if not args.data or not (args.data / file).is_file():
                parser.error(f"{name} needs {args.data or 'BENCH_DATA'}/{file}. docs/benchmarks.md has its source")
    args.data = args.data and args.data.resolve()
    return args


def measured(name: str, measure: Callable[[], list[Comparison]], facts: dict[str, Any]) -> Row:
    """A row that fails does not cost the run the others."""
    note(f"== {name}")
    started = time.monotonic()
    try:
        comparisons, error = measure(), ""
    except (SystemExit, subprocess.CalledProcessError, OSError) as failure:
        comparisons, error = [], str(failure)
        note(error)
    row = Row(facts, time.monotonic() - started, comparisons, error)
    for line in page.verdict_lines(name, row):
        note(" | ".join(line))
    note(f"{name} took {row.took_s:.0f} s")
    return row


def publish(saved: Path) -> None:
    if not saved.exists():
        sys.exit(f"There are no results in {saved.parent}.")
    rows = results.load(saved)
    between = re.compile(r"(<!-- table\b.*?-->\n).*(<!-- end of table -->)", re.DOTALL)
    text, count = between.subn(lambda marks: f"{marks[1]}\n{page.markdown(rows)}\n{marks[2]}", PAGE.read_text())
    if not count:
        sys.exit(f"{PAGE} has lost the comments that mark the table's place.")
    PAGE.write_text(text)
    chart.draw(rows, PAGE.with_name(page.CHART))
    note(f"Wrote {PAGE} and its chart.")


def main() -> None:
    args = parse_arguments()
    environment.enter()
    saved = args.output / "performance.json"
    if args.publish:
        publish(saved)
        return
    args.output.mkdir(parents=True, exist_ok=True)
    confine(args.threads, None)
    facts = {
        "started": time.strftime("%Y-%m-%d at %H:%M UTC", time.gmtime()),
        "cpu": cpu_name(),
        "version": headrace_version(args),
    }
    facts |= {key: getattr(args, key) for key in ("threads", "repeats", "seconds_each", "limit", "reuse_searches")}

    known = recipes(args)
    rows = results.load(saved) if args.only and saved.exists() else {}
    for name in args.names:
        rows[name] = measured(name, known[name][1], facts)
        rows = {name: rows[name] for name in [*known, *rows] if name in rows}
        results.save(rows, saved)
        saved.with_suffix(".md").write_text(page.markdown(rows))
    # Last, since matplotlib's memory would count in the peak of every later process.
    chart.draw(rows, args.output / page.CHART)
    print(page.markdown(rows))
    note(f"The Markdown, JSON and chart are in {args.output}.")
    if failed := [name for name in args.names if rows[name].error]:
        sys.exit(f"These rows failed to run: {', '.join(failed)}")


if __name__ == "__main__":
    main()
