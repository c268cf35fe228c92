"""`bench read`, `bench decode`, and the stage that held a job back."""

import io
import json
import os
import signal
import subprocess
import tarfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# A sample's extension, rate and seconds.
SAMPLES = [("flac", 16_000, 1.5), ("wav", 44_100, 0.5), ("flac", 8_000, 2.0)]
SHARD_HOURS = sum(seconds for _, _, seconds in SAMPLES) / 3600


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def said(result):
    return result.stdout + result.stderr


def resident_bytes(path):
    """By util-linux."""
    return int(subprocess.run(["fincore", "-bnro", "RES", path], capture_output=True, check=True).stdout)


def interrupt_once_reported(headrace, folder, *args):
    with headrace.start("bench", *args, "--json", "--report", folder) as process:
        while not list(folder.glob("bench-*.json")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()
    assert process.returncode == 130
    return json.loads(stdout)


@pytest.fixture(scope="module")
def members(ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for key, (extension, rate, seconds) in enumerate(SAMPLES):
        ffmpeg("-f", "lavfi", "-i", f"anoisesrc=r={rate}:d={seconds}:seed=1", folder / f"{key}.{extension}")
        (folder / f"{key}.txt").write_text("noise")
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


@pytest.fixture
def shards(members, tmp_path):
    """0.tar, 2.tar and 3.tar."""
    for number in [0, 2, 3]:
        write_tar(tmp_path / f"shards/{number}.tar", members)
    return tmp_path / "shards"


@pytest.fixture
def bench(headrace):
    return lambda *args, **options: headrace("bench", *args, "--json", **options).summary


def test_read_times_every_file_whatever_it_holds(bench, tmp_path):
    sizes = {"a.bin": 700_001, "deep/b.flac": 10, "empty.txt": 0}
    (tmp_path / "deep").mkdir()
    for name, size in sizes.items():
        (tmp_path / name).write_bytes(os.urandom(size))
    files = bench("read", tmp_path)
    assert [(file["path"], file["bytes"]) for file in files] == [(str(tmp_path / n), size) for n, size in sizes.items()]
    assert files[0]["mb_per_sec"] == pytest.approx(0.700001 / files[0]["seconds"])
    assert len(bench("read", tmp_path, "--limit", 2)) == 2


def test_read_tells_the_page_cache_from_the_disk(headrace, bench, tmp_path):
    path = tmp_path / "a.bin"
    path.write_bytes(os.urandom(1 << 20))
    assert bench("read", path)[0]["cached"] is True
    assert "The page cache served 1 of the 1 files" in said(headrace("bench", "read", path))

    # Whether pages can be dropped depends on the disk. A file that was is found cold without --cold too.
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    stays = resident_bytes(path) > 0
    assert [bench("read", path, *flags)[0]["cached"] for flags in [[], [], ["--cold"]]] == [stays, True, stays]


def test_read_keeps_the_files_before_an_interrupt(headrace, tmp_path):
    (tmp_path / "a").write_bytes(b"small")
    with (tmp_path / "b").open("wb") as sparse:
        sparse.truncate(200 << 30)
    files = interrupt_once_reported(headrace, tmp_path / "report", "read", tmp_path / "a", tmp_path / "b")
    assert [file["bytes"] for file in files] == [5]


def test_both_read_a_bucket(bench, minio, shards):
    bucket = minio.new_bucket()
    minio.upload(shards, f"{bucket}/in")
    files = bench("read", f"s3://{bucket}/in", "--cold", env=minio.env)
    expected = [(f"s3://{bucket}/in/{tar.name}", tar.stat().st_size, False) for tar in sorted(shards.iterdir())]
    assert [(file["path"], file["bytes"], file["cached"]) for file in files] == expected
    [count] = bench("decode", f"s3://{bucket}/in/{{0..3}}.tar", "--workers", 2, env=minio.env)
    assert count["audio_hours"] == pytest.approx(3 * SHARD_HOURS)
    assert count["missing"] == [f"s3://{bucket}/in/1.tar"]


def test_every_count_of_workers_decodes_the_same_hours_from_the_same_cache(bench, shards):
    with (shards / "0.tar").open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    counts = bench("decode", shards, "--workers", "1,2,4", "--repeats", 3)
    assert [count["workers"] for count in counts] == [1, 2, 4]
    for count in counts:
        assert (count["shards"], count["samples"], count["cached_share"]) == (3, 9, 1)
        assert count["audio_hours"] == pytest.approx(3 * SHARD_HOURS)
        assert count["elapsed_s"] == sorted(count["runs_s"])[1]
        assert count["audio_sec_per_sec"] == pytest.approx(3 * SHARD_HOURS * 3600 / count["elapsed_s"])


def test_the_first_shards_that_exist_are_taken_and_the_missing_are_named(headrace, bench, members, shards, tmp_path):
    for name in "bde":
        write_tar(tmp_path / name / "audio.tar", members if name != "e" else {})
    pq.write_table(pa.table({"shard_dir": list("abbcde")}), tmp_path / "inventory.parquet")
    for source, missing in [
        (shards / "{0..4}.tar", [shards / "1.tar", shards / "4.tar"]),
        (tmp_path / "inventory.parquet", [tmp_path / "a/audio.tar", tmp_path / "c/audio.tar"]),
    ]:
        [count] = bench("decode", source, "--workers", 1, "--shards", 2)
        assert (count["shards"], count["samples"], count["shards_missing"]) == (2, 6, 2)
        assert count["missing"] == list(map(str, missing))
        table = headrace("bench", "decode", source, "--shards", 2).stdout
        assert f"2 of the 5 shards are missing: {missing[0]}, {missing[1]}" in table
        assert "the first 2 of 3 shards" in table


def test_workers_that_outnumber_the_shards_or_the_cores_get_a_warning(headrace, shards):
    assert "outnumber" not in headrace("bench", "decode", shards, "--json").stderr
    warnings = headrace("bench", "decode", shards, "--workers", "1,1024", "--json").stderr
    assert "1024 workers outnumber the shards (3)" in warnings
    assert "1024 workers outnumber the cores" in warnings


def test_the_hours_are_those_decoded_and_not_those_that_headers_promise(headrace, members, tmp_path):
    flac = members["0.flac"]
    tar = write_tar(tmp_path / "a.tar.gz", {"cut.flac": flac[: len(flac) // 2], "bad.wav": b"not audio"}, "w:gz")
    result = headrace("bench", "decode", tar, "--json", status=3)
    [count] = result.summary
    assert (count["samples"], count["samples_damaged"], count["samples_failed"]) == (1, 1, 1)
    assert 0.5 < count["audio_hours"] * 3600 < 0.76
    assert "bad.wav" in result.stderr


def test_a_table_of_audio_is_a_shard(bench, members, tmp_path):
    audio = [{"bytes": content, "path": name} for name, content in members.items() if not name.endswith(".txt")]
    pq.write_table(pa.table({"audio": audio}), tmp_path / "train.parquet")
    pq.write_table(pa.table({"speaker": ["a"]}), tmp_path / "speakers.parquet")
    [count] = bench("decode", tmp_path)
    assert (count["shards"], count["audio_hours"]) == (1, pytest.approx(SHARD_HOURS))


def test_a_film_gives_frames_unless_its_sound_is_asked_for_or_is_all_that_it_has(bench, ffmpeg, tmp_path):
    sound = ["-f", "lavfi", "-i", "sine=d=4:r=16000"]
    ffmpeg(*sound, "-f", "lavfi", "-i", "testsrc=d=4:s=64x48:r=10", "-c:a", "flac", "-c:v", "mpeg4", tmp_path / "a.mkv")
    ffmpeg(*sound, "-c:a", "flac", tmp_path / "b.mkv")
    tar = write_tar(tmp_path / "films.tar", {name: (tmp_path / name).read_bytes() for name in ["a.mkv", "b.mkv"]})

    def decoded(*args):
        [count] = bench("decode", *args, "--workers", 1)
        return np.round([count["audio_hours"] * 3600, count["video_hours"] * 3600, count["frames"]], 1).tolist()

    assert decoded(tar) == [4, 4, 4]
    assert decoded(tar, "--media", "audio") == [8, 0, 0]
    assert decoded(tmp_path / "a.mkv", "--media", "video", "--fps", 2) == [0, 4, 8]


def test_an_interrupted_decode_keeps_its_timings_and_its_chart(headrace, shards, tmp_path):
    flags = ["--workers", "1,2,3", "--repeats", 1000]
    counts = interrupt_once_reported(headrace, tmp_path / "report", "decode", shards, *flags)
    assert counts[0]["samples"] == 9
    assert "Scaling by workers" in next((tmp_path / "report").glob("*.html")).read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["read", "nothing.tar"], "nothing.tar does not exist"),
        (["decode", "shards/{7..9}.tar"], "3 of the 3 files are missing"),
        (["decode", "shards", "--workers", "1,0"], "from 1 to 1024"),
        (["decode", "shards", "--workers", "2,2"], "names 2 twice"),
        (["decode", "m.jsonl"], "is a manifest"),
        (["decode", "texts.tar"], "nothing to decode"),
    ],
)
def test_a_wrong_call_is_refused(headrace, shards, tmp_path, args, message):
    (tmp_path / "m.jsonl").write_text("{}")
    write_tar(tmp_path / "texts.tar", {"notes.md": b"a"})
    assert message in headrace("bench", *args, status=2, cwd=tmp_path).stderr


def test_a_job_says_which_stage_held_it_back(transcribe, clips, write_wav, tmp_path):
    result = transcribe(*clips, "-o", tmp_path / "out", "--json")
    assert result.summary["held_back_by"] == "model"
    assert f"Held back by the model for {100 * result.summary['held_back_share']:.0f}% of the time." in result.stderr

    again = transcribe(*clips, "-o", tmp_path / "out", "--json")
    assert (again.summary["held_back_by"], again.summary["held_back_share"]) == (None, None)
    assert "Held back" not in again.stderr

    # Silence is decoded, and never reaches the model.
    silence = write_wav(tmp_path / "silence.wav", seconds=1200, rate=8000)
    assert transcribe(silence, "--json").summary["held_back_by"] == "workers"
