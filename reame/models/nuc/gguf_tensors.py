"""Reads the settings and the tensors of a GGUF, which may be split into several files."""

import itertools
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.errors import UserError
from reame.models.damage import how_to_replace
from reame.models.gguf_file import check_gguf
from reame.models.gguf_header import GgufHeader, TensorInfo, read_header
from reame.models.nuc.gguf_blocks import Bytes
from reame.models.nuc.tiling import row_bytes
from reame.models.nuc.weight_types import LAYOUTS, WeightType

# By their numbers in a GGUF.
_WEIGHT_TYPES = {layout.ggml_type: name for name, layout in LAYOUTS.items()}
_FLOAT_TYPES = {0: "<f4", 1: "<f2"}
_BF16 = LAYOUTS["BF16"].ggml_type


class UnsupportedModelError(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"nucleo cannot run this model, since {reason}: use --engine llama")
        self.reason = reason


class _Stored(NamedTuple):
    path: Path
    info: TensorInfo

    def read(self, start: int, size: int) -> Bytes:
        if self.info.offset + start + size > self.path.stat().st_size:
            raise UserError(f"{self.path} is truncated: {how_to_replace(self.path)}")
        with self.path.open("rb") as file:
            file.seek(self.info.offset + start)
            return np.frombuffer(file.read(size), np.uint8)

    def map(self, rows: int, row_size: int) -> Bytes:
        self.read(rows * row_size - 1, 1)  # Fails with a clear message if the file is truncated.
        return np.asarray(np.memmap(self.path, np.uint8, "r", self.info.offset, (rows, row_size)))


def _checked_header(path: Path) -> GgufHeader:
    """A GGUF has no checksum, but its tensors leave no gaps, which shows a wrong type or offset."""
    header = read_header(path)
    for (name, info), (_, following) in itertools.pairwise(header.tensors.items()):
        if kind := _WEIGHT_TYPES.get(info.ggml_type):
            end = info.offset + row_bytes(kind, info.values)
            if following.offset != end + -end % header.alignment:
                raise UserError(
                    f"{path} is damaged (its tensor {name[:80]!r} does not end where the next "
                    f"begins): {how_to_replace(path)}"
                )
    return header


class GgufTensors:
    def __init__(self, path: Path) -> None:
        files = check_gguf(path)
        headers = [_checked_header(file) for file in files]
        self._first, self._header = files[0], headers[0]
        self._tensors = {
            name: _Stored(file, info)
            for file, header in zip(files, headers, strict=True)
            for name, info in header.tensors.items()
        }
        self.architecture = self._header.architecture

    def _number(self, key: str, default: float) -> float:
        value = self._header.settings.get(f"{self.architecture}.{key}")
        return value if isinstance(value, int | float) and value > 0 else default

    def require(self, name: str, shape: tuple[int, ...]) -> None:
        if name not in self._tensors or self._tensors[name].info.shape != shape:
            raise UnsupportedModelError(f"its tensor {name} is missing or has another shape")

    def is_float(self, name: str) -> bool:
        return self._tensors[name].info.ggml_type in (*_FLOAT_TYPES, _BF16)

    def can_tile(self, name: str) -> bool:
        """Whether a matrix has a type that nucleo's kernels read."""
        info = self._tensors[name].info
        kind = _WEIGHT_TYPES.get(info.ggml_type)
        return kind is not None and info.shape[1] % LAYOUTS[kind].column_multiple == 0

    def tokenizer(self) -> bytes:
        """A GGUF with the model's settings, its vocabulary among them, and no tensors."""
        entries = [at for key, at in self._header.entries.items() if not key.startswith("split.")]
        with self._first.open("rb") as file:
            start = file.read(max(entry.stop for entry in entries))
        header = b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries))
        return header + b"".join(start[entry] for entry in entries)

    def weight_type(self, name: str) -> WeightType:
        return _WEIGHT_TYPES[self._tensors[name].info.ggml_type]

    def rows(self, name: str, first: int, count: int) -> Bytes:
        stored = self._tensors[name]
        rows, columns = stored.info.shape
        size = row_bytes(self.weight_type(name), columns)
        return stored.read(first * size, min(count, rows - first) * size).reshape(-1, size)

    def floats(self, name: str) -> NDArray[np.float32]:
        stored = self._tensors[name]
        if stored.info.ggml_type == _BF16:
            high_halves = stored.read(0, 2 * stored.info.values).view("<u2")
            return np.asarray(high_halves.astype("<u4") << 16).view("<f4")
        kind = np.dtype(_FLOAT_TYPES[stored.info.ggml_type])
        return stored.read(0, stored.info.values * kind.itemsize).view(kind).astype("<f4")

    def mapped_rows(self, name: str) -> Callable[[NDArray[np.intp]], NDArray[np.float32]]:
        """Maps a matrix of any type, and returns a function that reads the given rows as floats."""
        stored = self._tensors[name]
        (rows, columns), kind = stored.info.shape, stored.info.ggml_type
        if kind in _FLOAT_TYPES:
            dtype = np.dtype(_FLOAT_TYPES[kind])
            table = stored.map(rows, columns * dtype.itemsize).view(dtype)
            return lambda indices: table[indices].astype(np.float32, copy=False)

        import gguf

        try:
            quantized = gguf.GGMLQuantizationType(kind)
            blocks = stored.map(*gguf.quant_shape_to_byte_shape((rows, columns), quantized))
            gguf.dequantize(blocks[:1], quantized)
        except (ValueError, NotImplementedError):
            raise UnsupportedModelError(f"its tensor {name} has the unknown type {kind}") from None
        return lambda indices: gguf.dequantize(blocks[indices], quantized)
