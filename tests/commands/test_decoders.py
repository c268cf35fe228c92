"""The decoder families from text, stills and video to text, against Transformers."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from serving import serving
from test_download import NAME, Hub

from decoders import CONFIGS, frames, write_decoder

EXPECTED = json.loads((Path(__file__).parents[1] / "expected/decoders.json").read_text())
FP32 = ("--precision", "fp32")
each_family = pytest.mark.parametrize("family", CONFIGS)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"HEADRACE_CACHE": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="module")
def models(tiny_llama, tiny_qwen2, tiny_qwen3, tiny_smolvlm):
    return {"llama": tiny_llama, "qwen2": tiny_qwen2, "qwen3": tiny_qwen3, "smolvlm": tiny_smolvlm}


@pytest.fixture(scope="module")
def media(ffmpeg, tmp_path_factory):
    """The pictures that Transformers was shown, in files that lose nothing."""
    folder = tmp_path_factory.mktemp("media")
    pictures = frames(EXPECTED["frames"])
    (folder / "rgb").write_bytes(pictures.tobytes())
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{pictures.shape[2]}x{pictures.shape[1]}"]
    raw += ["-r", EXPECTED["frame_rate"], "-i", folder / "rgb"]
    ffmpeg(*raw, "-frames:v", 1, folder / "still.png")
    ffmpeg(*raw, "-c:v", "ffv1", "-pix_fmt", "bgr0", folder / "film.mkv")
    return {"image": folder / "still.png", "video": folder / "film.mkv"}


@pytest.fixture
def job(headrace, read_rows, cache, tmp_path_factory):
    def run(*args, env=None, status=0):
        out = tmp_path_factory.mktemp("job") / "out"
        flags = ["-o", out, "--max-new-tokens", EXPECTED["new_tokens"]]
        result = headrace(*args, *flags, env=cache | (env or {}), status=status)
        return result.stderr if status else read_rows(out)

    return run


@pytest.fixture
def generate(job, tmp_path):
    def run(model, *flags, texts=EXPECTED["texts"], more=None, **options):
        rows = [{"id": f"{at:03}", "text": text, **(more or {})} for at, text in enumerate(texts)]
        (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        table = [tmp_path / "in.jsonl", "--id-column", "id", "--prompt", "{text}"]
        return job("generate", *table, "--model", model, *flags, **options)

    return run


@pytest.fixture(scope="module")
def assert_chat(headrace, models, cache):
    def check(family, messages, expected):
        body = {"model": str(models[family]), "messages": messages, "max_tokens": EXPECTED["new_tokens"]}
        body |= {"temperature": 0, "logprobs": True, "top_logprobs": 3}
        answer = server.request("/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
        assert answer.status == 200, answer.body
        (choice,) = answer.json["choices"]
        assert answer.json["usage"]["prompt_tokens"] == expected["prompt_tokens"]
        found = [[other["logprob"] for other in token["top_logprobs"]] for token in choice["logprobs"]["content"]]
        np.testing.assert_allclose(found, expected["logprobs"], atol=2e-4)
        assert choice["message"]["content"] == expected["text"]

    with serving(headrace, *FP32, *(f"--model={folder}" for folder in models.values()), env=cache) as server:
        yield check


def texts_of(rows):
    return [row["text"] for row in rows]


@each_family
@pytest.mark.parametrize("beam", [1, 3])
def test_answers_equal_transformers(generate, models, tmp_path, family, beam):
    model = shutil.copytree(models[family], tmp_path / "model")
    settings = json.loads((model / "generation_config.json").read_text()) | {"eos_token_id": EXPECTED[family]["ends"]}
    (model / "generation_config.json").write_text(json.dumps(settings))
    rows = generate(model, *FP32, "--system", EXPECTED["system"], "--beam", beam)
    assert texts_of(rows) == EXPECTED[family][f"beam_{beam}"]


@each_family
def test_a_raw_text_is_continued_as_by_transformers(generate, models, family):
    assert texts_of(generate(models[family], *FP32, "--raw")) == EXPECTED[family]["raw"]


@each_family
def test_log_probabilities_after_earlier_turns_equal_transformers(assert_chat, family):
    assert_chat(family, EXPECTED["history"], EXPECTED[family]["history"])


@pytest.mark.parametrize("kind", ["image", "video"])
def test_log_probabilities_about_a_file_equal_transformers(assert_chat, media, kind):
    url = f"data:{kind}/{media[kind].suffix[1:]};base64,{base64.b64encode(media[kind].read_bytes()).decode()}"
    parts = [{"type": f"{kind}_url", f"{kind}_url": {"url": url}}, {"type": "text", "text": EXPECTED["question"]}]
    assert_chat("smolvlm", [{"role": "user", "content": parts}], EXPECTED["smolvlm"][kind])


def test_an_image_column_is_answered_as_by_transformers(generate, tiny_smolvlm, media):
    row = {"texts": [EXPECTED["question"]], "more": {"photo": str(media["image"])}}
    rows = generate(tiny_smolvlm, *FP32, "--image-column", "photo", **row)
    assert texts_of(rows) == [EXPECTED["smolvlm"]["image"]["text"]]


def test_a_film_is_captioned_as_by_transformers(job, tiny_smolvlm, media):
    (row,) = job("caption", media["video"], "--model", tiny_smolvlm, *FP32, "--prompt", EXPECTED["question"])
    expected = EXPECTED["smolvlm"]["video"]
    assert (row["caption"], row["prompt_tokens"]) == (expected["text"].strip(), expected["prompt_tokens"])


@each_family
@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_rows_with_one_long_start_are_the_same_at_any_batch_and_thread_count(generate, models, family, precision):
    def texts(*flags):
        shared = [EXPECTED["texts"][-1][: 400 - 37 * (n % 3)] + " mill" * n + str(n) for n in range(9)]
        return texts_of(generate(models[family], "--raw", "--precision", precision, *flags, texts=shared))

    alone = texts("--batch", 1, "--threads", 1)
    assert len(set(alone)) > 4
    assert texts("--batch", 7, "--threads", 3) == alone


def test_a_row_with_a_byte_that_the_tokenizer_lacks_is_flagged(generate, tiny_llama, tmp_path):
    path = shutil.copytree(tiny_llama, tmp_path / "model") / "tokenizer.json"
    path.write_bytes(path.read_bytes().replace('"Ą"'.encode(), b'"lost"'))
    rows = generate(path.parent, texts=["the river", "the\x04 river"])
    assert ["unknown_tokens" in row["flags"] for row in rows] == [False, True]


@pytest.mark.parametrize(
    ("family", "fault", "named"),
    [
        ("qwen2", {"without": ["model.layers.1.self_attn.k_proj.bias"]}, "model.layers.1.self_attn.k_proj.bias"),
        ("qwen3", {"without": ["lm_head.weight"]}, "lm_head.weight"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic"),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}, "yarn"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention", "full_attention"]}, "sliding_attention"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(generate, tmp_path, family, fault, named):
    assert named in generate(write_decoder(tmp_path / "model", family, **fault), status=2)


def test_an_unknown_chat_template_is_refused_by_name(generate, tmp_path):
    model = write_decoder(tmp_path / "model", "qwen3")
    (model / "chat_template.jinja").write_text("[INST] {{ messages[0].content }} [/INST]")
    assert "chat_template.jinja" in generate(model, status=2)


@pytest.mark.parametrize("family", ["qwen3", "smolvlm"])
def test_only_a_familys_own_files_are_fetched_and_then_it_runs_offline(generate, models, tmp_path, family):
    files = {path.name: path.read_bytes() for path in models[family].iterdir()}
    unwanted = dict.fromkeys(["vocab.json", "merges.txt", "pytorch_model.bin", "onnx/model.onnx"], b"unwanted")
    with Hub(files | unwanted) as hub:
        env = hub.variables(tmp_path)
        first = generate(NAME, env=env)
        assert {name for method, name, _ in hub.requests if method == "GET"} == set(files)
        assert generate(NAME, env=env | {"HF_HUB_OFFLINE": "1"}) == first
