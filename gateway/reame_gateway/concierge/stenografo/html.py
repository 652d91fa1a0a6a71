"""Reads HTML into blocks, without its navigation, its notices and its scripts."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from reame_gateway.concierge.stenografo import filler, wording
from reame_gateway.concierge.stenografo.blocks import (
    MINOR_LEVEL,
    Block,
    Heading,
    Note,
    Paragraph,
    Section,
    Table,
    tidy,
)

_UNSEEN = ["script", "style", "noscript", "template", "svg", "iframe", "canvas", "textarea"]
_INLINE_TAGS = """a abbr b bdi cite code data del em font i img ins label mark q s small span strike
strong sub sup time u wbr"""
_INLINE = frozenset(_INLINE_TAGS.split())
_SECTIONS = frozenset(["section", "article", "aside", "details", "dl", "figure", "fieldset"])
_TITLES = frozenset(["dt", "summary", "legend", "caption"])
_STRUCK = frozenset(["del", "s", "strike"])
_HIDING = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
# What a script shows when its tab or its question is clicked.
_UNFOLDS = re.compile("tab|panel|accordion|collaps|faq|answer|toggle")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_CHROME = re.compile(
    r"(?:^|[\s_-])(?:nav|navbar|navigation|breadcrumbs?|social|share|newsletter|pagination|"
    r"form-done|form-fail)(?:$|[\s_-])"
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+")
_MAILTO = re.compile(f"mailto:({_EMAIL.pattern})")
_CONSENT = re.compile("cookie|consent|gdpr|iubenda|onetrust")
_BANNER = re.compile("cookies?[_-]?(?:ba[rn]|notice|law|pop|messag)|consent|gdpr|iubenda|onetrust")
_TEASER = re.compile(r"(?:^|[\s_-])(?:post|summary-item|quote)(?:$|[\s_-])")
# A form, a customer's praise or the start of a blog's post is no longer than this.
_MOST_ASIDE_BLOCKS = 6
# Deeper elements are read as plain text, which keeps the recursion bounded.
_MAX_DEPTH = 100
_MAX_SPAN = 50


def read_html(source: str) -> tuple[list[Block], str]:
    """The blocks, and the page's title."""
    page = LexborHTMLParser(source)
    title = page.css_first("title")
    page.strip_tags(_UNSEEN)
    # Last first, so that none is inside one that has gone.
    for node in reversed(page.css("body [hidden], body [style]")):
        if _is_hidden(node):
            node.decompose()
    blocks = [*_children(page.body, 0), _linked_emails(page.body)] if page.body else []
    return blocks, tidy(title.text()) if title else ""


def _linked_emails(body: LexborNode) -> Section:
    """Those that the page shows only as a link, such as "write to us"."""
    links = (_MAILTO.match(link.attributes.get("href") or "") for link in body.css("a"))
    shown = set(_EMAIL.findall(body.text(separator=" ")))
    return Section([Paragraph(m[1]) for m in links if m and m[1] not in shown], apart=True)


def _children(parent: LexborNode, depth: int) -> list[Block]:
    nodes = [node for node in parent.iter(include_text=True) if not node.is_comment_node]
    alike = Counter(_signature(node) for node in nodes if node.is_element_node)
    blocks: list[Block] = []
    run: list[LexborNode] = []
    for node in nodes:
        if node.is_text_node or (node.tag in _INLINE and not _holds_blocks(node)):
            run.append(node)
        else:
            blocks += [*_line(run), *_element(node, depth + 1, is_card=alike[_signature(node)] > 1)]
            run = []
    return [*blocks, *_line(run)]


def _element(node: LexborNode, depth: int, *, is_card: bool) -> list[Block]:
    tag, names = node.tag or "", _names(node)
    if depth > _MAX_DEPTH or (_is_struck(node) and _text(node)):
        return [Paragraph(_text(node))]
    is_banner = _BANNER.search(names) is not None
    if _CONSENT.search(names) and filler.is_cookie_notice(_text(node), is_banner=is_banner):
        return []
    if tag in ("nav", "button", "select") or _CHROME.search(names):
        return [Section(list(_hard_facts(_children(node, depth))), apart=tag == "nav")]
    if re.fullmatch("h[1-6]", tag) or tag in _TITLES:
        return [Heading(MINOR_LEVEL if tag in _TITLES else int(tag[1]), _text(node))]
    if tag == "table" and not node.css("td table, td h1, td h2, td p + p"):  # Else it is a layout.
        return [
            Section([*(Heading(MINOR_LEVEL, _text(c)) for c in node.css("caption")), _table(node)])
        ]
    blocks = _children(node, depth)
    return _grouped(_with_terms_joined(blocks) if tag == "dl" else blocks, node, is_card=is_card)


def _with_terms_joined(blocks: list[Block]) -> list[Block]:
    """Terms in a row share the description that follows them."""
    joined: list[Block] = []
    for level, run in itertools.groupby(blocks, lambda b: isinstance(b, Heading) and b.level):
        if level == MINOR_LEVEL:
            joined.append(Heading(level, ", ".join(b.text for b in run if isinstance(b, Heading))))
        else:
            joined += run
    return joined


def _grouped(blocks: list[Block], node: LexborNode, *, is_card: bool) -> list[Block]:
    """An element's blocks, as a section where the element is one."""
    tag, names = node.tag, _names(node)
    if tag == "form" and len(blocks) <= _MOST_ASIDE_BLOCKS:  # Some sites put all in one form.
        return [Section(blocks, apart=True, is_chatter=True)]
    if tag == "blockquote" or _is_chatter(blocks, names, is_card=is_card):
        return [Section(blocks, is_chatter=True)]
    if tag == "footer" or (tag == "div" and "footer" in names):
        return [Section(blocks, apart=True)]
    if tag == "li" and (notes := _notes_on_a_price(blocks)):
        return [blocks[0], *notes]
    if (is_card or tag == "li") and len(blocks) > 1:
        return [Section(_titled(blocks, node))]
    if tag in ("li", "dd") and blocks and isinstance(blocks[0], Paragraph):
        blocks[0] = blocks[0]._replace(is_listed=True)
    return [Section(blocks)] if tag in _SECTIONS else blocks


def _is_chatter(blocks: list[Block], names: str, *, is_card: bool) -> bool:
    if filler.opens_chatter(names.replace("-", " ").strip()):
        return True
    if not (is_card and 1 < len(blocks) <= _MOST_ASIDE_BLOCKS):
        return False
    quotes = (filler.is_quotation(b.text) for b in blocks if isinstance(b, Heading | Paragraph))
    return bool(_TEASER.search(names)) or any(quotes)


def _notes_on_a_price(blocks: list[Block]) -> list[Note]:
    """The rest of a list's item, if its first line has its name and its only price."""
    match blocks:
        case [Section([Heading(), *_, Paragraph(line)]), *rest]:
            pass
        case [Paragraph(line), *rest] if not wording.is_bare_value(line):
            pass
        case _:
            return []
    notes = [
        Note(b.text) for b in rest if isinstance(b, Paragraph) and not wording.has_amount(b.text)
    ]
    return notes if wording.has_amount(line) and len(notes) == len(rest) else []


def _titled(blocks: list[Block], card: LexborNode) -> list[Block]:
    """A card's first line is its title, whatever tag it has."""
    first = blocks[0]
    is_list = card.tag in ("ul", "ol", "p")
    if isinstance(first, Paragraph) and wording.is_name(first.text) and not is_list:
        return [Heading(MINOR_LEVEL + 1 + _items_around(card), first.text), *blocks[1:]]
    return blocks


def _items_around(node: LexborNode) -> int:
    return 0 if (parent := node.parent) is None else (parent.tag == "li") + _items_around(parent)


def _line(run: list[LexborNode]) -> list[Block]:
    text = tidy(_inline_text(run))
    parts = [node for node in run if (node.text() or "").strip(" \t\r\n|·•/>»›-–")]
    if not text or (all(map(_is_link, parts)) and not wording.is_hard_fact(text)):
        return []
    if len(parts) > 1 and all(part.is_element_node for part in parts):
        # Elements side by side, which only the page's style sets apart.
        cells = [tidy(_inline_text([part])) for part in parts]
        if (
            wording.is_name(cells[0])
            and any(map(wording.is_bare_value, cells[1:]))
            and min(map(len, cells)) > 1
            and "sup" not in (p.tag for p in parts)
        ):
            return [Section([Heading(MINOR_LEVEL + 1, cells[0]), *map(Paragraph, cells[1:])])]
    if len(parts) == 1 and parts[0].tag in ("b", "strong") and wording.is_name(text):
        return [Heading(MINOR_LEVEL, text)]
    return [Paragraph(text)]


def _inline_text(nodes: list[LexborNode], depth: int = 0) -> str:
    text = ""
    for node in nodes:
        if node.is_text_node or depth > _MAX_DEPTH:
            text += node.text() or ""
        elif node.is_element_node:
            inner = _inline_text(list(node.iter(include_text=True)), depth + 1)
            text += _as_shown(node, inner, text)
    return text


def _as_shown(node: LexborNode, inner: str, before: str) -> str:
    """An element's text, set off from what precedes it as far as the page's look sets it off."""
    if _is_struck(node) and inner.strip():  # An old price must not pass for today's.
        return f"~~{inner.strip()}~~ "
    if node.tag not in _INLINE:
        return f" {inner} "
    # Raised cents, or a footnote's number, must not become more digits of a price.
    follows_digit = before[-1:].isdigit()
    if inner.isdigit() and (node.tag == "sup" or follows_digit):
        return inner if before[-1:] in (".", ",") else inner.translate(_RAISED)
    starts_anew = inner[:1].isupper() or wording.has_amount(inner)
    touches = re.search(r"\d\+?$", before[-2:]) and re.match(r"\d|[^\W\d]{4}", inner)
    return f" {inner}" if touches or (before[-1:].isalnum() and starts_anew) else inner


def _is_struck(node: LexborNode) -> bool:
    return node.tag in _STRUCK or "line-through" in (node.attributes.get("style") or "")


def _is_hidden(node: LexborNode) -> bool:
    hides = "hidden" in node.attributes or _HIDING.search(node.attributes.get("style") or "")
    return bool(hides) and not _UNFOLDS.search(_names(node))


def _table(node: LexborNode) -> Table:
    rows: list[list[str]] = []
    # Cells that reach down from the rows above, by their column.
    reaching: dict[int, tuple[str, int]] = {}
    lines = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in node.css("tr")]
    for cells in lines:
        placed = {column: text for column, (text, last) in reaching.items() if last >= len(rows)}
        column = 0
        for cell in cells:
            text = _text(cell)
            for _ in range(1 if len(cells) == 1 else _span(cell, "colspan")):
                while column in placed:
                    column += 1
                placed[column] = text
                reaching[column] = text, len(rows) + _span(cell, "rowspan") - 1
        rows.append([placed.get(column, "") for column in range(max(placed, default=-1) + 1)])
    is_header = bool(lines) and len(lines[0]) > 1 and all(cell.tag == "th" for cell in lines[0][1:])
    return Table(rows, True if is_header else None)


def _span(cell: LexborNode, name: str) -> int:
    value = cell.attributes.get(name) or ""
    return max(1, min(int(value), _MAX_SPAN)) if re.fullmatch("[0-9]{1,4}", value) else 1


def _hard_facts(blocks: list[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Section):
            if any(_hard_facts(block.blocks)):
                yield block
        elif isinstance(block, Table) or wording.is_hard_fact(block.text):
            yield block


def _is_link(node: LexborNode) -> bool:
    return node.tag == "a" or (
        node.is_element_node
        and tidy(node.text()) == tidy(" ".join(a.text() for a in node.css("a")))
    )


def _holds_blocks(node: LexborNode) -> bool:
    return node.css_first("div, p, h1, h2, h3, h4, h5, h6, li, br, table") is not None


def _text(node: LexborNode) -> str:
    return tidy(_inline_text([node]))


def _names(node: LexborNode) -> str:
    return " ".join(node.attributes.get(name) or "" for name in ("id", "class", "role")).lower()


def _signature(node: LexborNode) -> tuple[str | None, str]:
    return node.tag, (node.attributes.get("class") or "").partition(" ")[0]
