"""The array types that learning uses, and two operations on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def unit_rows(vectors: Floats) -> Floats:
    """Each row at length one. A row of zeros stays so."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


def top_columns(scores: Floats, count: int) -> Ints:
    """For each row, the columns of its `count` highest scores, the highest first."""
    if count < scores.shape[1]:
        kept = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    else:
        kept = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
    order = np.argsort(-np.take_along_axis(scores, kept, axis=1), axis=1, kind="stable")
    return np.take_along_axis(kept, order, axis=1)
