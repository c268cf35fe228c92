"""URLs that fsspec serves."""

import errno
import io
import signal
import uuid

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import saturate
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from pumping import SCRIPT, numbered, parse, server, start_script, to_request  # noqa: F401 (a fixture)

from headrace import Model, UsageError, pump, read_output

SAID = {row_id: {"said": row["text"]} for row_id, row in numbered(40)}


@pytest.fixture
def url():
    return f"memory://{uuid.uuid4().hex}"


def test_a_folder_in_memory_is_written_resumed_and_read(server, url):  # noqa: F811
    pump(numbered(15), to_request, parse, server.url, url, flush_every=2)
    stats = pump(numbered(40), to_request, parse, server.url, url, flush_every=2)
    assert (stats.rows_done_prior, stats.rows_processed) == (15, 25)
    assert dict(read_output(url)) == dict(saturate.read_output(url)) == SAID
    assert sorted(pa.table(read_output(url))["id"].to_pylist()) == list(SAID)
    assert next(read_output(url))[0] in SAID  # and it is dropped while it reads ahead


def test_folders_are_made_where_a_file_system_has_them(server, tmp_path):  # noqa: F811
    pump(numbered(40), to_request, parse, server.url, f"local://{tmp_path}/deep/out")
    assert pq.read_table(tmp_path / "deep/out").num_rows == 40
    assert dict(read_output(f"simplecache::file://{tmp_path}/deep/out")) == SAID


def test_a_passing_fault_is_tried_again(server, url, monkeypatch):  # noqa: F811
    failed = set()
    put = MemoryFileSystem.pipe_file

    def fail_once(self, path, data):
        if path.endswith(".parquet") and path not in failed:
            failed.add(path)
            raise ConnectionResetError
        put(self, path, data)

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", fail_once)
    pump(numbered(40), to_request, parse, server.url, url)
    assert failed
    assert dict(read_output(url)) == SAID


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("nowhere://a/b", "Protocol not known"),
        ("memory://me:secret@host/a", "a password"),
        ("zip://a::b.zip", "chain"),
        ("local://{}", "PermissionError"),
    ],
)
def test_a_place_that_cannot_be_used_is_refused_before_any_request(server, output, words, tmp_path, monkeypatch):  # noqa: F811
    def refuse(*_):
        raise OSError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(LocalFileSystem, "pipe_file", refuse)
    with pytest.raises(UsageError, match=words) as raised:
        pump(numbered(3), to_request, parse, server.url, output.format(tmp_path))
    assert "secret" not in str(raised.value)
    assert not server.requests


def test_a_model_reads_urls(tiny, url, write_wav, tmp_path):
    fsspec.filesystem("memory").pipe(f"{url}/a [1].wav", write_wav(tmp_path / "a.wav", seconds=70).read_bytes())
    with Model(tiny) as model:
        results = model.transcribe([f"{url}/a [1].wav", f"{url}/gone.wav"])
    assert results["duration"] == [70, None]
    assert "No such file" in results[1]["error"]


def test_s3_needs_no_further_package(server, minio, monkeypatch):  # noqa: F811
    for name, value in minio.env.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    bucket = minio.new_bucket()
    pump(numbered(40), to_request, parse, server.url, f"s3://{bucket}/out")
    (part,) = [name for name in minio.names(f"{bucket}/out") if name.startswith("part-")]
    assert pq.read_table(io.BytesIO(minio.get(f"{bucket}/out/{part}"))).num_rows == 40
    assert dict(read_output(f"s3://{bucket}/out")) == SAID


def test_ctrl_c_ends_a_read_of_a_file_system_that_hangs(server):  # noqa: F811
    script = """
import fsspec, threading
pump([{"text": "a"}], to_request, parse, endpoint, output)
def hang(*_, **__):
    print("hanging", flush=True)
    threading.Event().wait()
type(fsspec.filesystem("memory")).cat_file = hang
try:
    read_output(output)
except KeyboardInterrupt:
    sys.exit(7)
"""
    with start_script(SCRIPT + script, server.url, "memory://out") as process:
        assert process.stdout.readline() == "hanging\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 7


def test_ctrl_c_ends_a_pump_whose_output_is_down(server):  # noqa: F811
    script = """
import fsspec
def fail(*_, **__):
    raise ConnectionResetError
def rows():
    type(fsspec.filesystem("memory")).pipe_file = fail
    yield {"text": "a"}
try:
    pump(rows(), to_request, parse, endpoint, output)
except KeyboardInterrupt:
    sys.exit(7)
"""
    with start_script(SCRIPT + script, server.url, "memory://out") as process:
        assert "Trying again" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 7
