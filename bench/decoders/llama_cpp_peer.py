"""One timed run of llama.cpp, through its C interface: every sequence in each batch, and greedy search."""

import sys
import time
from typing import Any

import llama_cpp as llama
import numpy as np
from tokenizers import Tokenizer

from common.peer_process import Job, print_run, read_job

# A sequence's number, the position of the first of its new tokens, and those tokens.
Stretch = tuple[int, int, list[int]]


class Decoder:
    def __init__(self, job: Job, sequences: int, longest: int) -> None:
        llama.llama_backend_init()
        self.model = llama.llama_model_load_from_file(job["model"].encode(), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        settings.n_seq_max = sequences
        settings.n_ctx = settings.n_batch = sequences * (longest + job["tokens"])
        settings.n_threads = settings.n_threads_batch = job["threads"]
        settings.flash_attn_type = int(job["flash_attention"])
        settings.kv_unified = job["unified_cache"]
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        self.context = llama.llama_init_from_model(self.model, settings)
        self.batch = llama.llama_batch_init(sequences * longest, 0, 1)

    def read(self, stretches: list[Stretch], predict: bool = True) -> list[int]:
        """The likeliest token after each stretch."""
        batch, row, lasts = self.batch, 0, []
        for number, first, tokens in stretches:
            for position, token in enumerate(tokens, start=first):
                batch.token[row], batch.pos[row], batch.logits[row] = token, position, False
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, number
                row += 1
            batch.logits[row - 1] = predict
            lasts.append(row - 1)
        batch.n_tokens = row
        if llama.llama_decode(self.context, batch):
            sys.exit("llama_decode failed.")
        return [int(self.logits(last).argmax()) for last in lasts if predict]

    def logits(self, row: int) -> Any:
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(self.context, row), (self.vocabulary,))

    def write(self, prompt_ends: list[Stretch], count: int) -> list[list[int]]:
        """Reads what is left of each prompt, and returns so many tokens after it."""
        steps, stretches = [], prompt_ends
        for _ in range(count):
            steps.append(self.read(stretches))
            pairs = zip(stretches, steps[-1], strict=True)
            stretches = [(number, first + len(tokens), [token]) for (number, first, tokens), token in pairs]
        return [list(tokens) for tokens in zip(*steps, strict=True)]


def main() -> None:
    job, rows = read_job()
    started = time.perf_counter()
    tokenizer = Tokenizer.from_file(job["tokenizer"])
    decoder = Decoder(job, len(rows), max(len(tokenizer.encode(row["text"]).ids) for row in rows))
    loaded = time.perf_counter()

    prompts = [tokenizer.encode(row["text"]).ids for row in rows]
    written = decoder.write([(number, 0, prompt) for number, prompt in enumerate(prompts)], job["tokens"])
    texts = [tokenizer.decode(tokens) for tokens in written]

    times = {"load_s": loaded - started, "elapsed_s": time.perf_counter() - loaded}
    print_run(**times, texts=texts, tokens_in=sum(map(len, prompts)), tokens_out=sum(map(len, written)))


if __name__ == "__main__":
    main()
