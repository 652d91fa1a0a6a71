import contextlib

import pytest

from tests.support.fleets import Store


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Starts each kind of store when it is first asked for, and hands it over empty."""
    started = {}
    with contextlib.ExitStack() as stack:

        def emptied(kind):
            if kind not in started:
                started[kind] = Store(kind, tmp_path_factory.mktemp(kind))
                stack.callback(started[kind].stop)
            started[kind].client.flushall()
            return started[kind]

        yield emptied


@pytest.fixture
def file(tmp_path):
    return tmp_path / "reame.backup"
