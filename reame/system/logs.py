"""Log set-up. Events carry counts, names and times: never a prompt, an answer or a secret."""

import contextlib
import logging
import sys
from typing import TextIO, cast

import structlog
from structlog.typing import Processor


class _BestEffortStream:
    """Drops lines on a full disk or a closed pipe, so that logging never fails a request."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()


def configure_logs(role: str, level: str) -> None:
    """Writes to standard error: aligned text on a terminal, JSON lines anywhere else."""
    renderers: list[Processor] = (
        [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            # The default formatter prints local variables, which hold prompts.
            structlog.dev.ConsoleRenderer(
                exception_formatter=structlog.dev.plain_traceback, sort_keys=False
            ),
        ]
        if sys.stderr.isatty()
        else [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    )
    structlog.configure(
        processors=[
            lambda _logger, _method, event: {**event, "role": role},
            structlog.processors.add_log_level,
            *renderers,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _BestEffortStream(sys.stderr))),
        cache_logger_on_first_use=True,
    )
    # aiohttp quotes the bytes of a request that it cannot parse, headers and all.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
