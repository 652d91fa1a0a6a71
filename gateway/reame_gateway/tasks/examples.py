"""Examples, and the set of them that a series of additions and corrections leaves."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

Cell = str | int | float | bool | None
# A text, or a row's cells by the names of their columns.
Input = str | dict[str, Cell]
Author = Literal["person", "model"]

# One sure row in this many is checked, so that a change in the inputs shows.
SPOT_CHECK_INTERVAL = 50


class Example(NamedTuple):
    input: Input
    # By field name. A field that is missing is not known, which differs from being empty.
    values: Mapping[str, Any]
    author: Author = "person"


def cells_of(given: Input) -> dict[str, str]:
    """The cells that are filled, as text. A plain text is one cell, in a column with no name."""
    cells = {"": given} if isinstance(given, str) else given
    texts = {name: _as_text(cell) for name, cell in cells.items() if cell is not None}
    return {name: text for name, text in texts.items() if text}


def input_key(given: Input) -> bytes:
    """The same for inputs that differ only in spacing, empty cells or the order of columns."""
    cells = sorted((name, " ".join(text.split())) for name, text in cells_of(given).items())
    return hashlib.blake2b(msgspec.json.encode(cells), digest_size=16).digest()


def is_spot_check(key: bytes) -> bool:
    """By its input's key, so that every gateway picks the same rows."""
    return int.from_bytes(key) % SPOT_CHECK_INTERVAL == 0


def _as_text(cell: Cell) -> str:
    return cell.strip() if isinstance(cell, str) else msgspec.json.encode(cell).decode()


class ExampleSet:
    """What is known of each input. A later value replaces an earlier one, but a model's never
    replaces a person's."""

    def __init__(self) -> None:
        self._by_author: dict[Author, dict[bytes, Example]] = {"model": {}, "person": {}}
        # Each input's key once, in the order of their first examples.
        self._inputs: dict[bytes, None] = {}
        # The columns of the first example's input.
        self.columns: list[str] = []

    def __len__(self) -> int:
        return len(self._inputs)

    def add_all(self, examples: Iterable[Example]) -> None:
        for example in examples:
            key, own = input_key(example.input), self._by_author[example.author]
            if key in own:
                example = example._replace(values={**own[key].values, **example.values})
            own[key] = example
            self._inputs[key] = None
            if not self.columns:
                self.columns = [""] if isinstance(example.input, str) else list(example.input)

    def would_change(self, example: Example) -> bool:
        known = self.by(example.author, input_key(example.input))
        return any(name not in known or known[name] != v for name, v in example.values.items())

    def by(self, author: Author, key: bytes) -> Mapping[str, Any]:
        """The values that this kind of author gave for an input."""
        example = self._by_author[author].get(key)
        return example.values if example else {}

    def values(self, key: bytes) -> dict[str, Any]:
        return {**self.by("model", key), **self.by("person", key)}

    def merged(self) -> list[Example]:
        """One example for each input, a person's if they gave any of its values."""
        by_model, by_person = self._by_author["model"], self._by_author["person"]
        return [
            by_person[key]._replace(values=self.values(key))
            if key in by_person and key in by_model
            else by_person.get(key) or by_model[key]
            for key in self._inputs
        ]

    def count_values(self) -> int:
        return sum(len(each.values) for own in self._by_author.values() for each in own.values())

    def as_given(self) -> Iterator[Example]:
        """Adding these to an empty set gives an equal one."""
        for key in self._inputs:
            yield from (own[key] for own in self._by_author.values() if key in own)
