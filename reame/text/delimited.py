"""Splits CSV and TSV into rows, going on past a stray quote."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

SEPARATORS = ",;\t|"
# Also bounds what is read in search of the end of a quote that was never closed.
_LONGEST_CELL = 4 << 20


def split_rows(
    lines: Iterable[str], separator: str, width: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on.

    A stray quote would swallow the rows after it. So where quoting does not add up, one line is
    taken with its quotes as text, and reading starts again at the next. `width` is how many
    cells a row should have, if that is known.
    """
    csv.field_size_limit(_LONGEST_CELL)
    source, line = iter(lines), 1
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (text := again.popleft() if again else next(source, None)) is not None:
            taken.append(text)
            yield text

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)

    reader = new_reader()
    while True:
        taken.clear()
        try:
            cells = next(reader)
            sound = len(trimmed(cells)) <= width or not _are_rows(taken, separator, width)
        except StopIteration:
            return
        except csv.Error:
            sound = False
        if not sound:
            cells = _split_leniently(taken[0].rstrip("\r\n"), separator)
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = new_reader()
        yield line, cells
        line += len(taken)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    return len(lines) > 1 and all(len(_split_leniently(line, separator)) == width for line in lines)


def _split_leniently(text: str, separator: str) -> list[str]:
    """Quotes count only where they enclose a whole cell."""
    mark = re.escape(separator)
    cell = rf'{mark}(?: *"((?:[^"]|"")*+)" *(?={mark}|$)|([^{mark}]*))'
    matches = re.finditer(cell, separator + text)
    return [match[2] if match[1] is None else match[1].replace('""', '"') for match in matches]


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
