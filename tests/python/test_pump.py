"""pump(): its requests, its failures and its threads."""

import asyncio
import email
import io
import json
import os
import signal
import sqlite3
import threading

import pyarrow as pa
import pytest
from pumping import SCRIPT, numbered, parse, start_script, to_request
from scripted_server import HANG, Answer, chat, echo, error

from headrace import (
    Auto,
    Error,
    FatalTransportError,
    FileSink,
    Fixed,
    UsageError,
    existing_ids,
    make_json_request,
    make_multipart_request,
    pump,
)

pytest_plugins = ["pumping"]

MARKER = "__saturate/completions/shard-0.done"


def test_rows_are_stored_and_counted_and_a_second_call_resumes(server, read_rows, tmp_path, caplog):
    stats = pump(numbered(300) + numbered(2), to_request, parse, server.url, tmp_path)
    assert read_rows(tmp_path) == [{"id": key, "said": row["text"], "error": None} for key, row in numbered(300)]
    assert (stats.rows_total, stats.rows_processed, stats.rows_deduped, stats.rows_unaccounted) == (302, 300, 2, 0)
    assert (stats.prompt_tokens, stats.completion_tokens) == (1500, 900)
    assert "2 rows were skipped" in caplog.text
    assert json.loads((tmp_path / "__saturate/completions/stats-0.json").read_text())["rows_total"] == 302
    assert (tmp_path / MARKER).is_file()

    asked = []
    stats = pump(numbered(301), lambda row: asked.append(row) or to_request(row), parse, server.url, tmp_path)
    assert (stats.rows_done_prior, stats.rows_processed, asked) == (300, 1, [{"text": "row 300"}])


def test_a_table_gives_its_rows(server, read_rows, tmp_path):
    pump(pa.table({"key": ["a", "b"], "text": ["one", "two"]}), to_request, parse, server.url, tmp_path, id_key="key")
    assert [(row["id"], row["said"]) for row in read_rows(tmp_path)] == [("a", "one"), ("b", "two")]


def test_the_model_is_filled_in_unless_the_request_names_one(server, tmp_path):
    pump(
        [{"text": "a"}, {"text": "b", "model": "mine"}], lambda row: row | to_request(row), parse, server.url, tmp_path
    )
    assert {request.text: request.json["model"] for request in server.requests} == {"a": "scripted", "b": "mine"}


def test_ctrl_c_ends_the_wait_for_a_server_that_is_still_loading(server, tmp_path):
    server.pages["/v1/models"] = error(503, "Loading model")
    job = 'pump([{"text": "a"}], to_request, parse, endpoint, output)'
    with start_script(SCRIPT + job, server.url, tmp_path) as process:
        assert "Loading model" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    assert not server.requests


@pytest.mark.parametrize("function", [lambda row, response=None: parse(response), lambda body, n=1: parse(body)])
def test_a_parse_with_a_default_gets_the_response_where_it_expects_it(server, tmp_path, function):
    assert pump(numbered(1), to_request, function, server.url, tmp_path).rows_processed == 1


def test_routes_and_headers_reach_the_server_and_the_key_is_never_stored(server, read_rows, tmp_path):
    server.script = lambda request: error(400, f"bad {request.headers['Authorization']}")
    headers = {"Authorization": "Bearer sk-very-secret", "X-Team": "films"}
    requests = {"a": {}, "b": make_json_request("/rerank", {"query": "q"})}
    rows = [(key, {"key": key}) for key in requests]
    pump(rows, lambda row: requests[row["key"]], parse, server.url, tmp_path, route="/embeddings", headers=headers)
    assert sorted(request.path for request in server.requests) == ["/v1/embeddings", "/v1/rerank"]
    assert all(request.headers[name] == value for request in server.requests for name, value in headers.items())
    assert all(row["error"].startswith("http 400") and "secret" not in row["error"] for row in read_rows(tmp_path))


def test_a_form_with_files_is_sent_whole_on_each_try(server, read_rows, tmp_path):
    server.script = lambda request: error(503, headers={"Retry-After": 0}) if request.attempt == 1 else Answer({"n": 1})
    files = {"file": ('clips/a "b".wav', io.BytesIO(b"\0\r\n\xff")), "more": b"x"}
    request = make_multipart_request("/audio/transcriptions", {"stream": False, "kinds[]": ["word", 2]}, files)
    stats = pump(numbered(1), lambda _: request, lambda response: response, server.url, tmp_path)
    sent = server.requests[1]
    form = email.message_from_bytes(f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode() + sent.body)
    assert [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload(decode=True))
        for part in form.get_payload()
    ] == [
        ("model", None, b"scripted"),
        ("stream", None, b"false"),
        ("kinds[]", None, b"word"),
        ("kinds[]", None, b"2"),
        ("file", "a %22b%22.wav", b"\0\r\n\xff"),
        ("more", "upload", b"x"),
    ]
    assert (stats.retries, read_rows(tmp_path)[0]["n"]) == (1, 1)


@pytest.mark.parametrize("window", [Fixed(3), Auto(max_limit=3)])
def test_a_window_bounds_the_requests_in_flight(server, tmp_path, window):
    together = threading.Event()

    def script(request):
        if server.in_flight == 3:
            together.set()
        together.wait(1)
        return echo(request)

    server.script = script
    stats = pump(numbered(40), to_request, parse, server.url, tmp_path, window=window)
    assert (stats.rows_processed, server.most_in_flight) == (40, 3)


def test_no_retry_starts_once_the_budget_is_spent(server, tmp_path):
    server.script = lambda request: echo(request) if request.probe else error(500)
    stats = pump(numbered(1), to_request, parse, server.url, tmp_path, retry_budget_s=1e-6)
    assert (stats.rows_failed, len(server.requests)) == (1, 1)


@pytest.mark.parametrize("workers", [0, 3])
def test_an_exception_in_a_callback_fails_its_row_and_is_logged_once(server, read_rows, tmp_path, caplog, workers):
    def faulty_request(row):
        return {}["gone"] if row["text"] in ("row 1", "row 2") else to_request(row)

    def faulty_parse(row, response):
        return [] if row["text"] == "row 3" else parse(response)

    stats = pump(numbered(6), faulty_request, faulty_parse, server.url, tmp_path, prepare_workers=workers)
    errors = [row["error"] for row in read_rows(tmp_path)]
    assert errors[:3] + errors[4:] == [None, "client: KeyError: 'gone'", "client: KeyError: 'gone'", None, None]
    assert errors[3].startswith("client: TypeError: parse must return a dict")
    assert (stats.rows_failed, caplog.text.count("in faulty_request")) == (3, 1)
    assert "3 rows failed" in caplog.text
    assert existing_ids(tmp_path, retry_errors=True) == {"000", "004", "005"}

    assert pump(numbered(6), to_request, parse, server.url, tmp_path).rows_errored_prior == 3
    assert pump(numbered(6), to_request, parse, server.url, tmp_path, retry_errors=True).rows_processed == 3


@pytest.mark.parametrize(("rows", "options"), [(100, {}), (5, {"fail_fast": 4})])
def test_a_parse_that_never_works_stops_the_run_with_its_traceback(server, read_rows, tmp_path, rows, options):
    def broken(response):
        return response["choises"]

    with pytest.raises(FatalTransportError, match=r"choises.*\n.*fail_fast=0") as raised:
        pump(numbered(rows), to_request, broken, server.url, tmp_path, **options)
    assert raised.value.__cause__.__traceback__.tb_next.tb_next.tb_frame.f_code.co_name == "broken"
    assert read_rows(tmp_path) == []
    # While the traceback is still held, the folder is free again.
    assert pump(numbered(rows), to_request, broken, server.url, tmp_path, fail_fast=0).rows_failed == rows


def test_an_input_that_fails_is_raised_once_its_rows_are_saved(server, read_rows, tmp_path):
    def rows():
        yield from numbered(20)
        raise OSError("the mount is gone")

    with pytest.raises(OSError, match="the mount is gone") as raised:
        pump(rows(), to_request, parse, server.url, tmp_path)
    assert raised.traceback[-1].name == "rows"
    assert len(read_rows(tmp_path)) == 20
    assert not (tmp_path / MARKER).exists()


def test_a_refused_key_stops_an_endless_input_and_leaves_no_error_rows(server, read_rows, tmp_path):
    server.script = lambda request: echo(request) if len(server.requests) < 50 else error(401)
    endless = ({"text": str(n)} for n in range(10**12))
    with pytest.raises(Error, match="401"):
        pump(endless, to_request, parse, server.url, tmp_path)
    assert not any(row["error"] for row in read_rows(tmp_path))


def test_rows_and_callbacks_stay_on_the_calling_thread_inside_an_event_loop(server, tmp_path):
    database = sqlite3.connect(":memory:")  # which refuses any other thread

    def ask(text):
        return database.execute("select ?", (text,)).fetchone()[0]

    async def job():
        rows = ({"text": ask(str(n))} for n in range(200))
        return pump(rows, lambda row: ask(1) and to_request(row), lambda _: {"n": ask(1)}, server.url, tmp_path)

    assert asyncio.run(job()).rows_processed == 200


def test_prepare_workers_make_requests_side_by_side(server, tmp_path):
    meeting = threading.Barrier(4, timeout=60)

    def prepare(row):
        meeting.wait()
        return to_request(row)

    assert pump(numbered(40), prepare, parse, server.url, tmp_path, prepare_workers=4).rows_processed == 40


def test_ctrl_c_saves_the_finished_rows_and_raises(server, read_rows, tmp_path):
    server.script = lambda request: echo(request) if int(request.text) < 10 else HANG
    job = """
def noting(response):
    print(flush=True)
    return parse(response)
pump(({"text": str(n)} for n in range(20)), to_request, noting, endpoint, output, window=Fixed(20))
"""
    # The last row may still be in its callback.
    with start_script(SCRIPT + job, server.url, tmp_path) as process:
        for _ in range(10):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
    assert len(read_rows(tmp_path)) in (9, 10)
    assert not (tmp_path / MARKER).exists()


def test_ctrl_c_waits_for_the_parts_that_are_on_their_way_to_a_bucket(server, minio):
    job = """
import os
calls = iter(range(40))
def interrupted(response):
    if next(calls) == 30:
        raise KeyboardInterrupt
    return parse(response)
try:
    pump(({"text": str(n)} for n in range(40)), to_request, interrupted, endpoint, output, flush_every=2)
except KeyboardInterrupt:
    os._exit(7)
"""
    folder = f"{minio.new_bucket()}/out"
    variables = {name: value for name, value in {**os.environ, **minio.env}.items() if value is not None}
    with start_script(SCRIPT + job, server.url, f"s3://{folder}", env=variables) as process:
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 7)
    assert len(minio.read_rows(folder)) == 30


def test_python_ends_cleanly_while_a_daemon_thread_pumps(server, read_rows, tmp_path):
    job = """
import itertools, threading
going = threading.Event()
def rows():
    for n in itertools.count():
        if n == 3000:
            going.set()
        yield {"text": str(n)}
threading.Thread(target=pump, args=(rows(), to_request, parse, endpoint, output, Fixed(4)), daemon=True).start()
going.wait()
"""
    with start_script(SCRIPT + job, server.url, tmp_path) as process:
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    assert len(read_rows(tmp_path)) > 2000


def test_a_sink_of_ones_own_gets_the_records_and_its_failure_is_raised(server):
    class Collector(list):
        def existing_ids(self, retry_errors=False):
            return {"000"}

        def flush(self):
            raise OSError("no room")

    server.script = lambda request: error(400, "no") if request.text == "row 2" else chat("yes")
    records = Collector()
    with pytest.raises(OSError, match="no room") as raised:
        pump(numbered(3), to_request, parse, server.url, records)
    assert raised.traceback[-1].name == "flush"
    first, second = sorted(records, key=lambda record: record["id"])
    assert (first, second["error"][:8]) == ({"id": "001", "said": "yes", "error": None}, "http 400")


def test_a_file_sink_writes_a_file_for_each_row_inside_its_folder(server, tmp_path):
    sink = FileSink(tmp_path / "out", ext=".md", key="said")
    assert pump([*numbered(2), ("../up", {"text": "x"})], to_request, parse, server.url, sink).rows_failed == 1
    assert {path.name: path.read_text() for path in tmp_path.rglob("*.*")} == {"000.md": "row 0", "001.md": "row 1"}
    assert pump(numbered(3), to_request, parse, server.url, sink).rows_done_prior == 2


@pytest.mark.parametrize(
    "wrong",
    [
        {"flush_every": 0},
        {"read_timeout": -1},
        {"shard": (2, 2)},
        {"window": 8},
        {"timeouts": {"read": 1}},
        {"signal_source": "metrics"},
        {"prepare_workers": 1.5},
        {"schema": ["id"]},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_argument_is_named_before_anything_is_made(tmp_path, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        pump(numbered(1), to_request, parse, "http://127.0.0.1:1/v1", tmp_path / "out", **wrong)
    assert not (tmp_path / "out").exists()
