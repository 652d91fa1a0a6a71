"""The words of a text that say what it is about, in English and Italian."""

import functools
import re
import threading
import unicodedata
from typing import NamedTuple

import snowballstemmer

from reame_gateway.concierge.thesaurus import GROUPS

# Grammar, politeness, and the verbs and nouns that any question to any business may use.
_EMPTY = """
a about after again all also am an and any anyone anything are around as at available be been
before being both but by can could d did do does doing done each else ever for from get gets
getting give go going got had has have having he hello her here hey hi him his how i if in into is
it its just kind know let like ll looking m many may me might mine more most much must my need
needed needs of off offer offered offers ok okay on one or other our ours out over per please
possible provide put re really roughly s see sell shall she should so some someone something sort
still such sure t take takes tell than thank thanks that the their them then there these they thing
things this those to too type up us use usually ve very want wanted was way we were what whats when
where whether which while who whom why will with wondering would yes you your yours guys service
services exactly approximately last lasts make made come have able number work works job allowed
bring accept accepted list show find explain describe

abbia abbiamo ad agli ai al all alla alle allo altra altri altro anche ancora avere avete avrei
buonasera buongiorno c che chi ci ciao cioe circa col come con cos cosa cui da dagli dai dal dall
dalla dalle degli dei del dell della delle dello deve devo di dire dirmi disponibile disponibili
dopo dov dove dovrei e ed era essere fa facciamo faccio fai fanno far fare farmi farsi fate fatto
favore fra gli grazie ha hai hanno ho il io l la le lei li lo loro ma mi mia mie miei mio ne negli
nei nel nell nella nelle nello noi nostra nostre nostri nostro o od offrite oppure per perche piu
po poi possiamo possibile posso possono potete potrei puo puoi qual qualche qualcosa qualcuno quale
quali quando quanta quante quanti quanto quel quella quelle quelli quello questa queste questi
questo qui sa salve sapere sara scusi se sei serve servono si sia siamo siete solito sono sta su
sua sue sugli sui sul sull sulla sulle suo suoi te ti tipo tra tu tua tuo tutta tutte tutti tutto
un una uno va vendete vi viene voglio voi volevo vorrei vostra vostre vostri vostro vuole servizio
servizi effettuate eseguite proponete accettate bisogna occorre portare venire numero mettere
andate riesce lavoro lavori potreste anywhere somewhere ones itself instead went scusate
scusa veniamo vengo vado andiamo dice dite dirci gentilmente cortesemente sorry actually date dare
"""
_NEGATIONS = """
no not never none nor neither without cannot except don doesn didn isn aren won cant dont doesnt
wasn weren hasn haven couldn shouldn wouldn non mai nessun nessuno nessuna niente senza tranne
"""
EMPTY_WORDS, NEGATIONS = frozenset(_EMPTY.split()), frozenset(_NEGATIONS.split())

_NUMBER_WORDS = {
    word: str(value)
    for names in (
        "two three four five six seven eight nine ten eleven twelve",
        "due tre quattro cinque sei sette otto nove dieci undici dodici",
    )
    for value, word in enumerate(names.split(), 2)
    if word != "sei"  # It is also "you are".
} | {
    "twenty": "20",
    "venti": "20",
    "thirty": "30",
    "trenta": "30",
    "fifty": "50",
    "cinquanta": "50",
}

_DAY_NAMES = """monday tuesday wednesday thursday friday saturday sunday
lunedi martedi mercoledi giovedi venerdi sabato domenica"""
DAY_NAMES = _DAY_NAMES.split()
_DAYS = (
    "mon(?:days?)?|lun(?:edi)?",
    "tue(?:s|sdays?)?|mar(?:tedi)?",
    "wed(?:nesdays?)?|mer(?:coledi)?",
    "thu(?:rs?|rsdays?)?|gio(?:vedi)?",
    "fri(?:days?)?|ven(?:erdi)?",
    "sat(?:urdays?)?|sab(?:at[oi])?",
    "(?<!the )sun|sundays?|dom(?:enic(?:a|he))?",
)
_DAY_GROUPS = {
    "weekdays?|feriali|infrasettimanal[ei]": range(5),
    "week-?ends?|fine settimana": range(5, 7),
    "every day|daily|tutti i giorni|ogni giorno": range(7),
}
_ANY_DAY, _ANY_GROUP = "|".join(_DAYS), "|".join(_DAY_GROUPS)
WEEKDAY = rf"\b(?:{_ANY_DAY}|{_ANY_GROUP})\b"
_UNTIL = r"\s*(?:[-–—/]|to|through|al?|alla)\s*"
_DAY_SPAN = re.compile(rf"\b({_ANY_DAY})\b\.?(?:{_UNTIL}({_ANY_DAY})\b)?|\b({_ANY_GROUP})\b")
_PHRASES = {
    re.compile(r"\b(?:partita |p\.? ?)iva\b|\bvat (?:number|no|reg\w*)\b"): "vatnumber",
    re.compile(r"% off\b"): " discount",
}
_WORD = re.compile(r"[a-z]\d+\b|\d+x\d+|\d+(?:[.,]\d+)*|[^\W\d_]+")
# The B of `patente B` is a name, and the A of `A table` is not.
_CODE = re.compile(r"(?<=[a-zà-ù] )(?!(?:I|ID|OK|UK|US|TV)\b)[A-Z]{1,2}\b(?!['’&-])")
# A shorter stem is shared by unrelated words: `visa` and `visita`.
_SHORTEST_STEM = 4
_STEMMERS = {language: snowballstemmer.stemmer(language) for language in ("english", "italian")}
# A stemmer keeps the word that it works on in itself.
_STEMMING = threading.Lock()


class Word(NamedTuple):
    text: str
    # Two words are the same if they share any of these.
    stems: frozenset[str]
    # Its lines in the thesaurus.
    senses: frozenset[int] = frozenset()

    @property
    def is_exact(self) -> bool:
        """A number, a code or a day of the week, which nothing else is like."""
        return not self.text.isalpha()

    @property
    def has_meaning(self) -> bool:
        """Whether its embedding is worth comparing."""
        return not self.is_exact and len(self.text) > 2

    def is_like(self, other: "Word") -> bool:
        return bool(self.stems & other.stems or self.senses & other.senses)


def folded(text: str) -> str:
    """In lower case and without accents, as a visitor may type it."""
    text = unicodedata.normalize("NFKD", text.casefold().replace("’", "'"))
    return text if text.isascii() else "".join(c for c in text if not unicodedata.combining(c))


def all_words(text: str) -> list[str]:
    return [_NUMBER_WORDS.get(word, word) for word in _WORD.findall(folded(text))]


def stems_in(text: str) -> frozenset[str]:
    return frozenset(stem for word in all_words(text) for stem in _word(word).stems)


def topic_words(text: str) -> list[Word]:
    """Each once. `Mon-Fri` stands for every day in it."""
    codes, text = [f"code {code}" for code in _CODE.findall(text)], folded(_CODE.sub(" ", text))
    days = [f"day {day}" for span in _DAY_SPAN.finditer(text) for day in _days_of(span)]
    words = all_words(_DAY_SPAN.sub(" ", _as_single_words(text)))
    kept = [word for word in words if word not in EMPTY_WORDS and word not in NEGATIONS]
    return [_word(each) for each in dict.fromkeys([*kept, *codes, *days])]


def _as_single_words(text: str) -> str:
    for phrase, word in _PHRASES.items():
        text = phrase.sub(word, text)
    return text


def is_italian(text: str) -> bool:
    words = all_words(text[:20_000])
    italian = sum(
        word in ("di", "il", "la", "che", "del", "con", "dal", "ore", "e") for word in words
    )
    return italian > sum(word in ("the", "and", "of", "to", "for", "we", "with") for word in words)


@functools.lru_cache(50_000)
def _word(text: str) -> Word:
    stems = _stems(text)
    return Word(text, stems, frozenset(line for stem in stems for line in _senses().get(stem, ())))


def _stems(text: str) -> frozenset[str]:
    if not text.isalpha():
        return frozenset([text.replace(",", ".")])
    # The language of one word cannot be told, so it gets each language's stem.
    with _STEMMING:
        stems = {name: stemmer.stemWord(text[:40]) for name, stemmer in _STEMMERS.items()}
    if len(stems["italian"]) < _SHORTEST_STEM:
        stems["italian"] = re.sub(r"(?<=...)(?:iamo|ate|are)$|[aeio]$", "", text)
    return frozenset(map(" ".join, stems.items()))


@functools.cache
def _senses() -> dict[str, list[int]]:
    senses: dict[str, list[int]] = {}
    for line, group in enumerate(GROUPS):
        for stem in (stem for word in group for stem in _stems(word)):
            # A short one would make a card of `viso`, for `visa`, and a car of `caro`.
            language, _, letters = stem.partition(" ")
            if language != "italian" or len(letters) >= _SHORTEST_STEM:
                senses.setdefault(stem, []).append(line)
    return senses


def _days_of(span: re.Match[str]) -> list[int]:
    if span[3]:
        return next(list(days) for name, days in _DAY_GROUPS.items() if re.fullmatch(name, span[3]))
    first, last = (
        next(day for day, names in enumerate(_DAYS) if re.fullmatch(names, name))
        for name in (span[1], span[2] or span[1])
    )
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def codes_in(text: str) -> list[Word]:
    return [word for word in topic_words(text) if word.text.startswith("code ")]
