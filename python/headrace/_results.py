"""Rows of results, as Python values or as an Arrow stream."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, overload

from headrace import _core
from headrace._rows import Row


class _ArrowStream:
    def __init__(self, rows: _core.Rows) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<headrace.{type(self).__name__} of {len(self)} rows>"

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """All the rows, however many have been read before."""
        return self._rows.stream()

    @property
    def error_rows(self) -> int:
        return self._rows.error_rows()


def _dicts(rows: _core.Rows) -> Iterator[Row]:
    import pyarrow as pa

    for index in range(rows.batches()):
        yield from pa.record_batch(rows.batch(index)).to_pylist()


# It is no Sequence, since Polars would then copy it row by row.
class Results(_ArrowStream):
    """A row for each input of a Model's call, in their order. results[0] is a dict, and results["text"] a list."""

    @cached_property
    def _table(self) -> Any:
        import pyarrow as pa

        return pa.table(self)

    def __iter__(self) -> Iterator[Row]:
        return _dicts(self._rows)

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> list[Row]: ...
    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, str | slice):
            return self._table[key].to_pylist()
        return self._table.slice(range(len(self))[key], 1).to_pylist()[0]


class Record(tuple[str, Row]):
    """An (id, row) pair that can also be asked for a column."""

    __slots__ = ()

    def get(self, column: str, default: Any = None) -> Any:
        return self[0] if column == "id" else self[1].get(column, default)


class Records(_ArrowStream):
    """An iterator of an output folder's rows. It holds one part at a time."""

    def __init__(self, rows: _core.Rows, errors: bool) -> None:
        super().__init__(rows)
        self._errors = errors
        self._dicts = _dicts(rows)

    def __iter__(self) -> "Records":
        return self

    def __next__(self) -> Record:
        row = next(self._dicts)
        if not self._errors:
            del row["error"]
        return Record((row.pop("id"), row))


def read_output(out_uri: str | os.PathLike[str], errors: bool = False) -> Records:
    """The (id, row) pairs of a folder's successes, each id once. With `errors`, also its failures."""
    rows = _core.read_output(os.fsencode(out_uri), bool(errors))
    if not errors and (failed := rows.error_rows()):
        logging.getLogger("headrace").warning(
            "read_output left out %d error row%s of %s. errors=True gives them too.",
            failed,
            "s" * (failed > 1),
            out_uri,
        )
    return Records(rows, errors)
