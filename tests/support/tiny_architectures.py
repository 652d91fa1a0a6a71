"""Each architecture's settings and tensors, as llama.cpp's converter writes them, but tiny."""

from typing import NamedTuple

WIDTH, HEADS, HEAD, HIDDEN = 64, 2, 32, 96


class Tiny(NamedTuple):
    # Its own settings, and the shapes of each layer's tensors.
    settings: dict
    layers: list
    # The tensors outside the layers, where they differ from Llama's. None removes one.
    others: dict | None = None


def weights(**shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _experts(count, hidden=HIDDEN):
    return weights(
        ffn_gate_inp=[count, WIDTH],
        ffn_gate_exps=[count, hidden, WIDTH],
        ffn_up_exps=[count, hidden, WIDTH],
        ffn_down_exps=[count, WIDTH, hidden],
    )


_SQUARE = [WIDTH, WIDTH]
_ATTENTION = weights(
    attn_norm=[WIDTH], attn_q=_SQUARE, attn_k=_SQUARE, attn_v=_SQUARE, attn_output=_SQUARE
)
_QKV_BIASES = {f"attn_{name}.bias": [WIDTH] for name in "qkv"}
_HEAD_NORMS = weights(attn_q_norm=[HEAD], attn_k_norm=[HEAD])
_MLP = weights(ffn_gate=[HIDDEN, WIDTH], ffn_up=[HIDDEN, WIDTH], ffn_down=[WIDTH, HIDDEN])
_FFN_NORM = weights(ffn_norm=[WIDTH])
_POST_NORM = weights(post_attention_norm=[WIDTH])
_MAMBA = weights(
    attn_norm=[WIDTH],
    ssm_in=[256, WIDTH],
    ssm_conv1d=[128, 4],
    ssm_x=[36, 128],
    ssm_dt=[128, 4],
    ssm_out=[WIDTH, 128],
) | {"ssm_conv1d.bias": [128], "ssm_dt.bias": [128], "ssm_a": [128, 16], "ssm_d": [128]}
_DELTA_NET = weights(
    attn_norm=[WIDTH],
    attn_qkv=[3 * WIDTH, WIDTH],
    attn_gate=_SQUARE,
    ssm_conv1d=[3 * WIDTH, 4],
    ssm_beta=[HEADS, WIDTH],
    ssm_alpha=[HEADS, WIDTH],
    ssm_norm=[HEAD],
    ssm_out=_SQUARE,
) | {"ssm_dt.bias": [HEADS], "ssm_a": [HEADS]}

_LLAMA = _ATTENTION | _FFN_NORM | _MLP
_GROUPED = weights(attn_k=[HEAD, WIDTH], attn_v=[HEAD, WIDTH])
_TIED = {"output.weight": None}
_GRANITE = {
    "attention.head_count_kv": 1,
    "attention.scale": 0.3,
    "embedding_scale": 12.0,
    "residual_scale": 0.22,
    "logit_scale": 6.0,
    "rope.dimension_count": HEAD,
    "vocab_size": 291,
}
_PHI = weights(
    attn_norm=[WIDTH],
    attn_qkv=[WIDTH + 2 * HEAD, WIDTH],
    attn_output=_SQUARE,
    ffn_norm=[WIDTH],
    ffn_up=[2 * HIDDEN, WIDTH],
    ffn_down=[WIDTH, HIDDEN],
)
_CONVOLUTION = weights(attn_norm=[WIDTH]) | {
    "shortconv.in_proj.weight": [3 * WIDTH, WIDTH],
    "shortconv.conv.weight": [WIDTH, 3],
    "shortconv.out_proj.weight": _SQUARE,
}
_LFM2 = [_CONVOLUTION, _ATTENTION | _GROUPED | _HEAD_NORMS, _CONVOLUTION]

ARCHITECTURES = {
    "llama": Tiny({}, [_LLAMA] * 2),
    "qwen2": Tiny({}, [_LLAMA | _QKV_BIASES] * 2),
    "qwen3": Tiny({}, [_LLAMA | _HEAD_NORMS] * 2),
    "olmoe": Tiny(
        {"expert_count": 4, "expert_used_count": 2},
        [_ATTENTION | _FFN_NORM | weights(attn_q_norm=[WIDTH], attn_k_norm=[WIDTH]) | _experts(4)]
        * 2,
    ),
    "qwen3moe": Tiny(
        {"expert_count": 40, "expert_used_count": 8, "expert_feed_forward_length": 32},
        [_ATTENTION | _HEAD_NORMS | _FFN_NORM | _experts(40, hidden=32)] * 2,
    ),
    "granite": Tiny(_GRANITE, [_LLAMA | _GROUPED] * 2, _TIED),
    "granitemoe": Tiny(
        _GRANITE | {"expert_count": 5, "expert_used_count": 3, "embedding_scale": 1.5},
        [_ATTENTION | _GROUPED | _FFN_NORM | _experts(5)] * 2,
        _TIED,
    ),
    "smollm3": Tiny({"attention.rope_pattern": [True, True, True, False]}, [_LLAMA] * 4, _TIED),
    "gemma3": Tiny(
        {
            "attention.sliding_window": 16,
            "rope.freq_base": 1e6,
            "rope.scaling.type": "linear",
            "rope.scaling.factor": 8.0,
        },
        [_LLAMA | _HEAD_NORMS | _POST_NORM | weights(post_ffw_norm=[WIDTH])] * 6,
    ),
    "phi3": Tiny(
        {
            "attention.head_count_kv": 1,
            "attention.sliding_window": 262144,
            "rope.dimension_count": 24,
            "rope.scaling.original_context_length": 256,
            "rope.scaling.attn_factor": 1.19,
        },
        [_PHI] * 2,
        weights(rope_factors_long=[12], rope_factors_short=[12]),
    ),
    "lfm2": Tiny(
        {"attention.head_count_kv": [0, 1, 0], "shortconv.l_cache": 3},
        [mixer | _FFN_NORM | _MLP for mixer in _LFM2],
        _TIED | weights(output_norm=None, token_embd_norm=[WIDTH]),
    ),
    "mamba": Tiny(
        {
            "ssm.conv_kernel": 4,
            "ssm.inner_size": 128,
            "ssm.state_size": 16,
            "ssm.time_step_rank": 4,
        },
        [_MAMBA] * 2,
    ),
    "qwen35": Tiny(
        {
            "ssm.conv_kernel": 4,
            "ssm.inner_size": WIDTH,
            "ssm.state_size": HEAD,
            "ssm.time_step_rank": HEADS,
            "ssm.group_count": HEADS,
            "full_attention_interval": 2,
            "rope.dimension_sections": [6, 5, 5, 0],
        },
        [
            _DELTA_NET | _POST_NORM | _MLP,
            _ATTENTION | weights(attn_q=[2 * WIDTH, WIDTH]) | _HEAD_NORMS | _POST_NORM | _MLP,
        ],
    ),
}
