"""Finds a checkpoint's reference code."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from families import speech, text, vision
from families.reference import Reference

REFERENCES: dict[str, Callable[[Path, Any], Reference]] = {
    "whisper": speech.Whisper,
    "qwen3_asr": speech.QwenAsr,
    "arkasr": speech.Audio8,
    **dict.fromkeys(["t5", "bart", "marian", "m2m_100"], text.Translator),
    **dict.fromkeys(["llama", "qwen2", "qwen3", "qwen3_5_text", "gemma4_text"], text.Decoder),
    "smolvlm": vision.SmolVlm,
    **dict.fromkeys(["qwen3_vl", "qwen3_5"], vision.QwenVision),
    "gemma4": vision.Gemma,
}


def reference_for(config: Path) -> Callable[[Path, Any], Reference]:
    if not config.is_file():
        sys.exit(f"{config.parent} has no config.json, so it is not a model's folder.")
    family = json.loads(config.read_bytes()).get("model_type")
    if family not in REFERENCES:
        sys.exit(f"The family {family} is not one of {', '.join(REFERENCES)}.")
    return REFERENCES[family]


def load_reference(folder: Path, dtype: str = "float32") -> Reference:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    return reference_for(folder / "config.json")(folder, getattr(torch, dtype))
