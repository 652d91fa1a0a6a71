"""Encoders on nucleo: against NumPy and llama.cpp, in any batch, and the choice of engine."""

import functools
import struct

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.errors import UserError
from reame.models.gguf_header import read_header
from reame.models.quantize import quantize
from reame_workers.backends.choice import load_encoder
from reame_workers.backends.llama.encoder import LlamaEncoder
from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.nucleo.encoder import NucleoEncoder
from tests.conftest import published
from tests.support import numpy_model
from tests.support.rig import configured
from tests.support.tiny_models import write_gguf_encoder

TEXTS = [
    "How much is a resin floor?",
    "  Perché l'ufficio è chiuso\til lunedì?\n€12,50/m² ",
    "東京の天気はどうですか。안녕하세요 Привет مرحبا",
    "",
    "yes",
    "Floors are laid on weekdays, and a deposit of 20% is due when you book. " * 3,
]
TOKENS = [[1, *(3 + n * 7 % 52 for n in range(length)), 2] for length in (0, 9, 30, 150)]


def nucleo(path, threads=2, kernels="auto"):
    return NucleoEncoder(path, configured(model={"kernels": kernels}), threads)


def one_by_one(encoder, texts):
    return np.concatenate([encoder.embed([tokens]) for tokens in texts])


def cosines(found, expected):
    sizes = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    return (found * expected).sum(axis=1) / sizes


@pytest.fixture(scope="module")
def tiny_encoders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    return {name: write_gguf_encoder(folder / f"{name}.gguf", name) for name in ("MEAN", "CLS")}


@pytest.mark.parametrize(
    ("name", "families"), [("minilm-multilingual", ["auto"]), ("minilm", kernel_families())]
)
def test_vectors_match_the_original_model(embedders, name, families):
    folder, path = embedders[name]
    expected = numpy_model.embeddings(folder, TEXTS)
    for kernels in families:
        encoder = nucleo(path, kernels=kernels)
        found = encoder.embed(list(map(encoder.tokenize, TEXTS)))
        assert cosines(found, expected).min() > 0.999, kernels


def test_scores_match_the_original_model_on_both_engines(reranker):
    ours, theirs = nucleo(reranker), LlamaEncoder(reranker, configured(), 2)
    query, documents = "Quanto costa la resina?", ["Resin floor: €55 per m²", *TEXTS[1:3]]
    pairs = [[*ours.tokenize(query), 2, *ours.tokenize(text)[1:]] for text in documents]
    expected = numpy_model.relevances(published("minilm-reranker"), query, documents)
    assert theirs.embed(pairs)[:, 0] == pytest.approx(expected, abs=0.05)
    # The logits span about 20, and nucleo rounds weights and activations to 8 bits.
    assert ours.embed(pairs)[:, 0] == pytest.approx(expected, abs=0.2)
    assert np.array_equal(ours.embed(pairs), one_by_one(ours, pairs))


@pytest.mark.parametrize(
    ("pooling", "quant"),
    [("MEAN", "F32"), ("CLS", "F16"), ("CLS", "Q8_0"), ("MEAN", "Q4_K_M")],
)
def test_each_pooling_and_type_of_weights_against_llama_cpp(
    tiny_encoders, tmp_path, pooling, quant
):
    quantize(tiny_encoders[pooling], path := tmp_path / "m.gguf", quant)
    expected = one_by_one(LlamaEncoder(path, configured(), 2), TOKENS)
    for kernels in kernel_families():
        found = nucleo(path, kernels=kernels).embed(TOKENS)
        assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected), kernels


@pytest.fixture(scope="module")
def encoders(tiny_encoders):
    return functools.cache(lambda pooling, *settings: nucleo(tiny_encoders[pooling], *settings))


@pytest.mark.parametrize("kernels", kernel_families())
@settings(max_examples=10)
@given(
    lengths=st.lists(st.integers(1, 60), min_size=2, max_size=5),
    pooling=st.sampled_from(["MEAN", "CLS"]),
    threads=st.sampled_from([2, 3]),
)
def test_a_vector_depends_on_its_own_text_alone(encoders, kernels, lengths, pooling, threads):
    random = np.random.default_rng(lengths)
    texts = [random.integers(55, size=length).tolist() for length in lengths]
    together = encoders(pooling, threads, kernels).embed(texts)
    assert np.array_equal(together, one_by_one(encoders(pooling, 1, kernels), texts))


def test_a_full_batch_runs_and_one_outside_the_limits_never_reaches_c(encoders):
    encoder = encoders("MEAN", 2, "auto")
    for texts in ([[3] * 300], [[3]] * 63 + [[3] * 237]):
        assert np.array_equal(encoder.embed(texts)[-1:], encoder.embed(texts[-1:]))
    for texts in ([], [[3], []], [[55]], [[-1]], [[3] * 301], [[3] * 151] * 2, [[3]] * 65):
        with pytest.raises(ValueError, match="limits"):
            encoder.embed(texts)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lists a process's mappings")
def test_the_vocabularys_table_is_mapped_and_only_its_used_rows_are_read(embedders, tmp_path):
    # Another name, so that other tests' mappings of the file are not counted.
    (path := tmp_path / "linked.gguf").hardlink_to(embedders["minilm-multilingual"][1])
    encoder = nucleo(path)
    encoder.embed([encoder.tokenize(TEXTS[0])])
    (mapping,) = [each for each in psutil.Process().memory_maps() if each.path == str(path)]
    assert mapping.size > 180 << 20 and 0 < mapping.rss < 30 << 20


def test_nucleo_is_the_default_and_llama_cpp_runs_what_it_cannot(tiny_encoders, tmp_path):
    def load(path, **model):
        encoder, reason = load_encoder(path, configured(model=model), 1)
        return type(encoder), reason

    path, has_vectors = tiny_encoders["MEAN"], kernel_families()[0] != "reference"
    assert load(path)[0] is (NucleoEncoder if has_vectors else LlamaEncoder)
    assert load(path, engine="llama")[0] is load(path, kernels="reference")[0] is LlamaEncoder
    assert load(path, engine="nucleo", kernels="reference")[0] is NucleoEncoder
    for variant, words in [({"pooling": "LAST"}, "pools neither"), ({"heads": 16}, "head_size")]:
        other = write_gguf_encoder(tmp_path / f"{words}.gguf", **variant)
        kind, reason = load(other, engine="nucleo")
        assert kind is LlamaEncoder and words in reason


@settings(max_examples=60)
@given(st.data())
def test_a_truncated_file_or_a_wrong_size_in_it_is_refused_or_harmless(tiny_encoders, data):
    original = tiny_encoders["MEAN"]
    content, entries = bytearray(original.read_bytes()), read_header(original).entries
    sizes = [key for key in entries if key.endswith(("_length", "block_count", "head_count"))]
    if data.draw(st.booleans()):
        del content[data.draw(st.integers(0, len(content) - 1)) :]
    else:
        number = data.draw(st.sampled_from([0, 1, 2, 8, 32, 256, 512, 2**17, 2**32 - 1]))
        struct.pack_into("<I", content, entries[data.draw(st.sampled_from(sizes))].stop - 4, number)
    (path := original.with_name("damaged.gguf")).unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        encoder = nucleo(path, threads=1)
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert len(content) == original.stat().st_size and np.isfinite(encoder.embed(TOKENS)).all()
