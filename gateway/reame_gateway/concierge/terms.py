"""A text's words, its dates and the kinds of value that it gives, in any language."""

import functools
import itertools
import pickle
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import babel.localedata
from babel.core import get_global

from reame_gateway.concierge.stenografo.shapes import has_price, is_price, width
from reame_gateway.learning.ngrams import folded

# How many words may part the ends of a range, as "to" does in "Monday to Friday".
_RANGE_GAP = 2
_TIME_UNITS = ("minute", "hour", "day", "night", "week", "month", "year")

_PARTS = re.compile(r" [·/|•] |(?<=\w{3}[.。]) ")
_CLOCK = re.compile(r"\d[:.h]\d\d\b(?!\s?[€£%])|\d ?[ap]m\b")
_PHONE = re.compile(r"(?:\d[ ()./\-‑]{0,2}){9}")
_ADDRESS = re.compile(
    r"(?<![\d.,])\d{4,5},? [A-ZÀ-Ý]|\b[A-Z]{1,2}\d\w? \d[A-Z]{2}\b|〒"  # A postcode.
    r"|[A-Z]\w+,? \d{1,3}\w?\s?, ?[\dA-Z]|[\u4e00-\u9fff]{4} ?\d+[-−]\d"  # A street, then a number.
    r"|\b\d{1,4},? (?:\w+ ){0,3}[A-Z]\w+\.?,"  # A number, then a street.
)


class Date(NamedTuple):
    """A month or a weekday."""

    # 12 or 7.
    cycle: int
    place: int


def words_of(text: str) -> list[str]:
    """Runs of one script, and numbers. Chinese characters, which no space parts, go in pairs."""
    words = []
    for script, characters in itertools.groupby(folded(text), _script):
        run = "".join(characters)
        if script == "CJK":
            words += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif script:
            words.append(run)
    return words


@functools.lru_cache(8192)
def _script(character: str) -> str:
    if character.isdecimal():
        return "DIGIT"
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "?").replace("-", " ").split()[0] if is_letter else ""


def unaccented(word: str) -> str:
    letters = unicodedata.normalize("NFD", word)
    return unicodedata.normalize("NFC", "".join(c for c in letters if not "\u0300" <= c < "\u0370"))


class Kinds(NamedTuple):
    """The kinds of value that a text gives."""

    price: bool
    clock_time: bool
    duration: bool
    email: bool
    phone: bool
    address: bool
    percentage: bool
    number: bool

    @staticmethod
    def of(text: str) -> "Kinds":
        return Kinds(*map(any, zip(*map(Kinds._of_part, parts_of(text)), strict=True)))

    @staticmethod
    def _of_part(text: str) -> "Kinds":
        price, units = has_price(text), _locales()[1]
        pairs = itertools.pairwise(words_of(_CLOCK.sub("", text)))
        return Kinds(
            price=price,
            clock_time=bool(_CLOCK.search(text)) and not is_price(text),
            duration=any(a.isdecimal() and len(a) < 4 and {b, b[0]} & units for a, b in pairs),
            email="@" in text,
            phone=bool(_PHONE.search(text)) and not re.search(r"\d[:.]\d\d\s?-", text),
            address=bool(_ADDRESS.search(_PHONE.sub("", text))) and not price,
            percentage="%" in text,
            number=any(map(str.isdecimal, text)),
        )


def parts_of(text: str) -> list[str]:
    """Its sentences, and the values that it lists."""
    return _PARTS.split(text)


class Calendar(NamedTuple):
    """One language's names for months and weekdays."""

    names: dict[str, Date]
    abbreviations: dict[str, Date]

    @staticmethod
    def of(words: Iterable[str]) -> "Calendar":
        """That of the language whose names make up the most of these words."""
        present = set(map(unaccented, words))
        return max(_locales()[0], key=lambda own: sum(map(len, present & {*own[0], *own[1]})))

    def date_of(self, word: str) -> Date | None:
        """A long name may have one more letter, as in "Sundays"."""
        word = unaccented(word)
        return self.names.get(word) or (self.names.get(word[:-1]) if len(word) > 6 else None)

    def dates_in(self, words: Sequence[str]) -> set[Date]:
        """Two close together are a range, and include those between them."""
        found = [self.date_of(word) or self.abbreviations.get(unaccented(word)) for word in words]
        # An abbreviation may be an ordinary word too, unless a number or another date is near.
        near = [bool(date) or word.isdecimal() for word, date in zip(words, found, strict=True)]
        named = [
            (at, date)
            for at, date in enumerate(found)
            if date and (self.date_of(words[at]) or sum(near[max(0, at - 2) : at + 3]) > 1)
        ]
        dates = {date for _, date in named}
        for (start, (cycle, first)), (end, (other, last)) in itertools.pairwise(named):
            if cycle == other and sum(map(str.isalpha, words[start + 1 : end])) <= _RANGE_GAP:
                steps = range((last - first) % cycle)
                dates |= {Date(cycle, (first + step) % cycle) for step in steps}
        return dates


@functools.cache
def _locales() -> tuple[list[Calendar], set[str]]:
    """From Babel's copy of CLDR: each official language's calendar, and all their time units."""
    languages = {
        language
        for spoken in get_global("territory_languages").values()
        for language, facts in spoken.items()
        if facts["official_status"] in ("official", "de_facto_official")
        if babel.localedata.exists(language)
    }
    calendars, units = [], set()
    for language in ["en", *sorted(languages)]:
        # Babel's own loader would keep each whole locale, over 100 MB in all.
        locale = pickle.loads(Path(babel.localedata.resolve_locale_filename(language)).read_bytes())
        calendars.append(Calendar(_names(locale, "wide"), _names(locale, "abbreviated")))
        for unit in _TIME_UNITS:
            for patterns in locale["unit_patterns"].get(f"duration-{unit}", {}).values():
                texts = (pattern.replace("{0}", "") for pattern in patterns.values())
                units |= {word for text in texts for word in words_of(text)[:1] if width(word) > 1}
    return calendars, units


def _names(locale: dict[str, Any], length: str) -> dict[str, Date]:
    return {
        unaccented(words[0]): Date(cycle, number % cycle)
        for unit, cycle in (("months", 12), ("days", 7))
        for form in locale.get(unit, {}).values()
        for number, name in form.get(length, {}).items()
        if (words := words_of(name)) and words[0].isalpha() and len(words[0]) > 1
    }
