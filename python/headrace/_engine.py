"""Engine: a server that lives as long as a `with` block."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from headrace import _core
from headrace._errors import Error, UsageError

_launched: dict[str, _core.Server] = {}
# A fork cannot tell whether its parent's children run.
os.register_at_fork(after_in_child=_launched.clear)


def check_launched(endpoint: str) -> None:
    """Raises Error if an Engine's server at this address has ended, since waiting for it would be in vain."""
    if server := _launched.get(endpoint):
        server.check_running()


@dataclass
class Reply:
    """The answer to a trial request."""

    status_code: int
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)


@dataclass(eq=False)
class Engine:
    """Starts a server, gives its URL once it is ready, and stops it. It never outlives this process.

    with Engine("Qwen/Qwen3-4B", engine="vllm") as endpoint:
        pump(rows, to_request, parse, endpoint, "out")
    """

    model: str | os.PathLike[str]
    engine: str = "vllm"
    port: int = 8000
    extra_args: Sequence[object] | None = None
    boot_timeout: float = 1800
    cmd: Sequence[object] | None = None
    ready_route: str = "/chat/completions"
    ready_payload: dict[str, Any] | None = None
    ready_accept: Callable[[Reply], object] | None = None
    media_folder: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.cmd, str) or isinstance(self.extra_args, str):
            raise UsageError("cmd and extra_args are lists of words. shlex.split() makes one from a command line.")
        self._server: _core.Server | None = None

    @property
    def endpoint(self) -> str:
        return self._server.url if self._server else f"http://127.0.0.1:{self.port}/v1"

    @property
    def log(self) -> Path | None:
        """The file that has the running server's output."""
        return Path(self._server.log) if self._server else None

    def __enter__(self) -> str:
        if self._server:
            raise UsageError("This Engine is running already.")
        options = _core.LaunchOptions()
        options.engine = "llama.cpp" if self.engine == "llamacpp" else self.engine
        options.model = os.fspath(self.model)
        options.command = list(map(str, self.cmd or ()))
        options.extra_arguments = list(map(str, self.extra_args or ()))
        if self.engine == "sglang" and find_spec("sglang"):
            options.python = sys.executable
        options.port = self.port
        options.boot_seconds = self.boot_timeout
        options.ready_route = self.ready_route
        options.ready_body = "" if self.ready_payload is None else json.dumps(self.ready_payload)
        accept = self.ready_accept
        media = str(Path(self.media_folder).resolve()) if self.media_folder else ""
        self._server = _core.Server(options, media, (lambda *reply: accept(Reply(*reply))) if accept else None)
        _launched[self._server.url] = self._server
        return self._server.url

    def __exit__(self, *_: object) -> None:
        server, self._server = self._server, None
        if server:
            _launched.pop(server.url, None)
            server.stop()


def _ask(url: str, headers: Mapping[str, str], payload: object = None) -> Reply | None:
    from http.client import HTTPConnection, HTTPException, HTTPSConnection
    from urllib.parse import urlsplit

    address = urlsplit(url)
    connection = (HTTPSConnection if address.scheme == "https" else HTTPConnection)(address.netloc, timeout=30)
    body = None if payload is None else json.dumps(payload)
    try:
        method = "POST" if body else "GET"
        connection.request(method, address.path, body, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        return Reply(response.status, response.read())
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()


def wait_for_health(
    endpoint: str,
    timeout_s: float = 1800,
    proc: Any = None,
    consecutive: int = 3,
    headers: Mapping[str, str] | None = None,
    poll_interval: float = 1.0,
    route: str = "/chat/completions",
    payload: dict[str, Any] | None = None,
    accept: Callable[[Reply], object] | None = None,
) -> None:
    """Waits for a server that was started some other way, such as the subprocess.Popen `proc`, as Engine does."""
    if not endpoint.startswith(("http://", "https://")):
        raise UsageError(f"The endpoint must be like http://localhost:8000/v1, not {endpoint!r}.")
    endpoint = endpoint.rstrip("/")
    trial = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1} if payload is None else payload
    deadline = time.monotonic() + timeout_s
    healthy = 0
    while time.monotonic() < deadline:
        if proc is not None and proc.poll() is not None:
            raise Error(f"The server exited with status {proc.returncode} before it was ready.")
        reply = _ask(endpoint.removesuffix("/v1") + "/health", headers or {})
        # A server that has no /health is left to the trial.
        healthy = healthy + 1 if reply and reply.status_code in (200, 404) else 0
        reply = _ask(endpoint + route, headers or {}, trial) if healthy >= consecutive else None
        if reply and (accept(reply) if accept else reply.status_code < 500):
            return
        time.sleep(poll_interval)
    raise TimeoutError(f"{endpoint} was not ready after {timeout_s} s.")
