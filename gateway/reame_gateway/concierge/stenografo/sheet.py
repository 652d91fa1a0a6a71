"""Writes an outline as facts: each value on a line, after the titles that lead to it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reame.errors import UserError
from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import TERM, Line, Table
from reame_gateway.concierge.stenografo.outline import Item, Section
from reame_gateway.concierge.stenografo.tables import entries

MAX_FACTS = 50_000
# Widths, in characters: of what is put together on one line, of its titles, and of a fragment.
_LINE, _TITLES, _FRAGMENT = 240, 90, 45
_MARK = re.compile(r"\*+|†|\[\^\w+\]")
_FOOTNOTE = re.compile(rf"\(?({_MARK.pattern})[):]?\s*([^*]{{1,300}})")
_ORNAMENT = re.compile(r"^[^\w(（\[¿¡\"“«「【'+−\-$€£¥]+|[\s:：.。{}＞>→▼]{1,9}$")
# A copyright line, a label with nothing after it, or a customer's words.
_ASIDE = re.compile(r"©|^.{0,30}:$|^[\"“„«「][^\"“”«»「」]{30,}[\"“”»」].{0,40}$")


class Fact(NamedTuple):
    titles: list[Section]
    labels: list[str]
    value: str


def write_sheet(items: list[Item], name: str, *, keeps_page_title: bool) -> list[str]:
    """`name` is the source's own, and labels what stands under no title."""
    facts = _with_footnotes(itertools.islice(_facts(items, []), 2 * MAX_FACTS))
    if len(facts) > MAX_FACTS:
        raise UserError(f"the source has over {MAX_FACTS} facts: split it")
    titles = {title.title: title.rank for fact in facts for title in fact.titles}
    keeps_page_title |= list(titles.values()).count(1) > 1
    paths = [_path(fact.titles, keeps_page_title) for fact in facts]
    lines = [_line([*p, *f.labels], f.value, name) for p, f in zip(paths, facts, strict=True)]
    # A title that was left off every line must not take a figure with it.
    left_off = sorted(filter(shapes.has_figure, titles.keys() - itertools.chain(*paths)))
    return list(dict.fromkeys([*lines, *(_line([], title, name) for title in left_off)]))


def _path(titles: list[Section], keeps_page_title: bool) -> list[str]:
    is_needed = keeps_page_title or not any(1 < each.rank < TERM for each in titles)
    path = [each.title for each in titles if each.rank > 1 or is_needed]
    if path and shapes.is_question(path[-1]) and shapes.width(path[-1]) > 16:
        return path[-1:]
    while len(path) > 2 and sum(map(shapes.width, path)) > _TITLES:
        del path[0]
    return path


def _line(labels: list[str], value: str, name: str) -> str:
    if pair := shapes.LABELLED.fullmatch(value):
        labels, value = [*labels, pair[1]], pair[2]
    parts = dict.fromkeys(filter(None, (_ORNAMENT.sub("", label) for label in labels)))
    label = re.sub(" ?: ", " – ", shapes.tidy(" – ".join(parts) or name))
    # A line that started like Markdown or HTML would not be read back as it is.
    return re.sub(r"^(?:[-+]\s|[\s*#|<>:])+", "", f"{label}: {value}" if label else value)


def _facts(items: list[Item], titles: list[Section]) -> Iterator[Fact]:
    texts = list(map(_text, items))
    together = _as_one_item([text for text in texts if text], titles[-1].title) if titles else []
    yield from (Fact(titles, [], value) for value in _packed(together))
    corners = {row[0].text for each in items if isinstance(each, Table) for row in each.rows[:1]}
    run: list[str] = []
    for item, text in zip(items, texts, strict=True):
        if text is not None:
            run += [text] if text and not together else []
            continue
        yield from _statements(run, titles)
        run = []
        if isinstance(item, Section):
            yield from _facts(item.items, [*titles, item] if item.rank else [])
        elif isinstance(item, Table):
            for labels, values in entries(item, keeps_corner=len(corners) > 1):
                yield from (Fact(titles, labels, v) for v in _packed(map(shapes.tidy, values)))
    yield from _statements(run, titles)


def _text(item: Item) -> str | None:
    """Empty for what is not worth keeping, and None for a table or a title with facts under it."""
    if isinstance(item, Line):
        is_aside = item.is_control or _ASIDE.search(item.text)
        has_figure = shapes.has_figure(
            re.sub(r"©[^\d.]{0,40}\d{4}(?: ?[–-] ?\d{4})?", "", item.text)
        )
        return shapes.LEADER.sub(": ", item.text, 1) if has_figure or not is_aside else ""
    if isinstance(item, Table) or any(type(each) is not Line or _text(each) for each in item.items):
        return None
    # A title with nothing under it is a statement, such as "Pets welcome", unless it heads links.
    is_stated = not item.items or shapes.width(item.title) > 30 or shapes.has_figure(item.title)
    return item.title if is_stated and not item.title.endswith((":", "：")) else ""


def _as_one_item(texts: list[str], title: str) -> list[str]:
    """The lines of one answer, or of one product with its price first, which go together."""
    prices = set(filter(shapes.is_price, texts))
    named = sum(text[0].isalpha() for text in prices)
    if len(prices) > 3 or named > 1 or any(map(shapes.LABELLED.match, prices)):
        return []
    is_product = prices and sum(map(shapes.width, texts)) < 2 * _LINE
    if not (is_product or shapes.is_question(title)):
        return []
    ordered = sorted(dict.fromkeys(texts), key=shapes.is_price, reverse=True)
    return [sentence for text in ordered for sentence in shapes.sentences(text)]


def _statements(texts: list[str], titles: list[Section]) -> Iterator[Fact]:
    """Each sentence is a fact. Fragments, such as the lines of an address, stay together."""
    runs: list[list[str]] = []
    are_described = shapes.are_described(texts)
    for last, text in itertools.pairwise(["", *texts]):
        is_remark = are_described or text[0] in "(（" or text[0].islower()
        is_bare_price = shapes.is_price(text) and not text[0].isalpha()
        goes_on = _is_fragment(last) and (_is_fragment(text) or is_bare_price)
        # A price alone means nothing, so even a name that has a price of its own takes it.
        goes_on |= is_bare_price and not shapes.letters(text) and shapes.is_price(last)
        if goes_on or (is_remark and shapes.is_price(last) and not shapes.has_price(text)):
            runs[-1].append(text)
        else:
            runs.append([text])
    for run in runs:
        pair = None if run[1:] or _FOOTNOTE.fullmatch(run[0]) else shapes.LABELLED.fullmatch(run[0])
        parts = run if run[1:] else shapes.sentences(pair[2] if pair else run[0])
        for value in _packed(parts) if pair or run[1:] else parts:
            yield Fact(titles, [pair[1]] if pair else [], value)


def _is_fragment(text: str) -> bool:
    stands_alone = shapes.is_sentence(text) or shapes.has_price(text) or shapes.LABELLED.match(text)
    return 0 < shapes.width(text) <= _FRAGMENT and not (stands_alone or _FOOTNOTE.fullmatch(text))


def _packed(values: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for value in values:
        if lines and shapes.width(lines[-1] + value) <= _LINE:
            lines[-1] += f" {value}" if shapes.is_sentence(lines[-1]) else f" · {value}"
        else:
            lines.append(value)
    return lines


def _with_footnotes(facts: Iterable[Fact]) -> list[Fact]:
    """A footnote joins each fact above it that has its mark."""
    kept: list[Fact] = []
    marked: dict[str, list[int]] = {}
    for fact in facts:
        note = _FOOTNOTE.fullmatch(fact.value)
        if note and note[1] in marked:
            for at in marked.pop(note[1]):
                labels = [label.replace(note[1], "") for label in kept[at].labels]
                value = f"{kept[at].value.replace(note[1], '').strip()} ({note[2]})"
                kept[at] = Fact(kept[at].titles, labels, value)
            continue
        said = " ".join([*(title.title for title in fact.titles[-1:]), *fact.labels, fact.value])
        for mark in () if note else set(_MARK.findall(said)):
            marked.setdefault(mark, []).append(len(kept))
        kept.append(fact)
    return kept
