"""Clients that each send a request, wait for its answer, and take the next one that nobody has sent."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Answer = TypeVar("Answer")


def ask_together(ask: Callable[[str], Answer], texts: list[str], clients: int) -> tuple[list[Answer], list[float]]:
    """The answers, and the seconds that each took."""

    def timed(text: str) -> tuple[Answer, float]:
        started = time.perf_counter()
        return ask(text), time.perf_counter() - started

    with ThreadPoolExecutor(clients) as pool:
        results = list(pool.map(timed, texts))
    return [answer for answer, _ in results], [seconds for _, seconds in results]
