"""Gemma 4 from text, stills, video and sound to text and scores, against Transformers."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from gemma_models import write_gemma
from serving import serving
from test_score import QUESTIONS, shares_of

from decoders import frames

EXPECTED = json.loads((Path(__file__).parents[1] / "expected/gemma.json").read_text())
CHATS = EXPECTED["chats"]
FP32 = ("--precision", "fp32")
WORDS = {"type": "text", "text": EXPECTED["question"]}
# Each has one thing switched off, which that chat is to notice.
CHANGED = {
    "unwindowed": ("history", {"text_config": {"sliding_window": 22}}),
    "uncapped": ("history", {"text_config": {"final_logit_softcapping": None}}),
    "all_turned": ("history", {"text_config": {"rope_parameters": {"full_attention": {"partial_rotary_factor": 1}}}}),
    "unturned_tower": ("image", {"vision_config": {"rope_parameters": {"rope_theta": 1e30}}}),
    "unclipped_tower": ("image", {"vision_config": {"use_clipped_linears": False}}),
    "unclipped_conformer": ("audio", {"audio_config": {"use_clipped_linears": False}}),
    "uncapped_conformer": ("audio", {"audio_config": {"attention_logit_cap": 1e4}}),
    "nearer_conformer": ("audio", {"audio_config": {"attention_context_left": 12, "attention_chunk_size": 11}}),
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"HEADRACE_CACHE": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gemma")
    script = ["\n", "<|channel>", "thought", "\n\n", "A", "<channel|>", "B", "<turn|>"]
    kinds = {"whole": {}, "alone": {"alone": True}, "reciting": {"alone": True, "script": script}}
    kinds |= {name: changes for name, (_, changes) in CHANGED.items()}
    return {name: write_gemma(folder / name, **changes) for name, changes in kinds.items()}


@pytest.fixture(scope="module")
def media(ffmpeg, examples, tmp_path_factory):
    """What Transformers was shown and played, in files that lose nothing."""
    folder = tmp_path_factory.mktemp("media")
    sliver = frames(1).reshape(-1, 3)[: np.prod(EXPECTED["sliver_shape"])].reshape(1, *EXPECTED["sliver_shape"], 3)
    files = {"audio": examples / "river.flac", "voiced": folder / "voiced.mkv"}
    for name, pictures in {
        "image.png": frames(1),
        "sliver.png": sliver,
        "video.mkv": frames(EXPECTED["frames"]),
    }.items():
        (folder / "rgb").write_bytes(pictures.tobytes())
        raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{pictures.shape[2]}x{pictures.shape[1]}"]
        ffmpeg(*raw, "-r", EXPECTED["frame_rate"], "-i", folder / "rgb", "-c:v", "png", folder / name)
        files[name[:-4]] = folder / name
    ffmpeg("-i", files["video"], "-i", files["audio"], "-c", "copy", files["voiced"])
    return files


@pytest.fixture(scope="module")
def server(headrace, models, cache):
    flags = ("--max-new-tokens", EXPECTED["new_tokens"], *(f"--model={folder}" for folder in models.values()))
    with serving(headrace, *FP32, *flags, env=cache) as running:
        yield running


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def part_of(kind, path, **more):
    if kind == "audio":
        return {"type": "input_audio", "input_audio": {"data": encoded(path), "format": path.suffix[1:]}}
    return {"type": f"{kind}_url", f"{kind}_url": {"url": f"data:;base64,{encoded(path)}", **more}}


def asking(*parts):
    return [{"role": "user", "content": [*parts, WORDS]}]


@pytest.fixture(scope="module")
def chat(server, models, media):
    def spelled(content):
        if isinstance(content, str):
            return content
        return [part_of(part["type"], media[part["type"]]) if len(part) == 1 else part for part in content]

    def ask(messages, name="whole", status=200, **more):
        body = {"model": str(models[name]), "messages": [m | {"content": spelled(m["content"])} for m in messages]}
        answer = server.post("/v1/chat/completions", body | {"logprobs": True, "top_logprobs": 2, **more})
        assert answer.status == status, answer.body
        if status != 200:
            return answer.json["error"]["message"]
        (choice,) = answer.json["choices"]
        return {
            "text": choice["message"]["content"],
            "reasoning": choice["message"].get("reasoning"),
            "prompt_tokens": answer.json["usage"]["prompt_tokens"],
            "flags": answer.json.get("flags", []),
            "logprobs": [[top["logprob"] for top in step["top_logprobs"]] for step in choice["logprobs"]["content"]],
        }

    return ask


@pytest.fixture
def job(headrace, models, read_rows, cache, tmp_path_factory):
    def run(command, *args, model=models["whole"], status=0):
        out = tmp_path_factory.mktemp("job") / "out"
        flags = [] if command == "score" else ["--max-new-tokens", EXPECTED["new_tokens"]]
        result = headrace(command, *args, "--model", model, "-o", out, *flags, env=cache, status=status)
        return result.stderr if status == 2 else read_rows(out)

    return run


@pytest.fixture
def table(tmp_path):
    def write(key, cells):
        lines = [json.dumps({"id": f"{at:03}", key: str(cell)}) + "\n" for at, cell in enumerate(cells)]
        (tmp_path / "in.jsonl").write_text("".join(lines))
        return tmp_path / "in.jsonl", "--id-column", "id"

    return write


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "questions.json").write_text(json.dumps(QUESTIONS))
    return "--questions", tmp_path / "questions.json"


def assert_same(found, expected):
    assert found["prompt_tokens"] == expected["prompt_tokens"]
    np.testing.assert_allclose(found["logprobs"], expected["logprobs"], atol=2e-4)
    assert found["text"].strip() == expected["text"].strip()


def told(row, column):
    return [row[column].strip(), row["prompt_tokens"]]


def expected(name):
    return told(EXPECTED[name], "text")


@pytest.mark.parametrize("name", CHATS)
def test_log_probabilities_equal_transformers(chat, name):
    assert_same(chat(CHATS[name]), EXPECTED[name])


@pytest.mark.parametrize("name", CHANGED)
def test_those_log_probabilities_depend_on_windows_caps_turns_and_bounds(chat, name):
    asked = CHANGED[name][0]
    assert chat(CHATS[asked], name)["logprobs"][0] != pytest.approx(EXPECTED[asked]["logprobs"][0], abs=1e-3)


def test_a_decoder_that_was_saved_alone_equals_transformers_and_takes_no_media(chat):
    assert_same(chat(CHATS["history"], "alone"), EXPECTED["alone"])
    assert "content[0] is audio, and this model reads only text" in chat(CHATS["audio"], "alone", status=400)


def test_a_sliver_and_a_still_of_low_detail_are_sized_as_in_transformers(chat, media):
    assert_same(chat(asking(part_of("image", media["sliver"]))), EXPECTED["sliver"])
    assert_same(chat(asking(part_of("image", media["image"], detail="low"))), EXPECTED["low"])


def test_sounds_that_end_at_the_edge_of_a_frame_or_a_token_equal_transformers(
    chat, media, read_samples, write_wav, tmp_path
):
    def answer(count):
        return chat(asking(part_of("audio", write_wav(tmp_path / "a.wav", river[16_000:][:count]))))

    river = read_samples(media["audio"])
    for count, blip in zip(EXPECTED["blip_samples"], EXPECTED["blips"], strict=True):
        assert_same(answer(count), blip)
    assert answer(0)["prompt_tokens"] == answer(160)["prompt_tokens"] == EXPECTED["blips"][0]["prompt_tokens"] - 1


def test_a_videos_sound_track_follows_its_frames_unless_it_is_turned_off(chat, media):
    messages = asking(part_of("video", media["voiced"]))
    heard, muted = chat(messages), chat(messages, mm_processor_kwargs={"use_audio_in_video": False})
    assert_same(heard, EXPECTED["voiced"])
    assert_same(muted, EXPECTED["video"])
    assert heard["flags"] == muted["flags"] == []


def test_a_long_sound_is_heard_to_its_end_and_one_past_the_limit_is_refused(chat, media, ffmpeg, tmp_path):
    def answer(*flags, **options):
        ffmpeg(*flags, tmp_path / "long.flac")
        url = f"data:audio/flac;base64,{encoded(tmp_path / 'long.flac')}"
        return chat(asking({"type": "audio_url", "audio_url": {"url": url}}), max_tokens=1, **options)

    looped = ("-stream_loop", 9, "-i", media["audio"], "-t", 32)
    whole, fading = answer(*looped), answer(*looped, "-af", "afade=t=out:st=31:d=0.5")
    without_sound = EXPECTED["blips"][0]["prompt_tokens"] - 3
    assert whole["prompt_tokens"] - without_sound == pytest.approx(32 * 25 + 2 * 2, abs=1)
    assert whole["logprobs"] != fading["logprobs"]
    assert "over 10 minutes" in answer("-f", "lavfi", "-i", "anullsrc=r=16000:cl=mono", "-t", 601, status=400)


def test_it_reasons_only_on_request_and_its_thought_comes_apart_from_its_answer(chat, job, models):
    assert_same(chat(CHATS["history"], chat_template_kwargs={"enable_thinking": True}), EXPECTED["thinking"])
    recited = chat(asking(), "reciting")
    assert (recited["reasoning"], recited["text"]) == ("A", "B")
    (row,) = job("generate", "--prompt", "Hi", "--think", "--beam", 2, model=models["reciting"])
    assert (row["reasoning"], row["text"]) == ("A", "B")


@pytest.mark.parametrize("beam", [1, 3])
def test_rows_of_different_lengths_in_one_batch_equal_transformers(job, table, beam):
    rows = job(
        "generate", *table("text", EXPECTED["texts"]), "--prompt", "{text}", *FP32, "--beam", beam, "--threads", 1
    )
    assert [row["text"] for row in rows] == EXPECTED[f"beam_{beam}"]


def test_silent_and_voiced_clips_are_captioned_in_one_batch(job, table, media):
    flags = (
        *table("video", [media["video"], media["voiced"], media["image"]]),
        "--prompt",
        EXPECTED["question"],
        *FP32,
    )
    assert [told(row, "caption") for row in job("caption", *flags)] == [*map(expected, ["video", "voiced", "image"])]
    assert told(job("caption", *flags, "--no-sound")[1], "caption") == expected("video")


def test_a_segment_hears_its_own_stretch_and_one_past_the_sounds_end_is_no_fault(job, ffmpeg, media, tmp_path):
    ffmpeg(
        "-i", media["video"], "-t", 1.5, "-i", media["audio"], "-c:v", "copy", "-c:a", "flac", tmp_path / "short.mkv"
    )
    flags = ("--segment-seconds", 2, "--max-frames", 1)
    short, silent, voiced = (
        job("caption", clip, *flags)[0] for clip in (tmp_path / "short.mkv", media["video"], media["voiced"])
    )
    assert "damaged_input" not in short["flags"]
    assert short["prompt_tokens"] - silent["prompt_tokens"] == pytest.approx(1.5 * 25 + 2, abs=1)
    assert voiced["prompt_tokens"] - silent["prompt_tokens"] == pytest.approx(3.6 * 25 + 2 * 2, abs=1.5)


def test_a_column_of_recordings_is_asked_about_and_a_bad_one_fails_alone(job, table, media):
    column = (*table("sound", [media["audio"], media["video"]]), "--audio-column", "sound")
    heard, mute = job("generate", *column, "--prompt", EXPECTED["question"], *FP32, status=3)
    assert told(heard, "text") == expected("audio")
    assert "no sound track" in mute["error"]


@pytest.mark.parametrize("language", ["auto", "de"])
def test_a_transcript_equals_transformers_from_the_command_and_the_server(job, server, models, media, language):
    text, tokens = expected(f"transcript_{language}")
    (row,) = job("transcribe", media["audio"], *FP32, "--language", language)
    assert (row["text"].split(), row["prompt_tokens"]) == (text.split(), tokens)
    served = server.hear("a.flac", media["audio"].read_bytes(), model=str(models["whole"]), language=language)
    assert served.json["text"] == row["text"]


def test_hotwords_are_favoured_in_a_transcript(job, media):
    assert "Yes" not in EXPECTED["transcript_auto"]["text"]
    assert "Yes" in job("transcribe", media["audio"], *FP32, "--hotwords", "Yes")[0]["text"]


@pytest.mark.parametrize(
    ("clip", "method"), [("video", "letters"), ("video", "words"), ("voiced", "values"), ("voiced", "words")]
)
def test_a_shared_pass_gives_the_probabilities_of_separate_requests(job, media, questions, clip, method):
    (together,), (apart,) = (
        job("score", media[clip], *questions, "--method", method, *FP32, *more) for more in ([], ["--separate"])
    )
    assert shares_of(together) == pytest.approx(shares_of(apart), abs=1e-4)
    for name in ("pet", "size", "wet"):
        assert together[name]["diagnostics"]["logits"] == pytest.approx(apart[name]["diagnostics"]["logits"], abs=1e-4)


def test_recordings_are_scored_alike_as_rows_in_a_request_and_through_a_server(
    headrace, job, server, models, media, questions, cache, tmp_path
):
    (row,) = job("score", media["audio"], "--audio", *questions, *FP32)
    (tmp_path / "request.json").write_text(
        json.dumps({"state": {"audio": [str(media["audio"])]}, "questions": QUESTIONS})
    )
    asked = headrace("score", "--request", tmp_path / "request.json", "--model", models["whole"], *FP32, env=cache)
    (remote,) = job("score", media["audio"], "--audio", *questions, "--endpoint", f"{server.url}/v1")
    assert shares_of(asked.summary["answers"]) == pytest.approx(shares_of(row), abs=1e-6)
    assert shares_of(remote) == pytest.approx(shares_of(row), abs=1e-6)
    assert shares_of(job("score", media["video"], *questions, *FP32)[0]) != pytest.approx(shares_of(row), abs=1e-3)


def test_sound_reaches_a_server_that_hears_however_the_video_goes(job, table, server, media):
    remote = ("--endpoint", f"{server.url}/v1", "--prompt", EXPECTED["question"])
    assert server.request("/v1/models").json["data"][0]["input_modalities"] == ["text", "image", "video", "audio"]
    (heard,) = job("generate", *table("sound", [media["audio"]]), "--audio-column", "sound", *remote)
    assert told(heard, "text") == expected("audio")
    assert told(job("caption", media["voiced"], *remote)[0], "caption") == expected("voiced")
    silent, voiced = job("caption", *table("video", [media["video"], media["voiced"]]), *remote, "--media", "frames")
    assert voiced["prompt_tokens"] - silent["prompt_tokens"] == expected("voiced")[1] - expected("video")[1]


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_each_precision_stays_near_fp32_and_is_the_same_at_any_batch_and_thread_count(
    job, table, media, questions, precision
):
    def logits(precision, *flags):
        rows = job("score", *clips, *questions, "--max-frames", 2, "--no-tiles", "--precision", precision, *flags)
        return np.array([[*row[name]["diagnostics"]["logits"].values()] for row in rows for name in ("pet", "size")])

    clips = table("video", [media["voiced"], media["image"], media["video"]])
    alone = logits(precision, "--batch", 1, "--threads", 1)
    assert logits(precision, "--batch", 7, "--threads", 3).tolist() == alone.tolist()
    assert 0 < np.abs(alone / logits("fp32") - 1).mean() < {"bf16": 0.005, "int8": 0.02, "int4": 0.1}[precision]


LAYER = "model.vision_tower.encoder.layers.1.mlp"


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"tensors": {"model.language_model.embed_tokens_per_layer.weight": None}}, "embed_tokens_per_layer"),
        ({"tensors": {"model.audio_tower.layers.1.self_attn.post.input_max": None}}, "post.input_max"),
        ({"tensors": {f"{LAYER}.up_proj.output_max": 9.0}}, "up_proj clamps to other bounds"),
        ({"tensors": {f"{LAYER}.down_proj.input_min": np.nan}}, "down_proj.input_min is not a number"),
        ({"text_config": {"enable_moe_block": True}}, "enable_moe_block"),
        ({"text_config": {"attention_k_eq_v": True}}, "attention_k_eq_v"),
        ({"text_config": {"use_bidirectional_attention": "vision"}}, "use_bidirectional_attention"),
        ({"text_config": {"num_kv_shared_layers": 7}}, "num_kv_shared_layers"),
        ({"text_config": {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}}, "yarn"),
        ({"vision_config": {"standardize": True}}, "standardize"),
        ({"audio_config": {"attention_context_right": 2}}, "attention_context_right"),
        ({"audio_config": {"gradient_clipping": 10}}, "gradient_clipping"),
        ({"processor": {"feature_extractor": {"preemphasis": 0.97}}}, "preemphasis"),
        ({"processor": {"video_processor": {"image_mean": [0.5] * 3}}}, "image_mean"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(job, tmp_path, fault, named):
    assert named in job("generate", "--prompt", "Hi", model=write_gemma(tmp_path / "model", **fault), status=2)


def test_what_a_model_cannot_take_is_refused_before_any_work(headrace, job, table, media, questions, tiny_smolvlm):
    assert "a model that takes audio" in job(
        "score", media["audio"], "--audio", *questions, model=tiny_smolvlm, status=2
    )
    column = (*table("sound", [media["audio"]]), "--audio-column", "sound", "--prompt", "Hi")
    assert "a model that takes audio" in job("generate", *column, model=tiny_smolvlm, status=2)
    for call in (["generate", *column], ["score", media["audio"], "--audio", *questions]):
        assert "a model that takes audio" in headrace(*call, env={"HF_HUB_OFFLINE": "1"}, status=2).stderr
    assert "--image-column" in job("generate", *column, "--image-column", "sound", status=2)
    for flags, named in [(["--timestamps", "word"], "no times"), (["--task", "translate"], "translates speech only")]:
        assert named in job("transcribe", media["audio"], *flags, status=2)
