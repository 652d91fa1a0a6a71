"""How a user gets a good copy of a model's file that is damaged."""

import shlex
from pathlib import Path

from reame.config.settings import home
from reame.models.catalog import CATALOG


def how_to_replace(path: Path) -> str:
    """The end of an error's message."""
    if folder := _downloaded_folder(path):
        return f"delete the folder {folder}, and Reame downloads the model again"
    if path.suffix.lower() == ".nuc":
        return f"convert the model again, with `reame convert MODEL -o {shlex.quote(str(path))}`"
    return "delete it and get it again from where it came"


def _downloaded_folder(path: Path) -> Path | None:
    """All of it must go, or Reame takes the files that are left for the whole model."""
    models = home() / "models"
    for folder in path.parents:
        if folder.parent in (models, models / ".partial") and (
            folder.name in CATALOG or "--" in folder.name
        ):
            return folder
    return None
