"""The types of the columns that parse returns."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pumping import to_request

from headrace import Fixed, UsageError, pump

pytest_plugins = ["pumping"]


@pytest.fixture
def store(server, tmp_path):
    """Stores these columns, in order, after those of earlier calls. Returns the folder's rows without their ids."""
    rows = []

    def run(*columns, **options):
        rows.extend((f"{len(rows):03}", {"text": "", "columns": one}) for one in columns)
        pump(rows, to_request, lambda row, _: row["columns"], server.url, tmp_path, window=Fixed(1), **options)
        parts = [pq.read_table(part) for part in sorted(tmp_path.glob("part-*"))]
        assert not any("null" in str(part.schema.types) for part in parts)
        return pa.concat_tables(parts, promote_options="default").sort_by("id").drop_columns("id").to_pylist()

    return run


def test_python_values_come_back_as_they_were(store):
    columns = {
        "flag": True,
        "blob": b"\xff",
        "when": dt.datetime(2020, 1, 2, 3, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        "price": Decimal("1.50"),
        "events": [{"span": [0.5, 2.0], "text": "é"}],
    }
    stored = store(columns | {"vector": np.ones(2, np.float32), "id": "the server's", "error": None})
    assert stored == [columns | {"vector": [1.0, 1.0], "error": None}]
    assert store(columns)[1] == columns | {"vector": None, "error": None}


@pytest.mark.parametrize("clash", ["1", True, [1.0], {"a": 1}, 2**70, object()], ids=lambda value: type(value).__name__)
def test_a_value_that_clashes_with_its_column_fails_only_its_row(store, clash):
    rows = store({"x": 0.5}, {"x": clash, "other": 1}, {"x": 2}, {"x": None})
    assert [row["x"] for row in rows] == [0.5, None, 2.0, None]
    assert [bool(row["error"]) for row in rows] == [False, True, False, False]
    assert "other" not in rows[0]


def test_integers_become_doubles_only_until_they_are_stored(store):
    assert [(row["x"], row["n"]) for row in store({"x": 1, "n": 1}, {"x": 0.5, "n": 2})] == [(1.0, 1), (0.5, 2)]
    assert "n is double here, but int64 in earlier rows" in store({"n": 0.5})[2]["error"]


def test_with_a_part_for_each_row_the_first_value_decides(store):
    assert [row["x"] for row in store({"x": 1}, {"x": 0.5}, {"x": 3}, flush_every=1)] == [1, None, 3]


def test_what_is_null_or_empty_at_first_gets_its_type_later(store):
    rows = store(
        {"tags": [], "meta": {}, "never": None},
        {"tags": [{"a": None}], "meta": {"inner": None, "b": 1}},
        {"tags": [{"a": "x"}], "meta": {"a": 2.5, "inner": {"deep": [1]}}, "late": "here"},
    )
    assert [row["tags"] for row in rows] == [[], [{"a": None}], [{"a": "x"}]]
    assert [row["meta"] for row in rows] == [
        {"inner": None, "b": None, "a": None},
        {"inner": None, "b": 1, "a": None},
        {"inner": {"deep": [1]}, "b": None, "a": 2.5},
    ]
    assert list(rows[0]) == ["tags", "meta", "late", "error"]


def test_a_part_is_written_without_what_has_no_type_yet(store):
    assert store({"meta": {"a": None, "b": 1}, "tags": []}) == [{"meta": {"b": 1}, "error": None}]
    assert store({"meta": {"a": "x"}, "tags": ["y"]})[1] == {
        "meta": {"b": None, "a": "x"},
        "tags": ["y"],
        "error": None,
    }


def test_a_declared_schema_is_that_of_every_part(store, tmp_path):
    schema = pa.schema(
        {
            "error": pa.string(),
            "n": pa.int8(),
            "vector": pa.list_(pa.float32(), 2),
            "label": pa.dictionary(pa.int32(), pa.string()),
            "counts": pa.map_(pa.string(), pa.int32()),
            "box": pa.struct({"sides": pa.list_(pa.int32())}),
            "id": pa.string(),
        }
    )
    good = {"n": 1, "vector": [0.5, 1.0], "label": "cat", "counts": [("a", 1)], "box": {"sides": [2]}}
    bad = [{"n": 300}, {"n": 1.5}, {"extra": 1}, {"box": {"top": 1}}, {"box": {"sides": [0.5]}}, {"vector": [1.0]}]
    rows = store(good, *bad, good | {"label": "dog", "vector": None}, schema=schema, flush_every=3)
    assert rows[0] == good | {"error": None}
    assert [bool(row["error"]) for row in rows] == [False, *[True] * len(bad), False]
    assert rows[1]["vector"] == rows[-1]["vector"] == [None, None]
    assert all(pq.read_schema(part).equals(schema) for part in tmp_path.glob("part-*"))


def test_a_schema_that_clashes_with_the_folder_is_refused(store):
    store({"x": "text"})
    with pytest.raises(UsageError, match="columns of another job"):
        store({"x": 1}, schema=pa.schema({"id": pa.string(), "x": pa.int64(), "error": pa.string()}))
