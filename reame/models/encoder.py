"""The shape and tokenizer of an embedding model or a reranker, and how a GGUF states them."""

import base64
from pathlib import Path
from typing import Any

import gguf
import msgspec

from reame.errors import UserError
from reame.models.architecture import USE_A_GGUF, read_json
from reame.models.pooling import read_pooling

# How llama.cpp marks the start of a word.
_WORD_START = "\u2581"


class _SentenceSettings(msgspec.Struct):
    max_seq_length: int


class _AddedToken(msgspec.Struct):
    id: int
    content: str


class _Tokenizer(msgspec.Struct):
    model: dict[str, Any]
    added_tokens: list[_AddedToken]
    normalizer: dict[str, Any] | None = None


class Encoder(msgspec.Struct):
    model_type: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float
    hidden_act: str = "gelu"
    position_embedding_type: str = "absolute"
    pad_token_id: int = 0
    architectures: tuple[str, ...] = ()
    id2label: dict[str, str] = {}

    @property
    def reranks(self) -> bool:
        """BERT's own rerankers mark the second text by a token type, which llama.cpp lacks."""
        is_classifier = self.architectures == ("XLMRobertaForSequenceClassification",)
        return is_classifier and len(self.id2label) == 1

    @property
    def first_position(self) -> int:
        """RoBERTa counts positions from just after the padding token's id."""
        return 0 if self.model_type == "bert" else self.pad_token_id + 1

    def describe(self, writer: gguf.GGUFWriter, folder: Path) -> None:
        writer.add_context_length(self.max_position_embeddings)
        writer.add_embedding_length(self.hidden_size)
        writer.add_feed_forward_length(self.intermediate_size)
        writer.add_block_count(self.num_hidden_layers)
        writer.add_head_count(self.num_attention_heads)
        writer.add_layer_norm_eps(self.layer_norm_eps)
        writer.add_token_type_count(self.type_vocab_size)
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.RANK if self.reranks else read_pooling(folder))
        _describe_vocabulary(writer, folder, self.vocab_size)


def read_encoder(folder: Path) -> Encoder:
    """An embedding model's context is the length that it was trained on, not BERT's own."""
    model = read_json(folder / "config.json", Encoder)
    if (model.hidden_act, model.position_embedding_type) != ("gelu", "absolute"):
        raise UserError(f"Reame cannot convert this variant of BERT: {USE_A_GGUF}")
    model.max_position_embeddings -= model.first_position
    if model.reranks:
        return model
    if not (folder / "modules.json").exists():
        raise UserError(
            "this BERT model is neither a sentence-transformers one nor an XLM-RoBERTa reranker: "
            "choose another"
        )
    trained = read_json(folder / "sentence_bert_config.json", _SentenceSettings).max_seq_length
    model.max_position_embeddings = min(model.max_position_embeddings, trained)
    return model


def _describe_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json", _Tokenizer)
    special = {token.content: token.id for token in tokenizer.added_tokens}
    match tokenizer.model, tokenizer.normalizer:
        case (
            {"type": "WordPiece", "vocab": dict(ids)},
            {"type": "BertNormalizer", "lowercase": True},
        ) if special.keys() >= {"[CLS]", "[SEP]", "[UNK]"}:
            texts = [
                text if text in special else text[2:] if text[:2] == "##" else _WORD_START + text
                for text in sorted(ids, key=ids.__getitem__)
            ]
            first, last, unknown = special["[CLS]"], special["[SEP]"], special["[UNK]"]
            writer.add_tokenizer_model("bert")
            writer.add_sep_token_id(last)
        case (
            {"type": "Unigram", "vocab": list(scored), "unk_id": int(unknown)},
            {"precompiled_charsmap": str(character_map)}
            # The second step joins runs of spaces, which llama.cpp is told to do below.
            | {
                "normalizers": [
                    {"precompiled_charsmap": str(character_map)},
                    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
                ]
            },
        ) if special.keys() >= {"<s>", "</s>"}:
            texts = [text for text, _ in scored]
            first, last = special["<s>"], special["</s>"]
            writer.add_tokenizer_model("t5")
            writer.add_token_scores([float(s) for _, s in scored] + [0.0] * (size - len(scored)))
            writer.add_precompiled_charsmap(base64.b64decode(character_map))
            writer.add_add_space_prefix(True)
            writer.add_remove_extra_whitespaces(True)
        case _:
            raise UserError(f"Reame cannot convert the tokenizer of this model: {USE_A_GGUF}")
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in texts]
    kinds[unknown] = gguf.TokenType.UNKNOWN
    padding = range(len(texts), size)
    writer.add_token_list([*texts, *(f"[PAD{index}]" for index in padding)])
    writer.add_token_types([*kinds, *(gguf.TokenType.UNUSED for _ in padding)])
    writer.add_bos_token_id(first)
    writer.add_eos_token_id(last)
    writer.add_unk_token_id(unknown)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
