"""Remakes gemma.json. Run it where torch, torchvision, transformers and soundfile are installed."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import soundfile
import torch
import transformers
from make_expected import HERE, ROOT, rounded
from make_qwen import FRAME_RATE, FRAMES, IMAGE, NEW_TOKENS, QUESTION, TEXTS, VIDEO, WORDS

sys.path.append(str(ROOT / "tests/commands"))
from gemma_models import write_gemma

from decoders import frames

CHOSEN = [0, 4, 9, 14]  # the fewest frames that we take of a video, spread evenly
SLIVER = (2, 700)  # so thin that its height would round to nothing
BLIPS = [161, 800, 801, 10_401]  # samples that make 1, 4, 5 and 65 frames, and so 1, 1, 2 and 17 tokens
AUDIO = {"type": "audio"}
RIVER = soundfile.read(ROOT / "examples/river.flac", dtype="float32")[0]
# The model's card has these.
FORMAT = (
    "Follow these specific instructions for formatting the answer:\n* Only output the transcription, with no newlines."
    "\n* When transcribing numbers, write the digits, i.e. write 1.7 and not one point seven, and write 3 instead of "
    "three."
)
DICTATIONS = {
    "auto": f"Transcribe the following speech segment in its original language. {FORMAT}",
    "de": f"Transcribe the following speech segment in German into German text.\n\n{FORMAT}",
}


def asking(*parts):
    return [{"role": "user", "content": list(parts)}]


CHATS = {
    "history": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": TEXTS[-1]},
        {"role": "assistant", "content": "Yes"},
        {"role": "user", "content": "Why?"},
    ],
    "image": asking(IMAGE, WORDS),
    "video": asking(VIDEO, WORDS),
    "audio": asking(AUDIO, WORDS),
    "voiced": asking(VIDEO, AUDIO, WORDS),
    "mixed": asking(WORDS, AUDIO, IMAGE, IMAGE, WORDS, VIDEO),
}


class Gemma:
    def __init__(self, folder, alone=False):
        kind = transformers.Gemma4ForCausalLM if alone else transformers.Gemma4ForConditionalGeneration
        self.model, faults = kind.from_pretrained(folder, dtype="float32", output_loading_info=True)
        assert not any(faults.values()), faults
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.processor = self.tokenizer if alone else transformers.AutoProcessor.from_pretrained(folder)

    def spelled(self, tokens):
        """As Python decodes the bytes. Transformers would also blot out good characters beside a bad byte."""
        pieces = self.tokenizer.convert_ids_to_tokens(tokens)
        marks = {token.content for token in self.tokenizer.added_tokens_decoder.values()}
        data = [bytes.fromhex(p[3:5]) if p.startswith("<0x") else p.encode() for p in pieces if p not in marks]
        return b"".join(data).replace("▁".encode(), b" ").decode(errors="replace")

    def answer(self, messages, beam=1, think=False, still=None, sound=RIVER, **media):
        prompt = self.processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, enable_thinking=think
        )
        if count := prompt.count("<|image|>"):
            media["images"] = [[frames(1)[0] if still is None else still] * count]
        if "<|video|>" in prompt:
            timing = {"total_num_frames": FRAMES, "fps": FRAME_RATE, "frames_indices": CHOSEN}
            media |= {"videos": [frames(FRAMES)[CHOSEN]], "video_metadata": [timing], "do_sample_frames": False}
        if "<|audio|>" in prompt:
            media["audio"] = [sound]
        inputs = self.processor(text=[prompt], add_special_tokens=False, return_tensors="pt", **media)
        inputs.pop("video_metadata", None)
        options = {"max_new_tokens": NEW_TOKENS, "num_beams": beam}
        output = self.model.generate(**inputs, output_scores=True, return_dict_in_generate=True, **options)
        length, ends = inputs.input_ids.shape[1], self.model.generation_config.eos_token_id
        tokens = list(itertools.takewhile(lambda token: token not in ends, output.sequences[0, length:].tolist()))
        likeliest = [rounded(step[0].log_softmax(-1).topk(2).values) for step in output.scores[: len(tokens)]]
        return {"text": self.spelled(tokens), "prompt_tokens": length, "logprobs": likeliest}


def describe(scratch):
    gemma = Gemma(write_gemma(scratch / "whole"))
    made = {name: gemma.answer(messages) for name, messages in CHATS.items()}
    made["thinking"] = gemma.answer(CHATS["history"], think=True)
    made["low"] = gemma.answer(CHATS["image"], images_kwargs={"max_soft_tokens": 70})
    made["sliver"] = gemma.answer(CHATS["image"], still=frames(1)[0].reshape(-1, 3)[:1400].reshape(*SLIVER, 3))
    made["blips"] = [gemma.answer(CHATS["audio"], sound=RIVER[16_000:][:count]) for count in BLIPS]
    made["alone"] = Gemma(write_gemma(scratch / "alone", alone=True), alone=True).answer(CHATS["history"])
    for beam in (1, 3):
        made[f"beam_{beam}"] = [gemma.answer([{"role": "user", "content": text}], beam)["text"] for text in TEXTS]
    for language, text in DICTATIONS.items():
        made[f"transcript_{language}"] = gemma.answer(asking(AUDIO, {"type": "text", "text": text}))
    return made


if __name__ == "__main__":
    asked = {"texts": TEXTS, "question": QUESTION, "chats": CHATS, "new_tokens": NEW_TOKENS, "frames": FRAMES}
    asked |= {"frame_rate": FRAME_RATE, "sliver_shape": SLIVER, "blip_samples": BLIPS}
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        (HERE / "gemma.json").write_text(json.dumps(asked | describe(Path(folder)), separators=(",", ":")) + "\n")
