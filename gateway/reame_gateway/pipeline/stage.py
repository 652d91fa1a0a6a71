"""The one signature that every stage has, and how stages are joined."""

import functools
from collections.abc import Callable, Sequence

from reame_gateway.pipeline.request import Request, Updates

# The pipeline from some stage on. Closing its updates early cancels the work.
Handler = Callable[[Request], Updates]
# A stage may answer by itself, or call the handler after it, once or many times. It must close
# the updates that it reads, with `contextlib.aclosing`, so that a client's leaving reaches the
# worker.
Stage = Callable[[Request, Handler], Updates]


def compose(stages: Sequence[Stage], last: Handler) -> Handler:
    return functools.reduce(_prepend, reversed(stages), last)


def _prepend(rest: Handler, stage: Stage) -> Handler:
    return lambda request: stage(request, rest)
