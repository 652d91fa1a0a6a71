"""Reads the schema.org data that a page gives to search engines, as JSON-LD or as microdata."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import orjson
from babel import Locale, UnknownLocaleError
from babel.numbers import format_currency
from selectolax.lexbor import LexborHTMLParser, LexborNode

from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import Block, Group, Line
from reame_gateway.concierge.stenografo.html import parse_html

_DAYS = Locale("en").days["stand-alone"]["wide"]  # As schema.org names them.
_VALUES = ("telephone", "email", "address", "openingHours")
# These need their property's name, which is at least the page's own word.
_NAMED_VALUES = ("paymentAccepted", "checkinTime", "checkoutTime", "petsAllowed")
_WORD = re.compile(r"\d+|[^\W\d]+")
_MAX_DEPTH, _MAX_VALUES = 20, 5000


def read_schema_org(page: LexborHTMLParser) -> list[tuple[str, str]]:
    """Values, each with the name of what it describes."""
    things = [_microdata(node, 0) for node in page.css("[itemscope]:not([itemprop])")]
    for script in page.css("script[type='application/ld+json']"):
        with contextlib.suppress(orjson.JSONDecodeError):
            things.append(orjson.loads(script.text()))
    locale = Locale("en")
    for root in page.css("html[lang]"):
        with contextlib.suppress(ValueError, UnknownLocaleError):
            locale = Locale.parse((root.attributes["lang"] or "").replace("-", "_"))
    values = ((name[:120], value) for name, value in _values(things, "", locale, 0) if value)
    return list(itertools.islice(values, _MAX_VALUES))


def unshown(values: list[tuple[str, str]], page_text: str) -> Iterator[Block]:
    """Most of the data repeats the page, which says it better. This is the rest."""
    words, bare_text = set(_WORD.findall(page_text)), shapes.bare(page_text)
    for name, value in values:
        said = _WORD.findall(re.sub(r"[.,]00\b", "", f"{name} {value}".casefold()))
        new = [word for word in said if word not in words]
        # Its end may be there with other spacing, as a phone number's often is.
        is_quoted = len(end := shapes.bare(value.casefold())[-9:]) == 9 and end in bare_text
        if (len(new) > len(said) / 4 or any(map(str.isdigit, new))) and not is_quoted:
            yield Group([Line(name, 2), Line(value)], "apart")


def _microdata(node: LexborNode, depth: int) -> dict[str, list[Any]]:
    thing: dict[str, list[Any]] = {}
    for child in node.iter() if depth < _MAX_DEPTH else ():
        inner, own = _microdata(child, depth + 1), child.attributes
        if name := own.get("itemprop"):
            inner = {name: [inner if "itemscope" in own else own.get("content") or child.text()]}
        for key, values in inner.items():
            thing.setdefault(key, []).extend(values)
    return thing


def _values(thing: Any, name: str, locale: Locale, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(thing, dict):
        name = _text(thing, "name") or _text(thing.get("itemOffered"), "name") or name
        yield from ((name, _text(thing, key)) for key in _VALUES)
        yield from ((f"{name} – {key}", _text(thing, key)) for key in _NAMED_VALUES)
        yield name, _text(thing.get("acceptedAnswer"), "text")
        yield name, _text(thing, "streetAddress", "postalCode", "addressLocality")
        amounts = [_text(thing, key) for key in ("price", "lowPrice", "highPrice")]
        currency = _text(thing, "priceCurrency")
        yield name, "–".join(_price(each, currency, locale) for each in amounts if each)
        opens, closes, named = (_text(thing, key) for key in ("opens", "closes", "dayOfWeek"))
        if opens != closes:  # The same time for both means that it stays closed.
            days = [locale.days["stand-alone"]["wide"][at] for at in range(7) if _DAYS[at] in named]
            season = _text(thing, "validFrom", "validThrough").replace(", ", " – ")
            yield name, f"{', '.join(days)} {opens[:5]}–{closes[:5]} {season}".strip()
        thing = [value for key, value in thing.items() if key not in ("review", "author")]
    for each in thing if isinstance(thing, list) and depth < _MAX_DEPTH else ():
        yield from _values(each, name, locale, depth + 1)


def _price(amount: str, currency: str, locale: Locale) -> str:
    if not (currency and re.fullmatch(r"[0-9]{1,12}(?:\.[0-9]{1,2})?", amount)):
        return f"{amount} {currency}".strip()
    return shapes.tidy(format_currency(amount, currency, locale=locale))


def _text(things: Any, *keys: str) -> str:
    """The plain values of these properties. Anywhere, a list may stand for one thing or value."""
    found = [t.get(key) for t in _listed(things) if isinstance(t, dict) for key in keys]
    values = [value for each in found for value in _listed(each)]
    text = ", ".join(str(value) for value in values if isinstance(value, str | int | float))
    return shapes.tidy(parse_html(text).text(separator=" ") if text else "")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
