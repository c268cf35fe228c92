"""Qwen3.5 and Qwen3-VL from text, stills and video to text and scores, against Transformers."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from qwen_models import CONFIGS, MARLIN, write_qwen
from serving import serving
from test_score import QUESTIONS, shares_of

from decoders import frames

EXPECTED = json.loads((Path(__file__).parents[1] / "expected/qwen.json").read_text())
FP32 = ("--precision", "fp32")
SEEING = ["qwen3_5", "qwen3_vl"]
TEXT_ONLY = {"mrope_section": [16, 0, 0]}
# Each has one thing switched off.
CHANGED = {
    "flat_3_5": ("qwen3_5", {"text_config": {"rope_parameters": TEXT_ONLY}}),
    "flat_vl": ("qwen3_vl", {"text_config": {"rope_scaling": TEXT_ONLY}}),
    "shallow": ("qwen3_vl", {"vision_config": {"deepstack_visual_indexes": [0]}}),
    "unturned": ("qwen3_5", {"vision_config": {"rope_parameters": {"rope_theta": 1e30}}}),
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"HEADRACE_CACHE": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    kinds = {family: (family, {}) for family in CONFIGS} | CHANGED
    return {name: write_qwen(folder / name, family, **changes) for name, (family, changes) in kinds.items()}


@pytest.fixture(scope="module")
def media(ffmpeg, examples, tmp_path_factory):
    """The pictures that Transformers was shown, in files that lose nothing."""
    folder = tmp_path_factory.mktemp("media")
    files = {"image": folder / "still.png", "video": folder / "film.mkv", "large": folder / "large.mkv"}
    for name, path in files.items():
        zoom = EXPECTED["zoom"] if name == "large" else 1
        pictures = frames(1 if name == "image" else EXPECTED["frames"]).repeat(zoom, 1).repeat(zoom, 2)
        (folder / "rgb").write_bytes(pictures.tobytes())
        raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{pictures.shape[2]}x{pictures.shape[1]}"]
        ffmpeg(*raw, "-r", EXPECTED["frame_rate"], "-i", folder / "rgb", "-c:v", "png", path)
    ffmpeg("-i", files["video"], "-t", 3, "-i", examples / "river.flac", "-c:v", "copy", folder / "voiced.mkv")
    return files | {"voiced": folder / "voiced.mkv"}


@pytest.fixture(scope="module")
def chat(headrace, models, media, cache):
    def spelled(part):
        if (kind := part["type"]) == "text":
            return part
        url = f"data:{kind}/{media[kind].suffix[1:]};base64,{base64.b64encode(media[kind].read_bytes()).decode()}"
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}

    def ask(name, messages, **more):
        messages = [
            m if isinstance(m["content"], str) else m | {"content": [*map(spelled, m["content"])]} for m in messages
        ]
        body = {"model": str(models[name]), "messages": messages, "max_tokens": EXPECTED["new_tokens"], **more}
        body |= {"temperature": 0, "logprobs": True, "top_logprobs": 2}
        answer = server.request("/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
        assert answer.status == 200, answer.body
        (choice,), usage = answer.json["choices"], answer.json["usage"]
        return {
            "text": choice["message"]["content"],
            "reasoning": choice["message"].get("reasoning"),
            "prompt_tokens": usage["prompt_tokens"],
            "cached": usage["prompt_tokens_details"]["cached_tokens"],
            "logprobs": [
                [other["logprob"] for other in step["top_logprobs"]] for step in choice["logprobs"]["content"]
            ],
        }

    with serving(headrace, *FP32, *(f"--model={folder}" for folder in models.values()), env=cache) as server:
        yield ask


@pytest.fixture
def job(headrace, read_rows, cache, tmp_path_factory):
    def run(*args, env=None, status=0):
        out = tmp_path_factory.mktemp("job") / "out"
        flags = ["-o", out, "--max-new-tokens", EXPECTED["new_tokens"]]
        result = headrace(*args, *flags, env=cache | (env or {}), status=status)
        return result.stderr if status == 2 else read_rows(out)

    return run


@pytest.fixture
def generate(job, tmp_path):
    def run(model, *flags, texts=EXPECTED["texts"], **options):
        rows = [{"id": f"{at:03}", "text": text} for at, text in enumerate(texts)]
        (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        table = [tmp_path / "in.jsonl", "--id-column", "id", "--prompt", "{text}"]
        return job("generate", *table, "--model", model, *flags, **options)

    return run


@pytest.fixture
def caption(job):
    def run(model, path, *flags, **options):
        (row,) = job("caption", path, "--model", model, *FP32, "--prompt", EXPECTED["question"], *flags, **options)
        return [row["caption"], row["prompt_tokens"]]

    return run


def assert_same(found, expected, reasons=False):
    assert found["prompt_tokens"] == expected["prompt_tokens"]
    np.testing.assert_allclose(found["logprobs"], expected["logprobs"], atol=2e-4)
    assert found["reasoning" if reasons else "text"].strip() == expected["text"].strip()


@pytest.mark.parametrize("family", SEEING)
@pytest.mark.parametrize("name", EXPECTED["chats"])
def test_log_probabilities_equal_transformers(chat, family, name):
    assert_same(chat(family, EXPECTED["chats"][name]), EXPECTED[family][name])


@pytest.mark.parametrize("name", CHANGED)
def test_those_log_probabilities_depend_on_the_grids_positions_and_on_deepstack(chat, name):
    found, expected = chat(name, EXPECTED["chats"]["video"]), EXPECTED[CHANGED[name][0]]["video"]
    assert found["logprobs"][0] != pytest.approx(expected["logprobs"][0], abs=2e-3)


def test_a_model_reasons_as_its_template_has_it_unless_it_is_told(chat):
    history = EXPECTED["chats"]["history"]
    assert_same(chat("qwen3_5_text", history), EXPECTED["qwen3_5_text"]["history"], reasons=True)
    for family, told in [("qwen3_5", True), ("qwen3_5_text", False)]:
        found = chat(family, history, chat_template_kwargs={"enable_thinking": told})
        assert_same(found, EXPECTED[family]["switched"], reasons=told)


def test_think_asks_for_reasoning(generate, models):
    assert generate(models["qwen3_5"], "--think", texts=["Hi"])[0]["reasoning"]
    assert "cannot go with --think" in generate(models["qwen3_5"], "--think", "--no-think", status=2)


def test_think_is_refused_where_the_template_has_no_reasoning_but_a_request_may_ask(generate, job, chat, models, media):
    assert "Leave out --think" in generate(models["qwen3_vl"], "--think", status=2)
    assert "Leave out --think" in job("caption", media["image"], "--model", models["qwen3_vl"], "--think", status=2)
    found = chat("qwen3_vl", EXPECTED["chats"]["history"], chat_template_kwargs={"enable_thinking": True})
    assert_same(found, EXPECTED["qwen3_vl"]["history"])


@pytest.mark.parametrize(("changes", "text", "reasoning"), [(MARLIN, "A", None), ({}, "", "A")])
def test_only_marlins_unclosed_tag_starts_an_answer(generate, tmp_path, changes, text, reasoning):
    model = write_qwen(tmp_path / "model", "qwen3_5", says=["<think>", "Ċ", "A", "<|im_end|>"], **changes)
    (row,) = generate(model, texts=["Hi"])
    assert (row["text"], row["reasoning"], row["flags"]) == (text, reasoning, [])


def test_without_a_generation_config_the_text_configs_end_token_counts(generate, tmp_path):
    end = {"eos_token_id": ord("B") - ord("!")}  # byte-level BPE's ids start at that character
    model = write_qwen(tmp_path / "model", "qwen3_5", says=["A", "B", "C", "<|im_end|>"], text_config=end)
    assert generate(model, texts=["Hi"])[0]["text"] == "ABC"
    (model / "generation_config.json").unlink()
    assert generate(model, texts=["Hi"])[0]["text"] == "A"


def test_marlin_in_any_folder_gets_its_own_prompt_and_resumes(headrace, read_rows, media, cache, tmp_path):
    model = write_qwen(tmp_path / "model", "qwen3_5", **MARLIN)
    args = ["caption", media["video"], "--model", model, "--max-new-tokens", 1, "-o"]
    for _ in range(2):
        headrace(*args, tmp_path / "own", env=cache)
    prompt = json.loads((tmp_path / "own/__headrace/job.json").read_text())["settings"]["prompt"]
    assert "time-ranged events" in prompt
    headrace(*args, tmp_path / "given", "--prompt", prompt, env=cache)
    (own,), (given,) = read_rows(tmp_path / "own"), read_rows(tmp_path / "given")
    assert own["prompt_tokens"] == given["prompt_tokens"]


@pytest.mark.parametrize("repeats", [2, 3])
def test_a_fine_tune_with_repeated_prefixes_is_the_same_model(caption, media, tmp_path, repeats):
    renamed = [("language_model.", "language_model." * repeats), ("visual.", "language_model.visual.")]
    expected = EXPECTED["qwen3_5"]["video"]
    found = caption(write_qwen(tmp_path / "model", "qwen3_5", renamed=renamed), media["video"])
    assert found == [expected["text"].strip(), expected["prompt_tokens"]]


def test_a_large_photo_is_mentioned_once_and_is_small_without_tiles(headrace, ffmpeg, models, cache, tmp_path):
    photos = [tmp_path / "a.jpg", tmp_path / "b.jpg"]
    for photo in photos:
        ffmpeg("-f", "lavfi", "-i", "color=size=2080x2080", "-frames:v", 1, photo)
    args = ["caption", *photos, "--model", models["qwen3_5"], "--max-new-tokens", 1, "--json"]
    assert headrace(*args, env=cache, status=3).stderr.count("slow on a CPU. --max-pixels") == 1  # past the context
    untiled, limited = (headrace(*args, *flags, env=cache) for flags in (["--no-tiles"], ["--max-pixels", 512 * 512]))
    assert untiled.summary["prompt_tokens"] == limited.summary["prompt_tokens"] > 2 * 256
    assert "slow on a CPU" not in untiled.stderr


def test_another_question_about_a_film_takes_up_its_state_and_gets_the_same_bits(chat):
    def ask(question, **more):
        parts = [{"type": "image"}, {"type": "video"}, {"type": "text", "text": question}]
        return chat("qwen3_5", [{"role": "user", "content": parts}], **more)

    ask("Who?")
    resumed, afresh = ask("Where is the mill?"), ask("Where is the mill?", cache_prompt=False)
    assert resumed.pop("cached") > 300
    assert afresh.pop("cached") == 0
    assert resumed == afresh


@pytest.mark.parametrize("family", SEEING)
@pytest.mark.parametrize("beam", [1, 3])
def test_rows_of_different_lengths_in_one_batch_equal_transformers(generate, models, family, beam):
    rows = generate(models[family], *FP32, "--beam", beam, "--threads", 1)
    assert [row["text"] for row in rows] == EXPECTED[family][f"beam_{beam}"]


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_rows_with_one_long_start_are_the_same_at_any_batch_and_thread_count(generate, models, precision):
    def texts(*flags):
        shared = [EXPECTED["texts"][-1][: 400 - 37 * (n % 3)] + " mill" * n + str(n) for n in range(9)]
        return [row["text"] for row in generate(models["qwen3_5"], "--precision", precision, *flags, texts=shared)]

    alone = texts("--batch", 1, "--threads", 1)
    assert len(set(alone)) > 4
    assert texts("--batch", 7, "--threads", 3) == alone


def test_max_pixels_limits_stills_and_frames(caption, job, models, media, tiny_smolvlm):
    flags = ("--max-pixels", EXPECTED["max_pixels"])
    assert caption(models["qwen3_5"], media["image"], *flags) == EXPECTED["qwen3_5"]["small_image"]
    assert caption(models["qwen3_5"], media["large"], *flags) == EXPECTED["qwen3_5"]["small_video"]
    assert "--max-pixels" in job("caption", media["image"], "--model", tiny_smolvlm, *flags, status=2)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("marlin", MARLIN),
        ("capped", {"video": {"cap_pixels_per_frame": True, "max_video_tokens": 30,
                              "size": {"shortest_edge": 4096, "longest_edge": 25_165_824}}}),
    ],
)  # fmt: skip
def test_a_checkpoints_own_limit_for_frames_is_kept(caption, media, tmp_path, name, changes):
    assert caption(write_qwen(tmp_path / "model", "qwen3_5", **changes), media["large"]) == EXPECTED["qwen3_5"][name]


def test_one_frame_is_padded_and_a_sliver_fails_alone(job, ffmpeg, models, media, tmp_path):
    ffmpeg("-i", media["video"], "-frames:v", 1, "-c", "copy", tmp_path / "one.mkv")
    ffmpeg("-i", media["image"], "-vf", "scale=402:2", tmp_path / "sliver.png")
    one, sliver = job("caption", tmp_path, "--model", models["qwen3_vl"], status=3)
    assert (one["error"], one["frame_times"]) == (None, [0])
    assert "402 by 2" in sliver["error"]


@pytest.mark.parametrize(
    ("family", "clip", "method"),
    [
        ("qwen3_5", "video", "letters"),
        ("qwen3_5", "video", "words"),
        ("qwen3_5", "voiced", "values"),
        ("qwen3_vl", "video", "words"),
    ],
)
def test_a_shared_pass_gives_the_probabilities_of_separate_requests(
    headrace, models, media, cache, tmp_path, family, clip, method
):
    (tmp_path / "questions.json").write_text(json.dumps(QUESTIONS))
    flags = (media[clip], "--model", models[family], "--questions", tmp_path / "questions.json", "--method", method)
    together, apart = (headrace("score", *flags, *FP32, *more, env=cache).summary for more in ((), ("--separate",)))
    assert shares_of(together["answers"]) == pytest.approx(shares_of(apart["answers"]), abs=1e-4)
    for name in ("pet", "size", "wet"):
        logits = [reply["answers"][name]["diagnostics"]["logits"] for reply in (together, apart)]
        assert logits[0] == pytest.approx(logits[1], abs=1e-4)


@pytest.mark.parametrize(
    ("family", "fault", "named"),
    [
        ("qwen3_5", {"without": ["model.language_model.layers.2.linear_attn.A_log"]}, "layers.2.linear_attn.A_log"),
        ("qwen3_vl", {"without": ["model.visual.deepstack_merger_list.1.norm.bias"]}, "merger_list.1.norm.bias"),
        ("qwen3_5", {"text_config": {"rope_parameters": {"rope_type": "yarn"}}}, "yarn"),
        ("qwen3_5", {"text_config": {"layer_types": ["sliding_attention"] * 5}}, "sliding_attention"),
        ("qwen3_5", {"text_config": {"attn_output_gate": False}}, "attn_output_gate"),
        ("qwen3_5", {"text_config": {"hidden_act": "gelu"}}, "hidden_act"),
        ("qwen3_5", {"model_type": "qwen3_5_moe"}, "qwen3_5_moe"),
        ("qwen3_vl", {"text_config": {"rope_scaling": {"mrope_interleaved": False}}}, "mrope_interleaved"),
        ("qwen3_vl", {"vision_config": {"deepstack_visual_indexes": [1, 3]}}, "deepstack_visual_indexes"),
        ("qwen3_vl", {"video": {"resample": 2}}, "resample"),
        ("qwen3_5", {"video": {"merge_size": 1}}, "merge_size"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(generate, tmp_path, family, fault, named):
    assert named in generate(write_qwen(tmp_path / "model", family, **fault), status=2)


def test_its_tokenizer_is_not_guessed_from_the_older_files(generate, tmp_path):
    model = write_qwen(tmp_path / "model", "qwen3_5")
    (model / "tokenizer.json").unlink()
    (model / "vocab.json").write_text('{"a": 0}')
    (model / "merges.txt").touch()
    (model / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen3_5Tokenizer"}')
    assert "Qwen3_5Tokenizer with no tokenizer.json" in generate(model, status=2)


def test_media_that_a_model_cannot_take_is_refused(job, models, media, examples):
    assert "cannot see" in job("caption", media["video"], "--model", models["qwen3_5_text"], status=2)
    assert "not speech" in job("transcribe", examples / "river.flac", "--model", models["qwen3_5"], status=2)
