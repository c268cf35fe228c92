"""Runs open models over a corpus and writes resumable Parquet."""

from headrace._core import __version__
from headrace._errors import Error, RowError, UsageError

__all__ = [
    "Error",
    "RowError",
    "UsageError",
    "__version__",
]
