"""Whisper in CTranslate2: called directly, and through faster-whisper."""

from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import tokenizers
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

from common.peer_process import Job
from speech.clips import Transcriber, read_samples


def load_ctranslate2(job: Job) -> Transcriber:
    model = ctranslate2.models.Whisper(
        job["model"], compute_type=job["compute_type"], inter_threads=job["inter"], intra_threads=job["intra"]
    )
    tokenizer = tokenizers.Tokenizer.from_file(str(Path(job["model"]) / "tokenizer.json"))
    extractor = FeatureExtractor(feature_size=model.n_mels)
    task = [f"<|{job['language']}|>", "<|transcribe|>"] if model.is_multilingual else []
    prompt = ["<|startoftranscript|>", *task, "<|notimestamps|>"]

    def window(path: str) -> Any:
        # Equal to the features of the clip padded to 30 s, without the time to transform the padding.
        mels = extractor(read_samples(path), padding=2 * extractor.n_fft)[:, : extractor.nb_max_frames]
        return np.pad(mels, ((0, 0), (0, extractor.nb_max_frames - mels.shape[1])), mode="edge")

    def transcribe(paths: list[str]) -> list[str]:
        features = np.ascontiguousarray(np.stack([window(path) for path in paths]), dtype=np.float32)
        results = model.generate(
            ctranslate2.StorageView.from_array(features), [prompt] * len(paths), beam_size=job["beam"]
        )
        return [tokenizer.decode(result.sequences_ids[0]) for result in results]

    return transcribe


def whisper_model(job: Job) -> WhisperModel:
    return WhisperModel(
        job["model"], device="cpu", compute_type=job["compute_type"], num_workers=job["inter"], cpu_threads=job["intra"]
    )


def load_faster_whisper(job: Job) -> Transcriber:
    model = whisper_model(job)

    def transcribe_one(path: str) -> str:
        segments, _ = model.transcribe(
            path, language=job["language"], beam_size=job["beam"], best_of=1, without_timestamps=True
        )
        return "".join(segment.text for segment in segments)

    return lambda paths: [transcribe_one(path) for path in paths]


def load_batched(job: Job) -> Transcriber:
    """It cuts a recording at the pauses that Silero finds, writes no timestamps, and never retries."""
    from faster_whisper.vad import get_vad_model

    pipeline = BatchedInferencePipeline(whisper_model(job))
    get_vad_model()  # so that loading it is off the clock

    def transcribe_one(path: str) -> str:
        segments, _ = pipeline.transcribe(
            read_samples(path), language=job["language"], beam_size=job["beam"], batch_size=job["batch"]
        )
        return "".join(segment.text for segment in segments)

    return lambda paths: [transcribe_one(path) for path in paths]
