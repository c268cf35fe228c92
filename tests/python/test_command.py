"""The package's own headrace command."""

import io
import json
import signal
import sys
import threading

import pyarrow.parquet as pq
import pytest
from conftest import Headrace
from hub_bucket import BUCKET, TOKEN, WITHOUT_XET, HubBucket
from scripted_server import HANG, ScriptedServer

python = Headrace(sys.executable)
MAIN = "from headrace.__main__ import main; main()"
HUB = f"hf://buckets/{BUCKET}"


def test_it_has_the_programs_output_and_status(headrace):
    assert python("-m", "headrace", "--help").stdout == headrace("--help").stdout
    assert "transcribe" in python("-m", "headrace", "transcibe", status=2).stderr


def test_a_job_reads_and_writes_a_hub_bucket_with_a_token_alone(tiny_folder, write_wav, tmp_path):
    with HubBucket() as hub:
        for name, seconds in (("clips/a b.wav", 1), ("clips/more/b.wav", 70), ("clips-not-these/c.wav", 1)):
            hub.files[name] = write_wav(tmp_path / "a.wav", seconds=seconds).read_bytes()
        job = ("-c", WITHOUT_XET + MAIN, "transcribe", f"{HUB}/clips", "--model", tiny_folder, "-o", f"{HUB}/out")
        assert python(*job, "--limit", 1, "--json", env=hub.env).summary["rows_processed"] == 1
        assert python(*job, "--export", f"{HUB}/all.parquet", "--json", env=hub.env).summary["rows_done_prior"] == 1
    table = pq.read_table(io.BytesIO(hub.files["all.parquet"]), columns=["id", "duration"])
    assert table.to_pydict() == {"id": ["a b.wav", "more/b.wav"], "duration": [1, 70]}
    assert not [name for name, data in hub.files.items() if TOKEN.encode() in data or name.endswith(".tmp")]


@pytest.mark.parametrize(("bucket", "token"), [(BUCKET, "hf_wrong"), ("me/flims", TOKEN)])
def test_a_wrong_token_or_bucket_stops_it_before_the_model(bucket, token, examples, tmp_path):
    with HubBucket() as hub:
        job = ("transcribe", examples / "train.flac", "--model", tmp_path, "-o", f"hf://buckets/{bucket}/out")
        message = python("-m", "headrace", *job, env={**hub.env, "HF_TOKEN": token}, status=2).stderr
    assert "HF_TOKEN" in message
    assert token not in message


def test_a_trial_is_this_command_again_whatever_the_folder_holds(tiny_llama, tmp_path):
    (tmp_path / "headrace.py").write_text("raise SystemExit(9)")
    (tmp_path / "rows.txt").write_text("One\nTwo\n")
    job = ("generate", f"local://{tmp_path}/rows.txt", "--model", tiny_llama, "--max-new-tokens", 2)
    few = ("--batch-items", 2, "--batch-size", 2, "--concurrency", 1, "--requests-per-case", 1, "--quality-samples", 1)
    summary = python("-P", "-m", "headrace", "bench", "load", *job, *few, "--json", cwd=tmp_path).summary
    assert summary["scenarios"][0]["variants"][0]["bulk"]["items_per_second"] > 0


def test_ctrl_c_gives_the_programs_summary_and_status(tmp_path):
    asked = threading.Event()
    (tmp_path / "rows.txt").write_text("One\n")
    with ScriptedServer(lambda _: asked.set() or HANG) as server:
        job = ("generate", tmp_path / "rows.txt", "--endpoint", server.url, "-o", "memory://out", "--json")
        with python.start("-m", "headrace", *job) as process:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            summary = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, summary["status"]) == (130, "interrupted")
