"""pump(): rows through an OpenAI-compatible server into an output that can be resumed."""

import atexit
import inspect
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any

from headrace import _core
from headrace._callbacks import Callbacks, log
from headrace._engine import check_launched
from headrace._errors import Error, UsageError
from headrace._outputs import Destination, Folder, OwnSink, ParquetSink, Sink
from headrace._requests import Request
from headrace._rows import Row, Rows, check_shard, is_table, shard_select, stream, table_rows
from headrace._stats import Stats
from headrace._windows import Auto, Fixed

_running: set[_core.Run] = set()


@atexit.register
def _stop_all() -> None:
    """Saves what the runs of daemon threads have finished, while Python still works."""
    for run in list(_running):
        run.stop()
        run.join()


@contextmanager
def _keywords_for_flags() -> Iterator[None]:
    """The engine's advice names the command's flags."""
    try:
        yield
    except Error as error:
        text = str(error).replace("--retry-errors", "fail_fast=0")
        error.args = (text.replace("--allow-changed-settings", "allow_changed_settings=True"),)
        raise


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def _seconds(name: str, value: Any) -> float:
    """None stands for no limit."""
    if value is not None and (not isinstance(value, Real) or not 0 < float(value) < math.inf):
        raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
    return min(float(value or math.inf), 30 * 86400)


def _with_row(parse: Callable[..., object]) -> Callable[[Row, Any], object]:
    """A parse that needs fewer than two arguments takes only the response, unless its second is named for that."""
    try:
        signature = inspect.signature(parse)
    except ValueError:
        return lambda _, response: parse(response)
    if list(signature.parameters)[1:2] in (["response"], ["resp"]):
        return parse
    try:
        signature.bind(None)
    except TypeError:
        return parse
    return lambda _, response: parse(response)


def _set_window(settings: _core.PumpSettings, window: Fixed | Auto | None) -> None:
    if isinstance(window, Fixed):
        settings.concurrency = _count("window", window.n, 1)
    elif isinstance(window, Auto):
        settings.most_concurrency = _count("max_limit", window.max_limit or 0, 0)
        if unused := [name for name, value in vars(window).items() if value is not None and name != "max_limit"]:
            log.warning("Auto's %s had no effect: the window is found by other means.", ", ".join(unused))
    elif window is not None:
        raise UsageError(f"window must be Fixed(n) or Auto(), not {window!r}.")


def _set_times(settings: _core.PumpSettings, read_timeout: float | None, timeouts: Mapping[str, Any]) -> None:
    if not isinstance(timeouts, Mapping) or not set(timeouts) <= {"connect", "write", "pool"}:
        raise UsageError(f'timeouts must be a dict of "connect", "write" or "pool", not {timeouts!r}.')
    phases = {name: _seconds(f"timeouts[{name!r}]", value) for name, value in timeouts.items()}
    settings.connect_seconds = phases.pop("connect", settings.connect_seconds)
    settings.read_seconds = _seconds("read_timeout", read_timeout) + sum(phases.values())


def _set_headers(settings: _core.PumpSettings, headers: Mapping[str, str]) -> None:
    others = []
    for name, value in headers.items():
        if name.lower() == "authorization" and value.startswith("Bearer "):
            settings.api_key = value.removeprefix("Bearer ")  # as a key, it is kept out of messages
        else:
            others.append((name, str(value)))
    settings.headers = others


def _stats(text: str) -> Stats:
    counts = json.loads(text)
    stats = Stats(**{field.name: counts[field.name] for field in fields(Stats) if field.name in counts})
    stats.input_bound = bool(stats.input_bound)
    if stats.rows_failed:
        stats.hints.append(f"{stats.rows_failed} rows failed. retry_errors=True runs them again.")
    if stats.rows_deduped:
        stats.hints.append(f"{stats.rows_deduped} rows were skipped, since an earlier row had the same id.")
    if stats.rows_errored_prior:
        stats.hints.append(f"{stats.rows_errored_prior} rows failed before. retry_errors=True runs them again.")
    for hint in stats.hints:
        log.warning(hint)
    log.info("%d rows done and %d failed in %.1f s", stats.rows_processed, stats.rows_failed, stats.elapsed_s)
    return stats


def pump(
    rows: Rows,
    to_request: Callable[[Row], Request | dict[str, Any]],
    parse: Callable[[Row, Any], Row] | Callable[[Any], Row],
    endpoint: str,
    output: str | os.PathLike[str] | ParquetSink | Sink,
    window: Fixed | Auto | None = None,
    shard: tuple[int, int] = (0, 1),
    flush_every: int | None = None,
    read_timeout: float | None = 1800.0,
    route: str = "/chat/completions",
    headers: Mapping[str, str] | None = None,
    retry_errors: bool = False,
    id_key: str | None = None,
    id_fn: Callable[[Row], object] | None = None,
    signal_source: str = "auto",
    schema: Any = None,
    prepare_workers: int = 0,
    fail_fast: int = 32,
    retry_budget_s: float | None = None,
    timeouts: Mapping[str, float | None] | None = None,
    proxy: str | bool | None = None,
    *,
    allow_changed_settings: bool = False,
) -> Stats:
    """Posts `to_request(row)` for each row that `output` lacks, and stores the columns of `parse(row, response)`.

    Calling it again resumes. The arguments are saturate's; docs/python.md describes each.
    """
    if not callable(to_request) or not callable(parse):
        raise UsageError("to_request and parse must be functions.")
    if signal_source not in ("auto", "none"):
        raise UsageError(f'signal_source must be "auto" or "none", not {signal_source!r}.')
    shard = check_shard(shard)
    pairs = shard_select(stream(table_rows(rows) if is_table(rows) else iter(rows), id_key, id_fn=id_fn), *shard)
    workers = _count("prepare_workers", prepare_workers, 0)
    flush_rows = None if flush_every is None else _count("flush_every", flush_every, 1)
    settings = _core.PumpSettings()
    settings.url = endpoint
    settings.proxy = proxy if isinstance(proxy, str) else "" if proxy is False else None
    settings.read_metrics = signal_source == "auto"
    settings.retry_errors = bool(retry_errors)
    settings.fail_fast = 0 if retry_errors else _count("fail_fast", fail_fast, 0)
    settings.retry_seconds = _seconds("retry_budget_s", retry_budget_s)
    _set_window(settings, window)
    _set_times(settings, read_timeout, timeouts or {})
    _set_headers(settings, headers or {})
    run = _core.Run(settings)
    parse_with_row = _with_row(parse)

    destination: Destination
    if isinstance(output, str | os.PathLike | ParquetSink):
        sink = output if isinstance(output, ParquetSink) else ParquetSink(output)
        sink = replace(sink, flush_every=flush_rows or sink.flush_every, schema=schema or sink.schema)
        with _keywords_for_flags():
            destination = Folder(sink, shard, allow_changed_settings)
    elif schema is not None:
        raise UsageError("schema is for an output folder, and has no effect on a sink of your own.")
    else:
        destination = OwnSink(output, retry_errors)

    callbacks = Callbacks(run, destination, pairs, to_request, parse_with_row, route, workers)
    try:
        _running.add(run)
        run.start(destination.output)
        callbacks.serve(lambda: check_launched(endpoint))
    except BaseException:
        run.stop()
        run.join()
        raise
    finally:
        _running.discard(run)
    try:
        with _keywords_for_flags():
            stats = run.result()
    except Error as error:
        raise error from callbacks.input_error or callbacks.first_error
    if callbacks.input_error:
        raise callbacks.input_error
    if stats is None:
        raise SystemExit  # Python is ending, and this is a daemon thread
    return _stats(stats)
