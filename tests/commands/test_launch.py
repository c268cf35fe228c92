"""A server that headrace starts is ready before the first row, and never outlives it."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from conftest import TIMEOUT_SECONDS

KEY = "sk-never-to-be-shown-0123456789"

# Takes vLLM's place, with a worker process as vLLM has. It is healthy before its first trial request passes.
STAND_IN = """\
import json, os, signal, subprocess, sys, threading
from pathlib import Path
from scripted_server import HANG, ScriptedServer, echo, error

mode = os.environ["MODE"]
if mode == "crash":
    sys.exit("\\n" * 100 + f"started with {os.environ['VLLM_API_KEY']}\\nCUDA out of memory")
if mode == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
worker = subprocess.Popen(["sleep", "3600"], process_group=0)
facts = {"ids": [os.getpid(), worker.pid], "arguments": sys.argv[1:], "key": os.environ.get("VLLM_API_KEY")}
Path("facts.json").write_text(json.dumps(facts))

def script(request):
    if len(server.probes) < 2 or mode == "never":
        return error(503, "warming up") if request.probe else error(400, "a row came too early")
    if request.probe or mode == "work":
        return echo(request)
    if mode == "die":
        print("segmentation fault")
        os._exit(139)
    Path("asked").touch()
    return HANG

server = ScriptedServer(script, port=int(sys.argv[sys.argv.index("--port") + 1])).start()
threading.Event().wait()
"""


@pytest.fixture
def launch(tmp_path):
    """The words and the options for a run in which the stand-in behaves as `mode` says."""
    (tmp_path / "vllm").write_text(f"#!{sys.executable}\n{STAND_IN}")
    (tmp_path / "vllm").chmod(0o755)
    (tmp_path / "rows.jsonl").write_text('{"text": "one"}\n{"text": "two"}\n')

    def call(start, mode, *flags, **options):
        path = f"{tmp_path}:{os.environ['PATH']}"
        env = {"PATH": path, "PYTHONPATH": Path(__file__).parent, "TMPDIR": tmp_path, "MODE": mode}
        how = [] if {"--launch", "--launch-command"} & set(flags) else ["--launch", "vllm", "--model", "scripted"]
        words = ["generate", "rows.jsonl", "--prompt", "{text}", "-o", "out", *how, *flags]
        return start(*words, env=env | {"HEADRACE_API_KEY": KEY}, cwd=tmp_path, **options)

    return call


def facts(folder):
    return json.loads((folder / "facts.json").read_text())


def survivors(folder):
    def alive(id_):
        try:
            return ") Z " not in Path(f"/proc/{id_}/stat").read_text()
        except OSError:
            return False

    return [id_ for id_ in facts(folder)["ids"] if alive(id_)]


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_server_is_started_waited_for_and_stopped(headrace, launch, read_rows, tmp_path):
    launch(headrace, "work", "--", "--dtype", "half")
    assert sorted(row["text"] for row in read_rows(tmp_path / "out")) == ["one", "two"]
    arguments = facts(tmp_path)["arguments"]
    assert arguments[:4] + arguments[-2:] == ["serve", "scripted", "--host", "127.0.0.1", "--dtype", "half"]
    assert facts(tmp_path)["key"] == KEY
    assert KEY not in " ".join(arguments)
    assert survivors(tmp_path) == []


def test_the_users_own_command_gets_the_port(headrace, launch, read_rows, tmp_path):
    launch(headrace, "work", "--launch-command", "vllm --port {port}; true")
    assert len(read_rows(tmp_path / "out")) == 2
    assert survivors(tmp_path) == []


def test_our_own_server_can_be_launched(headrace, launch, read_rows, tiny_llama, tmp_path):
    launch(headrace, "", "--launch", "headrace", "--model", tiny_llama, "--max-new-tokens", 4)
    assert [row["completion_tokens"] for row in read_rows(tmp_path / "out")] == [4, 4]


def test_a_server_that_ends_early_is_quoted_without_the_key(headrace, launch):
    stderr = launch(headrace, "crash", status=2).stderr
    assert "vllm exited with status 1 before it was ready" in stderr
    assert "started with [key]\nCUDA out of memory" in stderr


def test_keys_in_the_users_own_command_are_not_quoted(headrace, launch):
    command = "echo {port} --api-key 'sesame-one' -hft sesame-two --token=sesame-three --max-tokens 4096"
    stderr = launch(headrace, "", "--launch-command", command, status=2).stderr
    assert "--api-key [key] -hft [key] --token=[key] --max-tokens 4096" in stderr
    assert "sesame" not in stderr


def test_a_server_that_is_never_ready_is_stopped(headrace, launch, tmp_path):
    assert "was not ready after 1 s" in launch(headrace, "never", "--launch-timeout", 1, status=2).stderr
    assert not (tmp_path / "facts.json").exists() or survivors(tmp_path) == []


def test_a_server_that_dies_midway_stops_the_run_with_its_last_words(headrace, launch, read_rows, tmp_path):
    assert "segmentation fault" in launch(headrace, "die", status=1).stderr
    assert read_rows(tmp_path / "out") == []
    assert survivors(tmp_path) == []


def test_a_port_that_is_in_use_is_refused(headrace, launch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in launch(headrace, "work", "--launch-port", port, status=2).stderr
    assert not (tmp_path / "facts.json").exists()


def test_a_server_that_is_not_installed_is_named(headrace, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "one"}\n')
    words = ["generate", tmp_path / "rows.jsonl", "--prompt", "{text}", "--launch", "vllm", "--model", "a/b"]
    assert "cannot start vllm" in headrace(*words, env={"PATH": tmp_path}, status=2).stderr


@pytest.mark.parametrize(("mode", "ending"), [("hang", signal.SIGINT), ("stubborn", signal.SIGKILL)])
def test_nothing_is_left_however_headrace_is_ended(headrace, launch, tmp_path, mode, ending):
    with launch(headrace.start, mode) as process:
        try:
            wait_for(lambda: (tmp_path / "asked").exists() or process.poll() is not None)
            assert len(survivors(tmp_path)) == 2
            process.send_signal(ending)
            process.wait(TIMEOUT_SECONDS)
        finally:
            process.kill()
    wait_for(lambda: survivors(tmp_path) == [])
