"""Makes a fact of each value in a table, labelled by its row and its column."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from reame_gateway.concierge.kinds import kinds_given
from reame_gateway.concierge.stenografo import wording
from reame_gateway.concierge.stenografo.blocks import Table
from reame_gateway.concierge.words import folded

_CONDITIONS = re.compile(r"conditions?|condizioni|unit[sa]?|u\.?m\.?|currency|valuta")
_MOST_KEYS = 8
_REMARKS = re.compile(r"not[ae]s?|remarks?|comments?|annotazioni")


class Cell(NamedTuple):
    labels: list[str]
    value: str
    conditions: list[str]


def cells_of(table: Table) -> Iterator[Cell]:
    rows = [row for row in table.rows if any(row)]
    titles = list(itertools.takewhile(lambda row: sum(map(bool, row)) == 1, rows))
    rows = rows[len(titles) :]
    yield from (
        Cell([], "".join(title), [])
        for title in titles
        if wording.has_digit("".join(title)) or not rows
    )
    if not rows:
        return
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    has_header = len(rows) > 1 and (table.has_header or _looks_like_header(rows))
    header = rows.pop(0) if has_header else [""] * width
    # A second line of the header, such as one of units, has no values either.
    has_digits = len(rows) > 1 and any(map(wording.has_digit, rows[1]))
    if (
        has_header
        and has_digits
        and sum(map(bool, rows[0])) > 1
        and _is_more_header(header, rows[0])
    ):
        header = [
            " ".join(dict.fromkeys(filter(None, pair)))
            for pair in zip(header, rows.pop(0), strict=True)
        ]
    keys, group = _key_columns([row for row in rows if sum(map(bool, row)) > 1], width), ""
    for index, row in enumerate(rows):
        if sum(map(bool, row)) > 1:
            yield from _row_cells(row, header, keys, group) if row != header else ()
        elif (
            wording.is_name("".join(row))
            and sum(map(bool, rows[min(index + 1, len(rows) - 1)])) > 1
            and not wording.has_digit("".join(row))
        ):
            group = "".join(row)
        else:
            yield Cell([], "".join(row), [])


def _row_cells(row: list[str], header: list[str], keys: list[int], group: str) -> Iterator[Cell]:
    # A bare number in a label needs its column's name.
    names = [f"{header[k]} {row[k]}".strip() if row[k].isdigit() else row[k] for k in keys]
    others = [column for column, text in enumerate(row) if text and column not in keys]
    notes = [
        c
        for c in others
        if _CONDITIONS.fullmatch(folded(header[c])) or wording.is_condition(row[c])
    ]
    if len(notes) == len(others) or not any(wording.has_digit(row[c]) for c in others):
        notes = []
    # Such as `per kg`, without which the price would mislead.
    remarks = [
        c for c in others if _REMARKS.fullmatch(folded(header[c])) and wording.is_brief(row[c])
    ]
    prices = [c for c in others if c not in remarks and "price" in kinds_given(row[c], header[c])]
    notes = [c for c in notes if not (prices and c in remarks)]
    if not others:
        yield Cell([group, *names[:-1]], names[-1], [])
    for column in others:
        if column not in notes and not (prices and column in remarks):
            conditions = [row[c] for c in notes + (remarks if column in prices else [])]
            yield Cell([group, *names, header[column]], row[column], conditions)


def _looks_like_header(rows: list[list[str]]) -> bool:
    first = rows[0]
    if any(wording.is_bare_value(cell) or wording.is_hard_fact(cell) for cell in first):
        return False
    return len(first) > 2 or (
        any(wording.has_digit(row[-1]) for row in rows[1:3])
        and all(len(c.split()) <= 3 for c in first)
    )


def _is_measure(text: str) -> bool:
    return wording.is_bare_value(text) and not text.isdigit()


def _is_more_header(header: list[str], row: list[str]) -> bool:
    spans = len(set(filter(None, header))) < len(header) - (not header[0])
    is_units = all(len(cell) <= 5 for cell in row) and not any(map(str.isalpha, row[0]))
    return (spans or is_units) and not any(map(wording.has_digit, row))


def _key_columns(rows: list[list[str]], width: int) -> list[int]:
    """The fewest early columns that name each row in words, and tell it from the others."""

    def share(column: int, test: Callable[[str], bool]) -> float:
        sample = [row[column] for row in rows[:200] if row[column]]
        return sum(map(test, sample)) / len(sample) if sample else 0

    def is_worded(text: str) -> bool:
        return (
            re.search(r"[^\W\d_]{3}", text) is not None
            and not wording.is_bare_value(text)
            and not re.fullmatch(r"\S*\d\S*", text)
        )

    def is_price(text: str) -> bool:
        return (wording.has_amount(text) and wording.is_bare_value(text)) or re.fullmatch(
            r"[\d.,' ]+[.,]\d\d", text
        ) is not None

    keys: list[int] = []
    # A column of bare values, such as sizes, is used only if the names alone are not enough.
    usable = [column for column in range(width) if share(column, is_price) < 0.5]
    usable.sort(key=lambda column: share(column, _is_measure) > 0.5)
    for column in usable[: min(width - 1, _MOST_KEYS)]:
        keys.append(column)
        distinct = len({tuple(row[key] for key in keys) for row in rows})
        if distinct >= len(set(map(tuple, rows))) and any(
            share(key, is_worded) > 0.5 for key in keys
        ):
            break
    return keys or [0]
