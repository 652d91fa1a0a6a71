"""Reads plain text and CSV into blocks."""

import re
from collections import Counter

from reame.delimited import SEPARATORS, split_rows, trimmed
from reame_gateway.concierge.stenografo import wording
from reame_gateway.concierge.stenografo.blocks import (
    Block,
    Heading,
    Paragraph,
    Section,
    Table,
    tidy,
)

_SAMPLE_LINES = 200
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
    for stanza in re.split(r"\n\s*\n", "\n".join(text.splitlines())):
        lines = _unwrapped(stanza.splitlines())
        if not lines:
            continue
        first = lines[0].text
        is_heading = _is_heading(first, alone=len(lines) == 1)
        body: list[Block] = [
            Heading(4, line.text) if line.text.endswith(":") or _shouts(line.text) else line
            for line in lines[is_heading:]
        ]
        if is_heading and not body:
            blocks.append(Heading(2 if blocks else 1, first))
        else:
            blocks.append(Section([Heading(3, first), *body] if is_heading else body))
    return blocks


def _is_heading(line: str, *, alone: bool) -> bool:
    return (
        line.endswith((":", "?"))
        or (wording.is_name(line) and not wording.is_hard_fact(line))
        or (alone and _shouts(line))
    )


def _shouts(line: str) -> bool:
    return line.isupper() and wording.is_name(line) and not wording.has_digit(line)


def _unwrapped(lines: list[str]) -> list[Paragraph]:
    """Joins the lines that a fixed width has broken, and drops the rules under titles."""
    joined: list[Paragraph] = []
    for raw in lines:
        line, is_listed = (
            tidy(_BULLET.sub("", raw).replace("\t", " ... ")),
            bool(_BULLET.match(raw)),
        )
        last = joined[-1].text if joined else ""
        broken = len(last) > 55 and not last.endswith((".", "!", "?", ":"))
        if broken and not is_listed and ": " not in line and not line[:1].isupper():
            joined[-1] = joined[-1]._replace(text=f"{last} {line}")
        elif any(map(str.isalnum, line)):
            joined.append(Paragraph(line, is_listed))
    return joined
