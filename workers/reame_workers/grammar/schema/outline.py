"""A schema in a few lines for the model to read: its keys, their values and their descriptions.

Bounds and patterns are mostly left out, since the grammar sees to those.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from reame_workers.grammar.schema.branch import Branch
from reame_workers.grammar.schema.document import Document

# Longer lists would take more of the context than they are worth.
_MAX_LABELS, _MAX_LINES = 256, 400
# How deep objects are followed, and lists of lists.
_MAX_DEPTH, _MAX_LISTS = 16, 2


class Outline(NamedTuple):
    text: str
    # The keys, labels and descriptions in it. A prompt that has them all needs no outline.
    terms: list[str]


def outline(schema: Any) -> Outline:
    writer = _Writer(Document(schema))
    kind, notes, objects = writer.value([schema])
    heading = "Reply with a JSON object" if kind == "object" else f"Reply in JSON with {kind}"
    keys = (" with these keys:" if kind == "object" else ". The keys are:") if objects else "."
    writer.members(objects, depth=0)
    # A small model otherwise makes a value up. An example of nulls would make it write no others.
    advice = ["Write null for a value that is not given."] if writer.has_nulls else []
    return Outline("\n".join([*notes, heading + keys, *writer.lines, *advice]), writer.terms)


class _Value(NamedTuple):
    kind: str
    notes: list[str]
    # The objects that it is or holds, and whose keys are listed below it.
    objects: list[Branch]


class _Writer:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.lines: list[str] = []
        self.terms: list[str] = []
        self.has_nulls = False
        # For each object whose keys have been listed, the key under which they are.
        self._listed: dict[tuple[int, ...], str] = {}

    def value(self, schemas: list[Any], trail: tuple[tuple[int, ...], ...] = ()) -> _Value:
        """`trail` holds the lists and maps that the value is in."""
        branches = self._document.branches(schemas)
        kinds, notes, objects = [], self._descriptions(schemas), []
        for branch in branches:
            found = self._branch(branch, trail)
            own = [it for it in self._descriptions(branch.parts) if it not in notes]
            if branch.literals and len(branches) > 1:
                own = [f"{found.kind}: {note}" for note in own]
            kinds.append(found.kind)
            notes += own + found.notes
            objects += found.objects
        return _Value(" or ".join(dict.fromkeys(kinds)), list(dict.fromkeys(notes)), objects)

    def members(self, objects: list[Branch], depth: int, parent: str = "the whole") -> None:
        indent = "  " * depth
        for number, branch in enumerate(objects):
            if depth > _MAX_DEPTH or len(self.lines) >= _MAX_LINES:
                return
            if number:
                self.lines.append(f"{indent}or:")
            if branch.identity in self._listed:
                self.lines.append(f"{indent}- the same keys as {self._listed[branch.identity]}")
                continue
            self._listed[branch.identity] = parent
            for name in branch.declared[: _MAX_LINES - len(self.lines)]:
                self._member(branch, name, depth)

    def _member(self, branch: Branch, name: str, depth: int) -> None:
        kind, notes, objects = self.value(branch.declarations(name))
        if not kind:  # The key is forbidden.
            return
        optional = "" if name in branch.required else ", optional"
        described = f": {' '.join(notes)}" if notes else ""
        self.terms.append(name)
        self.has_nulls = self.has_nulls or "null" in kind.split(" or ")
        key = json.dumps(name, ensure_ascii=False)
        self.lines.append(f"{'  ' * depth}- {key}{described} ({kind}{optional})")
        self.members(objects, depth + 1, key)

    def _branch(self, branch: Branch, trail: tuple[tuple[int, ...], ...]) -> _Value:
        if branch.literals is not None and len(branch.literals) <= _MAX_LABELS:
            self.terms += [value for value in branch.literals if isinstance(value, str)]
            texts = (json.dumps(value, ensure_ascii=False) for value in branch.literals)
            return _Value(" or ".join(texts), [], [])
        if branch.literals:
            return _Value("label", [], [])
        if not branch.keywords or branch.identity in trail or len(trail) > _MAX_LISTS:
            return _Value("any value", [], [])
        found = [self._typed(branch, name, (*trail, branch.identity)) for name in branch.types]
        return _Value(
            " or ".join(each.kind for each in found),
            [note for each in found for note in each.notes],
            [inner for each in found for inner in each.objects],
        )

    def _typed(self, branch: Branch, name: str, trail: tuple[tuple[int, ...], ...]) -> _Value:
        match name:
            case "string":
                formats = branch.values("format", str)
                return _Value(f"{formats[0]} string" if formats else name, [], [])
            case "number" | "integer":
                return _Value(name + _range(branch), [], [])
            case "array":
                prefix, later = branch.item_schemas()
                items = [self.value(schemas, trail) for schemas in prefix or [later]]
                kinds = ", ".join(item.kind for item in items)
                return _Value(
                    f"[{kinds}]" if prefix else f"list of {kinds}",
                    [note for item in items for note in item.notes],
                    [inner for item in items for inner in item.objects],
                )
            case "object" if branch.declared:
                return _Value(name, [], [branch])
            case "object" if any(others := branch.values("additionalProperties")):
                item = self.value(others, trail)
                return item._replace(kind=f"map from names to {item.kind}")
            case _:
                return _Value(name, [], [])

    def _descriptions(self, schemas: Iterable[Any]) -> list[str]:
        texts = (each.get("description") for each in schemas if isinstance(each, dict))
        found = [" ".join(text.split()) for text in texts if isinstance(text, str) and text.strip()]
        self.terms += found
        return found


def _range(branch: Branch) -> str:
    """A scale, such as from 1 to 5, gives a number its meaning. A type's own bounds do not."""
    lows, highs = (branch.values(keyword, int | float) for keyword in ("minimum", "maximum"))
    is_scale = lows and highs and min(highs) - max(lows) <= 1000
    return f" from {max(lows)} to {min(highs)}" if is_scale else ""
