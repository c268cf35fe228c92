"""Rows and their ids. Stored folders depend on these, and saturate computes the same, so they can never change."""

import json
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from hashlib import sha1
from itertools import islice
from typing import Any, TypeVar

from headrace._errors import UsageError

Row = dict[str, Any]
Rows = Iterable[Row | tuple[Any, Any]]
T = TypeVar("T")

_TABLE_ROWS = 64  # made into Python values at a time
_spell = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def _with_bytes_hashed(value: object, path: list[object], paths: list[str]) -> object:
    if isinstance(value, dict):
        return {key: _with_bytes_hashed(item, [*path, key], paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_bytes_hashed(item, [*path, at], paths) for at, item in enumerate(value)]
    if isinstance(value, bytes | bytearray) or (isinstance(value, memoryview) and value.itemsize == value.ndim == 1):
        paths.append(json.dumps(path))
        return sha1(bytes(value)).hexdigest()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"A row's {'.'.join(map(str, path))} is a {type(value).__name__}, from which no lasting id can be made. "
        "Pass id_key= or id_fn=, or give (id, row) pairs."
    )


def content_id(row: Row, keys: Sequence[str] | None = None) -> str:
    """16 hex digits that depend only on what the row holds, or holds under `keys`."""
    fields = {key: row[key] for key in keys} if keys else row
    try:
        text = _spell(fields)
    except TypeError:
        text = None
    if text is None:
        paths: list[str] = []
        text = _spell(_with_bytes_hashed(fields, [], paths))
        text = f"bytes-v1:[{', '.join(sorted(paths))}]\n{text}"
    return sha1(text.encode(errors="surrogatepass")).hexdigest()[:16]


def id_text(value: object) -> str:
    if value is None or not (text := str(value)):
        raise UsageError(f"A row's id is {value!r}. Each row needs one of its own.")
    # A file name that is not UTF-8 is spelled as the command spells it.
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_table(thing: object) -> bool:
    return hasattr(thing, "__arrow_c_stream__") and hasattr(thing, "columns")


def table_rows(table: object) -> Iterator[Row]:
    import pyarrow as pa

    return (row for batch in pa.table(table).to_batches(_TABLE_ROWS) for row in batch.to_pylist())


def stream(
    rows: Rows,
    id_key: str | None = None,
    id_keys: Sequence[str] | None = None,
    id_fn: Callable[[Row], object] | None = None,
) -> Iterator[tuple[str, Row]]:
    """Pairs each dict with its id: `id_fn(row)`, else `row[id_key]`, else its content_id. Pairs keep their own."""
    for row in rows:
        if not isinstance(row, dict):
            if not isinstance(row, tuple) or len(row) != 2:
                raise TypeError(f"A row must be a dict or an (id, dict) pair, not a {type(row).__name__}.")
            if id_fn is not None or id_key is not None:
                raise TypeError("These rows are (id, dict) pairs, so they have ids already. Drop id_key and id_fn.")
            yield id_text(row[0]), row[1]
        elif id_fn is not None:
            yield id_text(id_fn(row)), row
        elif id_key is not None:
            yield id_text(row[id_key]), row
        else:
            yield content_id(row, id_keys), row


def check_shard(shard: tuple[int, int]) -> tuple[int, int]:
    try:
        rank, world = map(operator.index, shard)
    except (TypeError, ValueError):
        raise TypeError(f"shard must be two integers, (rank, world), not {shard!r}.") from None
    if not 0 <= rank < world:
        raise UsageError(f"shard={shard!r} needs 0 <= rank < world.")
    return rank, world


def shard_of(row_id: str, world: int) -> int:
    """The rank that runs this id."""
    return int.from_bytes(sha1(row_id.encode()).digest()[:8], "big") % world


def shard_select(rows: Iterable[tuple[str, T]], rank: int = 0, world: int = 1) -> Iterator[tuple[str, T]]:
    """The pairs of one shard."""
    check_shard((rank, world))
    return iter(rows) if world == 1 else (pair for pair in rows if shard_of(pair[0], world) == rank)


def prepare_ahead(
    rows: Iterable[tuple[str, Row]], fn: Callable[[Row], T], workers: int = 4, executor: Executor | None = None
) -> Iterator[tuple[str, T]]:
    """Gives (id, fn(row)) in order, working up to `workers` rows ahead in threads or on `executor`."""
    ahead = max(workers, 1)
    pending: deque[tuple[str, Future[T]]] = deque()
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(ahead)
            stack.callback(executor.shutdown, wait=False)
        stack.callback(lambda: [future.cancel() for _, future in pending])
        started = ((row_id, executor.submit(fn, row)) for row_id, row in rows)
        pending.extend(islice(started, ahead))
        while pending:
            row_id, future = pending.popleft()
            result = future.result()
            pending.extend(islice(started, 1))
            yield row_id, result
