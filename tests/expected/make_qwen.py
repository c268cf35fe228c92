"""Remakes qwen.json and qwen_frames.txt. Run it where torch, torchvision and transformers are installed."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from make_expected import HERE, ROOT, rounded
from transformers.video_utils import VideoMetadata

sys.path.append(str(ROOT / "tests/commands"))
from qwen_models import CONFIGS, write_qwen

from decoders import frames

# The last is longer than a chunk of a prompt.
TEXTS = ["Hi", " It's 1984, cafe\u0301 水车\n", " ".join(f"river {n * n}" for n in range(120))]
QUESTION = "What is it?"
NEW_TOKENS = 24
FRAMES, FRAME_RATE = 15, 4  # of which an odd count is chosen
MAX_PIXELS = 12_000
ZOOM = 8  # of the film that Marlin's limit reduces
IMAGE, VIDEO, WORDS = {"type": "image"}, {"type": "video"}, {"type": "text", "text": QUESTION}
CHATS = {
    "history": [
        {"role": "user", "content": TEXTS[-1]},
        {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes"},
        {"role": "user", "content": "Why?"},
    ],
    "image": [{"role": "user", "content": [IMAGE, WORDS]}],
    "video": [{"role": "user", "content": [VIDEO, WORDS]}],
    "mixed": [{"role": "user", "content": [WORDS, IMAGE, IMAGE, WORDS, VIDEO]}],
}


class Qwen:
    def __init__(self, folder, sees):
        kind = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
        self.model, faults = kind.from_pretrained(folder, dtype="float32", output_loading_info=True)
        assert not any(faults.values()), faults
        self.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self.processor = transformers.AutoProcessor.from_pretrained(folder) if sees else self.tokenizer
        self.ends = self.model.generation_config.eos_token_id

    def answer(self, messages, beam=1, switch=None, zoom=1, **media):
        prompt = self.processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **switch or {}
        )
        if count := prompt.count("<|image_pad|>"):
            media["images"] = [frames(1)[0]] * count
        if "<|video_pad|>" in prompt:
            timing = {"total_num_frames": FRAMES, "fps": FRAME_RATE, "duration": FRAMES / FRAME_RATE}
            media |= {"videos": [frames(FRAMES).repeat(zoom, 1).repeat(zoom, 2)], "video_metadata": [timing]}
        inputs = self.processor(text=[prompt], add_special_tokens=False, return_tensors="pt", **media)
        inputs.pop("video_metadata", None)
        options = {"max_new_tokens": NEW_TOKENS, "num_beams": beam, "pad_token_id": self.ends[0]}
        output = self.model.generate(**inputs, output_scores=True, return_dict_in_generate=True, **options)
        length = inputs.input_ids.shape[1]
        tokens = list(itertools.takewhile(lambda token: token not in self.ends, output.sequences[0, length:].tolist()))
        likeliest = [rounded(step[0].log_softmax(-1).topk(2).values) for step in output.scores[: len(tokens)]]
        text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return {"text": text, "prompt_tokens": length, "logprobs": likeliest}


def limits(least, most):
    return {"size": {"shortest_edge": least, "longest_edge": most}}


def describe(family, folder):
    sees = "vision_config" in CONFIGS[family]
    qwen = Qwen(write_qwen(folder, family), sees)
    made = {name: qwen.answer(messages) for name, messages in CHATS.items() if sees or name == "history"}
    if family != "qwen3_vl":
        made["switched"] = qwen.answer(CHATS["history"], switch={"enable_thinking": sees})
    if not sees:
        return made
    for beam in (1, 3):
        made[f"beam_{beam}"] = [qwen.answer([{"role": "user", "content": text}], beam)["text"] for text in TEXTS]
    if family == "qwen3_5":
        padded = 8  # frames
        capped = {"cap_pixels_per_frame": True, "max_video_tokens": 30, **limits(4096, 25_165_824)}
        limited = {
            "small_image": qwen.answer(CHATS["image"], images_kwargs=limits(MAX_PIXELS, MAX_PIXELS)),
            "small_video": qwen.answer(CHATS["video"], zoom=ZOOM, videos_kwargs=limits(4096, padded * MAX_PIXELS)),
            "marlin": qwen.answer(CHATS["video"], zoom=ZOOM, videos_kwargs=limits(4096, padded * 448 * 448)),
            "capped": qwen.answer(CHATS["video"], zoom=ZOOM, videos_kwargs=capped),
        }
        made |= {name: [answer["text"].strip(), answer["prompt_tokens"]] for name, answer in limited.items()}
    return made


def frame_choices():
    """As in make_pictures.py."""
    ntsc = [(150, 30_000, 1001, *choice) for choice in [(2, 768), (0.1, 768), (1, 2), (4, 7)]]
    for count, top, bottom, fps, most in [*ntsc, (26, 10, 1, 3, 768), (26, 10, 1, 100, 768), (3, 25, 1, 2, 768)]:
        clip = VideoMetadata(total_num_frames=count, fps=top / bottom, duration=count * bottom / top)
        chosen = transformers.Qwen3VLVideoProcessor(max_frames=most).sample_frames(clip, fps=fps)
        yield count, f"{top}/{bottom}", fps, most, *chosen


if __name__ == "__main__":
    asked = {"texts": TEXTS, "question": QUESTION, "chats": CHATS, "new_tokens": NEW_TOKENS, "frames": FRAMES}
    asked |= {"frame_rate": FRAME_RATE, "max_pixels": MAX_PIXELS, "zoom": ZOOM}
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        made = {family: describe(family, Path(scratch) / family) for family in CONFIGS}
    (HERE / "qwen.json").write_text(json.dumps(asked | made, separators=(",", ":")) + "\n")
    (HERE / "qwen_frames.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in frame_choices()))
