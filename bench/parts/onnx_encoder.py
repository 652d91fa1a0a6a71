"""Times an embedding model on ONNX Runtime in int8. It runs in the peer's own environment.

Arguments: the float export, the int8 file to make or reuse, and the threads. It reads the texts'
tokens as JSON, and prints its times and the mean-pooled vectors as JSON.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

_BATCH_SIZES, _ALONE = (8, 32), 20


def _quantize(source: str, output: str) -> None:
    """Fuses attention, GELU and the norms first, as ONNX Runtime's guide to transformers does."""
    fused = f"{output}.fused"
    # The optimizer would do this first step itself, but only with PyTorch installed.
    basic = onnxruntime.SessionOptions()
    basic.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    basic.optimized_model_filepath = fused
    onnxruntime.InferenceSession(source, basic)
    optimize_model(fused, "bert", opt_level=0).save_model_to_file(fused)
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    # Without VNNI, full 8-bit weights saturate.
    quantize_dynamic(fused, output, per_channel=True, reduce_range=True, extra_options=options)


def _embed(session: onnxruntime.InferenceSession, texts: list[list[int]]) -> np.ndarray:
    tokens = np.zeros((len(texts), max(map(len, texts))), np.int64)
    mask = np.zeros_like(tokens)
    for row, text in enumerate(texts):
        tokens[row, : len(text)], mask[row, : len(text)] = text, 1
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
    return np.asarray(mask[:, None].astype(np.float32) @ states)[:, 0]


def _timed(
    session: onnxruntime.InferenceSession, texts: list[list[int]], size: int
) -> tuple[float, np.ndarray]:
    """Texts of like lengths are batched together, so that little is padding."""
    started, order = time.perf_counter(), np.argsort([len(text) for text in texts])
    batches = [order[first : first + size] for first in range(0, len(texts), size)]
    sums = np.vstack([_embed(session, [texts[row] for row in batch]) for batch in batches])
    return time.perf_counter() - started, sums[np.argsort(order)]


def main() -> None:
    source, model, threads = sys.argv[1:]
    if not Path(model).exists():
        _quantize(source, model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session, texts = onnxruntime.InferenceSession(model, options), json.load(sys.stdin)
    alone_s = statistics.median(_timed(session, [text], 1)[0] for text in texts[:_ALONE])
    runs = [_timed(session, texts, size) for size in _BATCH_SIZES]
    batch_s, sums = min(runs, key=lambda run: run[0])
    vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    json.dump({"batch_s": batch_s, "alone_s": alone_s, "vectors": vectors.tolist()}, sys.stdout)


if __name__ == "__main__":
    main()
