"""core/nucleo.h in ctypes, which releases the GIL for the length of each call."""

import ctypes
import functools
import itertools
from ctypes import POINTER, c_char_p, c_float, c_int32, c_size_t, c_void_p
from importlib import resources

import numpy as np

from reame.errors import UserError
from reame.models.nuc.file import NucFile
from reame.models.nuc.weight_types import LAYOUTS, padded_rows

PAGE_TOKENS = 32

_LAYER_NORMS = ("attn_norm", "ffn_norm", "attn_q_norm", "attn_k_norm")
_LAYER_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Matrix(ctypes.Structure):
    _fields_ = (*_fields(c_void_p, "tiles bias"), *_fields(c_int32, "format rows columns"))


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in _LAYER_NORMS),
        *((name, Matrix) for name in _LAYER_MATRICES),
    )


class Model(ctypes.Structure):
    _fields_ = (
        ("layers", POINTER(_Layer)),
        *_fields(c_void_p, "final_norm rope_frequencies"),
        *_fields(Matrix, "embedding head"),
        *_fields(c_int32, "layer_count heads kv_heads head_size"),
        *_fields(c_float, "norm_epsilon rope_magnitude"),
    )


class Kv(ctypes.Structure):
    _fields_ = (("pages", c_void_p), ("page_stride", c_size_t), ("max_positions", c_int32))


class Batch(ctypes.Structure):
    _fields_ = (
        *_fields(c_void_p, "rows page_ids outputs wanted_bands logits"),
        *_fields(c_int32, "row_count output_count wanted_band_count"),
    )


class LayerNorm(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weights bias")


class EncoderLayer(ctypes.Structure):
    _fields_ = (
        *_fields(LayerNorm, "attention_norm ffn_norm"),
        *_fields(Matrix, "query key value output up down"),
    )


class EncoderModel(ctypes.Structure):
    _fields_ = (
        ("layers", POINTER(EncoderLayer)),
        ("embedding_norm", LayerNorm),
        *_fields(c_int32, "layer_count heads head_size max_rows max_texts first_rows_only"),
        ("norm_epsilon", c_float),
    )


@functools.cache
def core() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(resources.files(__package__) / "libnucleo.so"))
        _declare_functions(library)
    except (OSError, AttributeError) as error:
        raise UserError(
            f"nucleo's C core is missing or out of date ({error}): install Reame again"
        ) from None
    return library


def _declare_functions(library: ctypes.CDLL) -> None:
    for function, result, arguments in [
        (library.nucleo_kernels, c_char_p, [c_int32]),
        (library.nucleo_open, c_void_p, [POINTER(Model), POINTER(Kv), c_char_p, c_int32]),
        (library.nucleo_step, None, [c_void_p, POINTER(Batch)]),
        (library.nucleo_close, None, [c_void_p]),
        (library.nucleo_encoder_open, c_void_p, [POINTER(EncoderModel), c_char_p, c_int32]),
        (library.nucleo_encode, None, [c_void_p, c_void_p, c_void_p, c_int32]),
        (library.nucleo_encoder_close, None, [c_void_p]),
    ]:
        function.restype, function.argtypes = result, arguments  # type: ignore[assignment]


def kernel_families() -> list[str]:
    """The kernel families that this CPU can run, fastest first."""
    names = map(core().nucleo_kernels, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def describe(file: NucFile) -> Model:
    """The result points into the file's mapping, which must outlive it."""
    shape, tensors, tensor_specs = (
        file.manifest.shape,
        file.manifest.tensors,
        file.manifest.shape.tensor_specs(),
    )
    body = np.frombuffer(file.body, np.uint8).ctypes.data

    def address(name: str) -> int | None:
        return body + tensors[name].offset if name in tensors else None

    def matrix(stem: str) -> Matrix:
        name = f"{stem}.weight"
        kind, (rows, columns) = tensors[name].type, tensor_specs[name].shape
        assert kind != "F32"
        code = LAYOUTS[kind].code
        return Matrix(address(name), address(f"{stem}.bias"), code, padded_rows(rows), columns)

    layers = [
        _Layer(
            *(address(f"blk.{index}.{name}.weight") for name in _LAYER_NORMS),
            *(matrix(f"blk.{index}.{name}") for name in _LAYER_MATRICES),
        )
        for index in range(shape.layers)
    ]
    return Model(
        (_Layer * len(layers))(*layers),
        address("output_norm.weight"),
        address("rope_frequencies"),
        matrix("token_embd"),
        matrix("output" if "output.weight" in tensors else "token_embd"),
        shape.layers,
        shape.heads,
        shape.kv_heads,
        shape.head_size,
        shape.norm_epsilon,
        shape.rope_magnitude,
    )
