"""Times speech in headrace beside CTranslate2 and faster-whisper. docs/benchmarks.md gives the method."""

from dataclasses import replace

from common import environment
from common.arguments import parse_with_timing_flags, positive
from common.machine import confine
from common.peer_setting import best_peer_setting, spread_sample
from common.report import make_report, markdown, publish, time_in_turns
from speech.clips import read_clips, word_error_rate
from speech.engines import run_headrace, run_peer, speech_arguments

FEWEST_TELLING_CLIPS = 20


def main() -> None:
    parser = speech_arguments(__doc__)
    parser.add_argument("--search-clips", type=positive, help="clips for the peer's search (default: 8 a thread)")
    args = parse_with_timing_flags(parser)
    environment.enter()
    clips = read_clips(args.manifest, args.limit)
    confine(args.threads, args.isa)

    flags = ["--precision", args.precision, "--threads", str(args.threads)]
    run_headrace(args, clips[:1], *flags)  # downloads and packs, so that every timed load is a second load
    sample = spread_sample(clips, args.search_clips or 8 * args.threads)
    setting = args.peer_setting or best_peer_setting(
        args, lambda tried: run_peer(args, sample, "ctranslate2", tried).elapsed_s, batches=(1, 2, 4, 8)
    )
    engines = {
        "headrace": lambda: run_headrace(args, clips, *flags),
        "ctranslate2": lambda: run_peer(args, clips, "ctranslate2", setting),
        "faster-whisper": lambda: run_peer(args, clips, "faster-whisper", replace(setting, batch=1)),
    }
    runs = time_in_turns(engines, args.repeats)

    report = make_report(args, setting, runs, lambda run: {"wer": word_error_rate(clips, run.texts, args.language)})
    report |= {"clips": len(clips), "audio_seconds": sum(clip.duration for clip in clips)}
    work = "{clips} clips ({audio_seconds:.0f} s)".format(**report)
    publish(args, report, markdown(report, work, {"wer": ("WER", "{wer:.1f}")}), "report")
    if len(clips) < FEWEST_TELLING_CLIPS:
        environment.note(f"This was only a smoke test: {len(clips)} clips are too few to mean much.")
        environment.note("`make bench BENCH_DATA=FOLDER` measures the whole table. docs/benchmarks.md lists the data.")


if __name__ == "__main__":
    main()
