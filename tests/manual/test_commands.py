"""Every page's commands work, when they are typed in order into a new terminal."""

import re

import pytest

from tests.manual.not_run import exemption
from tests.manual.pages import PAGES, commands
from tests.manual.shell import GATEWAY_PORT, CommandError, port_served_by

# What a page takes to have been done before its first command.
_A_USED_HOME = "export REAME_HOME=~/used-home"
BEFOREHAND = {
    "backups.md": [_A_USED_HOME],
    "batch.md": ["reame task import support task.json"],
    "formats.md": [_A_USED_HOME],
    "nucleo.md": ["reame arca &"],
    "operating.md": ["reame run smollm2-1.7b --serve"],
    "upgrading.md": [_A_USED_HOME],
}


def to_run(page):
    """A job that several pages show word for word is run only for the first, to save time."""
    earlier = {command.text for other in PAGES[: PAGES.index(page)] for command in commands(other)}
    jobs = {text for text in earlier if re.match("reame (batch|run|list)", text)}
    done = {text for text in jobs if not port_served_by(text)}
    return [each for each in commands(page) if each.text not in done and not exemption(each.text)]


def needs_a_server(texts):
    calls_one = any(f"localhost:{GATEWAY_PORT}" in text for text in texts)
    return calls_one and GATEWAY_PORT not in map(port_served_by, texts)


@pytest.mark.parametrize("page", list(filter(to_run, PAGES)), ids=lambda page: page.name)
def test_a_page_can_be_followed(page, open_shell, request):
    beforehand = BEFOREHAND.get(page.name, [])
    with open_shell() as shell:
        if needs_a_server([*beforehand, *(command.text for command in to_run(page))]):
            shell.ports[GATEWAY_PORT] = request.getfixturevalue("shared_port")
        for text in beforehand:
            shell.run(text)
        for command in to_run(page):
            try:
                shell.run(command.text)
            except CommandError as error:
                error.add_note(f"The command is at {command}")
                error.add_note("If no test can run it, say why in tests/manual/not_run.py.")
                raise
