"""Two servers on loopback: a proxy in front of MinIO, and a stand-in for Hugging Face's S3 gateway."""

import contextlib
import hashlib
import hmac
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from buckets import KEY, SECRET


def signature(method, target, headers, names):
    """AWS's signature version 4, with the tests' secret."""
    url = urlsplit(target)
    query = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in parse_qsl(url.query, keep_blank_values=True))
    lines = [method, quote(unquote(url.path)), "&".join(f"{k}={v}" for k, v in query)]
    lines += [*(f"{name}:{headers[name]}" for name in names), "", ";".join(names), headers["x-amz-content-sha256"]]
    scope = [headers["x-amz-date"][:8], "us-east-1", "s3", "aws4_request"]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for text in [*scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])]:
        key = hmac.digest(key, text.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={KEY}/{'/'.join(scope)}, SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )


def refusal(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>Key {KEY} was used.</Message></Error>".encode()


class Server(ThreadingHTTPServer):
    """`answer` gives a status, headers and a body, or None to hang up. `seen` has each request's method and target."""

    request_queue_size = 128

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.seen.append((self.command, self.path))
            reply = self.server.answer(self.command, self.path, self.headers, body)
            if reply is None:
                self.close_connection = True
                return
            self.send_response_only(reply[0])
            for name, value in {"content-length": len(reply[2]), **reply[1]}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply[2])

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(Server):
    """`fault(method, target, forward)` may stand between a request and `forward()`, which gives MinIO's answer."""

    def __init__(self, minio):
        super().__init__()
        self.minio = minio
        self.env = {**minio.env, "AWS_ENDPOINT_URL": self.url}
        self.fault = None

    def answer(self, method, target, headers, body):
        def forward():
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.minio.port)) as connection:
                connection.request(method, target, body, dict(headers))
                reply = connection.getresponse()
                kept = {name.lower(): value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
                return reply.status, kept, reply.read()

        return self.fault(method, target, forward) if self.fault else forward()


class Gateway(Server):
    """The bucket me/films, by the rules of https://huggingface.co/docs/hub/storage-buckets-s3. A page has two names."""

    def __init__(self):
        super().__init__()
        self.files = {}

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if url.path.startswith("/cdn/"):
            if "Authorization" in headers:
                return refusal(400, "KeysSentToTheCdn")
            data = self.files[unquote(url.path.removeprefix("/cdn/"))]
            if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))):
                return 200, {}, data
            return 206, {}, data[int(wanted[1]) : int(wanted[2]) + 1]
        names = re.search(r"SignedHeaders=([^,]+)", headers["Authorization"])[1].split(";")
        if headers["Authorization"] != signature(method, target, headers, names):
            return refusal(403, "SignatureDoesNotMatch")
        if "Content-Encoding" in headers or headers["x-amz-content-sha256"] != hashlib.sha256(body).hexdigest():
            return refusal(400, "ChunkedOrWrongChecksum")
        if url.path == "/me/films":
            return self.list(dict(parse_qsl(url.query, keep_blank_values=True)))
        if not url.path.startswith("/me/films/"):
            return refusal(404, "NoSuchBucket")
        key = unquote(url.path.removeprefix("/me/films/"))
        if re.search(r"^\.?/|/$|//|\.\./|\.\.$|\\", key):
            return refusal(400, "InvalidKey")
        if method == "PUT":
            self.files[key] = body
        elif key not in self.files:
            return refusal(404, "NoSuchKey")
        elif method == "DELETE":
            del self.files[key]
        elif method == "GET":
            return 302, {"Location": f"{self.url}/cdn/{quote(key)}"}, b"Found"
        return 200, {}, self.files[key] if method == "HEAD" else b""

    def list(self, query):
        if query.get("list-type") != "2" or query.get("delimiter", "/") != "/":
            return refusal(501, "NotImplemented")
        prefix = query["prefix"]
        items = set()
        for key, data in self.files.copy().items():
            if key.startswith(prefix) and "delimiter" in query and (slash := key.find("/", len(prefix))) >= 0:
                items.add(f"<CommonPrefixes><Prefix>{escape(key[: slash + 1])}</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                items.add(f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size></Contents>")
        start = int(query.get("continuation-token", "0").strip("+/="))
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>+/{start + 2}=</NextContinuationToken>"
        page = "".join(sorted(items)[start : start + 2]) + (more if start + 2 < len(items) else "")
        return 200, {}, f"<ListBucketResult>{page}</ListBucketResult>".encode()
