"""Runs an embedding model or a reranker on llama.cpp."""

import ctypes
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
from reame_workers.backends.llama.tokenizer import EncoderTokenizer
from reame_workers.backends.sizing import encoder_context

_MAX_TEXTS = 64
# llama.cpp computes attention between all the rows of a batch, so larger batches are slower.
_EFFICIENT_ROWS = 128


class LlamaEncoder:
    engine = ENGINE
    max_texts = _MAX_TEXTS

    def __init__(self, path: Path, config: Config, threads: int) -> None:
        model = load_weights(path, config.memory)
        self.reranks = read_header(path).reranks
        trained = llama_cpp.llama_model_n_ctx_train(model)
        self.context_tokens = encoder_context(trained, config)
        self.batch_tokens = min(_EFFICIENT_ROWS, self.context_tokens)
        params = llama_cpp.llama_context_default_params()
        # llama.cpp aborts unless the batch's size is a multiple of the number of sequences.
        rows = self.context_tokens + -self.context_tokens % _MAX_TEXTS
        params.n_ctx = params.n_batch = params.n_ubatch = rows
        params.n_seq_max = _MAX_TEXTS
        params.n_threads = params.n_threads_batch = threads
        params.embeddings = params.kv_unified = True
        params.offload_kqv = params.op_offload = False
        if self.reranks:
            params.pooling_type = llama_cpp.LLAMA_POOLING_TYPE_RANK
        context = llama_cpp.llama_init_from_model(model, params)
        if not context:
            raise UserError(f"llama.cpp cannot run this encoder ({first_error()})")
        keep_threads(context, threads)
        batch = llama_cpp.llama_batch_ext_init(context)
        assert batch
        self._context, self._batch, self._tokenizer = context, batch, EncoderTokenizer(model)
        self._size = 1 if self.reranks else llama_cpp.llama_model_n_embd_out(model)

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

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
