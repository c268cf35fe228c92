"""--model against a scripted hub on loopback. It serves whisper-tiny's files with small weights of the same layout."""

import hashlib
import json
import math
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from gemma_models import write_gemma
from qwen_models import MARLIN, write_qwen
from speech_decoders import write_audio8, write_qwen_asr

NAME = "owner/model"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
TOKEN = "hf_notARealToken"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SMALL_FILES = ["config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json"]
OLDER_TOKENIZER = ["vocab.json", "merges.txt", "added_tokens.json"]
# Clears the top bit of the exponent, so that random bytes are finite fp16 numbers.
SMALL_NUMBERS = bytes(byte & 0xBF for byte in range(256))


def digest(name, body):
    if name.endswith(".safetensors"):
        return hashlib.sha256(body).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def reply(self, status, headers=(), body=b"", cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])
            self.close_connection = cut is not None

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server
        *_, revision, name = map(unquote, self.path.split("/"))
        hub.requests.append((self.command, name, self.headers))
        if refusal := hub.refusal or hub.refusals.get(self.path[1:].split("/resolve/")[0]):
            return self.reply(*refusal)
        if revision not in (*hub.revisions, COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound"})

        body = hub.files[name]
        tag = f'"{digest(name, body)}"'
        if hub.storage and name.endswith(".safetensors"):
            linked = {"X-Linked-Etag": tag, "X-Linked-Size": len(body), "X-Repo-Commit": COMMIT}
            return self.reply(302, {"Location": hub.storage.url + self.path, **linked})

        faults = hub.faults.get(name) if self.command == "GET" else None
        fault = faults.pop(0) if faults else None
        if callable(fault):
            fault()
        if isinstance(fault, tuple):
            return self.reply(*fault)
        if fault == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        headers = {"ETag": tag, "X-Repo-Commit": COMMIT, **hub.headers}
        start = 0 if fault == "no ranges" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        return self.reply(206 if start else 200, headers, body[start:], cut=1000 if fault == "cut" else None)


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.revisions = ["main"]
        self.faults = {}  # by file, what goes wrong with each GET in turn
        self.headers = {}
        self.refusal = None
        self.refusals = {}  # by model
        self.storage = None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def variables(self, home):
        """Those that point a command at this hub, and keep what it stores under `home`."""
        unset = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]
        unset += ["HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN"]
        folders = {"HF_HOME": home / "hf", "XDG_CACHE_HOME": home / "cache"}
        return dict.fromkeys(unset) | folders | {"HF_ENDPOINT": self.url, "no_proxy": "127.0.0.1"}

    def ranges(self, name):
        """The Range header of each GET of a file."""
        return [headers["Range"] for method, file, headers in self.requests if (method, file) == ("GET", name)]


def safetensors(shapes):
    header, size = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [size, size := size + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + random.Random(1).randbytes(size).translate(SMALL_NUMBERS)


@pytest.fixture(scope="module")
def shapes(tiny_folder):
    """whisper-tiny's tensors at a sixth of its width."""
    with (tiny_folder / WEIGHTS).open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    header.pop("__metadata__", None)
    return {name: [n // 6 if n in (384, 1536) else n for n in tensor["shape"]] for name, tensor in header.items()}


@pytest.fixture
def hub(tiny_folder, shapes):
    files = {name: (tiny_folder / name).read_bytes() for name in SMALL_FILES}
    narrow = {"d_model": 64, "encoder_ffn_dim": 256, "decoder_ffn_dim": 256}
    narrow |= {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | narrow).encode()
    generation = json.loads(files["generation_config.json"]) | {"alignment_heads": [[3, 0]]}
    files["generation_config.json"] = json.dumps(generation).encode()
    files |= {WEIGHTS: safetensors(shapes), "README.md": b"---\nlicense: cc-by-4.0\n---\n", "pytorch_model.bin": b"big"}
    with Hub(files) as server:
        yield server


@pytest.fixture
def call(hub, write_wav, tmp_path):
    """The arguments and variables of a job that needs the model, with a home of its own."""
    return ["transcribe", write_wav(tmp_path / "silence.wav"), "--model"], hub.variables(tmp_path)


@pytest.fixture
def load(headrace, call):
    args, env = call
    return lambda model=NAME, *more, status=0, **variables: headrace(
        *args, model, *more, status=status, env=env | variables
    )


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "hf/hub/models--owner--model"


@pytest.fixture
def snapshot(repository):
    return repository / "snapshots" / COMMIT


def test_a_download_has_hugging_faces_layout_and_only_what_is_needed(hub, load, repository, snapshot):
    assert "cc-by-4.0" in load().stderr
    assert (repository / "refs/main").read_text() == COMMIT
    assert {path.name for path in snapshot.iterdir()} == {*SMALL_FILES, WEIGHTS, "README.md"}
    for path in snapshot.iterdir():
        assert path.read_bytes() == hub.files[path.name]
        assert str(path.readlink()) == f"../../blobs/{digest(path.name, hub.files[path.name])}"


def test_a_cached_model_needs_no_request_and_keeps_its_licence(hub, load, tmp_path):
    load()
    hub.requests.clear()
    load(NAME, "-o", tmp_path / "out")
    load(f"{NAME}@{COMMIT}")
    assert hub.requests == []
    records = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.json"))
    assert "cc-by-4.0" in records
    assert COMMIT in records


def test_a_snapshot_without_a_card_as_transformers_leaves_it_needs_no_request(hub, load, repository, snapshot):
    snapshot.mkdir(parents=True)
    for name in [*SMALL_FILES, WEIGHTS]:
        (snapshot / name).write_bytes(hub.files[name])
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    load()
    assert hub.requests == []


def test_the_preprocessors_config_is_not_needed_offline(load, snapshot):
    load()
    (snapshot / "preprocessor_config.json").unlink()
    load(HF_HUB_OFFLINE=1)


def test_only_a_deleted_blob_is_fetched_again(hub, load, snapshot):
    load()
    (snapshot / "tokenizer.json").resolve().unlink()
    hub.requests.clear()
    load()
    assert [name for method, name, _ in hub.requests if method == "GET"] == ["tokenizer.json"]


def test_a_revision_and_another_cache_folder_are_honoured(hub, load, tmp_path):
    hub.revisions = ["refs/pr/1"]
    load(f"{NAME}@refs/pr/1", HF_HUB_CACHE=tmp_path / "other")
    assert (tmp_path / "other/models--owner--model/refs/refs/pr/1").read_text() == COMMIT


def test_a_cut_connection_goes_on_from_where_it_stopped_however_often(hub, load, snapshot):
    hub.faults[WEIGHTS] = ["cut"] * 6
    load()
    assert hub.ranges(WEIGHTS) == [None, *(f"bytes={n}000-" for n in range(1, 7))]
    assert (snapshot / WEIGHTS).read_bytes() == hub.files[WEIGHTS]


def test_a_download_that_gave_up_is_resumed_by_the_next_run(hub, load, snapshot):
    hub.faults[WEIGHTS] = ["cut", (429, {"Retry-After": 86400})]
    assert "same command again" in load(status=1).stderr
    assert not (snapshot / WEIGHTS).exists()
    hub.requests.clear()
    load()
    assert hub.ranges(WEIGHTS) == ["bytes=1000-"]


@pytest.mark.parametrize("faults", [[(503, {}, b"busy")], ["cut", "no ranges"], ["cut", "corrupt"]])
def test_a_passing_fault_still_gives_the_right_bytes(hub, load, snapshot, faults):
    hub.faults[WEIGHTS] = list(faults)
    load()
    assert (snapshot / WEIGHTS).read_bytes() == hub.files[WEIGHTS]


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_corrupt_bytes_are_refused_and_not_kept(hub, load, repository, name):
    hub.faults[name] = ["corrupt"] * 2
    assert f"{name} arrived damaged" in load(status=1).stderr
    assert not list((repository / "blobs").glob(digest(name, hub.files[name]) + "*"))


@pytest.mark.parametrize("from_file", [False, True])
def test_the_token_goes_to_the_hub_and_not_to_where_it_redirects(hub, load, tmp_path, from_file):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text(f"{TOKEN}\r\n" if from_file else "hf_overridden")
    with Hub(hub.files) as hub.storage:
        hub.storage.faults[WEIGHTS] = ["cut"]
        result = load(HF_TOKEN=None if from_file else TOKEN)
    assert {headers["Authorization"] for *_, headers in hub.requests} == {f"Bearer {TOKEN}"}
    assert hub.storage.ranges(WEIGHTS) == [None, "bytes=1000-"]
    assert {headers["Authorization"] for *_, headers in hub.storage.requests} == {None}
    assert TOKEN not in result.stdout + result.stderr


def test_shards_are_fetched_as_their_index_names_them(hub, load, shapes, snapshot):
    del hub.files[WEIGHTS]
    places = {name: f"model-0000{1 + ('decoder' in name)}-of-00002.safetensors" for name in shapes}
    for shard in set(places.values()):
        hub.files[shard] = safetensors({name: shape for name, shape in shapes.items() if places[name] == shard})
    hub.files[INDEX] = json.dumps({"weight_map": places}).encode()
    load()
    assert {path.name for path in snapshot.glob("*.safetensors")} == set(places.values())
    hub.requests.clear()
    load()
    assert hub.requests == []


def test_the_older_tokenizer_files_are_fetched_when_there_is_no_tokenizer_json(hub, load):
    tokenizer = json.loads(hub.files.pop("tokenizer.json"))
    hub.files["vocab.json"] = json.dumps(tokenizer["model"]["vocab"]).encode()
    hub.files["merges.txt"] = "\n".join(tokenizer["model"]["merges"]).encode()
    hub.files["added_tokens.json"] = json.dumps({t["content"]: t["id"] for t in tokenizer["added_tokens"]}).encode()
    load()
    assert [hub.ranges(name) for name in OLDER_TOKENIZER] == [[None]] * 3
    hub.requests.clear()
    load()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("write", "changes", "job", "flags"),
    [
        (write_gemma, {}, "transcribe", []),
        (write_gemma, {"alone": True}, "generate", []),
        (write_gemma, {"model_type": "mill"}, "generate", ["--family", "gemma4"]),
        (write_qwen, {"family": "qwen3_vl"}, "generate", []),
        (write_qwen, {"family": "qwen3_5_text"}, "generate", []),
        (write_qwen, {"family": "qwen3_5", **MARLIN}, "generate", []),
        (write_qwen, {"family": "qwen3_5", "model_type": "mill"}, "generate", ["--family", "qwen3_5"]),
        (write_qwen_asr, {}, "transcribe", []),
        (write_qwen_asr, {"converted": True}, "transcribe", []),
        (write_audio8, {}, "transcribe", []),
    ],
)
def test_a_decoder_by_name_has_all_its_files_and_answers_as_its_folder_does(
    headrace, examples, tmp_path, write, changes, job, flags
):
    folder = write(tmp_path / "model", **changes)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    asked = [examples / "river.flac", "--no-fallback"] if job == "transcribe" else ["--prompt", "Hi"]
    args = [job, *asked, *flags, "--max-new-tokens", 4, "--model"]
    with Hub(files | {"modeling_mill.py": b""}) as hub:
        env = hub.variables(tmp_path)
        answer = headrace(*args, NAME, env=env).stdout
    unread = {"chat_template.json", "chat_template.jinja"} if write is write_qwen_asr else set()
    assert {name for method, name, _ in hub.requests if method == "GET"} == set(files) - unread
    assert headrace(*args, NAME, env=env | {"HF_HUB_OFFLINE": 1}).stdout == answer
    assert headrace(*args, folder, env=env).stdout == answer


def test_two_processes_share_one_download(headrace, hub, call):
    args, env = call
    fetching, waiting = threading.Event(), threading.Event()
    hub.faults[WEIGHTS] = [lambda: (fetching.set(), waiting.wait(60))]
    with headrace.start(*args, NAME, env=env) as first:
        assert fetching.wait(60)
        with headrace.start(*args, NAME, env=env) as second:
            waited = any("Waiting for another process" in line for line in second.stderr)
            waiting.set()
            first.communicate()
            second.communicate()
    assert (waited, first.returncode, second.returncode) == (True, 0, 0)
    assert hub.ranges(WEIGHTS) == [None]


def test_an_unsupported_family_is_refused_before_anything_else_is_fetched(hub, load):
    hub.files["config.json"] = b'{"model_type": "wav2vec2"}'
    assert "wav2vec2" in load(status=2).stderr
    assert {name for _, name, _ in hub.requests} == {"config.json"}


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((401, {"X-Error-Code": "RepoNotFound"}), "no such model"),
        ((404,), "no such model"),
        ((403, {"X-Error-Code": "GatedRepo"}), "gated"),
        ((200, {}, b"<html>Sign in to this network</html>"), "not a Hugging Face hub"),
    ],
)
def test_a_refusal_is_one_message_and_nothing_is_written(hub, load, tmp_path, refusal, advice):
    hub.refusal = refusal
    [message] = load(NAME, "-o", tmp_path / "out", status=2, HF_TOKEN=TOKEN).stderr.splitlines()
    assert advice in message
    assert TOKEN not in message
    assert not (tmp_path / "hf").exists()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("lacking", "advice"), [(WEIGHTS, "save_pretrained"), ("tokenizer.json", "no tokenizer")])
def test_a_repository_that_lacks_a_part_says_which(hub, load, lacking, advice):
    del hub.files[lacking], hub.files["pytorch_model.bin"]
    assert advice in load(status=2).stderr


def test_a_wrong_revision_is_named(load):
    assert 'no revision "v9"' in load(f"{NAME}@v9", status=2).stderr


def test_offline_and_uncached_says_so_without_a_request(hub, load):
    assert "HF_HUB_OFFLINE is set" in load(status=2, HF_HUB_OFFLINE="true").stderr
    assert hub.requests == []


def test_a_mistyped_folder_suggests_the_real_one_without_a_request(hub, load, tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/config.json").touch()
    assert f"Did you mean {tmp_path / 'tuned'}?" in load(tmp_path / "tunde", status=2).stderr
    assert hub.requests == []


def test_an_index_cannot_name_a_file_outside_the_snapshot(hub, load, tmp_path):
    hub.files["outside.safetensors"] = hub.files.pop(WEIGHTS)
    hub.files[INDEX] = json.dumps({"weight_map": {"a": "../../../../outside.safetensors"}}).encode()
    assert "not a safetensors file beside it" in load(status=2).stderr
    assert not list(tmp_path.rglob("outside*"))


@pytest.mark.parametrize(("header", "status"), [("ETag", 0), ("X-Repo-Commit", 2)])
def test_a_servers_header_is_never_used_as_a_path(hub, load, tmp_path, header, status):
    hub.headers[header] = "../../../outside"
    load(status=status)
    assert not list(tmp_path.rglob("outside*"))
