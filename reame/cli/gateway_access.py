"""The gateway that a command works through: the one at --server, or one of its own."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from reame.batch.client import Server
from reame.config.settings import Config
from reame.system.network import api_base


@contextlib.contextmanager
def gateway_when_needed(
    config: Config,
    url: str | None,
    model: str | None = None,
    *,
    model_on_demand: bool = False,
    docs: Path | None = None,
) -> Iterator[Callable[[], Server]]:
    """Yields a function that gives the gateway. Without `url`, its first call starts one.

    That one shares the home's ARCA, and so its tasks, with any `reame run` on this home.
    """
    timeout_s = config.server.timeout_seconds
    if url:
        remote = Server(api_base(url, "--server"), config.server.api_key, timeout_s, model)
        yield lambda: remote
        return
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start() -> Server:
            from reame.cli.one_box import OneBox

            box = OneBox.private(config, model_on_demand=model_on_demand, docs=docs)
            stack.enter_context(box.in_background())
            return Server(f"{box.url}/v1", box.api_key, timeout_s)

        yield start
