"""The model's own log-probabilities, before any penalty, temperature or constraint."""

import numpy as np

from reame.protocol.events import TokenLogprob
from reame_workers.backends.protocol import Logits, Tokenizer

# JSON has no infinity, so OpenAI reports this value instead.
_IMPOSSIBLE = -9999.0


def log_softmax(logits: Logits) -> Logits:
    shifted = logits - logits.max()
    logprobs: Logits = np.maximum(shifted - np.log(np.exp(shifted).sum()), _IMPOSSIBLE)
    return logprobs


def logprob_of(token: int, logprobs: Logits, top: int, tokenizer: Tokenizer) -> TokenLogprob:
    best = np.argpartition(-logprobs, top)[:top].tolist() if top else []
    alternatives = sorted(
        (TokenLogprob(tokenizer.piece(t), float(logprobs[t])) for t in best),
        key=lambda r: -r.logprob,
    )
    return TokenLogprob(tokenizer.piece(token), float(logprobs[token]), tuple(alternatives))
