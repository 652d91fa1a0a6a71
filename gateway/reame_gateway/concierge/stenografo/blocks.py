"""What every reader makes of its format: a run of headings, text and tables."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# Below HTML's six levels: a card's title, a term, a question.
MINOR_LEVEL = 7


class Heading(NamedTuple):
    level: int
    text: str


class Paragraph(NamedTuple):
    text: str
    # An item of a list, which is there for a reason even if it has none of a fact's words.
    is_listed: bool = False


class Note(NamedTuple):
    """Set under a priced item, and so about that item alone."""

    text: str


class Table(NamedTuple):
    rows: list[list[str]]
    # None when the format does not say whether the first row names the columns.
    has_header: bool | None = None


@dataclass(frozen=True)
class Section:
    """The headings inside it end with it. If `apart`, those before it do not reach into it."""

    blocks: list["Block"]
    apart: bool = False
    # Praise or a blog, where few sentences are facts.
    is_chatter: bool = False


Block = Heading | Paragraph | Note | Table | Section


def tidy(text: str) -> str:
    """One line, spaced as a browser shows it. A no-break space is part of a value, and stays."""
    return re.sub(
        r"[^\S\xa0\u202f\u2009]+", " ", re.sub(r"[\x00-\x08\x0e-\x1b\x7f\ufeff]", "", text)
    ).strip()
