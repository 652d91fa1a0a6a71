"""Counts the values of an output's closed fields, so that a model that gives one answer shows."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from reame.batch.rows import Json
from reame.text.cells import plain_text

# A field with more values than this is free text, and is counted no further.
_MAX_VALUES = 1000
_LONGEST_VALUE = 60
_VALUES_SHOWN = 8


class Tally:
    def __init__(self, fields: Iterable[str], closed: Collection[str]) -> None:
        """A field that is not known to be `closed` is shown if its values repeat."""
        self._closed = closed
        self._counts: dict[str, Counter[str]] = {field: Counter() for field in fields}
        self._rows: Counter[str] = Counter()

    def add(self, values: Json) -> None:
        for field in values.keys() & self._counts.keys():
            value = values[field]
            texts = {plain_text(each) for each in (value if isinstance(value, list) else [value])}
            self._rows[field] += 1
            self._counts[field].update(text[:_LONGEST_VALUE] for text in texts or {""})
            if len(self._counts[field]) > _MAX_VALUES:
                del self._counts[field]

    def lines(self) -> Iterator[str]:
        for field, counts in self._counts.items():
            rows = self._rows[field]
            if rows and (field in self._closed or 2 * len(counts) <= rows):
                (first, most), *rest = counts.most_common(_VALUES_SHOWN)
                parts = [f"{most} of {rows} rows {first or '(empty)'}"]
                parts += [f"{count} {value or '(empty)'}" for value, count in rest]
                if (more := len(counts) - _VALUES_SHOWN) > 0:
                    parts.append(f"and {more} more")
                yield f"{field}: {', '.join(parts)}"
