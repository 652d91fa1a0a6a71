"""How fast this machine reads prompts and writes answers, measured as it works."""

import time

from reame.protocol.heartbeats import Pace
from reame_workers.backends.protocol import Backend, Span

_SMOOTHING = 0.1
# From this many rows a step's time is mostly arithmetic, as in a long prefill.
_PREFILL_ROWS = 8


class PaceMeter:
    def __init__(self, backend: Backend) -> None:
        """Times two steps on the empty pool, so that the first heartbeat has estimates."""
        seconds = []
        for rows in (_PREFILL_ROWS, 1):
            started = time.perf_counter()
            backend.run([Span(0, [0] * rows, [rows - 1])])
            seconds.append((time.perf_counter() - started) / rows)
        backend.truncate(0, 0)
        self.pace = Pace(*seconds)

    def observe(self, rows: int, seconds: float) -> None:
        prompt_s, answer_s = self.pace.prompt_token_s, self.pace.answer_token_s
        if rows >= _PREFILL_ROWS:
            prompt_s += _SMOOTHING * (seconds / rows - prompt_s)
        elif rows == 1:
            answer_s += _SMOOTHING * (seconds - answer_s)
        self.pace = Pace(prompt_s, answer_s)
