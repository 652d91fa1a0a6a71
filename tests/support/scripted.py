"""Deterministic stand-ins for a model, and a backend that asserts every rule of the protocol."""

import numpy as np
import xxhash

from reame_workers.backends.llama.cells import CellLedger
from reame_workers.backends.protocol import ControlToken, Traits

END, START = 256, 257
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)


class ByteTokenizer:
    size = 258
    leading_token = infill_tokens = None
    end_tokens = frozenset([END])
    bos_text, eos_text = "<s>", "</s>"

    def __init__(self, chat_template=TEMPLATE):
        self.chat_template = chat_template
        self.control_tokens = {"</s>": ControlToken(END), "<s>": ControlToken(START)}

    def encode(self, text, *, parse_control):
        data = text.encode()
        if parse_control:
            data = data.replace(b"</s>", b"\xfe").replace(b"<s>", b"\xff")
        return [{0xFE: END, 0xFF: START}.get(byte, byte) for byte in data]

    def encode_fragment(self, text):
        return list(text.encode())

    def piece(self, token):
        return bytes([token]) if token < END else b""


def random_letters(tokens, state):
    """Letters that depend on every token before them, and so expose any wrong KV."""
    logits = np.full(ByteTokenizer.size, -30, np.float32)
    logits[97:123] = np.random.default_rng(state).normal(size=26) * 3
    return logits


def repetitive(tokens, state):
    """Like `random_letters`, but it usually repeats what followed the same three tokens."""
    logits = random_letters(tokens, state)
    text = bytes(min(token, 255) for token in tokens)
    earlier = text.rfind(text[-3:], 0, len(text) - 1)
    if earlier >= 0 and state % 8 and tokens[earlier + 3] < END:
        logits[tokens[earlier + 3]] = 12
    return logits


def reciting(answer):
    """A model that writes `answer` after the prompt's last '>', and then ends."""
    data = answer.encode()

    def model(tokens, _state):
        written = tokens[::-1].index(ord(">")) if ord(">") in tokens else 0
        logits = np.zeros(ByteTokenizer.size, np.float32)
        logits[data[written] if written < len(data) else END] = 50
        return logits

    return model


def replying(*answers):
    """A model whose reply is one of `answers`: greedily the first, and otherwise any."""
    replies = [[*answer.encode(), END] for answer in answers]

    def model(tokens, _state):
        turn = tokens[len(tokens) - [*tokens[::-1], START].index(START) :]
        written = turn[len("assistant:") :]
        logits = np.zeros(ByteTokenizer.size, np.float32)
        for rank, reply in reversed(list(enumerate(replies))):
            if reply[: len(written)] == written and len(reply) > len(written):
                logits[reply[len(written)]] = 50 - rank / 100
        return logits

    return model


class ScriptedBackend:
    def __init__(
        self,
        model=random_letters,
        *,
        cells=4096,
        context=1024,
        parallel=4,
        slots=12,
        rewindable=True,
    ):
        self.traits = Traits(
            engine="scripted/1",
            parameters=0,
            kv_type="f16",
            state_format="1",
            token_bytes=16,
            context_tokens=min(context, cells),
            pool_cells=cells,
            slots=slots,
            parallel=parallel,
            max_rows=32,
            efficient_rows=16,
            rewindable=rewindable,
        )
        self.model = model
        self.batches = []
        self._ledger = CellLedger(cells, slots)
        # For each position, its token and a hash of all up to it.
        self._kv = [[] for _ in range(slots)]

    @property
    def free_cells(self):
        return self._ledger.free

    def cells_held(self, lengths):
        return self._ledger.count(lengths)

    def exclusive_cells(self, slot):
        return self._ledger.count_exclusive(slot)

    def run(self, spans):
        rows = sum(len(span.tokens) for span in spans)
        assert 0 < rows <= min(self.traits.max_rows, self.free_cells)
        assert len({span.slot for span in spans}) == len(spans) <= self.traits.parallel
        self.batches.append([len(span.tokens) for span in spans])
        logits = []
        for span in spans:
            kv = self._kv[span.slot]
            self._ledger.extend(span.slot, len(span.tokens))
            for index, token in enumerate(span.tokens):
                kv.append((token, xxhash.xxh32_intdigest(b"%d" % token, kv[-1][1] if kv else 0)))
                if index in span.outputs:
                    logits.append(self.model([token for token, _ in kv], kv[-1][1]))
            assert len(kv) <= self.traits.context_tokens
        return np.array(logits, np.float32).reshape(-1, ByteTokenizer.size)

    def can_rewind(self, slot, length):
        return self.traits.rewindable or length in (0, len(self._kv[slot]))

    def fork(self, source, target, length):
        assert self.can_rewind(source, length) and length <= len(self._kv[source])
        self._ledger.share(source, target, length)
        self._kv[target] = self._kv[source][:length]

    def truncate(self, slot, length):
        assert self.can_rewind(slot, length) and length <= len(self._kv[slot])
        self._ledger.truncate(slot, length)
        del self._kv[slot][length:]

    def export(self, slot, start, end):
        assert self.traits.rewindable or (start, end) == (0, len(self._kv[slot]))
        return np.array(self._kv[slot][start:end], np.uint64).view(np.uint8).ravel()

    def attach(self, slot, end, payload):
        added = payload.view(np.uint64).reshape(-1, 2).tolist()
        assert len(self._kv[slot]) + len(added) == end
        self._ledger.extend(slot, len(added))
        self._kv[slot] += added
        return True
