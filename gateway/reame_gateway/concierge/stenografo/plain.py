"""Reads plain text and CSV into blocks."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator

from reame.text.delimited import SEPARATORS, split_rows, trimmed
from reame_gateway.concierge.stenografo import wording
from reame_gateway.concierge.stenografo.aligned import may_be_a_row, read_aligned
from reame_gateway.concierge.stenografo.blocks import (
    Block,
    Heading,
    Note,
    Paragraph,
    Section,
    Table,
    tidy,
)

_SAMPLE_LINES = 200
_LONGEST_TITLE = 120
_GAP = re.compile(r"(?<=[^\s.!?]) {3,}")
_STARRED = re.compile(r"^\* +", re.MULTILINE)
_ORNAMENTED = re.compile(r"([~=*_-])[~=*_ -]*+(.*?\w)[~=*_ -]*\1")
_BULLET = re.compile(r"^\s*[-–•·*]\s+")


def read_csv(text: str, *, certain: bool) -> list[Block] | None:
    """None unless most rows have the same few cells. `certain` is for a file that is named .csv."""
    lines = re.sub(r"\Asep=.\r?\n", "", text).splitlines(keepends=True)
    best = (0.0, 0, "")
    # Semicolons and tabs first: with them, a comma is a decimal mark.
    for separator in sorted(SEPARATORS, key=lambda each: each == ","):
        rows = [row for _, row in split_rows(lines[:_SAMPLE_LINES], separator) if trimmed(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths and (certain or not _is_prose(lines, rows, separator)):
            width, count = widths.most_common(1)[0]
            if count > 1 or certain:
                best = max(best, (count / len(rows), width, separator), key=lambda each: each[0])
    share, width, separator = best
    if share < (0.01 if certain else 0.6):
        return None
    uncommented = (line.removeprefix("# ") for line in lines)
    rows = [trimmed(list(map(tidy, row))) for _, row in split_rows(uncommented, separator)]
    return [Table([row for row in rows if row])]


def _is_prose(lines: list[str], rows: list[list[str]], separator: str) -> bool:
    """A writer puts a space after a comma or a semicolon, and a spreadsheet does not."""
    sample = "".join(lines[:_SAMPLE_LINES])
    if separator not in ",;":
        return False
    spaced = sum(
        f"{separator} " in line.replace('"', "\0").partition("\0")[0]
        for line in lines[:_SAMPLE_LINES]
    )
    decimal = separator == "," and all(
        re.search(r"\d$", a) and re.match(r"\d\d(?!\d)", b)
        for a, b, *_ in (row for row in rows if len(row) > 1)
    )
    return decimal or (2 * spaced > len(rows) and sample.count(". ") + sample.count(".\n") > 0)


def read_plain(text: str) -> list[Block]:
    blocks: list[Block] = []
    if len(_STARRED.findall(text)) == 1 and re.search(r"\w\*", text):  # A footnote, and no bullet.
        text = _STARRED.sub("*", text)
    for stanza in re.split(r"\n\s*\n", "\n".join(text.splitlines())):
        match list(_stanza(stanza.splitlines())):
            case [Paragraph(first) | Heading(_, first)] if _is_heading(first, alone=True):
                blocks.append(Heading(2 if blocks else 1, first))
            case [Paragraph(first) | Heading(_, first), *body] if _is_heading(first, alone=False):
                blocks.append(Section([Heading(3, first), *body]))
            case [_, *_] as body:
                blocks.append(Section(body))
    return blocks


def _stanza(lines: list[str]) -> Iterator[Block]:
    text: list[str] = []
    for has_gaps, group in itertools.groupby(lines, lambda line: may_be_a_row(_unbulleted(line))):
        run = list(group)
        if not (has_gaps and (table := read_aligned(list(map(_unbulleted, run))))):
            text += run
            continue
        yield from map(_as_heading, _unwrapped(text))
        text, (corner, *header) = [], table.rows[0]
        if _shouts(corner) and not any(_shouts(each) or wording.has_digit(each) for each in header):
            yield Heading(4, corner)
        yield table
    yield from map(_as_heading, _unwrapped(text))


def _unbulleted(line: str) -> str:
    """With its columns where they were."""
    return _BULLET.sub(lambda bullet: " " * len(bullet[0]), line)


def _as_heading(line: Paragraph | Note) -> Block:
    return Heading(4, line.text) if line.text.endswith(":") or _shouts(line.text) else line


def _is_heading(line: str, *, alone: bool) -> bool:
    return not line.startswith("*") and (
        line.endswith((":", "?"))
        or (wording.is_name(line) and not wording.is_hard_fact(line))
        or (alone and _shouts(line))
    )


def _shouts(line: str) -> bool:
    return line.isupper() and wording.is_name(line) and not wording.has_digit(line)


def _unwrapped(lines: list[str]) -> list[Paragraph | Note]:
    """Joins the lines that a fixed width has broken, and drops the rules under titles."""
    joined: list[Paragraph | Note] = []
    priced_margin = math.inf
    for raw in lines:
        line, is_listed = _spaced(_BULLET.sub("", raw)), bool(_BULLET.match(raw))
        margin, last = len(raw) - len(raw.lstrip()), joined[-1].text if joined else ""
        broken = len(last) > 55 and not last.endswith((".", "!", "?", ":"))
        if broken and not is_listed and ": " not in line and not line[:1].isupper():
            joined[-1] = joined[-1]._replace(text=f"{last} {line}")
        elif not any(map(str.isalnum, line)):
            continue
        elif _is_set_under(line, margin - priced_margin, is_listed=is_listed):
            joined.append(Note(line))
        else:
            joined.append(Paragraph(line, is_listed))
            priced_margin = margin if wording.has_price(line) else math.inf
    return joined


def _is_set_under(line: str, indent: float, *, is_listed: bool) -> bool:
    """Whether it is a note on the priced line above, from which it has this indent."""
    goes_on = indent == 0 and line[0].islower() and not is_listed and not wording.is_hard_fact(line)
    is_title = line[0].isupper() and len(line.split()) == 1
    stands_alone = is_title or wording.LABELLED.match(line) or wording.has_price(line)
    return (indent > 0 or goes_on) and not stands_alone


def _spaced(line: str) -> str:
    """A tab, or a lone wide gap, stands between a label and its value."""
    line = line.strip()
    if len(line) <= _LONGEST_TITLE and (title := _ORNAMENTED.fullmatch(line)):
        return tidy(title[2])
    match _GAP.split(line):
        case [name, value] if wording.is_name(name) and wording.is_bare_value(value):
            line = line if wording.LABELLED.match(line) else f"{name}\t{value}"
    return tidy(line.replace("\t", " ... "))
