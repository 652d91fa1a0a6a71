"""What the manual shows and no test runs is checked as far as it can be."""

import ast
import json
import re

import click
import pytest

from reame.cli.main import reame
from reame.config.sources import load_config
from tests.manual.not_run import EXEMPTIONS, exemption, names_exist, words
from tests.manual.pages import PAGES, blocks, commands, inline_commands

EXEMPT = [
    command
    for page in PAGES
    for command in (*commands(page), *inline_commands(page))
    if exemption(command.text)
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("command", EXEMPT, ids=lambda command: command.place)
def test_a_command_that_cannot_be_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names_exist(command.text)
    if check := exemption(command.text).check:
        check(command.text)


def test_every_exemption_is_still_needed():
    used = {exemption(command.text) for command in EXEMPT}
    assert [each.pattern for each in EXEMPTIONS if each not in used] == []


@each_page
def test_sentences_name_commands_and_flags_that_exist(page):
    for mention in inline_commands(page):
        program, *arguments = words(mention.text)
        if not program.endswith("reame"):
            assert exemption(mention.text), f"{mention} belongs in a code block, where it is run"
            continue
        command = reame
        while isinstance(command, click.Group) and arguments and arguments[0][0] != "-":
            command = command.commands.get(arguments.pop(0))
            assert command, str(mention)
        options = command.get_params(click.Context(command))
        flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in arguments if word[0] == "-"} <= flags, str(mention)


@each_page
def test_the_other_code_blocks_are_valid(page, tmp_path):
    for language, text, line in blocks(page):
        if language == "ini":
            (tmp_path / "reame.ini").write_text(text)
            load_config(tmp_path / "reame.ini")
        elif language == "json":
            json.loads(text)
        elif language == "python" and text.startswith('"""'):
            exec(text, {})  # A recipe's whole module, whose imports must still exist.
        elif language == "python" and not text.startswith('"'):
            ast.parse(text)
        elif language not in ("sh", "console"):
            hides_one = re.search(r"^(\$ |curl |(\.venv/bin/)?reame [a-z]+( |$))", text, re.M)
            assert not hides_one, f"mark the block at line {line} as sh, so that it is run"
