"""The converter, against the original model."""

import json
import tracemalloc

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

from reame.errors import UserError
from reame.models import conversion, importance, library
from reame.models.catalog import Entry
from reame.models.gguf_file import content_digest
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.protocol import Span
from tests.support import numpy_model
from tests.support.rig import configured
from tests.support.tiny_models import write_hf_model

PROMPT = "<|im_start|>user\nWhat is the capital of Italy?<|im_end|>\n<|im_start|>assistant\nIt is"
# The five likeliest tokens after PROMPT and their logits, from transformers in float32.
TRANSFORMERS = {260: 15.9421, 7158: 13.7259, 253: 13.6537, 441: 13.5544, 3807: 13.1908}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}


def loaded(path):
    return load_llama(path, configured(memory={"kv_mb": 16}), 2)


def logits_of(backend, tokens):
    return backend.run([Span(0, tokens, range(len(tokens)))])


def converted(folder, quant="F32"):
    library.convert(str(folder), folder / "model.gguf", quant)
    return folder / "model.gguf"


@pytest.mark.parametrize(
    "text",
    [
        PROMPT,
        "Prices: €1,234.50 or 2024-12-25, it's  3x\tcheaper!\r\n\r\n",
        "Perché no? 日本語のテキスト 👩‍👩‍👧 ß",
        "def f(x):\n        return x**2   # 10   20\n\n\n",
    ],
)
def test_token_ids_are_the_originals(smollm_folder, smollm, text):
    original = Tokenizer.from_file(str(smollm_folder / "tokenizer.json")).compile()
    tokenizer = loaded(smollm)[1]
    assert tokenizer.encode(text, parse_control=True) == original.encode(text).ids
    assert tokenizer.leading_token is None


def test_logits_are_the_originals(smollm_folder, smollm, tmp_path):
    library.convert(str(smollm_folder), tmp_path / "exact.gguf", "F32")
    backend, tokenizer = loaded(tmp_path / "exact.gguf")
    tokens = tokenizer.encode(PROMPT, parse_control=True)
    original = numpy_model.logits(smollm_folder, tokens)
    assert original[-1, list(TRANSFORMERS)] == pytest.approx(list(TRANSFORMERS.values()), abs=0.002)
    # What is left is the rounding of K and V to f16.
    errors = np.abs(logits_of(backend, tokens) - original)
    assert errors.mean() < 0.08 and errors.max() < 0.6
    quantized = logits_of(loaded(smollm)[0], tokens)
    assert np.corrcoef(quantized[-1], original[-1])[0, 1] > 0.995
    assert quantized[-1].argmax() == original[-1].argmax()


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("llama", {"tie_word_embeddings": True, "rope_scaling": LLAMA3_ROPE}),
        ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("smollm3", {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]}),
        ("granite", GRANITE),
        ("granitemoe", GRANITE | {"num_local_experts": 4, "num_experts_per_tok": 2}),
    ],
)
def test_each_family_converts_to_the_same_logits(tmp_path, family, settings):
    folder = write_hf_model(tmp_path / "model", family, **settings)
    backend, tokenizer = loaded(converted(folder))
    tokens = tokenizer.encode(
        "the thing that they thought of, all through the night", parse_control=True
    )
    assert np.abs(logits_of(backend, tokens) - numpy_model.logits(folder, tokens)).max() < 0.01


def test_conversion_is_reproducible_and_holds_one_tensor_at_a_time(smollm_folder, smollm, tmp_path):
    tracemalloc.start()
    library.convert(str(smollm_folder), tmp_path / "again.gguf", "Q8_0")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert content_digest(tmp_path / "again.gguf") == content_digest(smollm)
    assert peak_bytes < (smollm_folder / "model.safetensors").stat().st_size / 2


def test_a_catalog_entry_guides_the_quantizing(tmp_path, monkeypatch):
    folder = write_hf_model(tmp_path / "model", "llama", width=256)
    entry = Entry("tiny", "", "Q4_0", 0, 0, "", sensitive_tensors=(r"\.attn_v\.",))
    name, much_used = "blk.0.ffn_up.weight", slice(0, None, 32)
    squares = np.ones(256, np.float32)
    squares[much_used] = 1000
    monkeypatch.setattr(importance, "_path", lambda model: tmp_path / f"{model}.npz")
    importance.save_importance("tiny", {name: squares})

    def tensors(quant, entry):
        conversion.write_gguf(folder, path := tmp_path / "model.gguf", quant, entry)
        return {each.name: each for each in gguf.GGUFReader(path).tensors}

    def error(quantized):
        weights = gguf.dequantize(quantized[name].data, quantized[name].tensor_type)
        return np.abs(weights - original[name].data)[:, much_used].mean()

    original, plain, informed = tensors("F32", None), tensors("Q4_0", None), tensors("Q4_0", entry)
    assert error(informed) < error(plain) / 2
    assert informed["blk.1.attn_v.weight"].tensor_type.name == "Q5_K"
    assert informed["blk.1.attn_k.weight"].tensor_type.name == "Q4_0"
    assert tensors("Q8_0", entry)["blk.1.attn_v.weight"].tensor_type.name == "Q8_0"


def test_the_default_model_has_an_importance_for_each_of_its_matrices():
    stored = importance.load_importance("smollm2-1.7b")
    assert {"token_embd.weight", "blk.0.attn_q.weight", "blk.23.ffn_down.weight"} < set(stored)
    assert len(stored["blk.7.ffn_down.weight"]) == 8192
    assert all(values.dtype == np.float32 and values.min() > 0 for values in stored.values())


def test_an_interrupted_conversion_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupted(_source, output, *_):
        output.write_bytes(b"GGUF, half of it")
        raise KeyboardInterrupt

    folder, output = write_hf_model(tmp_path / "model", "llama"), tmp_path / "out" / "model.gguf"
    output.parent.mkdir()
    output.write_bytes(b"old")
    monkeypatch.setattr(conversion, "quantize", interrupted)
    with pytest.raises(KeyboardInterrupt):
        library.convert(str(folder), output, "Q8_0")
    assert list(output.parent.iterdir()) == [output] and output.read_bytes() == b"old"


def edit_json(path, change):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("config.json", {"model_type": "gpt2"}, "not gpt2"),
        ("config.json", {"rope_scaling": {"rope_type": "yarn"}}, "yarn RoPE"),
        ("config.json", {"no_rope_layers": [0, 1]}, "without RoPE"),
        ("config.json", {"hidden_size": "wide"}, "hidden_size"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "tokenizer"),
        ("model.safetensors", None, "truncated"),
    ],
)
def test_what_would_convert_wrongly_is_refused(tmp_path, file, change, words):
    path = write_hf_model(tmp_path / "model", "llama") / file
    if change:
        edit_json(path, change)
    else:
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=words):
        converted(path.parent)
