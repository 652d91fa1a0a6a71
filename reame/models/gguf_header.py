"""Reads a GGUF's settings and its list of tensors.

The gguf package takes seconds to parse a vocabulary. This reader skips over it.
"""

import math
import mmap
import struct
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from reame.errors import UserError
from reame.models.damage import how_to_replace

Scalar = int | float | str

_NUMBER_FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_DIMENSIONS = 4
_DEFAULT_ALIGNMENT = 32
# Enough for a value for each layer.
_SHORT_ARRAY = 512
# Several times the largest vocabulary. A damaged size or count can make the reader go no further.
_MAX_HEADER_BYTES = 128 << 20


class TensorInfo(NamedTuple):
    # Rows first, as NumPy has it.
    shape: tuple[int, ...]
    ggml_type: int
    # From the start of the file.
    offset: int

    @property
    def values(self) -> int:
        return math.prod(self.shape)


class GgufHeader(NamedTuple):
    # Arrays are left out.
    settings: dict[str, Scalar]
    tensors: dict[str, TensorInfo]
    # Where each entry, arrays included, lies in the file.
    entries: dict[str, slice]
    # The short arrays of numbers.
    arrays: dict[str, tuple[float, ...]]
    # Each tensor starts at a multiple of this.
    alignment: int

    @property
    def architecture(self) -> str:
        return str(self.settings.get("general.architecture", "unknown"))

    @property
    def embeds(self) -> bool:
        """Whether the model turns a text into one vector."""
        pooling = self.settings.get(f"{self.architecture}.pooling_type")
        return pooling in (1, 2, 3)  # The mean, the first token or the last.

    @property
    def reranks(self) -> bool:
        """Whether it is an XLM-RoBERTa that scores a pair of texts. Few state their pooling."""
        is_xlm_roberta = self.settings.get("tokenizer.ggml.model") == "t5"
        return (
            self.architecture == "bert" and is_xlm_roberta and "cls.output.weight" in self.tensors
        )


class _Cursor:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self.at = 0

    def number(self, code: str) -> int:
        (value,) = struct.unpack_from(f"<{code}", self._data, self.at)
        self.at += struct.calcsize(code)
        return value  # type: ignore[no-any-return]

    def text(self) -> str:
        self._skip(size := self.number("Q"))
        return self._data[self.at - size : self.at].decode(errors="replace")

    def value(self) -> Scalar | tuple[float, ...] | None:
        kind = self.number("I")
        if kind != _ARRAY:
            return self.text() if kind == _STRING else self.number(_NUMBER_FORMATS[kind])
        kind, count = self.number("I"), self.number("Q")
        if kind != _STRING:
            if count <= _SHORT_ARRAY:
                return tuple(self.number(_NUMBER_FORMATS[kind]) for _ in range(count))
            self._skip(count * struct.calcsize(_NUMBER_FORMATS[kind]))
            return None
        if 8 * count > len(self._data):
            raise ValueError("too many strings")
        at, data, size_at = self.at, self._data, struct.Struct("<Q").unpack_from
        for _ in range(count):
            at += 8 + size_at(data, at)[0]
        self._skip(at - self.at)
        return None

    def tensor(self) -> TensorInfo:
        if (dimensions := self.number("I")) > _MAX_DIMENSIONS:
            raise ValueError("too many dimensions")
        shape = [self.number("Q") for _ in range(dimensions)]
        return TensorInfo(tuple(reversed(shape)), self.number("I"), self.number("Q"))

    def new_name(self, taken: Container[str]) -> str:
        if (name := self.text()) in taken:
            raise ValueError("a name is repeated")
        return name

    def _skip(self, size: int) -> None:
        self.at += size
        if self.at > len(self._data):
            raise ValueError("past the end")


def read_header(path: Path) -> GgufHeader:
    try:
        size = min(path.stat().st_size, _MAX_HEADER_BYTES)
        with path.open("rb") as file, mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ) as data:
            return _parse(_Cursor(data))
    except (ValueError, KeyError, OverflowError, struct.error):
        raise UserError(f"{path} is truncated or damaged: {how_to_replace(path)}") from None


def _parse(cursor: _Cursor) -> GgufHeader:
    if (cursor.number("I"), cursor.number("I")) not in ((0x46554747, 2), (0x46554747, 3)):
        raise ValueError("not GGUF 2 or 3")
    tensor_count, entry_count = cursor.number("Q"), cursor.number("Q")
    settings, arrays = {}, {}
    entries: dict[str, slice] = {}
    for _ in range(entry_count):
        start, key = cursor.at, cursor.new_name(entries)
        if isinstance(value := cursor.value(), tuple):
            arrays[key] = value
        elif value is not None:
            settings[key] = value
        entries[key] = slice(start, cursor.at)
    tensors: dict[str, TensorInfo] = {}
    for _ in range(tensor_count):
        name = cursor.new_name(tensors)
        tensors[name] = cursor.tensor()
    alignment = settings.get("general.alignment", _DEFAULT_ALIGNMENT)
    if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() > 1:
        raise ValueError("the alignment is no power of two")
    if tensors and next(iter(tensors.values())).offset:
        raise ValueError("the first tensor is out of place")
    data_at = cursor.at + -cursor.at % alignment
    tensors = {name: info._replace(offset=data_at + info.offset) for name, info in tensors.items()}
    header = GgufHeader(settings, tensors, entries, arrays, alignment)
    if not header.architecture.isprintable():
        raise ValueError("the architecture has no readable name")
    return header
