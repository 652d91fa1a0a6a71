"""Writes a GGUF as a `.nuc` file, holding a few megabytes of it at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from tqdm import tqdm

from reame.errors import UserError
from reame.models.nuc.file import NucWriter
from reame.models.nuc.source import GgufSource
from reame.models.nuc.tiling import tile
from reame.system.files import replacing

_HEADS_AT_A_TIME = 4


def write_nuc(source: GgufSource, output: Path) -> None:
    try:
        with replacing(output, durable=True) as partial, partial.open("wb") as file:
            writer = NucWriter(file, source.tokenizer())
            for name, frequencies in source.ropes.items():
                writer.add(name, "F32", [frequencies.tobytes()])
            specs = tqdm(source.tensor_specs.items(), "Tiling", unit="tensor", disable=None)
            for name, spec in specs:
                if spec.is_tiled:
                    writer.add(name, source.weight_type(name), _tiles(source, name, spec.matrix[0]))
                else:
                    writer.add(name, "F32", [_floats(source, name)])
            writer.finish(source.architecture, source.shape)
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None


def _floats(source: GgufSource, name: str) -> bytes:
    # Scaling the head's input scales the logits, at no cost when the model runs.
    scale = source.logit_scale if name == "output_norm.weight" else 1
    return _reordered(source, name, source.floats(name) * scale).tobytes()


def _tiles(source: GgufSource, name: str, rows: int) -> Iterator[bytes]:
    count = _HEADS_AT_A_TIME * source.shape.head_size
    for first in range(0, rows, count):
        yield tile(
            source.weight_type(name), _reordered(source, name, source.rows(name, first, count))
        )


def _reordered(source: GgufSource, name: str, rows: NDArray[Any]) -> NDArray[Any]:
    """Moves the rows that RoPE rotates together half a head apart, where nucleo expects them."""
    is_rotated = name.split(".")[-2].startswith(("attn_q", "attn_k"))
    if not is_rotated or not source.family.rotates_neighbours:
        return rows
    pairs = rows.reshape(-1, source.shape.head_size // 2, 2, *rows.shape[1:])
    return pairs.swapaxes(1, 2).reshape(rows.shape)
