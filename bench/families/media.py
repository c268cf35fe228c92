"""The media that a family is checked and timed on."""

import wave
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

RATE = 16_000
PIECE_SECONDS = 30
FRAME_RATE = 10


def samples_of(path: Path) -> NDArray[np.int16]:
    """The first piece, in mono. Empty if the file has no sound."""
    pieces = [np.zeros(0, np.int16)]
    resampler = av.AudioResampler("s16", "mono", RATE)
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0) if container.streams.audio else ():
            pieces += [piece.to_ndarray()[0] for piece in resampler.resample(frame)]
            if frame.time > PIECE_SECONDS:
                break
    return np.concatenate(pieces)[: PIECE_SECONDS * RATE]


def signal_of(path: Path) -> NDArray[np.float32]:
    return samples_of(path).astype(np.float32) / np.float32(32768)


def write_sound(path: Path, samples: NDArray[np.int16]) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


def scene(seconds: float, width: int, height: int) -> NDArray[np.uint8]:
    """A red disc that crosses a striped sky."""
    y, x = np.mgrid[:height, :width] / height
    picture = np.stack([60 + 80 * y, 140 + 40 * np.sin(20 * x), 240 - 100 * y], axis=-1)
    picture[np.hypot(x - 0.2 - seconds / 4, y - 0.4) < 0.15] = (220, 40, 30)
    return picture.astype(np.uint8)


def write_still(path: Path, width: int = 330, height: int = 250) -> Path:
    Image.fromarray(scene(0, width, height)).save(path)
    return path


def write_video(path: Path, samples: NDArray[np.int16], seconds: int, width: int = 330, height: int = 250) -> Path:
    """Without loss, so that every decoder gives the same pixels and samples. `path` ends in .mov."""
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("png", rate=FRAME_RATE)
        pictures.width, pictures.height, pictures.pix_fmt = width, height, "rgb24"
        track = container.add_stream("pcm_s16le", rate=RATE, layout="mono")
        for index in range(seconds * FRAME_RATE):
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(scene(index / FRAME_RATE, width, height))))
        sound = av.AudioFrame.from_ndarray(np.resize(samples, (1, seconds * RATE)), format="s16", layout="mono")
        sound.sample_rate, sound.pts = RATE, 0
        container.mux([*track.encode(sound), *track.encode(), *pictures.encode()])
    return path
