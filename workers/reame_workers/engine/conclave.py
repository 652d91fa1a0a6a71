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

# Candidates after the first cycle through these, which give varied but still sensible answers.
_TEMPERATURES = (0.5, 0.6, 0.7, 0.8)
# An answer of at most this many words is a label, so that "iPhone 15 case" does not count as 15.
_LABEL_WORDS = 3
# Two texts agree if the Jaccard similarity of their words is at least this.
_SIMILAR = 0.5
_YES_OR_NO = ("yes", "no", "sì")

_NUMBER = re.compile(r"(?<![\w.,])-?\d+(?:[.,:/]\d+|-\d+-\d+)*")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})")
_DECLARED = re.compile(r"(?:\\boxed\{|####|answer(?: is|:))[^\w-]*(?=-?\d)", re.IGNORECASE)
# A number that is stated as the result, even in a short answer: "x = 5", "Total: 5", "It is 5", "18
# dollars".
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
    """Candidate 0 uses the request's own sampling. A deterministic request stays deterministic."""
    if candidate == 0:
        return asked
    temperature = max(asked.temperature, _TEMPERATURES[(candidate - 1) % len(_TEMPERATURES)])
    seed = (asked.seed or 0) if asked.deterministic else None
    return msgspec.structs.replace(asked, temperature=temperature, seed=seed)


def make_ballot(candidate: int, tokens: int, answer: Text, *, whole: bool) -> Ballot | None:
    """None for a blank answer, or for reasoning that was cut off before its result."""
    words = _words(answer.text)
    if not answer.calls and (not answer.text.strip() or not (whole or len(words) <= _LABEL_WORDS)):
        return None
    result = _structured_result(answer) or _numeric_result(answer.text, words)
    is_prose = result is None and len(words) > _LABEL_WORDS
    result = result or f"text {' '.join(words) or answer.text.strip()}"
    return Ballot(candidate, tokens, result, frozenset(words), is_prose)


def decided_at(ballots: Sequence[Ballot], candidates: int) -> int | None:
    """The answer length at which a majority exists, or None if there is no majority yet.

    Ballots are ordered by length and not by time, so drafts and load cannot change the result.
    """
    tally: Counter[str] = Counter()
    for ballot in sorted(ballots, key=lambda ballot: ballot.tokens):
        tally[ballot.result] += 1
        if 2 * tally[ballot.result] > candidates:
            return ballot.tokens
    return None


def elect(ballots: Sequence[Ballot], candidates: int) -> Verdict:
    """The most common result wins. If all are prose and all differ, the text most similar to the
    others wins. Ties go to the earlier candidate."""
    tally = Counter(ballot.result for ballot in ballots)
    by_similarity = max(tally.values(), default=0) == 1 and 2 * sum(
        ballot.is_prose for ballot in ballots
    ) > len(ballots)

    def rank_key(ballot: Ballot) -> tuple[float, int]:
        similarity = sum(_jaccard(ballot, other) for other in ballots) if by_similarity else 0
        return -tally[ballot.result] - round(similarity, 9), ballot.candidate

    ranked = sorted(ballots, key=rank_key)
    ranking = list(dict.fromkeys([*(ballot.candidate for ballot in ranked), *range(candidates)]))
    if by_similarity:
        return Verdict(ranking, sum(_jaccard(ranked[0], other) >= _SIMILAR for other in ballots))
    # If there is no ballot, the first candidate wins with one vote.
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
    verdict = words[0] if words and words[0] in _YES_OR_NO else ""
    return f"number {_normal_number(numbers[-1])} {verdict}" if numbers else None


def _normal_number(text: str) -> str:
    if _GROUPED.fullmatch(text):
        text = text.replace(next(mark for mark in text if mark in ".,"), "")
    if not re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return text
    digits = f"{Decimal(text.replace(',', '.')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
