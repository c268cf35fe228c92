"""The table's rows for text and captions."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from common.peer_setting import Setting, Steps
from common.processes import Run
from decoders import engines
from decoders.engines import TEXT_MODEL, VIDEO_MODEL, Rows
from decoders.runs import token_figures
from targets.contest import Entry, Peer, race, search
from targets.plan import ENGLISH, VIDEOS, at_most, variant
from targets.results import OURS, Comparison

SEQUENCES, LINES_EACH = 32, 4
FLASH: list[Setting] = [{"flash_attention": False}]


def compare(
    args: argparse.Namespace,
    work: str,
    ours: Callable[[argparse.Namespace, Rows], Run],
    entries: dict[str, Entry],
    rows: Rows,
) -> Comparison:
    """These texts have no reference, so their quality is how near they stay to the text at fp32."""
    from sacrebleu.metrics import CHRF

    exact = ours(variant(args, precision="fp32"), rows)

    def figures(run: Run) -> dict[str, float]:
        if len(counts := {(one.tokens_in, one.tokens_out) for one in (run, exact)}) > 1:
            raise SystemExit(f"The engines did unlike work. Their tokens in and out: {sorted(counts)}.")
        return token_figures(run) | {"chrf_to_fp32": CHRF().corpus_score(run.texts, [exact.texts]).score}

    ours(variant(args, tokens=1), rows[:1])  # packs, so that every timed load is a second load
    return Comparison(work, race(args, {OURS: lambda: ours(args, rows)}, entries, rows, figures))


class DecoderRows:
    def __init__(self, args: argparse.Namespace) -> None:
        self.text = variant(args, model=TEXT_MODEL, tokens=at_most(args, 128))
        self.video = variant(args, model=VIDEO_MODEL, tokens=at_most(args, 64), max_frames=at_most(args, 6))

    def generate(self, work: str, sequences: int, steps: Steps, tokens_in_search: int) -> Comparison:
        args, rows = self.text, engines.text_rows(self.text.data / ENGLISH, sequences, LINES_EACH)
        start = {"flash_attention": True, "unified_cache": False}

        def peer(own: argparse.Namespace) -> Peer:
            return Peer("llama.cpp", lambda some, tried: engines.run_llama_cpp(own, some, tried), start, steps, True)

        short = variant(args, tokens=at_most(args, tokens_in_search))
        found = search(short, f"{work}, {short.tokens} tokens", [peer(short)], rows)["llama.cpp"]
        return compare(args, work, engines.generate, {"llama.cpp": replace(found, peer=peer(args))}, rows)

    def sequences(self) -> list[Comparison]:
        count = at_most(self.text, SEQUENCES)
        return [
            self.generate(f"SmolLM2-135M, {count} sequences", count, [FLASH, [{"unified_cache": True}]], 48).judge(1.5)
        ]

    def sequence_alone(self) -> list[Comparison]:
        return [self.generate("`generate`, one request", 1, [FLASH], 128).judge(1)]

    @cached_property
    def clips(self) -> Rows:
        return engines.with_prompts(self.video, engines.video_rows([self.video.data / name for name in VIDEOS]))

    def caption_peers(self, args: argparse.Namespace) -> list[Peer]:
        dtypes = engines.transformers_settings()
        start = {"tower_type": "q8_0", "tower_flash_attention": True, "flash_attention": True, "unified_cache": False}
        steps: Steps = [[{"tower_type": "f16"}], [{"tower_flash_attention": False}], FLASH]
        return [
            Peer(
                "Transformers",
                lambda some, tried: engines.run_transformers(args, some, tried),
                dtypes[-1],
                [dtypes],
                True,
            ),
            Peer("llama.cpp", lambda some, tried: engines.run_mtmd(args, some, tried), start, steps, True),
        ]

    @cached_property
    def caption_entries(self) -> dict[str, Entry]:
        """The sample is a third of a clip's frames and tokens, so the tower keeps its share of the time."""
        short = variant(self.video, max_frames=at_most(self.video, 2), tokens=at_most(self.video, 24))
        sample = engines.with_prompts(short, engines.video_rows([short.data / VIDEOS[0]]))
        found = search(short, f"{VIDEO_MODEL}, {short.tokens} tokens", self.caption_peers(short), sample)
        return {peer.name: replace(found[peer.name], peer=peer) for peer in self.caption_peers(self.video)}

    def caption(self, work: str, clips: Rows) -> Comparison:
        def ours(args: argparse.Namespace, some: Rows) -> Run:
            return engines.caption(args, [{"id": row["id"], "video": row["video"]} for row in some])

        frames = sum(len(clip["frames"]) for clip in clips)
        return compare(self.video, f"{work}, {frames} frames", ours, self.caption_entries, clips)

    def captions(self) -> list[Comparison]:
        comparison = self.caption(f"SmolVLM2-256M, {len(self.clips)} captions", self.clips)
        return [comparison.judge(2.3, comparison.engine("Transformers")).judge(1, comparison.engine("llama.cpp"))]

    def caption_alone(self) -> list[Comparison]:
        return [self.caption("`caption`, one request", self.clips[:1]).judge(1)]
