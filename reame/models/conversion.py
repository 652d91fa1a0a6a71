"""Writes a model as a GGUF, holding one tensor in memory at a time."""

import contextlib
import dataclasses
import functools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from reame.errors import UserError
from reame.models.architecture import (
    ENCODER_FAMILIES,
    USE_A_GGUF,
    Architecture,
    read_architecture,
    read_family,
)
from reame.models.catalog import Entry
from reame.models.encoder import Encoder, read_encoder
from reame.models.gguf_file import check_gguf
from reame.models.pooling import describe_decoder_pooling
from reame.models.quantize import quantize
from reame.models.safetensors_file import StoredTensor, list_tensors
from reame.models.vocabulary import describe_vocabulary
from reame.system.files import PARTIAL_SUFFIX, replacing


class _Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type: gguf.GGMLQuantizationType
    load: Callable[[], NDArray[Any]]

    @property
    def storage(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.type == gguf.GGMLQuantizationType.F32 else np.uint16)

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.storage.itemsize


def write_gguf(source: Path, output: Path, quant: str | None, entry: Entry | None = None) -> None:
    """`source` is a GGUF or a folder of safetensors. Without `quant`, weights stay as they are."""
    try:
        with (
            _as_gguf(source, output.parent) as original,
            replacing(output, durable=True) as partial,
        ):
            if quant is None and len(check_gguf(original)) == 1:
                shutil.copyfile(original, partial)
            else:
                quantize(original, partial, quant, entry)
    except OSError as error:
        reason = error.strerror or "the disk is full"  # NumPy reports a short write without errno.
        raise UserError(f"cannot write {output}: {reason}") from None


@contextlib.contextmanager
def _as_gguf(source: Path, work_directory: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield check_gguf(source)[0]
        return
    with tempfile.NamedTemporaryFile(dir=work_directory, prefix=".", suffix=PARTIAL_SUFFIX) as file:
        _transcribe(source, Path(file.name))
        yield Path(file.name)


def _transcribe(folder: Path, output: Path) -> None:
    """Writes the safetensors as a GGUF, losing nothing."""
    family = read_family(folder)
    is_encoder = family in ENCODER_FAMILIES
    with contextlib.closing(gguf.GGUFWriter(output, "bert" if is_encoder else family)) as writer:
        if is_encoder:
            encoder = read_encoder(folder)
            tensors = list(_plan_encoder_tensors(encoder, list_tensors(folder)))
            encoder.describe(writer, folder)
        else:
            model = read_architecture(folder)
            tensors = list(_plan_tensors(model, list_tensors(folder)))
            model.describe(writer)
            describe_vocabulary(writer, folder, model.vocab_size)
            describe_decoder_pooling(writer, folder)
        for tensor in tensors:
            writer.add_tensor_info(
                tensor.name, tensor.shape, tensor.storage, tensor.size_bytes, tensor.type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tqdm(tensors, "Converting", unit="tensor", disable=None):
            writer.write_tensor_data(tensor.load())


def _plan_tensors(model: Architecture, stored: dict[str, StoredTensor]) -> Iterator[_Tensor]:
    float32 = gguf.GGMLQuantizationType.F32
    names = gguf.get_tensor_name_map(model.gguf_architecture, model.num_hidden_layers)
    if (divisors := model.rope_divisors()) is not None:
        yield _Tensor("rope_freqs.weight", divisors.shape, float32, lambda: divisors)
    for source_name, tensor in sorted(stored.items()):
        tied = source_name == "lm_head.weight" and model.tie_word_embeddings
        if tied or source_name.endswith("inv_freq"):
            continue
        if source_name.endswith("block_sparse_moe.input_linear.weight"):
            yield from _plan_gate_and_up(f"blk.{source_name.split('.')[2]}", tensor)
            continue
        name = _gguf_name(names, source_name)
        # llama.cpp wants norms, biases and routers in float32.
        exact = len(tensor.shape) == 1 or name.endswith("ffn_gate_inp.weight")
        load = tensor.read_float32 if exact else tensor.read
        if model.rotates_neighbours and name.split(".")[-2] in ("attn_q", "attn_k"):
            load = functools.partial(_pair_rotated_rows, load, model.head_size)
        kind = float32 if exact else gguf.GGMLQuantizationType[tensor.dtype]
        yield _Tensor(name, tensor.shape, kind, load)


def _plan_gate_and_up(block: str, both: StoredTensor) -> Iterator[_Tensor]:
    """Granite stacks each expert's gate on its up matrix."""
    experts, rows, columns = both.shape
    shape, kind = (experts, rows // 2, columns), gguf.GGMLQuantizationType[both.dtype]

    def load(half: int) -> NDArray[Any]:
        return np.ascontiguousarray(np.split(both.read(), 2, axis=1)[half])

    for half, name in enumerate(("ffn_gate_exps", "ffn_up_exps")):
        yield _Tensor(f"{block}.{name}.weight", shape, kind, functools.partial(load, half))


def _plan_encoder_tensors(model: Encoder, stored: dict[str, StoredTensor]) -> Iterator[_Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, model.num_hidden_layers)
    for stored_name, tensor in sorted(stored.items()):
        source_name = stored_name.removeprefix("roberta.")
        if not source_name.startswith("pooler."):  # Left over from BERT's own training.
            name = _gguf_name(names, source_name)
            if name == "position_embd.weight":
                shape = (model.max_position_embeddings, model.hidden_size)
                skipped_bytes = model.first_position * model.hidden_size * tensor.storage.itemsize
                tensor = dataclasses.replace(
                    tensor, shape=shape, offset=tensor.offset + skipped_bytes
                )
            yield _Tensor(name, tensor.shape, gguf.GGMLQuantizationType.F32, tensor.read_float32)


def _gguf_name(names: gguf.TensorNameMap, source_name: str) -> str:
    name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
    if name is None:
        raise UserError(f"Reame cannot convert the tensor {source_name}: {USE_A_GGUF}")
    return name


def _pair_rotated_rows(load: Callable[[], NDArray[Any]], head_size: int) -> NDArray[Any]:
    """Hugging Face rotates row i of a head with row i + half; llama.cpp may use row i + 1."""
    rows = load()
    order = np.arange(len(rows)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return rows[order.ravel()]
