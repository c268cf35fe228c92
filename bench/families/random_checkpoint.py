"""Grows one of the tests' tiny checkpoints to a published shape. Its text means nothing, but costs the same."""

import itertools
import json
import math
import shutil
import string
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.qwen3_omni_moe.modeling_qwen3_omni_moe import Qwen3OmniMoeAudioEncoder

from common.environment import ROOT
from families.shapes import Shape

# Every matrix is cut from one stretch of noise, since drawing billions of numbers would take minutes.
NOISE_VALUES = 10_000_019
BOUND = 30

Sizes = dict[str, tuple[int, ...]]


def write_tiny(folder: Path, shape: Shape) -> None:
    changes = json.dumps({"config.json": shape.config} | shape.processor)
    script = ROOT / "tests/commands/tiny_checkpoint.py"
    subprocess.run([sys.executable, script, shape.family, folder, changes], check=True)


def grow_tokenizer(path: Path, size: int) -> None:
    """With words in capitals, so that it takes a real one's memory."""
    tokenizer = json.loads(path.read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    spellings = (itertools.product(string.ascii_uppercase, repeat=length) for length in range(1, 5))
    words = (word for word in map("".join, itertools.chain.from_iterable(spellings)) if word not in vocabulary)
    for number, word in zip(range(max(vocabulary.values()) + 1, size), words, strict=False):
        vocabulary[word] = number
        if len(word) > 1:
            merges.append(f"{word[:-1]} {word[-1]}" if isinstance(merges[0], str) else [word[:-1], word[-1]])
    path.write_text(json.dumps(tokenizer))


def audio8_modules(config: dict[str, Any]) -> torch.nn.Module:
    nn, tower = torch.nn, config["qwen3_asr_audio_config"]
    width = tower["output_dim"]
    parts = {"norm": nn.LayerNorm(width), "fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
    blocks = nn.ModuleList([nn.ModuleDict(parts)] * config["qwen3_asr_mlp_tower_layers"])
    return nn.ModuleDict(
        {
            "language_model": transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**config)),
            "audio_encoder": Qwen3OmniMoeAudioEncoder(transformers.Qwen3OmniMoeAudioEncoderConfig(**tower)),
            "audio_mlp_tower": nn.ModuleDict({"layers": blocks, "final_norm": nn.LayerNorm(width)}),
            "audio_projector": nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config["hidden_size"])),
        }
    )


def tensor_sizes(folder: Path, family: str) -> Sizes:
    """As Transformers expects them. Every output layer is tied."""
    with torch.device("meta"):
        if family == "arkasr":
            model = audio8_modules(json.loads((folder / "config.json").read_bytes()))
        else:
            model = transformers.AutoModelForMultimodalLM.from_config(transformers.AutoConfig.from_pretrained(folder))
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items() if "lm_head" not in name}


def write_weights(path: Path, sizes: Sizes) -> None:
    header, end = {}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": "BF16", "shape": size, "data_offsets": [end, end := end + 2 * math.prod(size)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 64)
    noise = torch.randn(NOISE_VALUES, generator=torch.Generator().manual_seed(0))
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for index, (name, size) in enumerate(sizes.items()):
            count = math.prod(size)
            if len(size) > 1:
                first = index * 7919 % max(1, NOISE_VALUES - count)
                values = noise[first : first + count] / math.sqrt(math.prod(size[1:]))
            else:
                constant = {"min": -BOUND, "max": BOUND, "ias": 0, "log": -2}.get(name[-3:], 1)
                values = torch.full([count], constant)
            stretch = values.bfloat16().view(torch.int16).numpy()
            for done in range(0, count, len(stretch)):
                file.write(stretch[: count - done].data)


def write_checkpoint(folder: Path, shape: Shape) -> None:
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.parent.mkdir(parents=True, exist_ok=True)
    write_tiny(partial, shape)
    grow_tokenizer(partial / "tokenizer.json", shape.vocabulary)
    write_weights(partial / "model.safetensors", tensor_sizes(partial, shape.family))
    partial.rename(folder)
