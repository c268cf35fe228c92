"""The table's rows for translation."""

import argparse
from functools import cached_property

from common.machine import confined, cpu_field
from common.peer_setting import PeerSetting, Setting, Steps, ctranslate2_search, splits, spread_sample
from common.processes import Run
from targets.contest import Entry, Figures, Peer, contenders, race, search, within
from targets.plan import ENGLISH, GERMAN, at_most, bulk_target, shared_flags, variant
from targets.results import OURS, Comparison
from translation import nllb_shape
from translation.dialects import Dialect, t5_dialect
from translation.engines import loopless_lines, run_headrace, run_openvino, run_peer, run_server, whole_lines
from translation.lines import Line, figures, read_lines

T5, DIALECT = "google-t5/t5-small", t5_dialect("de")
LINES, RANDOM_LINES, FEW_LINES, CLIENTS = 500, 128, 16, 64
OWN_BULK = "headrace in bulk"


def peers(
    args: argparse.Namespace, searches: dict[str, tuple[Setting, Steps]], dialect: Dialect = DIALECT
) -> list[Peer]:
    runners = {
        "CTranslate2": lambda lines, tried: run_peer(args, lines, dialect, PeerSetting(**tried)),
        "OpenVINO": lambda lines, tried: run_openvino(args, lines, dialect, tried),
    }
    return [Peer(name, runners[name], *own, named=name == "CTranslate2") for name, own in searches.items()]


def scored(lines: list[Line]) -> Figures:
    return lambda run: figures(lines, run)


def flags(args: argparse.Namespace, dialect: Dialect = DIALECT) -> list[str]:
    return [*shared_flags(args), "--max-new-tokens", str(len(dialect.target_tags) + dialect.most_tokens)]


class TranslationRows:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = variant(args, model=T5, to="de", clients=None)

    @cached_property
    def lines(self) -> list[Line]:
        args = self.args
        lines = read_lines(args.data / ENGLISH, args.data / GERMAN, at_most(args, LINES))
        return loopless_lines(args, whole_lines(args, lines, *shared_flags(args)), *flags(args))

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The one full search. The other rows start from what it finds."""
        threads = self.args.threads
        floats: list[Setting] = [{"force_f32": True}] if "bf16" in cpu_field("flags") else []
        searches: dict[str, tuple[Setting, Steps]] = {
            "CTranslate2": ctranslate2_search(threads, None, (32, 16, 64)),
            "OpenVINO": ({"inter": threads, "intra": 1, "batch": 32, "force_f32": False}, [floats]),
        }
        return search(self.args, T5, peers(self.args, searches), spread_sample(self.lines, 96 * threads))

    def settings(self) -> dict[str, Setting]:
        return {name: entry.setting for name, entry in self.entries.items()}

    def in_bulk(self, args: argparse.Namespace, work: str, entries: dict[str, Entry], lines: list[Line]) -> Comparison:
        ours = {OURS: lambda: run_headrace(args, lines, *flags(args))}
        return Comparison(f"{work}, {len(lines)} lines in bulk", race(args, ours, entries, lines, scored(lines)))

    def t5(self) -> list[Comparison]:
        return [self.in_bulk(self.args, "t5-small", self.entries, self.lines).judge(bulk_target(2))]

    def nllb(self) -> list[Comparison]:
        args, dialect = variant(self.args, model=str(nllb_shape.checkpoint())), nllb_shape.DIALECT
        lines = nllb_shape.random_lines(at_most(args, RANDOM_LINES))
        run_headrace(args, lines[:1], *flags(args, dialect))  # packs, so that every timed load is a second load
        # The lines are of one length, so no batch has padding, and the largest that leaves no worker idle is the start.
        largest = max(1, len(lines) // args.threads)
        start = self.settings()["CTranslate2"] | {"inter": args.threads, "intra": 1, "batch": largest}
        steps: Steps = [[{"batch": max(1, largest // 2)}]]
        entries = search(args, nllb_shape.NAME, peers(args, {"CTranslate2": (start, steps)}, dialect), lines)
        ours = {OURS: lambda: run_headrace(args, lines, *flags(args, dialect))}
        engines = race(args, ours, entries, lines, scored(lines))
        return [Comparison(f"NLLB-600M's shape, {len(lines)} lines in bulk", engines).judge(1.5)]

    def singly(self, args: argparse.Namespace, shares: list[Setting]) -> dict[str, Entry]:
        """No peer merges calls, so each has batches of one, for which other settings can be best."""
        others: dict[str, list[Setting]] = {
            "CTranslate2": [{"packed_gemm": packed, "avoid_mkl": False} for packed in (True, False)],
            "OpenVINO": [{"force_f32": True}, {"force_f32": False}],
        }
        searches = {
            name: (best | shares[-1] | {"batch": 1}, [others[name], shares]) for name, best in self.settings().items()
        }
        sample = spread_sample(self.lines, min(args.clients, args.threads) * FEW_LINES // 2)
        return search(args, f"{T5}, {args.clients} at once", peers(args, searches), sample)

    def clients(self) -> list[Comparison]:
        args, lines = variant(self.args, clients=CLIENTS), self.lines
        ours = {
            OURS: lambda: run_server(args, lines, *flags(args)),
            OWN_BULK: lambda: run_headrace(args, lines, *flags(args)),
        }
        engines = race(args, ours, self.singly(args, splits(args.threads)), lines, scored(lines))
        comparison = Comparison(f"t5-small, {len(lines)} lines from {CLIENTS} clients", engines)
        return [comparison.judge(6).judge(0.85, comparison.engine(OWN_BULK), is_share=True)]

    def alone(self) -> list[Comparison]:
        args, lines = variant(self.args, clients=1), spread_sample(self.lines, 2 * FEW_LINES)
        entries = self.singly(args, [{"inter": 1, "intra": 1}, {"inter": 1, "intra": args.threads}])
        engines = race(args, {OURS: lambda: run_server(args, lines, *flags(args))}, entries, lines, scored(lines))
        return [Comparison(f"`translate`, {len(lines)} requests one at a time", engines).judge(1)]

    def cores(self) -> Comparison:
        lines = self.lines

        def on(cores: int) -> Run:
            args = variant(self.args, threads=cores)
            with confined(cores):
                return run_headrace(args, lines, *flags(args))

        engines = race(self.args, {OURS: lambda: on(2), "one core": lambda: on(1)}, {}, [], scored(lines))
        return Comparison("t5-small on two cores", engines).judge(1.85, engines[1])

    def capped(self, isa: str) -> Comparison:
        args = variant(self.args, seconds_each=self.args.seconds_each / 3)
        lines = spread_sample(self.lines, args.threads * (16 if isa == "baseline" else 64))
        # Too large a batch for so few lines would be mostly padding.
        most = max(1, len(lines) // args.threads // 2)
        entries = {
            name: within(entry, isa, batch=min(entry.setting["batch"], most))
            for name, entry in contenders(self.entries).items()
        }
        with confined(args.threads, isa):
            return self.in_bulk(args, f"`{isa}`: t5-small", entries, lines).judge(bulk_target(2, isa))
