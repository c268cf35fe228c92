"""What to_request returns, and its bytes on the wire."""

import json
import mimetypes
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

Files = Mapping[str, Any] | Iterable[tuple[str, Any]]

_spell = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_QUOTED = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})


@dataclass
class Request:
    """A request that names its own route. `kind` is "json" or "multipart"."""

    kind: str
    route: str
    json: dict[str, Any] | None = None
    data: dict[str, Any] | None = None
    files: Files | None = None


def make_json_request(route: str, json: dict[str, Any]) -> Request:
    return Request("json", route, json=json)


def make_multipart_request(route: str, data: dict[str, Any], files: Files) -> Request:
    """A file is bytes, an open file, or (name, either of those) with an optional content type as a third."""
    return Request("multipart", route, data=data, files=files)


def _part(name: str, content: str | bytes, more: str = "") -> bytes:
    head = f'Content-Disposition: form-data; name="{name.translate(_QUOTED)}"{more}\r\n\r\n'
    return head.encode() + (content.encode() if isinstance(content, str) else content)


def _field_parts(fields: dict[str, Any]) -> Iterator[bytes]:
    for name, values in fields.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            text = _spell(value) if isinstance(value, bool) else "" if value is None else value
            yield _part(name, text if isinstance(text, bytes) else str(text))


def _file_parts(files: Files) -> Iterator[bytes]:
    for name, file in files.items() if isinstance(files, Mapping) else files:
        path, content, *rest = file if isinstance(file, tuple) else (getattr(file, "name", "upload"), file)
        if hasattr(content, "read"):
            if hasattr(content, "seekable") and content.seekable():
                content.seek(0)
            content = content.read()
        if path is None:
            yield _part(name, content)
            continue
        file_name = PurePath(str(path)).name.translate(_QUOTED)
        kind = (rest and rest[0]) or mimetypes.guess_type(file_name)[0] or "application/octet-stream"
        yield _part(name, content, f'; filename="{file_name}"\r\nContent-Type: {kind}')


def members(request: object) -> dict[str, Any]:
    """The JSON object or the form's fields."""
    if isinstance(request, dict):
        return request
    if not isinstance(request, Request):
        raise TypeError(f"to_request must return a dict or a Request, not a {type(request).__name__}")
    return (request.data if request.kind == "multipart" else request.json) or {}


def encode(request: object, route: str, fields: dict[str, Any]) -> tuple[str, bytes, str]:
    """The route, the body and its content type, with `fields` as the request's members."""
    if isinstance(request, Request):
        route = request.route
        if request.kind == "multipart":
            boundary = secrets.token_hex(16)
            line = f"--{boundary}".encode()
            parts = [*_field_parts(fields), *_file_parts(request.files or {})]
            body = b"".join([*(piece for part in parts for piece in (line, b"\r\n", part, b"\r\n")), line, b"--\r\n"])
            return route, body, f"multipart/form-data; boundary={boundary}"
    return route, _spell(fields).encode(), "application/json"
