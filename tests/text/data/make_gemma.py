"""Remakes what gemma/ holds beside its template. Needs `pip install transformers jinja2 jiwer`."""

import json
import random

from make_decoder_cases import WORDS, random_text
from make_expected import HERE, write
from tokenizers import Tokenizer, models, normalizers, trainers
from transformers import GemmaTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

FIRST = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
MARKS = ["<|turn>", "<turn|>", "<|think|>", "<|channel>", "<channel|>", "<|image>", "<|image|>", "<|video|>"]
MARKS += ["<image|>", "<|audio>", "<|audio|>", "<audio|>"]
LATEST = (HERE / "gemma/latest.jinja").read_text()
# What turns it into the template of the first release, and into that of the larger models.
REVISIONS = {
    "latest": [],
    "first": [
        ("'<|image|>'", r"'\n\n<|image|>\n\n'"),
        ("'<|video|>'", r"'\n\n<|video|>\n\n'"),
        (r"<|think|>\n", "<|think|>"),
        ("{%- if not continue_same_model_turn %}", "{%- if true %}"),
        ("continue_same_model_turn", "unused"),
        ("loop.last or", "true or"),
    ],
    "larger": [(r"model\n' }}", r"model\n' }}{{ '' if enable_thinking else '<|channel>thought\n<channel|>' }}")],
}


def train(rng):
    """Many characters are left to their bytes. As in the real one, a special token can be spelled by a merge."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(vocab_size=300, limit_alphabet=70, initial_alphabet=list("AB<>\n"))
    plain = [word for word in WORDS if "<" not in word]
    texts = ["".join(rng.choices(plain, k=2)) for _ in range(2000)] + ["thought", "\n\n", "<", "bos>"] * 300
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    tokens = [*FIRST, *MARKS, *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    merges = [*map(tuple, model["merges"]), ("<", "bos>")]
    return GemmaTokenizer({token: at for at, token in enumerate(tokens)}, merges, extra_special_tokens=MARKS)


def chats():
    image, video, audio = ({"type": kind} for kind in ("image", "video", "audio"))
    words = {"type": "text", "text": " What?\x1c"}
    thought = "<|channel>thought\nHm.<channel|> Hello<channel|>, you"
    for revision, changes in REVISIONS.items():
        template = LATEST
        for old, new in changes:
            template = template.replace(old, new)
        cases = []
        for turns in [
            [("user", "Hi")],
            [
                ("system", "\u3000Be brief.\n"),
                ("user", " Hi"),
                ("assistant", thought),
                ("assistant", "Yes"),
                ("user", ""),
            ],
            [("system", [words, words]), ("user", [image, words, video, audio, words, words])],
        ]:
            messages = [{"role": role, "content": content} for role, content in turns]
            for think in (False, True):
                options = {"add_generation_prompt": True, "enable_thinking": think, "bos_token": "<bos>"}
                (prompt,), _ = render_jinja_template([messages], chat_template=template, **options)
                cases.append({"think": think, "messages": messages, "prompt": prompt})
        yield {"revision": revision, "template": template, "cases": cases}


if __name__ == "__main__":
    rng = random.Random(1)
    tokenizer = train(rng).backend_tokenizer
    write("gemma/tokenizer.json", [json.loads(tokenizer.to_str())])
    tokenizer.encode_special_tokens = True
    texts = ["  two  spaces ", "a▁b", "<0x41>", "<|turn>user\n\n\nthought", *(random_text(rng) for _ in range(96))]
    encodings = [(text, tokenizer.encode(text, add_special_tokens=False).ids) for text in texts]
    write("gemma/splits.jsonl", [{"text": t, "ids": ids, "decoded": tokenizer.decode(ids)} for t, ids in encodings])
    write("gemma/chats.jsonl", chats())
