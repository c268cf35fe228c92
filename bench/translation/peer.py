"""One timed run of CTranslate2, in a process of its own. Takes its job as JSON and prints its result as JSON."""

import time
from pathlib import Path

import ctranslate2
from sentencepiece import SentencePieceProcessor

from common.clients import ask_together
from common.peer_process import print_run, read_job
from translation.dialects import Dialect, source_pieces


def main() -> None:
    job, rows = read_job()
    dialect = Dialect(**job["dialect"])
    tags = list(dialect.target_tags)
    texts = [row["text"] for row in rows]

    started = time.perf_counter()
    pieces = SentencePieceProcessor(model_file=str(Path(job["model"]) / dialect.pieces_file))
    translator = ctranslate2.Translator(
        job["model"],
        compute_type=job["compute_type"],
        inter_threads=job["inter"],
        intra_threads=job["intra"],
        max_queued_batches=-1,  # so that clients are served in turn, which shortens the longest waits
    )

    def translate(batch: list[str]) -> list[tuple[str, int, int]]:
        """Each text's translation, and its tokens in and out. CTranslate2 sorts the texts by length itself."""
        sources = [source_pieces(dialect, pieces.encode(dialect.text_prefix + text, out_type=str)) for text in batch]
        results = translator.translate_batch(
            sources,
            target_prefix=[tags] * len(sources) if tags else None,
            max_batch_size=job["batch"],
            beam_size=1,
            min_decoding_length=len(tags) + dialect.least_tokens,
            max_decoding_length=len(tags) + dialect.most_tokens,
        )
        outputs = [result.hypotheses[0][len(tags) :] for result in results]
        return [(pieces.decode(out), len(source), len(out)) for source, out in zip(sources, outputs, strict=True)]

    loaded = time.perf_counter()
    if job["clients"]:
        answers, latencies = ask_together(lambda text: translate([text])[0], texts, job["clients"])
    else:
        answers, latencies = translate(texts), []
    finished = time.perf_counter()

    translations, tokens_in, tokens_out = zip(*answers, strict=True)
    result = {"load_s": loaded - started, "elapsed_s": finished - loaded, "latencies_s": latencies}
    print_run(**result, texts=translations, tokens_in=sum(tokens_in), tokens_out=sum(tokens_out))


if __name__ == "__main__":
    main()
