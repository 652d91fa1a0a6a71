"""`.nuc` files whose checksums are right, so that only the other checks guard the C core."""

import itertools
import struct

import msgspec
import numpy as np
import pytest
import xxhash
from hypothesis import example, given
from hypothesis import strategies as st

from reame.errors import UserError
from reame.models import library
from reame.models.nuc.file import NucWriter, open_nuc
from reame.models.nuc.layer_parts import Attention, Convolution, Dense, Experts, Layer
from reame.models.nuc.manifest import Shape
from reame.models.nuc.weight_types import LAYOUTS
from reame_workers.backends.nucleo.binding import KV_TYPES, kernel_families
from reame_workers.backends.protocol import Span
from tests.support.damage import EDITS, EXTREMES, Edit, damaged, replace_file
from tests.support.quantized_models import nucleo
from tests.support.tiny_models import write_gguf_model

# Between them, they have every part and every field of a shape.
FAMILIES = ["qwen2", "granitemoe", "gemma3", "phi3", "lfm2"]
# tests/nucleo compares the other families with these.
KERNELS = "avx2" if "avx2" in kernel_families() else "auto"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nuc")
    for name in FAMILIES:
        source = write_gguf_model(folder / f"{name}.gguf", name)
        library.convert(str(source), folder / f"{name}.nuc", None)
    return {name: folder / f"{name}.nuc" for name in FAMILIES}


def with_manifest(path, change):
    content = path.read_bytes()
    (start,) = struct.unpack_from("<Q", content, 16)
    text = change(content[start:])
    sizes = struct.pack("<QQ", len(text), xxhash.xxh3_64_intdigest(text))
    return replace_file(path.with_stem("changed"), content[:24] + sizes + content[40:start] + text)


def last_logits(backend, length):
    """Reads a prompt in whole batches, or as much of it as the context holds."""
    length, rows = min(length, backend.traits.context_tokens), backend.traits.max_rows
    for start in range(0, length, rows):
        tokens = list(range(start, min(start + rows, length)))
        logits = backend.run([Span(0, tokens, [len(tokens) - 1])])
    return logits


def assert_refused_or_read_as_written(path, original):
    try:
        backend, tokenizer = nucleo(path, threads=1, kv_mb=8)
    except UserError as error:
        assert str(error).isprintable()
        return
    assert open_nuc(path).manifest.tensors == open_nuc(original).manifest.tensors
    assert last_logits(backend, 40).shape == (1, tokenizer.size)


@given(st.sampled_from(FAMILIES), EDITS)
@example("qwen2", [Edit(1, b'"a":' + b"[" * 100_000, 0)])
@example("qwen2", [Edit(33, b'"a\\nb":1,', 0)])
def test_a_damaged_manifest_is_refused_or_read_as_written(models, name, edits):
    path = with_manifest(models[name], lambda text: damaged(text, edits))
    assert_refused_or_read_as_written(path, models[name])


def places_in(value):
    """Each container with each of its keys, at any depth."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


DELETED = "deleted"
VALUES = EXTREMES | st.sampled_from([DELETED, None, True, -64, 96, 0.5, 2**64, "Q8_0", "local", {}])


@given(
    st.sampled_from(FAMILIES), st.sampled_from(["shape", "tensors"]), st.integers(0, 999), VALUES
)
@example("qwen2", "tensors", 2, 0)  # RoPE's frequencies would be read from the tokenizer.
@example("qwen2", "tensors", 9, DELETED)  # A bias would be left out.
@example("qwen2", "tensors", 19, "Q8_0")  # Floats would be read as integers.
def test_a_manifest_with_a_wrong_value_is_refused_or_read_as_written(
    models, name, part, index, value
):
    def change(text):
        manifest = msgspec.json.decode(text)
        places = list(places_in(manifest[part]))
        container, key = places[index % len(places)]
        container[key] = value
        if value == DELETED:
            del container[key]
        return msgspec.json.encode(manifest)

    assert_refused_or_read_as_written(with_manifest(models[name], change), models[name])


MIXERS = st.builds(Convolution, st.sampled_from([1, 3, 32])) | st.builds(
    Attention,
    rope=st.sampled_from(["global", "local", None]),
    window=st.sampled_from([None, 1, 33, 2**24]),
    norms_span_heads=st.booleans(),
)
MIXTURES = st.sampled_from([Experts(1, 1, True), Experts(3, 2, False), Experts(33, 32, True)])
LAYERS = st.builds(Layer, MIXERS, MIXTURES) | st.builds(
    Layer, MIXERS, st.sampled_from([Dense("silu"), Dense("gelu")]), st.booleans()
)


@st.composite
def shapes(draw):
    layers, kv_heads = draw(st.lists(LAYERS, min_size=1, max_size=2)), draw(st.integers(1, 3))
    head_size = draw(st.sampled_from([32, 96, 256]))
    return Shape(
        vocabulary=291,
        context=draw(st.sampled_from([2048, 33, 1])),
        width=draw(st.sampled_from([32, 96, 256, 288])),
        hidden=draw(st.sampled_from([32, 96, 256])),
        layers=len(layers),
        heads=kv_heads * draw(st.sampled_from([1, 2, 5])),
        kv_heads=kv_heads,
        head_size=head_size,
        norm_epsilon=1e-5,
        rope_magnitude=1,
        layer_parts=tuple(layers),
        unrotated=draw(st.sampled_from([0, 2, head_size - 2])),
    )


def write_noise(path, tokenizer, shape, types):
    """Random bytes, so that NaNs and infinities are among the weights and the scales."""
    random, types = np.random.default_rng(0), itertools.cycle(types)
    with replace_file(path, b"").open("wb") as file:
        writer = NucWriter(file, tokenizer)
        for name, spec in shape.tensor_specs().items():
            kind, (rows, columns) = next(types) if spec.is_tiled else "F32", spec.matrix
            kind = "Q8_0" if spec.is_tiled and columns % LAYOUTS[kind].column_multiple else kind
            size = LAYOUTS[kind].size_bytes(rows, columns) if spec.is_tiled else 4 * rows * columns
            writer.add(name, kind, [random.bytes(size)])
        writer.finish("noise", shape)
    return path


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    shapes(),
    st.lists(st.sampled_from(sorted(LAYOUTS)), min_size=1, max_size=4),
    st.sampled_from(sorted(KV_TYPES)),
)
def test_the_core_runs_any_shape_that_opens_whatever_its_weights(models, shape, types, kv_type):
    sound = open_nuc(models["qwen2"])
    tokenizer = bytes(sound.body[: sound.manifest.tokenizer_bytes])
    path = write_noise(models["qwen2"].with_stem("noise"), tokenizer, shape, types)
    backend, _ = nucleo(path, threads=1, kernels=KERNELS, kv_type=kv_type)
    assert last_logits(backend, 35).shape == (1, shape.vocabulary)
