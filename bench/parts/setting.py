"""What every part's benchmark is given."""

from pathlib import Path
from typing import NamedTuple

from bench.data import Data
from reame.models.library import convert, obtain


class Setting(NamedTuple):
    # Empty, and removed afterwards.
    directory: Path
    model_name: str
    data: Data
    rounds: int
    llama_bench: Path | None = None
    # The f16 model that `model` was quantized from.
    original: str | None = None
    # A Python with ONNX Runtime, and the float ONNX export of `model`.
    onnx: tuple[Path, Path] | None = None
    # Pythons with OpenVINO GenAI or ONNX Runtime GenAI, each with its export of `model`.
    genai: tuple[tuple[Path, Path], ...] = ()

    @property
    def model(self) -> Path:
        return obtain(self.model_name).path

    def as_nuc(self) -> Path:
        convert(str(self.model), path := self.directory / "model.nuc", None)
        return path

    def fresh(self, name: str) -> Path:
        path = self.directory / f"{name}-{len(list(self.directory.iterdir()))}"
        path.mkdir()
        return path
