"""The ids of files and batches. They cannot be guessed, and they sort by age."""

import re
import secrets
import time


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(12)}"


def is_id(text: str, prefix: str) -> bool:
    """A batch's output and error files have its digits and one more."""
    return re.fullmatch(rf"{prefix}[0-9a-f]{{40,41}}", text) is not None
