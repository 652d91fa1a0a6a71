"""The Conclave: several candidates answer one request, and vote on the result."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec

from reame.protocol.events import Text
from reame.protocol.jobs import Sampling

# The other candidates take these in turn: warm enough to differ, cool enough to stay sound.
_TEMPERATURES = (0.5, 0.6, 0.7, 0.8)
# An answer this short is a label, and "iPhone 15 case" must not vote for 15.
_LABEL_WORDS = 3
# Two texts that share this much of their words say about the same.
_ALIKE = 0.5
_VERDICTS = ("yes", "no", "sì")

_NUMBER = re.compile(r"(?<![\w.,])-?\d+(?:[.,:/]\d+|-\d+-\d+)*")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})")
_DECLARED = re.compile(r"(?:\\boxed\{|####|answer(?: is|:))[^\w-]*(?=-?\d)", re.IGNORECASE)
# However short the answer: "x = 5", "Total: 5", "It is 5", "18 dollars".
_STATED = re.compile(
    r"(?:(?:(?<![<>!])=|\b(?:[Tt]otale?:|is |are |è )) *[$€£]?-?\d[\d.,/]*"
    r"|^-?\d[\d.,]* (?:dollars|euros?))[.!]?\s*\Z"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_FENCED = re.compile(r"```\w*+(.*?)```", re.DOTALL)


class Ballot(NamedTuple):
    candidate: int
    tokens: int
    # Equal for answers with the same result.
    result: str
    words: frozenset[str]
    is_prose: bool


class Verdict(NamedTuple):
    # Candidates, the best first.
    ranking: list[int]
    votes: int


def sampling_for(asked: Sampling, candidate: int) -> Sampling:
    """Candidate 0 is the request as asked. A request that is repeatable stays so."""
    if candidate == 0:
        return asked
    temperature = max(asked.temperature, _TEMPERATURES[(candidate - 1) % len(_TEMPERATURES)])
    seed = (asked.seed or 0) if asked.deterministic else None
    return msgspec.structs.replace(asked, temperature=temperature, seed=seed)


def cast(candidate: int, tokens: int, answer: Text, *, whole: bool) -> Ballot | None:
    """None for a blank answer, or for reasoning that was cut off before its result."""
    words = _words(answer.text)
    if not answer.calls and (not answer.text.strip() or not (whole or len(words) <= _LABEL_WORDS)):
        return None
    result = _structured_result(answer) or _numeric_result(answer.text, words)
    is_prose = result is None and len(words) > _LABEL_WORDS
    result = result or f"text {' '.join(words) or answer.text.strip()}"
    return Ballot(candidate, tokens, result, frozenset(words), is_prose)


def decided_at(ballots: Sequence[Ballot], candidates: int) -> int | None:
    """The answer length at which a majority exists, if one does.

    Lengths and not times order the ballots, so drafts and load do not change who is counted.
    """
    tally: Counter[str] = Counter()
    for ballot in sorted(ballots, key=lambda ballot: ballot.tokens):
        tally[ballot.result] += 1
        if 2 * tally[ballot.result] > candidates:
            return ballot.tokens
    return None


def elect(ballots: Sequence[Ballot], candidates: int) -> Verdict:
    """The commonest result wins; among prose that all differs, the text most like the others.
    Ties go to the earlier candidate."""
    tally = Counter(ballot.result for ballot in ballots)
    by_likeness = max(tally.values(), default=0) == 1 and 2 * sum(
        ballot.is_prose for ballot in ballots
    ) > len(ballots)

    def standing(ballot: Ballot) -> tuple[float, int]:
        likeness = sum(_jaccard(ballot, other) for other in ballots) if by_likeness else 0
        return -tally[ballot.result] - round(likeness, 9), ballot.candidate

    ranked = sorted(ballots, key=standing)
    ranking = list(dict.fromkeys([*(ballot.candidate for ballot in ranked), *range(candidates)]))
    if by_likeness:
        return Verdict(ranking, sum(_jaccard(ranked[0], other) >= _ALIKE for other in ballots))
    # With no ballot at all, the request as asked stands on its own vote.
    return Verdict(ranking, max(tally.values(), default=1))


def _jaccard(first: Ballot, second: Ballot) -> float:
    either = first.words | second.words
    return len(first.words & second.words) / len(either) if either else 1.0


def _words(text: str) -> list[str]:
    return re.findall(
        r"(?:(?<!\w)-(?=\d))?\w+[+#]*|[<>]", unicodedata.normalize("NFKC", text).casefold()
    )


def _structured_result(answer: Text) -> str | None:
    if answer.calls:
        return f"calls {sorted((c.name, _canonical_json(c.arguments) or '') for c in answer.calls)}"
    fenced = _FENCED.search(answer.text)
    canonical = _canonical_json(fenced[1] if fenced else answer.text)
    return canonical and f"json {canonical}"


def _canonical_json(text: str) -> str | None:
    def number(digits: str) -> float | int:
        return int(value) if (value := float(digits)).is_integer() else value

    try:
        value = json.loads(text, parse_float=number)
    except (ValueError, RecursionError):
        return None
    return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else None


def _numeric_result(text: str, words: list[str]) -> str | None:
    """The number that the answer declares, or else the last one of its last sentence."""
    text = text.replace("\u2212", "-").replace("-$", "-")
    if declared := list(_DECLARED.finditer(text)):
        numbers = _NUMBER.findall(text[declared[-1].end() :])[:1]
    elif stated := _STATED.search(text):
        numbers = _NUMBER.findall(stated[0])
    elif len(words) <= _LABEL_WORDS and any(word.isalpha() for word in words):
        return None
    else:
        sentences = [each for each in _SENTENCE_END.split(text) if _words(each)]
        numbers = _NUMBER.findall(sentences[-1]) if sentences else []
        if len(numbers) > 1 and not any(word.isalpha() for word in words):
            return None  # A date, a time or a list.
    # "Yes, within 30 days" and "No, only within 30 days" do not agree.
    verdict = words[0] if words and words[0] in _VERDICTS else ""
    return f"number {_normal_number(numbers[-1])} {verdict}" if numbers else None


def _normal_number(text: str) -> str:
    if _GROUPED.fullmatch(text):
        text = text.replace(next(mark for mark in text if mark in ".,"), "")
    if not re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return text
    digits = f"{Decimal(text.replace(',', '.')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
