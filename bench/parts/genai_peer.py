"""Times OpenVINO GenAI or ONNX Runtime GenAI. It runs in their environment, without Reame.

Its arguments are an exported model's folder, the threads and the prompt's tokens. It prints the
seconds for the prompt, and for each token after it.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

_DECODED_TOKENS = 12
# How many activations share a scale. The first is OpenVINO's default.
_OPENVINO_GROUP_SIZES = (32, 128)

# Takes a prompt, and returns the seconds for it and for each later token.
_Timer = Callable[[list[int]], tuple[float, float]]


def _openvino(folder: Path, threads: int, group_size: int) -> _Timer:
    import numpy as np
    import openvino
    import openvino_genai

    pipeline = openvino_genai.LLMPipeline(
        folder, "CPU", INFERENCE_NUM_THREADS=threads, DYNAMIC_QUANTIZATION_GROUP_SIZE=group_size
    )

    def timer(prompt: list[int]) -> tuple[float, float]:
        tokens = openvino.Tensor(np.array([prompt], np.int64))
        result = pipeline.generate(tokens, max_new_tokens=_DECODED_TOKENS + 1, ignore_eos=True)
        metrics = result.perf_metrics
        return metrics.get_ttft().mean / 1000, metrics.get_tpot().mean / 1000

    return timer


def _onnx_runtime(folder: Path, threads: int) -> _Timer:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = genai.Model(config)

    def timer(prompt: list[int]) -> tuple[float, float]:
        params, length = genai.GeneratorParams(model), len(prompt) + _DECODED_TOKENS + 2
        params.set_search_options(do_sample=False, min_length=length, max_length=length)
        generator, started = genai.Generator(model, params), time.perf_counter()
        generator.append_tokens(prompt)
        generator.generate_next_token()
        prefill_s, steps = time.perf_counter() - started, []
        for _ in range(_DECODED_TOKENS):
            started = time.perf_counter()
            generator.generate_next_token()
            steps.append(time.perf_counter() - started)
        return prefill_s, statistics.median(steps)

    return timer


def _after_warming(timer: _Timer, tokens: int) -> tuple[float, float]:
    """The two prompts differ from the first token on, so no prefix cache helps."""
    timer(list(range(5000, 5064)))
    return timer(list(range(1000, 1000 + tokens)))


def main(folder: Path, threads: int, tokens: int) -> None:
    if (folder / "genai_config.json").exists():
        runs = [_after_warming(_onnx_runtime(folder, threads), tokens)]
    else:
        runs = [
            _after_warming(_openvino(folder, threads, size), tokens)
            for size in _OPENVINO_GROUP_SIZES
        ]
    prefill_s, decode_s = map(min, zip(*runs, strict=True))
    print(json.dumps({"prefill_s": prefill_s, "decode_s": decode_s}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
