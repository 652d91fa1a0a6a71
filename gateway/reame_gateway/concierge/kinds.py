"""The kinds of value that a question can ask for and a fact can hold, in English and Italian."""

import re
from typing import NamedTuple

from reame_gateway.concierge.words import WEEKDAY, folded

_CURRENCY = r"[€$£¥]|\b(?:eur|euros?|usd|gbp|chf|dollar[si]?|pounds?|sterline|cents?)\b"
AMOUNT = (
    rf"(?:{_CURRENCY})\s?\d|\d\s?(?:[€$£¥]|(?:eur|euros?|usd|gbp|chf|dollar[si]?|pounds?)\b)|"
    r"\b\d+p\b"
)
# A price list often leaves its currency out. `9.30 - 12.30` and `1,50 m` are no prices.
BARE_AMOUNT = (
    r"(?:^|(?<![-–\d]) )(?<!alle )(?<!ore )(?<!at )(?<!to )\d+[.,]\d\d"
    r"(?![\d.,]|\s?(?:[-–%]|[ap]\.?m\b|(?:l|m|kg|km|cm|to)\b(?!')|metr|litr))"
)
_WHOLE_AMOUNT = rf"(?:{_CURRENCY})\s?[\d.,]+|(?<![\d.,])[\d.,]++\s?(?:{_CURRENCY})|\bm2\b"
_SPAN = (
    r"(?:min(?:s|ut\w+)?|h|hrs?|hours?|days?|nights?|weeks?|months?|years?|seconds?|"
    r"or[ae]|giorn[oi]|giornat[ae]|gg|nott[ei]|settiman[ae]|mes[ei]|ann[oi]|secondi)"
)
_COUNT = (
    r"(?:an?|one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|thirty|half|few|"
    r"un[ao']?|due|tre|quattro|cinque|sei|sette|otto|nove|dieci|dodici|venti|trenta|mezz\w?'?|"
    r"pochi)"
)
_MONTH = (
    r"(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|january|february|march|april|june|july|"
    r"august|september|october|november|december|christmas|easter|gennaio|febbraio|marzo|aprile|"
    r"maggio|giugno|luglio|agosto|settembre|ottobre|novembre|dicembre|natale|pasqua|ferragosto)"
)
_CLOCK = (
    r"\b\d{1,2}:\d\d|\b\d{1,2}(?:\.\d\d)?\s?[ap]\.?m\b|\b(?:dalle|alle|ore|entro le)\s\d|"
    r"\b\d{1,2}\.\d\d\s?[-–]\s?\d{1,2}\.\d\d|\b(?:noon|midnight|mezzogiorno|mezzanotte|24/7|24h)\b"
)


class _Kind(NamedTuple):
    # How a question asks for it, how a text gives it, and how a label announces a bare number.
    asked: str
    given: str
    labelled: str = "(?!)"


# A question is of the first kind that it asks for.
_KINDS = {
    "duration": _Kind(
        r"how (?:long|soon|quickly|fast|much (?:time|notice))|how far (?:ahead|in advance)|"
        r"duration|"
        rf"how many {_SPAN}|(?:in |per |con |entro )?quanto (?:tempo|dura\w*|ci (?:vuole|vorra|"
        r"mett\w+|impieg\w+)|(?:pre)?avviso|anticipo|prima|(?:si |devo |bisogna )?(?:aspett|"
        r"attend)\w+)|"
        rf"(?:dopo|tra|fra|entro) quanto|quant[ie] {_SPAN}|durata|tempi|tempistiche",
        rf"(?:\d|\b{_COUNT})[\s-]?(?:\w{{1,20}} )?{_SPAN}\b(?! (?:old|of age|di eta|compiuti))|"
        r"\d'|\b(?:same|next)[ -]day\b|\bovernight\b|"
        r"\bin giornata\b",
        r"duration|length|time|minutes|hours|days|durata|temp[oi]|minuti|giorni",
    ),
    "price": _Kind(
        r"how much|prices?|priced|pricing|costs?|(?<!\bone )charges?|fees?|amount|importo|"
        r"(?<!\ba )(?<!\ble )(?<!\bin )rates?|expensive|set me back|"
        r"what (?:\w+ ){1,3}pay(?:ing)?|(?:che|quale) cifra|quanto (?:\w+ ){0,2}?"
        r"(?:cost\w+|v[ie]+n\w+|verr\w+|spend\w+|pag\w+|chied\w+|prend\w+|vo\w+|ammonta)|"
        r"quant'e|quanto per|prezz[oi]|cost[oia]|costano|tariff[ae]|spesa",
        rf"{AMOUNT}|\d\s?%|\b(?:free|included|complimentary|no charge|on request|poa|"
        r"quot(?:e|ed|ation)|gratis|gratuit\w+|inclus[oaie]|iva esclusa|compres[oaie]|"
        r"su richiesta|preventivo|(?:in|ex)cludes? vat)\b",
        rf"{_CURRENCY}|price|cost|fee|rate|amount|prezz[oi]|cost[oi]|tariff[ae]|importo|listino",
    ),
    "email": _Kind(
        r"e-?mail(?: address)?|(?:indirizzo )?(?:e-?mail|mail|(?:di )?posta elettronica|"
        r"di posta)|write to you|"
        r"scriver[vt]i|vi scrivo",
        r"[\w.+-]@[\w-]+\.\w",
    ),
    "phone": _Kind(
        r"(?:tele)?phone(?: number)?|(?:what|which) number(?: (?:can|do|should) i (?:ring|call|"
        r"dial))?|your number$|number (?=for|to)|(?:call|ring) you|numero di (?:telefono|"
        r"cellulare)|(?:che|quale|vostro) numero|numero (?=per|da)|telefon\w+|chiamar(?:vi|ti)|"
        r"vi (?:posso )?chiam\w+|recapito",
        r"(?:\+|\b0|\b3|\b8|\()\d{1,4}\)?(?:[ ./-]\(?\d{2,8}\)?){1,4}(?<=\d{3})|\+\d{8}|"
        r"\b\d{3}[ .-]\d{3,4}[ .-]\d{4}\b|\b\d{3}-\d{4}\b|\b\d{2,4}(?: \d\d){3,4}\b",
        r"\btel\b|phone|mobile|whatsapp|telefono|cell",
    ),
    "address": _Kind(
        r"address|where (?:\w+ ){0,3}?(?:are you(?: based| located)?|located|based|find you)|"
        r"where (?:is|'s) (?:the|"
        r"your) \w+$|location|"
        r"directions|get to you|(?:which|what) street|indirizzo|dove (?:siete|(?:vi|si) trov\w+|"
        r"avete)|"
        r"dov'e (?:il|la|lo|l')\s?(?:vostr[oa] )?\w+$|(?:che|quale) via|raggiunger\w+",
        r"\d\w?,? (?:[\w'.]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|drive|way|square|place|"
        r"row|quay|wharf|yard|crescent|gardens|hill|highway|"
        r"boulevard|blvd|close|court|terrace|parade)\b|\b(?:via|viale|corso|piazza|piazzale|largo|"
        r"vicolo|"
        r"strada|contrada|localita|lungomare) (?:[\w'.]+ ){0,3}[\w'.]+,? (?:n\. ?)?\d+\w?(?:[,/]|"
        r" [-–]| a | \d{5}|\.?$)|\d\w?, \d{5} [a-z]|\b[a-z]{1,2}\d\w? \d[a-z]{2}\b",
        r"address|location|find us|indirizzo|\bsede\b|dove siamo",
    ),
    "day": _Kind(
        r"(?:what|which) days?(?: of the week)?|(?:che|qual[ei]) giorn[oi](?: della settimana)?|"
        r"giorn[oi] di(?= chius| apert)",
        rf"{WEEKDAY}|\b{_MONTH}\b|\b\d\d?/\d\d?\b",
    ),
    "hours": _Kind(
        r"(?:what|which) time|opening (?:hours|times?)|hours|how (?:late|early)|"
        r"(?:fino a|entro|da|a) che ora|orari[oa]?",
        rf"{_CLOCK}|{WEEKDAY}|\b\d\d?\s?[-–]\s?\d\d?$",
        r"hours|open|orari|apert",
    ),
    "time": _Kind(
        r"(?:what|which) (?:year|date|month)|when(?! (?:i|we|my)\b)|quando",
        rf"{_CLOCK}|{WEEKDAY}|\b{_MONTH}\b|\b(?:1\d|20)\d\d\b|\d\s?(?:\w{{1,20}} )?{_SPAN}\b|"
        r"\b\d\d?/\d\d?\b|"
        r"\b(?:daily|every|before|after|ogni|prima|dopo)\b",
        r"hours|open|orari|apert",
    ),
    "number": _Kind(
        r"how many|how(?= (?:old|big|large|far|heavy|thick|wide|tall|deep))|quant[ie]|quanto (?:e|"
        r"dista|pesa)(?= (?!l[ao']|il ))|(?:che|quale) eta",
        rf"\d|\b(?!an?\b|un[ao']?\b){_COUNT}\b|\b(?:unlimited|illimitat\w)\b",
    ),
}
KINDS = tuple(_KINDS)
_ASKED = {name: re.compile(rf"\b(?:{kind.asked})(?!\w)") for name, kind in _KINDS.items()}
_CONTACTS = ("email", "phone", "address", "day", "hours")
_THE_BUSINESS = re.compile(
    r"\b(?:shop|store|office|business|company|premises|practice|place|contact|negozio|studio|"
    r"ufficio|azienda|ditta|sede|locale|contattar\w+)\b"
)
_TAX_NUMBER = re.compile(r"\b(?:vat|iva|company|registration|iban|fiscale|rea)\b")
# What a customer says that they paid is no price.
_TESTIMONY = re.compile(r'[“«"][^“”«»"]{40,}[”»"]')
_GIVEN = {name: re.compile(kind.given) for name, kind in _KINDS.items()}
_SPELLED_OUT = {
    "price": rf"{AMOUNT}|^[\d.,' ]+$",
    "duration": r"^[^€$£]*$",
    "hours": rf"{_CLOCK}|\d\s?[-–]\s?\d|24|clos|chius",
    "address": _KINDS["address"].given,
}
_LABELLED = {name: re.compile(kind.labelled) for name, kind in _KINDS.items()}


def kind_asked(question: str) -> tuple[str | None, str]:
    """The kind of value that a question wants, and the question without the words that say so."""
    text = folded(question).rstrip(" ?!.")
    for name, pattern in _ASKED.items():
        if pattern.search(text):
            topic = pattern.sub(" ", text)
            return name, _THE_BUSINESS.sub(" ", topic) if name in _CONTACTS else topic
    return None, text


def kinds_given(value: str, label: str = "") -> frozenset[str]:
    text, label = folded(value), folded(label)
    if _TESTIMONY.match(text):
        return frozenset()
    kinds = {name for name, pattern in _GIVEN.items() if pattern.search(text)}
    if re.search(r"\d", text) and not kinds & {"price", "duration", "email"}:
        kinds |= {name for name, pattern in _LABELLED.items() if pattern.search(label)}
    is_bare = re.fullmatch(r"\d[\d.,' ]*[.,]\d\d", text) or re.search(BARE_AMOUNT, text)
    if is_bare or re.search(AMOUNT, label.partition(" (")[0]):
        kinds.add("price")
    if not _GIVEN["number"].search(re.sub(rf"{_WHOLE_AMOUNT}|\d+:\d\d", "", f"{label} {text}")):
        kinds.discard("number")
    if _TAX_NUMBER.search(f"{label} {text}") and not _LABELLED["phone"].search(f"{label} {text}"):
        kinds.discard("phone")
    if re.search(WEEKDAY, label):
        kinds |= {"day", "hours", "time"}
    return frozenset(kinds)


def spells_out(value: str, kind: str | None) -> bool:
    """An amount rather than `included`, a time rather than a day, a street rather than a town."""
    return re.search(_SPELLED_OUT.get(kind or "", ""), folded(value)) is not None


def is_unit(word: str) -> bool:
    return re.fullmatch(f"{_SPAN}|{_CURRENCY}", word) is not None
