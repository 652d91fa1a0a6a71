"""The llama family's and BERT's forward passes in plain NumPy, straight from Hugging Face's files.

It shares no code with the converter or the backend, so it can judge them.
"""

import functools
import json
import math

import numpy as np
import safetensors
import tokenizers


def _load(folder):
    weights = {}
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        if tensor["dtype"] == "BF16":
            values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(
                np.float32
            )
        elif tensor["dtype"] == "F32":
            values = np.frombuffer(tensor["data"], np.float32)
        else:
            continue
        weights[name.removeprefix("model.")] = values.reshape(tensor["shape"])
    return weights


def _frequencies(config, head):
    frequencies = config["rope_theta"] ** -(np.arange(0, head, 2) / head)
    scaling = config.get("rope_scaling") or {}
    slowed = frequencies / scaling.get("factor", 1)
    if scaling.get("rope_type") != "llama3":
        return slowed
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    cycles = scaling["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    blend = np.clip((cycles - low) / (high - low), 0, 1)
    return (1 - blend) * slowed + blend * frequencies


def _silu(x):
    return x / (1 + np.exp(-x))


def _granite_experts(rows, w, name, used):
    out = np.zeros_like(rows)
    for row, x in enumerate(rows):
        scores = w[f"{name}.router.layer.weight"] @ x
        chosen = np.argsort(-scores)[:used]
        odds = np.exp(scores[chosen] - scores.max())
        for expert, weight in zip(chosen, odds / odds.sum(), strict=True):
            gate, up = np.split(w[f"{name}.input_linear.weight"][expert] @ x, 2)
            out[row] += weight * (w[f"{name}.output_linear.weight"][expert] @ (_silu(gate) * up))
    return out


def logits(folder, tokens):
    """A row for each token."""
    w = _load(folder)
    return hidden_states(folder, tokens) @ w.get("lm_head.weight", w["embed_tokens.weight"]).T


def hidden_states(folder, tokens):
    config, w = json.loads((folder / "config.json").read_text()), _load(folder)
    heads, count = config["num_attention_heads"], len(tokens)
    head = config.get("head_dim") or config["hidden_size"] // heads
    angles = (np.arange(count)[:, None, None] * _frequencies(config, head)).astype(np.float32)

    def norm(x, name):
        if f"{name}.weight" not in w:
            return x
        return (
            x
            / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
            * w[f"{name}.weight"]
        )

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def rotate(x):
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate(
            [a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1
        )

    def feed_forward(h, layer):
        if "num_local_experts" in config:
            return _granite_experts(
                h, w, f"{layer}.block_sparse_moe", config["num_experts_per_tok"]
            )
        gate, up = (linear(h, f"{layer}.mlp.{p}_proj") for p in ("gate", "up"))
        return linear(_silu(gate) * up, f"{layer}.mlp.down_proj")

    residual_scale = config.get("residual_multiplier", 1)
    x = w["embed_tokens.weight"][tokens] * config.get("embedding_multiplier", 1)
    for n in range(config["num_hidden_layers"]):
        layer = f"layers.{n}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            norm(
                linear(h, f"{layer}.self_attn.{p}_proj").reshape(count, -1, head),
                f"{layer}.self_attn.{p}_norm",
            )
            for p in "qkv"
        )
        if "no_rope_layers" not in config or config["no_rope_layers"][n]:
            q, k = rotate(q), rotate(k)
        k, v = (np.repeat(each, heads // each.shape[1], axis=1) for each in (k, v))
        scores = np.einsum("ihd,jhd->hij", q, k) * config.get("attention_multiplier", head**-0.5)
        scores = np.where(np.tri(count, dtype=bool), scores, -np.inf)
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = np.einsum("hij,jhd->ihd", attention / attention.sum(-1, keepdims=True), v)
        x = x + residual_scale * linear(mixed.reshape(count, -1), f"{layer}.self_attn.o_proj")
        x = x + residual_scale * feed_forward(norm(x, f"{layer}.post_attention_layernorm"), layer)
    return norm(x, "norm") / config.get("logits_scaling", 1)


def embeddings(folder, texts):
    """What sentence-transformers computes for a BERT model with mean pooling, at unit length."""
    w = _load(folder)
    means = np.array([_encoded(folder, w, text, first_position=0).mean(0) for text in texts])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def relevances(folder, query, documents):
    """The logits of transformers' XLMRobertaForSequenceClassification."""
    w = {name.removeprefix("roberta."): values for name, values in _load(folder).items()}
    firsts = np.array([_encoded(folder, w, (query, d), first_position=2)[0] for d in documents])
    hidden = np.tanh(firsts @ w["classifier.dense.weight"].T + w["classifier.dense.bias"])
    return hidden @ w["classifier.out_proj.weight"][0] + w["classifier.out_proj.bias"]


def _encoded(folder, w, text, first_position):
    config = json.loads((folder / "config.json").read_text())
    tokens, epsilon = _tokenizer(folder)(text), config["layer_norm_eps"]

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    x = w["embeddings.word_embeddings.weight"][tokens]
    x = x + w["embeddings.position_embeddings.weight"][first_position:][: len(tokens)]
    x = norm(x + w["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{p}").reshape(
                len(x), config["num_attention_heads"], -1
            )
            for p in ("query", "key", "value")
        )
        scores = np.einsum("ihd,jhd->hij", q, k) / q.shape[-1] ** 0.5
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v)
        mixed = linear(mixed.reshape(x.shape), f"{layer}.attention.output.dense")
        x = norm(x + mixed, f"{layer}.attention.output")
        h = linear(x, f"{layer}.intermediate.dense")
        h = h * (1 + np.vectorize(math.erf)(h / 2**0.5).astype(np.float32)) / 2
        x = norm(x + linear(h, f"{layer}.output.dense"), f"{layer}.output")
    return x


@functools.lru_cache(1)
def _tokenizer(folder):
    settings = json.loads((folder / "tokenizer.json").read_text())
    source = json.dumps(settings | {"padding": None, "truncation": None})
    tokenizer = tokenizers.Tokenizer.from_str(source).compile()
    return lambda text: list(tokenizer.encode(text).ids)
