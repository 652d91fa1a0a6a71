"""Each architecture against llama.cpp, and the variants that nucleo must refuse."""

import numpy as np
import pytest

from reame.models.nuc.architectures import ARCHITECTURES
from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame.models.nuc.source import GgufSource
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.protocol import Span
from tests.support.quantized_models import nucleo, write_tiny_nuc
from tests.support.rig import configured
from tests.support.tiny_models import write_gguf_model

TOKENS = [n * 37 % 270 for n in range(60)]


def logits(backend):
    return backend.run([Span(0, TOKENS, range(len(TOKENS)))]).copy()


def on_llama(path):
    return logits(load_llama(path, configured(memory={"kv_mb": 8}), 1)[0])


def error(backend, expected):
    """Rounding decides a near tie between experts, so a mixture's worst rows are left out."""
    squares = np.square(logits(backend) - expected).sum(axis=1)
    if backend.traits.experts:
        squares = np.sort(squares)[: len(squares) * 9 // 10]
    return np.sqrt(squares.mean() / np.square(expected).sum(axis=1).mean())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_against_llama_cpp(tmp_path, architecture):
    path, nuc = write_tiny_nuc(tmp_path, architecture)
    expected = on_llama(path)
    for kv_type in ("f16", "q8_0"):
        assert error(nucleo(nuc, 1, kv_type=kv_type)[0], expected) < 0.04, kv_type


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("gemma3", {"attention.sliding_window": None}),
        ("gemma3", {"attention.sliding_window": 33, "attention.sliding_window_pattern": 2}),
        ("gemma3", {"attention.sliding_window_pattern": [False, True] * 3}),
        ("gemma3", {"rope.freq_base_swa": 50.0}),
        ("granite", {"rope.scaling.finetuned": False, "attention.head_count_kv": [1, 1]}),
        ("granite", {"attention.scale": None, "expert_count": 0, "ssm.state_size": 128}),
    ],
)
def test_a_setting_changes_the_logits_as_it_does_on_llama_cpp(tmp_path, architecture, settings):
    (tmp_path / "plain").mkdir()
    _, plain = write_tiny_nuc(tmp_path / "plain", architecture)
    path, nuc = write_tiny_nuc(tmp_path, architecture, settings=settings)
    expected = on_llama(path)
    found, unchanged = (error(nucleo(each, 1)[0], expected) for each in (nuc, plain))
    assert found < 0.04 and unchanged > 4 * found


def test_a_short_context_takes_long_ropes_short_factors_and_other_cache_keys(tmp_path):
    _, nuc = write_tiny_nuc(tmp_path, "phi3")
    (tmp_path / "short").mkdir()
    always_short = {"rope.scaling.original_context_length": 1 << 20}
    expected = on_llama(write_tiny_nuc(tmp_path / "short", "phi3", settings=always_short)[0])
    (short, _), (long, _) = nucleo(nuc, 1, context=256), nucleo(nuc, 1, context=257)
    assert error(short, expected) < 0.04 < 0.1 < error(long, expected)
    assert short.traits.engine != long.traits.engine


@pytest.mark.parametrize(
    ("architecture", "settings", "tensors", "reason"),
    [
        ("gemma3", {"final_logit_softcapping": 30.0}, {}, "final_logit_softcapping"),
        ("gemma3", {"rope.scaling.type": "yarn"}, {}, "YaRN and a sliding window"),
        ("gemma3", {"attention.sliding_window_pattern": [True]}, {}, "each layer"),
        ("granitemoe", {}, {"blk.0.ffn_up_shexp.weight": [96, 64]}, "ffn_up_shexp"),
        ("lfm2", {"attention.sliding_window": 8}, {}, "sliding_window"),
        ("lfm2", {"attention.causal": False}, {}, "not causal"),
        ("llama", {"expert_count": 4, "expert_used_count": 2}, {}, "expert_count"),
        ("llama", {"attention.scale": 0.05}, {}, "attention.scale"),
        ("llama", {"rope.dimension_count": 16}, {}, "part of a head"),
        ("llama", {"feed_forward_length": [96, 128]}, {}, "feed_forward_length"),
        ("olmoe", {"expert_used_count": 5}, {}, "more experts"),
        ("qwen2", {"rope.scaling.yarn_beta_fast": 8.0}, {}, "yarn_beta_fast"),
        ("qwen3moe", {"expert_group_count": 2}, {}, "expert_group_count"),
        ("phi3", {}, {"rope_factors_short.weight": None}, "rope_factors_short"),
        ("phi3", {}, {"blk.0.attn_qkv.weight": [96, 64]}, "attn_qkv"),
    ],
)
def test_a_variant_that_nucleo_lacks_is_refused_with_the_reason(
    tmp_path, architecture, settings, tensors, reason
):
    path = write_gguf_model(tmp_path / "m.gguf", architecture, settings=settings, tensors=tensors)
    with pytest.raises(UnsupportedModelError, match=reason):
        GgufSource(path)
