"""One timed run of a T5 in OpenVINO, in a process of its own.

OpenVINO GenAI has no pipeline for it, and optimum-intel's goes through PyTorch. So this is a plain greedy loop.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openvino
from tokenizers import Tokenizer

from common.clients import ask_together
from common.openvino_models import openvino_properties
from common.peer_process import Job, pooled, print_run, read_job
from translation.dialects import Dialect

START, END = 0, 1  # the first also pads
Batch = list[list[int]]


def worker(job: Job, most_tokens: int) -> Callable[[Batch], Batch]:
    core = openvino.Core()
    paths = (Path(job["model"]) / f"openvino_{part}_model.xml" for part in ("encoder", "decoder"))
    encoder, decoder = (
        core.compile_model(path, "CPU", openvino_properties(job)).create_infer_request() for path in paths
    )
    wanted = {port.any_name for port in decoder.model_inputs}

    def translate(sources: Batch, limit: int = most_tokens) -> Batch:
        longest = max(map(len, sources))
        padded = np.array([source + [START] * (longest - len(source)) for source in sources])
        mask = (padded != START).astype(np.int64)
        states = encoder.infer({"input_ids": padded, "attention_mask": mask}, share_outputs=True)[0]
        fixed = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        fixed["beam_idx"] = np.arange(len(sources), dtype=np.int32)
        decoder.reset_state()
        steps, ended = [np.full(len(sources), START)], np.zeros(len(sources), bool)
        while len(steps) <= limit and not ended.all():
            inputs = fixed | {"input_ids": steps[-1][:, None], "cache_position": np.array([len(steps) - 1])}
            inputs["attention_mask"] = np.ones((len(sources), len(steps)), np.int64)
            logits = decoder.infer({name: inputs[name] for name in wanted}, share_inputs=True, share_outputs=True)[0]
            steps.append(logits[:, -1].argmax(axis=1))
            ended |= steps[-1] == END
        return [tokens[: [*tokens, END].index(END)] for tokens in np.stack(steps[1:], axis=1).tolist()]

    translate([[END]], 3)  # it compiles its kernels at the first call, which therefore belongs to loading
    return translate


def main() -> None:
    job, rows = read_job()
    dialect = Dialect(**job["dialect"])
    started = time.perf_counter()
    tokenizer = Tokenizer.from_file(str(Path(job["model"]) / "tokenizer.json"))
    run_batch = pooled([worker(job, dialect.most_tokens) for _ in range(job["inter"])])

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(dialect.text_prefix + text).ids)

    loaded = time.perf_counter()
    texts = [row["text"] for row in rows]
    if job["clients"]:
        outputs, latencies = ask_together(lambda text: run_batch([encode(text)])[0], texts, job["clients"])
    else:
        sources, latencies = [encode(text) for text in texts], []
        order = sorted(range(len(texts)), key=lambda row: -len(sources[row]))
        batches = [[sources[row] for row in order[at : at + job["batch"]]] for at in range(0, len(order), job["batch"])]
        with ThreadPoolExecutor(job["inter"]) as pool:
            found = dict(zip(order, (out for batch in pool.map(run_batch, batches) for out in batch), strict=True))
        outputs = [found[row] for row in range(len(texts))]
    translations = [tokenizer.decode(output) for output in outputs]

    times = {"load_s": loaded - started, "elapsed_s": time.perf_counter() - loaded, "latencies_s": latencies}
    tokens = {"tokens_in": sum(len(encode(text)) for text in texts), "tokens_out": sum(map(len, outputs))}
    print_run(**times, **tokens, texts=translations)


if __name__ == "__main__":
    main()
