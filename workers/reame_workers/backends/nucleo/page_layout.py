"""The bytes of a KV page, as core/pages.h gives them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.layer_parts import Convolution
from reame.models.nuc.manifest import Shape
from reame_workers.backends.nucleo.binding import PAGE_TOKENS

_TILE = (PAGE_TOKENS, PAGE_TOKENS)
_TILES = {
    "f16": np.dtype([("values", "<u2", _TILE)]),
    "q8_0": np.dtype([("values", "u1", _TILE), ("scales", "<u2", PAGE_TOKENS)]),
}


class PageLayout:
    def __init__(self, shape: Shape, kv_type: str) -> None:
        self.kv_type = kv_type
        heads = np.dtype((_TILES[kv_type], (shape.kv_heads, 2, shape.head_size // PAGE_TOKENS)))
        inputs = np.dtype(("<u2", (PAGE_TOKENS, shape.width)))
        convolves = [isinstance(layer.mixer, Convolution) for layer in shape.each_layer]
        self._page = np.dtype([("", inputs if each else heads) for each in convolves])
        self.token_bytes = self._page.itemsize // PAGE_TOKENS
        # The part of that which is f16 whatever the KV type is.
        self.convolution_token_bytes = sum(convolves) * inputs.itemsize // PAGE_TOKENS

    def views(self, page: NDArray[np.uint8], places: slice) -> Iterator[NDArray[Any]]:
        """Views that together cover some of a page's positions."""
        if len(range(PAGE_TOKENS)[places]) == PAGE_TOKENS:
            yield page
            return
        for layer in page.view(self._page)[0]:
            if layer.dtype.names is None:
                yield layer[places]
                continue
            yield layer["values"][:, 0, :, :, places]
            yield layer["values"][:, 1, :, places]
            if "scales" in layer.dtype.names:
                yield layer["scales"][..., places]
