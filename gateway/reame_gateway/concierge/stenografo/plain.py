"""Reads plain text into blocks, by its blank lines, capitals, bullets and columns."""

import itertools
import re
from collections.abc import Iterator

from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import TERM, Block, Cell, Group, Line, Table

_BULLET = re.compile(r"^ *[-–•·] ")
_CELL = re.compile(r"\S+(?: \S+)*")
_PRICED = re.compile(r"(?:  |\.\. ?|: )[^\s.]{0,5} ?\d.{0,25}$")
_ORNAMENTED = re.compile(r"([~=*_-])[~=*_ -]*+(.{0,80}?\w)[~=*_ -]*\1")


def read_plain(text: str) -> list[Block]:
    blocks: list[Block] = []
    for stanza in re.split(r"\n\s*\n", "\n".join(text.replace("\t", " " * 8).splitlines())):
        match list(_stanza([line for line in stanza.split("\n") if any(map(str.isalnum, line))])):
            case [Line(title, rank)] if rank or shapes.is_name(title):
                blocks.append(Line(title, 2 if blocks else 1))
            case [Line(title, rank), *body] if rank or (shapes.is_name(title) and len(title) < 40):
                blocks.append(Group([Line(title, 2 if rank else 3), *body]))
            case body:
                blocks.append(Group(body))
    return blocks


def _stanza(lines: list[str]) -> Iterator[Block]:
    for has_gaps, group in itertools.groupby(_with_remarks(lines), _has_gaps):
        run = list(group)
        rows = [list(_CELL.finditer(_BULLET.sub(lambda m: " " * m.end(), line))) for line in run]
        # Justified prose has gaps too, but no figures of their own between them.
        cells = (cell[0] for row in rows for cell in row[1:])
        if has_gaps and any(cell[0].isdigit() or shapes.is_value(cell) for cell in cells):
            columns = max(rows, key=len)
            table = [_placed(row, columns) for row in rows]
            if table[0][0].text.isupper() and table[0][-1].text.istitle() and columns[2:]:
                yield Line(table[0][0].text, TERM)
            yield Table(table)
        else:
            yield from _lines(run)


def _with_remarks(lines: list[str]) -> list[str]:
    """A few words under a price, indented or in lower case, are about that item."""
    joined: list[str] = []
    for above, line in itertools.pairwise(["", *lines]):
        is_set_in = len(line) - len(line.lstrip()) > len(above) - len(above.lstrip())
        is_remark = (is_set_in or line.lstrip()[0].islower()) and shapes.is_name(line.strip())
        is_priced = _PRICED.search(above.strip()) and shapes.has_price(above.strip())
        if is_remark and is_priced and not _has_gaps(line):
            joined[-1] = f"{above.rstrip()} ({line.strip()})"
        else:
            joined.append(line)
    return joined


def _has_gaps(line: str) -> bool:
    cells = _CELL.findall(_BULLET.sub("", line))
    return (
        1 < len(cells) <= 20
        and not shapes.LEADER.search(line)
        and not shapes.LABELLED.match(cells[0])
    )


def _placed(row: list[re.Match[str]], columns: list[re.Match[str]]) -> list[Cell]:
    """In a row with too few cells, each goes to the nearest column."""
    cells = [Cell("") for _ in columns]
    for at, cell in enumerate(row):
        gaps = [min(abs(c.start() - cell.start()), abs(c.end() - cell.end())) for c in columns]
        nearest = cells[at if len(row) == len(columns) else gaps.index(min(gaps))]
        nearest.text = shapes.tidy(f"{nearest.text} {cell[0]}")
    return cells


def _lines(lines: list[str]) -> Iterator[Line]:
    texts = list(map(shapes.tidy, lines))
    for text in filter(None, (_BULLET.sub("", each) for each in shapes.unwrapped(texts))):
        title = _ORNAMENTED.fullmatch(text)
        is_title = title or (text.isupper() and shapes.is_name(text))
        yield Line(title[2] if title else text, TERM if is_title else 0, "br")
