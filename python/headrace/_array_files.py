"""NumPy arrays as the media files that the decoders read, with nothing lost."""

import struct
import zlib
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_CHANNELS = 8
_MOST_RIFF_BYTES = 2**32 - 2**16
_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels


def _chunk(name: bytes, *parts: bytes) -> bytes:
    size = sum(map(len, parts))
    if size > _MOST_RIFF_BYTES:
        raise ValueError("the array is over 4 GiB. Cut it, or save it as a file")
    return b"".join((name, struct.pack("<I", size), *parts, b"\0" * (size % 2)))


def wav_of(samples: NDArray[Any], rate: int) -> bytes:
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 1 <= samples.shape[1] <= _MOST_CHANNELS):
        raise ValueError(
            f"sound has the shape (samples,) or (samples, channels), not {samples.shape}. "
            "Transpose an array of channels, and give several recordings as a list"
        )
    if samples.dtype.kind == "f":
        encoding, samples = 3, samples.astype("<f4", copy=False)
        if not np.isfinite(samples).all():
            raise ValueError("some samples are not finite")
    elif samples.dtype.kind == "i" and samples.itemsize in (2, 4):
        encoding, samples = 1, samples.astype(f"<i{samples.itemsize}", copy=False)
    else:
        raise ValueError(f"samples are floats from -1 to 1, int16 or int32, not {samples.dtype}")
    channels = samples.shape[1] if samples.ndim == 2 else 1
    step = channels * samples.itemsize
    header = struct.pack("<HHIIHH", encoding, channels, rate, rate * step, step, 8 * samples.itemsize)
    return _chunk(b"RIFF", b"WAVE", _chunk(b"fmt ", header), _chunk(b"data", samples.tobytes()))


def _png_of(pixels: NDArray[Any]) -> bytes:
    def chunk(name: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(data, zlib.crc32(name)))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 8, _PNG_COLOUR_TYPES[channels])
    lines = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each starts with its filter: none
    data = zlib.compress(lines.tobytes(), 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def _avi_of(frames: NDArray[Any], frame_rate: float) -> bytes:
    count, height, width, _ = frames.shape
    rate = Fraction(frame_rate).limit_denominator(100_000)
    pictures = [_png_of(frame) for frame in frames]
    chunks = [_chunk(b"00dc", picture) for picture in pictures]
    has_index = key_frame = 0x10
    index, offset = [], 4
    for picture, chunk in zip(pictures, chunks, strict=True):
        index.append(struct.pack("<4sIQ", b"00dc", key_frame, offset | len(picture) << 32))
        offset += len(chunk)
    main = struct.pack("<I8xII4xI4xII16x", round(1e6 / frame_rate), has_index, count, 1, width, height)
    stream = struct.pack("<4s4s12xII4xI20x", b"vids", b"MPNG", rate.denominator, rate.numerator, count)
    bitmap = struct.pack("<IiiHH4s20x", 40, width, height, 1, 24, b"MPNG")
    track = _chunk(b"LIST", b"strl", _chunk(b"strh", stream), _chunk(b"strf", bitmap))
    head = _chunk(b"LIST", b"hdrl", _chunk(b"avih", main), track)
    return _chunk(b"RIFF", b"AVI ", head, _chunk(b"LIST", b"movi", *chunks), _chunk(b"idx1", *index))


def visual_of(pixels: NDArray[Any], frame_rate: float | None) -> bytes:
    if pixels.ndim == 2:
        pixels = pixels[..., np.newaxis]
    if pixels.dtype != np.uint8 or pixels.ndim not in (3, 4) or pixels.shape[-1] not in _PNG_COLOUR_TYPES:
        raise ValueError(
            "an image is uint8 of the shape (height, width, channels), and a video has its frames before those. "
            f"This is {pixels.dtype} of the shape {pixels.shape}"
        )
    if pixels.size == 0:
        raise ValueError("the array is empty")
    if pixels.ndim == 3:
        return _png_of(pixels)
    if frame_rate is None:
        raise TypeError("an array of frames needs frame_rate. Give several images as a list")
    return _avi_of(pixels, frame_rate)
