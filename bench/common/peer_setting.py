"""What decides CTranslate2's speed, and the search for a peer's best setting."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from common.environment import note
from common.machine import cpu_field, may_use_avx512

Row = TypeVar("Row")
Setting = dict[str, Any]
# Each step of a search tries its changes, one at a time, on the best setting so far.
Steps = list[list[Setting]]

# The allocator's cache can double the peer's memory, so noise must not choose it.
LEAST_CACHE_GAIN = 0.03


@dataclass(frozen=True)
class PeerSetting:
    inter: int
    intra: int
    batch: int = 1
    force_avx512: bool = False
    packed_gemm: bool | None = None  # None leaves it to CTranslate2
    allocator_cache: bool = False
    avoid_mkl: bool = False

    def variables(self) -> dict[str, str]:
        variables = {"CT2_FORCE_CPU_ISA": "AVX512"} if self.force_avx512 else {}
        if self.packed_gemm is not None:
            variables["CT2_PACKED_GEMM"] = str(int(self.packed_gemm))
        if self.allocator_cache:
            variables["CT2_CPU_ALLOCATOR_CACHE_MB"] = "1024"
        if self.avoid_mkl:
            variables["CT2_USE_MKL"] = "0"
        return variables


def spread_sample(rows: list[Row], count: int) -> list[Row]:
    return rows[:: max(1, len(rows) // count)][:count]


def splits(threads: int) -> list[Setting]:
    """Every way to share the cores between workers."""
    return [{"inter": inter, "intra": threads // inter} for inter in range(1, threads + 1) if threads % inter == 0]


def climb(start: Setting, steps: Steps, time_once: Callable[[Setting], float], runs: int) -> tuple[Setting, float]:
    """The quickest setting that the steps lead to, and its seconds."""
    known: dict[str, float] = {}

    def seconds(setting: Setting) -> float:
        name = json.dumps(setting)
        if name not in known:
            # The best of several, so that one disturbed run cannot cost the peer its best setting.
            known[name] = min(time_once(setting) for _ in range(runs))
            note(f"search: {known[name]:6.2f} s with {name}")
        return known[name]

    def cost(setting: Setting) -> float:
        return seconds(setting) / (1 - LEAST_CACHE_GAIN if setting.get("allocator_cache") else 1)

    best = start
    for changes in steps:
        best = min([best, *(best | change for change in changes)], key=cost)
    return best, seconds(best)


def ctranslate2_search(threads: int, isa: str | None, batches: Sequence[int]) -> tuple[Setting, Steps]:
    """Where the search starts, which is at the first of `batches`, and its steps."""
    start = PeerSetting(threads, 1, batches[0], force_avx512=may_use_avx512(isa), packed_gemm=True)
    has_mkl = cpu_field("vendor_id") == "GenuineIntel"  # CTranslate2 takes oneDNN elsewhere
    return asdict(start), [
        [{"force_avx512": False}],
        [{"packed_gemm": False}, *([{"avoid_mkl": True}] if has_mkl else [])],
        [{"batch": batch} for batch in batches],
        splits(threads),
        [{"allocator_cache": True}],
    ]


def best_peer_setting(
    args: argparse.Namespace, time_once: Callable[[PeerSetting], float], batches: Sequence[int]
) -> PeerSetting:
    start, steps = ctranslate2_search(args.threads, args.isa, batches)
    return PeerSetting(**climb(start, steps, lambda tried: time_once(PeerSetting(**tried)), args.search_runs)[0])
