"""A task's embeddings. Its examples' are kept, so that a refit asks a worker only for new ones."""

import asyncio
from collections.abc import Sequence

import numpy as np

from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.learning.arrays import Floats

# Each piece is one look-up in ARCA, which must not take long.
_TEXTS_AT_ONCE = 256
# For so few, most of the time is the way to the worker and back, so the models are asked at once.
# For more they take turns, since on one box they would only take each other's cores.
_FEW_TEXTS = 16
# Words of rows that are no examples, kept because later rows have most of them too.
_SPARE_TEXTS = 40_000


class Vectors:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        # By model and text, as half floats.
        self._known: dict[str, dict[str, bytes]] = {}
        self._spare = 0

    async def of_examples(self, models: Sequence[str], texts: Sequence[str]) -> Floats:
        """A row for each text, with the models' vectors side by side. ARCA keeps them too."""
        return await self._of(models, texts, keep=True, share=True)

    async def of_rows(self, models: Sequence[str], texts: Sequence[str], *, keep: bool) -> Floats:
        """A row is seldom seen twice, and asking ARCA would cost about as much as embedding it."""
        keep = keep and self._spare < _SPARE_TEXTS
        before = sum(map(len, self._known.values()))
        vectors = await self._of(models, texts, keep=keep, share=False)
        if keep:
            self._spare += sum(map(len, self._known.values())) - before
        return vectors

    async def _of(
        self, models: Sequence[str], texts: Sequence[str], *, keep: bool, share: bool
    ) -> Floats:
        if len(texts) <= _FEW_TEXTS:
            parts = await asyncio.gather(*(self._of_model(it, texts, keep, share) for it in models))
        else:
            parts = [await self._of_model(model, texts, keep, share) for model in models]
        if len(texts) > _TEXTS_AT_ONCE:
            return await asyncio.to_thread(_side_by_side, parts, len(texts))
        return _side_by_side(parts, len(texts))

    async def _of_model(
        self, model: str, texts: Sequence[str], keep: bool, share: bool
    ) -> list[bytes]:
        known, new = self._known.setdefault(model, {}), {}
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        for start in range(0, len(missing), _TEXTS_AT_ONCE):
            piece = missing[start : start + _TEXTS_AT_ONCE]
            # A worker takes no empty text, and all of those need only to be alike.
            spelled = [text or "-" for text in piece]
            request = EmbeddingRequest(model, spelled, truncate=True, reusable=share)
            for text, each in zip(piece, (await self._embeddings.embed(request))[0], strict=True):
                new[text] = np.frombuffer(each.vector, "<f4").astype(np.float16).tobytes()
            if keep:
                known.update((text, new[text]) for text in piece)
        return [known.get(text) or new[text] for text in texts]


def _side_by_side(parts: list[list[bytes]], count: int) -> Floats:
    """As half floats, and of length one."""
    if not parts or not count:
        return np.zeros((count, 0), np.float16)
    matrices = [np.frombuffer(b"".join(part), np.float16).reshape(count, -1) for part in parts]
    return matrices[0] if len(parts) == 1 else np.hstack(matrices) / np.float16(len(parts) ** 0.5)
