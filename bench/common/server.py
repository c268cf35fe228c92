"""One timed run of `headrace serve`, with clients on loopback."""

import argparse
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from common.clients import ask_together
from common.processes import Run, wait_for_peak


class Client(threading.local):
    """Each thread keeps one connection open."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def request(self, path: str, body: Any = None) -> bytes:
        if body is None:
            self.connection.request("GET", path)
        else:
            self.connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        return self.answer(path)

    def upload(self, path: str, file: bytes, **fields: str) -> bytes:
        boundary = os.urandom(16).hex()
        parts = {f'name="{name}"': value.encode() for name, value in fields.items()}
        parts['name="file"; filename="file"'] = file
        heading = f"--{boundary}\r\nContent-Disposition: form-data; "
        body = b"".join(f"{heading}{name}\r\n\r\n".encode() + value + b"\r\n" for name, value in parts.items())
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        self.connection.request("POST", path, body + f"--{boundary}--\r\n".encode(), headers)
        return self.answer(path)

    def answer(self, path: str) -> bytes:
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != http.HTTPStatus.OK:
            sys.exit(f"{path} answered {response.status}: {answer.decode()}")
        return answer


def field(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        sys.exit(f"{text}headrace serve gave nothing like {pattern}")
    return found[1]


def serve(args: argparse.Namespace, ask: Callable[[Client, str], str], inputs: list[str], *flags: str) -> Run:
    command = [args.binary, "serve", "--model", args.model, "--port", "0", *flags]
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            assert process.stdout
            greeting = process.stdout.readline()
            loaded = time.perf_counter()
            log.seek(0)
            printed = log.read() + greeting
            client = Client(int(field(r"^Listening on http://127\.0\.0\.1:(\d+)", printed)))
            texts, latencies = ask_together(lambda one: ask(client, one), inputs, args.clients)
            finished = time.perf_counter()
            metrics = client.request("/metrics").decode()
        finally:
            os.kill(process.pid, signal.SIGKILL)  # process.kill() might reap it, and lose its peak memory
            peak = wait_for_peak(process)
    return Run(
        elapsed_s=finished - loaded,
        load_s=loaded - started,
        peak_rss_bytes=peak,
        texts=texts,
        isa=field(r"^Loaded .*, (\w+), threads", printed),
        tokens_in=int(field(r"^headrace_prompt_tokens_total.* (\d+)$", metrics)),
        tokens_out=int(field(r"^headrace_completion_tokens_total.* (\d+)$", metrics)),
        latencies_s=latencies,
    )
