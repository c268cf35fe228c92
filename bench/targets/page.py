"""The results as Markdown."""

import math
from typing import Any

from targets.results import OURS, Comparison, Engine, Row, Verdict

CHART = "performance.svg"
RUN = "Measured on {started} on {threads} cores of {cpu}, with headrace {version}."
SMOKE = " **Cut to {limit} rows: only a smoke test.**"
QUALITIES = {"wer": "WER {:.1f}", "chrf": "chrF {:.1f}", "chrf_to_fp32": "chrF to fp32 {:.1f}"}
RATES = {
    "lines_per_s": "{:.1f} lines/s",
    "p95_s": "p95 {:.2f} s",
    "tokens_per_s": "{:.0f} tokens/s",
    "words": "{:,.0f} words",
}


def table(headings: list[str], right: set[str], lines: list[list[str]]) -> str:
    rule = "|".join("--:" if heading in right else "---" for heading in headings)
    return "\n".join([f"| {' | '.join(headings)} |", f"|{rule}|", *(f"| {' | '.join(line)} |" for line in lines)])


def times(ratio: float) -> str:
    """Rounded down, so that a near miss never reads as its target."""
    return f"{math.floor(100 * ratio) / 100:.2f}×"


def ratio_text(verdict: Verdict) -> str:
    return f"{math.floor(100 * verdict.ratio)}%" if verdict.is_share else times(verdict.ratio)


def target_text(verdict: Verdict) -> str:
    return f"{verdict.target:.0%}" if verdict.is_share else f"{verdict.target:g}×"


def verdict_lines(name: str, row: Row) -> list[list[str]]:
    return [
        [one.work, one.against, target_text(one), ratio_text(one), "met" if one.met else "**missed**", one.quality]
        for comparison in row.comparisons
        for one in comparison.verdicts
    ] + ([[f"`{name}`", "", "", "", "**failed to run**", ""]] if row.error else [])


def setting_text(setting: dict[str, Any]) -> str:
    words = [f"{setting['inter']}×{setting['intra']}"] if "inter" in setting else []
    for key, value in setting.items():
        if key not in {"inter", "intra"} and value is not False:
            words.append(key if value is True else f"{key} {value}")
    return ", ".join(words)


def engine_cells(comparison: Comparison, engine: Engine) -> list[str]:
    if engine.runs_s:
        seconds = ", ".join(f"{seconds:.2f}" for seconds in engine.runs_s)
        lead = "" if engine.name == OURS else times(engine.seconds / comparison.engine(OURS).seconds)
        shown = [form.format(engine.figures[key]) for key, form in (QUALITIES | RATES).items() if key in engine.figures]
        return [
            seconds,
            lead,
            ", ".join(shown),
            f"{engine.figures['peak_rss_bytes'] / 1e6:,.0f}",
            setting_text(engine.setting),
        ]
    if not engine.sample_s:
        return ["", "", "Could not be run", "", ""]
    fastest = comparison.fastest_peer()
    behind = f"On a sample, {engine.sample_s / (fastest.sample_s or math.nan):.1f} times as long as {fastest.name}"
    return ["", "", behind, "", setting_text(engine.setting)]


def introduction(rows: dict[str, Row]) -> str:
    """One sentence for each run that the rows come from."""
    runs: dict[str, list[str]] = {}
    for name, row in rows.items():
        text = RUN.format(**row.facts) + (SMOKE.format(**row.facts) if row.facts["limit"] else "")
        runs.setdefault(text, []).append(name)
    lines = [text if len(runs) == 1 else f"{text} Rows: `{'`, `'.join(names)}`." for text, names in runs.items()]
    versions = {e.name: e.version for row in rows.values() for one in row.comparisons for e in one.engines if e.version}
    if versions:
        lines.append(
            f"The peers' versions on PyPI: {', '.join(f'{name} {number}' for name, number in versions.items())}."
        )
    return "\n".join(lines)


def markdown(rows: dict[str, Row]) -> str:
    verdicts = [line for name, row in rows.items() for line in verdict_lines(name, row)]
    engines = [
        ["" if place else comparison.work, engine.name, *engine_cells(comparison, engine)]
        for row in rows.values()
        for comparison in row.comparisons
        for place, engine in enumerate(comparison.engines)
    ]
    parts = [
        introduction(rows),
        table(
            ["Work", "Against", "Target", "Ratio", "Result", "Quality: ours and theirs"], {"Target", "Ratio"}, verdicts
        ),
        f"![Each ratio of the table as a share of its target]({CHART})",
    ]
    if engines:
        headings = ["Work", "Engine", "Seconds of each run", "Our lead", "Figures", "Peak MB", "Setting"]
        parts += ["### Every engine", table(headings, {"Seconds of each run", "Our lead", "Peak MB"}, engines)]
    return "\n\n".join(parts) + "\n"
