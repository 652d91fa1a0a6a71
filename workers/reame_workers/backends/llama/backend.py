"""The Backend protocol on a llama.cpp context with one unified KV pool."""

import ctypes
from collections.abc import Mapping, Sequence

import llama_cpp
import numpy as np

from reame.models.llama_log import first_error
from reame_workers.backends.llama.cells import CellLedger
from reame_workers.backends.protocol import Logits, Payload, Span, Traits


class LlamaBackend:
    def __init__(self, context: llama_cpp.llama_context_p, traits: Traits) -> None:
        """The context must have one more sequence than `traits.slots`, for use as scratch."""
        model = llama_cpp.llama_get_model(context)
        memory = llama_cpp.llama_get_memory(context)
        batch = llama_cpp.llama_batch_ext_init(context)
        assert model and memory and batch
        vocab = llama_cpp.llama_model_get_vocab(model)
        assert vocab
        self.traits = traits
        self._context, self._memory, self._batch = context, memory, batch
        self._vocab_size = llama_cpp.llama_vocab_n_tokens(vocab)
        self._recurrent = has_recurrent_state(model)
        self._window = llama_cpp.llama_model_n_swa(model)
        self._scratch = traits.slots
        self._cells = CellLedger(traits.pool_cells, traits.slots)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)

    @property
    def free_cells(self) -> int:
        return self._cells.free

    def cells_held(self, lengths: Mapping[int, int]) -> int:
        return self._cells.count(lengths)

    def exclusive_cells(self, slot: int) -> int:
        return self._cells.count_exclusive(slot)

    def run(self, spans: Sequence[Span]) -> Logits:
        llama_cpp.llama_batch_ext_clear(self._batch)
        for span in spans:
            self._add(span)
        decode = llama_cpp.LLAMA_PROCESS_TYPE_DECODE
        if status := llama_cpp.llama_process(self._context, decode, self._batch):
            raise RuntimeError(f"llama.cpp failed a batch with status {status}: {first_error()}")
        shape = (sum(len(span.outputs) for span in spans), self._vocab_size)
        if shape[0] == 0:
            return np.empty(shape, np.float32)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)

    def _add(self, span: Span) -> None:
        position = llama_cpp.llama_pos(self._cells.length(span.slot))
        pointer = ctypes.pointer(position)
        self._cells.extend(span.slot, len(span.tokens))
        for index, token in enumerate(span.tokens):
            row = llama_cpp.llama_batch_ext_add_token(self._batch, span.slot, token)
            assert row >= 0, "the batch is over max_rows, or the token is not in the vocabulary"
            llama_cpp.llama_batch_ext_set_pos(self._batch, row, pointer)
            if index in span.outputs:
                llama_cpp.llama_batch_ext_set_output_logits(self._batch, row, True)
            position.value += 1

    def can_rewind(self, slot: int, length: int) -> bool:
        if self.traits.rewindable or length in (0, self._cells.length(slot)):
            return True
        if self._recurrent:
            return False
        # Cells that slid out of the window may have been given to another sequence.
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, slot)
        return oldest <= max(0, length - self._window)

    def fork(self, source: int, target: int, length: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)
        self._cells.share(source, target, length)

    def truncate(self, slot: int, length: int) -> None:
        if length < self._cells.length(slot):
            if not llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1):
                raise RuntimeError("llama.cpp cannot cut this model's state")
            self._cells.truncate(slot, length)

    def export(self, slot: int, start: int, end: int) -> Payload:
        # llama.cpp serializes only whole sequences, so copy the range to the scratch sequence.
        llama_cpp.llama_memory_seq_cp(self._memory, slot, self._scratch, start, end)
        size = llama_cpp.llama_state_seq_get_size(self._context, self._scratch)
        payload = np.empty(size, np.uint8)
        llama_cpp.llama_state_seq_get_data(self._context, _view(payload), size, self._scratch)
        llama_cpp.llama_memory_seq_rm(self._memory, self._scratch, -1, -1)
        return payload

    def attach(self, slot: int, end: int, payload: Payload) -> bool:
        start, scratch = self._cells.length(slot), self._scratch
        read = llama_cpp.llama_state_seq_set_data(
            self._context, _view(payload), len(payload), scratch
        )
        valid = read == len(payload) and self._spans(scratch, start, end)
        if valid:
            llama_cpp.llama_memory_seq_cp(self._memory, scratch, slot, -1, -1)
            self._cells.extend(slot, end - start)
        llama_cpp.llama_memory_seq_rm(self._memory, scratch, -1, -1)
        return valid

    def _spans(self, sequence: int, start: int, end: int) -> bool:
        first = llama_cpp.llama_memory_seq_pos_min(self._memory, sequence)
        last = llama_cpp.llama_memory_seq_pos_max(self._memory, sequence)
        return last == end - 1 and (first == start or not self.traits.rewindable)


def has_recurrent_state(model: llama_cpp.llama_model_p) -> bool:
    return llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)


def _view(payload: Payload) -> "ctypes.Array[ctypes.c_uint8]":
    # Cast to a pointer, because ctypes would cache an array type for each size for ever.
    return payload.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))  # type: ignore[return-value]
