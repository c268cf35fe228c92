"""Captions a mounted folder of clips with Marlin-2B on vLLM, into a bucket. Running it again resumes.

    python examples/caption_clips.py /mnt/films hf://buckets/me/films/captions

The command does the same, and also splits each caption into its scene and its events:

    headrace caption /mnt/films -o hf://buckets/me/films/captions --model NemoStation/Marlin-2B --launch vllm
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace import Engine, pump

MODEL = "NemoStation/Marlin-2B"
# The words that the model was trained on.
PROMPT = (
    "Provide a spatial description of this clip followed by time-ranged events.\n"
    "For each event, give the time range as <start - end> and a short description."
)
SUFFIXES = {".mp4", ".mov", ".mkv", ".webm", ".avi"}


def clips(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """An id is a path within the folder, so the mount may move between runs."""
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            yield str(path.relative_to(folder)), {"url": path.as_uri()}


def to_request(row: dict[str, Any]) -> dict[str, Any]:
    # vLLM reads the file itself, so no video passes through this process.
    content = [{"type": "video_url", "video_url": {"url": row["url"]}}, {"type": "text", "text": PROMPT}]
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 2048, "temperature": 0}


def parse(response: dict[str, Any]) -> dict[str, Any]:
    choice = response["choices"][0]
    return {"caption": choice["message"]["content"], "truncated": choice["finish_reason"] == "length"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Captions a folder of clips with Marlin-2B on vLLM.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", help="a folder, s3://... or hf://buckets/...")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    rows = list(clips(folder))
    if not rows:
        parser.error(f"{folder} has no clips")

    # Engine adds the flags that vLLM needs for this model, and for reading the folder.
    with Engine(MODEL, engine="vllm", port=0, media_folder=folder) as endpoint:
        stats = pump(rows, to_request, parse, endpoint, arguments.output)
    print(f"{stats.rows_processed} captioned, {stats.rows_failed} failed, {stats.rows_done_prior} done before")


if __name__ == "__main__":
    main()
