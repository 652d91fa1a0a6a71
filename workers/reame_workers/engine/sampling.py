"""Picks a token from logits by Gumbel-max.

The noise is a function of the seed, the candidate, the position and the token, with no generator
state. So a position's token does not depend on how the sequence was batched, paused or drafted.
"""

import secrets
import struct
from collections import Counter
from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import NDArray

from reame.protocol.jobs import Sampling
from reame_workers.backends.protocol import Ids, Logits

# The top-p set nearly always fits in this many tokens, which avoids sorting the vocabulary.
_LIKELY_NUCLEUS = 256
# Below this, dividing by the temperature overflows, and the result is the greedy one anyway.
_MIN_TEMPERATURE = 1e-5


class Sampler:
    def __init__(self, sampling: Sampling, prompt: Iterable[int], candidate: int = 0) -> None:
        self._sampling = sampling
        self._seed = secrets.randbits(64) if sampling.seed is None else sampling.seed % 2**64
        self._candidate = candidate
        self._generated: Counter[int] = Counter()
        self._seen = set(prompt) if sampling.repetition_penalty != 1 else set()
        self._biased = np.array([token for token, _ in sampling.logit_bias], np.intp)
        self._biases = np.array([bias for _, bias in sampling.logit_bias], np.float32)

    def record(self, token: int) -> None:
        """Notes a token of the answer, for the penalties."""
        self._generated[token] += 1
        self._seen.add(token)

    def sample(self, logits: Logits, position: int, allowed: Ids | None = None) -> int:
        """Changes `logits` in place."""
        self._adjust(logits)
        scores = logits if allowed is None else logits[allowed]
        if self._sampling.temperature < _MIN_TEMPERATURE:
            best = scores.argmax()
            return int(best if allowed is None else allowed[best])
        scores = (scores - scores.max()) / np.float32(self._sampling.temperature)
        kept = self._filter(scores)
        tokens = kept if allowed is None else allowed[kept]
        return int(tokens[(scores[kept] + self._noise(position, tokens)).argmax()])

    def _adjust(self, logits: Logits) -> None:
        sampling = self._sampling
        if (penalty := sampling.repetition_penalty) != 1:
            seen = np.fromiter(self._seen, np.intp)
            logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
        if sampling.presence_penalty or sampling.frequency_penalty:
            counts = np.fromiter(self._generated.values(), np.float32)
            penalties = sampling.presence_penalty + sampling.frequency_penalty * counts
            logits[np.fromiter(self._generated, np.intp)] -= penalties
        if len(self._biased):
            logits[self._biased] += self._biases

    def _filter(self, scores: Logits) -> Ids:
        """Applies top_k, top_p and min_p in that order, and returns the indices that remain. The
        scores must be shifted so that the best is 0."""
        sampling = self._sampling
        kept = _best(scores, sampling.top_k) if sampling.top_k else np.arange(len(scores))
        if sampling.top_p < 1:
            kept = kept[_nucleus(np.exp(scores[kept]), sampling.top_p)]
        if sampling.min_p > 0:
            kept = kept[scores[kept] >= np.log(sampling.min_p)]
        return kept

    def _noise(self, position: int, tokens: Ids) -> Logits:
        key = xxhash.xxh3_64_intdigest(struct.pack("<QQQ", self._seed, self._candidate, position))
        bits = tokens.astype(np.uint32)
        for half in (key & 0xFFFFFFFF, key >> 32):
            bits = _scramble(bits ^ np.uint32(half))
        uniform = (bits.astype(np.float32) + np.float32(0.5)) * np.float32(2.0**-32)
        # log1p keeps float32's precision where it matters: at the large, rare draws.
        with np.errstate(divide="ignore"):
            noise: Logits = -np.log(-np.log1p(-uniform))
        return noise


def _best(values: Logits, count: int) -> Ids:
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]


def _nucleus(weights: Logits, share: float) -> Ids:
    """The fewest indices whose weights reach `share` of the total."""
    target = share * float(weights.sum(dtype=np.float64))
    for count in (_LIKELY_NUCLEUS, len(weights)):
        best = _best(weights, count)
        best = best[np.argsort(-weights[best])]
        reached = np.cumsum(weights[best], dtype=np.float64)
        if reached[-1] >= target:
            break
    return best[: np.searchsorted(reached, target) + 1]


def _scramble(bits: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A bijection on 32 bits with good avalanche; the constants are MurmurHash3's."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits ^= bits >> shift
        bits *= np.uint32(multiplier)
    bits ^= bits >> 16
    return bits
