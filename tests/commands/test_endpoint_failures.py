"""What a run does when its server fails, limits it, hangs or goes away."""

import contextlib
import email.utils
import json
import random
import signal
import socket
import threading
import time

import pytest
from conftest import TIMEOUT_SECONDS
from scripted_server import DROP, HANG, Answer, ScriptedServer, chat, echo, error

KEY = "sk-never-to-be-shown-0123456789"


class Job:
    def __init__(self, headrace, folder):
        self.headrace, self.input, self.out = headrace, folder / "rows.jsonl", folder / "out"

    def write(self, texts):
        self.ids = [f"{number:04}" for number in range(len(texts))]
        rows = [{"id": id_, "text": text} for id_, text in zip(self.ids, texts, strict=True)]
        self.input.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def words(self, url, *flags):
        given = ["--prompt", "{text}", "--id-column", "id", "--endpoint", url, "--json", *flags]
        return ["generate", self.input, "-o", self.out, *given]

    def __call__(self, server, *flags, **options):
        return self.headrace(*self.words(server.url, *flags), **options)

    @contextlib.contextmanager
    def running(self, server, *flags, **options):
        with self.headrace.start(*self.words(server.url, *flags), **options) as process:
            try:
                yield process
            finally:
                process.kill()


def numbered(count):
    return [f"row {number}" for number in range(count)]


@pytest.fixture
def job(headrace, tmp_path):
    job = Job(headrace, tmp_path)
    job.write(numbered(40))
    return job


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


def wait_for(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stderr.readline()
        assert line, seen
        seen += line
    return seen


def after(count, server, answer):
    """A script that works for that many rows, and then gives `answer` to everything."""
    return lambda request: echo(request) if len(server.requests) <= count else answer


def resumes(job, server, read_rows):
    assert not any(row["error"] for row in read_rows(job.out))
    assert len(read_rows(job.out)) < len(job.ids)
    server.script = echo
    job(server)
    assert [(row["id"], row["error"]) for row in read_rows(job.out)] == [(id_, None) for id_ in job.ids]


def test_each_passing_failure_is_retried(job, server, read_rows):
    failures = [error(429), error(408), error(502), DROP, Answer("<html>"), Answer({"error": {"message": "busy"}})]
    job.write([str(number) for number in range(len(failures))])
    server.script = lambda r: failures[int(r.text)] if r.attempt == 1 and not r.probe else echo(r)
    assert job(server).summary["retries"] >= len(failures) - 1  # libcurl may itself repeat the one that was dropped
    assert [row["text"] for row in read_rows(job.out)] == list("012345")
    assert len(server.requests) == 2 * len(failures)


def test_a_refusal_is_an_error_row_at_once(job, server, read_rows):
    server.script = lambda r: error(400, "the prompt is too long") if r.text == "row 7" else echo(r)
    job(server, status=3)
    assert {row["id"]: row["error"] for row in read_rows(job.out) if row["error"]} == {
        "0007": "http 400: the prompt is too long"
    }
    assert len(server.requests) == 40


def test_ten_rows_that_always_give_500_are_ten_error_rows(job, server, read_rows):
    job.write([f"poison {number}" for number in range(10)] + numbered(30))
    server.script = lambda r: error(500, "cannot decode") if "poison" in r.text else echo(r)
    assert job(server, status=3).summary["breaker_opens"] == 0
    assert [row["error"] for row in read_rows(job.out)] == ["http 500: cannot decode (5 tries)"] * 10 + [None] * 30
    assert len(server.requests) == 10 * 5 + 30


def test_a_job_whose_first_rows_are_all_refused_stores_nothing(job, server, read_rows):
    server.script = lambda _: error(400, "no chat template")
    assert "http 400: no chat template" in job(server, status=1).stderr
    assert read_rows(job.out) == []


@pytest.mark.parametrize("status", [401, 403])
def test_a_key_that_is_refused_midway_stops_the_run_and_is_not_shown(job, server, read_rows, status):
    server.script = after(10, server, error(status, f"{KEY} has expired"))
    result = job(server, status=1, env={"HEADRACE_API_KEY": KEY})
    assert f"http {status}: [key] has expired" in result.stderr
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    resumes(job, server, read_rows)


def test_a_key_that_the_server_echoes_is_not_stored(job, server, read_rows):
    job.write(["good", "bad"])
    server.script = lambda r: chat(f"got {KEY}") if r.text == "good" else error(400, f"got {KEY}")
    job(server, status=3, env={"HEADRACE_API_KEY": KEY})
    assert [row["text"] or row["error"] for row in read_rows(job.out)] == ["got [key]", "http 400: got [key]"]


def test_a_redirect_is_followed_only_within_the_origin(job, server):
    with ScriptedServer() as other:
        server.script = lambda _: Answer(status=307, headers={"Location": f"{other.url}/chat/completions"})
        assert "redirects" in job(server, status=1, env={"HEADRACE_API_KEY": KEY}).stderr
        assert other.connections == []
    server.script = lambda r: echo(r) if r.path == "/moved" else Answer(status=307, headers={"Location": "/moved"})
    assert job(server).summary["rows_processed"] == 40


def test_a_server_that_is_not_there_is_named_at_once(job, headrace):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        result = headrace(*job.words(f"{origin}/v1"), status=2)
    assert f"cannot reach {origin}" in result.stderr


def test_a_run_pauses_while_its_server_restarts(job, server, read_rows):
    server.script = after(10, server, HANG)
    with job.running(server) as process:
        wait_for(lambda: len(server.requests) > 10, process)
        server.stop()
        read_until(process, "Pausing")
        server.script = echo
        server.start()
        assert json.loads(process.communicate(timeout=TIMEOUT_SECONDS)[0])["breaker_opens"] == 1
    assert [row["text"] for row in read_rows(job.out)] == numbered(40)


def test_an_outage_that_lasts_is_a_resumable_stop(job, server, read_rows):
    server.script = after(10, server, error(503, "no healthy upstream"))
    assert "no healthy upstream" in job(server, "--outage-timeout", 0.2, status=1).stderr
    resumes(job, server, read_rows)


def test_an_outage_behind_a_front_end_that_refuses_the_probe_gives_no_error_rows(job, server, read_rows):
    engine = after(10, server, error(500, "the engine is dead"))
    server.script = lambda r: error(400, "max_tokens is not supported") if "max_tokens" in r.json else engine(r)
    flags = ("--outage-timeout", 0.2, "--extra-body", '{"max_tokens": null}')
    assert "has not worked for 0.2 s (http 500: the engine is dead)" in job(server, *flags, status=1).stderr
    assert not any(row["error"] for row in read_rows(job.out))


def test_a_server_that_is_still_loading_is_waited_for(job, server):
    listed, loading = server.pages["/v1/models"], [error(503, "Loading model")] * 4
    server.pages["/v1/models"] = lambda _: loading.pop() if loading else listed
    assert "is not ready (http 503: Loading model)" in job(server, "--outage-timeout", 0.01, status=1).stderr
    assert job(server).summary["rows_processed"] == 40


def test_requests_that_hang_while_health_is_fine_give_a_resumable_stop(job, server, read_rows):
    server.script = after(10, server, HANG)
    assert "timed out" in job(server, "--read-timeout", 0.5, "--outage-timeout", 0.5, status=1).stderr
    resumes(job, server, read_rows)


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_a_wait_of_a_day_is_shown_and_the_rows_stay_pending(job, server, read_rows, status, as_date):
    wait = email.utils.formatdate(time.time() + 86_400, usegmt=True) if as_date else 86_400
    server.script = after(10, server, error(status, headers={"Retry-After": wait}))
    assert "a wait of 24 hours" in job(server, status=1).stderr
    resumes(job, server, read_rows)


def test_nothing_is_sent_during_a_wait_that_the_server_asks_for(job, server, read_rows):
    server.script = after(3, server, error(429, headers={"Retry-After": 500}))
    with job.running(server, "--concurrency", 1) as process:
        read_until(process, "Waiting 8 minutes")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130
    assert len(server.requests) == 4
    resumes(job, server, read_rows)


def test_connections_are_kept_and_made_again_if_the_server_closes_them(job, server, read_rows):
    server.script = lambda r: Answer(echo(r).body, close=r.text.endswith("0"))
    job(server, "--concurrency", 1)
    assert [row["text"] for row in read_rows(job.out)] == numbered(40)
    assert 5 <= len(server.connections) < 10


def test_bytes_in_flight_stay_capped(job, server):
    job.write([f"{number} " + "x" * 300_000 for number in range(12)] + ["y" * ((1 << 20) - 1)])
    three = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def script(request):
        if "x" in request.text:
            three.wait()
        return chat("done")

    server.script = script
    job(server, "--max-in-flight", 1, "--concurrency", 64)
    assert server.most_in_flight == 3
    assert server.most_bytes_in_flight == len(server.requests[-1].body)  # the one that is over the cap went alone
    assert not any("Expect" in request.headers for request in server.requests)


@pytest.mark.parametrize(("flags", "width"), [((), 256), (("--concurrency", 512), 512)])
def test_a_slow_server_gets_hundreds_of_requests_at_once(job, server, flags, width):
    job.write(numbered(width))
    all_there = threading.Barrier(width, timeout=TIMEOUT_SECONDS)
    server.script = lambda r: (all_there.wait(), echo(r))[1]
    assert job(server, *flags).summary["rows_processed"] == width


def test_an_answer_of_no_sensible_size_is_an_error_row(job, server, read_rows):
    job.write(["huge", "fine"])
    server.script = lambda r: Answer(b" " * (65 << 20)) if r.text == "huge" else echo(r)
    job(server, status=3)
    assert [row["error"] for row in read_rows(job.out)] == ["the server's answer is over 64 MiB", None]


def test_every_id_is_in_the_bucket_once_after_failures_a_restart_and_two_kills(job, server, minio):
    job.write(numbered(400))
    folder = f"{minio.new_bucket()}/out"
    job.out = f"s3://{folder}"
    allowed = 0

    # No row fails on all five tries, which would rightly make it an error.
    def script(request):
        if len(server.requests) > allowed:
            return HANG
        fails = request.attempt < 4 and random.Random(f"{request.text} {request.attempt}").random() < 0.1
        return error(500) if fails else echo(request)

    def parts():
        return sum(name.startswith("part-") for name in minio.names(folder))

    server.script = script
    flags = ("--flush-every", 20, "--concurrency", 8)
    for _ in range(2):
        allowed, before = len(server.requests) + 110, parts()
        with job.running(server, *flags, env=minio.env) as process:
            wait_for(lambda before=before: parts() >= before + 2, process)
    allowed = len(server.requests) + 50
    with job.running(server, *flags, env=minio.env) as process:
        wait_for(lambda: len(server.requests) > allowed, process)
        server.stop()
        read_until(process, "Pausing")
        allowed = float("inf")
        server.start()
        assert process.wait(TIMEOUT_SECONDS) == 0
    stored = [(row["id"], row["text"]) for row in minio.read_rows(folder)]
    assert stored == list(zip(job.ids, numbered(400), strict=True))
