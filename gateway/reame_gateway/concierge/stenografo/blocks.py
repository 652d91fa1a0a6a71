"""What every reader makes of its format: lines and tables, grouped as the source groups them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

# The ranks of titles below HTML's six: a term, a caption or a bold line, and then a card's name.
TERM, CARD = 7, 8
MAX_COLUMNS = 100


class Line(NamedTuple):
    text: str
    rank: int = 0  # That of a title, 1 being the highest; or 0.
    style: str = ""  # Lines that look alike have the same.
    is_control: bool = False  # A link, or part of a menu or a form: kept only for a figure.


@dataclass(eq=False)
class Cell:
    text: str  # A cell that spans rows or columns stands in each of them.
    is_header: bool = False


class Table(NamedTuple):
    rows: list[list[Cell]]
    is_spreadsheet: bool = False  # Then the order of its columns means nothing.


class Group(NamedTuple):
    blocks: list["Block"]
    # No title reaches out of a list or a closed group, or into one that stands apart.
    kind: Literal["open", "list", "closed", "apart"] = "closed"
    style: str = ""


Block = Line | Table | Group
