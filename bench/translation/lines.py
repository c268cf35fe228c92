"""The lines that every engine is given, and the figures of its answers."""

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles

from common.processes import Run


@dataclass(frozen=True)
class Line:
    id: str  # its number in the file
    text: str
    reference: str | None = None


def read_texts(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return [line.strip() for line in file]
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8.")


def read_lines(source: Path, reference: Path | None, limit: int | None) -> list[Line]:
    """Blank and repeated lines are left out, since headrace would do no work for them."""
    texts = read_texts(source)
    references = read_texts(reference) if reference else [None] * len(texts)
    if len(references) != len(texts):
        sys.exit(f"{source} has {len(texts)} lines, and {reference} has {len(references)}.")
    lines: dict[str, Line] = {}
    for number, text in enumerate(texts[:limit]):
        if text:
            lines.setdefault(text, Line(str(number + 1), text, references[number]))
    if not lines:
        sys.exit(f"{source} has no text.")
    return list(lines.values())


def chrf(lines: list[Line], texts: list[str]) -> float:
    from sacrebleu.metrics import CHRF

    return float(CHRF().corpus_score(texts, [[line.reference for line in lines]]).score)


def figures(lines: list[Line], run: Run) -> dict[str, float]:
    found = {"lines_per_s": len(lines) / run.elapsed_s, "tokens_in": run.tokens_in, "tokens_out": run.tokens_out}
    if len(run.latencies_s) > 1:
        percentiles = quantiles(run.latencies_s, n=100, method="inclusive")
        found |= {"p50_s": percentiles[49], "p95_s": percentiles[94]}
    if lines[0].reference is not None:
        found["chrf"] = chrf(lines, run.texts)
    return found
