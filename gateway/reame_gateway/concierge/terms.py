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

# Between a text's sentences, and between the values that it lists.
_PARTS = re.compile(r" [·/|•] |(?<=\w{3}[.。]) ")
_CLOCK = re.compile(r"\d[:.h]\d\d\b(?!\s?[€£%])|\d ?[ap]m\b")
_HOURS = re.compile(r"\d[:.]\d\d\s?-")
_PHONE = re.compile(r"(?:\d[ ()./\-‑]{0,2}){9}")
_ADDRESS = re.compile(
    r"(?<![\d.,])\d{4,5},? [A-ZÀ-Ý]|\b[A-Z]{1,2}\d\w? \d[A-Z]{2}\b|〒"  # A postcode.
    r"|[A-Z]\w+,? \d{1,3}\w?\s?, ?[\dA-Z]|[\u4e00-\u9fff]{4} ?\d+[-−]\d"  # A street, then a number.
    r"|\b\d{1,4},? (?:\w+ ){0,3}[A-Z]\w+\.?,"  # A number, then a street.
)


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

    @staticmethod
    def of(text: str) -> "Kinds":
        by_part = map(Kinds._of_part, _PARTS.split(text))
        return Kinds(*map(any, zip(*by_part, strict=True)))

    @staticmethod
    def _of_part(text: str) -> "Kinds":
        pairs = itertools.pairwise(words_of(_CLOCK.sub("", text)))
        counted = [word for count, word in pairs if count.isdecimal() and len(count) < 4]
        units = _locales().time_units
        return Kinds(
            price=has_price(text),
            clock_time=bool(_CLOCK.search(text)) and not is_price(text),
            # A Chinese character is a unit by itself, though `words_of` pairs it with the next.
            duration=any(word in units or word[0] in units for word in counted),
            email="@" in text,
            phone=bool(_PHONE.search(text)) and not _HOURS.search(text),
            address=bool(_ADDRESS.search(_PHONE.sub("", text))) and not has_price(text),
        )


class Date(NamedTuple):
    """A month, in a cycle of 12, or a weekday, in one of 7."""

    cycle: int
    place: int

    def until(self, last: "Date") -> set["Date"]:
        steps = range((last.place - self.place) % self.cycle)
        return {Date(self.cycle, (self.place + step) % self.cycle) for step in steps}


class Calendar(NamedTuple):
    """One language's names for months and weekdays."""

    names: dict[str, Date]
    abbreviations: dict[str, Date]

    @staticmethod
    def of(words: Iterable[str]) -> "Calendar":
        """That of the language whose names make up the most of these words."""
        present = set(map(unaccented, words))

        def letters_known(calendar: Calendar) -> int:
            return sum(map(len, present & {*calendar.names, *calendar.abbreviations}))

        return max(_locales().calendars, key=letters_known)

    def date_of(self, word: str) -> Date | None:
        """A long name may have one more letter, as in "Sundays"."""
        word = unaccented(word)
        return self.names.get(word) or (self.names.get(word[:-1]) if len(word) > 6 else None)

    def dates_in(self, words: Sequence[str]) -> set[Date]:
        """Two close together are a range, and include those between them."""
        named = self._named(words)
        dates = set(named.values())
        for (start, first), (end, last) in itertools.pairwise(named.items()):
            words_between = sum(map(str.isalpha, words[start + 1 : end]))
            if first.cycle == last.cycle and words_between <= _RANGE_GAP:
                dates |= first.until(last)
        return dates

    def _named(self, words: Sequence[str]) -> dict[int, Date]:
        """By place. An abbreviation may be an ordinary word, unless a number or a date is near."""
        found = [self.date_of(word) or self.abbreviations.get(unaccented(word)) for word in words]
        hints = [bool(date) or word.isdecimal() for word, date in zip(words, found, strict=True)]
        return {
            at: date
            for at, date in enumerate(found)
            if date and (self.date_of(words[at]) or sum(hints[max(0, at - 2) : at + 3]) > 1)
        }


class _Locales(NamedTuple):
    calendars: list[Calendar]
    time_units: set[str]


@functools.cache
def _locales() -> _Locales:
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
    return _Locales(calendars, units)


def _names(locale: dict[str, Any], length: str) -> dict[str, Date]:
    return {
        unaccented(words[0]): Date(cycle, number % cycle)
        for unit, cycle in (("months", 12), ("days", 7))
        for form in locale.get(unit, {}).values()
        for number, name in form.get(length, {}).items()
        if (words := words_of(name)) and words[0].isalpha() and len(words[0]) > 1
    }
