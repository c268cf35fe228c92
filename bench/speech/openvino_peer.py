"""Whisper in OpenVINO GenAI. Its pipeline takes one clip at a time, so each worker has one."""

from openvino_genai import WhisperPipeline

from common.openvino_models import openvino_properties
from common.peer_process import Job, pooled
from speech.clips import SAMPLE_RATE, Transcriber, read_samples


def worker(job: Job) -> Transcriber:
    pipeline = WhisperPipeline(job["model"], "CPU", **openvino_properties(job))
    options = {"language": f"<|{job['language']}|>", "task": "transcribe", "num_beams": job["beam"]}
    # It compiles its kernels at the first call, which therefore belongs to loading.
    pipeline.generate([0.0] * SAMPLE_RATE, max_new_tokens=3, **options)
    # The bindings copy a list much faster than an array.
    return lambda paths: [pipeline.generate(read_samples(path).tolist(), **options).texts[0] for path in paths]


def load(job: Job) -> Transcriber:
    return pooled([worker(job) for _ in range(job["inter"])])
