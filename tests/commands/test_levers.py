"""The flags that trade quality for speed."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXPECTED = json.loads((ROOT / "tests/expected/levers.json").read_text(encoding="utf-8"))
FULL = json.loads((ROOT / "tests/expected/whisper_tiny.json").read_text(encoding="utf-8"))
CLIPS = list(EXPECTED["fitted"])
TWELVE_SECONDS = ("--window-extra", 0, "--window-min", 12)


@pytest.fixture
def hear(transcribe):
    def run(*flags):
        return transcribe(*CLIPS, "--precision", "fp32", "--no-fallback", "--json", *flags, cwd=ROOT).summary

    return run


def assert_rows_equal(rows, expected):
    assert [row["text"] for row in rows] == [expected[clip]["text"] for clip in CLIPS]
    logprobs = [expected[clip]["avg_logprob"] for clip in CLIPS]
    assert [row["avg_logprob"] for row in rows] == pytest.approx(logprobs, rel=0.01)


def test_a_fitted_window_equals_transformers_with_a_shorter_encoder(hear):
    summary = hear(*TWELVE_SECONDS)
    assert_rows_equal(summary["rows"], EXPECTED["fitted"])
    assert summary["windows_retried"] == 0


def test_a_doubted_window_is_made_again_in_full(hear):
    summary = hear(*TWELVE_SECONDS, "--window-doubt", 0, "--threads", 1)
    assert_rows_equal(summary["rows"], {clip: FULL[clip] | {"text": FULL[clip]["greedy"]} for clip in CLIPS})
    assert summary["windows_retried"] == len(CLIPS)


def test_windows_of_different_lengths_share_a_batch_and_its_memory(hear):
    flags = ("--window-extra", 6, "--timestamps", "word", "--precision", "int8", "--threads", 1)
    together = hear(*flags, "--batch", 2)["rows"]
    assert together == hear(*flags, "--batch", 1)["rows"]
    assert all(0 < row["words"][-1]["end"] <= row["duration"] for row in together)


def test_a_cut_vocabulary_equals_transformers_with_the_rest_suppressed(hear):
    rows = hear("--vocabulary", 4000)["rows"]
    assert_rows_equal(rows, EXPECTED["cut"])
    assert [row["text"] for row in rows] != [FULL[clip]["greedy"] for clip in CLIPS]


def test_a_decoder_with_penalties_and_beams_writes_from_a_cut_vocabulary(headrace, tiny_llama):
    def generate(*flags):
        call = ("--prompt", "the other thing", "--model", tiny_llama, "--max-new-tokens", 30, "--ignore-end")
        return headrace("generate", *call, "--repetition-penalty", 1.3, "--beam", 2, *flags).stdout

    assert generate("--vocabulary", 1_000_000) == generate() != generate("--vocabulary", 256)


def test_a_translation_that_needs_only_common_tokens_is_unchanged(headrace):
    call = ("translate", "--model", "google-t5/t5-small", "--from", "en", "--to", "de", "--precision", "fp32")
    assert headrace(*call, "--text", "How old are you?", "--vocabulary", 8000).stdout == "Wie alt sind Sie?\n"
    assert "wunderbar" not in headrace(*call, "--text", "The house is wonderful.", "--vocabulary", 300).stdout


def test_similar_frames_are_left_out_but_a_small_change_is_shown(headrace, tiny_smolvlm, ffmpeg, tmp_path):
    box = "drawbox=x=200:y=100:w=16:h=16:color=white:t=fill:enable='gte(t,0.95)',noise=alls=6:allf=t"
    ffmpeg("-f", "lavfi", "-i", "color=navy:320x240:r=10:d=2", "-vf", box, "-c:v", "ffv1", tmp_path / "a.mkv")
    call = ("caption", tmp_path / "a.mkv", "--model", tiny_smolvlm, "--max-new-tokens", 1, "--fps", 10, "--json")
    assert headrace(*call, "--skip-similar", 0.05).summary["rows"][0]["frame_times"] == pytest.approx([0, 1])


def test_a_folder_remembers_its_levers(transcribe, write_wav, tmp_path):
    call = (write_wav(tmp_path / "a.wav"), "-o", tmp_path / "out")
    transcribe(*call)
    message = transcribe(*call, "--window-extra", 3, "--vocabulary", 9000, status=2).stderr
    assert "window_extra was not set" in message
    assert "vocabulary was not set" in message


def test_a_lever_that_would_do_nothing_is_refused(transcribe, headrace):
    assert "need --window-extra" in transcribe("a.wav", "--window-min", 10, status=2).stderr
    assert "no flag --vocabulary" in headrace("score", "a.mp4", "--vocabulary", 1000, status=2).stderr
