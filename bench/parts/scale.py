"""Time and memory at a usual size and at ten times that: a prompt, a block cache and a corpus."""

import hashlib
import time

from bench.client import Client, chat
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts import archive
from bench.parts.fleet import await_workers
from bench.parts.setting import Setting
from reame.models.nuc.copies import converted
from reame_workers.prefix.store import BlockStore

_PROMPT_CHARACTERS, _BLOCKS, _ANSWERS = 3000, 1300, 20_000
_BLOCK_BYTES = 4096


def ten_times(setting: Setting) -> Comparison:
    comparison = Comparison("scale")
    for name, factor in (("usual", 1), ("ten times", 10)):
        corpus = archive.measure(setting.fresh("archive"), factor * _ANSWERS)
        comparison.add(
            name, [*_prompt(setting, factor), _blocks(setting, factor * _BLOCKS), *corpus]
        )
    return comparison


def _prompt(setting: Setting, factor: int) -> list[Figure]:
    text = " ".join(article.text for article in setting.data.articles())[
        : factor * _PROMPT_CHARACTERS
    ]
    home = setting.fresh("fleet")
    with (
        start_arca(home) as arca,
        Boxes(home, f"127.0.0.1:{arca.port}", converted(setting.model)[0]) as boxes,
    ):
        client, (worker,) = Client(boxes.start_gateway().port), boxes.workers("box").values()
        await_workers(client, 1)
        before_mb = worker.anonymous_mb
        cold, warm = (
            client.ask(chat(question, text, max_tokens=1)) for question in ("Who?", "When?")
        )
        tokens = client.call("/metrics")["workers"][0]["stats"]["counters"]["prefill_tokens"]
        return [
            Figure("prompt", tokens, "tokens"),
            Figure("prompt: reading it", cold.seconds, "s"),
            Figure("prompt: a new question on it", warm.seconds, "s"),
            Figure("prompt: the worker grows by", worker.anonymous_mb - before_mb, "MB"),
        ]


def _blocks(setting: Setting, count: int) -> Figure:
    """Small blocks, so that only their number counts. The cache is full, and each write evicts."""
    store = BlockStore(setting.fresh("blocks"), count * _BLOCK_BYTES)
    for number in range(2 * count):
        if number == count:
            started = time.perf_counter()
        store.write(f"32-{hashlib.sha256(b'%d' % number).hexdigest()}", bytes(_BLOCK_BYTES), ())
    return Figure("cache: storing a block", 1000 * (time.perf_counter() - started) / count, "ms")
