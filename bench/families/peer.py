"""One timed run of Transformers on one clip, from the file onwards."""

import json
import sys
import time
from pathlib import Path

import torch

from families.loading import load_reference
from families.reference import Question


def main() -> None:
    job = json.loads(sys.argv[1])
    torch.set_num_threads(job["threads"])
    clip = Path(job["clip"])
    if job["job"] == "transcribe":
        question = Question("speech", sound=clip, language="en")
    else:
        question = Question("chat", job["prompt"], video=clip, frames=tuple(range(job["seconds"])))
    started = time.perf_counter()
    reference = load_reference(Path(job["model"]), job["dtype"])
    load_s = time.perf_counter() - started

    # The first answer reads the weights from the disk and compiles kernels, so only the second counts.
    for tokens in (2, job["tokens"]):
        started = time.perf_counter()
        with torch.inference_mode():
            prepared = reference.prepare(question)
            output = reference.generate(prepared.inputs, max_new_tokens=tokens, output_logits=True)
    times = {"load_s": load_s, "elapsed_s": time.perf_counter() - started}
    counts = {"tokens_in": len(prepared.stages["prompt"]), "tokens_out": len(output.logits)}
    print(json.dumps(times | counts | {"texts": []}))


if __name__ == "__main__":
    main()
