"""Compares a decoder's token ids with Hugging Face's, and its fp32 text and log-probabilities with Transformers'."""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import environment
from common.arguments import base_arguments, existing_file, positive
from common.comparison import LEAST_EQUAL_PERCENT, agree
from common.server import Client, field

PROMPTS = [
    "How does a water mill work?",
    "Translate into French: The wheel turned 1,250 times on 3 May.",
    "Write a Python function that reverses a list.",
    "水车是什么？ Répondez brièvement 🌊",
]
LIKELIEST = 5
MOST_LOGPROB_ERROR = 1e-3
RANDOM_TEXTS = 20_000
# ASCII, Latin and its marks, most alphabets, punctuation, kana and Han, Hangul, emoji, and the rest.
BLOCKS = [(0, 0x80), (0x80, 0x370), (0x370, 0x2000), (0x2000, 0x3040), (0x3040, 0xA000), (0xA000, 0xD800)]
BLOCKS += [(0x1F300, 0x1FB00), (0xE000, 0x20000), (0xE000, 0x110000)]
SCRAPS = [" ", "  ", "\n", "\r\n", "\t", "'s", "'LL", "2024", "3.14", " the", "ing", "?!"]


def random_text(rng: random.Random, scraps: list[str]) -> str:
    def piece() -> str:
        block = rng.choice(BLOCKS)
        letters = "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 4)))
        return rng.choices([letters, rng.choice(SCRAPS), rng.choice(scraps)], [5, 5, 1])[0]

    return "".join(piece() for _ in range(rng.randint(1, 12)))


def ids_match(args: argparse.Namespace, folder: Path) -> bool:
    """Against tokenizer.json as it is written. Transformers 5 replaces some models' rules for splitting."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # their spelling stays text
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    rng = random.Random(1)
    texts = [random_text(rng, added or SCRAPS) for _ in range(RANDOM_TEXTS)]
    expected = [str(encoding.ids) for encoding in tokenizer.encode_batch(texts, add_special_tokens=False)]
    tool = args.binary.parents[1] / "tests/print_tokens"
    lines = "".join(text.encode().hex() + "\n" for text in texts)
    found = subprocess.run([tool, folder], input=lines, text=True, stdout=subprocess.PIPE, check=True).stdout
    return agree("Token ids of random text", list(map(ascii, texts)), expected, found.splitlines(), 100)


def served_choices(args: argparse.Namespace, folder: Path, chats: list[Any]) -> list[Any]:
    command = [args.binary, "serve", "--model", folder, "--precision", "fp32", "--port", "0"]
    options = {"max_tokens": args.tokens, "temperature": 0, "logprobs": True, "top_logprobs": LIKELIEST}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            client = Client(int(field(r"^Listening on http://127\.0\.0\.1:(\d+)", server.stdout.readline())))
            answers = [client.request("/v1/chat/completions", {"messages": chat} | options) for chat in chats]
        finally:
            server.terminate()
    return [json.loads(answer)["choices"][0] for answer in answers]


def answers_match(args: argparse.Namespace, folder: Path, prompts: list[str]) -> bool:
    from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    choices = served_choices(args, folder, chats)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    texts, errors = [], []
    for chat, choice in zip(chats, choices, strict=True):
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        options = {"do_sample": False, "output_scores": True, "return_dict_in_generate": True}
        output = model.generate(**inputs, max_new_tokens=args.tokens, **options)
        texts.append(tokenizer.decode(output.sequences[0, inputs.input_ids.shape[1] :], skip_special_tokens=True))
        if texts[-1] != choice["message"]["content"]:
            continue
        # Transformers also has scores for the end token.
        for ours, scores in zip(choice["logprobs"]["content"], output.scores, strict=False):
            theirs = scores[0].log_softmax(-1).topk(LIKELIEST).values.tolist()
            errors += [abs(a["logprob"] - b) for a, b in zip(ours["top_logprobs"], theirs, strict=True)]

    found = [choice["message"]["content"] for choice in choices]
    passed = agree("Greedy text at fp32 against Transformers", prompts, texts, found, LEAST_EQUAL_PERCENT)
    worst = max(errors, default=float("inf"))
    print(f"The {LIKELIEST} best log-probabilities at {len(errors) // LIKELIEST} steps differ by at most {worst:.1e}")
    return passed and worst <= MOST_LOGPROB_ERROR


def main() -> None:
    parser = base_arguments(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("source", type=existing_file, nargs="?", help="a prompt on each line (default: four of ours)")
    parser.add_argument("--tokens", type=positive, default=48, help="the most in an answer (default: %(default)s)")
    parser.add_argument("--only", choices=["ids", "fp32"], help="run one of the two checks")
    args = parser.parse_args()
    environment.enter()
    from huggingface_hub import snapshot_download

    name, _, revision = args.model.partition("@")
    files = ["tokenizer.json"] if args.only == "ids" else ["*config.json", "tokenizer.json", "*.jinja", "model*.safe*"]
    folder = Path(name)
    if not folder.is_dir():
        folder = Path(snapshot_download(name, revision=revision or "main", allow_patterns=files))
    prompts = list(filter(None, args.source.read_text().splitlines())) if args.source else PROMPTS

    passed = args.only == "fp32" or ids_match(args, folder)
    passed &= args.only == "ids" or answers_match(args, folder, prompts[: args.limit])
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
