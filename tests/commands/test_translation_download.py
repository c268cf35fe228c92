"""Which files of a translation model are fetched, and which model is the default, against the scripted hub."""

import json
import pickle
import struct
from pathlib import Path

import pytest
from test_download import COMMIT, NAME, Hub, safetensors

TESTS = Path(__file__).parents[1]
OPUS = "Helsinki-NLP/opus-mt-en-zh"
M2M100 = "facebook/m2m100_418M"
NO_SUCH_MODEL = (401, {"X-Error-Message": "Invalid username or password."})
BIN = "pytorch_model.bin"
UNWANTED = dict.fromkeys(["tf_model.h5", "rust_model.ot", "preprocessor_config.json", BIN], b"unwanted")
TOKENIZERS = {
    "t5": {"spiece.model", "tokenizer_config.json"},
    "nllb": {"sentencepiece.bpe.model", "tokenizer.json", "tokenizer_config.json"},
    "m2m100": {"sentencepiece.bpe.model", "vocab.json", "tokenizer_config.json"},
    "marian": {"source.spm", "vocab.json", "tokenizer_config.json"},
    "bart": {"vocab.json", "merges.txt"},
}


def repository_of(family):
    """A tiny tokenizer with random weights."""
    files = {path.name: path.read_bytes() for path in (TESTS / "data/tokenizers" / family).iterdir()}
    model = json.loads((TESTS / "expected/random_translators.json").read_text())[family]
    config = model["config"] | json.loads(files["config.json"])
    sizes = {model["config"]["vocab_size"]: config["vocab_size"]}
    shapes = {name: [sizes.get(n, n) for n in shape] for name, shape, *_ in model["tensors"]}
    return UNWANTED | files | {"config.json": json.dumps(config).encode(), "model.safetensors": safetensors(shapes)}


def as_torch_file(weights, chosen=lambda name: True):
    """fp16 safetensors in torch.save's bare form."""

    def plain(value):
        return pickle.dumps(value, 2)[2:-1]

    start = 8 + int.from_bytes(weights[:8], "little")
    tensors = {name: tensor for name, tensor in json.loads(weights[8:start]).items() if chosen(name)}
    state, storages = b"", b""
    for name, tensor in tensors.items():
        (begin, end), shape = tensor["data_offsets"], tensor["shape"]
        count = (end - begin) // 2
        storage = b"(" + plain("storage") + b"ctorch\nHalfStorage\n" + plain(name) + plain("cpu") + plain(count) + b"tQ"
        layout = plain(0) + plain(tuple(shape)) + plain((*shape[1:], 1))
        state += plain(name) + b"ctorch._utils\n_rebuild_tensor\n(" + storage + layout + b"tRs"
        storages += struct.pack("<q", count) + weights[start + begin : start + end]
    head = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    return head + b"\x80\x02}" + state + b"." + pickle.dumps(list(tensors), 2) + storages


@pytest.fixture
def hub():
    with Hub(repository_of("marian")) as server:
        yield server


@pytest.fixture
def translate(headrace, hub, tmp_path):
    env = hub.variables(tmp_path)

    def run(*more, pair=("en", "zh"), status=0, **variables):
        languages = ["--from", pair[0], "--to", pair[1]] if pair else []
        args = ["--text", "How was your day?", "--max-new-tokens", 6, *languages, *more]
        return headrace("translate", *args, status=status, env=env | variables)

    return run


def fetched(hub):
    return {name for method, name, _ in hub.requests if method == "GET"}


def cached_models(tmp_path):
    return [path.parents[1].name[8:].replace("--", "/") for path in tmp_path.glob("hf/hub/models--*/refs/main")]


@pytest.mark.parametrize("family", TOKENIZERS)
def test_only_a_familys_own_files_are_fetched_and_then_it_needs_no_request(hub, translate, family):
    hub.files = repository_of(family)
    pair = {"bart": None, "t5": ("en", "de")}.get(family, ("en", "zh"))
    translate("--model", NAME, pair=pair)
    assert fetched(hub) == {"config.json", "model.safetensors", *TOKENIZERS[family]}
    hub.requests.clear()
    translate("--model", NAME, pair=pair)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("family", "lacking"), [("t5", "spiece.model"), ("nllb", "sentencepiece.bpe.model"), ("nllb", "tokenizer.json")]
)
def test_either_form_of_a_tokenizer_serves(hub, translate, family, lacking):
    hub.files = repository_of(family)
    del hub.files[lacking]
    translate("--model", NAME, pair=("en", "de"))
    translate("--model", NAME, pair=("en", "de"), HF_HUB_OFFLINE=1)


@pytest.mark.parametrize("lacking", sorted(TOKENIZERS["marian"]))
def test_a_snapshot_that_lacks_a_file_names_it_offline_and_is_mended_online(hub, translate, tmp_path, lacking):
    translate("--model", NAME)
    (tmp_path / "hf/hub/models--owner--model/snapshots" / COMMIT / lacking).resolve().unlink()
    assert f"lacks {lacking}" in translate("--model", NAME, status=2, HF_HUB_OFFLINE=1).stderr
    hub.requests.clear()
    translate("--model", NAME)
    assert fetched(hub) == {lacking}


@pytest.mark.parametrize("sharded", [False, True])
def test_pytorch_model_bin_is_fetched_where_there_are_no_safetensors(hub, translate, sharded):
    expected = translate("--model", "owner/other").stdout
    assert expected.strip()
    weights = hub.files.pop("model.safetensors")
    hub.files[BIN] = as_torch_file(weights)
    if sharded:
        del hub.files[BIN]
        hub.files["one.bin"] = as_torch_file(weights, lambda name: "decoder" in name)
        hub.files["two.bin"] = as_torch_file(weights, lambda name: "decoder" not in name)
        hub.files[f"{BIN}.index.json"] = json.dumps({"weight_map": {"a": "one.bin", "b": "two.bin"}}).encode()
    assert translate("--model", NAME).stdout == expected
    assert translate("--model", NAME, HF_HUB_OFFLINE=1).stdout == expected


def test_the_default_is_opus_mt_where_the_pair_has_one_however_it_is_spelled(hub, translate, tmp_path):
    translate(pair=("English", "zho_Hans"))
    assert cached_models(tmp_path) == [OPUS]
    hub.requests.clear()
    translate(pair=("en-GB", "zh-TW"))
    translate(HF_HUB_OFFLINE=1)
    assert hub.requests == []


@pytest.mark.parametrize("refusal", [NO_SUCH_MODEL, (404, {"X-Error-Code": "RepoNotFound"})])
def test_otherwise_it_is_m2m100_and_stays_so(hub, translate, tmp_path, refusal):
    hub.files = repository_of("m2m100")
    hub.refusals[OPUS] = refusal
    translate()
    assert cached_models(tmp_path) == [M2M100]
    translate(HF_HUB_OFFLINE=1)

    hub.files, hub.refusals = repository_of("marian"), {}
    translate("--model", OPUS)
    hub.requests.clear()
    translate("-o", tmp_path / "out")
    assert hub.requests == []
    assert M2M100 in "".join(path.read_text() for path in (tmp_path / "out").rglob("*.json"))


@pytest.mark.parametrize(
    "refusals",
    [
        {OPUS: (403,)},
        {OPUS: (503, {"Retry-After": 86400})},
        {OPUS: (401, {"X-Error-Message": "Invalid credentials in Authorization header"})},
        {OPUS: (404,), M2M100: (404,)},
    ],
)
def test_a_hub_that_does_not_answer_chooses_nothing(hub, translate, tmp_path, refusals):
    hub.refusals = refusals
    assert f"HTTP {refusals[OPUS][0]}" in translate(status=2).stderr
    assert not (tmp_path / "hf").exists()


def test_offline_a_cached_m2m100_is_not_taken_for_the_default(hub, translate):
    hub.files = repository_of("m2m100")
    translate("--model", M2M100)
    assert f"whether {OPUS} exists" in translate(status=2, HF_HUB_OFFLINE=1).stderr


@pytest.mark.parametrize(
    ("pair", "advice"),
    [(None, "--from and --to"), (("en", "Chinse"), "Chinese (zh)?"), (("en", "zh-TW"), "Traditional")],
)
def test_languages_that_no_default_has_are_refused_before_any_download(hub, translate, pair, advice):
    hub.refusals[OPUS] = NO_SUCH_MODEL
    assert advice in translate(pair=pair, status=2).stderr
    assert fetched(hub) == set()
