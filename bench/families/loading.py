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


def settings_in(config: Path) -> Any:
    if not config.is_file():
        sys.exit(f"{config.parent} has no config.json, so it is not a model's folder.")
    return json.loads(config.read_bytes())


def as_family(folder: Path, family: str, twin: Path) -> Path:
    """Makes a folder of links to the checkpoint's files, whose config names this model_type."""
    settings = settings_in(folder / "config.json") | {"model_type": family}
    twin.mkdir()
    for path in folder.iterdir():
        if path.name != "config.json":
            (twin / path.name).symlink_to(path.resolve())
    (twin / "config.json").write_text(json.dumps(settings))
    return twin


def reference_for(config: Path, family: str | None = None) -> Callable[[Path, Any], Reference]:
    family = family or settings_in(config).get("model_type")
    if family not in REFERENCES:
        sys.exit(f"The family {family} is not one of {', '.join(REFERENCES)}.")
    return REFERENCES[family]


def load_reference(folder: Path, dtype: str = "float32") -> Reference:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    return reference_for(folder / "config.json")(folder, getattr(torch, dtype))
