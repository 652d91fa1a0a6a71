"""The concierge on a real server: the owner's routes, the visitors', the cascade and the widget."""

import base64
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from bench.processes import wait_until
from tests.support.browser import browsing
from tests.support.endpoint import mock_endpoint
from tests.support.fleets import Fleet
from tests.support.servers import Api, serving

DEMO = Path(__file__).parents[2] / "deploy" / "demo"
SHOP = "https://shop.example"
SHEET = "Haircut: £20\nBeard trim: £9\nShave: £14"
CAMPSITE = [
    *("Pitch – July: £25", "Pitch – August: £30", "Cabin – July: £70", "Cabin – August: £85"),
    *(
        "Room – 1 night: £50",
        "Room – 2 nights: £90",
        "Suite – 1 night: £80",
        "Suite – 2 nights: £150",
    ),
    *("Dogs: £3 per night", "Firewood: £8 per bag", "Sauna: £5", "Check-in: from 2pm"),
]
DOUBTFUL = "How much is a quick beard tidy?"


@pytest.fixture(scope="module")
def install_encoders(embedders, retrieval_embedder, reranker):
    """Puts the default models into a home, as `reame pull` would."""

    def install(home):
        for file in (embedders["minilm-multilingual"][1], retrieval_embedder, reranker):
            (folder := home / "models" / file.stem).mkdir(parents=True)
            (folder / file.name).symlink_to(file)
        return home

    return install


def await_models(api):
    wait_until(lambda: api.send("/v1/concierge/default/warm", b"").json["warm"], "the models")


@pytest.fixture(scope="module")
def server(smollm_nuc, install_encoders, tmp_path_factory):
    with mock_endpoint() as endpoint:
        settings = {
            "server_api_key": "owner",
            "server_trusted_proxies": "127.0.0.1",
            "concierge_requests_per_minute": 6,
            "cache_semantic": True,
            "cache_semantic_threshold": 0.85,
            "escalation_endpoint": endpoint.url,
        }
        flags = ["--concierge", DEMO / "index.html"]
        home = install_encoders(tmp_path_factory.mktemp("home"))
        with serving(smollm_nuc, home, *flags, **settings) as api:
            await_models(api)
            api.endpoint = endpoint
            yield api


def put(api, name, text, **fields):
    return api.send(f"/v1/concierge/{name}", {"text": text, **fields}, method="PUT")


def ask(api, name, question, **headers):
    return api.send(f"/v1/concierge/{name}/ask", {"question": question}, headers)


def test_a_file_is_served_as_default_and_warms_the_models(server):
    assert server.send("/v1/concierge/default/warm", b"").json["warm"]
    assert server.counters()["prefill_tokens"] > 300
    line = "Prices – Oak parquet – Price: €80 per m² · Time on site: 4 days"
    found = ask(server, "default", "How much is oak parquet?").json
    expected = {"status": "answered", "answer": line, "facts": [line], "tier": "selector"}
    assert found == expected | {"closest": [], "more": 0}
    smooth = ask(server, "default", "how much would that smooth floor cost for my living room?")
    assert "resin floor" in (smooth.json["facts"] or smooth.json["closest"])[0]
    marble = ask(server, "default", "Marble tiles").json
    assert marble["facts"] == [] and "Ceramic tiles" in marble["closest"][0]
    assert "warning" not in server.send("/v1/concierge/default").json


@pytest.fixture(scope="module")
def campsite(server):
    """Asks its concierge. The escalation model gives nothing usable, so the selector stands."""
    server.send("/v1/concierge/campsite", {"facts": CAMPSITE}, method="PUT")

    def reply(question, previous=None):
        server.endpoint.says("?")
        body = {"question": question, "previous": previous}
        return server.send("/v1/concierge/campsite/ask", body).json

    return reply


@pytest.mark.parametrize(
    ("previous", "question", "facts"),
    [
        (None, "A pitch in August", ["Pitch – August: £30"]),
        (None, "A pitch in June", []),
        (None, "How much is a pitch?", ["Pitch – July: £25", "Pitch – August: £30"]),
        (None, "How much is a room for 3 nights?", []),
        (None, "How long does a sauna take?", []),
        ("How much is a suite for one night?", "and for two nights?", ["Suite – 2 nights: £150"]),
        ("How much is a cabin in July?", "and in August?", ["Cabin – August: £85"]),
        ("How much is a cabin in July?", "and in June?", []),
        ("How much is a cabin in July?", "Is there wifi?", []),
        ("Do you have a sauna?", "How much is it?", ["Sauna: £5"]),
    ],
)
def test_it_answers_offers_or_refuses(campsite, previous, question, facts):
    reply = campsite(question, previous)
    assert reply["facts"] == facts and len(reply["closest"]) == (0 if facts else 3)


@pytest.mark.parametrize(
    ("question", "line"),
    [
        ("Can I pay with Mastercard?", 0),
        ("Dove posso lasciare l'auto?", 1),
        ("Is there wifi?", None),
    ],
)
def test_a_common_question_needs_no_word_of_its_line(server, question, line):
    notes = ["Info: We take cash only.", "Info: There is free parking in the yard."]
    put(server, "notes", "\n".join([SHEET, *notes]))
    server.endpoint.says("?")
    assert ask(server, "notes", question).json["facts"] == ([] if line is None else [notes[line]])


def test_the_concierges_embedder_is_not_the_default_for_clients(server):
    assert server.send("/v1/embeddings", {"input": "Tea"}).json["model"] == "minilm-multilingual"
    assert "granite-multilingual" in server.process.log.read_text()


def test_an_old_price_in_a_stored_line_reaches_no_visitor(server):
    server.send("/v1/concierge/sale", {"facts": ["Haircut: ~~25 €~~ 19 €"]}, method="PUT")
    assert ask(server, "sale", "How much is a haircut?").json["answer"] == "Haircut: 19 €"


def test_a_list_that_is_cut_short_says_so(server):
    names = ["Margherita", "Marinara", "Diavola", "Napoli", "Funghi", "Tonno", "Romana", "Bufalina"]
    pizzas = [f"Pizza {name}: {price} €" for price, name in enumerate([*names, "Calzone"], 7)]
    put(server, "menu", "\n".join([*pizzas, "Water: 2 €"]))
    reply = ask(server, "menu", "How much is a pizza?").json
    assert (reply["status"], reply["facts"], reply["more"]) == ("ambiguous", pizzas[:7], 2)


def test_a_greeting_is_neither_answered_nor_listed(server):
    put(server, "polite", f"{SHEET}\nEmail: hello@barber.example")
    for greeting in ("Hello", "Guten Tag!", "こんにちは", "Grazie mille"):
        reply = ask(server, "polite", greeting).json
        assert (reply["facts"], reply["closest"]) == ([], [])
    assert unanswered(server, "polite") == {}


def test_a_link_answers_its_questions_paraphrases(server, campsite):
    paraphrases = [
        "Can we take our four legged friends with us?",
        "Posso portare il mio amico a quattro zampe?",
    ]
    assert [campsite(each)["answer"] for each in paraphrases] == [None, None]
    link(server, "campsite", "Can I bring my four-legged friend?", "Dogs: £3 per night")
    assert {campsite(each)["answer"] for each in paraphrases} == {"Dogs: £3 per night"}
    assert campsite("Is there anything to eat?")["answer"] is None


def test_new_facts_take_effect_at_once_and_a_bad_source_leaves_the_old(server):
    for price in ("£20", "£25"):
        assert put(server, "barber", f"Haircut: {price}").json["facts"] == [f"Haircut: {price}"]
        assert ask(server, "barber", "haircut price").json["answer"] == f"Haircut: {price}"
    for bad in ("", "\0\1\2", "x" * (5 << 20)):
        assert put(server, "barber", bad).status == 400
    assert put(server, "barber", SHEET, origins=["shop.example/page"]).status == 400
    assert ask(server, "barber", "haircut price").json["answer"] == "Haircut: £25"
    for question in (" ", "why " * 200, "x" * 100_000):
        assert ask(server, "barber", question).json["error"]["param"] == "question"
    assert server.send("/v1/concierge/barber", method="DELETE").json["deleted"]
    assert ask(server, "barber", "haircut price").status == 404


def test_the_owner_sees_what_went_unanswered(server):
    put(server, "gaps", SHEET)
    for question in ("Is there parking?", "Do you have wifi?", "is there parking", "Shave price?"):
        ask(server, "gaps", question)
    ask(server, "gaps", "A secret?", **{"Cache-Control": "no-store"})
    listed = server.send("/v1/concierge/gaps/unanswered").json["data"]
    assert [(each["question"], each["count"]) for each in listed] == [
        ("is there parking", 2),
        ("Do you have wifi?", 1),
    ]


def link(api, name, question, line):
    return api.send(f"/v1/concierge/{name}/links", {"question": question, "line": line})


def unanswered(api, name):
    listed = api.send(f"/v1/concierge/{name}/unanswered").json["data"]
    return {each["question"]: each["suggestions"] for each in listed}


def test_facts_come_as_lines_or_files_and_origins_alone_leave_them(server):
    def send(**body):
        return server.send("/v1/concierge/forms", body, method="PUT")

    assert send(origins=[SHOP]).status == 400
    lines = ["# Our prices", "**Tea** 2 €"]
    assert send(facts=[*lines, " ", lines[0]]).json["facts"] == lines
    assert send(origins=[SHOP]).json["facts"] == lines
    file = {"name": "prices.txt", "data": base64.b64encode(SHEET.encode()).decode()}
    described = send(files=[file]).json
    assert (described["facts"], described["origins"]) == (SHEET.splitlines(), [SHOP])
    for bad in ({}, {"facts": []}, {"text": SHEET, "facts": lines}):
        assert send(**bad).status == 400
    assert {"name": "forms"} in server.send("/v1/concierge").json["data"]


def test_a_click_only_suggests_and_a_link_answers_through_a_change_of_price(server):
    question, line = "What would it set me back to look like Kojak?", "Shave: £14"
    put(server, "learns", SHEET)
    assert line in ask(server, "learns", question).json["closest"]
    for clicked in (line, "Visit spam.example"):
        server.send("/v1/concierge/learns/suggest", {"question": question, "line": clicked})
    assert ask(server, "learns", question).json["status"] == "not_found"
    assert unanswered(server, "learns") == {question: [line]}
    assert link(server, "learns", question, line).json["links"] == [
        {"question": question, "line": line}
    ]
    assert unanswered(server, "learns") == {}
    put(server, "learns", SHEET.replace("£14", "£16"))
    assert ask(server, "learns", question.upper()).json["answer"] == "Shave: £16"
    assert link(server, "learns", question, None).json["links"] == []
    assert ask(server, "learns", question).json["status"] == "not_found"


def test_lines_that_are_added_at_the_same_time_are_all_kept(server):
    put(server, "adds", SHEET)
    lines = [f"Locker {number}: £{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda line: link(server, "adds", f"{line}?", line), lines)
        assert {reply.status for reply in replies} == {200}
    assert set(server.send("/v1/concierge/adds").json["facts"]) == {*SHEET.splitlines(), *lines}
    for bad in (" ", "x" * 5000):
        assert link(server, "adds", "Why?", bad).json["error"]["param"] == "line"
    assert link(server, "absent", "Why?", "Because.").status == 404


def test_with_no_model_a_file_is_followed_and_edits_outlive_a_restart(
    install_encoders, embedders, home, tmp_path
):
    def running(origins):
        settings = {"concierge_origins": origins, "concierge_embedding_model": other_embedder}
        return serving(None, home, "--concierge", file, **settings)

    def shown(field):
        return api.send("/v1/concierge/default").json[field]

    install_encoders(home)
    other_embedder = embedders["minilm"][1]
    (file := tmp_path / "prices.txt").write_text(SHEET)
    edited = ["Haircut: £23", "Beard trim: £9", "Shave: £14", "Wash: £3"]
    with running("https://old.example") as api:
        edit = {"facts": edited, "origins": ["https://old.example", SHOP]}
        api.send("/v1/concierge/default", edit, method="PUT")
        file.write_text("")
        wait_until(lambda: "keeps its facts" in api.process.log.read_text(), "the refusal")
        file.write_text(SHEET.replace("£9", "£10"))
        edited[1] = "Beard trim: £10"
        wait_until(lambda: shown("facts") == edited, "the file's change")
        assert api.chat("Hi").json["error"]["code"] == "no_model"
    with running("https://new.example") as api:
        assert (shown("facts"), shown("origins")) == (edited, [SHOP, "https://new.example"])
        assert ask(api, "default", "How much is a haircut?").json["answer"] == "Haircut: £23"
        await_models(api)
        put(api, "pets", f"{SHEET}\nInfo: No animals, please.")
        assert ask(api, "pets", "Can I bring my dog?").json["answer"] == "Info: No animals, please."


@pytest.mark.parametrize(
    ("says", "facts", "tier"),
    [
        ("Beard trim: £9", ["Beard trim: £9"], "escalation"),
        ("Not stated", [], "escalation"),
        ("Beard trim: £1", None, "selector"),
    ],
)
def test_a_doubt_goes_up_the_cascade_and_no_model_can_invent_a_price(server, says, facts, tier):
    put(server, "doubt", SHEET)
    server.endpoint.says(json.dumps({"fact": says}))
    found = ask(server, "doubt", DOUBTFUL).json
    assert found["tier"] == tier and set(found["facts"]) <= set(SHEET.splitlines())
    assert facts in (None, found["facts"])


def test_a_listed_origin_opens_ask_and_warm_of_that_concierge_and_nothing_else(server):
    put(server, "open", SHEET, origins=["HTTPS://Shop.example:443/"])
    put(server, "shut", SHEET)
    visitor, site = Api(server.port), {"Origin": SHOP, "X-Forwarded-For": "192.0.2.1"}
    reply = ask(visitor, "open", "Shave price?", **site)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    preflight = site | {"Access-Control-Request-Method": "POST"}
    assert visitor.send("/v1/concierge/open/ask", None, preflight, "OPTIONS").status == 204
    assert ask(visitor, "open", "Shave price?").status == 401
    assert ask(visitor, "open", "Shave price?", Origin="https://other.example").status == 403
    for method, path in [
        ("POST", "concierge/shut/ask"),
        ("POST", "concierge/absent/ask"),
        ("POST", "chat/completions"),
        ("GET", "concierge/open"),
        ("PUT", "concierge/open"),
        ("GET", "concierge/open/unanswered"),
    ]:
        assert visitor.send(f"/v1/{path}", b"{}", site, method).status == 403


def test_each_visitor_has_a_rate_that_a_forged_header_does_not_raise(server):
    put(server, "busy", SHEET, origins=[SHOP])

    def visit(forwarded, api=None):
        headers = {"Origin": SHOP, "X-Forwarded-For": forwarded}
        return ask(api or Api(server.port), "busy", "Shave price?", **headers)

    replies = [visit(f"10.0.0.{number}, 192.0.2.7") for number in range(7)]
    assert [reply.status for reply in replies] == [200] * 6 + [429]
    assert (
        int(replies[-1].headers["Retry-After"]) > 1
        and replies[-1].headers["Access-Control-Allow-Origin"]
    )
    assert visit("192.0.2.8").status == visit("192.0.2.7", server).status == 200


def test_the_widget_on_a_phone_by_keyboard_with_text_as_text(server, tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    markup = "<img src=x onerror=alert(1)>"
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        browsing(viewport={"width": 360, "height": 640}) as page,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin, gateway = f"http://127.0.0.1:{site.server_port}", f"http://127.0.0.1:{server.port}"
        put(server, "site", f"Oak parquet: €80 {markup}", origins=[origin])
        demo = (DEMO / "index.html").read_text().replace("http://localhost:8080", gateway)
        (tmp_path / "index.html").write_text(demo.replace('"default"', '"site"'))
        with page.expect_response("**/site/warm", timeout=60_000) as warming:
            page.goto(origin)
        assert warming.value.ok
        page.get_by_role("button", name="Ask us").press("Enter")
        for question, answer in (
            ("oak parquet price", f"€80 {markup}"),
            ("parking?", "could not find that"),
        ):
            page.keyboard.type(f"{question}\n")
            expect(page.get_by_role("log")).to_contain_text(answer)
        box = page.get_by_role("dialog").bounding_box()
        assert page.locator("img").count() == 0 and 0 <= box["x"] <= 360 - box["width"]
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Ask us")).to_be_focused()
        site.shutdown()


def test_a_paraphrase_reuses_an_answer_only_when_all_else_is_the_same(server):
    def cache(question, system=None, **fields):
        return server.chat(question, system, **fields).headers["X-Reame-Cache"]

    first = server.chat("How do I reset my password?")
    again = server.chat("How can I reset my password?")
    assert (again.headers["X-Reame-Cache"], again.text) == ("semantic", first.text)
    assert cache("How do I reset my password?") == "hit"
    assert cache("How do I not reset my password?") == "miss"
    assert cache("How can I reset my password?", "Be brief.") == "miss"
    assert cache("How can I reset my password?", cache_salt="other") == "miss"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Is 12 prime?", "Is 13 prime?"),
        ("A table for two", "A table for three"),
        ("What is 3 + 4?", "What is 3 * 4?"),
        ("Trains from Rome to Milan", "Trains from Milan to Rome"),
        ("Paris weather today", "Rome weather today"),
        ("Why can I log in?", "Why can't I log in?"),
        ("Pizza con glutine", "Pizza senza glutine"),
        ("Warum funktioniert meine Karte?", "Warum funktioniert meine Karte nicht?"),
        ("open on monday?", "open on sunday?"),
    ],
)
def test_numbers_names_and_negation_veto_a_paraphrase(server, first, second):
    texts = (first, second, f"{first} ")
    replies = [server.chat(text, max_tokens=1, cache_salt=first) for text in texts]
    assert [each.headers["X-Reame-Cache"] for each in replies] == ["miss", "miss", "semantic"]


def test_a_sheet_is_changed_and_listed_on_a_cluster(tmp_path):
    with Fleet("cluster", tmp_path, None) as fleet:
        put(api := fleet.gateway(), "b", SHEET)
        assert "Wash: £3" in link(api, "b", "Shampoo?", "Wash: £3").json["facts"]
        assert api.send("/v1/concierge").json["data"] == [{"name": "b"}]


def test_gateways_share_facts_and_serve_them_without_arca_or_any_worker(tmp_path):
    with Fleet("arca", tmp_path, None) as fleet:
        one, two = fleet.gateway(), fleet.gateway()
        assert "words alone" in put(one, "b", SHEET).json["warning"]
        assert "no embedding worker" in one.process.log.read_text()
        assert ask(two, "b", "haircut price").json["answer"] == "Haircut: £20"
        put(one, "b", "Haircut: £21")
        assert ask(two, "b", "haircut price").json["answer"] == "Haircut: £21"
        fleet.store.stop()
        assert ask(two, "b", "haircut price").json["answer"] == "Haircut: £21"
        assert ask(two, "b", "Is there parking?").json["status"] == "not_found"
        assert put(one, "b", SHEET).status == 503
        fleet.store.start()
        three = fleet.gateway()
        wait_until(lambda: three.send("/v1/concierge/b").status == 200, "ARCA")
        assert fleet.store.client.ttl("reame:concierge:b") == -1
