"""The worker process of `reame run`.

It reads its assignment from standard input, and answers on standard output with one line: that it
is ready, or why it cannot be. It lives only as long as that input stays open.
"""

import os
import signal
import sys
import threading
import time

import msgspec

from reame.cli.supervisor import READY, STOP_DEADLINE_S, Assignment
from reame.errors import UserError, exit_on_sigterm
from reame.system.logs import configure_logs


def _follow_parent() -> None:
    while os.read(0, 4096):
        pass
    # A second signal tells the worker not to drain. They differ, since equal ones may be merged.
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(STOP_DEADLINE_S)
    os._exit(1)


def main() -> None:
    exit_on_sigterm()
    signal.signal(signal.SIGINT, lambda *_: None)
    assignment = msgspec.json.decode(sys.stdin.buffer.readline(), type=Assignment)
    threading.Thread(target=_follow_parent, daemon=True).start()
    config = assignment.config
    configure_logs("worker", config.logging.level or "info")
    assert config.model.path

    from reame_workers.service import run_worker

    try:
        run_worker(
            config.model.path,
            assignment.arca_url,
            config,
            assignment.group,
            lambda: os.write(1, READY),
        )
    except UserError as error:
        os.write(1, os.fsencode(f"{error}\n"))
        sys.exit(1)


if __name__ == "__main__":
    main()
