"""Jobs on real servers: our own, which must give what the built-in engine gives, and llama.cpp's."""

import json
import signal
import sys
import time
from pathlib import Path

import pytest
from llama_cpp import with_llama_server, write_model, write_projector
from serving import GERMAN, RIVER, T5, TIMEOUT_SECONDS, serving, words

FP32 = ("--precision", "fp32")
QUESTIONS = {
    "pet": {"type": "choice", "instructions": "Which pet?", "criteria": {"cat": "Purrs", "dog": "Barks", "eel": ""}},
    "size": {"type": "score", "instructions": "How big?", "criteria": ["Small", "Large"]},
    "wet": {"type": "boolean", "instructions": "Is it wet?"},
    "has": {"type": "independent", "instructions": "What has it?", "criteria": {"fur": "Hair", "fins": "To swim"}},
}


def rows_of(result, without=()):
    return [{key: row[key] for key in row if key not in without} for row in result.summary["rows"]]


def is_running(process_id):
    return Path(f"/proc/{process_id}").exists()


@pytest.fixture(scope="module")
def data(ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "clips").mkdir()
    for name, source in (("a film #1.mp4", "testsrc=duration=3"), ("bars.mkv", "smptebars=duration=2")):
        ffmpeg("-f", "lavfi", "-i", f"{source}:size=64x48:rate=10", "-c:v", "mpeg4", folder / "clips" / name)
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=64x48", "-frames:v", 1, folder / "clips/still.png")
    (folder / "lines.txt").write_text("\n".join(GERMAN))
    (folder / "questions.json").write_text(json.dumps(QUESTIONS))
    return folder


@pytest.fixture(scope="module")
def url(headrace, tiny, tiny_smolvlm, data):
    models = ("--model", tiny, "--model", T5, "--model", tiny_smolvlm)
    with serving(headrace, *models, *FP32, "--allowed-local-media-path", data) as server:
        yield server.url


@pytest.fixture(scope="module")
def both(headrace, url, tiny_smolvlm):
    """The rows of a job on the server, and on the engine."""

    def run(*args, remote=(), without=()):
        there = headrace(*args, "--json", "--endpoint", url, *remote)
        here = headrace(*args, "--json", "--model", tiny_smolvlm, *FP32)
        return rows_of(there, without), rows_of(here, without)

    return run


def test_our_server_transcribes_as_the_engine_does(headrace, transcribe, url, examples):
    flags = (examples / "river.flac", "--timestamps", "word", "--json")
    [there] = rows_of(headrace("transcribe", *flags, "--endpoint", url))
    [here] = rows_of(transcribe(*flags, *FP32))
    assert words(there["text"]) == words(RIVER)
    for column in ("text", "language", "duration", "flags"):
        assert there[column] == here[column]
    # The server is sent 16 bits, and the engine hears more of a resampled recording.
    assert there["avg_logprob"] == pytest.approx(here["avg_logprob"], abs=0.01)
    for column in ("segments", "words"):
        assert there[column] == [pytest.approx(cue, abs=0.05) for cue in here[column]]
    assert there["prompt_tokens"] is there["completion_tokens"] is None


def test_our_server_translates_and_refuses_a_pair_that_it_lacks(headrace, url, data):
    flags = ("translate", data / "lines.txt", "--endpoint", url, "--from", "en")
    assert headrace(*flags, "--to", "German").stdout.splitlines() == list(GERMAN.values())
    assert "cannot translate" in headrace(*flags, "--to", "ja", status=2).stderr


@pytest.mark.parametrize("sampling", [(), ("--temperature", 0.9, "--top-k", 20, "--seed", 5)])
def test_our_server_generates_as_the_engine_does(both, data, sampling):
    flags = ("--prompt", 'Say "{text}"\n', "--system", "Be brief.", "--max-new-tokens", 6, *sampling)
    there, here = both("generate", data / "lines.txt", *flags)
    assert there == here
    assert len({row["text"] for row in there}) == 3


@pytest.mark.parametrize("flags", [(), ("--fps", 2, "--max-frames", 5, "--no-tiles")])
def test_our_server_captions_as_the_engine_does(both, data, flags):
    remote = ("--media", "inline" if flags else "file")
    there, here = both("caption", data / "clips", "--max-new-tokens", 6, *flags, remote=remote, without=["frame_times"])
    assert there == here
    assert [row["duration"] for row in there] == [3, 2, None]


@pytest.mark.parametrize(("name", "method"), [("clips", "words"), ("lines.txt", "values"), ("lines.txt", "letters")])
def test_our_server_scores_as_the_engine_does(both, data, name, method):
    flags = ("--questions", data / "questions.json", "--method", method)
    there, here = both("score", data / name, *flags, without=["frame_times"])
    assert there == here
    assert len({row["wet"]["noul"] for row in there}) == 3


def test_what_our_server_cannot_do_is_a_wrong_call(headrace, url, data, tiny, tmp_path):
    for args, message in (
        (["generate", "--prompt", "Hi", "--raw"], "/v1/completions"),
        (["generate", "--prompt", "Hi", "--model", tiny], "needs a chat model"),
        (["score", data / "clips", "--questions", data / "questions.json", "--fps", 2], "no choice of frames"),
    ):
        assert message in headrace(*args, "--endpoint", url, "-o", tmp_path / "out", status=2).stderr
        assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def on_llama(headrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    launch = ("--launch", "llama.cpp", "--model", write_model(folder / "tiny.gguf"), "--json")
    passed = ("--", "--mmproj", write_projector(folder / "tower.gguf"), "--threads", 1, "--parallel", 1)
    return lambda *args: headrace(*args, *launch, *passed, env=with_llama_server())


def test_llama_cpp_is_launched_and_sees_videos_as_frames(on_llama, data):
    result = on_llama("caption", data / "clips", "--max-new-tokens", 12)
    assert "Videos go to the server as JPEG frames." in result.stderr
    assert "no prompt tokens" not in result.stderr
    rows = rows_of(result)
    assert [row["frame_times"] for row in rows] == [[0, 1.4, 2.9], [0, 1.9], None]
    assert rows[0]["prompt_tokens"] > rows[1]["prompt_tokens"] > rows[2]["prompt_tokens"]
    assert [(row["completion_tokens"], row["flags"]) for row in rows] == [(12, ["truncated"])] * 3


def test_llama_cpp_continues_a_raw_prompt(on_llama):
    [row] = rows_of(on_llama("generate", "--prompt", "Once", "--raw", "--max-new-tokens", 5))
    # The start, a space and four letters.
    assert (row["prompt_tokens"], len(row["text"]), row["finish_reason"]) == (6, 5, "length")


def test_llama_cpp_scores_by_letters(on_llama, data):
    rows = rows_of(on_llama("score", data / "lines.txt", "--questions", data / "questions.json", "--method", "letters"))
    assert len({row["pet"]["probabilities"]["cat"] for row in rows}) == 3
    assert all(0 < row["pet"]["diagnostics"]["allowed_token_mass"] < 1 for row in rows)


SERVER = """
import os, sys, threading
sys.path.insert(0, {tests!r})
from scripted_server import ScriptedServer, chat
def script(request):
    if request.text == "die":
        print("out of GPU memory", flush=True)
        os._exit(7)
    return chat(" ".join(sys.argv[2:]))
with open({pids!r}, "a") as pids:
    print(os.getpid(), file=pids)
if "never" not in sys.argv:
    ScriptedServer(script, port=int(sys.argv[1])).start()
threading.Event().wait()
"""


@pytest.fixture
def own(tmp_path):
    """The flags for a command of the user's own, and a function that gives its processes so far."""
    pids = tmp_path / "pids"
    pids.touch()
    (tmp_path / "server.py").write_text(SERVER.format(tests=str(Path(__file__).parent), pids=str(pids)))
    command = f"exec '{sys.executable}' '{tmp_path / 'server.py'}' {{port}}"
    return ("--launch-command", command, "--model", "scripted"), lambda: pids.read_text().split()


def test_a_launch_gets_the_words_after_the_dashes_and_a_finished_folder_needs_none(
    headrace, own, data, read_rows, tmp_path
):
    launch, processes = own
    call = ("generate", data / "lines.txt", "--prompt", "{text}", "-o", tmp_path / "out", *launch, "--json")
    headrace(*call, "--limit", 1, "--", "--beam", "a b", "$HOME")
    assert [row["text"] for row in read_rows(tmp_path / "out")] == ["--beam a b $HOME"]
    assert headrace(*call).summary["rows_processed"] == 2
    assert headrace(*call).summary["rows_done_prior"] == 3
    assert "other settings" in headrace(*call, "--seed", 1, status=2).stderr
    assert "--hotwords" in headrace("transcribe", data / "clips/bars.mkv", "--hotwords", "x", *launch, status=2).stderr
    assert [is_running(process) for process in processes()] == [False, False]


def test_the_end_of_a_launched_server_is_a_stop_that_quotes_its_log(headrace, own, read_rows, tmp_path):
    (tmp_path / "rows.txt").write_text("live\ndie\n")
    call = ("generate", tmp_path / "rows.txt", "--prompt", "{text}", "-o", tmp_path / "out", "--concurrency", 1)
    assert "out of GPU memory" in headrace(*call, *own[0], status=1).stderr
    assert [(row["prompt"], row["error"]) for row in read_rows(tmp_path / "out")] == [("live", None)]


def test_ctrl_c_ends_a_server_that_is_starting(headrace, own, tmp_path):
    launch, processes = own
    with headrace.start("generate", "--prompt", "Hi", "-o", tmp_path / "out", *launch, "--", "never") as process:
        while not processes():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130
    assert not is_running(processes()[0])
    assert not (tmp_path / "out").exists()
