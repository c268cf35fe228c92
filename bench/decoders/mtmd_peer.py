"""One timed run of llama.cpp's captions, from the file onwards. Each row has the frames and prompt of Transformers."""

import ctypes
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

import av
from llama_cpp import mtmd_cpp as mtmd
from tokenizers import Tokenizer

from common.peer_process import Job, print_run, read_job
from decoders.llama_cpp_peer import Decoder, Stretch


def pictures(path: str, numbers: list[int], size: int) -> Iterator[bytes]:
    with av.open(path) as file:
        file.streams.video[0].thread_type = "AUTO"
        for number, frame in enumerate(itertools.islice(file.decode(video=0), max(numbers) + 1)):
            if number in numbers:
                yield frame.reformat(size, size, "rgb24", interpolation="LANCZOS").to_ndarray().tobytes()


class Tower:
    def __init__(self, job: Job, decoder: Decoder, size: int, tokens: int) -> None:
        settings = mtmd.mtmd_context_params_default()
        settings.use_gpu = settings.print_timings = False
        settings.n_threads = job["threads"]
        settings.flash_attn_type = int(job["tower_flash_attention"])
        settings.image_max_tokens = tokens  # or it enlarges each picture to cut 16 tiles from it
        self.context = mtmd.mtmd_init_from_file(job["tower"].encode(), decoder.model, settings)
        self.decoder, self.size, self.tokens = decoder, size, tokens

    def show(self, picture: bytes, sequence: int, position: int) -> None:
        """mtmd gives a picture as tiles and then whole. A video's frame is only the whole, so the rest is skipped."""
        pixels = ctypes.cast(ctypes.c_char_p(picture), ctypes.POINTER(ctypes.c_uint8))
        bitmap, chunks = mtmd.mtmd_bitmap_init(self.size, self.size, pixels), mtmd.mtmd_input_chunks_init()
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        if mtmd.mtmd_tokenize(self.context, chunks, ctypes.byref(text), (ctypes.c_void_p * 1)(bitmap), 1):
            sys.exit("mtmd could not prepare a frame.")
        parts = [mtmd.mtmd_input_chunks_get(chunks, place) for place in range(mtmd.mtmd_input_chunks_size(chunks))]
        whole = [part for part in parts if mtmd.mtmd_input_chunk_get_type(part) == mtmd.MTMD_INPUT_CHUNK_TYPE_IMAGE][-1]
        end = ctypes.c_int32()
        failed = mtmd.mtmd_helper_eval_chunk_single(
            self.context, self.decoder.context, whole, position, sequence, self.tokens, False, ctypes.byref(end)
        )
        if failed or end.value != position + self.tokens:
            sys.exit(f"mtmd did not read a frame as {self.tokens} tokens.")
        mtmd.mtmd_input_chunks_free(chunks)
        mtmd.mtmd_bitmap_free(bitmap)


def read_frames(tower: Tower, sequence: int, row: dict[str, Any]) -> Stretch:
    """Reads a prompt up to the end of its last frame, and returns the rest."""
    prompt, position = row["prompt"], 0
    for picture in pictures(row["video"], row["frames"], row["frame_size"]):
        start = prompt.index(row["image_token"], position)
        tower.decoder.read([(sequence, position, prompt[position:start])], predict=False)
        tower.show(picture, sequence, start)
        position = start + tower.tokens
    if row["image_token"] in prompt[position:]:
        sys.exit(f"{row['video']} gave too few frames.")
    return sequence, position, prompt[position:]


def main() -> None:
    job, rows = read_job()
    started = time.perf_counter()
    tokenizer = Tokenizer.from_file(job["tokenizer"])
    decoder = Decoder(job, len(rows), max(len(row["prompt"]) for row in rows))
    tower = Tower(job, decoder, rows[0]["frame_size"], rows[0]["frame_tokens"])
    loaded = time.perf_counter()

    written = decoder.write([read_frames(tower, number, row) for number, row in enumerate(rows)], job["tokens"])
    texts = [tokenizer.decode(tokens).strip() for tokens in written]

    times = {"load_s": loaded - started, "elapsed_s": time.perf_counter() - loaded}
    tokens_in = sum(len(row["prompt"]) for row in rows)
    print_run(**times, texts=texts, tokens_in=tokens_in, tokens_out=sum(map(len, written)))


if __name__ == "__main__":
    main()
