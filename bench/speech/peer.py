"""One timed run of a peer, in a process of its own. Takes its job as JSON and prints its result as JSON."""

import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from common.peer_process import print_run, read_job

MODULES = {
    "ctranslate2": ("speech.ctranslate2_peer", "load_ctranslate2"),
    "faster-whisper": ("speech.ctranslate2_peer", "load_faster_whisper"),
    "faster-whisper-batched": ("speech.ctranslate2_peer", "load_batched"),
    "openvino": ("speech.openvino_peer", "load"),
    "whisper.cpp": ("speech.whisper_cpp_peer", "load"),
}


def main() -> None:
    job, clips = read_job()
    module, function = MODULES[job["engine"]]
    load = getattr(import_module(module), function)
    # Longest first: rows of a batch end together, and no worker is left alone with a long clip.
    order = [clip["audio_filepath"] for clip in sorted(clips, key=lambda clip: -clip["duration"])]
    batches = [order[start : start + job["batch"]] for start in range(0, len(order), job["batch"])]

    started = time.perf_counter()
    transcribe = load(job)
    loaded = time.perf_counter()
    with ThreadPoolExecutor(job["inter"]) as pool:
        texts = dict(zip(order, (text for batch in pool.map(transcribe, batches) for text in batch), strict=True))
    finished = time.perf_counter()

    ordered = [texts[clip["audio_filepath"]].strip() for clip in clips]
    print_run(load_s=loaded - started, elapsed_s=finished - loaded, texts=ordered)


if __name__ == "__main__":
    main()
