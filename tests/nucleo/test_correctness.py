"""Each family of kernels against NumPy and llama.cpp."""

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from reame.models import library
from reame.models.architecture import Architecture
from reame.models.nuc.weight_types import LAYOUTS
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.protocol import Span
from tests.support import numpy_model
from tests.support.quantized_models import nucleo, round_like, write_mixed, write_quantized
from tests.support.rig import configured
from tests.support.servers import DOCUMENT
from tests.support.tiny_models import write_hf_model

TOKENS = [n * 37 % 270 for n in range(60)]
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 32,
}


def logits(backend, tokens=TOKENS):
    return backend.run([Span(0, tokens, range(len(tokens)))]).copy()


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def on_llama(path):
    return load_llama(path, configured(memory={"kv_mb": 48}), 2)


@pytest.mark.parametrize(
    ("family", "quant", "weights", "settings"),
    [
        ("llama", "Q4_0", "Q4_0", {"rope_scaling": LLAMA3}),
        ("llama", "Q5_0", "Q5_0", {"rope_scaling": {"rope_type": "linear", "factor": 3}}),
        ("qwen2", "Q8_0", "Q8_0", {"tie_word_embeddings": True, "vocab_size": 275}),
        ("qwen2", "Q4_K_M", "Q4_K", {}),
        (
            "qwen3",
            "Q5_K_M",
            "Q5_K",
            {"head_dim": 128, "num_attention_heads": 4, "num_key_value_heads": 2},
        ),
        ("qwen3", "Q6_K", "Q6_K", {"tie_word_embeddings": True}),
    ],
)
def test_every_weight_type_against_numpy_and_llama_cpp(tmp_path, family, quant, weights, settings):
    folder, path, nuc = write_quantized(tmp_path, family, quant, **settings)
    assert weights in round_like(folder, path)
    expected = numpy_model.logits(folder, TOKENS)
    # The remaining error comes from the rounding of activations to 8 bits.
    for kernels in kernel_families():
        assert error(logits(nucleo(nuc, kernels=kernels)[0]), expected) < 0.025, kernels
    ours, theirs = nucleo(nuc)[0], on_llama(path)[0]
    assert error(logits(ours), logits(theirs)) < 0.04
    assert ours.traits.parameters == pytest.approx(theirs.traits.parameters, rel=0.001)


@pytest.mark.parametrize("head", [96, 256])
def test_8_bit_kv_keeps_keys_that_have_outliers(tmp_path, head):
    shape = {"head_dim": head, "num_attention_heads": 2, "rope_theta": 1e9}
    folder = write_hf_model(tmp_path / "hf", "qwen2", **shape)
    weights = load_file(folder / "model.safetensors")
    for name in [name for name in weights if name.endswith("k_proj.bias")]:
        weights[name][-1] = 150  # As in Qwen2, on a value that RoPE hardly turns.
    save_file(weights, folder / "model.safetensors")
    library.convert(str(folder), tmp_path / "m.nuc", "Q8_0")
    expected = numpy_model.logits(folder, TOKENS)
    f16, q8_0 = (nucleo(tmp_path / "m.nuc", kv_type=kind)[0] for kind in ("f16", "q8_0"))
    assert q8_0.traits.token_bytes == f16.traits.token_bytes * 34 / 64
    assert error(logits(q8_0), expected) < 0.025


@pytest.mark.parametrize("order", [1, -1])
def test_all_weight_types_mixed_in_one_file(tmp_path, order):
    folder, exact, _ = write_quantized(tmp_path, "llama", "F32")
    path = write_mixed(exact, tmp_path / "mixed.gguf", list(LAYOUTS)[::order])
    library.convert(str(path), tmp_path / "mixed.nuc", None)
    assert round_like(folder, path) == LAYOUTS.keys()
    expected = numpy_model.logits(folder, TOKENS)
    for kernels in kernel_families():
        found = logits(nucleo(tmp_path / "mixed.nuc", kernels=kernels)[0])
        assert error(found, expected) < 0.025, kernels
    assert error(logits(on_llama(path)[0]), expected) < 0.04


def test_yarn_against_llama_cpp(tmp_path, monkeypatch):
    plain, describe = write_quantized(tmp_path / "plain", "qwen2", "Q8_0")[2], Architecture.describe

    def with_yarn(model, writer):
        describe(model, writer)
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(4.0)
        writer.add_rope_scaling_orig_ctx_len(128)

    monkeypatch.setattr(Architecture, "describe", with_yarn)
    _, path, nuc = write_quantized(tmp_path, "qwen2", "Q8_0")
    expected = logits(on_llama(path)[0])
    assert (
        error(logits(nucleo(nuc)[0]), expected)
        < 0.04
        < 0.1
        < error(logits(nucleo(plain)[0]), expected)
    )


def test_the_real_model_is_as_close_to_its_original_as_on_llama_cpp(
    smollm_folder, smollm, smollm_nuc
):
    (ours, tokenizer), (theirs, _) = nucleo(smollm_nuc), on_llama(smollm)
    tokens = tokenizer.encode(DOCUMENT, parse_control=False)[:64]
    expected = numpy_model.logits(smollm_folder, tokens)
    assert error(logits(ours, tokens), expected) < 1.25 * error(logits(theirs, tokens), expected)
    assert "<|im_start|>" in tokenizer.chat_template


def test_conversion_is_reproducible_and_can_start_from_safetensors(tmp_path):
    folder, _, nuc = write_quantized(tmp_path, "llama", "Q4_0")
    library.convert(str(folder), tmp_path / "direct.nuc", "Q4_0")
    assert (tmp_path / "direct.nuc").read_bytes() == nuc.read_bytes()
    assert not list(tmp_path.glob(".*"))
