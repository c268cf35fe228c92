"""Inputs and outputs in buckets. What a job should give there is what it gives for a local copy."""

import contextlib
import hashlib
import http.client
import json
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bucket_servers import Gateway, Proxy, refusal, signature
from conftest import TIMEOUT_SECONDS

from buckets import KEY, SECRET

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
IMPATIENT = {"HEADRACE_BUCKET_PATIENCE": 0}
ODD_NAME = "é & a+b %20 #1?.wav"


def write_lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def corpus(write_wav, tmp_path_factory):
    """Silent clips, each of its own length, in every form of a corpus."""
    root = tmp_path_factory.mktemp("corpus")
    names = ["a.wav", ODD_NAME, "[2024] talks/b.wav", "deep/er/c.WAV", "deep/._c.wav", ".git/d.wav"]
    wavs = [write_wav(root / "clips" / name, seconds=0.1 + n / 10) for n, name in enumerate(names)]
    write_wav(root / "clips/long.wav", seconds=70)
    (root / "clips/a.txt").write_text("Said in a.")
    (root / "clips/README").write_text("no audio")
    (root / "clips/empty.wav").touch()
    for shard, mode in [("0/audio.tar", "w"), ("1/audio.tar", "w:gz")]:
        (root / "shards" / shard).parent.mkdir(parents=True)
        with tarfile.open(root / "shards" / shard, mode) as tar:
            for n in range(20):
                tar.add(wavs[n % 4], f"{n}.wav")
            tar.add(root / "clips/a.txt", "0.txt")
    (root / "shards/cut.tar").write_bytes((root / "shards/0/audio.tar").read_bytes()[:20_000])
    pq.write_table(pa.table({"shard_dir": ["shards/0", "shards/gone"]}), root / "inventory.parquet")
    stored = [{"bytes": wavs[0].read_bytes(), "path": "x.wav"}, {"bytes": None, "path": f"clips/{ODD_NAME}"}]
    pq.write_table(pa.table({"audio": stored}), root / "table.parquet")
    (root / "lists").mkdir()
    stretches = [{"audio": "../clips/long.wav", "offset": n, "duration": n + 1} for n in range(3)]
    write_lines(root / "lists/train.jsonl", *stretches, {"audio": "../clips/a.wav"}, {"audio": "gone.wav"})
    return root


@pytest.fixture(scope="module")
def data(minio_process, corpus):
    """The URL of the corpus's copy."""
    minio_process.start()
    path = f"{minio_process.new_bucket()}/data"
    minio_process.upload(corpus, path)
    return f"s3://{path}"


@pytest.fixture
def proxy(minio):
    with Proxy(minio) as server:
        yield server


@pytest.mark.parametrize(
    ("inputs", "count"),
    [
        (["clips/", "shards/{0..1}/audio.tar", "table.parquet", "lists/train.jsonl"], 6 + 40 + 2 + 5),
        (["clips/**/*.WAV", "clips/[[]2*", "inventory.parquet", "shards/cut.tar"], 1 + 1 + 21 + 3),
        (["clips/[2024] talks/*.wav", "clips/a.wav", "sh*/1/audio.tar"], 1 + 1 + 20),
    ],
)
def test_speech_in_a_bucket_gives_the_rows_of_a_local_copy(transcribe, minio, corpus, data, inputs, count):
    def rows(root):
        result = transcribe(*(f"{root}/{name}" for name in inputs), "--json", env=minio.env, status=None)
        assert result.returncode in (0, 3), result.stderr
        kept = [(r["id"], r["error"] is None, r["duration"], r["reference"]) for r in result.summary["rows"]]
        return kept, result.summary["skipped_files"]

    local = rows(corpus.as_uri())
    assert len(local[0]) == count
    assert rows(data) == local


def test_tables_and_their_pictures_give_the_rows_of_a_local_copy(headrace, minio, tiny_smolvlm, ffmpeg, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=64x48", "-frames:v", 1, tmp_path / "a.png")
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=64x48:duration=1", "-c:v", "mpeg4", tmp_path / "b.mp4")
    (tmp_path / "t.csv").write_bytes("\ufeffname;picture\r\né;a.png\r\n".encode())
    write_lines(tmp_path / "t.jsonl", {"name": "b", "picture": "b.mp4"})
    pq.write_table(pa.table({"name": ["c"], "picture": ["a.png"]}), tmp_path / "t.parquet")
    bucket = minio.new_bucket()
    minio.upload(tmp_path, bucket)
    flags = ("--model", tiny_smolvlm, "--prompt", "{name}", "--image-column", "picture", "--max-new-tokens", 4)
    local, remote = (
        headrace("generate", f"{root}/t.{{csv,jsonl,parquet}}", *flags, "--json", env=minio.env).summary["rows"]
        for root in (tmp_path, f"s3://{bucket}")
    )
    assert len(local) == 3
    assert remote == local


def test_a_row_cannot_lead_to_a_place_that_the_command_does_not_name(transcribe, minio, proxy, corpus, data, tmp_path):
    bucket = minio.new_bucket()
    minio.put(f"{bucket}/own.wav", (corpus / "clips/a.wav").read_bytes())
    names = [f"s3://{bucket}/own.wav", f"{data}/clips/a.wav", f"{corpus}/clips/a.wav"]
    minio.put(f"{bucket}/m.jsonl", "".join(json.dumps({"audio": name}) + "\n" for name in names).encode())

    rows = transcribe(f"s3://{bucket}/m.jsonl", "--json", env=proxy.env, status=3).summary["rows"]
    assert [row["error"] and "--media-from" in row["error"] for row in rows] == [None, True, True]
    assert all(target.startswith(f"/{bucket}") for _, target in proxy.seen)
    allowed = ("--media-from", data, "--media-from", corpus)
    rows = transcribe(f"s3://{bucket}/m.jsonl", *allowed, "--json", env=minio.env).summary["rows"]
    assert [row["id"] for row in rows] == names


def test_an_output_resumes_without_fetching_what_is_done(transcribe, headrace, minio, proxy, data, tmp_path):
    out = f"{minio.new_bucket()}/out"
    job = (f"{data}/clips/{{a.wav,long.wav,deep}}", "-o", f"s3://{out}/", "--flush-every", 1, "--json")
    transcribe(*job, "--limit", 2, env=minio.env)
    cut = next(name for name in minio.names(out) if name.startswith("part-"))
    lost = pq.ParquetFile(pa.BufferReader(minio.get(f"{out}/{cut}"))).read()["id"][0].as_py()
    minio.put(f"{out}/{cut}", b"PAR1 cut short")

    result = transcribe(*job, "--export", f"s3://{out}.jsonl", env=proxy.env)
    ids = ["a.wav", "long.wav", "deep/er/c.WAV"]
    assert [row["id"] for row in minio.read_rows(out)] == sorted(ids)
    fetched = {target.split("/clips/")[1] for method, target in proxy.seen if method == "GET" and "/clips/" in target}
    assert {name.split(".")[0] for name in fetched} == {lost.split(".")[0], "deep/er/c"}
    assert [json.loads(line)["id"] for line in minio.get(f"{out}.jsonl").splitlines()] == ids
    assert f"__headrace/unreadable/{cut}.bad" in minio.names(out)
    assert not any(name.endswith(".tmp") for name in minio.names(out))
    everything = result.stdout + result.stderr + str([minio.get(f"{out}/{name}") for name in minio.names(out)])
    assert KEY not in everything
    assert SECRET not in everything

    status = headrace("status", f"s3://{out}", "--json", env=minio.env).summary
    assert (status["rows_done"], status["complete"]) == (3, True)
    headrace("export", f"s3://{out}", f"s3://{out}-texts", "--format", "txt", env=minio.env)
    assert minio.names(f"{out}-texts") == ["a.wav.txt", "deep%2Fer%2Fc.WAV.txt", "long.wav.txt"]
    refused = headrace("export", f"s3://{out}", f"s3://{out}/all.parquet", env=minio.env, status=2)
    assert "within an output folder" in refused.stderr


def test_scores_in_a_bucket_are_calibrated_there(headrace, minio, tiny_qwen3, tmp_path):
    bucket = minio.new_bucket()
    minio.put(f"{bucket}/t.csv", b"text,wet\nrain,true\nsand,false\n")
    (tmp_path / "q.json").write_text(json.dumps({"wet": {"type": "boolean", "instructions": "Is it wet?"}}))
    table, out = f"s3://{bucket}/t.csv", f"s3://{bucket}/out"
    flags = ("--column", "text", "--model", tiny_qwen3, "--questions", tmp_path / "q.json")
    headrace("score", table, *flags, "-o", out, env=minio.env)
    headrace("calibrate", out, "--labels", table, "--save", f"s3://{bucket}/c.json", env=minio.env)
    headrace("calibrate", out, "--labels", table, "--save", tmp_path / "c.json", env=minio.env)
    assert minio.get(f"{bucket}/c.json") == (tmp_path / "c.json").read_bytes()
    assert b"wet" in minio.get(f"{bucket}/c.json")


def test_a_large_export_goes_up_in_parts(headrace, minio, tmp_path):
    (tmp_path / "out").mkdir()
    text = "0123456789" * 7_000_000
    rows = {"id": ["a"], "text": [text], "error": pa.array([None], pa.string())}
    pq.write_table(pa.table(rows), tmp_path / "out/part-1-000000-00000000.parquet")
    bucket = minio.new_bucket()
    headrace("export", tmp_path / "out", f"s3://{bucket}/a.txt", env=minio.env)
    assert hashlib.sha1(minio.get(f"{bucket}/a.txt")).digest() == hashlib.sha1(f"{text}\n".encode()).digest()


def test_a_put_whose_answer_is_lost_doubles_no_row_and_a_tar_takes_few_requests(transcribe, minio, proxy, data):
    tried = set()

    def lose_first_answers(method, target, forward):
        reply = forward()
        first = method == "PUT" and "/part-" in target and target not in tried
        tried.add(target)
        return refusal(503, "SlowDown") if first else reply

    proxy.fault = lose_first_answers
    out = f"{minio.new_bucket()}/out"
    transcribe(f"{data}/shards/0/audio.tar", "-o", f"s3://{out}", "--flush-every", 2, env=proxy.env)
    assert [row["id"] for row in minio.read_rows(out)] == sorted(f"audio.tar/{n}" for n in range(20))
    assert sum(method == "PUT" and "/part-" in target for method, target in proxy.seen) == 20
    assert sum(method == "GET" and target.endswith(".tar") for method, target in proxy.seen) == 3


@pytest.mark.parametrize(
    ("name", "lost", "after", "answer"),
    [
        ("clips/{a,long}.wav", "long.wav", 2, None),
        ("clips/{a,long}.wav", "a.txt", 0, refusal(404, "NoSuchBucket")),
        ("shards/{0,1}/audio.tar", "1/audio.tar", 1, refusal(500, "InternalError")),
        ("shards/{0,1}/audio.tar", "1/audio.tar", 2, None),
        ("table.parquet", "table.parquet", 3, None),
        ("clips/{a,long}.wav", "out/part-", 0, None),
    ],
)
def test_a_bucket_that_goes_away_stops_the_run_with_no_error_row(
    transcribe, minio, proxy, data, name, lost, after, answer
):
    def go_away(method, target, forward):
        return answer if sum(lost in seen for _, seen in proxy.seen) > after and lost in target else forward()

    proxy.fault = go_away
    out = f"{minio.new_bucket()}/out"
    job = (f"{data}/{name}", "-o", f"s3://{out}", "--json")
    assert "tried for" in transcribe(*job, env={**proxy.env, **IMPATIENT}, status=1).stderr
    assert not any(name.endswith(".done") for name in minio.names(out))
    total = transcribe(*job, env=minio.env).summary["rows_total"]
    rows = minio.read_rows(out)
    assert len(rows) == len({row["id"] for row in rows if row["error"] is None}) == total


def test_a_run_waits_for_a_bucket_that_comes_back(transcribe, minio, proxy, data):
    def fail_five_times(method, target, forward):
        tries = proxy.seen.count(("GET", target))
        return refusal(503, "SlowDown") if target.endswith("a.wav") and 0 < tries <= 5 else forward()

    proxy.fault = fail_five_times
    result = transcribe(f"{data}/clips/a.wav", "--json", env=proxy.env)
    assert result.summary["rows_processed"] == 1
    assert "answers again" in result.stderr


def test_ctrl_c_ends_the_wait_for_a_bucket_that_hangs(transcribe, proxy, data):
    asked, ended = threading.Event(), threading.Event()

    def hang(method, target, forward):
        if method != "GET" or not target.endswith("a.wav"):
            return forward()
        asked.set()
        ended.wait()
        return None

    proxy.fault = hang
    with transcribe.start(f"{data}/clips/a.wav", env={**proxy.env, "HEADRACE_BUCKET_PATIENCE": "inf"}) as process:
        try:
            while not asked.wait(0.05):
                assert process.poll() is None, process.stderr.read()
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) in (130, -signal.SIGINT)
        finally:
            ended.set()
            process.kill()


@pytest.mark.parametrize("code", ["AccessDenied", "InvalidObjectState"])
def test_a_file_that_is_barred_or_in_cold_storage_is_an_error_row(transcribe, proxy, data, code):
    def bar(method, target, forward):
        return refusal(403, code) if method == "GET" and target.endswith(("long.wav", "0/audio.tar")) else forward()

    proxy.fault = bar
    if code == "AccessDenied":
        inputs, failed = [f"{data}/clips/{{a,long}}.wav"], {"long.wav"}
    else:
        inputs, failed = [f"{data}/clips/{{a,long}}.wav", f"{data}/shards"], {"long.wav", "0/audio.tar", "cut.tar/2"}
    rows = transcribe(*inputs, "--json", env=proxy.env, status=3).summary["rows"]
    assert {row["id"] for row in rows if row["error"]} == failed


def test_keys_that_may_list_but_not_read_stop_the_run(transcribe, minio, proxy, data):
    def bar(method, target, forward):
        return refusal(403, "AccessDenied") if method == "GET" and "/data/" in target else forward()

    proxy.fault = bar
    out = f"{minio.new_bucket()}/out"
    assert "may read there" in transcribe(f"{data}/clips", "-o", f"s3://{out}", env=proxy.env, status=1).stderr
    assert minio.read_rows(out) == []


def test_a_bucket_that_never_answers_stops_the_run_before_the_model_loads(headrace, proxy, corpus, data, tmp_path):
    proxy.fault = lambda *_: None
    for arguments in [[data], [corpus / "clips", "-o", data], [corpus / "clips", "--export", f"{data}/all.csv"]]:
        assert "cannot reach" in headrace("transcribe", *arguments, "--model", tmp_path, env=proxy.env, status=2).stderr


def make_public(minio, bucket):
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": resources}
    body = json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode()
    headers = {
        "host": f"127.0.0.1:{minio.port}",
        "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
        "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
    }
    headers["Authorization"] = signature("PUT", f"/{bucket}?policy=", headers, list(headers))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", minio.port)) as connection:
        connection.request("PUT", f"/{bucket}?policy=", body, headers)
        assert connection.getresponse().status == 204


def test_a_wrong_bucket_or_wrong_keys_stop_the_run_before_the_model_loads(headrace, minio, corpus, data, tmp_path):
    public = minio.new_bucket()
    minio.put(f"{public}/a.wav", (corpus / "clips/a.wav").read_bytes())
    make_public(minio, public)
    local = corpus / "clips/a.wav"
    for arguments, env, message in [
        ([data], {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ([local, "-o", f"{data}-out"], {"AWS_ACCESS_KEY_ID": "HFAKwrong"}, "InvalidAccessKeyId"),
        ([local, "-o", "s3:/speech/out"], {}, "write s3://speech/out"),
        ([local, "--export", "s3:/speech/out.csv"], {}, "write s3://speech/out.csv"),
        ([data], NO_KEYS, "no keys were found"),
        ([data], {"AWS_SECRET_ACCESS_KEY": None}, "Set both"),
        ([data], {"AWS_PROFILE": "absent"}, "has that profile"),
        (["s3://absent/clips"], {}, "no such bucket"),
        ([local, "-o", "s3://absent/out"], {}, "no such bucket"),
        ([local, "--export", "s3://absent/all.csv"], {}, "no such bucket"),
        ([local, "--media-from", "s3://absent"], {}, "no such bucket"),
        ([f"s3://{public}", "-o", f"s3://{public}/out"], NO_KEYS, "cannot write"),
        ([f"{data}/clips/b.wav"], {}, "does not exist"),
        ([f"{data}/shards/{{0..2}}/audio.tar"], {}, "shards/2/audio.tar does not exist"),
        ([local, "-o", f"{data}/../../{public}/out"], {}, "may hold no"),
        ([f"{data}/*.mp3"], {}, "no file matches"),
        ([f"s3://{KEY}:{SECRET}@absent/a.wav"], {}, "Keys go in"),
        ([data], {"HEADRACE_BUCKET_PATIENCE": "long"}, "number of seconds"),
        ([local, "-o", "scheme://place/out"], {}, "Python package"),
    ]:
        result = headrace("transcribe", *arguments, "--model", tmp_path, env={**minio.env, **env}, status=2)
        assert message in result.stderr
        assert "HFAK" not in result.stderr
        assert SECRET not in result.stderr


def test_keys_and_the_endpoint_come_from_the_files_of_the_aws_tools(transcribe, minio, data, tmp_path):
    keys = tmp_path / "keys.json"
    keys.write_text(json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET}))
    place = f"region = eu-west-1\r\nEndpoint_URL={minio.url}/ ; here\r\ns3 =\r\n  addressing_style = path\r\n"
    (tmp_path / "config").write_text(f"\ufeff[profile files]\r\n{place}[default]\r\nregion = elsewhere\r\n")
    (tmp_path / "credentials").write_text(f"[files]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    (tmp_path / "process").write_text(f"[profile process]\ncredential_process = cat {keys}\n")
    files = {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials"}
    for env in [
        {**files, "AWS_PROFILE": "files", "AWS_REGION": None},
        {"AWS_CONFIG_FILE": tmp_path / "process", "AWS_PROFILE": "process"},
    ]:
        result = transcribe(f"{data}/clips/a.wav", "--json", env={**minio.env, **NO_KEYS, **env})
        assert result.summary["rows_processed"] == 1


def test_hf_buckets_are_reached_by_the_gateways_rules(transcribe, headrace, minio, corpus, data, tmp_path):
    with Gateway() as gateway:
        for name in ["a.wav", "a.txt", ODD_NAME, "long.wav", "deep/er/c.WAV"]:
            gateway.files[f"clips/{name}"] = (corpus / "clips" / name).read_bytes()
        env = {**minio.env, "HEADRACE_HF_GATEWAY": gateway.url}
        job = ("hf://buckets/me/films/clips", "-o", "hf://buckets/me/films/out", "--flush-every", 1, "--json")
        transcribe(*job, "--limit", 3, env=env)
        assert transcribe(*job, env=env).summary["rows_done_prior"] == 3
        headrace("export", "hf://buckets/me/films/out", tmp_path / "all.parquet", env=env)
        rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
        lengths = {"a.wav": 0.1, ODD_NAME: 0.2, "deep/er/c.WAV": 0.4, "long.wav": 70}
        assert {row["id"]: row["duration"] for row in rows} == pytest.approx(lengths)

        gateway.files["m.jsonl"] = b'{"audio": "clips/a.wav"}\n{"audio": "clips\\\\a.wav"}\n'
        rows = transcribe("hf://buckets/me/films/m.jsonl", "--json", env=env, status=3).summary["rows"]
        assert [row["error"] is None for row in rows] == [True, False]
        assert "may hold no" in transcribe(job[0], "-o", "hf://buckets/me/films/a//b", env=env, status=2).stderr
        assert "no such bucket" in headrace("status", "hf://buckets/me/other/out", env=env, status=2).stderr
        gateway.seen.clear()
        refused = transcribe(*job, env={**env, "AWS_ACCESS_KEY_ID": "AKIAofanothercloud"}, status=2).stderr
        assert "Generate S3 credentials" in refused
        assert "HF_TOKEN" in refused
        assert not gateway.seen


def test_a_mount_needs_no_rename_locks_or_fsync(transcribe, headrace, read_rows, corpus, tmp_path):
    """A library stands in for a mount: it makes those calls fail, and every disk look like FUSE."""
    lacking = "".join(f"int {name}(void) {{ errno = ENOSYS; return -1; }}\n" for name in ("rename", "flock", "fsync"))
    fuse = "int statfs(const char* path, long* type) { *type = 0x65735546; return 0; }\n"
    compiler = shutil.which("clang", path=Path(sys.executable).parent)
    command = [compiler, "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "mount.so"]
    subprocess.run(command, input=f"#include <errno.h>\n{lacking}{fuse}", text=True, check=True)
    env = {"LD_PRELOAD": tmp_path / "mount.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}

    job = (corpus / "clips", corpus / "shards/0", "--flush-every", 5)
    transcribe(*job, "-o", tmp_path / "plain", status=3)
    transcribe(*job, "-o", tmp_path / "out", "--limit", 2, env=env)
    transcribe(*job, "-o", tmp_path / "out", "--export", tmp_path / "all.parquet", env=env, status=3)
    assert read_rows(tmp_path / "out") == read_rows(tmp_path / "plain")
    assert pq.read_table(tmp_path / "all.parquet").num_rows == 26
    assert not list(tmp_path.rglob("*.tmp"))
