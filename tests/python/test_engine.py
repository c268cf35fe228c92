"""Engine, and the example that uses it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import scripted_server
from pumping import SCRIPT, numbered, parse, start_script, to_request

from headrace import Engine, Error, UsageError, pump, wait_for_health

pytest_plugins = ["pumping"]

# Notes how it was started, and says which file it was asked about.
VLLM = f"""#!{sys.executable}
import json, os, sys, threading
from pathlib import Path
from urllib.parse import unquote
sys.path.insert(0, {str(Path(scripted_server.__file__).parent)!r})
from scripted_server import Answer, ScriptedServer, chat

def script(request):
    content = request.json["messages"][-1]["content"]
    if isinstance(content, str) or "video_url" not in content[0]:
        return chat(request.text)
    path = Path(unquote(content[0]["video_url"]["url"].removeprefix("file://"))).resolve(strict=True)
    return chat(f"what {{path.name}} shows" if "time-ranged events" in request.text else "not Marlin's prompt")

Path(__file__).with_suffix(".json").write_text(json.dumps({{"id": os.getpid(), "arguments": sys.argv[1:]}}))
pages = {{"/v1/models": Answer({{"data": [{{"id": sys.argv[2]}}]}})}}
ScriptedServer(script, pages, int(sys.argv[sys.argv.index("--port") + 1])).start()
threading.Event().wait()
"""


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    """Puts a stand-in on PATH. Returns a function that gives its last process id and arguments."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vllm").write_text(VLLM)
    (tmp_path / "bin/vllm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return lambda: json.loads((tmp_path / "bin/vllm.json").read_text())


def test_the_server_runs_only_inside_the_block(vllm, tmp_path):
    trials = []

    def accept(reply):
        trials.append((reply.status_code, parse(reply.json())["said"]))
        return True

    ready = {"ready_payload": to_request({"text": "ready?"}), "ready_accept": accept}
    with Engine("a/model", port=0, extra_args=["--seed", 1], **ready) as endpoint:
        assert pump(numbered(3), to_request, parse, endpoint, tmp_path / "out").rows_processed == 3
    assert trials == [(200, "ready?")]
    assert (vllm()["arguments"][:2], vllm()["arguments"][-2:]) == (["serve", "a/model"], ["--seed", "1"])
    assert not Path(f"/proc/{vllm()['id']}").exists()


def test_an_exception_in_ready_accept_is_raised_and_stops_the_server(vllm):
    def accept(reply):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as raised, Engine("a/model", port=0, ready_accept=accept):
        pass
    assert raised.traceback[-1].name == "accept"
    assert not Path(f"/proc/{vllm()['id']}").exists()


def test_a_server_that_cannot_start_is_quoted():
    command = [sys.executable, "-c", "print('out of' + ' memory'); exit(3)", "{port}"]
    with pytest.raises(UsageError, match="out of memory"), Engine("a/model", port=0, cmd=command):
        pass


def test_pump_stops_without_error_rows_when_the_server_dies(vllm, read_rows, tmp_path):
    with Engine("a/model", port=0) as endpoint:

        def rows():
            yield from numbered(1)
            os.kill(vllm()["id"], signal.SIGKILL)
            yield from numbered(50)

        with pytest.raises(Error, match="signal 9"):
            pump(rows(), to_request, parse, endpoint, tmp_path / "out")
    assert not any(row["error"] for row in read_rows(tmp_path / "out"))


def test_a_fork_may_use_the_server_and_neither_stops_it_nor_keeps_it_alive(vllm, read_rows, tmp_path):
    job = """
import os
with Engine("a/model", port=0) as endpoint:
    if os.fork() == 0:
        pump([{"text": "child"}], to_request, parse, endpoint, output)
        sys.exit()
    os.wait()
    pump([{"text": "parent"}], to_request, parse, endpoint, output)
    if os.fork() == 0:
        print("forked", flush=True)
    sys.stdin.read()
    os._exit(0)
"""

    def server_runs():
        try:
            return ") Z " not in Path(f"/proc/{vllm()['id']}/stat").read_text()
        except OSError:
            return False

    with start_script(SCRIPT + job, "", tmp_path / "out", stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "forked\n", process.stderr.read()
        assert server_runs()
        process.kill()
        deadline = time.monotonic() + 120
        while server_runs():
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert sorted(row["said"] for row in read_rows(tmp_path / "out")) == ["child", "parent"]


def test_our_own_engine_answers(tiny_llama, tmp_path):
    with Engine(tiny_llama, engine="headrace", port=0) as endpoint:
        stats = pump(numbered(3), lambda row: to_request(row) | {"max_tokens": 4}, parse, endpoint, tmp_path)
    assert stats.rows_processed == 3
    assert 3 <= stats.completion_tokens <= 12


def test_another_server_can_be_waited_for(server):
    del server.pages["/health"]
    wait_for_health(server.url, poll_interval=0)
    assert len(server.requests) == 1
    with pytest.raises(TimeoutError):
        wait_for_health(server.url, 0.1, poll_interval=0.01, accept=lambda reply: reply.status_code == 418)


@pytest.mark.parametrize("form", ["script", "command"])
def test_the_example_captions_a_folder_into_a_bucket(vllm, headrace, examples, ffmpeg, minio, tmp_path, form):
    folder, names = tmp_path / "clips", ["a #1.mp4", "night/b.MOV"]
    (folder / "night").mkdir(parents=True)
    (folder / "notes.txt").touch()
    for name in names:
        ffmpeg("-f", "lavfi", "-i", "testsrc=size=64x64:rate=5:duration=1", "-c:v", "mpeg4", folder / name)
    output = f"{minio.new_bucket()}/captions"

    # Each as the example's own text has it.
    text = (examples / "caption_clips.py").read_text()
    program = {"script": "python", "command": "headrace"}[form]
    line = next(line for line in text.splitlines() if line.startswith(f"    {program} "))
    ours = {
        "python": sys.executable,
        "headrace": headrace.binary,
        "/mnt/films": folder,
        "hf://buckets/me/films/captions": f"s3://{output}",
    }
    command = [ours.get(word, word) for word in shlex.split(line)]
    variables = {name: value for name, value in {**os.environ, **minio.env}.items() if value is not None}
    result = subprocess.run(command, env=variables, cwd=examples.parent, capture_output=True, text=True, timeout=300)

    assert result.returncode == 0, result.stderr
    captions = [(row["id"], row["caption"]) for row in minio.read_rows(output)]
    assert captions == [("a #1.mp4", "what a #1.mp4 shows"), ("night/b.MOV", "what b.MOV shows")]
    arguments = " ".join(vllm()["arguments"])
    assert f"--allowed-local-media-path {folder}" in arguments
    assert "Qwen3_5ForConditionalGeneration" in arguments
