"""What a run counted."""

import json
from dataclasses import asdict, dataclass, field


@dataclass
class Stats:
    rows_total: int = 0
    rows_done_prior: int = 0
    rows_errored_prior: int = 0  # those of rows_done_prior that have only an error
    rows_processed: int = 0  # successes
    rows_failed: int = 0
    rows_deduped: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    elapsed_s: float = 0.0
    final_limit: int = 0  # of requests in flight
    input_bound: bool = False
    breaker_opens: int = 0  # outages
    retries: int = 0
    hints: list[str] = field(default_factory=list)
    # These two describe saturate's controller, and stay empty.
    cut_reasons: dict[str, int] = field(default_factory=dict)
    bound_by: dict[str, int] = field(default_factory=dict)

    @property
    def rows_unaccounted(self) -> int:
        return self.rows_total - self.rows_done_prior - self.rows_deduped - self.rows_processed - self.rows_failed

    @property
    def tokens_per_sec(self) -> float:
        return round((self.prompt_tokens + self.completion_tokens) / self.elapsed_s, 1) if self.elapsed_s else 0.0

    def to_json(self) -> str:
        return json.dumps({**asdict(self), "tokens_per_sec": self.tokens_per_sec})
