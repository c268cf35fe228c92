"""whisper.cpp through its C interface. It takes one clip at a time, so each worker has a context."""

import sys

import _pywhispercpp as whisper

from common.peer_process import Job, pooled
from speech.clips import SAMPLE_RATE, WINDOW_SECONDS, Transcriber, read_samples


def worker(job: Job) -> Transcriber:
    loading = whisper.whisper_context_default_params()
    loading.use_gpu = False
    loading.flash_attn = job["flash_attention"]
    context = whisper.whisper_init_from_file_with_params(job["model"], loading)

    kinds = whisper.whisper_sampling_strategy
    kind = kinds.WHISPER_SAMPLING_BEAM_SEARCH if job["beam"] > 1 else kinds.WHISPER_SAMPLING_GREEDY
    options = whisper.whisper_full_default_params(kind)
    options.greedy = {"best_of": 1}
    options.beam_search = {"beam_size": job["beam"], "patience": -1.0}
    options.n_threads = job["intra"]
    options.language = job["language"]
    options.temperature_inc = 0  # no retries
    options.n_max_text_ctx = 0  # no window is a prompt for the next
    options.print_progress = False

    def transcribe_one(path: str) -> str:
        samples = read_samples(path)
        # Only timestamps tell it where the next window of a long recording starts.
        options.no_timestamps = len(samples) <= WINDOW_SECONDS * SAMPLE_RATE
        if whisper.whisper_full(context, options, samples, len(samples)):
            sys.exit(f"whisper.cpp failed on {path}.")
        numbers = range(whisper.whisper_full_n_segments(context))
        return b"".join(whisper.whisper_full_get_segment_text(context, n) for n in numbers).decode(errors="replace")

    return lambda paths: [transcribe_one(path) for path in paths]


def load(job: Job) -> Transcriber:
    return pooled([worker(job) for _ in range(job["inter"])])
