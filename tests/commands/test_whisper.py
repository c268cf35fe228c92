"""whisper-tiny's real weights against Transformers, and its guards."""

import difflib
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXPECTED = json.loads((ROOT / "tests/expected/whisper_tiny.json").read_text(encoding="utf-8"))
RIVER, TRAIN, GERMAN, SPANISH = EXPECTED
EXACT = ("--precision", "fp32", "--no-fallback")


@pytest.fixture
def run(transcribe, read_rows, tmp_path):
    """Transcribes files, and returns their rows in the same order."""
    numbers = itertools.count()

    def run(files, *flags, **options):
        manifest = tmp_path / f"{next(numbers)}.jsonl"
        paths = [str(ROOT / file) for file in files]
        manifest.write_text("".join(json.dumps({"audio_filepath": path}) + "\n" for path in paths))
        transcribe(manifest, "-o", manifest.with_suffix(""), *flags, **options)
        rows = {row["id"]: row for row in read_rows(manifest.with_suffix(""))}
        return [rows[path] for path in paths]

    return run


def words_of(text):
    return re.findall(r"\w+", text.lower())


def test_languages_greedy_text_and_probabilities_equal_transformers(run):
    rows = run(EXPECTED, *EXACT)
    assert [(row["language"], row["text"]) for row in rows] == [(e["language"], e["greedy"]) for e in EXPECTED.values()]
    assert all(row["flags"] == [] for row in rows)
    # Transformers leaves a little probability to timestamps, which plain text does not allow here.
    for key in ("avg_logprob", "no_speech_prob"):
        assert [row[key] for row in rows] == pytest.approx([e[key] for e in EXPECTED.values()], rel=0.005)


@pytest.mark.parametrize("precision", ["bf16", "int4"])
def test_narrower_weights_still_hear_the_words(run, precision):
    [row] = run([RIVER], "--precision", precision, "--no-fallback")
    expected = words_of(EXPECTED[RIVER]["greedy"])
    assert difflib.SequenceMatcher(None, words_of(row["text"]), expected).ratio() >= 0.9


def test_beam_search_equals_transformers(run):
    assert [row["text"] for row in run(EXPECTED, *EXACT, "--beam", 5)] == [e["beam"] for e in EXPECTED.values()]


@pytest.mark.parametrize("flag", ["--prompt", "--hotwords"])
def test_earlier_text_steers_the_result_as_in_transformers(run, flag):
    rows = run([TRAIN, SPANISH], *EXACT, flag, "ALL IN CAPITALS, WITH NO STOPS")
    assert [row["text"] for row in rows] == [EXPECTED[clip]["prompted"] for clip in (TRAIN, SPANISH)]


def test_translation_equals_transformers(run):
    [row] = run([SPANISH], *EXACT, "--task", "translate", "--language", "Spanish")
    assert (row["language"], row["text"]) == ("es", EXPECTED[SPANISH]["translated"])


def test_segments_equal_transformers(run):
    for row, expected in zip(run(EXPECTED, *EXACT, "--timestamps", "segment"), EXPECTED.values(), strict=True):
        assert [[s["start"], s["end"], s["text"]] for s in row["segments"]] == expected["segments"]
        assert row["words"] is None


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_words_end_where_transformers_puts_them(run, precision):
    [row] = run([TRAIN], "--timestamps", "word", "--precision", precision)
    expected = [(text.strip().lower(), end) for text, end in EXPECTED[TRAIN]["token_ends"] if text != "."]
    assert [words_of(word["text"])[0] for word in row["words"]] == [text for text, _ in expected]
    # Transformers leaves out the rows at both ends.
    assert [word["end"] for word in row["words"][1:-1]] == pytest.approx([end for _, end in expected[1:-1]], abs=0.11)
    assert all(a["start"] <= a["end"] <= b["start"] for a, b in itertools.pairwise(row["words"]))


@pytest.mark.parametrize("isa", ["avx2", "avx512", "vnni", "amx"])
def test_int8_hears_the_same_words_under_each_cap_on_the_instruction_set(run, isa):
    [row] = run([TRAIN], env={"HEADRACE_ISA": isa})
    assert words_of(row["text"]) == words_of(EXPECTED[TRAIN]["greedy"])


@pytest.mark.parametrize("search", [("--timestamps", "word"), ("--beam", 3), ("--temperature", 0.9)])
def test_every_column_is_the_same_at_any_batch_and_thread_count(run, search):
    alone = run(EXPECTED, *search, "--batch", 1, "--threads", 1)
    assert run(reversed(EXPECTED), *search, "--batch", 8, "--threads", 3, "--workers", 2) == alone[::-1]


def test_the_seed_changes_what_is_sampled(run):
    first, second = (run([GERMAN], "--temperature", 1, "--seed", seed)[0]["text"] for seed in (1, 2))
    assert first != second


def test_the_token_limit_is_flagged(run):
    [row] = run([RIVER], *EXACT, "--max-new-tokens", 3)
    assert (row["text"], row["flags"], row["completion_tokens"]) == ("the river turns", ["truncated"], 3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--prompt", "word " * 300), "takes 223"),
        (("--max-new-tokens", 445), "at most 444"),
        (("--language", "Cantonese"), "no token"),
        (("--beam", 2, "--temperature", 0.5), "only one"),
    ],
)
def test_options_that_the_model_cannot_honour_are_refused(transcribe, tmp_path, flags, words):
    assert words in transcribe(ROOT / RIVER, "-o", tmp_path / "out", *flags, status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [(), ("--language", "en"), ("--hotwords", "headrace", "--timestamps", "word")])
def test_zeros_and_faint_noise_give_no_text(run, write_wav, tmp_path, flags):
    white = np.random.default_rng(1).standard_normal(480_000)
    spectrum = np.fft.rfft(white)
    pink, brown = (np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope) for slope in (0.5, 1))
    sounds = [level * noise / noise.std() for noise in (white, pink, brown) for level in (0, 1e-5, 1e-4, 1e-3, 1e-2)]
    files = [write_wav(tmp_path / f"{i}.wav", sound) for i, sound in enumerate(sounds)]
    assert [(row["text"], row["flags"]) for row in run(files, *flags)] == [("", ["no_speech"])] * len(files)


def test_quiet_speech_and_speech_in_noise_are_not_taken_for_silence(run, write_wav, read_samples, tmp_path):
    speech = read_samples(ROOT / RIVER)
    noisy = speech + speech.std() * np.random.default_rng(1).standard_normal(len(speech))
    for row in run([write_wav(tmp_path / "quiet.wav", speech / 300), write_wav(tmp_path / "noisy.wav", noisy / 20)]):
        assert "river" in words_of(row["text"])


def test_a_loop_is_stopped_early_and_flagged_and_its_neighbour_is_unchanged(run):
    endless = EXPECTED[GERMAN]["translated"]
    looping, neighbour = run([GERMAN, SPANISH], *EXACT, "--task", "translate")
    assert looping["flags"] == ["looping"]
    assert endless.startswith(looping["text"])
    assert len(looping["text"]) < len(endless) / 4
    assert (neighbour["text"], neighbour["flags"]) == (EXPECTED[SPANISH]["translated"], [])


def test_a_loop_is_retried_warmer(run):
    [row] = run([GERMAN], "--precision", "fp32", "--task", "translate")
    assert row["text"]
    assert row["text"].count("the next day") < 3
    assert row["flags"] == ([] if row["avg_logprob"] >= -1 else ["looping"])


@pytest.mark.parametrize("timestamps", ["none", "word"])
def test_a_long_recording_loses_no_sentence(run, write_wav, read_samples, clips, tmp_path, timestamps):
    sentences = [np.concatenate([read_samples(clip), np.zeros(8000)]) for clip in clips]
    once = np.concatenate([*sentences, np.zeros(16_000 * 11)])
    [row] = run([write_wav(tmp_path / "long.wav", np.tile(once, 4))], "--timestamps", timestamps)
    assert row["duration"] == pytest.approx(4 * len(once) / 16_000)
    assert [words_of(row["text"]).count(word) for word in ("library", "river", "train", "tomorrow")] == [4] * 4
    if timestamps == "word":
        ends = [word["end"] for word in row["words"] if words_of(word["text"]) == ["river"]]
        assert np.diff(ends) == pytest.approx([len(once) / 16_000] * 3, abs=0.2)


def test_ten_hours_take_about_the_memory_of_ten_minutes(transcribe, read_samples, write_wav, tmp_path):
    speech = write_wav(tmp_path / "speech.wav", read_samples(ROOT / RIVER)).read_bytes()
    peaks = []
    for seconds in (600, 36_000):
        # A sparse file, with speech at both ends.
        size = 32_000 * seconds
        with (tmp_path / "long.wav").open("wb") as file:
            file.write(b"RIFF" + (size + 36).to_bytes(4, "little") + speech[8:40] + size.to_bytes(4, "little"))
            file.write(speech[44:])
            file.seek(44 + size - len(speech[44:]))
            file.write(speech[44:])
        result = transcribe(tmp_path / "long.wav", "--json", "--batch", 1, "--threads", 1, "--language", "en").summary
        assert result["audio_seconds"] == seconds
        assert words_of(result["rows"][0]["text"]).count("river") == 2
        peaks.append(result["peak_rss_bytes"])
    assert peaks[1] < 1.25 * peaks[0]


@pytest.mark.parametrize("spelling", ["spanish", "<|es|>"])
def test_a_fine_tunes_own_language_is_used_and_a_setting_that_is_not_applied_is_named(
    headrace, tiny_folder, tmp_path, spelling
):
    for file in tiny_folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    path = tmp_path / "generation_config.json"
    settings = json.loads(path.read_text()) | {"language": spelling, "repetition_penalty": 1.2}
    path.unlink()
    path.write_text(json.dumps(settings))
    result = headrace("transcribe", ROOT / GERMAN, "--model", tmp_path, "--max-new-tokens", 4, "--json")
    assert json.loads(result.stdout)["rows"][0]["language"] == "es"
    assert "repetition_penalty to 1.2, which is not applied" in result.stderr
