"""Reads a table's cells together with the names of their rows and columns."""

import itertools
from collections.abc import Iterator

from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import Cell, Table

Row = list[Cell]
# Labels, and the values that belong on one line after them.
Entry = tuple[list[str], list[str]]


def entries(table: Table, *, keeps_corner: bool) -> Iterator[Entry]:
    """The corner often names only the first column, but it may be all that tells tables apart."""
    rows = _with_descriptions([each for row in table.rows if _filled(row) for each in _parted(row)])
    kinds = [_kind(rows, at) for at in range(len(rows))]
    keeps_corner |= any(pair == ("data", "header") for pair in itertools.pairwise(kinds))
    size = max(map(len, rows), default=0)
    headers, title, corner = [""] * size, "", ""
    for kind, places in itertools.groupby(range(len(rows)), kinds.__getitem__):
        run = [rows[at] for at in places]
        if kind == "header":
            # One that is a cell short has left out its corner.
            full = [[Cell("")] * (size - len(row) == 1) + row for row in run]
            columns = (_filled([row[at] for row in full if at < len(row)]) for at in range(size))
            headers = [" ".join(cell.text for cell in column)[:200] for column in columns]
            is_fact = shapes.width(headers[0]) > 25
            corner = headers[0] if keeps_corner and not (is_fact or table.is_spreadsheet) else ""
            yield [title], headers[:1] if is_fact else []
        elif kind == "data":
            padded = [row + [Cell("")] * (size - len(row)) for row in run]
            for labels, values in _data(padded, headers, table.is_spreadsheet):
                yield [title, "" if corner in "".join(labels) else corner, *labels], values
        else:
            notes = [line for row in run for cell in _filled(row) for line in cell.text.split("\n")]
            is_title = run[-1] is not rows[-1] and shapes.is_name(notes[-1])
            stated = shapes.unwrapped(notes[:-1] if is_title else notes)
            yield from (([title], [note]) for note in stated)
            title = notes[-1] if is_title else title


def _filled(row: Row) -> Row:
    return [cell for cell in dict.fromkeys(row) if cell.text]


def _with_descriptions(rows: list[Row]) -> list[Row]:
    """Where every other row is a lone cell under a price, it describes the row above."""
    pairs = list(itertools.zip_longest(rows[::2], rows[1::2], fillvalue=[Cell("")]))
    if len(rows) > 3 and all(shapes.is_price(a[-1].text) and not _filled(b)[1:] for a, b in pairs):
        return [above + _filled(below) for above, below in pairs]
    return rows


def _parted(row: Row) -> list[Row]:
    """Parts a row that holds several items, stacked inside its cells or side by side."""
    stacks = [cell.text.split("\n") for cell in row]
    if len(set(map(len, stacks))) == 1 and stacks[0][1:] and all(map(shapes.is_value, stacks[-1])):
        return [list(map(Cell, texts)) for texts in zip(*stacks, strict=True)]
    if len(row) > 2 and [shapes.is_price(c.text) for c in row] == [False, True] * (len(row) // 2):
        return [row[at : at + 2] for at in range(0, len(row), 2)]
    return [row]


def _kind(rows: list[Row], at: int) -> str:
    row, cells, is_last = rows[at], _filled(rows[at]), at == len(rows) - 1
    is_all_bold = any(c.is_header and shapes.is_price(c.text) for c in rows[at - 1][1:])
    is_marked = all(cell.is_header for cell in cells) and not (is_last or is_all_bold)
    # A lone header beside an empty one names its column; one across the table is a title.
    is_alone = len(cells) == 1 and not (is_marked and row[-1].is_header and row[0] is not row[-1])
    if is_alone or (cells[0].text.count("\n") > 3 and not shapes.is_price(cells[-1].text)):
        return "text"
    if is_last or any(shapes.is_price(c.text) and shapes.letters(c.text) < 9 for c in cells):
        return "data"
    # Unmarked, a first row is a header if it has words where the next one has figures.
    figures = sum(
        shapes.has_price(under.text) or (under.text[:1].isdigit() and not shapes.digits(cell.text))
        for cell, under in zip(row, rows[at + 1], strict=False)
    )
    is_first = all(len(_filled(each)) < 2 for each in rows[max(0, at - 5) : at])
    is_distinct = len({cell.text for cell in cells}) == len(cells)
    is_implied = is_first and is_distinct and figures > (1 if len(row) < 3 else 0)
    return "header" if is_marked or is_implied else "data"


def _data(rows: list[Row], headers: list[str], is_spreadsheet: bool) -> Iterator[Entry]:
    for above, row in itertools.pairwise(rows):
        if not row[0].text and _is_wordy(above[0].text):  # It goes on from the row above.
            row[0] = above[0]
    columns = [[cell.text for cell in column] for column in zip(*rows, strict=True)]
    priced = [2 * sum(map(shapes.is_price, texts)) > sum(map(bool, texts)) for texts in columns]
    naming = _naming(columns, priced, is_spreadsheet)
    are_named = len(set(zip(*(columns[at] for at in naming), strict=True))) == len(rows)
    for row in rows:
        cells = _filled(row)
        is_remark = cells == row[:2] and not shapes.has_price(cells[-1].text)
        if is_remark and is_spreadsheet and any(priced[2:]):  # Typed in with no regard to columns.
            yield [cells[0].text], [cells[-1].text]
            continue
        names = [row[at] for at in naming]
        labels = [_label(row[at].text, headers[at]) for at in naming]
        rest = [at for at, cell in enumerate(row) if cell.text and cell not in names]
        is_price_row = all(shapes.is_price(row[at].text) for at in rest)
        prices = [at for at in rest if headers[at] and (priced[at] or is_price_row)]
        spanned = {row[at]: headers[at] for at in rest if at not in prices}
        others = {cell: name if row.count(cell) == 1 else "" for cell, name in spanned.items()}
        details = [f"{name}: {cell.text}" if name else cell.text for cell, name in others.items()]
        # Without a name of its own, any of a row's other cells may be what tells it apart.
        are_shared = prices and (len(prices) == 1 or not are_named)
        for at in prices:
            yield [*labels, headers[at]], [row[at].text, *(details if are_shared else [])]
        if not are_shared:
            yield (labels, details) if details or prices else ([], labels)


def _label(text: str, header: str) -> str:
    """A bare number names nothing without its header."""
    return text if shapes.letters(text) or not text else f"{header} {text}"


def _is_wordy(text: str) -> bool:
    is_words = text[:1].isalpha() and shapes.letters(text) > shapes.digits(text)
    return is_words and len(text) < 200 and not shapes.has_price(text)


def _naming(columns: list[list[str]], priced: list[bool], is_spreadsheet: bool) -> list[int]:
    """On a page, as many from the left as tell the rows apart. Elsewhere, the most like names."""
    if is_spreadsheet or (priced[0] and sum(priced) == 1):
        # Text in capitals is more often a code than a name.
        counts = [sum(2 - t.isupper() for t in set(texts) if _is_wordy(t)) for texts in columns]
        alike = [at for at, count in enumerate(counts) if count >= 0.7 * max(counts)]
        # Every row has a name, while notes leave gaps and descriptions are longer.
        costs = [(texts.count(""), sum(map(len, texts))) for texts in columns]
        return [min(alike, key=costs.__getitem__) if max(counts) else 0]
    leading = priced.index(True) if any(priced) else 1
    for count in range(1, leading):
        rows = set(zip(*columns[:count], strict=True))
        has_words = any(shapes.letters(texts[0]) for texts in columns[:count])
        if has_words and len(rows) == len(set(zip(*columns[:leading], strict=True))):
            return list(range(count))
    return list(range(leading))
