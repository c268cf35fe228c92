"""Qwen3-ASR and Audio8 from a sound file to its row, against their reference code."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from serving import serving
from speech_decoders import CLIP_SAMPLES, TOWER, clip, write_audio8, write_qwen_asr

EXPECTED = json.loads((Path(__file__).parents[1] / "expected/speech_decoders.json").read_text())
FP32 = ("--precision", "fp32")
PRECISIONS = ["fp32", "bf16", "int8", "int4"]
WRITERS = {"qwen3_asr": write_qwen_asr, "arkasr": write_audio8}
each_family = pytest.mark.parametrize("family", WRITERS)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("speech")


@pytest.fixture(scope="module")
def models(scratch):
    return {family: write(scratch / family) for family, write in WRITERS.items()}


@pytest.fixture(scope="module")
def sounds(scratch, write_wav):
    return [write_wav(scratch / f"sounds/{at}.wav", clip(count) / 32768) for at, count in enumerate(CLIP_SAMPLES)]


@pytest.fixture(scope="module")
def long_sound(scratch, write_wav):
    """Three stretches of 20 s, with a pause between them."""
    stretches = [np.concatenate([clip(310_000 + at), np.zeros(10_000)]) for at in range(3)]
    return write_wav(scratch / "long.wav", np.concatenate(stretches) / 32768)


@pytest.fixture
def run(headrace, read_rows, scratch, sounds, tmp_path_factory):
    def transcribe(model, *flags, inputs=sounds, status=0, env=None, retries=False, tokens=EXPECTED["new_tokens"]):
        out = tmp_path_factory.mktemp("job") / "out"
        flags += ("--max-new-tokens", tokens, *([] if retries else ["--no-fallback"]))
        env = {"HEADRACE_CACHE": scratch / "cache"} | (env or {})
        result = headrace("transcribe", *inputs, "--model", model, "-o", out, *flags, env=env, status=status)
        assert not status or not out.exists()
        return result.stderr if status else read_rows(out)

    return transcribe


def assert_as_expected(rows, expected):
    found = [{key: row[key] for key in one} for row, one in zip(rows, expected, strict=True)]
    assert found == [pytest.approx(one, abs=5e-5) for one in expected]


def results(rows):
    return [(row["text"], row["avg_logprob"]) for row in rows]


@each_family
@pytest.mark.parametrize(
    ("case", "flags"),
    [("plain", []), ("beam", ["--beam", EXPECTED["beam"]]), ("hotwords", ["--hotwords", EXPECTED["hotwords"]])],
)
def test_clips_of_many_lengths_in_one_batch_equal_the_reference(run, models, family, case, flags):
    assert_as_expected(run(models[family], *FP32, "--threads", 1, *flags), EXPECTED[family][case])
    texts = {name: [one["text"] for one in rows] for name, rows in EXPECTED[family].items()}
    assert case == "plain" or texts[case] != texts["plain"]


def test_transformers_conversion_of_qwen_gives_the_same(run, tmp_path):
    assert_as_expected(run(write_qwen_asr(tmp_path / "m", converted=True), *FP32), EXPECTED["qwen3_asr"]["plain"])


def test_qwen_is_told_the_language(run, models):
    rows = run(models["qwen3_asr"], *FP32, "--language", "German")
    assert_as_expected(rows, EXPECTED["qwen3_asr"]["german"])
    assert {row["language"] for row in rows} == {"de"}


def test_qwen_takes_a_prompt_where_it_takes_hotwords(run, models):
    rows = run(models["qwen3_asr"], *FP32, "--prompt", EXPECTED["hotwords"])
    assert_as_expected(rows, EXPECTED["qwen3_asr"]["hotwords"])


@pytest.mark.parametrize(
    ("says", "text", "language", "flags"),
    [
        (["language Filipino", "<asr_text>", "Oo"], "Oo", "tl", []),
        (["language None", "<asr_text>"], "", None, ["no_speech"]),
        (["Hello"], "Hello", None, []),
    ],
)
def test_qwens_answer_is_split_into_a_language_and_a_text(run, sounds, tmp_path, says, text, language, flags):
    (row,) = run(write_qwen_asr(tmp_path / "m", says=[*says, "<|im_end|>"]), inputs=sounds[:1])
    assert (row["text"], row["language"], row["flags"], row["no_speech_prob"]) == (text, language, flags, None)


@pytest.mark.parametrize(
    ("name", "word", "text", "language"), [("Russian", "да", "да да да", "ru"), ("Chinese", "好", "好好好", "zh")]
)
def test_a_long_recordings_pieces_each_name_their_language_and_are_joined_as_their_script_is(
    run, long_sound, tmp_path, name, word, text, language
):
    model = write_qwen_asr(tmp_path / "m", says=[f"language {name}", "<asr_text>", word, "<|im_end|>"])
    (row,) = run(model, inputs=[long_sound])
    assert (row["text"], row["language"], row["duration"]) == (text, language, pytest.approx(60, abs=0.01))
    assert row["completion_tokens"] == 3 * 3


def test_audio8_hears_all_of_a_long_recording(run, models, long_sound):
    (row,) = run(models["arkasr"], inputs=[long_sound])
    words = EXPECTED["arkasr"]["plain"][2]["prompt_tokens"] - 25  # those beside two seconds of audio
    assert row["prompt_tokens"] - 3 * words == pytest.approx(60 * 12.5, abs=3)
    assert results([row]) == results(run(models["arkasr"], "--batch", 1, inputs=[long_sound]))


def test_audio8_says_that_a_language_is_only_a_label(headrace, models, sounds, scratch):
    flags = ["--model", models["arkasr"], "--language", "de", "--no-fallback", "--max-new-tokens", 2, "--json"]
    result = headrace("transcribe", *sounds[:2], *flags, env={"HEADRACE_CACHE": scratch / "cache"})
    assert result.stderr.count("cannot be told a language") == 1
    assert [row["language"] for row in result.summary["rows"]] == ["de", "de"]


@pytest.mark.parametrize(
    ("way_out", "retries", "flags"),
    [(["<|im_end|>"], False, ["looping"]), (["<|im_end|>"], True, []), ([], True, ["looping"])],
)
def test_a_loop_is_stopped_retried_and_flagged_if_it_persists(run, sounds, tmp_path, way_out, retries, flags):
    model = write_qwen_asr(tmp_path / "m", says=["la", "di", "la", *way_out])
    (row,) = run(model, inputs=sounds[:1], tokens=500, retries=retries)
    assert (row["text"][:2], row["flags"]) == ("la", flags)
    assert row["completion_tokens"] < 100


@each_family
def test_each_pair_of_precisions_gives_its_own_result(run, models, sounds, family):
    found = {}
    for pair in itertools.product(PRECISIONS, repeat=2):
        flags = ["--precision", pair[0], "--encoder-precision", pair[1]]
        found[pair] = run(models[family], *flags, inputs=sounds[2:3], tokens=1)[0]["avg_logprob"]
    # The checkpoint is stored as bf16, so that precision changes nothing in the tower.
    assert len({logprob for (_, encoder), logprob in found.items() if encoder != "bf16"}) == 12


@each_family
def test_a_quantised_tower_stays_near_the_exact_one(headrace, models, sounds, scratch, tmp_path, family):
    def rows(precision):
        tool = headrace.binary.parents[1] / "tests/stages"
        command = [tool, models[family], tmp_path, f"sound={sounds[3]}", f"precision={precision}", "tokens=1"]
        subprocess.run(command, env=os.environ | {"HEADRACE_CACHE": scratch / "cache"}, check=True)
        return np.load(tmp_path / "tower-0.npy")

    exact = rows("fp32")
    for precision, most in {"int8": 0.05, "int4": 0.3}.items():
        assert 0 < (rows(precision) - exact).std() / exact.std() < most, precision


@each_family
def test_results_do_not_depend_on_the_batch_or_the_threads(run, models, family):
    flags = ["--hotwords", EXPECTED["hotwords"]]
    alone = run(models[family], *flags, "--batch", 1, "--threads", 1)
    assert results(run(models[family], *flags, "--batch", 8, "--threads", 3)) == results(alone)


@each_family
def test_silence_is_flagged_whatever_the_hotwords(run, models, write_wav, tmp_path, family):
    (row,) = run(models[family], "--hotwords", "mill", inputs=[write_wav(tmp_path / "a.wav", seconds=30)])
    assert (row["text"], row["flags"]) == ("", ["no_speech"])


@each_family
def test_the_server_transcribes_and_says_once_that_the_family_is_unproven(headrace, models, sounds, scratch, family):
    flags = ["--model", models[family], *FP32, "--max-new-tokens", EXPECTED["new_tokens"]]
    twin = shutil.copytree(models[family], scratch / f"twin-{family}")
    with serving(headrace, *flags, "--model", twin, env={"HEADRACE_CACHE": scratch / "cache"}) as server:
        assert server.hear("a.wav", sounds[2].read_bytes()).json["text"] == EXPECTED[family]["plain"][2]["text"]
        assert (
            server.hear("a.wav", sounds[2].read_bytes(), response_format="srt")
            .json["error"]["message"]
            .startswith("this model gives no times. Ask for json or text")
        )
        server.process.terminate()
        assert server.process.stderr.read().count(f"The family {family} has been checked only on random weights") == 1


def test_a_family_that_ran_on_real_weights_says_nothing_of_it(transcribe, write_wav, tmp_path):
    assert "random weights" not in transcribe(write_wav(tmp_path / "a.wav")).stderr


@pytest.mark.parametrize(
    ("family", "flags", "message"),
    [
        ("qwen3_asr", ["--timestamps", "word"], "gives no times"),
        ("qwen3_asr", ["--task", "translate"], "cannot translate speech"),
        ("qwen3_asr", ["--language", "cy"], 'lacks the language "cy". It knows Chinese, English'),
        ("qwen3_asr", ["--hotwords", "水 " * 2000], "over half of this model's context"),
        ("arkasr", ["--task", "translate"], "cannot translate speech"),
        ("arkasr", ["--prompt", "Hello"], "takes no --prompt"),
        ("arkasr", ["--window-extra", "1"], "--window-extra is for Whisper"),
    ],
)
def test_a_flag_that_the_family_cannot_honour_is_refused(run, models, family, flags, message):
    assert message in run(models[family], *flags, status=2)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("qwen3_asr", {"without": ["thinker.audio_tower.conv2d2.bias"]}, "thinker.audio_tower.conv2d2.bias"),
        ("qwen3_asr", {"tower": TOWER | {"n_window": 100}}, "n_window: 100"),
        ("qwen3_asr", {"tower": TOWER | {"activation_function": "mish"}}, '"mish"'),
        ("qwen3_asr", {"tower": TOWER | {"num_mel_bins": 80}}, "feature_size: 128"),
        ("qwen3_asr", {"tower": TOWER | {"output_dim": 32}}, "output_dim"),
        ("arkasr", {"without": ["audio_projector.1.weight"]}, "lacks the tensor audio_projector.1.weight"),
        ("arkasr", {"adapter_type": "mlp"}, "adapter_type mlp"),
        ("arkasr", {"use_sliding_window": True}, "use_sliding_window"),
    ],
)
def test_a_checkpoint_that_we_cannot_run_is_refused_by_name(run, tmp_path, family, changes, message):
    assert message in run(WRITERS[family](tmp_path / "m", **changes), status=2)


@pytest.mark.parametrize("bundle", [".", "model_bundle"])
def test_audio8s_onnx_release_is_refused_with_the_checkpoint_to_use(run, tmp_path, bundle):
    (tmp_path / bundle / "weights").mkdir(parents=True)
    (tmp_path / bundle / "weights/audio_projector.npz").touch()
    assert "ONNX release. Give --model the maker's original checkpoint" in run(tmp_path, status=2)


@each_family
def test_bench_memory_takes_it_for_a_speech_model_of_the_family_given(headrace, models, sounds, scratch, family):
    config = shutil.copytree(models[family], scratch / f"renamed-{family}") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "mill"}))
    flags = ["--model", config.parent, "--family", family]
    flags += ["--precision", "int4", "--encoder-precision", "fp32", "--max-new-tokens", 2]
    (pair,) = headrace(
        "bench", "memory", sounds[0], *flags, "--json", env={"HEADRACE_CACHE": scratch / "cache"}
    ).summary
    assert (pair["selected_precision"], pair["selected_encoder_precision"]) == ("int4", "fp32")


def test_other_jobs_are_refused(headrace, models, examples):
    flags = ["--prompt", "{title}", "--model", models["arkasr"]]
    assert "headrace transcribe" in headrace("generate", examples / "products.csv", *flags, status=2).stderr
