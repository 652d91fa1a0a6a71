"""Language models that were trained to embed, laid out as Qwen3-Embedding is."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from reame.errors import UserError
from reame.models import library
from reame.models.gguf_header import read_header
from reame_workers.backends.choice import load_encoder
from tests.support import numpy_model
from tests.support.other_programs import write
from tests.support.rig import configured
from tests.support.tiny_models import write_hf_model

# The tokenizer appends this one, and not the one that its settings call the end.
APPENDED, APPENDED_ID = "<|im_start|>", 257


def write_embedder(folder, pooling, modules=("Transformer", "Pooling", "Normalize"), **settings):
    write_hf_model(folder, "qwen3", tie_word_embeddings=True, **settings)
    weights = load_file(folder / "model.safetensors")
    renamed = {name.removeprefix("model."): values for name, values in weights.items()}
    save_file(renamed, folder / "model.safetensors")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    single = [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": APPENDED}}]
    steps = [{"type": "ByteLevel"}, {"type": "TemplateProcessing", "single": single}]
    for name, content in {
        "tokenizer.json": tokenizer | {"post_processor": {"type": "Sequence", "processors": steps}},
        "modules.json": [{"type": f"sentence_transformers.models.{each}"} for each in modules],
        "1_Pooling/config.json": pooling,
    }.items():
        write(folder / name, json.dumps(content).encode())
    return folder


@pytest.mark.parametrize(
    "pooling",
    [
        {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False},
        {"pooling_mode": "lasttoken"},
    ],
)
def test_the_embedding_is_the_originals_at_the_appended_token(tmp_path, pooling):
    folder, model = write_embedder(tmp_path / "source", pooling), tmp_path / "model.gguf"
    library.convert(str(folder), model, None)
    assert read_header(model).embeds
    encoder, _ = load_encoder(model, configured(), 1)
    texts = [encoder.tokenize(text) for text in ("the path", "another, longer thought")]
    assert [tokens[-1] for tokens in texts] == [APPENDED_ID] * 2
    for tokens, vector in zip(texts, encoder.embed(texts), strict=True):
        original = numpy_model.hidden_states(folder, tokens)[-1]
        assert vector @ original / np.linalg.norm(vector) / np.linalg.norm(original) > 0.999


@pytest.mark.parametrize(
    "changes",
    [
        {"pooling": {"pooling_mode_mean_tokens": True}},
        {"pooling": {"pooling_mode_lasttoken": True, "pooling_mode_max_tokens": True}},
        {"modules": ("Transformer", "Pooling", "Dense")},
        {"is_causal": False},
    ],
)
def test_an_embedding_that_would_come_out_wrong_is_refused(tmp_path, changes):
    folder = write_embedder(
        tmp_path / "source", **{"pooling": {"pooling_mode": "lasttoken"}} | changes
    )
    with pytest.raises(UserError, match="publishes it as a GGUF"):
        library.convert(str(folder), tmp_path / "model.gguf", None)
