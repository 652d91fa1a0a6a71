"""The names that users give to tasks, concierges and API keys."""

import re

from reame.errors import bad_request

# web/shared/names.js has the same pattern, for the pages' forms.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "up to 64 letters, digits, dots, dashes or underscores"


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise bad_request(f"A name has {NAME_RULE}, and starts with a letter or a digit.", "name")
