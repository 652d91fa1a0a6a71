"""Describes a `.nuc` file's model to the C core."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.file import NucFile
from reame.models.nuc.layer_parts import Attention, Convolution, Dense, Experts, Layer, RopeName
from reame.models.nuc.manifest import LONG_ROPE, ROPES, mixer_stem
from reame.models.nuc.weight_types import LAYOUTS, padded_rows
from reame_workers.backends.nucleo import binding
from reame_workers.backends.nucleo.binding import PAGE_TOKENS

_MLP_MATRICES = ("ffn_gate", "ffn_up", "ffn_down")


class ModelDescription:
    """`model` points into this object, which must live for as long as the C core uses it."""

    def __init__(self, file: NucFile, context_tokens: int) -> None:
        shape = self._shape = file.manifest.shape
        self._tensors, self._specs = file.manifest.tensors, shape.tensor_specs()
        self._body = np.frombuffer(file.body, np.uint8)
        self._kept: list[object] = []
        tables = ROPES | ({"global": LONG_ROPE} if shape.uses_long_rope(context_tokens) else {})
        self._rope_names = shape.rope_names
        self._ropes = (binding.Rope * len(self._rope_names))(
            *(
                binding.Rope(self._address(tables[name]), shape.rotated, shape.rope_magnitude)
                for name in self._rope_names
            )
        )
        layers = [self._layer(f"blk.{n}", layer) for n, layer in enumerate(shape.each_layer)]
        self.model = binding.Model(
            layers=(binding.Layer * len(layers))(*layers),
            ropes=self._ropes,
            final_norm=self._address("output_norm.weight"),
            embedding=self._matrix("token_embd"),
            head=self._matrix("output" if "output.weight" in self._tensors else "token_embd"),
            layer_count=shape.layers,
            rope_count=len(self._ropes),
            heads=shape.heads,
            kv_heads=shape.kv_heads,
            head_size=shape.head_size,
            norm_epsilon=shape.norm_epsilon,
            embedding_scale=shape.embedding_scale,
        )

    def _layer(self, block: str, layer: Layer) -> binding.Layer:
        mixer = self._mixer(block, layer.mixer)
        mixer.norm = self._address(f"{block}.attn_norm.weight")
        mixer.output_norm = self._address(f"{block}.post_attention_norm.weight")
        feed_forward = self._feed_forward(block, layer.feed_forward)
        feed_forward.norm = self._address(f"{block}.ffn_norm.weight")
        feed_forward.output_norm = self._address(f"{block}.post_ffw_norm.weight")
        return binding.Layer(mixer, feed_forward)

    def _mixer(self, block: str, part: Attention | Convolution) -> binding.Mixer:
        stem = f"{block}.{mixer_stem(part)}"
        mixer = binding.Mixer(
            query=self._matrix(f"{stem}_q"),
            key=self._matrix(f"{stem}_k"),
            value=self._matrix(f"{stem}_v"),
            output=self._matrix(f"{stem}_output"),
        )
        if isinstance(part, Convolution):
            taps = self._keep(self._floats(f"{stem}_taps.weight").T, np.float32)
            mixer.kind, mixer.convolution = binding.CONVOLUTION, (taps, part.length)
            return mixer
        mixer.kind = binding.ATTENTION
        mixer.attention = binding.Attention(
            rope=self._rope_address(part.rope) if part.rope else None,
            query_norm=self._address(f"{stem}_q_norm.weight"),
            key_norm=self._address(f"{stem}_k_norm.weight"),
            norms_span_heads=part.norms_span_heads,
            window=part.window or 0,
            scale=part.scale or 1 / np.sqrt(np.float32(self._shape.head_size)),
        )
        return mixer

    def _rope_address(self, name: RopeName) -> int:
        return ctypes.addressof(self._ropes[self._rope_names.index(name)])

    def _feed_forward(self, block: str, part: Dense | Experts) -> binding.FeedForward:
        if isinstance(part, Dense):
            matrices = (self._matrix(f"{block}.{name}") for name in _MLP_MATRICES)
            mlp = binding.Mlp(*matrices, binding.ACTIVATIONS[part.activation])
            return binding.FeedForward(kind=binding.DENSE, mlp=mlp)
        mlps = (binding.Mlp * part.count)()
        for index in range(part.count):
            matrices = (self._matrix(f"{block}.{name}_exps", index) for name in _MLP_MATRICES)
            mlps[index] = binding.Mlp(*matrices, binding.ACTIVATIONS["silu"])
        self._kept.append(mlps)
        router = self._router(f"{block}.ffn_gate_inp.weight")
        experts = (ctypes.addressof(mlps), router, part.count, part.used, part.normalizes)
        return binding.FeedForward(kind=binding.EXPERTS, experts=experts)

    def _router(self, name: str) -> int:
        rows = self._floats(name)
        padded = np.pad(rows, ((0, -len(rows) % PAGE_TOKENS), (0, 0)))
        tiles = padded.reshape(-1, PAGE_TOKENS, self._shape.width).swapaxes(1, 2)
        return self._keep(tiles, np.float16)

    def _keep(self, values: NDArray[Any], dtype: type[np.floating[Any]]) -> int:
        self._kept.append(copy := np.ascontiguousarray(values, dtype))
        return copy.ctypes.data

    def _address(self, name: str) -> int | None:
        tensor = self._tensors.get(name)
        return None if tensor is None else self._body.ctypes.data + tensor.offset

    def _floats(self, name: str) -> NDArray[np.float32]:
        return np.ndarray(self._specs[name].shape, "<f4", self._body, self._tensors[name].offset)

    def _matrix(self, stem: str, expert: int = 0) -> binding.Matrix:
        tensor, spec = self._tensors[f"{stem}.weight"], self._specs[f"{stem}.weight"]
        layout, (rows, columns) = LAYOUTS[tensor.type], spec.shape[-2:]
        tiles = self._body.ctypes.data + tensor.offset + expert * layout.size_bytes(rows, columns)
        bias = self._address(f"{stem}.bias")
        return binding.Matrix(tiles, bias, layout.code, padded_rows(rows), columns)
