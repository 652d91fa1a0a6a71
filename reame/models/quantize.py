"""Quantizes a GGUF with llama.cpp."""

import ctypes
import os
import queue
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp
from tqdm import tqdm

from reame.errors import UserError
from reame.models.catalog import Entry
from reame.models.damage import how_to_replace
from reame.models.importance import Importance, load_importance
from reame.models.llama_log import first_error, listening, start_llama

_PROGRESS = re.compile(r"\[\s*(\d+)/\s*(\d+)\]")
_BUFFER_BYTES = 128 << 20


def quantize(source: Path, output: Path, quant: str | None, entry: Entry | None = None) -> None:
    """Without `quant`, only joins the shards of `source`.

    A model of the catalog is quantized with what its `entry` knows about it.
    """
    start_llama()
    params = llama_cpp.llama_model_quantize_default_params()
    params.allow_requantize = True
    params.only_copy = quant is None
    params.max_buf_size = _BUFFER_BYTES
    if quant:
        kind = "ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"
        params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_{kind}")
    if entry:
        if quant == entry.quant:
            params.tt_overrides = _with_more_bits(entry.sensitive_tensors)
        if importance := load_importance(entry.name):
            params.imatrix = _importance_list(importance)

    statuses: queue.SimpleQueue[int] = queue.SimpleQueue()

    def work() -> None:
        paths = os.fsencode(source), os.fsencode(output)
        statuses.put(llama_cpp.llama_model_quantize(*paths, ctypes.pointer(params)))

    with tqdm(
        desc=f"Quantizing to {quant}" if quant else "Joining", unit="tensor", disable=None
    ) as bar:

        def show(line: str) -> None:
            if progress := _PROGRESS.match(line):
                bar.total = int(progress[2])
                bar.update(int(progress[1]) - bar.n)

        # On the main thread, the C call would hold back Ctrl-C until it returned.
        with listening(show):
            threading.Thread(target=work, daemon=True).start()
            status = statuses.get()
    if status != 0:
        raise UserError(
            f"cannot quantize the model ({first_error()}): check the disk space. "
            f"If the model is damaged, {how_to_replace(source)}"
        )


def _with_more_bits(patterns: Sequence[str]) -> "ctypes.Array[Any]":
    """As with all of llama.cpp's lists, an empty item ends it."""
    item = llama_cpp.llama_model_tensor_override
    items = [item(pattern.encode(), llama_cpp.GGML_TYPE_Q5_K) for pattern in patterns]
    return (item * (len(items) + 1))(*items)


def _importance_list(importance: Importance) -> "ctypes.Array[Any]":
    item, floats = llama_cpp.llama_model_imatrix_data, ctypes.POINTER(ctypes.c_float)
    items = [
        item(name.encode(), values.ctypes.data_as(floats), len(values))
        for name, values in importance.items()
    ]
    return (item * (len(items) + 1))(*items)
