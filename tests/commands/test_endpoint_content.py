"""What jobs send to a server, and what they make of its answers."""

import io
import json
import math
import wave
from email import message_from_bytes

import numpy as np
import pytest
from scripted_server import Answer, ScriptedServer, chat, error

NO_KEYS = {"OPENAI_API_KEY": None, "HEADRACE_API_KEY": None, "OPENAI_BASE_URL": None}


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def job(headrace, server):
    def run(*args, env=None, **options):
        return headrace(*args, "--endpoint", server.url, "--json", env=NO_KEYS | (env or {}), **options)

    return run


@pytest.fixture
def lines(tmp_path):
    def write(*texts):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return tmp_path / "rows.jsonl"

    return write


def test_reasoning_in_any_form_has_its_own_column(job, server, lines):
    cases = {
        "cut": (chat(None, "length", reasoning="a"), "a", "", ["truncated"]),
        "reasoning": (chat("b", reasoning="a"), "a", "b", []),
        "reasoning_content": (chat("b", reasoning=None, reasoning_content="a"), "a", "b", []),
        "tags": (chat("<think>a</think>b"), "a", "b", []),
        "opened by the prompt": (chat("a</think>\n\nb"), "a", "b", []),
        "unclosed": (chat("<think>a", "length"), "a", "", ["truncated"]),
        "none": (chat("b"), None, "b", []),
    }
    server.script = lambda request: cases[request.text][0]
    summary = job("generate", lines(*cases), "--prompt", "{text}").summary
    assert [(row["reasoning"], row["text"], row["flags"]) for row in summary["rows"]] == [c[1:] for c in cases.values()]
    assert (summary["prompt_tokens"], summary["completion_tokens"]) == (5 * 7, 3 * 7)
    assert (summary["model"], summary["precision"], summary["retries"]) == ("scripted", None, 0)
    assert isinstance(summary["input_bound"], bool)
    assert summary["final_limit"] > summary["breaker_opens"] == 0


def test_marlins_unclosed_tag_starts_an_answer(job, server, lines):
    server.pages["/v1/models"] = Answer({"data": [{"id": "NemoStation/Marlin-2B"}]})
    server.script = lambda request: chat(request.text)
    rows = job("generate", lines("<think>\nb", "<think>a</think>b"), "--prompt", "{text}").summary["rows"]
    assert [(row["reasoning"], row["text"]) for row in rows] == [(None, "b"), ("a", "b")]


def test_an_answer_with_no_text_is_an_error_row_and_one_with_no_usage_has_nulls(job, server, lines):
    cases = {
        "choices": Answer({"choices": []}),
        "tool": chat(None, "tool_calls", tool_calls=[{"id": "1"}]),
        "content_filter": chat("", "content_filter"),
        "refused": chat(None, refusal="No."),
        "bare": Answer({"choices": [{"message": {"content": "Yes."}}]}),
    }
    server.script = lambda request: cases[request.text]
    *bad, bare = job("generate", lines(*cases), "--prompt", "{text}", status=3).summary["rows"]
    assert all(word in row["error"] for word, row in zip(cases, bad, strict=False))
    assert (bare["text"], bare["prompt_tokens"], bare["completion_tokens"]) == ("Yes.", None, None)


def test_flags_and_extra_keys_reach_the_server(job, server, lines):
    text = 'a "b" \\ \t\n\x01 é 😀'
    extra = {"max_tokens": None, "max_completion_tokens": 9, "chat_template_kwargs": {"style": "terse"}}
    flags = ("--temperature", 0.7, "--top-p", 0.9, "--stop", "\n", "--stop", "END", "--no-think", "--system", "S")
    job("generate", lines(text), "--prompt", "{text}", *flags, "--extra-body", json.dumps(extra))
    body = server.requests[0].json
    assert 0 <= body.pop("seed") < 2**31
    assert body == {
        "model": "scripted",
        "messages": [{"role": "system", "content": "S"}, {"role": "user", "content": text}],
        "temperature": 0.7,
        "top_p": 0.9,
        "stop": ["\n", "END"],
        "max_completion_tokens": 9,
        "chat_template_kwargs": {"enable_thinking": False, "style": "terse"},
    }


def test_a_batch_body_is_passed_on_with_its_urls_and_unknown_keys(job, server, tmp_path):
    def body(*urls):
        parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
        schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"z": 1, "a": [1.5, None]}}}
        messages = [{"role": "user", "content": [*parts, {"type": "text", "text": "url"}]}]
        return {"messages": messages, "response_format": schema, "max_completion_tokens": 7, "top_p": 0.5, "seed": -1}

    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    urls = ("https://media.invalid/a.png?x=1", "file:///elsewhere/b.png")
    line = {
        "custom_id": "1",
        "url": "/v1/chat/completions",
        "body": body(*urls, "a.png") | {"model": "gpt", "stream": True},
    }
    (tmp_path / "batch.jsonl").write_text(json.dumps(line) + "\n")
    job("generate", tmp_path / "batch.jsonl")
    sent = server.requests[0].json
    assert sent == body(*urls, "data:image/png;base64,iVBORw==") | {"model": "scripted"}
    assert list(sent["response_format"]["json_schema"]["schema"]) == ["z", "a"]


def test_the_model_comes_from_the_server_and_a_wrong_name_is_refused(job, server):
    call = ("generate", "--prompt", "Hi")
    assert "Did you mean --model scripted?" in job(*call, "--model", "scriptde", status=2).stderr
    server.pages["/v1/models"] = Answer({"data": [{"id": "a"}, {"id": "b"}]})
    assert "several models: a, b" in job(*call, status=2).stderr
    job(*call, "--model", "b")
    del server.pages["/v1/models"]
    assert "give --model" in job(*call, status=2).stderr
    job(*call, "--model", "unlisted")
    assert [request.json["model"] for request in server.requests] == ["b", "unlisted"]


def test_an_unlisted_name_will_do_if_the_server_tells_it_from_others(job, server):
    server.script = lambda r: chat("Hello") if r.json["model"] == "alias" else error(404, "no such model")
    job("generate", "--prompt", "Hi", "--model", "alias")
    assert "has no model other" in job("generate", "--prompt", "Hi", "--model", "other", status=2).stderr
    assert [request.json["model"] for request in server.requests] == ["alias"]


def test_a_key_that_may_not_list_models_will_do_for_a_named_one(job, server):
    server.pages["/v1/models"] = error(403, "Missing scopes: api.model.read")
    assert "api.model.read" in job("generate", "--prompt", "Hi", status=2).stderr
    job("generate", "--prompt", "Hi", "--model", "mine")
    assert [request.json["model"] for request in server.requests] == ["mine"]


def test_a_flag_that_would_not_be_heeded_is_refused(job, headrace, server, examples):
    generate, transcribe = ("generate", "--prompt", "Hi"), ("transcribe", examples / "river.flac")
    for call, flag, value in (
        (generate, "--precision", "int8"),
        (generate, "--threads", 1),
        (generate, "--batch", 4),
        (generate, "--beam", 2),
        (generate, "--vocabulary", 1000),
        (generate, "--media", "frames"),
        (generate, "--launch", "vllm"),
        (generate, "--launch-port", 8000),
        (generate, "--extra-body", "[1]"),
        (generate, "--extra-body", '{"messages": []}'),
        (transcribe, "--window-extra", 1),
        (transcribe, "--hotwords", "mill"),
        (("translate", "--text", "Hi", "--to", "de"), "--length-extra", 5),
    ):
        assert flag in job(*call, flag, value, status=2).stderr
    assert "needs --endpoint" in headrace(*generate, "--concurrency", 4, status=2).stderr
    assert "needs --model" in headrace(*generate, "--launch", "vllm", status=2).stderr
    assert not server.requests


def test_a_resume_may_use_another_server_but_not_another_model(job, headrace, lines, tmp_path):
    call = ("generate", lines("a", "b", "c"), "--prompt", "{text}", "-o", tmp_path / "out")
    job(*call, "--limit", 1)
    with ScriptedServer() as other:
        headrace(*call, "--limit", 2, "--endpoint", other.url.removesuffix("/v1"), "--concurrency", 1)
        other.pages["/v1/models"] = Answer({"data": [{"id": "newer"}]})
        assert 'model was "scripted"' in headrace(*call, "--endpoint", other.url, status=2).stderr
    assert [request.text for request in other.requests] == ["b"]


def test_keys_go_only_where_they_are_meant_to(job, headrace, server):
    call = ("generate", "--prompt", "Hi")
    job(*call, "--api-key", "flag", env={"HEADRACE_API_KEY": "ours"})
    job(*call, env={"HEADRACE_API_KEY": "ours", "OPENAI_API_KEY": "theirs"})
    job(*call, env={"OPENAI_API_KEY": "theirs"})
    # The server is the proxy too, so the other host is never looked for.
    far = "http://gpu.invalid/v1"
    server.pages[f"{far}/models"] = server.pages["/v1/models"]
    proxied = NO_KEYS | {
        "OPENAI_API_KEY": "theirs",
        "http_proxy": server.url.removesuffix("/v1"),
        "no_proxy": "",
        "NO_PROXY": "",
    }
    headrace(*call, "--endpoint", far, env=proxied)
    headrace(*call, "--endpoint", far, env=proxied | {"OPENAI_BASE_URL": far})
    sent = [request.headers["Authorization"] for request in server.requests]
    assert sent == ["Bearer flag", "Bearer ours", "Bearer theirs", None, "Bearer theirs"]


def test_no_secret_reaches_the_log_or_the_output(headrace, server, lines, read_rows, tmp_path):
    def script(request):
        quoted = f"{request.path} {request.body} sesame-key sesame-password"
        return error(400, quoted) if request.text == "b" else chat("ok")

    server.script = script
    server.pages["/v1/models?key=sesame-query"] = server.pages["/v1/models"]
    url = server.url.replace("//", "//me:sesame-password@") + "?key=sesame-query"
    flags = ("--endpoint", url, "--api-key", "sesame-key", "--extra-body", '{"api_key": "sesame-body"}', "--json")
    result = headrace("generate", lines("a", "b"), "--prompt", "{text}", "-o", tmp_path / "out", *flags, status=3)
    files = [path.read_text("latin-1") for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert "sesame" not in "".join([result.stdout, result.stderr, str(read_rows(tmp_path / "out")), *files])


def test_a_chat_model_translates_each_sentence(job, server):
    server.script = lambda request: chat("<think>Hm.</think>" + request.text.split("\n\n")[1].upper())
    [row] = job("translate", "--text", "Is it far? It is near.", "--from", "en", "--to", "de").summary["rows"]
    assert row["translation"] == "IS IT FAR? IT IS NEAR."
    assert ["from English into German" in request.text for request in server.requests] == [True, True]
    assert "needs --to" in job("translate", "--text", "Hi", status=2).stderr


def form_of(request):
    message = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = message.get_payload()
    return {part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True) for part in parts}


@pytest.fixture
def tone(write_wav, tmp_path):
    return write_wav(tmp_path / "tone.wav", 1.1 * np.sin(np.arange(16_000) / 5))


def test_what_a_speech_server_does_not_give_is_null(job, server, tone):
    def script(request):
        plain = form_of(request)["response_format"] == b"json"
        return Answer({"text": "Hello."}) if plain else error(400, "Currently do not support verbose_json")

    server.script = script
    [row] = job("transcribe", tone, "--prompt", "a\r\nb", "--extra-body", '{"top_k": 2, "hint": "x"}').summary["rows"]
    assert (row["text"], row["duration"]) == ("Hello.", 1)
    assert {row[key] for key in ("language", "avg_logprob", "no_speech_prob", "prompt_tokens")} == {None}
    form = form_of(server.requests[-1])
    assert [form[key] for key in ("model", "prompt", "top_k", "hint")] == [b"scripted", b"a\r\nb", b"2", b"x"]
    with wave.open(io.BytesIO(form["file"])) as sent, wave.open(str(tone)) as original:
        assert (sent.getparams(), sent.readframes(16_000)) == (original.getparams(), original.readframes(16_000))
    assert "Leave out --timestamps" in job("transcribe", tone, "--timestamps", "segment", status=1).stderr


def test_times_that_a_server_lacks_stop_the_run(job, server, tone):
    cue = {"start": 0, "end": 0.5, "text": "Hallo."}
    segments = [cue | {"avg_logprob": -0.25, "no_speech_prob": None}]
    server.script = lambda _: Answer({"text": "Hallo.", "language": "german", "segments": segments, "words": None})
    [row] = job("transcribe", tone, "--timestamps", "segment").summary["rows"]
    assert [row[key] for key in ("language", "segments", "avg_logprob", "no_speech_prob")] == ["de", [cue], -0.25, None]
    assert "--timestamps segment" in job("transcribe", tone, "--timestamps", "word", status=1).stderr
    job("transcribe", tone, "--task", "translate")
    assert server.requests[-1].path == "/v1/audio/translations"


def test_what_sglang_lacks_for_speech_is_refused(job, server, tone):
    server.pages["/v1/models"] = Answer({"data": [{"id": "whisper", "owned_by": "sglang"}]})
    server.script = lambda _: Answer({"text": "Hello.", "language": None, "segments": []})
    assert "would ignore --prompt" in job("transcribe", tone, "--prompt", "Mill", status=2).stderr
    assert "--task translate" in job("transcribe", tone, "--task", "translate", status=2).stderr
    assert "Leave out --timestamps" in job("transcribe", tone, "--timestamps", "segment", status=1).stderr


def test_letters_are_scored_from_the_likeliest_tokens_and_a_gap_is_flagged(job, server, lines, tmp_path):
    shares = {
        "all": {"A": 0.3, " A": 0.1, "B": 0.2, " C": 0.2, "The": 0.1},
        "sure": {"B": 0.9, "A": 0.09, "x": 1e-6},
        "vague": {"The": 0.5, "A": 0.2, "It": 0.1},
        "lost": {"The": 0.5, "It": 0.1},
    }

    def script(request):
        top = [{"token": token, "logprob": math.log(p)} for token, p in shares[request.text.split()[0]].items()]
        answer = chat("A")
        answer.body["choices"][0]["logprobs"] = {"content": [{"top_logprobs": top}]}
        return answer

    server.script = script
    question = {"type": "choice", "instructions": "Which?", "criteria": {"a": "", "b": "", "c": ""}}
    (tmp_path / "q.json").write_text(json.dumps({"q": question}))
    call = ("score", lines(*shares), "--column", "text", "--questions", tmp_path / "q.json")
    assert "--method letters" in job(*call, status=2).stderr
    full, sure, vague, lost = job(*call, "--method", "letters", status=3).summary["rows"]
    assert full["q"]["probabilities"] == pytest.approx({"a": 0.5, "b": 0.25, "c": 0.25})
    assert full["q"]["diagnostics"]["allowed_token_mass"] == pytest.approx(0.8)
    assert sure["q"]["probabilities"] == pytest.approx({"a": 1 / 11, "b": 10 / 11, "c": 0}, abs=1e-5)
    assert [row["flags"] for row in (full, sure, vague)] == [[], [], ["truncated"]]
    assert "no option's letter" in lost["error"]
    server.script = lambda _: chat("A")
    assert "no top_logprobs" in job(*call, "--method", "letters", status=1).stderr
