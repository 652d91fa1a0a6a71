"""What is not worth keeping: praise, stories, slogans and notices, in English and Italian."""

import re
from collections.abc import Iterator

from reame_gateway.concierge.stenografo.blocks import Block, Paragraph, Section
from reame_gateway.concierge.stenografo.wording import (
    CONDITION,
    any_of,
    has_amount,
    has_digit,
    is_hard_fact,
    is_prose,
    sentences,
)
from reame_gateway.concierge.words import NEGATIONS, WEEKDAY, all_words, folded

_PUFFERY = any_of(r"""
    passion excellen proud pride dream welcome_to discover journey committed commitment dedicat
    unforgettab unique world-class best-in finest second_to_none state-of-the-art cutting-edge
    we_believe mission vision\b philosophy heart\b love\b loves\b inspir deserve satisfaction
    look_no_further transform exceed strive tradition innovat perfect amazing fantastic wonderful
    highly_recommend read_more learn_more click_here follow_us subscribe newsletter sign_up
    stay_tuned all_rights_reserved privacy cookie$ made_with get_in_touch don't_hesitate
    thank_you lorem_ipsum skip_to back_to_top share_this powered_by eccellenz orgogli sogn[oia]
    benvenut scopri impegn dedizione indimenticabil unic[oaih] avanguardia crediamo missione
    filosofia cuore amore merit[ai] soddisfazione tradizion innovazion perfett fantastic emozion
    lasciat[ie] consigliatissim leggi_(?:di_piu|tutto) clicca seguici iscriviti tutti_i_diritti
    non_esitare grazie torna_su condividi non_perder (?:don't|never)_miss
""")
# What makes a sentence matter even in the midst of praise.
_SUBSTANCE = any_of(r"""
    parking delivery deliver accept pay cash card closed open\b speak wheelchair guarantee warranty
    insur certif licen[sc] vegan vegetarian gluten allerg wi-?fi offer provide parcheggi consegn
    accett pagament contanti chius apert parliamo disabil garanzi assicura glutine offriamo
""")
_DENIAL = any_of(r"""we_do_not we_don't we_cannot we_are_not non_\w+iamo""")
# How a business states its terms: what one may or must do, and what that costs.
_TERMS = any_of(r"""
    you_(?:can|may|must|need|should|have_to|do_not|don't|will_need)\b must\b please\b bring\b
    allowed permitted (?:is|are|'re)_(?:\w+_)?welcome availab free\b suitab access appointment
    refund cancel book deposit discount price\b charge fees?\b
    puoi\b possibil dev[eio] bisogna occorr necessari ricord[ai](?:ti)?_di port(?:are|al[ao]|arl)
    vietat ammess consentit disponibil grat(?:is|uit) omaggio (?:sono|e)_(?:\w+_)?benvenut
    appuntament prenot rimbors disd[ei] acconto caparra sconto \w*prezz[oi] cost[aoi]?\b scad[eo]
""")
# The grammar of a rule, such as a passive or a denial. Praise has it too.
_RULE_LIKE = any_of(r"""
    (?:they|\w+s)_(?:can|may|should)\b need (?:is|are)_on_ we(?:'ll|_will) (?:is|are)(?:n't|_not)\b
    (?:is|are|be)_(?:\w+_)?(?:\w+[^e]ed|held|kept|given|taken|sold|sent|paid|done|made)\b
    (?:there's|is|are|have)_no\b puo\b possono serv[eo] porta(?:te)?\b si_\w+[ao]no\b vanno_ senza_
    (?:viene|vengono|sono)_\w+[aiu]t[aeio]\b (?:c'e|trov[aei]\w*)_(?:sempre|anche)
    non_(?:sono|ha|hanno|si)\b
""")
# The business speaking of what it does, as opposed to what it feels or once did.
_DOES = any_of(r"we\b our\b \w+iamo\b nostr[aeio]\b noi\b")
_FEELS = any_of(r"""
    we_(?:\w+_)?(?:believe|know|think|like|love|adore|want|hope|care|understand|can't_wait)\b
    (?:cred|sapp|am|vogl|sper|cap|aspett)iamo\b ci_piace
""")
_ONCE = any_of(r"""
    (?:was|were|had|began|started|came|bought|didn't|we'd)\b we_\w+[^e]ed\b
    \w+[aei]va(?:mo|no)\b era(?:no|vamo)?\b e_nat[ao]\b abbiamo_\w+[aiu]to\b
""")
_SELF_PORTRAIT = any_of(r"""
    about(?:_us)?$ our_(?:story|values|mission|philosophy) why_(?:us|choose|\w+_\w+\?) chi_siamo
    la_nostra_storia perche_(?:noi|scegl)
""")
_CHATTER = any_of(r"""
    testimonial reviews\b ^review$ kind_words what_.{0,60}_say blog\b latest_news hero\b dicono
    recension opinioni magazine
""")
_NAME = re.compile(r"(?<=[a-zà-ù,] )[A-Z][a-zà-ù]{2}")
_NOTICE = any_of(r"""
    consent accept policy privacy browser browsing site\b website experience analytic preferences
    accett consenso sito\b navigazion esperienza profilazion preferenze
""")
# In characters. A longer element with such a name may wrap the whole page.
_LONGEST_BANNER = 1000
_QUOTATION = re.compile(r'[“«"][^“”«»"]{20,}[”»"]')
# An advertisement has at least this many idle sentences, this share of them, and this much praise.
# A plain description has idle ones too, which are facts in words that no list could foresee.
_LEAST_IDLE, _IDLE_SHARE, _LEAST_PRAISE = 8, 0.2, 3


def is_filler(text: str) -> bool:
    """On any page. It takes a word of praise, and nothing that speaks for keeping the text."""
    words = folded(text)
    if has_substance(text):
        return False
    if not any(map(str.isalpha, text)) or text.startswith(("“", "«")):
        return True
    rest = _PUFFERY.sub("", words)
    return rest != words and NEGATIONS.isdisjoint(all_words(rest)) and not states_terms(text)


def is_idle(sentence: str) -> bool:
    """In an advertisement the burden of proof turns: a sentence must show that it states a fact."""
    words = folded(sentence)
    if has_digit(sentence) or "@" in sentence or states_terms(sentence) or _DENIAL.search(words):
        return False
    if _ONCE.search(words):
        return not _SUBSTANCE.search(words)
    does = _DOES.search(_FEELS.sub("", words)) or re.search(WEEKDAY, words)
    names = _NAME.search(sentence) and not _is_praise(sentence)
    return not (does or names or has_substance(sentence) or _RULE_LIKE.search(words))


def is_sober(paragraph: str) -> bool:
    """It gives a figure, and neither praises nor reminisces, so the rest of it is fact as well."""
    return has_digit(paragraph) and not any(
        _is_praise(each) or _ONCE.search(folded(each)) for each in sentences(paragraph)
    )


def states_terms(text: str) -> bool:
    return _TERMS.search(folded(text)) is not None


def is_advertisement(blocks: list[Block]) -> bool:
    prose = list(_prose_in(blocks))
    idle = sum(map(is_idle, prose))
    praise = sum(map(_is_praise, prose))
    return idle >= max(_LEAST_IDLE, _IDLE_SHARE * len(prose)) and praise >= _LEAST_PRAISE


def is_quotation(text: str) -> bool:
    """Of a customer, as a rule."""
    return _QUOTATION.fullmatch(text) is not None


def is_terse(label: str, value: str) -> bool:
    """A fact, even in the words of praise: `Cuisine: traditional Tuscan`."""
    return len(label.split()) <= 2 and len(value.split()) <= 4 and not is_filler(label)


def opens_chatter(heading: str) -> bool:
    """Whether what follows is a slogan, others praising the business, or its blog."""
    return _CHATTER.search(folded(heading)) is not None


def opens_self_portrait(heading: str) -> bool:
    """Whether what follows is an advertisement, on whatever page."""
    return _SELF_PORTRAIT.search(folded(heading)) is not None


def has_substance(text: str) -> bool:
    """Enough to be kept from the midst of chatter."""
    words = folded(text)
    is_quoted = text.startswith(("“", "«", '"'))
    stated = _SUBSTANCE.search(words) or CONDITION.search(words) or _DENIAL.search(words)
    counted = any(map(str.isdigit, all_words(text)))
    return has_digit(text) or "@" in text or (bool(stated or counted) and not is_quoted)


def is_cookie_notice(text: str, *, is_banner: bool = False) -> bool:
    """A bakery's cookies are no notice. A banner is one even if it says how long they last."""
    words = folded(text)
    matters = has_amount if is_banner and len(text) <= _LONGEST_BANNER else is_hard_fact
    return "cookie" in words and _NOTICE.search(words) is not None and not matters(text)


def _is_praise(sentence: str) -> bool:
    return is_filler(sentence) or "!" in sentence or _FEELS.search(folded(sentence)) is not None


def _prose_in(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Section):
            yield from _prose_in(block.blocks)
        elif isinstance(block, Paragraph) and not block.is_listed:
            yield from filter(is_prose, sentences(block.text))
