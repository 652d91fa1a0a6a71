"""Reads HTML into blocks, as a visitor sees it: without scripts, old prices or hidden parts."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from reame.errors import UserError
from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import (
    MAX_COLUMNS,
    TERM,
    Block,
    Cell,
    Group,
    Line,
    Table,
)

_UNSEEN = "script, style, noscript, template, svg, iframe, canvas, select, textarea, rt, .sr-only"
_STRUCK = "del, s, strike, [style*=line-through], .line-through"
_STRIKING_RULE = re.compile(r"(?<![^{}])([^{}]++)\{[^{}]*line-through")
# A script can show what has an id or a role, and what is a tab or a folded answer.
_HIDDEN = ":is([hidden], [style*='display:none'], [style*='display: none']):not([id], [role])"
_FOLDS = re.compile("tab|panel|accordion|collaps|faq|answer")
_BANNER = "body :is([id*=cookie i], [class*=cookie i], [class*=consent i]), body > div:has(>button)"
_UNFILLED = re.compile(r"[-–—]|[^\w\s]? ?0[.,0]* ?[^\w\s]?")
_INLINE = re.compile(
    "-text|[abiqu]|abbr|bdi|br|code|em|font|img|ins|kbd|mark|small|span|strong|su[bp]|time"
)
_RANKS = {f"h{n}": n for n in range(1, 7)} | dict.fromkeys(["dt", "summary", "legend"], TERM)
_CLOSED = ("li", "dl", "article", "details", "aside", "blockquote", "figure", "form", "footer")
_MAX_DEPTH = 100  # Deeper elements are read as plain text, which bounds the recursion.
_MAX_SPAN = 50
# The parser's time grows with the square of the depth.
_MAX_OPEN_ELEMENTS = 10_000
_TAG = re.compile(r"<(/?)([a-z][\w-]*+)[^<>]*+(?<!/)>", re.I)
# These have no content, or end without a tag, so they do not pile up.
_SELF_ENDING = re.compile(
    "a|area|base|br|col|d[dt]|embed|hr|img|input|li|link|meta|option|p|param|source|t[dhr]|track|wbr"
)


def parse_html(html: str) -> LexborHTMLParser:
    """Raises UserError."""
    unclosed: Counter[str] = Counter()
    depth = 0
    for tag in _TAG.finditer(html):
        name, step = tag[2].lower(), -1 if tag[1] else 1
        if unclosed[name] + step >= 0 and not _SELF_ENDING.fullmatch(name):
            unclosed[name] += step
            if (depth := depth + step) > _MAX_OPEN_ELEMENTS:
                raise UserError(f"the page nests over {_MAX_OPEN_ELEMENTS} tags: close them")
    return LexborHTMLParser(html)


def read_html(page: LexborHTMLParser) -> list[Block]:
    for node in list(_unread(page)):
        node.remove(recursive=False)
    # A tab's name is the title of its panel.
    panels = {node.id: node for node in page.css("body [id]")}
    for tab in page.css("[role=tab], [data-toggle=tab], [data-bs-toggle=tab], [data-tab]")[:200]:
        for key in ("aria-controls", "data-bs-target", "data-tab", "href"):
            if (panel := panels.get((tab.attributes.get(key) or "").lstrip("#"))) and panel != tab:
                panel.attrs["data-tab-name"] = shapes.tidy(tab.text(separator=" ")[:200])
    return _children(page.body, 0, in_control=False) if page.body else []


def _unread(page: LexborHTMLParser) -> Iterator[LexborNode]:
    yield from page.css(f"body :is({_UNSEEN}, {_STRUCK})")
    yield from (node for node in page.css(f"body {_HIDDEN}") if not _FOLDS.search(_style(node)))
    for rule in _STRIKING_RULE.findall(" ".join(each.text() for each in page.css("style")))[:50]:
        with contextlib.suppress(SelectolaxError):
            yield from page.css(rule)
    for node in page.css(_BANNER)[:50]:
        is_notice = "cookie" in (text := node.text()).lower() and not shapes.has_price(text[:2000])
        if is_notice and node.css_first("a, button") and not node.css_first("h1, h2, nav"):
            yield node
    # In or beside a form, a zero or a dash stands for a total that a script has yet to fill in.
    for form in page.css(":not(body, main) > form")[:20]:
        beside = form.parent.css("span, strong, td") if form.parent else []
        yield from (node for node in beside if _UNFILLED.fullmatch(node.text().strip()))


def _children(parent: LexborNode, depth: int, *, in_control: bool) -> list[Block]:
    if depth > _MAX_DEPTH:
        return [Line(shapes.tidy(parent.text(separator=" ")))]
    blocks: list[Block] = []
    nodes = (node for node in parent.iter(include_text=True) if not node.is_comment_node)
    for is_inline, run in itertools.groupby(nodes, _is_inline):
        if is_inline:
            blocks += _lines(list(run), in_control=in_control)
        else:
            blocks += [each for node in run for each in _element(node, depth + 1, in_control)]
    return blocks


def _is_inline(node: LexborNode) -> bool:
    return bool(_INLINE.fullmatch(node.tag or "")) and not node.css_first("div, p, h2, h3, h4, li")


def _element(node: LexborNode, depth: int, in_control: bool) -> list[Block]:
    tag, style = node.tag or "", _style(node)
    if tag == "table" and (table := _table(node)):
        return [Group([*(Line(_text(each), TERM) for each in node.css("caption")), table])]
    is_button = tag in ("button", "label")
    unfolds = "aria-expanded" in node.attributes or (is_button and _FOLDS.search(style))
    if tag in _RANKS or (unfolds and not in_control and len(node.text().strip()) < 200):
        return [Line(_text(node), _RANKS.get(tag, TERM), style)]
    is_form = tag == "form" and not node.css_first("h1, table, footer")  # Some hold a whole page.
    blocks = _children(node, depth, in_control=in_control or is_form or is_button or tag == "nav")
    if shapes.is_name(name := node.attributes.get("data-tab-name") or ""):
        return [Group([Line(name, 2), Group(blocks)])]
    if "footer" in (node.id, *style.split()) and node.parent and node.parent.tag not in _CLOSED:
        return [Group(blocks, "apart")]
    if tag in ("ul", "ol"):
        return [Group(blocks, "list", style)]
    match blocks:
        case [Line() | Group() as only] if isinstance(only, Line) or tag not in _CLOSED:
            return [only._replace(style=f"{style} {only.style}".strip())]
    return [Group(blocks, "closed" if tag in _CLOSED else "open", style)] if blocks else []


def _lines(run: list[LexborNode], *, in_control: bool) -> list[Block]:
    text, elements = _inline_text(run), [node for node in run if node.is_element_node]
    if is_broken := "\n" in text.strip():
        texts = shapes.unwrapped([shapes.tidy(line) for line in text.split("\n")])
    else:
        texts = [text] if shapes.is_sentence(shapes.tidy(text)) else _side_by_side(text)
    bold, linked = (
        shapes.bare("".join(each.text() for node in elements for each in node.css(tags))[:20_000])
        for tags in ("b, strong", "a[href]")
    )
    lines: list[Block] = []
    for line in map(shapes.tidy, texts):
        if bare := shapes.bare(line):
            rank = TERM if bare in bold and bare not in linked and shapes.is_name(line) else 0
            lines.append(Line(line, rank, "br" * is_broken, in_control or bare in linked))
    return lines


def _side_by_side(text: str) -> list[str]:
    """Parts what only the page's style sets apart, but keeps the pieces of a price together."""
    cells = [""]
    for part in text.split("\t"):
        last, start = cells[-1].strip(), part.strip()[:1]
        is_whole = (shapes.is_name(last) or shapes.is_value(last)) and last[-1] not in ",/:"
        if is_whole and (shapes.is_value(part) or (start.isalnum() and not start.islower())):
            cells.append(part)
        else:
            cells[-1] += f" {part}" if start.isalnum() and (last[1:] or last.isalnum()) else part
    return cells


def _inline_text(nodes: Iterable[LexborNode], depth: int = 0) -> str:
    """With a line feed for each break, and a tab between elements that stand side by side."""
    text, follows_element = "", False
    for node in nodes:
        if node.is_text_node or depth > _MAX_DEPTH:
            own = re.sub(r"\s+", " ", node.text() or "")
            text += f"\t{own}" if follows_element and own.lstrip()[:1].isupper() else own
            follows_element &= own.isspace()
        elif node.is_element_node:
            inner = _inline_text(node.iter(include_text=True), depth + 1)
            text += _as_shown(node, inner, text[-1:], follows_element)
            follows_element = True
    return text


def _as_shown(node: LexborNode, inner: str, before: str, follows_element: bool) -> str:
    if node.tag == "br" or not _INLINE.fullmatch(node.tag or ""):
        return f"\n{inner}\n" if inner.strip() else "\n"
    target = re.match(r"(?:mailto|tel):([^?]+)", node.attributes.get("href") or "")
    if target and inner.strip() and not shapes.has_figure(inner):
        return f" {inner} ({unquote(target[1])})"
    # Raised cents, or a footnote's number, must not become more digits of a price.
    if inner.isdigit() and before.isdigit() and (node.tag == "sup" or len(inner) == 2):
        return inner.translate(shapes.RAISED)
    is_same_word = (before.isalpha() and inner[:1].islower()) or before in (".", "")
    is_apart = before.isalnum() and (inner[:1].isupper() or shapes.has_price(inner))
    return f"\t{inner}" if (follows_element or is_apart) and not is_same_word else inner


def _table(node: LexborNode) -> Table | None:
    """None for one that only lays out the page."""
    if node.css("table")[1:]:
        return None
    rows = [[each for each in row.iter() if each.tag in ("td", "th")] for row in node.css("tr")]
    holds_page = any(len(c.text()) > 400 and c.css_first("h1, h2, h3") for row in rows for c in row)
    if holds_page or max(map(len, rows), default=0) < 2:
        return None
    grid: list[dict[int, Cell]] = [{} for _ in rows]
    for number, row in enumerate(rows):
        free = itertools.filterfalse(grid[number].__contains__, itertools.count())
        for each, column in zip(row, free, strict=False):
            text = "\n".join(filter(None, map(shapes.tidy, _inline_text([each]).split("\n"))))
            if column > MAX_COLUMNS:
                return None
            is_bold = _text(each) == " ".join(map(_text, each.css("b, strong")))
            cell = Cell(text, is_bold or each.css_matches("th, thead td"))
            for below in grid[number : number + _span(each, "rowspan")]:
                below.update(dict.fromkeys(range(column, column + _span(each, "colspan")), cell))
    return Table([[row.get(at) or Cell("") for at in range(max(row) + 1)] for row in grid if row])


def _span(cell: LexborNode, name: str) -> int:
    value = cell.attributes.get(name) or ""
    return min(int(value), _MAX_SPAN) if re.fullmatch("[1-9][0-9]{0,3}", value) else 1


def _text(node: LexborNode) -> str:
    return shapes.tidy(_inline_text([node]))


def _style(node: LexborNode) -> str:
    """Its tag and classes, less those that a site builder numbers for each element."""
    classes = (node.attributes.get("class") or "").lower().split()
    return " ".join([node.tag or "", *(each for each in classes if shapes.digits(each) < 2)])
