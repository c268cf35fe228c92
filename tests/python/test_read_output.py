"""read_output() on folders that pyarrow writes, beside saturate's."""

import gc
import pickle

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import saturate

from headrace import Error, UsageError, read_output

SCHEMA = pa.schema([("id", pa.string()), ("caption", pa.string()), ("error", pa.string())])
PARTS = [
    [("a", "first", None), ("b", None, "http 400"), ("c", None, "http 500")],
    [("a", None, "late failure"), ("b", "mended", None), ("d", "old", None)],
    [("d", "new", None)],
]
SUCCESSES = {"a": {"caption": "first"}, "b": {"caption": "mended"}, "d": {"caption": "new"}}


@pytest.fixture
def folder(tmp_path):
    for number, rows in enumerate(PARTS):
        table = pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)
        pq.write_table(table, tmp_path / f"part-1700000000000-{number:06}-0123abcd.parquet")
    return tmp_path


def test_it_gives_saturates_pairs_and_logs_what_it_left_out(folder, caplog):
    assert dict(read_output(out_uri=folder)) == dict(saturate.read_output(str(folder))) == SUCCESSES
    assert "left out 1 error row of" in caplog.text


def test_a_pair_can_be_asked_for_a_column(folder):
    record = next(read_output(folder))
    assert record == ("a", {"caption": "first"})
    assert [record.get(name) for name in ("id", "caption", "error")] == ["a", "first", None]
    assert pickle.loads(pickle.dumps(record)).get("absent", 7) == 7


def test_errors_are_given_on_request(folder, caplog):
    records = read_output(folder, errors=True)
    assert (len(records), records.error_rows) == (4, 1)
    assert {record.get("id"): record.get("error") for record in records} == {**dict.fromkeys("abd"), "c": "http 500"}
    assert not caplog.text


def test_three_libraries_take_the_same_stream(folder):
    records = read_output(folder)
    next(records)
    expected = [("a", "first"), ("b", "mended"), ("d", "new")]
    assert duckdb.sql("select id, caption from records order by id").fetchall() == expected
    assert pl.DataFrame(records).select("id", "caption").rows() == expected
    reader = pa.RecordBatchReader.from_stream(records)
    del records
    gc.collect()
    assert reader.read_all()["caption"].to_pylist() == ["first", "mended", "new"]


def test_a_missing_folder_has_no_rows_and_another_kind_of_folder_is_refused(tmp_path, examples, capfd):
    assert list(read_output(tmp_path / "none")) == []
    assert "is missing or empty" in capfd.readouterr().err
    with pytest.raises(UsageError, match="not an output folder"):
        read_output(examples)


def test_a_part_that_goes_while_it_is_read_is_an_error(folder):
    records = read_output(folder)
    max(folder.iterdir()).unlink()
    with pytest.raises(OSError, match="part-1700000000000-000002"):
        pa.table(records)
    with pytest.raises(Error, match="part-1700000000000-000002"):
        list(records)
