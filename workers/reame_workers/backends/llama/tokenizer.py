"""A GGUF's tokenizer and chat template, through llama.cpp."""

import ctypes
import itertools
import os
import re
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping

import llama_cpp

from reame.errors import UserError
from reame.models.llama_log import first_error, start_llama
from reame_workers.backends.protocol import ControlToken

_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_USER_DEFINED = llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
# llama.cpp finds a user-defined token even in plain text. It gives that type to some that mark
# turns, such as gpt-oss's <|start|>, and those are known by their bars.
_LIKE_CONTROL = re.compile(r"<[|\uff5c].*>|<.*[|\uff5c]>")
# For some BPE vocabularies llama.cpp finds words with std::regex, which recurses for each character
# and overflows the stack on a run of some 30,000 of one kind.
_LONGEST_RUN = 4096
_RUN = re.compile(r"[^\W_]+|\s+|(?:[^\w\s]|_)++")


def tokenize(
    vocab: llama_cpp.llama_vocab_p, text: str, *, add_ends: bool, parse_control: bool
) -> list[int]:
    is_bpe = llama_cpp.llama_vocab_type(vocab) == llama_cpp.LLAMA_VOCAB_TYPE_BPE
    parts = _with_runs_cut(text) if is_bpe and len(text) > _LONGEST_RUN else [text]
    return [token for part in parts for token in _tokenize(vocab, part, add_ends, parse_control)]


def _with_runs_cut(text: str) -> Iterator[str]:
    runs = (run.span() for run in _RUN.finditer(text))
    cuts = (at for start, end in runs for at in range(start + _LONGEST_RUN, end, _LONGEST_RUN))
    return (text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)]))


def _tokenize(
    vocab: llama_cpp.llama_vocab_p, text: str, add_ends: bool, parse_control: bool
) -> list[int]:
    data = text.encode()
    room = len(data) // 2 + 8
    while True:
        tokens = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(
            vocab, data, len(data), tokens, room, add_ends, parse_control
        )
        if count >= 0:
            return list(tokens[:count])
        room = -count


class LlamaTokenizer:
    def __init__(self, model: llama_cpp.llama_model_p) -> None:
        vocab = llama_cpp.llama_model_get_vocab(model)
        assert vocab is not None
        self._vocab = vocab
        self._pieces: dict[int, bytes] = {}
        self.size = llama_cpp.llama_vocab_n_tokens(vocab)
        bos, eos = llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab)
        self.leading_token = bos if llama_cpp.llama_vocab_get_add_bos(vocab) and bos >= 0 else None
        self.bos_text, self.eos_text = self._text(bos), self._text(eos)
        template = llama_cpp.llama_model_chat_template(model, None)
        self.chat_template = template.decode(errors="replace") if template else None
        self.end_tokens = frozenset(
            token for token in range(self.size) if llama_cpp.llama_vocab_is_eog(vocab, token)
        )
        controls: dict[str, ControlToken] = {}
        found_in_text = []
        for token in range(self.size):
            attributes = llama_cpp.llama_vocab_get_attr(vocab, token)
            text = self._text(token) if attributes & (_CONTROL | _USER_DEFINED) else ""
            if text and (attributes & _CONTROL or _LIKE_CONTROL.fullmatch(text)):
                controls[text] = ControlToken(
                    token,
                    bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP),
                    bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP),
                )
                if not attributes & _CONTROL:
                    found_in_text.append(re.escape(text[1:]))
        self.control_tokens: Mapping[str, ControlToken] = controls
        # Matches after the first character of each. Text that is cut there cannot spell them.
        self._inside_control = re.compile(f"(?<=<)(?={'|'.join(found_in_text) or '(?!)'})")
        before, after, middle = (
            llama_cpp.llama_vocab_fim_pre(vocab),
            llama_cpp.llama_vocab_fim_suf(vocab),
            llama_cpp.llama_vocab_fim_mid(vocab),
        )
        self.infill_tokens = (before, after, middle) if min(before, after, middle) >= 0 else None
        self._adds_space = b"".join(map(self.piece, self._encode_plain("a"))) == b" a"

    def encode(self, text: str, *, parse_control: bool) -> list[int]:
        if parse_control:
            return tokenize(self._vocab, text, add_ends=False, parse_control=True)
        first, *rest = self._inside_control.split(text)
        return self._encode_plain(first) + self._encode_continuing(rest)

    def encode_fragment(self, text: str) -> list[int]:
        return self._encode_continuing(self._inside_control.split(text))

    def _encode_continuing(self, parts: list[str]) -> list[int]:
        # If the tokenizer adds a leading space, put a character that merges with nothing in front
        # of the text, and drop its tokens together with the space.
        front = "\x02" if self._adds_space else ""
        skipped = len(self._encode_plain(front)) if front else 0
        return [token for part in parts for token in self._encode_plain(front + part)[skipped:]]

    def _encode_plain(self, text: str) -> list[int]:
        return tokenize(self._vocab, text, add_ends=False, parse_control=False)

    def piece(self, token: int) -> bytes:
        piece = self._pieces.get(token)
        room = 64
        while piece is None:
            buffer = ctypes.create_string_buffer(room)
            size = llama_cpp.llama_token_to_piece(self._vocab, token, buffer, room, 0, False)
            if size >= 0:
                piece = self._pieces[token] = buffer.raw[:size]
            room = -size
        return piece

    def _text(self, token: int) -> str:
        if token < 0:
            return ""
        return llama_cpp.llama_vocab_get_text(self._vocab, token).decode(errors="replace")


class EncoderTokenizer:
    def __init__(self, model: llama_cpp.llama_model_p) -> None:
        vocab = llama_cpp.llama_model_get_vocab(model)
        assert vocab is not None
        self._vocab = vocab
        self._word_pieces = llama_cpp.llama_vocab_type(vocab) == llama_cpp.LLAMA_VOCAB_TYPE_WPM
        self.size = llama_cpp.llama_vocab_n_tokens(vocab)

    def encode(self, text: str) -> list[int]:
        # llama.cpp's own Unicode decomposition keeps only the first part of a letter.
        if self._word_pieces:
            text = unicodedata.normalize("NFD", text)
        return tokenize(self._vocab, text, add_ends=True, parse_control=False)


def load_tokenizer(gguf: memoryview) -> LlamaTokenizer:
    return LlamaTokenizer(load_vocabulary(gguf))


def load_vocabulary(gguf: memoryview) -> llama_cpp.llama_model_p:
    """Loads only the vocabulary of a GGUF that is in memory."""
    start_llama()
    params = llama_cpp.llama_model_default_params()
    params.vocab_only = True
    # llama.cpp needs a path. A memfd provides one without using the disk.
    in_memory = hasattr(os, "memfd_create")
    with (
        os.fdopen(os.memfd_create("vocabulary"), "w+b")
        if in_memory
        else tempfile.TemporaryFile() as file
    ):
        file.write(gguf)
        file.seek(0)
        model = llama_cpp.llama_model_load_from_file(b"/dev/fd/%d" % file.fileno(), params)
    if not model:
        raise UserError(f"cannot read this model's tokenizer ({first_error()}): convert it again")
    return model
