"""Runs an embedding model or a reranker on llama.cpp."""

import ctypes
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from reame.config.settings import Config
from reame.errors import UserError
from reame.models.gguf_header import read_header
from reame.models.llama_log import first_error
from reame_workers.backends.llama.loading import ENGINE, keep_threads, load_weights
from reame_workers.backends.llama.tokenizer import tokenize

# A text must fit in one batch, and attention's memory grows with the square of the batch's rows.
_LONGEST_DEFAULT_CONTEXT = 2048
_MAX_TEXTS = 64


class LlamaEncoder:
    engine = ENGINE
    max_texts = _MAX_TEXTS

    def __init__(self, path: Path, config: Config, threads: int) -> None:
        model = load_weights(path, config.memory)
        self.reranks = read_header(path).reranks
        trained = llama_cpp.llama_model_n_ctx_train(model)
        self.context_tokens = min(trained, config.model.context_length or _LONGEST_DEFAULT_CONTEXT)
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = self.context_tokens
        params.n_seq_max = min(_MAX_TEXTS, self.context_tokens)
        params.n_threads = params.n_threads_batch = threads
        params.embeddings = params.kv_unified = True
        params.offload_kqv = params.op_offload = False
        if self.reranks:
            params.pooling_type = llama_cpp.LLAMA_POOLING_TYPE_RANK
        context = llama_cpp.llama_init_from_model(model, params)
        if not context:
            raise UserError(f"llama.cpp cannot run this encoder ({first_error()})")
        keep_threads(context, threads)
        vocab, batch = (
            llama_cpp.llama_model_get_vocab(model),
            llama_cpp.llama_batch_ext_init(context),
        )
        assert vocab and batch
        self._context, self._vocab, self._batch = context, vocab, batch
        self._size = 1 if self.reranks else llama_cpp.llama_model_n_embd_out(model)
        self._word_pieces = llama_cpp.llama_vocab_type(vocab) == llama_cpp.LLAMA_VOCAB_TYPE_WPM

    def tokenize(self, text: str) -> list[int]:
        # llama.cpp's own Unicode decomposition keeps only the first part of a letter.
        if self._word_pieces:
            text = unicodedata.normalize("NFD", text)
        return tokenize(self._vocab, text, add_ends=True, parse_control=False)

    def embed(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        llama_cpp.llama_batch_ext_clear(self._batch)
        position = llama_cpp.llama_pos()
        for sequence, tokens in enumerate(texts):
            for position.value, token in enumerate(tokens):
                row = llama_cpp.llama_batch_ext_add_token(self._batch, sequence, token)
                llama_cpp.llama_batch_ext_set_pos(self._batch, row, ctypes.pointer(position))
                llama_cpp.llama_batch_ext_set_output_embd(self._batch, row, True)
        if memory := llama_cpp.llama_get_memory(self._context):  # Decoder-style models have KV.
            llama_cpp.llama_memory_clear(memory, False)
        kind = (
            llama_cpp.LLAMA_PROCESS_TYPE_DECODE if memory else llama_cpp.LLAMA_PROCESS_TYPE_ENCODE
        )
        if status := llama_cpp.llama_process(self._context, kind, self._batch):
            raise RuntimeError(f"llama.cpp failed a batch with status {status}: {first_error()}")
        pooled = (llama_cpp.llama_get_embeddings_seq(self._context, n) for n in range(len(texts)))
        return np.array([np.ctypeslib.as_array(vector, (self._size,)) for vector in pooled])
