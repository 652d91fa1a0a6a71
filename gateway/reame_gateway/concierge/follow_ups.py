"""Completes a question such as "and for two nights?" from the one before it."""

import re

import numpy as np

from reame_gateway.concierge.evidence import Comparison
from reame_gateway.concierge.selector import KEY_WORD
from reame_gateway.concierge.sheet import question_key
from reame_gateway.learning.arrays import Flags


def completed(later: Comparison, earlier: Comparison) -> str:
    """The later question, joined with what it leaves unsaid of the earlier one."""
    words, is_key = np.array(earlier.words), earlier.importance > KEY_WORD
    if later.importance.max() <= KEY_WORD:  # "How long does it take?"
        return " ".join([*words[is_key], later.question])
    # "And in August?" replaces the words that no line about August has.
    still_fits = (earlier.found * responsive_lines(later)).max(axis=1) > 0.5
    text = question_key(earlier.question)
    for word in words[is_key & ~still_fits]:
        text = re.sub(rf"(?<![a-z\d]){re.escape(word)}(?![a-z\d])", "", text)
    return " ".join([*text.split(), later.question])


def responsive_lines(question: Comparison) -> Flags:
    """Those that have the question's key words or, if it has none, the kind of value wanted."""
    is_key = question.importance > KEY_WORD
    if not is_key.any():
        return np.asarray(question.index.kinds @ question.wanted > 0.5)
    share = question.meant[is_key].mean(axis=0)
    return np.asarray((share > max(0.7, share.max() - 0.1)) & ~question.ruled_out)
