"""What a task asks for, and the limits of every task."""

from typing import Any, NamedTuple

DEFAULT_PRECISION = 0.95

MAX_FIELDS = 64
MAX_LABELS = 2000
MAX_EXAMPLES = 100_000
MAX_INPUT_CHARACTERS = 20_000
MAX_COLUMNS = 256


class Definition(NamedTuple):
    schema: dict[str, Any]
    instructions: str = ""
    # The share of the sure results that must be right in every field.
    precision: float = DEFAULT_PRECISION
    # The language model for its open fields. None is the default one.
    model: str | None = None
    # Whether a reasoning model thinks about each row. None is no: it takes many times as long.
    thinking: bool | None = None
