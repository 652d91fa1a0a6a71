"""Reads safetensors one tensor at a time. The format's own library has no bfloat16 for NumPy."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reame.errors import UserError
from reame.models.damage import how_to_replace

# bfloat16 is carried as its bits.
_STORAGE = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class _Record(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def storage(self) -> np.dtype[Any]:
        return np.dtype(_STORAGE[self.dtype])

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.storage.itemsize

    def read(self) -> NDArray[Any]:
        values = np.fromfile(self.path, self.storage, math.prod(self.shape), offset=self.offset)
        return values.reshape(self.shape)

    def read_float32(self) -> NDArray[np.float32]:
        if self.dtype == "BF16":
            return (self.read().astype(np.uint32) << 16).view(np.float32)
        return self.read().astype(np.float32)


def list_tensors(folder: Path) -> dict[str, StoredTensor]:
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise UserError(f"{folder} holds no model.safetensors: name a Hugging Face model's folder")
    return {name: tensor for file in files for name, tensor in _list_file(file).items()}


def _list_file(path: Path) -> dict[str, StoredTensor]:
    damaged = UserError(f"{path} is truncated or damaged: {how_to_replace(path)}")
    file_bytes = path.stat().st_size
    try:
        with path.open("rb") as stream:
            (header_bytes,) = struct.unpack("<Q", stream.read(8))
            if header_bytes > min(file_bytes, 100 << 20):
                raise damaged
            header = msgspec.json.decode(stream.read(header_bytes), type=dict[str, Any])
        header.pop("__metadata__", None)
        records = msgspec.convert(header, dict[str, _Record])
    except (struct.error, msgspec.DecodeError):
        raise damaged from None
    tensors = {}
    for name, record in records.items():
        # BERT checkpoints include this buffer, which is not a weight.
        if name.endswith("position_ids"):
            continue
        if record.dtype not in _STORAGE:
            raise UserError(
                f"{path} holds {record.dtype} weights: use a repo that is not quantized"
            )
        offset = 8 + header_bytes + record.data_offsets[0]
        tensors[name] = StoredTensor(path, offset, record.dtype, record.shape)
        if offset + tensors[name].size_bytes > file_bytes:
            raise damaged
    return tensors
