"""Importance matrices: how strongly each column of a model's matrices is used on ordinary text.

Quantizing with one spends its precision on those columns. They are stored here, and not measured
during a conversion, because CPUs round differently and every box must arrive at the same file.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# For each tensor, the mean square of the activations that meet each of its columns.
Importance = Mapping[str, NDArray[np.float32]]

# A column that the calibration text never used still counts a little.
_LOWEST_EXPONENT = -8


def load_importance(model_name: str) -> Importance:
    """Empty for a model that has none."""
    if not (path := _path(model_name)).exists():
        return {}
    with np.load(path) as exponents:
        return {name: np.ldexp(np.float32(1), exponents[name]) for name in exponents}


def save_importance(model_name: str, importance: Importance) -> Path:
    """Keeps the nearest power of two, which is precise enough, small, and exact on any CPU."""
    exponents = {}
    for name, squares in importance.items():
        relative = np.maximum(squares / np.median(squares), 2.0**_LOWEST_EXPONENT)
        exponents[name] = np.rint(np.log2(relative)).astype(np.int8)
    np.savez_compressed(path := _path(model_name), allow_pickle=False, **exponents)
    return path


def _path(model_name: str) -> Path:
    return Path(__file__).with_name(f"{model_name}.npz")
