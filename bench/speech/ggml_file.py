"""Writes a Hugging Face Whisper as whisper.cpp's file, at q8_0: CHECKPOINT FILE.

whisper.cpp's own converter needs a checkout of OpenAI's repository, and another program to quantise.
"""

import json
import re
import struct
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from safetensors.numpy import load_file

MAGIC = 0x67676D6C
FILE_Q8_0 = 2007  # the quantisation's version in thousands, plus the kind of file
F32, F16, Q8_0 = 0, 1, 8
BLOCK = 32
HEADER = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
# In order, from Hugging Face's names to OpenAI's.
RENAMES = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    r"^encoder\.layer_norm": "encoder.ln_post",
    r"^decoder\.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def write_integers(file: BinaryIO, *values: int) -> None:
    file.write(struct.pack(f"<{len(values)}i", *values))


def write_vocabulary(file: BinaryIO, numbers: dict[str, int]) -> None:
    """In a token's spelling, a byte that does not print stands as a letter from U+0100 on."""
    hidden = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    to_bytes = {256 + place: byte for place, byte in enumerate(hidden)}
    write_integers(file, len(numbers))
    for token in sorted(numbers, key=numbers.__getitem__):
        write_integers(file, len(token))
        file.write(token.translate(to_bytes).encode("latin-1"))


def quantised(matrix: Any) -> Any:
    values = matrix.astype(np.float32).reshape(-1, BLOCK)
    scales = np.abs(values).max(axis=1, keepdims=True) / 127
    blocks = np.empty(len(values), [("scale", "<f2"), ("values", "i1", BLOCK)])
    blocks["scale"], blocks["values"] = scales[:, 0], np.rint(values / np.where(scales, scales, 1))
    return blocks


def write_tensor(file: BinaryIO, name: str, tensor: Any) -> None:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    if ".conv" in name and tensor.ndim == 1:
        tensor, kind, data = tensor[:, None], F32, tensor.astype("<f4")
    elif ".conv" in name:
        kind, data = F16, tensor.astype("<f2")
    elif tensor.ndim == 1 or "positional" in name:
        kind, data = F32, tensor.astype("<f4")
    else:
        kind, data = Q8_0, quantised(tensor)
    write_integers(file, tensor.ndim, len(name), kind, *reversed(tensor.shape))
    file.write(name.encode() + data.tobytes())


def main() -> None:
    folder, path = map(Path, sys.argv[1:])
    config, numbers = (json.loads((folder / name).read_bytes()) for name in ("config.json", "vocab.json"))
    filters = FeatureExtractor(feature_size=config["num_mel_bins"]).mel_filters
    with path.open("wb") as file:
        write_integers(file, MAGIC, *(config[key] for key in HEADER), FILE_Q8_0, *filters.shape)
        file.write(filters.astype("<f4").tobytes())
        write_vocabulary(file, numbers)
        for name, tensor in load_file(folder / "model.safetensors").items():
            if name != "proj_out.weight":  # tied to the embeddings
                write_tensor(file, name, tensor)


if __name__ == "__main__":
    main()
