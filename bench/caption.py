"""Times captions in headrace beside Transformers. docs/benchmarks.md gives the method."""

from common import environment
from common.arguments import base_arguments, existing_file, parse_with_timing_flags, positive
from common.machine import confine
from common.report import make_report, markdown, publish, time_in_turns
from decoders.engines import VIDEO_MODEL, caption, run_transformers, transformers_settings, video_rows
from decoders.runs import TOKEN_COLUMNS, quickest, token_figures

PEER = "transformers"


def main() -> None:
    parser = base_arguments(__doc__, VIDEO_MODEL)
    parser.add_argument("clips", nargs="+", type=existing_file)
    parser.add_argument("--max-frames", type=positive, default=8, help="of each clip (default: %(default)s)")
    parser.add_argument("--tokens", type=positive, default=64, help="tokens out of each (default: %(default)s)")
    args = parse_with_timing_flags(parser, precisions=["int8", "int4", "bf16", "fp32"], peer_setting=dict)
    environment.enter()
    rows = video_rows(args.clips[: args.limit])
    confine(args.threads, args.isa)

    caption(args, rows[:1])  # downloads and packs, so that every timed load is a second load
    setting = args.peer_setting or quickest(
        transformers_settings(), lambda tried: run_transformers(args, rows[:1], tried), args.search_runs
    )
    engines = {"headrace": lambda: caption(args, rows), PEER: lambda: run_transformers(args, rows, setting)}
    runs = time_in_turns(engines, args.repeats)

    report = make_report(args, setting, runs, token_figures, PEER)
    report["captions"] = {name: own[0].texts for name, own in runs.items()}
    for name, texts in report["captions"].items():
        for row, text in zip(rows, texts, strict=True):
            environment.note(f"{name} on {row['id']}: {text!r}")
    publish(args, report, markdown(report, f"{len(rows)} clips", TOKEN_COLUMNS), "report-caption")


if __name__ == "__main__":
    main()
