"""What a run of the table found, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

OURS = "headrace"


@dataclass
class Engine:
    name: str
    runs_s: list[float] = field(default_factory=list)  # empty for a peer that was timed only on the sample
    figures: dict[str, float] = field(default_factory=dict)
    setting: dict[str, Any] = field(default_factory=dict)
    sample_s: float | None = None
    version: str = ""  # a peer's

    @property
    def seconds(self) -> float:
        return median(self.runs_s)


@dataclass
class Verdict:
    work: str
    against: str
    target: float
    ratio: float
    is_share: bool = False  # shown in percent
    quality: str = ""

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


@dataclass
class Comparison:
    """One set of runs in turns, and the targets that are judged by it."""

    work: str
    engines: list[Engine]
    verdicts: list[Verdict] = field(default_factory=list)

    def engine(self, name: str) -> Engine:
        return next(engine for engine in self.engines if engine.name == name)

    def fastest_peer(self) -> Engine:
        peers = [engine for engine in self.engines if engine.version and engine.runs_s]
        return min(peers, key=lambda engine: engine.seconds)

    def quality(self, other: Engine) -> str:
        ours = self.engine(OURS).figures
        names = {"wer": "WER", "chrf": "chrF", "chrf_to_fp32": "chrF to fp32"}
        return ", ".join(f"{names[key]} {ours[key]:.1f} and {other.figures[key]:.1f}" for key in names if key in ours)

    def judge(self, target: float, other: Engine | None = None, is_share: bool = False) -> "Comparison":
        """Against the fastest peer, unless another engine is given."""
        other = other or self.fastest_peer()
        ratio = other.seconds / self.engine(OURS).seconds
        self.verdicts.append(Verdict(self.work, other.name, target, ratio, is_share, self.quality(other)))
        return self


@dataclass
class Row:
    facts: dict[str, Any]  # of the run that measured it
    took_s: float
    comparisons: list[Comparison]
    error: str = ""


def save(rows: dict[str, Row], path: Path) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({name: asdict(row) for name, row in rows.items()}, indent=1) + "\n")
    partial.rename(path)


def load(path: Path) -> dict[str, Row]:
    def comparison(saved: dict[str, Any]) -> Comparison:
        engines, verdicts = [Engine(**one) for one in saved["engines"]], [Verdict(**one) for one in saved["verdicts"]]
        return Comparison(saved["work"], engines, verdicts)

    return {
        name: Row(**saved | {"comparisons": [comparison(one) for one in saved["comparisons"]]})
        for name, saved in json.loads(path.read_bytes()).items()
    }
