"""Every command, flag, setting, route, header and metric that was released still exists."""

import re

import click
import pytest

from reame.cli.main import reame
from reame.config.sources import SETTINGS
from tests.released.recorded import EXCHANGES, recorded
from tests.support.endpoint import mock_endpoint
from tests.support.servers import Api

NAMES = recorded("names.json")
# In an order in which each succeeds. `{session}` stands for the session that the first one makes.
ROUTES = [
    ("POST", "/v1/sessions", {"messages": [{"role": "user", "content": "Hi"}]}),
    ("GET", "/v1/sessions/{session}", None),
    ("POST", "/v1/sessions/{session}/save", {}),
    ("POST", "/v1/sessions/{session}/load", {}),
    ("DELETE", "/v1/sessions/{session}", None),
    ("PUT", "/v1/concierge/tea", {"text": "Tea: 2 €"}),
    ("GET", "/v1/concierge/tea", None),
    ("POST", "/v1/concierge/tea/ask", {"question": "How much is tea?"}),
    ("POST", "/v1/concierge/tea/warm", {}),
    ("GET", "/v1/concierge/tea/unanswered", None),
    ("DELETE", "/v1/concierge/tea", None),
    ("GET", "/v1/models", None),
    ("GET", "/v1/models/reame", None),
    *(("GET", path, None) for path in ("/", "/page.js", "/page.css", "/widget.js", "/metrics")),
]


@pytest.mark.parametrize("name", NAMES["flags"])
def test_a_command_has_its_flags(name):
    command = reame.get_command(click.Context(reame), name) if name else reame
    flags = [flag for parameter in command.params for flag in parameter.opts]
    assert set(NAMES["flags"][name]) <= {*flags, *reame.context_settings["help_option_names"]}


def test_the_settings_and_their_variables():
    variables = {name: setting.variable for name, setting in SETTINGS.items()}
    for name in NAMES["settings"]:
        assert variables[name] == "REAME_" + name.upper().replace(".", "_")


def test_the_metrics(upgraded):
    upgraded.send("/health")
    names = re.findall(r"^# TYPE (\S+)", upgraded.send("/metrics").body.decode(), re.M)
    assert set(NAMES["metrics"]) <= set(names)


def test_the_routes(upgraded):
    """Chat, completions, warm and embeddings are in test_wire.py, with their fields."""
    session = ""
    for method, path, body in ROUTES:
        reply = upgraded.send(path.format(session=session), body, method=method)
        assert reply.status == 200, (method, path, reply.body)
        session = session or reply.json["id"]
    assert upgraded.send("/health").json.items() >= {"status": "ok", "arca": True}.items()


def test_the_headers_of_the_caches(box):
    def cache(**headers):
        return box.chat("Headers", headers=headers).headers["X-Reame-Cache"]

    assert [cache(), cache()] == ["miss", "hit"]
    assert {cache(**{"Cache-Control": each}) for each in ("no-cache", "no-store")} == {"bypass"}
    streamed = box.chat("Headers", stream=True).headers
    assert streamed["X-Reame-Worker"] in box.workers()
    assert streamed["Content-Type"].startswith("text/event-stream")
    assert streamed["X-Accel-Buffering"] == "no"


def test_the_headers_of_access(box):
    stranger, shop = Api(box.port), "https://shop.example"
    assert stranger.send("/v1/models").headers["WWW-Authenticate"] == "Bearer"
    assert box.send("/v1/models", headers={"Host": "elsewhere.example"}).status == 403
    assert box.send("/v1/models", headers={"Origin": shop}).status == 403


def test_the_headers_of_a_concierges_visitors(upgraded):
    def ask(**headers):
        question = {"question": "How much is oak parquet?"}
        return gateway.send(path, question, {"Origin": shop} | headers)

    shop, path = "https://shop.example", "/v1/concierge/shop/ask"
    gateway = upgraded.fleet.gateway(
        server_api_key="key", server_trusted_proxies="127.0.0.1", concierge_requests_per_minute=1
    )
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "a"}
    allowed = gateway.send(path, headers={"Origin": shop} | asking, method="OPTIONS").headers
    assert "POST" in allowed["Access-Control-Allow-Methods"] and allowed["Access-Control-Max-Age"]
    assert allowed["Access-Control-Allow-Headers"] == "a"
    first = ask().headers
    assert (first["Access-Control-Allow-Origin"], first["Vary"]) == (shop, "Origin")
    assert first["Access-Control-Expose-Headers"] == "*"
    assert int(ask().headers["Retry-After"]) > 0
    assert ask(**{"X-Forwarded-For": "192.0.2.1"}).status == 200


def test_the_header_that_marks_an_escalated_request(upgraded):
    chat = EXCHANGES["chat"]
    with mock_endpoint() as bigger:
        api = upgraded.fleet.gateway(escalation_endpoint=bigger.url, escalation_trigger=".")
        marked = {"X-Reame-Relay": "1", "Cache-Control": "no-cache"}
        assert api.send(chat["route"], chat["body"], marked).text != "Deep answer"
        assert api.send(chat["route"], chat["body"]).text == "Deep answer"
        ((_, headers, _),) = bigger.calls
        assert "X-Reame-Relay" in headers
