"""An OpenAI-compatible server in this process, for faults. A test scripts its answers and reads what it was asked.

def script(request):
    return error(500) if "poison" in request.text else chat(request.text.upper())

with ScriptedServer(script) as server:
    headrace("generate", ..., "--endpoint", server.url)
assert server.requests[0].json["model"] == "scripted"

The script gets every POST, in that connection's thread, so it may block. That includes the trivial requests with which
the client asks whether the server is alive: those have `probe` set, and are kept in `probes` and not in `requests`.
"""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "scripted"


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    attempt: int = 1  # how often this body has come, this time included

    @property
    def probe(self):
        return "x-headrace-probe" in self.headers

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        """The text of a chat's last message."""
        content = self.json["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass
class Answer:
    body: object = ""  # text and bytes go as they are, anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)
    close: bool = False  # the connection afterwards, without saying so


DROP = object()  # closes the connection with no answer
HANG = object()  # never answers


def chat(content, finish_reason="stop", prompt_tokens=5, completion_tokens=3, **message):
    """A chat completion. Further keywords, such as `reasoning`, go into its message."""
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return Answer({"object": "chat.completion", "model": MODEL, "choices": [choice], "usage": usage})


def error(status, message="scripted failure", headers=None):
    return Answer({"error": {"message": message, "code": status}}, status, headers or {})


def echo(request):
    return chat(request.text)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        answer = self.server.owner.pages.get(self.path, error(404, "no such route"))
        self.send(answer(Request(self.path, self.headers, b"")) if callable(answer) else answer)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        self.send(self.server.owner.answer(Request(self.path, self.headers, body)) if len(body) == size else DROP)

    def send(self, answer):
        if answer in (DROP, HANG):
            self.close_connection = True
            return
        body = answer.body if isinstance(answer.body, str | bytes) else json.dumps(answer.body)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = answer.close

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def process_request(self, connection, address):
        self.owner.connections.append(connection)
        super().process_request(connection, address)


class ScriptedServer:
    """`script` may be replaced at any time. `pages` adds GET routes: by path, an Answer or a function of a Request."""

    def __init__(self, script=echo, pages=None, port=0):
        self.script = script
        models = Answer({"object": "list", "data": [{"id": MODEL, "object": "model"}]})
        self.pages = {"/health": Answer({}), "/v1/models": models, **(pages or {})}
        self.port = port
        self.requests, self.probes, self.connections = [], [], []
        self.in_flight = self.most_in_flight = self.bytes_in_flight = self.most_bytes_in_flight = 0
        self._attempts = {}
        self._lock = threading.Lock()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        """After stop(), on the same port."""
        self._stopped = threading.Event()
        self._listener = Listener(("127.0.0.1", self.port), Handler)
        self._listener.owner = self
        self.port = self._listener.server_port
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        """Breaks every connection, as a crash would."""
        self._listener.shutdown()
        self._listener.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._stopped.set()

    def answer(self, request):
        with self._lock:
            request.attempt = self._attempts[request.body] = self._attempts.get(request.body, 0) + 1
            (self.probes if request.probe else self.requests).append(request)
            self._count(1, request)
        try:
            answer = self.script(request)
            if answer is HANG:
                self._stopped.wait()
            return answer
        finally:
            with self._lock:
                self._count(-1, request)

    def _count(self, sign, request):
        self.in_flight += sign
        self.bytes_in_flight += sign * len(request.body)
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        self.most_bytes_in_flight = max(self.most_bytes_in_flight, self.bytes_in_flight)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
