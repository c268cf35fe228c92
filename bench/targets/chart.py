"""The results as a chart."""

from pathlib import Path

from targets.page import ratio_text, target_text
from targets.results import Row

MET, MISSED = "#2a6f97", "#d9822b"
WIDEST = 2.5  # times the target


def draw(rows: dict[str, Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and the same results give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "headrace", "font.size": 9})
    verdicts = [one for row in rows.values() for comparison in row.comparisons for one in comparison.verdicts]
    figure = Figure(figsize=(10, 0.9 + 0.26 * len(verdicts)), layout="constrained")
    axes = figure.subplots()
    places = range(len(verdicts))
    lengths = [min(one.ratio / one.target, WIDEST) for one in verdicts]
    bars = axes.barh(places, lengths, color=[MET if one.met else MISSED for one in verdicts])
    labels = [f"{ratio_text(one)}, target {target_text(one)}" for one in verdicts]
    axes.bar_label(bars, labels, padding=4, bbox={"color": "white", "pad": 0.5}, zorder=3)
    axes.set_yticks(places, [f"{one.work.replace('`', '')}, against {one.against}" for one in verdicts])
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlim=(0, WIDEST + 0.8), ylim=(len(verdicts) - 0.4, -0.6))
    axes.set_xticks([0, 0.5, 1, 1.5, 2, WIDEST], ["0", "50%", "target", "150%", "200%", f"{WIDEST:.0%} or more"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
