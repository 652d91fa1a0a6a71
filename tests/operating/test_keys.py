"""Several API keys, each known by a name."""

import pytest

from bench.processes import wait_until
from reame.config.settings import ServerConfig
from reame.errors import UserError
from reame_gateway.service import bind_gateway
from tests.support.prometheus import scrape
from tests.support.servers import Api, chat_body


def test_each_key_is_accepted_and_its_name_is_logged_and_counted(deployment):
    def counts():
        samples = scrape(deployment.api, "reame_key_requests_total", "key")
        return samples["shop"].value, samples["crm"].value

    shop, crm = counts()
    as_anthropic = Api(deployment.api.port).send(
        "/v1/messages", chat_body("Hi"), {"x-api-key": deployment.crm.key}
    )
    replies = [deployment.api.chat("Hi"), deployment.shop.chat("Hi"), deployment.crm.chat("Hi")]
    lines = [deployment.logged(reply) for reply in (*replies, as_anthropic)]
    assert [line["key"] for line in lines] == ["default", "shop", "crm", "crm"]
    assert {line["status"] for line in lines} == {200}
    wait_until(lambda: counts() == (shop + 1, crm + 2), "the counts")


@pytest.mark.parametrize("key", [None, "guess-secret", "shop", "shop:shop-secret-1"])
def test_a_refusal_is_logged_with_its_caller(deployment, key):
    line = deployment.logged(Api(deployment.api.port, key).send("/v1/models"))
    assert (line["status"], line["client"]) == (401, "127.0.0.1")
    assert line["refused_key"] == ("wrong" if key else "missing") and "key" not in line


def test_no_key_is_shown_wherever_a_caller_puts_it(deployment):
    api = deployment.shop
    deployment.logged(Api(api.port, "guess-secret").chat("Hi"))
    path = "/v1/crm%3Asecret%3D2/models?key=old-secret"
    line = deployment.logged(api.send(path, headers={"X-Request-Id": f"id-{api.key}"}))
    assert (line["path"], line["request_id"]) == ("/v1/***/models", "id-***")
    as_json = api.send("/metrics", headers={"Accept": "application/json"})
    for shown in (deployment.gateway.log.read_bytes(), api.send("/metrics").body, as_json.body):
        assert b"shop" in shown and b"-secret" not in shown and b"secret=" not in shown


def test_named_keys_alone_allow_a_gateway_behind_a_proxy():
    keys = ("shop:old", "shop:new")
    bind_gateway(ServerConfig(port=0, api_keys=keys, trusted_proxies=("127.0.0.1",))).close()


@pytest.mark.parametrize("entry", ["s3cret", "s3cret:", ":s3cret", "s3cret/1:x", "crm:s3cret"])
def test_a_bad_entry_is_named_by_its_place_and_never_quoted(entry):
    with pytest.raises(UserError, match=r"server\.api_keys: .*entry 2") as raised:
        bind_gateway(ServerConfig(port=0, api_keys=("shop:s3cret", entry)))
    assert "s3cret" not in str(raised.value)
