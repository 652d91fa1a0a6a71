import pytest
import redis

from bench.fleet import start_arca


@pytest.fixture(scope="session")
def arca(tmp_path_factory):
    with start_arca(tmp_path_factory.mktemp("arca")) as process:
        yield process


@pytest.fixture
def client(arca):
    with redis.Redis("127.0.0.1", arca.port) as connection:
        connection.flushall()
        yield connection
