"""The clips that every engine is given, and the word error rate of its answers."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.environment import note

WINDOW_SECONDS = 30
SAMPLE_RATE = 16_000
# From the paths of clips to their texts.
Transcriber = Callable[[list[str]], list[str]]


@dataclass(frozen=True)
class Clip:
    id: str
    audio_filepath: str
    duration: float
    text: str


def read_clips(manifest: Path, limit: int | None = None) -> list[Clip]:
    """Reads a NeMo manifest. Longer clips are left out, since each engine would cut them in its own way."""
    import soundfile

    clips: list[Clip] = []
    too_long = 0
    for number, line in enumerate(manifest.read_text(encoding="utf-8-sig").split("\n"), start=1):
        if not line.strip() or len(clips) == limit:
            continue
        try:
            row = json.loads(line)
            if row.get("offset"):
                raise ValueError("it has an offset, and the peers are given whole files")
            path = (manifest.parent / row["audio_filepath"]).resolve()
            clip = Clip(str(number), str(path), soundfile.info(path).duration, row["text"])
        except (ValueError, KeyError, AttributeError, soundfile.SoundFileError) as error:
            sys.exit(f'{manifest}, line {number}: {error}. Each line needs "audio_filepath" and "text".')
        if clip.duration > WINDOW_SECONDS:
            too_long += 1
        else:
            clips.append(clip)
    if too_long:
        note(f"Left out {too_long} clips longer than {WINDOW_SECONDS} s.")
    if not clips:
        sys.exit(f"{manifest} has no clip of at most {WINDOW_SECONDS} s.")
    return clips


def read_samples(path: str) -> Any:
    import soundfile

    # libsndfile is the quicker, but it does not resample.
    with soundfile.SoundFile(path) as file:
        if (file.samplerate, file.channels) == (SAMPLE_RATE, 1):
            return file.read(dtype="float32")
    from faster_whisper import decode_audio

    return decode_audio(path)


def word_error_rate(clips: list[Clip], texts: list[str], language: str) -> float:
    """In percent, over all clips together, after Whisper's normaliser."""
    import jiwer
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    normalise = EnglishTextNormalizer() if language == "en" else BasicTextNormalizer()
    return 100 * float(jiwer.wer([normalise(clip.text) for clip in clips], [normalise(text) for text in texts]))
