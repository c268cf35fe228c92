"""The calling thread's share of pump(): reading rows, making requests and parsing answers."""

import json
import logging
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from time import monotonic
from typing import Any

from headrace import _core
from headrace._errors import Error, RowError
from headrace._outputs import Destination
from headrace._requests import encode, members
from headrace._rows import Row

log = logging.getLogger("headrace")

# Reading and parsing take turns of at most this long, so that a slow one does not starve the other.
_TURN_SECONDS = 0.02

_Wire = tuple[str, bytes, str]


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """Until the block's end. pyarrow swallows a KeyboardInterrupt that comes while it looks for optional packages."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    came: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: came.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if came:
            usual(*came[0])


def _tokens(response: Any) -> tuple[int, int]:
    usage = response.get("usage") if type(response) is dict else None
    if type(usage) is not dict:
        return 0, 0
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return (
        prompt if type(prompt) is int and 0 <= prompt < 2**40 else 0,
        completion if type(completion) is int and 0 <= completion < 2**40 else 0,
    )


class Callbacks:
    def __init__(
        self,
        run: _core.Run,
        destination: Destination,
        rows: Iterator[tuple[str, Row]],
        to_request: Callable[[Row], object],
        parse: Callable[[Row, Any], object],
        route: str,
        workers: int,
    ) -> None:
        self._run, self._destination, self._rows = run, destination, rows
        self._to_request, self._parse, self._route = to_request, parse, route
        self._pool = ThreadPoolExecutor(workers, "headrace-prepare") if workers else None
        self._places = 2 * workers or 1  # for rows whose requests are being made
        self._prepared: deque[tuple[str, Row, Future[_Wire]]] = deque()
        self._preparing = 0
        self._reading = True
        self._position = 0
        self._sent: dict[int, tuple[str, Row]] = {}
        self._answers: deque[tuple[int, str | None]] = deque()
        self._logged: set[str] = set()
        self.input_error: Exception | None = None
        self.first_error: Exception | None = None  # of a callback

    def serve(self, check_server: Callable[[], None]) -> None:
        """Returns when the run has ended."""
        run = self._run
        try:
            while not run.done():
                busy = self._read() or bool(self._answers)
                wants_rows = self._reading and self._preparing < self._places
                self._answers.extend(run.answers(not busy, wants_rows))
                if self._answers:
                    self._take_answers()
                elif self._sent:
                    check_server()
        finally:
            if self._pool:
                self._pool.shutdown(wait=False, cancel_futures=True)

    @cached_property
    def _model(self) -> dict[str, str]:
        """What to add to a request that names no model. Among several there is no telling which is meant."""
        try:
            (only,) = json.loads(self._run.get("/models") or "")["data"]
            return {"model": only["id"]}
        except (ValueError, TypeError, KeyError):
            return {}

    def _make_request(self, row: Row) -> _Wire:
        request = self._to_request(row)
        fields = members(request)
        return encode(request, self._route, fields if "model" in fields else self._model | fields)

    def _blame(self, callback: str, row_id: str, error: Exception) -> str:
        """The text of the row's error. One of our own that stops a run goes on up."""
        if isinstance(error, Error) and not isinstance(error, RowError):
            raise error
        self.first_error = self.first_error or error
        if callback not in self._logged:
            self._logged.add(callback)
            log.warning("%s failed on row %s. Only this first traceback is shown.", callback, row_id, exc_info=error)
        return _printable(f"client: {type(error).__name__}: {error}")

    def _send(self, row_id: str, row: Row, make: Callable[[Row], _Wire]) -> None:
        try:
            self._run.send(row_id, *make(row))
        except Exception as error:
            self._run.send_error(row_id, self._blame("to_request", row_id, error))
        self._sent[self._position] = row_id, row
        self._position += 1

    def _prepare(self, pool: ThreadPoolExecutor, row_id: str, row: Row) -> None:
        def deliver(future: Future[_Wire]) -> None:
            self._prepared.append((row_id, row, future))
            self._run.wake()

        self._preparing += 1
        pool.submit(self._make_request, row).add_done_callback(deliver)

    def _send_prepared(self) -> None:
        row_id, row, future = self._prepared.popleft()
        self._preparing -= 1
        self._send(row_id, row, lambda _: future.result())

    def _read(self) -> bool:
        """Returns whether its turn ran out."""
        run, end = self._run, monotonic() + _TURN_SECONDS
        while self._prepared:
            self._send_prepared()
        while self._reading and self._preparing < self._places and run.has_room():
            try:
                row_id, row = next(self._rows)
            except Exception as error:
                # The rows in flight are left to finish.
                self.input_error = None if isinstance(error, StopIteration) else error
                self._reading = False
                break
            if not run.admit(row_id):
                pass
            elif self._pool:
                self._prepare(self._pool, row_id, row)
            else:
                self._send(row_id, row, self._make_request)
            if monotonic() > end:
                return True
        if not self._reading and not self._preparing:
            run.end_input(self.input_error is None)
        return False

    def _record(self, row_id: str, columns: object) -> Row:
        if not isinstance(columns, dict):
            raise TypeError(f"parse must return a dict, not a {type(columns).__name__}")
        record = {**columns, "id": row_id}
        if record.pop("error", None) is not None and "error" not in self._logged:
            self._logged.add("error")
            log.warning('The column "error" that parse returned is left out. To fail a row, raise an exception.')
        return record

    def _take_answers(self) -> None:
        end = monotonic() + _TURN_SECONDS
        records: dict[int, Row] = {}
        ended: dict[int, tuple[int, str | None, int, int]] = {}
        try:
            while self._answers and monotonic() < end:
                position, body = self._answers.popleft()
                row_id, row = self._sent.pop(position)
                if body is None:
                    continue
                try:
                    response = json.loads(body)
                    tokens = _tokens(response)
                    records[position] = self._record(row_id, self._parse(row, response))
                    ended[position] = (position, None, *tokens)
                except Exception as error:
                    ended[position] = position, self._blame("parse", row_id, error), 0, 0
        finally:
            # After Ctrl-C too, so that what has been parsed is saved.
            with _ctrl_c_put_off():
                for position, reason in self._destination.keep(records).items():
                    ended[position] = position, _printable(f"parse output not storable: {reason}"), 0, 0
                self._run.settle(list(ended.values()))
