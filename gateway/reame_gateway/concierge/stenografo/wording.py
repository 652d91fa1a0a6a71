"""What a piece of a page is, by its words: a name, a bare value, or a condition."""

import re
from collections.abc import Callable

from reame_gateway.concierge.kinds import AMOUNT, BARE_AMOUNT, kinds_given
from reame_gateway.concierge.words import all_words, folded


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})".replace("_", " "))


CONDITION = any_of(r"""
    only\b by_appointment on_request subject_to exclud except(?:ing)?\b not_included extra\b minimum
    maximum massimo min\. booking_(?:is_)?(?:required|essential) required\b plus_vat vat\b includ
    per_person unless valid\b solo\b soltanto su_appuntamento su_prenotazione su_richiesta previo
    previa esclus inclus compres tranne salvo minim[oa]\b iva\b obbligatori a_persona valid[oa]\b
""")
LABELLED = re.compile(r"(.{1,80}?)(?::\s+|:(?=[€$£])|\s*(?:\.{3,}|…+|_{3,})\s*)(\S.*)")
_SUBJECT = re.compile(
    r"(?:the|an?|we|our|il|lo|la|i|gli|le)\b|l'|"
    r"(?!price|prezz|booking|prenotazion|vat|iva|this|it )\S+ (?:is|are|sono) "
)
_GOES_ON = any_of(r"""
    it\b its\b this\b that\b these\b they\b but\b however otherwise after_that only\b except ma\b
    pero\b tuttavia altrimenti oltre\b quest[oaie]\b solo\b tranne salvo
""")
_PRICE_LIST = re.compile(
    r"(?:(?:our|the|and|list|services|treatments|i|il|le|nostr[ioe]|e|servizi|trattamenti|"
    r"prices?|pricing|costs?|fees?|rates|prezz[oi]|cost[oi]|tariff[ae]|listino)\b[ &]*)+"
)
_NOT_AN_END = re.compile(
    r"(?:\b(?:\w|tel|mr|mrs|ms|dr|st|no|nr|min|max|approx|incl|excl|vs|dott|ssa|sig|ing|avv|art|reg|"
    r"ca|es|cad|cell|loc|ecc)|\.\w{1,2})\.$",
    re.IGNORECASE,
)
_VALUE_WORDS = any_of(r"""
    from\b up_to per\b each about approx da\b dai?\b a_partire fino al\b a\b circa cad l'ora mq\b
    m2\b kg\b person night month year hour day week min mese anno notte or[ae]\b giorn settiman eur
    am\b pm\b to\b and\b e\b dalle alle free gratis gratuit closed chius h\b sq
""")


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def has_amount(text: str) -> bool:
    return re.search(AMOUNT, folded(text)) is not None


def has_price(text: str) -> bool:
    """With its currency or without."""
    return re.search(f"{AMOUNT}|{BARE_AMOUNT}", folded(text)) is not None


def is_hard_fact(text: str) -> bool:
    """Worth keeping even from a menu bar or a button."""
    return has_amount(text) or (
        (has_digit(text) or "@" in text)
        and bool(kinds_given(text) & {"phone", "email", "address", "time", "duration"})
    )


def is_bare_value(text: str) -> bool:
    """It says how much or when, but not of what."""
    words = [word for word in all_words(text) if word.isalpha()]
    valued = has_digit(text) or folded(text).startswith(
        ("free", "gratis", "gratuit", "closed", "chius")
    )
    return valued and all(_VALUE_WORDS.match(word) or CONDITION.match(word) for word in words)


def is_name(text: str) -> bool:
    """Short, and neither a sentence nor a value."""
    plain = not text.endswith((".", "!", ",", ";")) and ": " not in text
    priced = has_amount(text) or re.search(r"\d[.,]\d\d$", text)
    return plain and len(text.split()) <= 8 and not priced and not is_bare_value(text)


def is_sentence(text: str) -> bool:
    return text.endswith((".", "!")) and len(text.split()) > 3 and not LABELLED.match(text)


def is_prose(text: str) -> bool:
    """A sentence, as opposed to a name, a value, or a short label with its value."""
    pair = LABELLED.fullmatch(text)
    is_labelled = pair and (len(pair[1].split()) <= 2 or len(pair[2].split()) <= 4)
    return text.endswith((".", "!", "?", "…")) and not is_labelled


def is_condition(text: str) -> bool:
    """A short note that qualifies something, and does not say what."""
    words = folded(text).strip("( *")
    found = CONDITION.search(words)
    near_start = found is not None and len(words[: found.start()].split()) <= 2
    return near_start and is_brief(words)


def is_brief(note: str) -> bool:
    """Whether it can join a label, in brackets: it is short, and has no subject of its own."""
    is_plain = ": " not in note and not has_amount(note)
    return is_plain and len(note.split()) <= 7 and not _SUBJECT.match(folded(note))


def only_announces_prices(label: str) -> bool:
    """Such as `Our prices`, which beside an amount says nothing."""
    return _PRICE_LIST.fullmatch(folded(label).strip(": ")) is not None


def sentences(text: str, is_filler: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Exact stretches of the text. One that leans on the one before it stays with it."""
    starts = [0]
    ends = [
        m
        for m in re.finditer(r"(?<=[.!?])\s+(?=[A-ZÀ-Ý])", text)
        if not _NOT_AN_END.search(text[max(0, m.start() - 9) : m.start()])
    ]
    for gap, following in zip(ends, [*ends[1:], None][: len(ends)], strict=True):
        sentence = text[gap.end() : following.start() if following else None]
        leans = _GOES_ON.match(folded(sentence)) and not is_filler(sentence)
        is_answer = text[gap.start() - 1] == "?" or gap.start() - starts[-1] <= len("Yes.")
        if not (leans or is_answer or is_condition(sentence) or is_bare_value(sentence)):
            starts.append(gap.end())
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)]
