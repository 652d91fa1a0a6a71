"""Splits a line into its facts, and a fact into its label and its value."""

import re

from reame_gateway.concierge.stenografo import filler, wording

_PRICED = re.compile(
    r"([^€$£]{2,80}?)(?:\s+[-–—]\s+|,?\s+)((?:from |da |a partire da )?(?:[€$£]\s?\d|"
    r"\d[\d.,]*\s?(?:€|euro)|\d+[.,]\d\d$).*)",
    re.IGNORECASE,
)
_RUNS_INTO_ITS_PRICE = re.compile(
    r"^[^€$£]*?\b(?:over|above|under|of|to|is|are|i|gli|di|oltre|sopra|sotto) "
    r"(?:[€$£]\s?\d|\d[\d.,]*\s?(?:€|euro))"
)
_SEPARATOR = re.compile(r"\s+[|·•]\s+")
_DASH = re.compile(r"\s+[-–—]\s+(?=\D)")
_BEFORE_AN_EMAIL = re.compile(r"(?<=\d) [-–—/] (?=(?:\S+: )?\S+@)")


def parts(line: str) -> list[str]:
    """A footer strings its facts on one line. A name and its price on one line stay together."""
    found = _SEPARATOR.split(line)
    if len(found) == 1:
        dashed = _DASH.split(line)
        found = dashed if _are_apart(dashed) else _BEFORE_AN_EMAIL.split(line)
    return [line] if sum(map(wording.has_amount, found)) == 1 else found


def label_and_value(text: str) -> tuple[str, str] | None:
    pair = wording.LABELLED.fullmatch(text)
    if not (pair or wording.is_sentence(text) or _RUNS_INTO_ITS_PRICE.search(text)):
        pair = _PRICED.fullmatch(text)
    if pair and len(pair[1].split()) <= 10 and not wording.is_bare_value(text):
        return pair[1], pair[2]
    return None


def _are_apart(dashed: list[str]) -> bool:
    """A dash also joins a label to its value, and the ends of a range."""
    has_notice = len(dashed) > 2 and any(map(filler.is_cookie_notice, dashed))
    return has_notice or sum(map(wording.is_hard_fact, dashed)) > 2
