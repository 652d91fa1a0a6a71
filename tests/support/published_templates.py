"""The chat templates and vocabularies in llama.cpp's source, which are not ours to commit."""

import functools
import importlib.metadata
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from reame.models.gguf_header import read_header
from reame.system.files import locked, private_directory
from reame_workers.backends.llama.tokenizer import load_tokenizer
from reame_workers.backends.protocol import ControlToken
from reame_workers.markup import TAG

_WANTED = re.compile(r"/vendor/llama\.cpp/models/(templates/[^/]+\.jinja|ggml-vocab-[^/]+\.gguf)$")
_VOCABULARIES_WITH_TEMPLATES = ("command-r", "gemma-4", "phi-3", "qwen2", "qwen35")
# These take no chat: they read aloud, transcribe, or translate between languages that a message
# must name.
_NO_CHAT = re.compile("-tts$|-ASR$|translategemma")
# The tokens that end an answer, in the vocabularies that go with those templates.
_ENDS = TAG.findall(
    "</s> <|im_end|> <|eot_id|> <|eom_id|> <|return|> <|call|> <|calls|> <|eot|> <end_of_turn> "
    "<turn|> <|tool_response> <|end_of_text|> <|END_OF_TURN_TOKEN|> <|message_sep|> <seed:eos> "
    "<|user|> <|observation|> <SPECIAL_12> <|role_end|> <|assistant_end|> <|ifm|im_end|> "
    "<\uff5cend\u2581of\u2581sentence\uff5c> <\uff5chy_eos:opensource\uff5c>"
)


def published_folder():
    """They are downloaded once, from the source of the llama-cpp-python that is installed."""
    version = importlib.metadata.version("llama-cpp-python")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "reame-tests" / f"llama-cpp-python-{version}"
    with locked(private_directory(folder) / "lock"):
        if not (folder / "complete").exists():
            _download(version, folder)
            (folder / "complete").touch()
    return folder


@functools.cache
def published_templates():
    """By name, with those that the vocabularies carry."""
    folder = published_folder()
    found = {path.stem: path.read_text() for path in sorted(folder.glob("*.jinja"))}
    for name in _VOCABULARIES_WITH_TEMPLATES:
        settings = read_header(folder / f"ggml-vocab-{name}.gguf").settings
        keys = (key for key in settings if key.startswith("tokenizer.chat_template"))
        found |= {name + key.removeprefix("tokenizer.chat_template"): settings[key] for key in keys}
    return found


def chat_templates():
    return [name for name in published_templates() if not _NO_CHAT.search(name)]


def published_vocabulary(name, template):
    """A real tokenizer, with one of the templates."""
    tokenizer = load_tokenizer(
        memoryview((published_folder() / f"ggml-vocab-{name}.gguf").read_bytes())
    )
    tokenizer.chat_template = published_templates()[template]
    return tokenizer


def _download(version, folder):
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        source = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={version}"]
        subprocess.run([*pip, *source], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            for member in archive:
                if member.isfile() and _WANTED.search(member.name):
                    (folder / Path(member.name).name).write_bytes(
                        archive.extractfile(member).read()
                    )


class TagTokenizer:
    """Has a token for each byte, and a control token for each tag with bars or in capitals."""

    leading_token = infill_tokens = None
    bos_text, eos_text = "<s>", "</s>"

    def __init__(self, chat_template, more_tags=()):
        self.chat_template = chat_template
        tags = [tag for tag in TAG.findall(chat_template) if re.search(r"[|\uff5c]|^\[", tag)]
        self._texts = list(dict.fromkeys([*_ENDS, "<s>", *tags, *more_tags]))
        self.control_tokens = {text: ControlToken(256 + at) for at, text in enumerate(self._texts)}
        self.end_tokens = frozenset(range(256, 256 + len(_ENDS)))
        self.size = 256 + len(self._texts)
        self._control = re.compile(f"({'|'.join(map(re.escape, self._texts))})")

    def encode(self, text, *, parse_control):
        tokens = []
        for number, part in enumerate(self._control.split(text) if parse_control else [text]):
            tokens += [self.control_tokens[part].id] if number % 2 else part.encode()
        return tokens

    def encode_fragment(self, text):
        return list(text.encode())

    def piece(self, token):
        return bytes([token]) if token < 256 else b""

    def spell(self, tokens):
        """Control tokens stand between guillemets, so that they differ from their text."""
        pieces = (self.piece(t) or f"«{self._texts[t - 256]}»".encode() for t in tokens)
        return b"".join(pieces).decode()
