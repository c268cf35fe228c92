"""One long recording, joined from the clips."""

import itertools
from pathlib import Path

from speech.clips import SAMPLE_RATE, Clip, read_samples

PAUSE = [0.0] * (SAMPLE_RATE // 2)


def joined(clips: list[Clip], seconds: float, path: Path) -> Clip:
    """Whole clips with a pause after each, from the first again if they run out, until it is that long."""
    import soundfile

    texts = []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
        for clip in itertools.cycle(clips):
            if file.frames >= seconds * SAMPLE_RATE:
                break
            file.write(read_samples(clip.audio_filepath))
            file.write(PAUSE)
            texts.append(clip.text)
        return Clip(path.stem, str(path), file.frames / SAMPLE_RATE, " ".join(texts))
