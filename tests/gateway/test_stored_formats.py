"""What version 1 of each format holds, byte for byte. Every later release must still open these."""

from tests.support.fleets import Fleet

SESSION = "sess_" + "a" * 40
RECORDS = [
    '{"type":"header","version":1,"created":1700000000}',
    '{"type":"turn","id":"1","messages":[{"role":"assistant","content":"","tool_calls":'
    '[{"id":"c","name":"clock","arguments":{"zone":"UTC"}}]}],"setting":{"model":"m","salt":"s",'
    '"toolbox":{"tools":[{"name":"clock","parameters":"{}"}],"only":["clock"]},"thinking":false}}',
    '{"type":"saved"}',
]
SHEET = '{"facts":["Tea: 2 €"],"origins":["https://shop.example"],"version":1}'
QUESTION = '{"question":"Coffee?","last_asked":1700000000,"count":1,"version":1}'


def test_version_1_opens_and_a_newer_one_is_refused_untouched(tmp_path):
    with Fleet("arca", tmp_path, None) as fleet:
        api, store = fleet.gateway(), fleet.store.client
        store.rpush(f"reame:session:{SESSION}", *RECORDS)
        store.hset("reame:concierge:tea", mapping={"revision": "1", "sheet": SHEET})
        store.rpush("reame:unanswered:tea", QUESTION)
        session = api.send(f"/v1/sessions/{SESSION}").json
        assert (session["model"], session["saved_messages"]) == ("m", 1)
        assert session["messages"][0]["tool_calls"][0]["function"]["arguments"] == '{"zone":"UTC"}'
        assert api.send("/v1/concierge/tea").json["facts"] == ["Tea: 2 €"]
        assert api.send("/v1/concierge/tea/unanswered").json["data"][0]["question"] == "Coffee?"

        store.lpush(f"reame:session:{SESSION}", RECORDS[0].replace(":1,", ":2,"))
        store.hset("reame:concierge:tea", mapping={"revision": "2", "sheet": SHEET[:-2] + "2}"})
        for path in (f"/v1/sessions/{SESSION}", "/v1/concierge/tea"):
            assert "newer Reame" in api.send(path).json["error"]["message"]
        assert store.llen(f"reame:session:{SESSION}") == 4
