"""Model. Speech and translation have known results; the tiny random models are compared with the command."""

import io
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pumping import start_script
from scripted_server import HANG, ScriptedServer, chat

from headrace import Error, Model, UsageError

# What Transformers gives, greedily at fp32.
TRAIN = "Our train leaves early in the morning. So please pack your bags tonight."
GERMAN = {"The house is wonderful.": "Das Haus ist wunderbar.", "Thank you.": "Vielen Dank."}
QUESTIONS = {"wet": {"type": "boolean", "instructions": "Is it wet?"}}


@pytest.fixture(scope="module")
def whisper(tiny):
    with Model(tiny, precision="fp32", language="en") as model:
        yield model


@pytest.fixture(scope="module")
def llama(tiny_llama):
    with Model(tiny_llama, max_new_tokens=8) as model:
        yield model


@pytest.fixture(scope="module")
def seer(tiny_smolvlm):
    with Model(tiny_smolvlm) as model:
        yield model


@pytest.fixture(scope="module")
def film(ffmpeg, tmp_path_factory):
    """Random frames, and the files that FFmpeg makes of them and of the first, with nothing lost."""
    folder = tmp_path_factory.mktemp("film")
    frames = np.random.default_rng(0).integers(0, 256, (15, 30, 41, 3), np.uint8)
    (folder / "raw").write_bytes(frames.tobytes())
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "41x30", "-r", 5, "-i", folder / "raw")
    ffmpeg(*raw, "-c:v", "png", folder / "film.mov")
    ffmpeg(*raw, "-frames:v", 1, folder / "still.png")
    return frames, folder / "film.mov", folder / "still.png"


def test_speech_is_heard_in_every_form(whisper, examples, ffmpeg, read_samples):
    path = examples / "train.flac"
    stereo = np.frombuffer(ffmpeg("-i", path, "-ac", 2, "-ar", 44_100, "-f", "s16le", "-"), "<i2").reshape(-1, 2)
    inputs = [path, path.read_bytes(), read_samples(path).astype(float), {"array": stereo, "sampling_rate": 44_100}]
    results = whisper.transcribe(inputs, sample_rate=16_000)
    assert results["text"] == [TRAIN] * 4
    assert results["id"] == [str(path), "1", "2", "3"]
    assert results["duration"] == pytest.approx([5.2] * 4, abs=0.01)


def test_a_bad_input_is_an_error_row_in_its_place(whisper, write_wav, tmp_path, capfd):
    silence = write_wav(tmp_path / "silence.wav")
    bad = [tmp_path / "gone.wav", b"no sound", None, 7, np.zeros((2, 800)), np.full(800, np.nan), np.zeros(8, int)]
    results = whisper.transcribe([silence, *bad, io.BytesIO(silence.read_bytes()), silence], sample_rate=8000)
    assert [row["error"] is None for row in results] == [True, *[False] * 7, True, True]
    assert (results.error_rows, results[-1]["flags"]) == (7, ["no_speech"])
    assert "Transpose" in results[5]["error"]
    assert "7 of 10 inputs gave error rows" in capfd.readouterr().err
    assert len(whisper.transcribe([])) == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.transcribe(np.zeros(800)), "needs a sample_rate"),
        (lambda model: model.transcribe([0.0, 0.1]), "not float"),
        (lambda model: model.transcribe("a.wav", langauge="de"), "Did you mean --language"),
        (lambda model: model.transcribe("a.wav", precision="int8"), "fixed when the model is loaded"),
        (lambda model: model.transcribe("a.wav", output="out"), "for the headrace command"),
        (lambda model: model.transcribe("a.wav", beam=[2, 3]), "one value"),
        (lambda model: model.generate("Hello."), "whisper|speech"),
        (lambda model: Model(model.name, precision="int3"), "int8"),
    ],
)
def test_a_wrong_call_is_refused(whisper, call, words):
    with pytest.raises(UsageError, match=words):
        call(whisper)


def test_texts_are_translated_from_any_container(tmp_path):
    house, thanks = GERMAN
    (tmp_path / "a.txt").write_text(thanks, encoding="utf-8-sig")
    with Model("google-t5/t5-small", precision="fp32", from_="en", to="de") as model:
        assert model.translate(house)[0]["translation"] == GERMAN[house]
        for texts in (np.array([house, thanks]), pa.array(GERMAN), iter([house.encode(), tmp_path / "a.txt"])):
            assert model.translate(texts)["translation"] == list(GERMAN.values())
        assert model.translate([None, "", b"\xff"])["error"][:2] == [None, None]
        assert model.translate(thanks, to="fr")["translation"] == ["Je vous remercie."]


def test_prompts_chats_and_cells_give_the_commands_text(llama, headrace, tiny_llama):
    flags = ("--model", tiny_llama, "--max-new-tokens", 8, "--json")
    (row,) = headrace("generate", "--prompt", "Count to 3", *flags).summary["rows"]
    messages = [{"role": "user", "content": "Count to 3"}]
    assert llama.generate(["Count to 3", messages, {"messages": messages}])["text"] == [row["text"]] * 3
    assert llama.generate(messages)["text"] == [row["text"]]
    assert llama.generate("3", prompt="Count to {n}")["text"] == [row["text"]]
    filled = llama.generate([{"verb": "Count", "n": 3}, {"verb": "Count"}], prompt="{verb} to {n}")
    assert filled["text"] == [row["text"], None]
    assert 'no column "n"' in filled[1]["error"]
    for table in (pa.table, pl.DataFrame):
        assert llama.generate(table({"verb": ["Count"], "n": [3]}), prompt="{verb} to {n}")["text"] == [row["text"]]


def test_pixels_are_seen_as_the_command_sees_their_files(seer, headrace, tiny_smolvlm, film):
    frames, video, still = film
    flags = ("--model", tiny_smolvlm, "--max-new-tokens", 8, "--prompt", "What?", "--json")
    expected = [row["caption"] for row in headrace("caption", video, still, *flags).summary["rows"]]
    results = seer.caption(
        [frames, frames[0], video, still.read_bytes()], prompt="What?", frame_rate=5, max_new_tokens=8
    )
    assert results["caption"] == expected * 2
    rows = [{"photo": photo} for photo in (frames[0], still, still.read_bytes())]
    assert seer.generate(rows, prompt="What?", image_column="photo", max_new_tokens=8)["text"] == expected[1:] * 3


def test_scores_are_those_of_the_command(seer, headrace, tiny_smolvlm, film, tmp_path):
    frames, video, _ = film
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    flags = ("--model", tiny_smolvlm, "--questions", tmp_path / "q.json", "--json")
    for inputs, results in [
        ([video], seer.score(frames, QUESTIONS, frame_rate=5)),
        (["--text", "Rain."], seer.score("Rain.", tmp_path / "q.json", texts=True)),
    ]:
        (row,) = headrace("score", *inputs, *flags).summary["rows"]
        assert results[0]["wet"]["noul"] == pytest.approx(row["wet"]["noul"], abs=1e-6)
    with pytest.raises(UsageError, match=r"^questions"):
        seer.score(video, {"wet": {"type": "riddle"}})


def test_results_cross_to_other_libraries_without_a_copy(llama):
    results = llama.generate(["One", "Two", "Three"])
    tokens = results["prompt_tokens"]
    first, second = (pa.table(results)["prompt_tokens"].chunk(0) for _ in range(2))
    series = pl.DataFrame(results)["prompt_tokens"].to_arrow()
    assert first.buffers()[1].address == second.buffers()[1].address == series.buffers()[1].address
    assert duckdb.sql("select sum(prompt_tokens) from results").fetchone() == (sum(tokens),)
    del results
    assert first.to_pylist() == tokens


def test_threads_share_a_model_and_get_their_own_results(llama):
    prompts = [[f"Thread {thread}, row {row}" for row in range(300)] for thread in range(3)]
    with ThreadPoolExecutor(3) as pool:
        apart = list(pool.map(lambda some: llama.generate(some, max_new_tokens=2)["text"], prompts))
    assert apart == [llama.generate(some, max_new_tokens=2)["text"] for some in prompts]


def test_an_exception_among_the_inputs_keeps_its_traceback(llama):
    def prompts():
        yield "One"
        raise KeyError("mine")

    with pytest.raises(KeyError) as raised:
        llama.generate(prompts())
    assert raised.traceback[-1].name == "prompts"


def test_python_runs_during_a_call_and_closing_ends_it():
    """The server is a thread of this process, so it answers only if the GIL is free."""
    asked = threading.Event()

    def script(request):
        if request.text != "Wait":
            return chat(request.text.upper())
        asked.set()
        return HANG

    with ScriptedServer(script) as server, ThreadPoolExecutor(1) as pool:
        with Model("scripted", endpoint=server.url) as model:
            assert model.generate("Hello")["text"] == ["HELLO"]
            waiting = pool.submit(model.generate, "Wait")
            assert asked.wait(60)
        with pytest.raises(Error, match="closed while"):
            waiting.result()
    with pytest.raises(UsageError, match="closed"):
        model.generate("Hello")


def test_ctrl_c_ends_a_call_and_the_model_goes_on(tiny_llama):
    script = """
import sys, headrace
model = headrace.Model(sys.argv[1])
def prompts():
    yield from map(str, range(200))
    print("running", flush=True)
try:
    model.generate(prompts(), ignore_end=True, max_new_tokens=200, beam=8)
except KeyboardInterrupt:
    print(model.generate("Again", ignore_end=True, max_new_tokens=3)["completion_tokens"])
"""
    with start_script(script, tiny_llama) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(timeout=120), process.returncode) == ("[3]\n", "", 0)


def test_python_exits_cleanly_while_a_daemon_thread_calls(tiny_llama):
    script = """
import itertools, sys, threading, headrace
model, begun = headrace.Model(sys.argv[1]), threading.Event()
prompts = (begun.set() or str(n) for n in itertools.count())
threading.Thread(target=model.generate, args=[prompts], daemon=True).start()
begun.wait()
sys.exit(7)
"""
    with start_script(script, tiny_llama) as process:
        assert (*process.communicate(timeout=120), process.returncode) == ("", "", 7)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_load_its_own(llama):
    if (child := os.fork()) == 0:
        try:
            llama.generate("One")
        except UsageError as error:
            os._exit(5 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5


def test_a_model_on_a_server_does_the_job_that_suits_it(tiny, examples):
    with Model(tiny, launch="headrace", launch_arg=["--precision", "fp32"]) as model:
        assert model.transcribe(examples / "train.flac", language="en")["text"] == [TRAIN]
        with pytest.raises(UsageError, match="not a chat model"):
            model.generate("Hello")
