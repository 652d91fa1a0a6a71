import pytest

from tests.support.fleets import Fleet
from tests.support.servers import Api
from tests.support.stand_in import KEY, stand_in_worker


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """A real gateway and ARCA, whose worker says what each test needs a model to say."""
    with (
        Fleet("arca", tmp_path_factory.mktemp("dialects"), None) as fleet,
        stand_in_worker(fleet.store.client) as worker,
    ):
        api = Api(fleet.start_gateway(server_api_key=KEY).port, KEY)
        api.worker, api.store = worker, fleet.store
        yield api
