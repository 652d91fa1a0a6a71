"""Enforces `uniqueItems` where no grammar can, by looking at what a token would complete."""

import json

import llguidance

from reame_workers.grammar.schema.arrays import SET_CAPTURE
from reame_workers.grammar.schema.branch import canonical


def adds_a_repeat(before: llguidance.LLMatcher, after: llguidance.LLMatcher) -> bool:
    """Whether an item that was completed between the two states equals an earlier one."""
    for name, text in after.get_captures()[len(before.get_captures()) :]:
        if name == SET_CAPTURE:
            *earlier, last = map(canonical, json.loads(b"[%b]" % text))
            if last in earlier:
                return True
    return False
