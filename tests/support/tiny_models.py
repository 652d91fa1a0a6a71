"""Models with random weights, small enough to write in a moment."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

from tests.support.tiny_architectures import ARCHITECTURES, HEAD, HEADS, HIDDEN, WIDTH, weights

LAYERS = 2
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _random(random, shape):
    scale = 0.2 if len(shape) == 1 else shape[-1] ** -0.5
    return (random.normal(size=shape) * scale + (len(shape) == 1)).astype(np.float32)


def write_hf_model(folder, family, width=WIDTH, **settings):
    """A folder as transformers saves it."""
    folder.mkdir(parents=True)
    # GPT-2's spelling of the 256 bytes, in no order that matters here.
    alphabet = [chr(c) for c in (*range(33, 127), *range(161, 173), *range(174, 324))]
    specials = [
        {"id": 257 + n, "content": f"<|im_{t}|>", "special": True}
        for n, t in enumerate(["start", "end"])
    ]
    tokenizer = {
        "model": {
            "vocab": {text: n for n, text in enumerate([*alphabet, "th"])},
            "merges": [["t", "h"]],
        },
        "added_tokens": specials,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"eos_token": "<|im_end|>", "chat_template": CHATML})
    )
    config = {
        "model_type": family,
        "vocab_size": 272,
        "hidden_size": width,
        "intermediate_size": HIDDEN if width == WIDTH else 2 * width,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": width // HEAD,
        "num_key_value_heads": 1,
        "head_dim": HEAD,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        **settings,
    }
    (folder / "config.json").write_text(json.dumps(config))
    head, hidden = config["head_dim"], config["intermediate_size"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layer = {
        "input_layernorm.weight": [width],
        "post_attention_layernorm.weight": [width],
        "self_attn.o_proj.weight": [width, queries],
    }
    if experts := config.get("num_local_experts"):
        layer["block_sparse_moe.router.layer.weight"] = [experts, width]
        layer["block_sparse_moe.input_linear.weight"] = [experts, 2 * hidden, width]
        layer["block_sparse_moe.output_linear.weight"] = [experts, width, hidden]
    else:
        layer["mlp.gate_proj.weight"] = layer["mlp.up_proj.weight"] = [hidden, width]
        layer["mlp.down_proj.weight"] = [width, hidden]
    for name, rows in (("q", queries), ("k", keys), ("v", keys)):
        layer[f"self_attn.{name}_proj.weight"] = [rows, width]
        if family == "qwen2":
            layer[f"self_attn.{name}_proj.bias"] = [rows]
        if family == "qwen3" and name != "v":
            layer[f"self_attn.{name}_norm.weight"] = [head]
    layers = range(config["num_hidden_layers"])
    shapes = {f"model.layers.{n}.{name}": s for n in layers for name, s in layer.items()}
    shapes |= {
        "model.embed_tokens.weight": [config["vocab_size"], width],
        "model.norm.weight": [width],
    }
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = [config["vocab_size"], width]
    random = np.random.default_rng(0)
    save_file(
        {name: _random(random, s) for name, s in shapes.items()}, folder / "model.safetensors"
    )
    return folder


def write_gguf_model(path, architecture, template=CHATML, settings=None, tensors=None):
    """With a SentencePiece vocabulary that adds BOS, unlike SmolLM2's.

    `settings` and `tensors` change the architecture's own, and None in them removes one.
    """
    own_settings, layers, others = ARCHITECTURES[architecture]
    writer = gguf.GGUFWriter(path, architecture)
    common = {
        "context_length": 2048,
        "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN,
        "block_count": len(layers),
        "attention.head_count": 0 if architecture == "mamba" else HEADS,
    }
    add = {
        list: writer.add_array,
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
    }
    for key, value in (common | own_settings | (settings or {})).items():
        if value is not None:
            add[type(value)](f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    kinds = gguf.TokenType
    vocabulary = [("<unk>", kinds.UNKNOWN)]
    vocabulary += [(text, kinds.CONTROL) for text in ("<s>", "</s>", "<|im_start|>", "<|im_end|>")]
    vocabulary += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    vocabulary += [
        (text, kinds.NORMAL) for text in [*"▁abcdefghijklmnopqrstuvwxyz", "▁a", "▁t", "he"]
    ]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in vocabulary])
    writer.add_token_types([kind for _, kind in vocabulary])
    writer.add_token_scores([0.0] * len(vocabulary))
    if template:
        writer.add_chat_template(template)
    shapes = weights(
        token_embd=[len(vocabulary), WIDTH], output=[len(vocabulary), WIDTH], output_norm=[WIDTH]
    )
    shapes |= {f"blk.{n}.{name}": s for n, layer in enumerate(layers) for name, s in layer.items()}
    random = np.random.default_rng(1)
    for name, shape in (shapes | (others or {}) | (tensors or {})).items():
        if shape is None:
            continue
        values = _random(random, shape)
        writer.add_tensor(name, -np.abs(values) / 50 if name.endswith("ssm_a") else values)
    return _finish(writer, path)


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_gguf_encoder(path, pooling="MEAN", heads=4):
    """A BERT in F32 with a WordPiece vocabulary. K types need its width of 256."""
    width, hidden, context = 256, 512, 300
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(LAYERS)
    writer.add_head_count(heads)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType[pooling])
    writer.add_token_type_count(2)
    vocabulary = ["[UNK]", "[CLS]", "[SEP]"]
    vocabulary += [start + letter for letter in "abcdefghijklmnopqrstuvwxyz" for start in ("▁", "")]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(vocabulary)
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_sep_token_id(2)
    layer = {f"attn_{name}": [width, width] for name in ("q", "k", "v", "output")}
    layer |= {"ffn_up": [hidden, width], "ffn_down": [width, hidden]}
    layer |= {"attn_output_norm": [width], "layer_output_norm": [width]}
    stems = {f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    stems["token_embd_norm"] = [width]
    tables = {"token_embd": len(vocabulary), "position_embd": context, "token_types": 2}
    shapes = weights(**stems, **{name: [rows, width] for name, rows in tables.items()})
    random = np.random.default_rng(2)
    for name, shape in shapes.items():
        writer.add_tensor(name, _random(random, shape))
    for stem, shape in stems.items():
        writer.add_tensor(f"{stem}.bias", _random(random, shape[:1]) - 1)
    return _finish(writer, path)
