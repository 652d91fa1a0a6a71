"""The ARCA inside `reame run`."""

import threading
from concurrent.futures import ThreadPoolExecutor

from reame.cli import one_box
from reame.config.settings import Config
from reame_arca.database import Database
from tests.support.servers import Api


def test_a_slow_commit_does_not_stop_the_gateway(monkeypatch):
    stalling, stalled, released = threading.Event(), threading.Event(), threading.Event()
    commit, timed_out = Database.commit, []

    def slow_commit(database):
        if stalling.is_set() and not stalled.is_set():
            stalled.set()
            timed_out.append(not released.wait(5))
        commit(database)

    monkeypatch.setattr(Database, "commit", slow_commit)
    monkeypatch.setattr(one_box, "configure_logs", lambda *_: None)
    box = one_box.OneBox.private(Config(), model_on_demand=True)
    with box.in_background(), ThreadPoolExecutor(1) as thread:
        api = Api(int(box.url.rpartition(":")[2]), box.api_key)
        stalling.set()
        writing = thread.submit(api.send, "/v1/sessions", {})
        assert stalled.wait(30) and api.send("/health").status == 200
        released.set()
        assert writing.result().status == 200 and timed_out == [False]
