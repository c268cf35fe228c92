"""One timed run of Transformers: it captions each clip in turn, from the file onwards."""

import json
import time

import torch
from transformers import AutoModelForImageTextToText

from common.machine import asked_for_amx
from common.peer_process import read_job
from decoders.video_prompts import load_processor, prepare


def main() -> None:
    job, rows = read_job()
    torch.set_num_threads(job["threads"])
    started = time.perf_counter()
    processor = load_processor(job)
    dtype = torch.bfloat16 if job["dtype"] == "bf16" else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(job["model"], dtype=dtype).eval()
    loaded = time.perf_counter()

    texts, tokens_in, tokens_out = [], 0, 0
    for row in rows:
        inputs = prepare(processor, row["video"], job["prompt"])[0].to(dtype)
        with torch.inference_mode():
            # The checkpoint's config turns the cache off.
            output = model.generate(
                **inputs, do_sample=False, use_cache=True, max_new_tokens=job["tokens"], min_new_tokens=job["tokens"]
            )
        length = inputs["input_ids"].shape[1]
        texts.append(processor.decode(output[0, length:], skip_special_tokens=True).strip())
        tokens_in += length
        tokens_out += output.shape[1] - length

    result = {"load_s": loaded - started, "elapsed_s": time.perf_counter() - loaded, "amx": asked_for_amx()}
    print(json.dumps({**result, "texts": texts, "tokens_in": tokens_in, "tokens_out": tokens_out}))


if __name__ == "__main__":
    main()
