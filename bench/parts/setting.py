"""What every part's benchmark is given."""

from pathlib import Path
from typing import NamedTuple

from bench.data import Data
from reame.models.library import obtain


class Setting(NamedTuple):
    # Empty, and removed afterwards.
    directory: Path
    model_name: str
    data: Data
    rounds: int

    @property
    def model(self) -> Path:
        return obtain(self.model_name).path

    def fresh(self, name: str) -> Path:
        path = self.directory / f"{name}-{len(list(self.directory.iterdir()))}"
        path.mkdir()
        return path
