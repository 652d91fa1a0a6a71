"""What a piece of a page is, by its words: a bare value, a condition, or nothing worth keeping."""

import re

from reame_gateway.concierge.kinds import AMOUNT, kinds_given
from reame_gateway.concierge.words import NEGATIONS, all_words, folded


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})".replace("_", " "))


_CONDITION = _any_of(r"""
    only\b by_appointment on_request subject_to exclud except not_included extra\b minimum maximum
    massimo min\. booking_(?:is_)?(?:required|essential) required\b plus_vat vat\b includ
    per_person unless valid\b solo\b soltanto su_appuntamento su_prenotazione su_richiesta previo
    previa esclus inclus compres tranne salvo minim[oa]\b iva\b obbligatori a_persona valid[oa]\b
""")
_SUBJECT = re.compile(
    r"(?:the|an?|we|our|il|lo|la|i|gli|le)\b|l'|"
    r"(?!price|prezz|booking|prenotazion|vat|iva|this|it )\S+ (?:is|are|sono) "
)
_GOES_ON = _any_of(r"""
    it\b its\b this\b that\b these\b they\b but\b however otherwise after_that only\b except ma\b
    pero\b tuttavia altrimenti oltre\b quest[oaie]\b solo\b tranne salvo
""")
_PUFFERY = _any_of(r"""
    passion excellen proud pride dream welcome_to discover journey committed commitment dedicat
    unforgettab unique world-class best-in finest second_to_none state-of-the-art cutting-edge
    we_believe mission vision\b philosophy heart\b love\b loves\b inspir deserve satisfaction
    look_no_further transform exceed strive tradition innovat perfect amazing fantastic wonderful
    highly_recommend read_more learn_more click_here follow_us subscribe newsletter sign_up
    stay_tuned all_rights_reserved privacy cookie$ get_in_touch don't_hesitate
    thank_you lorem_ipsum skip_to back_to_top share_this powered_by eccellenz orgogli sogn[oia]
    benvenut scopri impegn dedizione indimenticabil unic[oaih] avanguardia crediamo missione
    filosofia cuore amore merit[ai] soddisfazione tradizion innovazion perfett fantastic emozion
    lasciat[ie] consigliatissim leggi_(?:di_piu|tutto) clicca seguici iscriviti tutti_i_diritti
    non_esitare grazie torna_su condividi
""")
# What makes a sentence matter even in the midst of praise.
_SUBSTANCE = _any_of(r"""
    parking delivery deliver accept pay cash card closed open\b speak wheelchair guarantee warranty
    insur certif licen[sc] vegan vegetarian gluten allerg wi-?fi offer provide parcheggi consegn
    accett pagament contanti chius apert parliamo disabil garanzi assicura glutine offriamo
""")
_DENIAL = _any_of(r"""we_do_not we_don't we_cannot we_are_not non_\w+iamo""")
_CHATTER = _any_of(r"""
    about(?:_us)?$ our_(?:story|values|mission|philosophy) why_(?:us|choose|\w+_\w+\?) testimonial
    reviews\b ^review$ kind_words what_.*_say blog\b latest_news hero\b chi_siamo la_nostra_storia
    perche_(?:noi|scegl) dicono recension opinioni
""")
_NOTICE = _any_of(r"""
    consent accept policy privacy browser browsing site\b website experience analytic preferences
    accett consenso sito\b navigazion esperienza profilazion preferenze
""")
_PRICE_LIST = re.compile(
    r"(?:(?:our|the|and|list|services|treatments|i|il|le|nostr[ioe]|e|servizi|trattamenti|"
    r"prices?|pricing|costs?|fees?|rates|prezz[oi]|cost[oi]|tariff[ae]|listino)\b[ &]*)+"
)
_NOT_AN_END = re.compile(
    r"(?:\b(?:\w|tel|mr|mrs|ms|dr|st|no|nr|min|max|approx|incl|excl|vs|dott|ssa|sig|ing|avv|art|"
    r"ca|es|cad|cell|loc|ecc)|\.\w{1,2})\.$",
    re.IGNORECASE,
)
_VALUE_WORDS = _any_of(r"""
    from\b up_to per\b each about approx da\b dai?\b a_partire fino al\b a\b circa cad l'ora mq\b
    m2\b kg\b person night month year hour day week min mese anno notte or[ae]\b giorn settiman eur
    am\b pm\b to\b and\b e\b dalle alle free gratis gratuit closed chius h\b sq
""")


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def has_amount(text: str) -> bool:
    return re.search(AMOUNT, folded(text)) is not None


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
    return valued and all(_VALUE_WORDS.match(word) or _CONDITION.match(word) for word in words)


def is_name(text: str) -> bool:
    """Short, and neither a sentence nor a value."""
    plain = not text.endswith((".", "!", ",", ";")) and ": " not in text
    priced = has_amount(text) or re.search(r"\d[.,]\d\d$", text)
    return plain and len(text.split()) <= 8 and not priced and not is_bare_value(text)


def is_condition(text: str) -> bool:
    """A short note that qualifies something, and does not say what."""
    words = folded(text).strip("( *")
    found = _CONDITION.search(words)
    near_start = found is not None and len(words[: found.start()].split()) <= 2
    has_subject = _SUBJECT.match(words)
    return (
        near_start
        and not has_subject
        and len(words.split()) <= 7
        and ": " not in text
        and not has_amount(text)
    )


def is_filler(text: str) -> bool:
    words = folded(text)
    if has_substance(text):
        return False
    if not any(map(str.isalpha, text)) or text.startswith(("“", "«")):
        return True
    return _PUFFERY.search(words) is not None and NEGATIONS.isdisjoint(
        all_words(_PUFFERY.sub("", words))
    )


def is_terse(label: str, value: str) -> bool:
    """A fact, even in the words of praise: `Cuisine: traditional Tuscan`."""
    return len(label.split()) <= 2 and len(value.split()) <= 4 and not is_filler(label)


def only_announces_prices(label: str) -> bool:
    """Such as `Our prices`, which beside an amount says nothing."""
    return _PRICE_LIST.fullmatch(folded(label).strip(": ")) is not None


def opens_chatter(heading: str) -> bool:
    """Whether what follows is the business praising itself, others praising it, or its blog."""
    return _CHATTER.search(folded(heading)) is not None


def has_substance(text: str) -> bool:
    """Enough to be kept from the midst of chatter."""
    words = folded(text)
    is_quoted = text.startswith(("“", "«", '"'))
    stated = _SUBSTANCE.search(words) or _CONDITION.search(words) or _DENIAL.search(words)
    counted = any(map(str.isdigit, all_words(text)))
    return has_digit(text) or "@" in text or (bool(stated or counted) and not is_quoted)


def is_cookie_notice(text: str) -> bool:
    """A bakery's cookies are no notice."""
    words = folded(text)
    return "cookie" in words and _NOTICE.search(words) is not None and not is_hard_fact(text)


def sentences(text: str) -> list[str]:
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
