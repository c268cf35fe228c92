"""How many requests pump() keeps in flight."""

import operator
from dataclasses import dataclass

from headrace._errors import UsageError


@dataclass
class Fixed:
    """Always `n`."""

    n: int

    def __post_init__(self) -> None:
        if operator.index(self.n) < 1:
            raise UsageError(f"A fixed window must be at least 1, not {self.n}.")


@dataclass
class Auto:
    """As many as the server does best with, up to `max_limit`. The other fields tune saturate's search, not ours."""

    target_waiting: int | None = None
    initial: int | None = None
    min_limit: int | None = None
    max_limit: int | None = None
    step: int | None = None
    kv_hi: float | None = None
    hits_lo: float | None = None
    improve: float | None = None
    stall_ticks: int | None = None
    bp_frac: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.max_limit is not None and operator.index(self.max_limit) < max(self.min_limit or 1, 1):
            raise UsageError(f"max_limit must be at least 1 and at least min_limit, not {self.max_limit}.")
