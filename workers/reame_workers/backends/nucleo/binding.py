"""core/nucleo.h in ctypes, which releases the GIL for the length of each call."""

import ctypes
import functools
import itertools
from ctypes import POINTER, c_char_p, c_float, c_int32, c_size_t, c_void_p
from importlib import resources

from reame.errors import UserError

PAGE_TOKENS = 32
ATTENTION, CONVOLUTION = range(2)
DENSE, EXPERTS = range(2)
ACTIVATIONS = {"silu": 0, "gelu": 1}
KV_TYPES = {"f16": 0, "q8_0": 1}


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Matrix(ctypes.Structure):
    _fields_ = (*_fields(c_void_p, "tiles bias"), *_fields(c_int32, "format rows columns"))


class Rope(ctypes.Structure):
    _fields_ = (("frequencies", c_void_p), ("rotated", c_int32), ("magnitude", c_float))


class Attention(ctypes.Structure):
    _fields_ = (
        *_fields(c_void_p, "rope query_norm key_norm"),
        *_fields(c_int32, "norms_span_heads window"),
        ("scale", c_float),
    )


class _Convolution(ctypes.Structure):
    _fields_ = (("taps", c_void_p), ("length", c_int32))


class _MixerKinds(ctypes.Union):
    _fields_ = (("attention", Attention), ("convolution", _Convolution))


class Mixer(ctypes.Structure):
    _anonymous_ = ("kinds",)
    _fields_ = (
        ("kind", c_int32),
        *_fields(c_void_p, "norm output_norm"),
        *_fields(Matrix, "query key value output"),
        ("kinds", _MixerKinds),
    )


class Mlp(ctypes.Structure):
    _fields_ = (*_fields(Matrix, "gate up down"), ("activation", c_int32))


class _Experts(ctypes.Structure):
    _fields_ = (*_fields(c_void_p, "mlps router"), *_fields(c_int32, "count used normalizes"))


class _FeedForwardKinds(ctypes.Union):
    _fields_ = (("mlp", Mlp), ("experts", _Experts))


class FeedForward(ctypes.Structure):
    _anonymous_ = ("kinds",)
    _fields_ = (
        ("kind", c_int32),
        *_fields(c_void_p, "norm output_norm"),
        ("kinds", _FeedForwardKinds),
    )


class Layer(ctypes.Structure):
    _fields_ = (("mixer", Mixer), ("feed_forward", FeedForward))


class Model(ctypes.Structure):
    _fields_ = (
        ("layers", POINTER(Layer)),
        ("ropes", POINTER(Rope)),
        ("final_norm", c_void_p),
        *_fields(Matrix, "embedding head"),
        *_fields(c_int32, "layer_count rope_count heads kv_heads head_size"),
        *_fields(c_float, "norm_epsilon embedding_scale"),
    )


class Kv(ctypes.Structure):
    _fields_ = (
        ("pages", c_void_p),
        ("page_stride", c_size_t),
        *_fields(c_int32, "type max_positions"),
    )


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
        *_fields(c_void_p, "attention_smoothing output_smoothing up_smoothing down_smoothing"),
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
