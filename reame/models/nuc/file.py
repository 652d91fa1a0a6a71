"""Writes a `.nuc` file, and maps one after checking all that the C core will trust."""

import hashlib
import math
import mmap
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import xxhash

from reame.errors import UserError
from reame.models.damage import how_to_replace
from reame.models.memo import remembered, states_of
from reame.models.nuc.manifest import Manifest, Shape, Tensor, TensorSpec
from reame.models.nuc.weight_types import LAYOUTS, WeightType

FORMAT_VERSION = 2

_MAGIC = b"REAMENUC"
# Magic and version; then the manifest's place, size and checksum. The manifest comes last, so that
# the file is written in one pass.
_HEADER = struct.Struct("<8sI4xQQQ")
_BODY_OFFSET = 64
_ALIGNMENT = 64
_MAX_MANIFEST_BYTES = 16 << 20


class NucFile(NamedTuple):
    manifest: Manifest
    body: memoryview
    digest: str


class NucWriter:
    def __init__(self, file: BinaryIO, tokenizer: bytes) -> None:
        self._file = file
        self._checksum, self._sha256 = xxhash.xxh3_128(), hashlib.sha256()
        self._tensors: dict[str, Tensor] = {}
        self._tokenizer_bytes, self._size = len(tokenizer), 0
        file.write(bytes(_BODY_OFFSET))
        self._write(tokenizer)

    def add(self, name: str, tensor_type: str, pieces: Iterable[bytes]) -> None:
        self._write(bytes(-self._size % _ALIGNMENT))
        self._tensors[name] = msgspec.convert((tensor_type, self._size), Tensor)
        for piece in pieces:
            self._write(piece)

    def finish(self, architecture: str, shape: Shape) -> None:
        sizes = self._tokenizer_bytes, self._size
        hashes = self._checksum.hexdigest(), self._sha256.hexdigest()
        manifest = msgspec.json.encode(
            Manifest(architecture, shape, self._tensors, *sizes, *hashes)
        )
        self._file.write(manifest)
        self._file.seek(0)
        place = _BODY_OFFSET + self._size, len(manifest), xxhash.xxh3_64_intdigest(manifest)
        self._file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, *place))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum.update(data)
        self._sha256.update(data)
        self._size += len(data)


def is_nuc(path: Path) -> bool:
    return path.suffix.lower() == ".nuc"


def open_nuc(path: Path) -> NucFile:
    """Maps and validates a file. The weights' checksum is verified only if the file has changed."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
            if not header.startswith(_MAGIC):
                raise UserError(f"{path} is not a .nuc model: make one with `reame convert`")
            data = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from None
    try:
        return _check(path, header, data)
    except (ValueError, struct.error) as error:
        reason = "it is truncated" if isinstance(error, struct.error) else error
        raise UserError(f"{path} is damaged ({reason}): {how_to_replace(path)}") from None


def _check(path: Path, header: bytes, data: memoryview) -> NucFile:
    _, version, manifest_at, manifest_bytes, checksum = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this Reame reads {FORMAT_VERSION}: "
            "upgrade Reame, or convert the model again"
        )
    if manifest_at + manifest_bytes > len(data):
        raise ValueError("it is truncated")
    text = data[manifest_at:][:_MAX_MANIFEST_BYTES]
    if version < 1 or xxhash.xxh3_64_intdigest(text) != checksum:
        raise ValueError("its manifest fails its checksum")
    manifest, body = _decode_manifest(text), data[_BODY_OFFSET:manifest_at]
    if manifest.body_bytes != len(body):
        raise ValueError("its sizes do not add up")
    _check_tensors(manifest)
    digest = hashlib.sha256(text).hexdigest()

    def check_weights() -> str:
        if xxhash.xxh3_128_hexdigest(body) != manifest.body_xxh3:
            raise ValueError("its weights fail their checksum")
        return digest

    return NucFile(manifest, body, remembered((digest, states_of([path])), check_weights))


def _decode_manifest(text: memoryview) -> Manifest:
    try:
        return msgspec.json.decode(text, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its manifest is invalid: {str(error)[:200]!r}") from None


def _check_tensors(manifest: Manifest) -> None:
    """They must fill the body after the tokenizer exactly, so none can be read from another."""
    specs, end = manifest.shape.tensor_specs(), manifest.tokenizer_bytes
    for name, spec in specs.items():
        if spec.required and name not in manifest.tensors:
            raise ValueError(f"its tensor {name!r} is missing")
    for name, tensor in sorted(manifest.tensors.items(), key=lambda item: item[1].offset):
        size = _size_bytes(tensor.type, specs[name]) if name in specs else None
        if size is None or tensor.offset != end + -end % _ALIGNMENT:
            raise ValueError(f"its tensor {name[:80]!r} is out of place")
        end = tensor.offset + size
    if end != manifest.body_bytes:
        raise ValueError("its sizes do not add up")


def _size_bytes(weight_type: WeightType, spec: TensorSpec) -> int | None:
    """None if such a tensor cannot have that type."""
    if not spec.is_tiled:
        return 4 * math.prod(spec.shape) if weight_type == "F32" else None
    layout, (rows, columns) = LAYOUTS[weight_type], spec.matrix
    return None if columns % layout.column_multiple else layout.size_bytes(rows, columns)
