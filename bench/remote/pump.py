"""One script for both libraries: python -m remote.pump LIBRARY ROWS URL OUTPUT SETTING. It prints its seconds."""

import contextlib
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any


def to_request(row: dict[str, Any]) -> dict[str, Any]:
    return {"model": "idle", "messages": [{"role": "user", "content": row["text"]}], "max_tokens": 64}


def parse(response: dict[str, Any]) -> dict[str, Any]:
    choice = response["choices"][0]
    return {"text": choice["message"]["content"], "finish_reason": choice["finish_reason"]}


def main(name: str, rows: str, url: str, output: str, setting: str) -> None:
    library = importlib.import_module(name)
    options = json.loads(setting)
    if "window" in options:
        options["window"] = library.Fixed(options["window"])
    start = time.perf_counter()
    with Path(rows).open() as lines, contextlib.redirect_stdout(sys.stderr):
        stats = library.pump(map(json.loads, lines), to_request, parse, url, output, id_key="id", **options)
    print(json.dumps({"elapsed_s": time.perf_counter() - start, "rows_processed": stats.rows_processed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
