"""The calls of src/headrace/base/file_system.h, on fsspec. They come from any thread, and are tried again there."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import fsspec

from headrace._errors import Error, UsageError

# A URL, whether it is a folder, and its size.
Entry = tuple[bytes, bool, int]
T = TypeVar("T")

_PASSING_STATUSES = (408, 409, 429)
# huggingface_hub reports these as missing files.
_HUB_ABSENCES = ("BucketNotFoundError", "RepositoryNotFoundError", "RevisionNotFoundError")


@cache
def _hub() -> Any:
    """fsspec would make one for each thread, and each would list a file's whole folder before reading it."""
    return fsspec.filesystem("hf", skip_instance_cache=True)


def _open(url: bytes) -> tuple[Any, str]:
    name = os.fsdecode(url)
    if name.startswith("hf://"):
        return _hub(), name.removeprefix("hf://")
    files, path = fsspec.core.url_to_fs(name)
    return files, path


def _refusal(error: BaseException | None) -> BaseException | None:
    """The one among an exception and its causes that says why asking again is in vain."""
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, PermissionError | NotImplementedError) or type(error).__name__ in _HUB_ABSENCES:
            return error
        if status in range(400, 500) and status not in (404, *_PASSING_STATUSES):
            return error
        error = error.__cause__
    return None


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}".rstrip(".: ")


@contextmanager
def _doing(verb: str, url: bytes) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        name = os.fsdecode(url)
        if refusal := _refusal(error):
            hint = " Check the name, and that HF_TOKEN gives that right." if name.startswith("hf://") else ""
            raise UsageError(f"cannot {verb} {name}: {_describe(refusal)}.{hint}") from None
        raise Error(f"cannot {verb} {name}: {_describe(error)}") from None


def _if_there(files: Any, path: str, ask: Callable[[], T]) -> T | None:
    """A miss may come from a listing that the file system kept, so it is asked twice."""
    for _ in range(2):
        try:
            return ask()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            files.invalidate_cache(path)
            if _refusal(error):
                raise
    return None


def _entry(url: bytes, info: dict[str, Any]) -> Entry:
    folder = info["type"] == "directory"
    if not folder and info.get("size") is None:
        raise UsageError(f"the size of {os.fsdecode(url)} is not known, so it cannot be read in parts. Download it.")
    return url, folder, 0 if folder else info["size"]


def _children(files: Any, path: str) -> list[dict[str, Any]]:
    return [info for info in files.ls(path, detail=True) if info["name"].strip("/") != path.strip("/")]


def _descendants(files: Any, path: str) -> list[dict[str, Any]]:
    if type(files).find is not fsspec.AbstractFileSystem.find:
        return [info for name, info in files.find(path, detail=True).items() if name.strip("/") != path.strip("/")]
    # fsspec's own walk passes over a folder that it fails to list.
    found = []
    for info in _children(files, path):
        found += _descendants(files, info["name"]) if info["type"] == "directory" else [info]
    return found


def check(url: bytes) -> None:
    name = os.fsdecode(url)
    chain, _, rest = name.partition("://")
    if re.match(r"[^/]*:[^/]*@", rest):
        raise UsageError(
            f"a password in a {chain}:// URL would reach logs and the output folder. Give it in fsspec's configuration."
        )
    if "::" in rest:
        raise UsageError(f"{name} is a chain of paths. Only the last link may have one, as in simplecache::gs://a/b.")
    for protocol in chain.split("::"):
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise UsageError(f"fsspec cannot open {name}: {str(error).rstrip('.')}.") from None


def find(url: bytes) -> Entry | None:
    with _doing("read", url):
        files, path = _open(url)
        return _if_there(files, path, lambda: _entry(url, files.info(path)))


def list_folder(url: bytes, recursive: bool) -> list[Entry]:
    with _doing("list", url):
        files, path = _open(url)
        files.invalidate_cache(path)
        if recursive:
            files.invalidate_cache()  # the folders below it too
        listed = _if_there(files, path, lambda: (_descendants if recursive else _children)(files, path)) or []
        prefix = f"{path.strip('/')}/".lstrip("/")
        names = (os.fsencode(info["name"].strip("/").removeprefix(prefix)) for info in listed)
        return [_entry(url + b"/" + name, info) for name, info in zip(names, listed, strict=True)]


def read(url: bytes, offset: int, size: int | None) -> bytes | None:
    with _doing("read", url):
        files, path = _open(url)
        # Without it, a range of a file on the Hub is fetched with 5 MiB more.
        options = {"cache_type": "none"} if files.protocol == "hf" else {}
        end = None if size is None else offset + size
        return _if_there(files, path, lambda: bytes(files.cat_file(path, start=offset, end=end, **options)))


def write(url: bytes, data: bytes) -> None:
    with _doing("write", url):
        files, path = _open(url)
        # The paths of object stores have no root. They need no folders, and makedirs() would make a misspelt bucket.
        if path.startswith("/"):
            with suppress(FileExistsError):
                files.makedirs(posixpath.dirname(path), exist_ok=True)
        files.pipe_file(path, data)


def remove(url: bytes) -> None:
    with _doing("delete", url):
        files, path = _open(url)
        _if_there(files, path, lambda: files.rm_file(path))
