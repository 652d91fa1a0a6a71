"""Tells a source's format, and turns it into facts."""

import re

from markdown_it import MarkdownIt

from reame.errors import UserError
from reame_gateway.concierge.stenografo.blocks import Block
from reame_gateway.concierge.stenografo.html import read_html
from reame_gateway.concierge.stenografo.plain import read_csv, read_plain
from reame_gateway.concierge.stenografo.sheet import write_sheet
from reame_gateway.concierge.words import is_italian

MAX_SOURCE_BYTES = 4 << 20
MAX_FACTS = 50_000
_MAX_FACT_CHARACTERS = 4000
_UNLABELLED_SHARE = 0.25

_FACT = re.compile(r"(?![-*+>|]\s|#)[^\t]*?\S: +\S.*")
_SENTENCE = re.compile(r"[^\W\d][^\t]*\w\.")
_BOLD = re.compile(r"(?<![\w*])\*\*\w[^*\n]*\*\*")
_HTML = re.compile(
    r"<(?:!doctype html|html|body|div|p|h[1-6]|table|ul|ol|dl|section|main|article)[\s>]",
    re.IGNORECASE,
)
_MARKDOWN = re.compile(r"^#{1,6} \S|^\|? *:?-{3,}:? *\||\*\*\S|\]\(\S+\)|^={3,}\s*$", re.MULTILINE)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


def condense(source: str, suffix: str = "") -> list[str]:
    """`suffix` is that of the source's file, if it had one. Raises UserError."""
    source = source.removeprefix("\ufeff")
    if len(source.encode()) > MAX_SOURCE_BYTES:
        raise UserError(f"the source is over {MAX_SOURCE_BYTES >> 20} MB: split it")
    if (
        source.startswith("%PDF")
        or "\0" in source
        or len(_BINARY.findall(source)) > len(source) / 50
    ):
        raise UserError("the source is not text: give HTML, Markdown, plain text or CSV")
    lines = [line for line in re.split(r"\r\n|\r|\n", source) if line.strip()]
    if suffix.lower() not in (".csv", ".tsv") and _is_a_sheet(source, lines):
        facts = lines
    else:
        facts = write_sheet(*_read(source, suffix.lower()), italian=is_italian(source))
    if not facts:
        raise UserError("the source is empty, or has no facts in it")
    if len(facts) > MAX_FACTS:
        raise UserError(f"the source has {len(facts)} facts, and {MAX_FACTS} is the most: split it")
    if len(longest := max(facts, key=len)) > _MAX_FACT_CHARACTERS:
        raise UserError(
            f"the fact that starts {longest[:40]!r} is over {_MAX_FACT_CHARACTERS} characters: "
            "break it into lines"
        )
    return facts


def _is_a_sheet(source: str, lines: list[str]) -> bool:
    """An owner who edits one may add a sentence without a label, but no heading."""
    if _HTML.search(source) or _BOLD.search(source):
        return False
    others = [line.strip() for line in lines if not _FACT.fullmatch(line)]
    return len(others) <= _UNLABELLED_SHARE * len(lines) and all(map(_SENTENCE.fullmatch, others))


def _read(source: str, suffix: str) -> tuple[list[Block], str]:
    """The blocks, and the source's title if it has one."""
    is_markdown = suffix in (".md", ".markdown") or _MARKDOWN.search(source)
    if suffix in (".csv", ".tsv") and (table := read_csv(source, certain=True)):
        return table, ""
    if suffix in (".html", ".htm") or (source.lstrip().startswith("<") and _HTML.search(source)):
        return read_html(source)
    if is_markdown:
        # A line that goes on in lower case was only wrapped; any other break is meant.
        unwrapped = re.sub(
            r"(?<=[^\s|])(?<=.{55}) ?\r?\n(?=[a-zà-ÿ][^:\n]*$)", " ", source, flags=re.MULTILINE
        )
        return read_html(
            MarkdownIt("gfm-like", {"linkify": False, "breaks": True}).render(unwrapped)
        )
    if table := read_csv(source, certain=False):
        return table, ""
    return read_html(source) if _HTML.search(source) else (read_plain(source), "")
