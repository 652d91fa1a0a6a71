"""Token sequences, kept as C arrays so that they compare and hash without a Python loop."""

from array import array
from typing import TypeAlias

import numpy as np

Tokens: TypeAlias = "array[int]"


def common_length(first: Tokens, second: Tokens, limit: int | None = None) -> int:
    """How many leading tokens the two share, up to `limit`."""
    count = min(len(first), len(second), len(first) if limit is None else limit)
    if count == 0:
        return 0
    differs = np.frombuffer(first, np.int32, count) != np.frombuffer(second, np.int32, count)
    index = int(differs.argmax())
    return index if differs[index] else count
