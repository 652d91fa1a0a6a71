"""Drafts with a small model that has the large one's vocabulary."""

from array import array
from collections.abc import Iterator

import numpy as np

from reame.errors import UserError
from reame_workers.backends.protocol import Backend, Logits, Span, Tokenizer
from reame_workers.drafting.source import DraftContext, Proposal
from reame_workers.prefix.resident import ResidentPrefixes
from reame_workers.prefix.reuse import reuse_policy
from reame_workers.tokens import Tokens

# Models of one family pad their vocabularies to different sizes.
_PADDING_TOKENS = 512


def check_vocabulary(draft: Tokenizer, target: Tokenizer) -> None:
    shared = range(min(draft.size, target.size))
    if (
        abs(draft.size - target.size) > _PADDING_TOKENS
        or draft.leading_token != target.leading_token
        or any(draft.piece(token) != target.piece(token) for token in shared)
    ):
        raise UserError(
            "the draft model's vocabulary is not the model's: set speculative.draft_model_path "
            "to a smaller model of the same family"
        )


class DraftModel:
    """Keeps its own KV, so that it reads only the tokens that are new since its last call."""

    name = "model"

    def __init__(self, backend: Backend, vocabulary_size: int) -> None:
        if not reuse_policy(backend.traits).allows_drafts:
            raise UserError("a recurrent or sliding-window model cannot draft: choose another")
        self._backend = backend
        self._resident = ResidentPrefixes(backend)
        self._vocabulary_size = vocabulary_size

    def propose(self, context: DraftContext) -> Iterator[Proposal]:
        fits = len(context.tokens) < self._backend.traits.context_tokens
        if fits and context.tokens.max() < self._vocabulary_size:
            logits = self._next_logits(context.salt, array("i", context.tokens.tobytes()))
            if logits is None:
                return
            token = int(logits.argmax())
            confidence = 1 / float(np.exp(logits - logits[token]).sum())
            yield Proposal(token, 0.2 + 0.7 * confidence, str(int(confidence * 8)))

    def forget(self) -> None:
        self._resident.drop_idle()

    def _next_logits(self, salt: str, tokens: Tokens) -> Logits | None:
        """Returns None while it is still reading a long prompt. It reads one batch in each call, so
        that the main model's steps are not delayed."""
        match = self._resident.match(salt, tokens)
        prefix = self._resident.open(salt, tokens, match.source, match.length)
        assert prefix, "nothing here pins a slot"
        chunk = tokens[prefix.length :][: self._backend.traits.max_rows]
        self._resident.reclaim(len(chunk))
        prefix.length += len(chunk)
        outputs = [len(chunk) - 1] if prefix.length == len(tokens) else []
        logits = self._backend.run([Span(prefix.slot, chunk, outputs)])
        self._resident.keep_idle(prefix)
        return logits[0, : self._vocabulary_size] if outputs else None
