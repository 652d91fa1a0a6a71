"""What a batch shows on standard error: how far it is, when it will end, and what it saved."""

import sys
import time

from tqdm import tqdm

from reame.batch.client import Fleet, Reply
from reame.batch.ledger import Count
from reame.text.terminal import format_duration, printable

# In a log file, each update is a line.
_LOGGED_INTERVAL_S = 30
# The output has the reasons for any more.
MAX_ROWS_TOLD = 100


class Progress:
    def __init__(self, count: Count) -> None:
        self._started = time.monotonic()
        self._computed = self._spared = 0
        self._unread_s = 0.0
        at_terminal = sys.stderr.isatty()
        self._bar = tqdm(
            total=count.rows,
            initial=count.rows - count.rows_left,
            bar_format="{l_bar}{bar}| {n}/{total} rows, ETA {remaining}{postfix}"
            + ("" if at_terminal else "\n"),
            mininterval=0.2 if at_terminal else _LOGGED_INTERVAL_S,
            miniters=1,
            smoothing=0,
            ncols=None if at_terminal else 72,
        )

    @property
    def saved_s(self) -> float:
        """An estimate: the rows that took no work, and the prompt tokens that were not read."""
        row_s = (time.monotonic() - self._started) / self._computed if self._computed else 0
        return self._spared * row_s + self._unread_s

    def advance(self, rows: int, reply: Reply, fleet: Fleet) -> None:
        self._computed += not reply.from_cache
        self._spared += rows - (not reply.from_cache)
        match reply.result.body:
            case {"usage": {"prompt_tokens_details": {"cached_tokens": int(tokens)}}}:
                self._unread_s += 0 if reply.from_cache else tokens * fleet.prompt_token_s
        self._bar.set_postfix_str(f"saved {format_duration(self.saved_s)}", refresh=False)
        self._bar.update(rows)

    def close(self) -> None:
        self._bar.close()

    def summary(self) -> str:
        return (
            f"{self._computed} computed in {format_duration(time.monotonic() - self._started)}, "
            f"{self._spared} reused; memory saved about {format_duration(self.saved_s)}"
        )


def tell(message: str) -> None:
    """A line of its own, above the bar."""
    tqdm.write(printable(message.replace("\n", " ")), file=sys.stderr)
