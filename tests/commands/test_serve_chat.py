"""/v1/chat/completions, through OpenAI's own client. The models are tiny and random, so their words mean nothing."""

import base64
import contextlib
import json
import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest
from serving import TIMEOUT_SECONDS, serving

from decoders import DATA

PATH = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello there"}]
SHORT = {"messages": HELLO, "max_tokens": 12, "ignore_eos": True}
# Its stream is more than a socket's buffers hold, so it cannot end before it is read.
LONG = {"messages": HELLO, "n": 16, "ignore_eos": True, "logprobs": True, "top_logprobs": 20, "stream": True}
DIRECT = {"no_proxy": "*"}


def showing(kind, url, **more):
    parts = [{"type": f"{kind}_url", f"{kind}_url": {"url": url, **more}}, {"type": "text", "text": "What is this?"}]
    return [{"role": "user", "content": parts}]


def data_url(path):
    return f"data:application/octet-stream;base64,{base64.b64encode(path.read_bytes()).decode()}"


def refusal(server, status=400, **keys):
    answer = server.post(PATH, SHORT | keys)
    assert answer.status == status, answer.body
    return answer.json["error"]["message"]


def content(server, **keys):
    answer = server.post(PATH, SHORT | keys)
    assert answer.status == 200, answer.body
    return answer.json["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def media(ffmpeg, tmp_path_factory):
    """The folder that the server may read. Beside it is one whose name starts alike."""
    folder = tmp_path_factory.mktemp("served") / "media"
    folder.mkdir()
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=96x64:rate=10:duration=4", "-c:v", "mpeg4", folder / "a clip.mp4")
    ffmpeg("-i", folder / "a clip.mp4", "-frames:v", 1, folder / "still.png")
    shutil.copytree(folder, f"{folder}-private")
    (folder / "out.png").symlink_to(f"{folder}-private/still.png")
    (folder / "in.png").symlink_to("still.png")
    return folder


@pytest.fixture(scope="module")
def server(headrace, tiny_smolvlm, tiny_llama, media):
    flags = ["--allowed-local-media-path", media, "--allowed-media-domains", "127.0.0.1", "--max-upload", 5]
    models = ["--model", tiny_smolvlm, "--model", tiny_llama, "--precision", "fp32", "--max-frames", 3]
    flags += ["--batch", 7]  # one lane, and so one cache of prefixes
    with serving(headrace, *models, *flags, env=DIRECT) as running:
        yield running


@pytest.fixture(scope="module")
def chat(server, tiny_smolvlm):
    def create(messages=HELLO, extra=None, **options):
        options = {"model": str(tiny_smolvlm), "max_tokens": 12, **options}
        return client.chat.completions.create(
            messages=messages, extra_body={"ignore_eos": True, **(extra or {})}, **options
        )

    with server.client() as client:
        yield create


@pytest.fixture(scope="module")
def site(media):
    """A web server of our own. /N redirects N times before it gives the still, and /away to another name for itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            web.asked.append(self.path)
            name = self.path[1:]
            places = {"away": f"http://localhost:{web.server_port}/0", "local": (media / "still.png").as_uri()}
            place = f"/{int(name) - 1}" if name.isdigit() and name != "0" else places.get(name)
            body = {"0": (media / "still.png").read_bytes(), "large": bytes(3 << 20)}.get(name)
            self.send_response(302 if place else 200 if body else 404)
            self.send_header("Location", place or "")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.asked, web.url = [], f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=(0.02,)).start()
        yield web
        web.shutdown()


def test_the_openai_client_streams_a_chat_about_a_video(chat, media):
    messages = showing("video", data_url(media / "a clip.mp4"))
    whole = chat(messages)
    *chunks, last = chat(messages, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content != ""
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert {(chunk.id, chunk.object) for chunk in chunks} == {(last.id, "chat.completion.chunk")}
    assert chunks[-1].frame_times == whole.frame_times == [pytest.approx([0, 1.9, 3.9])]
    assert (last.choices, last.usage.completion_tokens) == ([], 12)
    assert last.usage.total_tokens == whole.usage.prompt_tokens + 12


def test_models_say_what_they_take(server):
    models = server.request("/v1/models").json["data"]
    assert [(model["kind"], model["input_modalities"]) for model in models] == [
        ("chat", ["text", "image", "video"]),
        ("chat", ["text"]),
    ]
    assert "No chat model gpt-4o" in refusal(server, 404, model="gpt-4o")
    assert "no translation model" in server.translate().json["error"]


def test_other_spellings_of_a_conversation_get_the_same_reply(server, chat):
    reply = chat().choices[0].message
    plain = [{"role": "system", "content": "Be brief."}, *HELLO, {"role": "assistant", "content": reply.content}]
    other = [{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}, *HELLO, reply.model_dump()]
    harmless = {"tools": [], "tool_choice": "none", "response_format": {"type": "text"}, "logit_bias": {}, "user": "a"}
    assert content(server, messages=other + HELLO, **harmless) == content(server, messages=plain + HELLO)


def test_a_seed_repeats_a_sample_and_each_choice_has_its_own(chat):
    def sample(**options):
        return [choice.message.content for choice in chat(temperature=2, **options).choices]

    three = sample(seed=7, n=3)
    assert len({*three, *sample(), *sample(), *sample(seed=8)}) == 6
    assert sample(seed=7) == three[:1]
    assert sample(extra={"top_k": 1}) == sample(top_p=0) == [chat().choices[0].message.content]
    streamed = [""] * 3
    for chunk in chat(temperature=2, seed=7, n=3, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert streamed == three


def test_a_stop_ends_the_text_before_it(chat):
    text = chat(max_tokens=40).choices[0].message.content
    stop = next(text[at : at + 2] for at in range(3, len(text)) if text[at : at + 2].isascii())
    choice = chat(max_tokens=40, stop=["never said", stop]).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text.partition(stop)[0], "stop")


def test_log_probabilities_spell_the_reply_and_stream_alike(chat, tiny_llama):
    options = {"model": str(tiny_llama), "logprobs": True, "top_logprobs": 3}
    choice = chat(**options).choices[0]
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode(errors="replace") == choice.message.content
    for token in tokens:
        best, second, third = token.top_logprobs
        assert (best.bytes, best.logprob) == (token.bytes, pytest.approx(token.logprob, abs=1e-5))
        assert 0 > best.logprob >= second.logprob >= third.logprob > -math.inf
    pieces = [chunk.choices[0].logprobs for chunk in chat(stream=True, **options)]
    assert [token for piece in pieces if piece for token in piece.content] == tokens


def test_a_reply_whose_prompt_opens_the_think_tag_is_reasoning_from_its_start(headrace, tiny_qwen3, tmp_path):
    folder = shutil.copytree(tiny_qwen3, tmp_path / "thinker")
    shutil.copy(DATA / "templates/thinking.jinja", folder / "chat_template.jinja")
    with serving(headrace, "--model", folder) as server, server.client() as client:
        asked = {"model": str(folder), "messages": HELLO, "max_tokens": 12, "stop": "think"}
        message = client.chat.completions.create(**asked).choices[0].message
        deltas = [chunk.choices[0].delta for chunk in client.chat.completions.create(**asked, stream=True)]
    assert message.content == "".join(delta.content or "" for delta in deltas) == ""
    assert message.reasoning_content == "".join(getattr(delta, "reasoning", "") for delta in deltas) != ""


def test_a_repeated_prompt_is_counted_as_cached(chat):
    messages = [{"role": "user", "content": "Nobody has asked this yet. " * 8}]
    first, second = (chat(messages).usage for _ in range(2))
    assert first.prompt_tokens_details.cached_tokens == 0
    assert 0 < second.prompt_tokens_details.cached_tokens < second.prompt_tokens == first.prompt_tokens


def test_clients_at_once_get_what_each_gets_alone(server, media):
    asked = [showing("video", (media / "a clip.mp4").as_uri()), showing("image", data_url(media / "still.png")), HELLO]
    alone = [content(server, messages=messages) for messages in asked]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda messages: content(server, messages=messages), asked * 4)) == alone * 4


@pytest.mark.parametrize(
    ("extra", "count"),
    [
        ({"mm_processor_kwargs": {"fps": 0.5}}, 2),
        ({"mm_processor_kwargs": {"max_frames": 8}}, 4),
        ({"media_io_kwargs": {"video": {"num_frames": 6}}}, 6),
    ],
)
def test_a_request_chooses_its_frames(chat, media, extra, count):
    answer = chat(showing("video", (media / "a clip.mp4").as_uri()), extra, n=2, temperature=0)
    assert ([len(times) for times in answer.frame_times], answer.flags) == ([count], [])
    assert answer.choices[0].message == answer.choices[1].message


def test_a_videos_sound_is_flagged_as_unused(chat, ffmpeg, media, tmp_path):
    ffmpeg("-i", media / "a clip.mp4", "-f", "lavfi", "-i", "sine=duration=4", "-c:v", "copy", tmp_path / "a.mov")
    assert chat(showing("video", data_url(tmp_path / "a.mov"))).flags == ["unused_sound"]


def test_a_cut_video_is_flagged(chat, ffmpeg, media, tmp_path):
    ffmpeg("-i", media / "a clip.mp4", "-c", "copy", "-movflags", "faststart", cut := tmp_path / "cut.mp4")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    assert chat(showing("video", data_url(cut))).flags == ["damaged_input"]


def test_low_detail_turns_tiles_off(chat, media):
    url = data_url(media / "still.png")
    low, auto, high = (chat(showing("image", url, detail=d)).usage.prompt_tokens for d in ("low", "auto", "high"))
    assert low < auto == high


def test_files_are_read_only_under_the_allowed_folder(server, media):
    expected = content(server, messages=showing("image", data_url(media / "still.png")))
    for name in ("still.png", "in.png", "../media/still.png"):
        assert content(server, messages=showing("image", f"file://{media}/{name}")) == expected
    outside = ["-private/still.png", "-private/none.png", "/../media-private/still.png", "/out.png"]
    for tail in [*outside, "/%2e%2e/media-private/still.png", "/none.png", ""]:
        url = f"file://{media}{tail}"
        message = refusal(server, messages=showing("image", url))
        assert message == f"messages[0].content[0]: {url} is not a file under --allowed-local-media-path."


def test_a_failed_fetch_is_named_without_its_password_or_query(server, site):
    message = refusal(server, messages=showing("image", site.url.replace("//", "//user:secret@") + "/gone?sig=secret"))
    assert f"cannot fetch {site.url}/gone: HTTP 404" in message
    assert "secret" not in message


def test_urls_are_fetched_only_from_allowed_hosts_and_within_limits(server, site, media):
    expected = content(server, messages=showing("image", data_url(media / "still.png")))
    assert content(server, messages=showing("image", f"{site.url}/5")) == expected
    site.asked.clear()
    reasons = {"6": "more than 5 times", "away": "localhost is not among", "local": "no valid http", "none": "HTTP 404"}
    for name, reason in reasons.items():
        assert reason in refusal(server, messages=showing("image", f"{site.url}/{name}"))
    assert "is not among" in refusal(
        server, messages=showing("image", f"http://127.0.0.1@localhost:{site.server_port}/0")
    )
    assert "/0" not in site.asked
    assert "may be fetched" in refusal(server, messages=showing("image", f"{site.url}/large") * 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"messages": []}, "messages must be a list"),
        ({"messages": [{"role": "tool", "content": "4"}]}, 'messages[0].role is "tool"'),
        ({"messages": [*HELLO, {"role": "user"}]}, "messages[1].content is missing"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "tool_calls is not supported"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, '"file", which is not'),
        ({"messages": showing("video", "data:video/mp4;base64,anVuaw==")}, "messages[0].content[0]: "),
        ({"messages": showing("image", "data:image/png,a")}, "must be in base64"),
        ({"messages": showing("image", "a.png")}, "is not a data:"),
        ({"messages": showing("image", "a.png") * 33}, "more than 32 images"),
        ({"messages": showing("video", "a.mp4"), "mm_processor_kwargs": {"max_frames": 2000}}, "limit is 1280"),
        ({"tools": [{"type": "function"}]}, "tools is not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format is not supported"),
        ({"logit_bias": {"1": 5}}, "logit_bias is not supported"),
        ({"max_token": 5}, "max_token is not supported"),
        ({"chat_template_kwargs": {"persona": "a"}}, "chat_template_kwargs.persona is not supported"),
        ({"max_tokens": 1.5}, "max_tokens must be a whole number"),
        ({"temperature": "1"}, "temperature must be a number"),
        ({"n": 17}, "n must be"),
        ({"stop": [""]}, "stop must be"),
        ({"top_logprobs": 2}, "needs logprobs"),
    ],
)
def test_a_bad_body_is_a_plain_400_that_names_the_key_even_for_a_stream(server, keys, message):
    assert message in refusal(server, stream=True, **keys)


def test_bodies_that_are_not_json_or_too_large_are_refused(server):
    typed = {"Content-Type": "application/json"}
    assert [server.request(PATH, body, typed).status for body in (b"", b"[]", b'{"a', b"[" * 99)] == [400] * 4
    assert server.request(PATH, b"\xef\xbb\xbf" + json.dumps(SHORT).encode(), typed).status == 200
    assert server.request(PATH, json.dumps(SHORT)).status == 415
    assert "4 MiB of text" in refusal(server, 413, messages=[{"role": "user", "content": "a" * (9 << 19)}])


def test_media_that_a_model_cannot_take_is_named(server, tiny_llama, media):
    clip = (media / "a clip.mp4").as_uri()
    assert "reads only text" in refusal(server, model=str(tiny_llama), messages=showing("video", clip))
    assert "send it as a video_url" in refusal(server, messages=showing("image", clip))


def test_a_prompt_past_the_context_says_by_how_much_and_what_to_lower(server, chat, media):
    context = server.request("/v1/models").json["data"][0]["max_model_len"]
    messages = [*showing("video", (media / "a clip.mp4").as_uri()), {"role": "user", "content": "a b " * context}]
    with pytest.raises(openai.BadRequestError, match=r"\d+ too many.*Lower mm_processor_kwargs\.max_frames") as caught:
        chat(messages, stream=True)
    assert caught.value.code == "context_length_exceeded"


def test_a_stream_keeps_its_connection_and_needs_no_chunks_for_an_old_proxy(server):
    body = json.dumps(SHORT | {"stream": True})
    with server.connection() as connection:
        for _ in range(2):
            connection.request("POST", PATH, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.headers.get_content_type() == "text/event-stream"
            assert response.read().endswith(b"}\n\ndata: [DONE]\n\n")
            assert not response.will_close
    old = server.raw(
        f"POST {PATH} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    assert old.headers["Transfer-Encoding"] is None
    assert old.body.startswith(b"data: {")
    assert old.body.endswith(b"data: [DONE]\n\n")


def test_by_default_no_file_is_read_and_no_url_fetched_and_a_key_guards_streams(headrace, tiny_smolvlm, media, site):
    site.asked.clear()
    with serving(headrace, "--model", tiny_smolvlm, "--api-key", "sesame", env=DIRECT) as server:
        assert "API key" in refusal(server, 401, stream=True)
        flags = {(media / "still.png").as_uri(): "--allowed-local-media-path", f"{site.url}/0": "--allow-media-urls"}
        for url, flag in flags.items():
            with server.client("sesame") as client, pytest.raises(openai.BadRequestError, match=flag):
                client.chat.completions.create(model=str(tiny_smolvlm), messages=showing("image", url))
    assert site.asked == []


@contextlib.contextmanager
def unread_stream(server, **keys):
    with server.connection() as connection:
        connection.request("POST", PATH, json.dumps(LONG | keys), {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            assert response.status == 200
            yield response


def test_a_stream_holds_its_place_until_its_client_hangs_up_and_outlasts_sigterm(headrace, tiny_llama):
    with serving(headrace, "--model", tiny_llama, "--max-queue", 1, "--batch", 1, "--client-timeout", 3600) as server:
        with unread_stream(server):
            assert "queue is full" in refusal(server, 429, stream=True)
        server.wait_for(lambda: server.metric("requests_total", route=PATH, status="499") == 1)
        server.wait_for(lambda: server.metric("engine_running") + server.metric("engine_waiting") == 0)
        before = server.metric("completion_tokens_total")
        content(server)
        assert server.metric("completion_tokens_total") == before + 12

        with unread_stream(server, max_tokens=200) as response:
            server.process.terminate()
            assert any("Stopping" in line for line in server.process.stderr)
            assert response.read().endswith(b"data: [DONE]\n\n")
        assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_a_failure_within_a_stream_is_its_last_event(headrace, tiny_smolvlm, media, tmp_path):
    shutil.copy(media / "still.png", still := tmp_path / "still.png")
    flags = ["--allowed-local-media-path", tmp_path, "--batch", 1, "--threads", 1, "--client-timeout", 3600]
    with serving(headrace, "--model", tiny_smolvlm, *flags) as server:
        with unread_stream(server, messages=showing("image", still.as_uri())) as response:
            still.unlink()  # which the later choices have yet to open
            last = response.read().splitlines()[-2]
        assert "still.png" in json.loads(last.removeprefix(b"data: "))["error"]["message"]
        assert server.request("/health").status == 200


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--allowed-local-media-path", "./none"], "must be a folder"),
        (["--allowed-media-domains", "https://media.example"], "must be one host"),
        (["--max-frames", 2000], "at most 1280"),
    ],
)
def test_a_wrong_media_flag_starts_no_server(headrace, args, message):
    assert message in headrace("serve", "--port", 0, "--model", "./none", *args, status=2).stderr
