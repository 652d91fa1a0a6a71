import pytest

from tests.support.browser import PHONE, chromium, new_page
from tests.support.fleets import Fleet
from tests.support.servers import Api


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with new_page(browser) as opened:
        yield opened


@pytest.fixture
def phone(browser):
    with new_page(browser, **PHONE) as opened:
        yield opened


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """With a key and ARCA, and with no model: tasks and concierges then go by words."""
    with Fleet("arca", tmp_path_factory.mktemp("fleet"), None) as fleet:
        process = fleet.start_gateway(server_api_key="owner", concierge_requests_per_minute=4)
        api = Api(process.port, "owner")
        api.process, api.key, api.url = process, "owner", f"http://127.0.0.1:{process.port}"
        yield api
