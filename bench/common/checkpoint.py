"""A model's files in a folder, for the peers' converters."""

from contextlib import suppress
from functools import cache
from pathlib import Path

NEEDED = ("model.safetensors", "config.json")
OPTIONAL = (
    *("generation_config.json", "preprocessor_config.json", "processor_config.json", "chat_template.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "normalizer.json", "spiece.model"),
)


@cache
def checkpoint(model: str) -> Path:
    """Asks for files by name, since not every mirror of the Hub lists them."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in OPTIONAL:
        with suppress(EntryNotFoundError):
            hf_hub_download(model, name)
    try:
        return [Path(hf_hub_download(model, name)) for name in NEEDED][-1].parent
    except EntryNotFoundError:  # its weights are in shards
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*"))
