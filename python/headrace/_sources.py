"""Rows for pump() from files and from Hugging Face datasets, with the ids that saturate 0.3 gives them."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from headrace._errors import UsageError
from headrace._rows import Row, content_id, id_text, prepare_ahead, shard_select


def bucket_rows(
    pattern: str,
    *,
    ids: str | Callable[[str], object] = "path",
    root: str | None = None,
    skip: Container[str] | None = None,
    limit: int | None = None,
    read: bool = True,
    prefetch: int = 8,
    shard: tuple[int, int] | None = None,
) -> Iterator[tuple[str, Row]]:
    """The files that match an fsspec pattern, as {"path", "bytes"}, read `prefetch` ahead.

    An id is the path, after `root` if there is one, or `ids(path)`. Files whose ids are in `skip` or in another shard
    are not read, and with `read=False` none is. `limit` counts files before those are left out.
    """
    from fsspec.core import url_to_fs

    if ids != "path" and not callable(ids):
        raise UsageError(f'ids must be "path" or a function of the path, not {ids!r}.')
    files, glob = url_to_fs(pattern)
    prefix = "" if root is None else url_to_fs(root)[1].rstrip("/") + "/"

    def id_of(path: str) -> str:
        if callable(ids):
            return id_text(ids(path))
        if not path.startswith(prefix):
            raise UsageError(f"{path} is not under the root {root}.")
        return id_text(path.removeprefix(prefix))

    paths = sorted(path for path, entry in files.glob(glob, detail=True).items() if entry["type"] != "directory")
    named = [(id_of(path), {"path": path}) for path in islice(paths, limit)]
    wanted = (pair for pair in shard_select(named, *(shard or (0, 1))) if skip is None or pair[0] not in skip)
    if not read:
        return wanted
    return prepare_ahead(wanted, lambda row: {**row, "bytes": files.cat_file(row["path"])}, prefetch)


def dataset_rows(
    dataset: str | Iterable[Row],
    config: str | None = None,
    split: str = "train",
    *,
    columns: Sequence[str] | None = None,
    limit: int | None = None,
    streaming: bool = True,
    revision: str | None = None,
    ids: str | Callable[[Row], object] = "index",
    token: str | None = None,
    shard: tuple[int, int] | None = None,
) -> Iterator[tuple[str, Row]]:
    """The examples of a dataset that is loaded already, or that the `datasets` package loads by name.

    `ids` is "index", "content", the name of a column, or a function of the example.
    """
    examples: Any = dataset
    name = None
    if isinstance(dataset, str):
        try:
            from datasets import load_dataset
        except ImportError as error:
            raise ImportError("Loading a dataset by name needs a further package: pip install datasets") from error
        examples = load_dataset(dataset, config, split=split, streaming=streaming, revision=revision, token=token)
        name = f"{dataset}@{revision}" if revision else dataset
        config = config or examples.info.config_name or "default"
    elif revision is not None or token is not None:
        raise UsageError("revision and token have no effect on a dataset that is loaded already.")
    prefix = ":".join(filter(None, (name, config, split)))
    if columns and isinstance(ids, str) and hasattr(examples, "select_columns"):
        # So that the other columns are not downloaded or decoded.
        examples = examples.select_columns(sorted({*columns, *({ids} - {"index", "content"})}))

    def pair(index: int, example: Row) -> tuple[str, Row]:
        row = {column: example[column] for column in (example if columns is None else columns)}
        if callable(ids):
            return id_text(ids(example)), row
        if ids == "index":
            return f"{prefix}:{index:09d}", row
        return content_id(row) if ids == "content" else id_text(example[ids]), row

    return shard_select((pair(*numbered) for numbered in enumerate(islice(examples, limit))), *(shard or (0, 1)))
