"""A peer's side of a timed run. Its process imports only what the peer needs, because its peak memory is the peer's."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import Queue
from typing import Any, TypeVar

from common.machine import asked_for_amx

Job = dict[str, Any]
Work = TypeVar("Work")
Answer = TypeVar("Answer")


def read_job() -> tuple[Job, list[dict[str, Any]]]:
    job = json.loads(sys.argv[1])
    return job, [json.loads(line) for line in Path(job["rows"]).read_text().splitlines()]


def print_run(**fields: Any) -> None:
    if "torch" in sys.modules:
        sys.exit("The peer imported PyTorch, which would count against its memory.")
    print(json.dumps(fields | {"amx": asked_for_amx()}))


def pooled(workers: Sequence[Callable[[Work], Answer]]) -> Callable[[Work], Answer]:
    """Gives each call to a worker that is free, for an engine whose instances serve one thread at a time."""
    free: Queue[Callable[[Work], Answer]] = Queue()
    for worker in workers:
        free.put(worker)

    def call(work: Work) -> Answer:
        worker = free.get()
        try:
            return worker(work)
        finally:
            free.put(worker)

    return call
