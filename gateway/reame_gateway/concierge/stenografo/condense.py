"""Tells a text's format, and turns it into facts."""

import re

from markdown_it import MarkdownIt

from reame.errors import UserError
from reame.text.tables import TableFile
from reame_gateway.concierge.sheet import STRUCK
from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import Block
from reame_gateway.concierge.stenografo.html import parse_html, read_html
from reame_gateway.concierge.stenografo.outline import outline
from reame_gateway.concierge.stenografo.plain import read_plain
from reame_gateway.concierge.stenografo.schema_org import read_schema_org, unshown
from reame_gateway.concierge.stenografo.sheet import MAX_FACTS, write_sheet
from reame_gateway.concierge.stenografo.spreadsheet import is_delimited, read_spreadsheet

MAX_TEXT_BYTES = 4 << 20
_MAX_FACT_CHARACTERS = 4000

_FACT = re.compile(r"[^\t]*?\S(?:: +|：)\S.*")
_MARKUP = re.compile(r"\s*(?:[-*+>]\s|[#|<]|\*\*)")
_HTML = re.compile(r"<(?:!doctype html|html|body|div|p|h[1-6]|table|[uod]l|section)[\s>]", re.I)
_MARKDOWN = re.compile(r"^#{1,6} \S|^\|? *:?-{3,}:? *\||\*\*\w|\w\]\(\S{1,300}\)|^={3,}\s*$", re.M)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


def condense(text: str) -> list[str]:
    """The facts of HTML, Markdown, CSV or plain text. A sheet comes back as it is.

    Raises UserError.
    """
    return checked(read_text(text))


def checked(facts: list[str]) -> list[str]:
    if not facts:
        raise UserError("the source is empty, or has no facts in it")
    if len(facts) > MAX_FACTS:
        raise UserError(f"the source has over {MAX_FACTS} facts: split it")
    if len(longest := max(facts, key=len)) > _MAX_FACT_CHARACTERS:
        raise UserError(
            f"the fact that starts {longest[:40]!r} is over {_MAX_FACT_CHARACTERS} characters: "
            "break it into lines"
        )
    return facts


def read_text(text: str, suffix: str = "", *, is_one_of_many: bool = False) -> list[str]:
    """`suffix` is that of the text's file, if it had one."""
    text = text.removeprefix("\ufeff")
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise UserError(f"the source is over {MAX_TEXT_BYTES >> 20} MB: split it")
    if text.startswith("%PDF") or "\0" in text or len(_BINARY.findall(text)) > len(text) / 50:
        raise UserError("the source is not text: give HTML, Markdown, plain text or CSV")
    if suffix in (".html", ".htm") or (text.lstrip().startswith("<") and _HTML.search(text)):
        return read_page(text, is_one_of_many=is_one_of_many)
    text = STRUCK.sub("", text)
    table = TableFile("the source", text.encode(errors="replace"), encoding="utf-8")
    if suffix in (".csv", ".tsv"):
        return facts_of(read_spreadsheet(table))
    if _is_sheet(lines := re.split(r"\r\n|\r|\n", text.strip("\r\n"))):
        return [line for line in lines if line.strip()]
    if suffix in (".md", ".markdown") or _MARKDOWN.search(text):
        markdown = MarkdownIt("gfm-like", {"linkify": False, "breaks": True})
        return read_page(markdown.render(text), is_one_of_many=is_one_of_many)
    if _HTML.search(text):
        return read_page(text, is_one_of_many=is_one_of_many)
    blocks = read_spreadsheet(table) if is_delimited(table) else read_plain(text)
    return facts_of(blocks, is_one_of_many=is_one_of_many)


def facts_of(blocks: list[Block], name: str = "", *, is_one_of_many: bool = False) -> list[str]:
    # Among several sources, each one's own title may be all that tells their facts apart.
    written = write_sheet(outline(blocks), name, keeps_page_title=is_one_of_many)
    facts = list(filter(shapes.bare, (STRUCK.sub("", fact).strip() for fact in written)))
    return facts if _is_sheet(facts) else [each for fact in facts for each in _completed(fact)]


def _completed(fact: str) -> list[str]:
    """Given back as text, a line without a label must pass for one sentence, not for a title."""
    if _FACT.fullmatch(fact):
        return [fact]
    parts = shapes.sentences(fact if _is_complete(fact) else f"{fact}.")
    return [each for part in parts for each in _completed(part)] if parts[1:] else parts


def _is_sheet(lines: list[str]) -> bool:
    """Its owner may have added a few lines without a label, or blank ones, but no headings."""
    filled = [line for line in lines if line.strip()]
    if any(map(_MARKUP.match, filled)):
        return False
    others = [line for line in filled if not _FACT.fullmatch(line)]
    if all(map(_is_complete, others)):
        return all(len(shapes.sentences(line)) == 1 for line in others)
    has_headings = any(line.isupper() or line.rstrip().endswith(":") for line in others)
    return len(filled) == len(lines) >= 5 * len(others) and not has_headings


def _is_complete(line: str) -> bool:
    return _FACT.fullmatch(line) is not None or line.rstrip().endswith((".", "!", "。"))


def read_page(html: str, *, is_one_of_many: bool) -> list[str]:
    page = parse_html(html)
    titles = "|".join(each.text() for each in page.css("head title"))
    data, blocks = read_schema_org(page), read_html(page)
    shown = page.body.text(separator=" ").casefold() if page.body else ""
    # Of a title's parts, the one that the page repeats is the business's name.
    parts = map(shapes.tidy, re.split(r"\s[-–—:·]\s|[|｜]", titles[:300]))
    name = max(parts, key=lambda part: len(part) * shown.count(part.casefold()))[:70]
    blocks += unshown(data, shown)
    return facts_of(blocks, name, is_one_of_many=is_one_of_many)
