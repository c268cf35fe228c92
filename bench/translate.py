"""Times translation in headrace beside CTranslate2. docs/benchmarks.md gives the method."""

import argparse

from common import environment
from common.arguments import base_arguments, existing_file, parse_with_timing_flags, positive
from common.machine import confine
from common.peer_setting import PeerSetting, best_peer_setting, spread_sample
from common.report import Columns, make_report, markdown, publish, time_in_turns
from translation import nllb_shape
from translation.dialects import T5_LANGUAGES, Dialect, t5_dialect
from translation.engines import loopless_lines, run_headrace, run_peer, run_server, whole_lines
from translation.lines import Line, chrf, figures, read_lines

RANDOM_LINES = 128
BULK_BATCHES = (16, 8, 32, 64, 128)
COLUMNS: Columns = {
    "lines_per_s": ("Lines/s", "{lines_per_s:.1f}"),
    "p50_s": ("p50", "{p50_s:.2f} s"),
    "p95_s": ("p95", "{p95_s:.2f} s"),
    "tokens_in": ("Tokens in", "{tokens_in:.0f}"),
    "tokens_out": ("Tokens out", "{tokens_out:.0f}"),
    "chrf": ("chrF", "{chrf:.1f}"),
}


def parse_arguments() -> argparse.Namespace:
    parser = base_arguments(__doc__, "google-t5/t5-small")
    parser.add_argument("source", nargs="?", type=existing_file, help="English, a sentence on each line")
    parser.add_argument("reference", nargs="?", type=existing_file, help="its translation, line for line")
    parser.add_argument("--to", choices=T5_LANGUAGES, default="de", help="the target language (default: de)")
    parser.add_argument("--nllb-shape", action="store_true", help="random weights and lines, in place of the above")
    parser.add_argument("--clients", type=positive, help="send single lines from N clients, and not all in bulk")
    parser.add_argument("--search-lines", type=positive, help="lines on which the peer's setting is searched")
    args = parse_with_timing_flags(parser)
    if args.nllb_shape == bool(args.source):
        parser.error("give either a source file or --nllb-shape. docs/benchmarks.md says where to get a source")
    if args.nllb_shape and (args.model, args.to) != (parser.get_default("model"), "de"):
        parser.error("--nllb-shape takes no --model or --to")
    return args


def search(args: argparse.Namespace, lines: list[Line], dialect: Dialect) -> PeerSetting:
    # Sorting a sample leaves more padding than sorting all, which would count against large batches.
    sample = spread_sample(lines, args.search_lines or args.clients or len(lines))
    batches = [1] if args.clients else [size for size in BULK_BATCHES if size <= len(sample)] or [len(sample)]
    return best_peer_setting(args, lambda tried: run_peer(args, sample, dialect, tried).elapsed_s, batches)


def main() -> None:
    args = parse_arguments()
    environment.enter()
    if args.nllb_shape:
        args.model = str(nllb_shape.checkpoint())
        dialect, lines = nllb_shape.DIALECT, nllb_shape.random_lines(args.limit or RANDOM_LINES)
    else:
        dialect, lines = t5_dialect(args.to), read_lines(args.source, args.reference, args.limit)
    confine(args.threads, args.isa)

    flags = ["--precision", args.precision, "--threads", str(args.threads)]
    lines = whole_lines(args, lines, *flags)  # also downloads and packs, so that every timed load is a second load
    flags += ["--max-new-tokens", str(len(dialect.target_tags) + dialect.most_tokens)]
    if not args.nllb_shape:  # whose lengths are fixed
        lines = loopless_lines(args, lines, *flags)
    setting = args.peer_setting or search(args, lines, dialect)
    engines = {
        "headrace": lambda: (run_server if args.clients else run_headrace)(args, lines, *flags),
        "ctranslate2": lambda: run_peer(args, lines, dialect, setting),
    }
    runs = time_in_turns(engines, args.repeats)

    report = make_report(args, setting, runs, lambda run: figures(lines, run))
    report |= {"lines": len(lines), "clients": args.clients}
    if args.nllb_shape:
        report["model"] = "NLLB-600M's shape"
    work = f"{len(lines)} lines " + (f"from {args.clients} clients" if args.clients else "in bulk")
    table = markdown(report, work, COLUMNS)
    if args.reference and args.precision == "int8" and not args.clients:
        report["headrace_fp32_chrf"] = chrf(lines, run_headrace(args, lines, *flags, "--precision", "fp32").texts)
        table += f"\n\nheadrace's chrF at fp32: {report['headrace_fp32_chrf']:.1f}"
    name = ["report", nllb_shape.NAME if args.nllb_shape else "t5", "clients" if args.clients else "bulk"]
    publish(args, report, table, "-".join(name))


if __name__ == "__main__":
    main()
