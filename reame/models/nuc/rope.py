"""The frequencies of rotary position embedding, from a GGUF's settings."""

import math

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame.models.nuc.settings import Settings

Frequencies = NDArray[np.float64]

DEFAULT_BASE = 10000
# YaRN keeps the frequencies that complete at least 32 turns in the original context, and fully
# scales those that complete at most one.
_YARN_FAST_TURNS, _YARN_SLOW_TURNS = 32, 1


def plain_frequencies(base: float, rotated: int) -> Frequencies:
    return np.asarray(base ** (-2 * np.arange(rotated // 2) / rotated))


class Rope:
    def __init__(self, settings: Settings) -> None:
        self.scaling = settings.get("rope.scaling.type", "linear")
        if self.scaling not in ("none", "linear", "yarn", "longrope"):
            raise UnsupportedModelError("of its kind of RoPE scaling")
        self._base = settings.number("rope.freq_base", DEFAULT_BASE)
        factor = settings.number("rope.scaling.factor", settings.number("rope.scale_linear", 1))
        self._factor = 1 if self.scaling == "none" else factor
        self.original_context = settings.count(
            "rope.scaling.original_context_length", settings.count("context_length")
        )
        self.magnitude = settings.number("rope.scaling.attn_factor", 1)
        if self.scaling == "yarn":
            if self._base <= 1:
                raise UnsupportedModelError("it has YaRN with a base that is not over 1")
            self.magnitude *= 1 + 0.1 * math.log(max(1, self._factor))

    def frequencies(self, rotated: int, divisors: NDArray[np.float32] | float) -> Frequencies:
        frequencies = plain_frequencies(self._base, rotated) / divisors
        slowed = frequencies / self._factor
        if self.scaling != "yarn":
            return slowed

        def pair_with(turns: int) -> float:
            wavelength = self.original_context / (turns * 2 * math.pi)
            return rotated * math.log(wavelength) / (2 * math.log(self._base))

        first = max(0, math.floor(pair_with(_YARN_FAST_TURNS)))
        last = min(rotated - 1, math.ceil(pair_with(_YARN_SLOW_TURNS)))
        share = np.clip((np.arange(rotated // 2) - first) / max(0.001, last - first), 0, 1)
        return np.asarray(share * slowed + (1 - share) * frequencies)
