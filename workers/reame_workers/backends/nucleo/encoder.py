"""The Encoder protocol on nucleo's C core. Python looks up the embeddings and pools the output."""

import itertools
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reame.config.settings import Config
from reame.errors import UserError
from reame.models.nuc.encoder import LAYER_NORMS, EncoderSource
from reame.models.nuc.encoder_layers import prepared_layers
from reame.models.nuc.encoder_rounding import TiledMatrix
from reame.models.nuc.weight_types import BOUNDED_CODE
from reame_workers.backends.llama.tokenizer import EncoderTokenizer, load_vocabulary
from reame_workers.backends.nucleo import binding
from reame_workers.backends.nucleo.loading import chosen_kernels, lock_in_memory
from reame_workers.backends.sizing import encoder_context

# Increase this whenever a change gives a text another vector. Stored embeddings then expire.
# tests/nucleo/golden.json has the C core's expected hashes for each version.
ENCODER_VERSION = 2
_CACHE_LINE_BYTES = 64


class NucleoEncoder:
    max_texts = 64
    # Larger batches are no faster, and another job waits for the batch that is running.
    batch_tokens = 256

    def __init__(self, path: Path, config: Config, threads: int) -> None:
        """Raises UnsupportedModelError for a model that needs llama.cpp."""
        self._source = source = EncoderSource(path)
        kernels = chosen_kernels(config)
        self.engine = f"nucleo-encoder/{ENCODER_VERSION} {kernels}"
        self.reranks = source.pooling == "rank"
        self.context_tokens = encoder_context(source.shape.context, config)
        # The C core keeps pointers into the model, and into these buffers.
        self._buffers: list[NDArray[np.uint8]] = []
        # A large vocabulary takes longer to load than the layers take to tile, so they overlap.
        with ThreadPoolExecutor(1) as helper:
            tiling = helper.submit(self._describe)
            self._tokenizer = EncoderTokenizer(load_vocabulary(memoryview(source.tokenizer())))
        self._model = tiling.result()
        if self._tokenizer.size != source.shape.vocabulary:
            raise UserError("this model's tokenizer does not match its weights: convert it again")
        if config.memory.use_mlock:
            lock_in_memory(*(buffer.data for buffer in self._buffers))
        core = binding.core()
        self._encoder = core.nucleo_encoder_open(self._model, kernels.encode(), threads)
        if not self._encoder:
            raise UserError(f"nucleo cannot start {threads} threads, or is out of memory")
        # Do not close at exit, when the model's thread may still be in a batch.
        weakref.finalize(self, core.nucleo_encoder_close, self._encoder).atexit = False

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def embed(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        lengths = np.fromiter(map(len, texts), np.int32)
        tokens = np.fromiter(itertools.chain.from_iterable(texts), np.intp)
        self._check(lengths, tokens)
        starts = np.cumsum(lengths) - lengths
        positions = np.arange(len(tokens)) - np.repeat(starts, lengths)
        states = self._source.embeddings(tokens, positions)
        binding.core().nucleo_encode(
            self._encoder, states.ctypes.data, lengths.ctypes.data, len(texts)
        )
        match self._source.pooling:
            case "mean":
                return np.array([rows.mean(axis=0) for rows in np.split(states, starts[1:])])
            case "cls":
                return states[: len(texts)].copy()
            case "rank":
                return np.array([self._source.relevance(row) for row in states[: len(texts)]])

    def _check(self, lengths: NDArray[np.int32], tokens: NDArray[np.intp]) -> None:
        """Validates the batch, because the C core checks nothing."""
        valid = (
            0 < len(lengths) <= self.max_texts
            and 0 < lengths.min() <= lengths.max() <= self.context_tokens
            and len(tokens) <= self._model.max_rows
            and 0 <= tokens.min() <= tokens.max() < self._tokenizer.size
        )
        if not valid:
            raise ValueError("this batch is outside the model's limits")

    def _describe(self) -> binding.EncoderModel:
        shape = self._source.shape
        layers = [
            binding.EncoderLayer(
                *(self._norm(f"blk.{index}.{stem}") for stem in LAYER_NORMS),
                *(self._keep(factors.tobytes()) for factors in layer.smoothings),
                *itertools.starmap(self._matrix, layer.matrices.items()),
            )
            for index, layer in enumerate(prepared_layers(self._source))
        ]
        return binding.EncoderModel(
            layers=(binding.EncoderLayer * len(layers))(*layers),
            embedding_norm=self._norm("token_embd_norm"),
            layer_count=shape.layers,
            heads=shape.heads,
            head_size=shape.head_size,
            max_rows=max(self.context_tokens, self.batch_tokens),
            max_texts=self.max_texts,
            first_rows_only=self._source.pooling != "mean",
            norm_epsilon=shape.norm_epsilon,
        )

    def _norm(self, stem: str) -> binding.LayerNorm:
        return binding.LayerNorm(self._vector(f"{stem}.weight"), self._vector(f"{stem}.bias"))

    def _matrix(self, stem: str, matrix: TiledMatrix) -> binding.Matrix:
        tiles, rows, columns = matrix
        bias = self._vector(f"{stem}.bias")
        return binding.Matrix(self._keep(tiles), bias, BOUNDED_CODE, rows, columns)

    def _vector(self, name: str) -> int:
        return self._keep(self._source.floats(name).tobytes())

    def _keep(self, data: bytes) -> int:
        """Copies `data` to the start of a cache line, and returns its address."""
        room = np.empty(len(data) + _CACHE_LINE_BYTES, np.uint8)
        buffer = room[-room.ctypes.data % _CACHE_LINE_BYTES :][: len(data)]
        buffer[:] = np.frombuffer(data, np.uint8)
        self._buffers.append(buffer)
        return buffer.ctypes.data
