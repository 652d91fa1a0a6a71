"""Il Suggeritore without a schema: drafts the formatting that an answer has begun to use.

Each rule looks at the answer so far, and returns the text that should continue the current line.
"""

import re
from collections.abc import Callable, Iterator

from reame_workers.backends.protocol import Tokenizer
from reame_workers.drafting.source import DraftContext, Proposal

_ITEM = re.compile(rb"^([ \t]*)(?:([0-9]{1,4})([.)] )|([-*+] |\xe2\x80\xa2 ))", re.MULTILINE)
_INDENT = re.compile(rb"[ \t]*")
_KEY = re.compile(rb'"([^"\n]{1,64})": ')
_OPEN_KEY = re.compile(rb'[{,]\s*("[^"\n]*"?:?)\Z')


def _rest(expected: bytes, written: bytes) -> bytes:
    return expected[len(written) :] if expected.startswith(written) else b""


def _list_item(before: bytes, line: bytes) -> bytes:
    """The next number, or the same bullet."""
    if not (items := _ITEM.findall(before)):
        return b""
    indent, number, mark, bullet = items[-1]
    # The space after the marker belongs to the next word's token.
    return _rest((indent + (bullet or b"%d%b" % (int(number) + 1, mark))).rstrip(), line)


def _table_rule(before: bytes, line: bytes) -> bytes:
    """The row of dashes under a table's header."""
    earlier, _, header = before.rpartition(b"\n")
    if not header.startswith(b"|") or earlier.endswith(b"|"):
        return b""
    columns = header.count(b"|") - 1
    return _rest(b"|" + b" --- |" * columns + b"\n", line) or _rest(
        b"|" + b"---|" * columns + b"\n", line
    )


def _indentation(before: bytes, line: bytes) -> bytes:
    previous = before.rpartition(b"\n")[2]
    indent = _INDENT.findall(previous)[0]
    if previous.endswith((b":", b"{", b"[")) and indent:
        indent += b"\t" if indent.startswith(b"\t") else b" " * (2 if len(indent) % 4 else 4)
    return _rest(indent[:-1], line)


def _json_key(before: bytes, line: bytes) -> bytes:
    """The key that followed the previous key when that was last seen."""
    text = before + b"\n" + line
    if b'"' not in line or not (opened := _OPEN_KEY.search(text[-96:])):
        return b""
    keys = _KEY.findall(text)
    for index in reversed(range(len(keys) - 1)):
        if keys[index] == keys[-1]:
            return _rest(b'"%b":' % keys[index + 1], opened[1])
    return b""


# For each rule: its function, its prior probability, and the longest line that it applies to.
_RULES: dict[str, tuple[Callable[[bytes, bytes], bytes], float, int | None]] = {
    "table": (_table_rule, 0.7, 256),
    "key": (_json_key, 0.85, None),
    "item": (_list_item, 0.7, 16),
    "indent": (_indentation, 0.5, 32),
}


class FormRules:
    name = "forms"

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def propose(self, context: DraftContext) -> Iterator[Proposal]:
        before, _, line = context.answer.rpartition(b"\n")
        for kind, (rule, prior, longest) in _RULES.items():
            if len(line) <= (longest or len(line)) and (rest := rule(before, line)):
                for token in self._tokenizer.encode_fragment(rest.decode(errors="ignore"))[:1]:
                    yield Proposal(token, prior, f"{kind} {'rest' if line else 'start'}")
                return
