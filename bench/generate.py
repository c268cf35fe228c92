"""Times text generation in headrace beside llama.cpp. docs/benchmarks.md gives the method."""

from common import environment
from common.arguments import base_arguments, existing_file, parse_with_timing_flags, positive
from common.machine import confine
from common.report import make_report, markdown, publish, time_in_turns
from decoders.engines import TEXT_MODEL, generate, run_llama_cpp, text_rows
from decoders.llama_cpp_build import WEIGHT_TYPES, converted_model
from decoders.runs import TOKEN_COLUMNS, quickest, token_figures

PEER = "llama-cpp-python"


def main() -> None:
    parser = base_arguments(__doc__, TEXT_MODEL)
    parser.add_argument("text", type=existing_file, help="a text with a sentence on each line")
    parser.add_argument("--sequences", type=positive, default=32, help="prompts at once (default: %(default)s)")
    parser.add_argument("--lines", type=positive, default=4, help="lines in each prompt (default: %(default)s)")
    parser.add_argument("--tokens", type=positive, default=128, help="tokens out of each (default: %(default)s)")
    args = parse_with_timing_flags(parser, precisions=list(WEIGHT_TYPES), peer_setting=dict)
    if args.isa:
        parser.error("--isa cannot cap llama.cpp, which is built for this CPU")
    environment.enter()
    rows = text_rows(args.text, args.sequences, args.lines)
    converted_model(args.model, args.precision)  # while the build can still use every core
    confine(args.threads, None)

    generate(args, rows)  # packs, so that every timed load is a second load
    caches = [False, True] if args.sequences > 1 else [False]
    settings = [{"flash_attention": flash, "unified_cache": cache} for flash in (False, True) for cache in caches]
    setting = args.peer_setting or quickest(settings, lambda tried: run_llama_cpp(args, rows, tried), args.search_runs)
    engines = {"headrace": lambda: generate(args, rows), PEER: lambda: run_llama_cpp(args, rows, setting)}
    runs = time_in_turns(engines, args.repeats)

    report = make_report(args, setting, runs, token_figures, PEER) | {"sequences": args.sequences}
    table = markdown(report, f"{args.sequences} at once", TOKEN_COLUMNS)
    publish(args, report, table, f"report-generate-{args.sequences}")


if __name__ == "__main__":
    main()
