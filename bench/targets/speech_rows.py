"""The table's rows for Whisper."""

import argparse
import tempfile
from functools import cached_property
from pathlib import Path

from common.machine import confined, cpu_field
from common.peer_setting import PeerSetting, Setting, Steps, ctranslate2_search, splits, spread_sample
from common.processes import Run
from speech.clips import Clip, read_clips, word_error_rate
from speech.engines import run_headrace, run_openvino, run_peer, run_server, run_whisper_cpp
from speech.recording import joined
from targets.contest import Entry, Figures, Peer, contenders, race, search, within
from targets.plan import MANIFEST, bulk_target, shared_flags, variant
from targets.results import OURS, Comparison

BASE, SMALL = "openai/whisper-base", "openai/whisper-small"
RECORDING_SECONDS, SAMPLE_SECONDS, BEAM = 600, 90, 5
FEW_CLIPS = 8


def peers(args: argparse.Namespace, searches: dict[str, tuple[Setting, Steps]], beam: int = 1) -> list[Peer]:
    """The first is the one that the target names."""
    runners = {
        "CTranslate2": lambda clips, tried: run_peer(args, clips, "ctranslate2", PeerSetting(**tried)),
        "faster-whisper": lambda clips, tried: run_peer(
            args, clips, "faster-whisper-batched", PeerSetting(**tried), beam
        ),
        "OpenVINO": lambda clips, tried: run_openvino(args, clips, tried, beam),
        "whisper.cpp": lambda clips, tried: run_whisper_cpp(args, clips, tried, beam),
    }
    return [Peer(name, runners[name], *own, named=not place) for place, (name, own) in enumerate(searches.items())]


def scored(clips: list[Clip]) -> Figures:
    return lambda run: {"wer": word_error_rate(clips, run.texts, "en"), "words": len(" ".join(run.texts).split())}


def transcribe(args: argparse.Namespace, clips: list[Clip], *flags: str) -> Run:
    return run_headrace(args, clips, *shared_flags(args), "--no-fallback", *flags)  # as no peer retries


class SpeechRows:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = variant(args, model=BASE, language="en")
        self.together = {"inter": 1, "intra": args.threads}

    @cached_property
    def clips(self) -> list[Clip]:
        clips = read_clips(self.args.data / MANIFEST, self.args.limit)
        transcribe(self.args, clips[:1])  # downloads and packs, so that every timed load is a second load
        return clips

    def sample(self, each_thread: int) -> list[Clip]:
        return spread_sample(self.clips, each_thread * self.args.threads)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The one full search. The other rows start from what it finds."""
        threads = self.args.threads
        apart = {"inter": threads, "intra": 1}
        floats: list[Setting] = [{"force_f32": True}] if "bf16" in cpu_field("flags") else []
        searches: dict[str, tuple[Setting, Steps]] = {
            "CTranslate2": ctranslate2_search(threads, None, (1, 2)),
            "OpenVINO": (apart | {"force_f32": False}, [floats, splits(threads)]),
            "whisper.cpp": (apart | {"flash_attention": True}, []),  # several times slower without
        }
        return search(self.args, BASE, peers(self.args, searches), self.sample(2))

    def settings(self) -> dict[str, Setting]:
        return {name: entry.setting for name, entry in self.entries.items()}

    def in_bulk(self, args: argparse.Namespace, work: str, entries: dict[str, Entry], clips: list[Clip]) -> Comparison:
        engines = race(args, {OURS: lambda: transcribe(args, clips)}, entries, clips, scored(clips))
        return Comparison(f"{work}, {len(clips)} clips", engines)

    def base(self) -> list[Comparison]:
        return [self.in_bulk(self.args, "whisper-base", self.entries, self.clips).judge(bulk_target(2.5))]

    def small(self) -> list[Comparison]:
        args = variant(self.args, model=SMALL)
        transcribe(args, self.clips[:1])
        searches: dict[str, tuple[Setting, Steps]] = {name: (best, []) for name, best in self.settings().items()}
        entries = search(args, SMALL, peers(args, searches), self.sample(1))
        return [self.in_bulk(args, "whisper-small", entries, self.clips).judge(bulk_target(2.5))]

    def recording(self) -> list[Comparison]:
        args, best = self.args, {name: setting | self.together for name, setting in self.settings().items()}
        searches: dict[str, tuple[Setting, Steps]] = {
            "faster-whisper": (best.pop("CTranslate2") | {"batch": 8}, [[{"batch": 2}]]),
            **{name: (setting, []) for name, setting in best.items()},
        }
        longest = sum(clip.duration for clip in self.clips) if args.limit else RECORDING_SECONDS
        with tempfile.TemporaryDirectory() as folder:
            whole = [joined(self.clips, longest, Path(folder) / "whole.flac")]
            sample = [joined(self.clips, min(longest, SAMPLE_SECONDS), Path(folder) / "sample.flac")]
            entries = search(args, f"a recording of {sample[0].duration:.0f} s", peers(args, searches, BEAM), sample)
            ours = {OURS: lambda: transcribe(args, whole, "--beam", str(BEAM))}
            engines = race(args, ours, entries, whole, scored(whole))
        return [Comparison(f"whisper-base, a recording of {whole[0].duration:.0f} s, beam {BEAM}", engines).judge(2)]

    def alone(self) -> list[Comparison]:
        args, clips = variant(self.args, clients=1), spread_sample(self.clips, FEW_CLIPS)
        single = self.together | {"batch": 1}
        searches: dict[str, tuple[Setting, Steps]] = {
            name: (best | single, []) for name, best in self.settings().items()
        }
        searches["CTranslate2"][1].append([{"packed_gemm": True}, {"packed_gemm": False}])
        entries = search(args, "a clip alone", peers(args, searches), spread_sample(clips, 3))
        engines = race(
            args, {OURS: lambda: run_server(args, clips, *shared_flags(args))}, entries, clips, scored(clips)
        )
        return [Comparison(f"`transcribe`, {len(clips)} requests one at a time", engines).judge(1)]

    def cores(self) -> Comparison:
        def on(cores: int) -> Run:
            with confined(cores):
                return transcribe(variant(self.args, threads=cores), self.clips)

        engines = race(self.args, {OURS: lambda: on(2), "one core": lambda: on(1)}, {}, [], scored(self.clips))
        return Comparison("whisper-base on two cores", engines).judge(1.85, engines[1])

    def capped(self, isa: str) -> Comparison:
        """whisper.cpp is built for this CPU, and no variable caps it."""
        args = variant(self.args, seconds_each=self.args.seconds_each / 3)
        entries = {
            name: within(entry, isa) for name, entry in contenders(self.entries).items() if name != "whisper.cpp"
        }
        clips = self.sample(1 if isa == "baseline" else 2)
        with confined(args.threads, isa):
            return self.in_bulk(args, f"`{isa}`: whisper-base", entries, clips).judge(bulk_target(2.5, isa))
