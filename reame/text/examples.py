"""Turns a table's rows into a task's schema and examples. Nothing here reads a file.

`draft_task` does all of it for one table. A batch, which may have several, uses the parts.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reame.errors import UserError
from reame.text.cells import Record, column_key, find_column, parse_number, plain_text
from reame.text.fields import Json, infer_schema, may_be_empty, value_of
from reame.text.review_columns import Guess, ReviewColumns, find_review_columns

# How many rows are looked at to tell what a column holds.
SAMPLE_ROWS = 500
MAX_EXAMPLES = 100_000
# With fewer rows, any column's values may all differ by chance.
_FEWEST_IDENTIFIERS = 5
# Below 1, since a few rows may have been pasted twice.
_DISTINCT_SHARE = 0.95
# A column counts as filled in from the top if this share of its cells is, down to the last.
_SOLID_SHARE = 0.9
_FEWEST_SOLID_CELLS = 5
_NAMES_AN_ID = re.compile(r"(?i:(?:^|[\W_])id)$|[a-z]I[dD]$")
_CODE = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])(?!\d{4}-\d\d-\d\d)[!-~]+")

FindGuesses = Callable[[Record], Sequence[Guess]]


class Labelled(NamedTuple):
    """A row in which a person filled in fields."""

    # Its file and row, for a message.
    place: str
    # The other cells' text, by `column_key`.
    cells: dict[str, str]
    # By field. One that is missing is not known, and a blank one is known to be empty.
    values: Json


class Labels(NamedTuple):
    rows: list[Labelled]
    # The fields for which a blank cell means "empty", in a row that has another field filled.
    optional: frozenset[str]
    # How many rows held only Reame's own guesses.
    guessed: int


class Draft(NamedTuple):
    schema: Json
    # As the gateway takes them, and the place of each.
    examples: list[Json]
    places: list[str]
    # The columns that make up an input.
    columns: list[str]


def draft_task(
    records: Iterable[Record], fields: Sequence[str], place: Callable[[int], str] = "row {}".format
) -> Draft:
    """A task from one table of examples: `fields` name its columns of answers."""
    rest = iter(records)
    sample = list(itertools.islice(rest, SAMPLE_ROWS))
    names = list(dict.fromkeys(column for record in sample for column in record.cells))
    if missing := [field for field in fields if find_column(field, names) is None]:
        raise UserError(f"there is no column {missing[0]!r}: the columns are {', '.join(names)}")
    marks = find_review_columns(sample)
    columns = evidence_columns(sample, [*fields, *(marks or ())])
    rows = read_labels(itertools.chain(sample, rest), fields, place, marks).rows
    rows = [row for row in rows if input_of(row.cells, columns)]
    if not rows:
        raise UserError(f"no row has both an input and a value for {' or '.join(fields)}")
    schema = infer_schema(fields, [row.values for row in rows])
    examples = [
        {"input": input_of(row.cells, columns), "output": output_of(row.values, schema)}
        for row in rows
    ]
    return Draft(schema, examples, [row.place for row in rows], columns)


def read_labels(
    records: Iterable[Record],
    fields: Sequence[str],
    place: Callable[[int], str],
    marks: ReviewColumns | None = None,
    find_guesses: FindGuesses = lambda _: (),
    *,
    is_finished: bool = True,
) -> Labels:
    """The rows in which a person filled in a field.

    `marks` are given if the table is a batch's output. A table that `is_finished` was made to be
    examples; the other kind is a sheet that is still to be filled in.
    """
    started: list[Labelled] = []
    corrected: list[Labelled] = []
    guessed = untouched = 0
    for record in records:
        values = field_cells(record.cells, fields)
        is_guessed = marks is not None and marks.guess_confidence(record.cells) is not None
        if marks and is_guessed:
            values = marks.vouched_for(record.cells, values, find_guesses(record))
            values = values if len(fields) > 1 else filled(values)
        if not (values if is_guessed else filled(values)):
            guessed += is_guessed
            untouched += 1
            continue
        if record.fault:
            raise UserError(f"{place(record.line)} cannot be an example: {record.fault}")
        if len(started) + len(corrected) == MAX_EXAMPLES:
            raise UserError(f"{place(record.line)}: a task has at most {MAX_EXAMPLES:,} examples")
        row = Labelled(place(record.line), texts_by_key(record.cells), values)
        (corrected if is_guessed else started).append(row)
    has_gaps = [len(filled(row.values)) < len(fields) for row in started]
    # Where some rows are still to do and most of the others have gaps, the gaps are deliberate.
    is_done_by_row = is_finished or (untouched > 0 and 2 * sum(has_gaps) > len(started))
    optional = frozenset(f for f in fields if is_done_by_row and not _is_unfinished(f, started))
    rows = [row._replace(values=known(row.values, optional)) for row in started]
    return Labels(rows + corrected, optional, guessed)


def field_cells(cells: Mapping[str, Any], fields: Sequence[str]) -> Json:
    """By field, of those that the row has a column for."""
    columns = {field: field if field in cells else find_column(field, cells) for field in fields}
    return {field: cells[column] for field, column in columns.items() if column is not None}


def filled(values: Json) -> Json:
    return {field: cell for field, cell in values.items() if plain_text(cell)}


def known(values: Json, optional: frozenset[str]) -> Json:
    """The filled cells, and beside any, the blank ones that mean "empty"."""
    given = filled(values)
    return given and {f: cell for f, cell in values.items() if f in given or f in optional}


def texts_by_key(cells: Mapping[str, Any]) -> dict[str, str]:
    # Reversed, so that of two columns with one key the first counts, as in `find_column`.
    return {column_key(column): plain_text(cell) for column, cell in reversed(list(cells.items()))}


def evidence_columns(sample: Sequence[Record], but: Iterable[str]) -> list[str]:
    """The columns that say something about a row: neither empty ones nor identifiers."""
    excluded = set(map(column_key, but))
    names = dict.fromkeys(column for record in sample for column in record.cells)
    cells = {
        name: [text for record in sample if (text := plain_text(record.cells.get(name)))]
        for name in names
        if column_key(name) not in excluded
    }
    used = [name for name, texts in cells.items() if texts]
    return [name for name in used if not _is_identifier(name, cells[name])] or used


def input_of(texts: Mapping[str, str], columns: Sequence[str]) -> str | dict[str, str]:
    """Empty if all its cells are. One column gives a plain text, as a chat message is."""
    cells = filled_columns(texts, columns)
    return "".join(cells.values()) if len(columns) == 1 else cells


def filled_columns(texts: Mapping[str, str], columns: Sequence[str]) -> dict[str, str]:
    """`texts` are by `column_key`."""
    return {name: text for name in columns if (text := texts.get(column_key(name)))}


def output_of(values: Json, schema: Json) -> Json:
    """A blank cell is left out, and so unknown, where the schema has no empty value for it."""
    properties = {
        field: each if isinstance(each, dict) else {}
        for field, each in schema["properties"].items()
    }
    return {
        field: value_of(cell, properties[field])
        for field, cell in values.items()
        if plain_text(cell) or may_be_empty(properties[field])
    }


def _is_unfinished(field: str, rows: Sequence[Labelled]) -> bool:
    """Whether someone has filled in this column from the top and stopped, or not begun it."""
    places = [place for place, row in enumerate(rows, 1) if plain_text(row.values.get(field))]
    if not places:
        return True
    return len(places) >= max(_FEWEST_SOLID_CELLS, _SOLID_SHARE * places[-1]) and (
        places[-1] < _SOLID_SHARE * len(rows)
    )


def _is_identifier(name: str, texts: list[str]) -> bool:
    """Whether the column only tells the rows apart, as a row number or an order's code does."""
    if len(set(texts)) < _DISTINCT_SHARE * len(texts):
        return False
    if _NAMES_AN_ID.search(name):
        return True
    if len(texts) < _FEWEST_IDENTIFIERS:
        return False
    if not all(text.isdecimal() for text in texts):
        return all(_CODE.fullmatch(text) and parse_number(text) is None for text in texts)
    numbers = [parse_number(text) for text in texts]
    if not (whole := [number for number in numbers if number is not None]) or None in numbers:
        return True  # Leading zeros, or more digits than an amount has.
    ordered = sorted(whole)
    return whole in (ordered, ordered[::-1]) or ordered[-1] - ordered[0] < 2 * len(whole)
