"""The ways in which images and videos reach a server."""

import base64
import shutil
import tarfile
import threading

import numpy as np
import pytest
from conftest import TIMEOUT_SECONDS
from scripted_server import Answer, ScriptedServer, chat, error

REPLY = "A test card.\n<0.5 - 9> It moves"


def urls_of(request):
    content = [] if request.probe else request.json["messages"][-1]["content"]
    return [(part["type"], part[part["type"]]["url"]) for part in content if part["type"] != "text"]


def bytes_of(url):
    return base64.b64decode(url.split(",")[1], validate=True)


def rows_sent(server):
    """The requests that were not trials."""
    return [request for request in server.requests if request.json["max_tokens"] > 1]


def like_vllm(files=True, videos=True, choice=True):
    def script(request):
        numbers = request.json.get("media_io_kwargs", {}).get("video", {}) if choice else {}
        tokens = 10
        for kind, url in urls_of(request):
            if url.startswith("file:") and not files:
                return error(400, "Cannot load local files without `--allowed-local-media-path`.")
            if kind == "video_url" and not videos:
                return error(400, "unsupported content[].type")
            tokens += int(min(numbers.get("num_frames", 32), 4 * numbers.get("fps", 4)))
        return chat(REPLY, prompt_tokens=tokens)

    return script


@pytest.fixture(scope="module")
def clip(ffmpeg, tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "a clip #1 é%.mp4"
    source = "testsrc=size=96x64:rate=10:duration=4"
    ffmpeg("-f", "lavfi", "-i", source, "-c:v", "mpeg4", "-q:v", 2, "-movflags", "faststart", path)
    return path


@pytest.fixture
def server():
    with ScriptedServer(like_vllm()) as running:
        yield running


@pytest.fixture
def caption(headrace, server):
    return lambda *args, **options: headrace("caption", *args, "--endpoint", server.url, "--json", **options)


def test_a_video_goes_by_its_path_and_still_gets_its_events(caption, server, clip):
    result = caption(clip)
    assert "Videos go to the server as file:// URLs." in result.stderr
    assert [urls_of(request) for request in rows_sent(server)] == [[("video_url", clip.resolve().as_uri())]]
    [row] = result.summary["rows"]
    assert row["events"] == [{"start": 0.5, "end": 4, "text": "It moves"}]
    assert (row["duration"], row["frame_times"], row["flags"]) == (4, None, [])


def test_where_files_are_refused_auto_sends_bytes_and_file_names_the_flag(caption, server, clip, read_rows, tmp_path):
    server.script = like_vllm(files=False)
    assert "inline" in caption(clip).stderr
    stderr = caption(clip, "--media", "file", "-o", tmp_path / "out", status=1).stderr
    assert "Start it with --allowed-local-media-path" in stderr
    assert read_rows(tmp_path / "out") == []
    [[(_, url)]] = map(urls_of, rows_sent(server))
    assert url.startswith("data:video/mp4;base64,")
    assert bytes_of(url) == clip.read_bytes()


def test_where_videos_are_refused_auto_sends_frames_with_their_times(caption, server, clip, ffmpeg, tmp_path):
    def pixels(*args):
        return np.frombuffer(ffmpeg(*args, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), "u1").astype(
            int
        )

    server.script = like_vllm(videos=False)
    [row] = caption(clip, "--max-frames", 2).summary["rows"]
    [request] = rows_sent(server)
    assert row["frame_times"] == [0, 3.9]
    assert "At 0.00 seconds:At 3.90 seconds:" in request.text
    (tmp_path / "last.jpg").write_bytes(bytes_of(urls_of(request)[1][1]))
    assert np.abs(pixels("-i", tmp_path / "last.jpg") - pixels("-ss", 3.9, "-i", clip)).mean() < 5
    assert "Give --media frames" in caption(clip, "--media", "inline", status=1).stderr


def test_a_video_in_a_bucket_goes_inline(caption, server, clip, minio):
    bucket = minio.new_bucket()
    minio.put(f"{bucket}/clips/a.mp4", clip.read_bytes())
    caption(f"s3://{bucket}/clips", "-o", f"s3://{bucket}/out", env=minio.env)
    assert [bytes_of(url) for request in rows_sent(server) for _, url in urls_of(request)] == [clip.read_bytes()]
    assert [(row["id"], row["duration"]) for row in minio.read_rows(f"{bucket}/out")] == [("a.mp4", 4)]


def test_a_choice_of_frames_is_passed_on_or_else_made_here(caption, server, clip):
    flags = (clip, "--fps", 2, "--max-frames", 6)
    caption(*flags)
    assert rows_sent(server)[0].json["media_io_kwargs"] == {"video": {"fps": 2, "num_frames": 6, "max_frames": 6}}
    server.script = like_vllm(choice=False)
    assert "does not heed --fps" in caption(*flags).stderr
    assert [kind for kind, _ in urls_of(rows_sent(server)[1])] == ["image_url"] * 6
    assert "Give --media frames" in caption(*flags, "--media", "file", status=1).stderr


def test_a_vllm_that_does_not_trust_a_choice_of_frames_has_its_flag_named(caption, server, clip):
    usual = server.script
    server.pages["/v1/models"] = Answer({"data": [{"id": "marlin", "owned_by": "vllm"}]})
    server.script = lambda r: error(400, "they are disabled") if "media_io_kwargs" in r.json else usual(r)
    result = caption(clip, "--max-frames", 2)
    assert "--trust-request-mm-kwargs" in result.stderr
    assert result.summary["rows"][0]["frame_times"] == [0, 3.9]


def test_stretches_go_as_frames_and_tar_members_inline(caption, server, clip, tmp_path):
    [row] = caption(clip, "--segment-seconds", 2, "--media", "file").summary["rows"]
    assert [(event["start"], event["end"]) for event in row["events"]] == [(0.5, 2), (2.5, 4)]
    assert [[kind for kind, _ in urls_of(request)] for request in rows_sent(server)] == [["image_url"] * 2] * 2
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        tar.add(clip, "a.mp4")
    caption(tmp_path / "shard.tar", "--media", "file")
    assert bytes_of(urls_of(rows_sent(server)[-1])[0][1]) == clip.read_bytes()


def test_a_still_that_servers_seldom_read_goes_as_jpeg(caption, server, clip, ffmpeg, tmp_path):
    for name in ("a.png", "b.bmp"):
        ffmpeg("-i", clip, "-frames:v", 1, "-vf", "scale=33:17", tmp_path / name)
    caption(tmp_path)
    jpeg, png = sorted(urls_of(request)[0][1] for request in rows_sent(server))
    assert bytes_of(jpeg).startswith(b"\xff\xd8")
    assert png == (tmp_path / "a.png").resolve().as_uri()


def test_damage_is_found_though_the_server_decodes(caption, server, clip, tmp_path):
    whole = clip.read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "end.mp4").write_bytes(whole[:-20])
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 100)
    cut, end, junk = caption(tmp_path, status=3).summary["rows"]
    assert cut["flags"] == end["flags"] == ["damaged_input"]
    assert "junk.mp4" in junk["error"]
    assert len(rows_sent(server)) == 2


def test_a_clip_that_the_server_refuses_does_not_decide_for_the_others(caption, server, clip, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip.read_bytes() + b"\0\0\0\x08free")
    shutil.copy(clip, tmp_path / "b.mp4")
    usual = server.script

    def script(request):
        bad = any(
            url.endswith("/a.mp4") or (url.startswith("data:") and bytes_of(url).endswith(b"free"))
            for _, url in urls_of(request)
        )
        return error(400, "cannot decode it") if bad else usual(request)

    server.script = script
    for way in ("auto", "file"):
        bad, good = caption(tmp_path, "--media", way, "--workers", 1, status=3).summary["rows"]
        assert "cannot decode it" in bad["error"]
        assert good["error"] is good["frame_times"] is None


def test_ten_clips_that_always_give_500_are_ten_error_rows(caption, server, clip, tmp_path):
    for number in range(20):
        shutil.copy(clip, tmp_path / f"{number:02}-{'bad' if number % 2 else 'good'}.mp4")
    usual = server.script
    server.script = lambda r: error(500, "cannot decode it") if b"-bad.mp4" in r.body else usual(r)
    rows = caption(tmp_path, "--workers", 1, status=3).summary["rows"]
    assert [row["error"] for row in rows] == [None, "http 500: cannot decode it (5 tries)"] * 10


def test_large_videos_wait_for_room_while_a_server_without_metrics_is_slow(caption, server, clip, tmp_path):
    padding = 900_000  # so that in base64 three fit in 4 MiB
    for number in range(12):
        (tmp_path / f"{number}.mp4").write_bytes(clip.read_bytes() + padding.to_bytes(4) + b"free".ljust(padding - 4))
    usual, three = server.script, threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def script(request):
        if len(request.body) > padding:
            three.wait()
        return usual(request)

    server.script = script
    caption(tmp_path, "--media", "inline", "--max-in-flight", 4, "--concurrency", 64)
    assert server.most_in_flight == 3
    assert 3 * padding < server.most_bytes_in_flight <= 4 << 20


def test_trials_do_not_keep_a_slow_server_from_getting_many_clips_at_once(caption, server, clip, tmp_path):
    for number in range(32):
        shutil.copy(clip, tmp_path / f"{number}.mp4")
    usual, all_there = server.script, threading.Barrier(32, timeout=TIMEOUT_SECONDS)

    def script(request):
        if request.json["max_tokens"] > 1:
            all_there.wait()
        return usual(request)

    server.script = script
    assert caption(tmp_path).summary["rows_processed"] == 32


def test_media_that_adds_no_tokens_is_warned_of(caption, server, clip):
    server.script = lambda _: chat(REPLY)
    assert caption(clip).stderr.count("warning: videos add no prompt tokens") == 1
