"""A stand-in for one bucket of the Hugging Face Hub, with the routes that huggingface_hub's source asks."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

BUCKET = "me/films"
TOKEN = "hf_aTokenForTheTests"

# The start of a script. Xet's own protocol is left out: a file's "hash" is its bytes.
WITHOUT_XET = """
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace as Object
import huggingface_hub.utils._xet as xet

def upload(path, **_):
    data = Path(path).read_bytes()
    return Object(result=lambda: Object(xet_info=Object(hash=data.hex(), file_size=len(data))))

xet.get_xet_session = lambda: Object(new_upload_commit=lambda **_: nullcontext(Object(start_upload_file=upload)))
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply, headers = self.answer(unquote(path), query, body)
        reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def do_POST(self):
        self.do_GET()

    def answer(self, path, query, body):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error": "no"}, {"X-Error-Message": "Invalid credentials in Authorization header"}
        _, known, route = path.partition(f"/buckets/{BUCKET}")
        if not known:
            return 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}
        action, _, name = route[1:].partition("/")
        files = self.server.files
        if action == "resolve":
            if name not in files:
                return 404, {}, {"X-Error-Code": "EntryNotFound"}
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            return 206 if last else 200, files[name][int(first) : int(last) + 1 if last else None], {}
        if action == "tree":
            return 200, self.tree(name, "true" in query.lower()), {}
        if action == "paths-info":
            return 200, [self.entry(name) for name in json.loads(body)["paths"] if name in files], {}
        if action == "batch":
            for change in map(json.loads, body.splitlines()):
                if change["type"] == "addFile":
                    files[change["path"]] = bytes.fromhex(change["xetHash"])
                else:
                    files.pop(change["path"], None)
        return 200, {"id": BUCKET, "private": True, "createdAt": "2026-01-01T00:00:00Z", "size": 0, "totalFiles": 0}, {}

    def entry(self, name):
        data = self.server.files.get(name)
        return {"type": "directory" if data is None else "file", "path": name, "size": len(data or ""), "xetHash": "0"}

    def tree(self, prefix, recursive):
        names = {name for name in list(self.server.files) if name.startswith(prefix)}
        if not recursive:
            names = {"/".join(name.split("/")[: prefix.count("/") + 2 if prefix else 1]) for name in names}
        return [self.entry(name) for name in sorted(names)]

    def log_message(self, *_):
        pass


class HubBucket(ThreadingHTTPServer):
    """`files` has its contents by path, and `env` points huggingface_hub at it."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": None,
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "AWS_ACCESS_KEY_ID": None,
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
