"""A GGUF's header, and the model that nucleo makes of it."""

import math
import os
import struct
import tracemalloc

import gguf
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reame.errors import UserError
from reame.models.gguf_file import check_gguf
from reame.models.gguf_header import read_header
from reame.models.nuc.architectures import ARCHITECTURES
from reame.models.nuc.conversion import write_nuc
from reame.models.nuc.file import open_nuc
from reame.models.nuc.source import GgufSource
from tests.support.damage import EDITS, EXTREMES, OVERWRITES, Edit, damaged, replace_file
from tests.support.tiny_models import write_gguf_model

Kind = gguf.GGUFValueType
VALUES = {
    **{Kind[f"UINT{bits}"]: st.integers(0, 2**bits - 1) for bits in (8, 16, 32, 64)},
    **{Kind[f"INT{n + 1}"]: st.integers(-(2**n), 2**n - 1) for n in (7, 15, 31, 63)},
    **{Kind[f"FLOAT{bits}"]: st.floats(width=bits, allow_nan=False) for bits in (32, 64)},
    Kind.BOOL: st.booleans(),
    Kind.STRING: st.text(min_size=1),
}
# A kind, a value, and how often an array repeats it. 0 is for no array.
ENTRIES = st.one_of(
    st.tuples(st.just(kind), values, st.sampled_from([0, 1, 512, 513]))
    for kind, values in VALUES.items()
)
NAMES = st.text("ab.é", min_size=1, max_size=5)
SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=4).map(tuple)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gguf")


@pytest.fixture(scope="module")
def models(folder):
    return {name: write_gguf_model(folder / f"{name}.gguf", name) for name in ARCHITECTURES}


@given(st.dictionaries(NAMES, ENTRIES), st.dictionaries(NAMES, SHAPES), st.integers(0, 8))
def test_what_the_gguf_package_writes_is_read_back(folder, entries, shapes, alignment_bits):
    writer = gguf.GGUFWriter(path := folder / "written.gguf", "any")
    writer.add_custom_alignment(2**alignment_bits)
    for key, (kind, value, count) in entries.items():
        writer.add_key_value(
            key, *(([value] * count, Kind.ARRAY, kind) if count else (value, kind))
        )
    for number, (name, shape) in enumerate(shapes.items(), 1):
        writer.add_tensor(name, np.full(shape, number, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    header = read_header(path)
    for key, (kind, value, count) in entries.items():
        is_short = 0 < count <= 512 and kind != Kind.STRING
        assert header.settings.get(key) == (None if count else value)
        assert header.arrays.get(key) == ((value,) * count if is_short else None)
    assert {name: info.shape for name, info in header.tensors.items()} == shapes
    for number, info in enumerate(header.tensors.values(), 1):
        stored = np.fromfile(path, np.float16, info.values, offset=info.offset)
        assert stored.tolist() == [number] * info.values


def text(value):
    return struct.pack("<Q", len(value)) + value


def start(tensors, entries):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, entries)


def entry(key, kind, code, *values):
    return text(key) + struct.pack(f"<I{code}", kind, *values)


@pytest.mark.parametrize(
    "head",
    [
        pytest.param(start(0, 2**40), id="entries without end"),
        pytest.param(start(2**40, 0), id="tensors without end"),
        pytest.param(start(0, 1) + entry(b"a", Kind.STRING, "Q", 2**29), id="vast text"),
        pytest.param(start(0, 1) + entry(b"a", Kind.ARRAY, "IQ", 8, 2**40), id="vast array"),
        pytest.param(start(0, 1) + entry(b"a", Kind.ARRAY, "IQ", 4, 2**40), id="past the end"),
        pytest.param(start(0, 1) + entry(b"general.alignment", Kind.UINT32, "I", 33), id="33"),
        pytest.param(start(0, 1) + entry(b"general.alignment", Kind.INT32, "i", -32), id="-32"),
    ],
)
def test_a_wrong_number_in_a_large_file_takes_neither_time_nor_memory(tmp_path, head):
    """Some downloaders make the whole file first, so that an unfinished one ends in zeros."""
    os.truncate(path := replace_file(tmp_path / "m.gguf", head), 2**30)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="damaged"):
            read_header(path)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_a_name_that_counts_no_shards_is_that_of_one_file(tmp_path):
    path = replace_file(tmp_path / "m-00001-of-00000.gguf", start(0, 0))
    assert check_gguf(path) == [path]


def converted(folder, content):
    """The `.nuc` file, which must open, or None if the model is refused in one line."""
    try:
        source = GgufSource(replace_file(folder / "damaged.gguf", content))
        write_nuc(source, folder / "damaged.nuc")
    except UserError as error:
        assert str(error).isprintable()
        return None
    return open_nuc(folder / "damaged.nuc")


def header_bytes(path):
    return min(info.offset for info in read_header(path).tensors.values())


@given(st.sampled_from(sorted(ARCHITECTURES)), EDITS)
@example("llama", [Edit(66, b"\n")])  # In the architecture's name, which the error quotes.
def test_a_damaged_header_is_refused_or_gives_a_file_that_opens(folder, models, name, edits):
    content, size = models[name].read_bytes(), header_bytes(models[name])
    converted(folder, damaged(content[:size], edits) + content[size:])


@given(st.sampled_from(sorted(ARCHITECTURES)), st.integers(0, 99), OVERWRITES)
@example("llama", 1, Edit(4, bytes(4)))  # The head would be read from the embeddings.
@example("llama", 0, Edit(0, b"\1"))  # F32 would be read as F16.
def test_a_tensor_with_a_wrong_type_or_offset_is_never_read(folder, models, name, index, edit):
    content, tensors = models[name].read_bytes(), read_header(models[name]).tensors
    # Nothing follows the last tensor, so nothing shows its size.
    tensor = list(tensors)[index % (len(tensors) - 1)]
    named = text(tensor.encode())
    at = content.index(named) + len(named) + 4 + 8 * len(tensors[tensor].shape)
    fields = damaged(content[at : at + 12], [edit])[:12]
    if fields != content[at : at + 12]:
        assert converted(folder, content[:at] + fields + content[at + 12 :]) is None


SETTINGS = [
    *("block_count", "context_length", "embedding_length", "feed_forward_length"),
    *("expert_count", "expert_used_count", "shortconv.l_cache"),
    *("embedding_scale", "logit_scale", "residual_scale"),
    *(f"attention.{key}" for key in ("head_count", "head_count_kv", "key_length", "scale")),
    *(f"attention.{key}" for key in ("sliding_window", "sliding_window_pattern", "rope_pattern")),
    *(f"rope.{key}" for key in ("freq_base", "freq_base_swa", "dimension_count")),
    *(f"rope.scaling.{key}" for key in ("factor", "attn_factor", "original_context_length")),
]
ODD_FLOATS = st.sampled_from([-1.0, 1e-45, 0.5, 1.0, 3e38, math.inf, math.nan])
ODD_VALUES = EXTREMES | ODD_FLOATS | st.sampled_from([None, True, "a\n", [0, 1], [math.nan] * 3])


@given(
    st.sampled_from(sorted(ARCHITECTURES)),
    st.sampled_from(["linear", "yarn"]),
    st.dictionaries(st.sampled_from(SETTINGS), ODD_VALUES, min_size=1, max_size=2),
)
def test_odd_settings_are_refused_or_give_finite_numbers(folder, name, scaling, settings):
    settings = {"rope.scaling.type": scaling, **settings}
    content = write_gguf_model(folder / "odd.gguf", name, settings=settings).read_bytes()
    if file := converted(folder, content):
        specs = file.manifest.shape.tensor_specs()
        for tensor in ("rope_frequencies", "output_norm.weight"):
            place = specs[tensor].shape[0], file.manifest.tensors[tensor].offset
            assert np.isfinite(np.frombuffer(file.body, np.float32, *place)).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"rope.scaling.type": "yarn", "rope.freq_base": 1.0}, "YaRN"),
        ({"rope.scaling.factor": 1e-45}, "RoPE"),
        ({"logit_scale": 1e-45}, "logits"),
        ({"attention.scale": math.inf}, "attention.scale"),
    ],
)
def test_a_setting_that_no_arithmetic_can_use_is_named(tmp_path, settings, words):
    with pytest.raises(UserError, match=words):
        GgufSource(write_gguf_model(tmp_path / "m.gguf", "granite", settings=settings))
