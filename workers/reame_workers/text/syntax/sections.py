"""Finds the tags around a model's thought, and around its text."""

from reame_workers.markup import TAG, Tags, split_after_tag
from reame_workers.text.syntax.probe import (
    ANSWER,
    FOLLOW_UP,
    TEXT,
    THOUGHT,
    Probe,
    common_start,
    without_leading,
)


def find_thought(probe: Probe) -> Tags | None:
    """None unless the template renders an earlier thought."""
    before, found, after = probe.with_thought().partition(THOUGHT)
    if not found:
        return None
    earlier = probe.after_question(ANSWER, FOLLOW_UP).partition(TEXT)[0]
    header = common_start(probe.prompt, earlier, before)
    opening = max(before.removeprefix(header), probe.prompt.removeprefix(header), key=len)
    if not opening.strip():  # Every turn has a thought, if only an empty one.
        tags = [tag for tag in TAG.finditer(before) if not before[tag.end() :].strip()]
        opening = before[tags[0].start() :] if tags else ""
    closing, has_text, _ = after.partition(TEXT)
    if not has_text:
        closing = split_after_tag(after)[0]
    # What stands before a text that has no thought is not the thought's, unless nothing is left.
    text_opening = without_leading(earlier.removeprefix(header), opening)
    if text_opening.strip() and closing.removesuffix(text_opening).strip():
        closing = closing.removesuffix(text_opening)
    return Tags(opening, closing) if opening.strip() and closing.strip() else None


def find_text(probe: Probe, thought: Tags | None) -> Tags:
    before, found, after = probe.after_question(ANSWER, FOLLOW_UP).partition(TEXT)
    if not found or not probe.follows_prompt(before, thought):
        return Tags()
    opening = without_leading(probe.after_prompt(before), *(thought or ()))
    tag = TAG.match(after.lstrip())
    closing = tag[0] if tag and tag[0] not in probe.end_texts else ""
    return Tags(opening if opening.strip() else "", closing)
