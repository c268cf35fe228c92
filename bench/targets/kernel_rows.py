"""The table's rows for the kernels' shares of the peak."""

import argparse

from common.processes import measure
from targets.results import Comparison, Verdict

TARGETS = {"linear int8": 0.85, "encoder attention int8": 0.70}


def kernels(args: argparse.Namespace) -> list[Comparison]:
    verdicts = []
    for name, target in TARGETS.items():
        flags = ["--only", name, "--threads", str(args.threads), "--json"]
        found = [one for one in measure([args.binary, "bench", "kernels", *flags], {})[0] if one["kernel"] == name]
        if not found:
            raise SystemExit(f'headrace has no kernel named "{name}".')
        for one in found:
            work, peak = f"{name.capitalize()}, {one['shape']}", f"a peak of {one['peak']:,.0f} {one['unit']}"
            verdicts.append(Verdict(work, peak, target, one["share_of_peak"], is_share=True))
    return [Comparison("Kernels", [], verdicts)]
