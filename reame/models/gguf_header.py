"""Reads a GGUF's settings and its list of tensors.

The gguf package takes seconds to parse a vocabulary. This reader skips over it.
"""

import math
import mmap
import struct
from pathlib import Path
from typing import NamedTuple

from reame.errors import UserError

Scalar = int | float | str

_NUMBER_FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_DIMENSIONS = 4
_DEFAULT_ALIGNMENT = 32
# Enough for a value for each layer.
_SHORT_ARRAY = 512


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
        size = self.number("Q")
        self.at += size
        if self.at > len(self._data):
            raise ValueError("past the end")
        return self._data[self.at - size : self.at].decode(errors="replace")

    def value(self) -> Scalar | tuple[float, ...] | None:
        kind = self.number("I")
        if kind != _ARRAY:
            return self.text() if kind == _STRING else self.number(_NUMBER_FORMATS[kind])
        kind, count = self.number("I"), self.number("Q")
        if kind != _STRING:
            if count <= _SHORT_ARRAY:
                return tuple(self.number(_NUMBER_FORMATS[kind]) for _ in range(count))
            self.at += count * struct.calcsize(_NUMBER_FORMATS[kind])
            return None
        at, data, size_at = self.at, self._data, struct.Struct("<Q").unpack_from
        for _ in range(count):
            at += 8 + size_at(data, at)[0]
        self.at = at
        return None

    def tensor(self) -> TensorInfo:
        if (dimensions := self.number("I")) > _MAX_DIMENSIONS:
            raise ValueError("too many dimensions")
        shape = [self.number("Q") for _ in range(dimensions)]
        return TensorInfo(tuple(reversed(shape)), self.number("I"), self.number("Q"))


def read_header(path: Path) -> GgufHeader:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return _parse(_Cursor(data))
    except (ValueError, KeyError, OverflowError, ZeroDivisionError, struct.error):
        raise UserError(f"{path} is truncated or damaged: delete it and get it again") from None


def _parse(cursor: _Cursor) -> GgufHeader:
    if (cursor.number("I"), cursor.number("I")) not in ((0x46554747, 2), (0x46554747, 3)):
        raise ValueError("not GGUF 2 or 3")
    tensor_count, entry_count = cursor.number("Q"), cursor.number("Q")
    settings, entries, arrays = {}, {}, {}
    for _ in range(entry_count):
        start, key = cursor.at, cursor.text()
        if isinstance(value := cursor.value(), tuple):
            arrays[key] = value
        elif value is not None:
            settings[key] = value
        entries[key] = slice(start, cursor.at)
    tensors = {cursor.text(): cursor.tensor() for _ in range(tensor_count)}
    data_at = cursor.at + -cursor.at % int(settings.get("general.alignment", _DEFAULT_ALIGNMENT))
    tensors = {name: info._replace(offset=data_at + info.offset) for name, info in tensors.items()}
    return GgufHeader(settings, tensors, entries, arrays)
