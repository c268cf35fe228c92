"""Where pump() puts its rows: an output folder, or an object of the caller's."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from headrace import _core
from headrace._errors import UsageError
from headrace._rows import Row
from headrace._stats import Stats

_FLUSH_ROWS = 1000


class Sink(Protocol):
    """An output of one's own. append() and flush() are called in order, in one thread that is not the caller's."""

    def existing_ids(self, retry_errors: bool = False) -> Iterable[str]: ...
    def append(self, record: Row) -> None: ...
    def flush(self) -> None: ...


def existing_ids(out_uri: str | os.PathLike[str], retry_errors: bool = False) -> set[str]:
    """The ids that a run would skip. A folder that does not exist has none."""
    return _core.existing_ids(os.fspath(out_uri), retry_errors)


@dataclass
class ParquetSink:
    """An output folder with its settings, to give to pump()."""

    out_uri: str | os.PathLike[str]
    flush_every: int | None = None
    schema: Any = None
    flush_interval_s: float | None = None

    def existing_ids(self, retry_errors: bool = False) -> set[str]:
        return existing_ids(self.out_uri, retry_errors)


class FileSink:
    """Writes the column `key` of each success to a local file named for its id. Failed rows run again next time."""

    def __init__(self, outdir: str | os.PathLike[str], ext: str = ".txt", key: str = "text") -> None:
        if "://" in os.fspath(outdir):
            raise UsageError(f"FileSink writes to a local folder, which {outdir} is not.")
        if not ext.startswith(".") or "/" in ext:
            raise UsageError(f'ext must be like ".txt", not {ext!r}.')
        self.dir, self.ext, self.key = Path(outdir), ext, key
        self.dir.mkdir(parents=True, exist_ok=True)

    def existing_ids(self, retry_errors: bool = False) -> set[str]:
        return {path.name.removesuffix(self.ext) for path in self.dir.iterdir() if path.name.endswith(self.ext)}

    def probe(self, record: Row) -> None:
        if "/" in record["id"] or "\0" in record["id"] or record["id"].startswith("."):
            raise ValueError("the id cannot be a file's name")
        if record.get(self.key) is None:
            raise ValueError(f"it has no {self.key}")

    def append(self, record: Row) -> None:
        if record.get("error") is None:
            self.probe(record)
            temporary = self.dir / f".{os.getpid()}-{id(record)}.part"
            temporary.write_text(str(record[self.key]), encoding="utf-8")
            temporary.replace(self.dir / (record["id"] + self.ext))

    def flush(self) -> None:
        pass


def skip_done(
    rows: Iterable[tuple[str, Row]],
    done: str | os.PathLike[str] | Sink | ParquetSink | Container[str],
    retry_errors: bool = False,
    stats: Stats | None = None,
) -> Iterator[tuple[str, Row]]:
    """Leaves out repeated ids and those that an output or a set holds, as pump() does by itself."""
    source: Any = ParquetSink(done) if isinstance(done, str | os.PathLike) else done
    finished = set(source.existing_ids(retry_errors=retry_errors)) if hasattr(source, "existing_ids") else source
    counts = stats or Stats()
    met: set[str] = set()
    for row_id, row in rows:
        counts.rows_total += 1
        if row_id in finished:
            counts.rows_done_prior += 1
        elif row_id in met:
            counts.rows_deduped += 1
        else:
            met.add(row_id)
            yield row_id, row


class Destination(Protocol):
    @property
    def output(self) -> _core.Output: ...

    def keep(self, records: dict[int, Row]) -> dict[int, Exception]:
        """Holds successes by position until the pump writes them. Returns why the others cannot be stored."""


class Folder:
    def __init__(self, sink: ParquetSink, shard: tuple[int, int], allow_changed_settings: bool) -> None:
        import pyarrow as pa

        from headrace._columns import UNSTORABLE, DeclaredColumns, InferredColumns

        declared = None if sink.schema is None else DeclaredColumns(sink.schema)
        rows = sink.flush_every or _FLUSH_ROWS
        folder = os.fspath(sink.out_uri)
        self.output = _core.FolderOutput(
            folder, *shard, rows, sink.flush_interval_s or None, allow_changed_settings, sink.schema
        )
        self._columns = declared or InferredColumns(pa.schema(self.output), self.output.widen, rows)
        self._unstorable = UNSTORABLE

    def keep(self, records: dict[int, Row]) -> dict[int, Exception]:
        # Given rows of several shapes, pyarrow would make a number of a bool, or bytes of text.
        alike: dict[tuple[object, ...], list[int]] = {}
        for position, record in records.items():
            alike.setdefault(tuple(map(type, record.values())), []).append(position)
        refused: dict[int, Exception] = {}
        pending = list(reversed(alike.values()))
        while pending:
            positions = pending.pop()
            try:
                array = self._columns.convert([records[position] for position in positions])
            except self._unstorable as error:
                if half := len(positions) // 2:
                    pending += positions[half:], positions[:half]
                else:
                    refused[positions[0]] = error
            else:
                self.output.keep(positions, array)
        return refused


class OwnSink:
    def __init__(self, sink: Sink, retry_errors: bool) -> None:
        if not all(hasattr(sink, method) for method in ("existing_ids", "append", "flush")):
            raise UsageError(
                f"output must be a path, a URL or an object with existing_ids, append and flush, not {sink!r}."
            )
        kept: dict[int, Row] = {}

        # It must not refer to self, which would make a cycle that Python cannot see.
        def write(position: int, row_id: str, error: str | None) -> None:
            sink.append({**kept.pop(position, {}), "id": row_id, "error": error})

        self._kept = kept
        self._probe: Callable[[Row], None] | None = sink.probe if isinstance(sink, FileSink) else None
        self.output = _core.ObjectOutput(
            list(map(str, sink.existing_ids(retry_errors=retry_errors))), write, sink.flush
        )

    def keep(self, records: dict[int, Row]) -> dict[int, Exception]:
        refused: dict[int, Exception] = {}
        for position, record in records.items():
            try:
                if self._probe:
                    self._probe(record)
                self._kept[position] = record
            except ValueError as error:
                refused[position] = error
        return refused
