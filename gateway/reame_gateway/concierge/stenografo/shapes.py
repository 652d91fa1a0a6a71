"""What a piece of text looks like in any language: a price, a name, a sentence."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator

import sentencex
from price_parser import Price

LABELLED = re.compile(r"(?!\d+：)((?:(?!\w{5}\. | · )[^:：。!?]){1,70}?)\s*(?::\s+|：\s*)(\S.*)")
# What stands before and after a number, where its currency would be.
_BESIDE_NUMBER = re.compile(r"(?:([^\s\d(]{1,4})\s?)?\d[\d.,'’\-–]*(?=\s?([^\s\d/)]{0,5}))")
_ONLY_CENTS = re.compile(r"(?:^|\D\s)\d+[.,](?:\d\d|[-–])\W?$")
LEADER = re.compile(r"(?<![\s.…_]):?\s*+(?:[.…_]{4,}+|[.…]{2,3}+(?=.{0,6}\d))\s*+(?=\S)")
RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_END = re.compile(r"[.!?…。！？؟।][\"”»」）)* ]{0,3}$")
# A source seldom names its language, so a sentence ends only where the rules of all these agree.
# Each knows every script's full stop, and they differ in their abbreviations.
_LANGUAGES = ("de", "en", "es", "fr", "it", "ru")
# The library's time grows with the square of a text's length, so it gets a window at a time.
_WINDOW, _LOOKAHEAD = 2000, 200
# The library misses some. A short word that ends in three consonants is one too, as "inkl." is.
_CLIPPED = re.compile(r"\b\w?[b-df-hj-np-tv-xz]{3}\. $")


def tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    return " ".join(re.sub(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff]", "", text).split())


def bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def width(text: str) -> int:
    """Its length, where a Chinese or Japanese character counts as two letters."""
    return len(text) if text.isascii() else len(text) + sum(char > "\u2e7f" for char in text)


def letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def digits(text: str) -> int:
    return sum(map(str.isdigit, text))


@functools.lru_cache(1024)
def has_price(text: str) -> bool:
    """Whether it has an amount with a currency, or ends as a menu's line does: `Tea 4,50`."""
    beside = itertools.chain.from_iterable(_BESIDE_NUMBER.findall(text))
    is_hours = len(re.findall(r"\d[.:]\d\d", text)) > 1
    return any(map(_is_currency, beside)) or (not is_hours and bool(_ONLY_CENTS.search(text)))


@functools.lru_cache(1024)
def _is_currency(word: str) -> bool:
    found = filter(None, (Price.fromstring(f"1 {each}").currency for each in (word, word.lower())))
    # The library also finds "lei" in "Kleid". Only a script without spaces may run on like that.
    is_whole = any(letters(word) < len(each) + 2 or width(each) > len(each) for each in found)
    return is_whole or "Sc" in map(unicodedata.category, word)


def has_figure(text: str) -> bool:
    return digits(text) > 1 or "@" in text or has_price(text)


def is_question(text: str) -> bool:
    return width(text) < 200 and re.search(r"[?？؟]\W*$", text) is not None


def is_sentence(text: str) -> bool:
    return letters(text) > 6 and _END.search(text) is not None


def is_price(text: str) -> bool:
    """Whether it is little more than a price, rather than a statement that has one."""
    return width(text) <= 80 and has_price(text) and not is_sentence(text)


def is_value(text: str) -> bool:
    """Whether it is a price, a time or a long number, which needs a name."""
    is_range = letters(text) < 5 and re.match(r"\d.{0,8}[-–~〜～] ?\d", text) is not None
    return is_price(text) or (
        width(text) <= 80 and (is_range or digits(text) > max(3, letters(text)))
    )


def are_described(texts: list[str]) -> bool:
    """Whether its prices have their own names, and most have a description on the next line."""
    prices = [at for at, text in enumerate(texts) if is_price(text)]
    names = {re.split(r"\W*\d", texts[at])[0] for at in prices} - {""}
    described = sum(not has_price(text) for at in prices for text in texts[at + 1 : at + 2])
    return min(len(names), described) > max(1, len(prices) / 2)


def is_name(text: str) -> bool:
    is_short = width(text) <= 70 and letters(text) > 0 and digits(text) < 5 and "@" not in text
    return (
        is_short
        and text[-1] != ","
        and not (is_sentence(text) or has_price(text) or LABELLED.match(text))
    )


def sentences(text: str) -> list[str]:
    """A very short one, such as "Members only.", stays with the one that it qualifies."""
    if not re.search(r"[.!?…。！？؟।].", text):
        return [text]
    cuts = [0]
    for cut, end in itertools.pairwise([*_sentence_ends(text), len(text)]):
        is_apart = width(text[cut:end]) > 21 and width(text[cuts[-1] : cut]) > 12
        if is_apart and text[cut] not in "·|" and not _CLIPPED.search(text, cut - 6, cut):
            cuts.append(cut)
    return [text[start:end].strip() for start, end in itertools.pairwise([*cuts, len(text)])]


def _sentence_ends(text: str) -> Iterator[int]:
    """In order, and without the end of the text."""
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW + _LOOKAHEAD]
        is_last = start + len(window) == len(text)
        reach = len(window) if is_last else _WINDOW
        parts = (sentencex.segment(language, window) for language in _LANGUAGES)
        agreed = set.intersection(*(set(itertools.accumulate(map(len, each))) for each in parts))
        ends = sorted(end for end in agreed if 0 < end < reach)
        yield from (start + end for end in ends)
        start += ends[-1] if ends and not is_last else reach


def unwrapped(lines: list[str]) -> list[str]:
    """Joins the lines that break in the middle of a sentence."""
    joined: list[list[str]] = []
    for above, line in itertools.pairwise(["", *lines]):
        is_open = width(above) > 45 and above[-1].isalpha() and not is_price(above)
        goes_on = line[:1].islower() or (is_sentence(line) and line[0].isalnum())
        is_cut = above.endswith((",", "、")) or (is_open and goes_on)
        if line and is_cut and ": " not in line[:25]:
            joined[-1].append(line)
        else:
            joined.append([line])
    return [" ".join(parts) for parts in joined]
