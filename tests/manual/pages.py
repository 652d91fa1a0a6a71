"""Reads the code out of the README and the pages under docs/, as it is written there."""

import functools
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_SHELLS = {"sh", "bash", "shell", "console"}
_COMMENT = re.compile(r"""\s+# [^\n]*\Z""")
_INLINE_COMMAND = re.compile(r"(\.venv/bin/)?(reame|make|python3?|systemctl) \S")


class Block(NamedTuple):
    language: str
    text: str
    line: int


class Command(NamedTuple):
    """One command of the shell. A block of Python is a command that runs it."""

    text: str
    place: str

    def __str__(self):
        return f"{self.place}: {self.text}"


@functools.cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    return [
        Block(token.info.strip(), token.content, token.map[0] + 1)
        for token in _tokens(page)
        if token.type in ("fence", "code_block")
    ]


@functools.cache
def commands(page):
    """Those of the page's code blocks, in order. Python counts if it is a client of the server."""
    found = []
    for block in blocks(page):
        if block.language in _SHELLS:
            found += _split(block, page)
        elif block.language == "python" and "localhost:" in block.text:
            found.append(
                Command(f"python -c {shlex.quote(block.text)}", f"{page.name}:{block.line}")
            )
    return found


def inline_commands(page):
    """Those in its sentences and tables. Many are only a command's name, or lack an argument."""
    return [
        Command(span.content, f"{page.name}:{token.map[0] + 1}")
        for token in _tokens(page)
        for span in token.children or ()
        if span.type == "code_inline" and _INLINE_COMMAND.match(span.content)
    ]


def _split(block, page):
    pending = []
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        if not pending:
            if block.language == "console":
                line = line[2:] if line.startswith("$ ") else ""
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            place = f"{page.name}:{number}"
        pending.append(line)
        if _is_whole(text := "\n".join(pending)):
            yield Command(text if not _is_whole(bare := _COMMENT.sub("", text)) else bare, place)
            pending = []
    if pending:
        yield Command("\n".join(pending), place)  # It fails when it is run.


@functools.cache
def _is_whole(text):
    """Whether the shell would run it, and not ask for another line."""
    parsed = subprocess.run(["bash", "-n", "-c", text], capture_output=True)
    return not (text.endswith("\\") or parsed.returncode or parsed.stderr)
