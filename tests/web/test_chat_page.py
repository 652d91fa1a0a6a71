"""The chat at `/`: what it shows is what happened, and what the model is given."""

import json
import re
import signal
import unicodedata

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from bench.processes import is_listening, wait_until
from tests.support.browser import MARKUP, fits_the_screen, open_with_key
from tests.support.fleets import Fleet
from tests.support.paced_worker import paced_worker
from tests.support.servers import Api

# In UTF-8 it ends with a byte that is a space in Latin-1.
KEY = "clé-città"
MANY_LINES = "".join(f"Line {n}\n" for n in range(80))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        Fleet("arca", tmp_path_factory.mktemp("chat"), None) as fleet,
        paced_worker(fleet.store.client) as worker,
    ):
        process = fleet.start_gateway(server_api_key=KEY)
        api = Api(process.port, KEY)
        api.process, api.worker = process, worker
        yield api


def open_chat(page, server):
    # Every message then reaches the worker.
    page.set_extra_http_headers({"Cache-Control": "no-cache"})
    open_with_key(page, server, "")
    expect(page.get_by_role("status")).to_have_text("1 worker ready")


def say(page, text):
    expect(button(page, "Send")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def notice(page):
    return page.locator(".notice").last


def last_answer(page):
    return page.locator(".assistant > p").last


def start_answer(page, server, question, text):
    say(page, question)
    answer = server.worker.next_answer()
    answer.write(text)
    expect(last_answer(page)).to_have_text(text)
    return answer


def scroll_log(page, top):
    page.get_by_role("log").evaluate("(log, top) => { log.scrollTop = top; }", top)


def broken_answers(server):
    """Those that began with status 200, and are not counted as answered."""
    families = text_string_to_metric_families(server.send("/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == name and s.labels.items() >= labels.items()
        )

    begun = total("reame_http_request_seconds_count", route="/v1/chat/completions", status="200")
    return begun - total("reame_answers_total")


@pytest.mark.parametrize("screen", ["page", "phone"])
def test_a_reader_can_scroll_up_and_still_sees_an_answer_break(server, request, screen):
    page, broken = request.getfixturevalue(screen), broken_answers(server)
    open_chat(page, server)
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    answer, log = start_answer(page, server, "Count.", MANY_LINES), page.get_by_role("log")
    distance_to_end = "log => log.scrollHeight - log.scrollTop - log.clientHeight"
    assert log.evaluate("log => log.scrollTop") > 500 and log.evaluate(distance_to_end) < 2

    scroll_log(page, 100)
    answer.write("away")
    expect(last_answer(page)).to_contain_text("away")
    scroll_log(page, 1e6)
    answer.write(f"{MANY_LINES}followed")
    expect(last_answer(page)).to_contain_text("followed")
    assert log.evaluate(distance_to_end) < 2
    scroll_log(page, 100)
    answer.write(f"{MANY_LINES}unseen")
    expect(last_answer(page)).to_contain_text("unseen")
    answer.hang_up()
    expect(notice(page)).to_contain_text("This answer is incomplete. The worker w-paced stopped")
    expect(notice(page).locator("p")).to_be_in_viewport(ratio=0.99)
    assert log.evaluate("log => log.scrollTop") == 100 and fits_the_screen(page)
    wait_until(lambda: broken_answers(server) > broken, "the broken answer's record", 30)

    button(page, "Retry").click()
    retried = server.worker.next_answer()
    retried.finish("Done.")
    expect(page.locator(".assistant > p")).to_have_text(["Done."])
    expect(notice(page)).to_be_hidden()
    assert retried.messages == [("user", "Count.")]


def test_the_model_is_given_what_is_on_screen(server, page):
    open_chat(page, server)
    page.get_by_label("Message").fill("One")
    button(page, "Send").dblclick()
    server.worker.next_answer().finish("First")
    expect(page.locator(".assistant small")).to_contain_text("tokens reused")

    say(page, "Two")
    server.worker.next_answer()
    button(page, "Stop").click()
    expect(notice(page)).to_contain_text("Stopped before the answer began.")
    for status, words in ((None, "The server did not answer."), (502, "(HTTP 502)")):
        page.route("**/completions", failing_with(status), times=1)
        say(page, f"Lost {status}")
        expect(notice(page)).to_contain_text(words)
    button(page, "Edit").click()
    expect(page.get_by_label("Message")).to_have_value("Lost 502")

    start_answer(page, server, "Three", "Half of")
    button(page, "Stop").click()
    expect(notice(page)).to_contain_text("Stopped before the end.")
    answer = start_answer(page, server, "Four", "Fourth")
    assert answer.messages == [
        ("user", "One"),
        ("assistant", "First"),
        ("user", "Two\n\nLost None\n\nThree"),
        ("assistant", "Half of"),
        ("user", "Four"),
    ]
    answer.finish("", "length")
    button(page, "Retry without the earlier messages").click()
    assert server.worker.next_answer().messages == [("user", "Four")]
    button(page, "New chat").click()
    expect(page.get_by_role("log")).to_be_empty()
    assert start_answer(page, server, "Five", "Fifth").messages == [("user", "Five")]


def failing_with(status):
    """As a proxy does, or else as the network does."""
    return lambda route: route.fulfill(status=status, body="<html>") if status else route.abort()


def test_the_chat_outlasts_a_reload(server, page):
    open_chat(page, server)
    start_answer(page, server, MARKUP, MARKUP).finish(MANY_LINES)
    start_answer(page, server, "Go on.", "Half of")
    page.get_by_label("Message").fill("Not sent yet")
    page.reload()
    expect(page.locator(".user")).to_have_text([MARKUP, "Go on."])
    expect(last_answer(page)).to_have_text("Half of")
    expect(last_answer(page)).to_be_in_viewport()
    expect(page.get_by_label("Message")).to_have_value("Not sent yet")
    assert page.locator("#log img, #log b").count() == 0

    button(page, "Retry").click()
    earlier = [("user", MARKUP), ("assistant", MARKUP + MANY_LINES)]
    assert server.worker.next_answer().messages == [*earlier, ("user", "Go on.")]
    button(page, "New chat").click()
    expect(page.get_by_role("log")).to_be_empty()
    page.reload()
    expect(page.get_by_role("status")).to_have_text("1 worker ready")
    expect(page.get_by_role("log")).to_be_empty()


def test_a_gateway_that_freezes_or_dies_is_reported_in_plain_words(server, page):
    def has_given_up():
        page.clock.fast_forward(60_000)
        texts = notice(page).text_content(), page.get_by_role("status").text_content()
        return "The server stopped responding." in texts[0] and "did not answer" in texts[1]

    page.clock.install()
    open_chat(page, server)
    start_answer(page, server, "Hello", "Before the freeze")
    server.process.child.send_signal(signal.SIGSTOP)
    try:
        wait_until(has_given_up, "the page to give up")
        expect(page.locator("#figures")).to_have_class("stale")
    finally:
        server.process.child.send_signal(signal.SIGCONT)

    start_answer(page, server, "Again", "Before the kill")
    server.process.kill()
    server.process.start()
    server.process.wait_until(lambda: is_listening(server.port), "the gateway")
    expect(notice(page)).to_contain_text("incomplete. The connection to the server broke.")
    expect(page.get_by_role("status")).to_have_text("1 worker ready")
    expect(page.locator("#figures")).not_to_have_class("stale")


def test_a_reply_that_breaks_off_is_reported_in_plain_words_on_every_page(server, page):
    open_chat(page, server)
    page.route(re.compile("/(metrics|v1/.*)$"), lambda route: route.fulfill(body='{"data": ['))
    for path in ("", "tasks", "concierge"):
        page.goto(f"{server.url}/{path}")
        expect(page.locator("#state")).to_have_text("The connection to the server broke.")


def test_a_key_with_accents_is_taken_however_a_client_writes_it(server, page):
    def status(header, value):
        return Api(server.port).send("/v1/models", headers={header: value}).status

    for key in (KEY.encode(), KEY.encode("latin-1"), unicodedata.normalize("NFD", KEY).encode()):
        assert status("Authorization", b"Bearer " + key) == status("x-api-key", key) == 200
    for key in (b"cle-citta", b"cl?-citt?", "clè-città".encode("latin-1"), b"\xff"):
        assert status("Authorization", b"Bearer " + key) == 401

    page.goto(server.url)
    page.get_by_label("needs its API key").fill("clé-€\x01")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That key is wrong.")).to_be_visible()
    page.get_by_label("needs its API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_visible()


def test_a_real_worker_runs_out_of_context_and_then_dies(tiny, tmp_path, page):
    def never_ending(route):
        only_the_letter_a = {"logit_bias": {"262": 100}}
        route.continue_(post_data=json.dumps(route.request.post_data_json | only_the_letter_a))

    with Fleet("arca", tmp_path, tiny) as fleet:
        [worker] = fleet.workers("box", model_context_length=256).values()
        page.route("**/completions", never_ending)
        page.goto(fleet.gateway().url)
        say(page, "hello")
        expect(notice(page)).to_contain_text("cut off, because the model's context is full")

        say(page, "long " * 100)
        expect(notice(page)).to_contain_text("the model will not see this message")
        expect(notice(page)).to_contain_text("maximum context length is 256 tokens")
        say(page, "go on")
        expect(page.locator("small").last).to_contain_text("1 early exchange left out")
        expect(notice(page)).to_contain_text("cut off")
        expect(last_answer(page)).to_contain_text("aaaa")

        expect(page.get_by_role("status")).to_have_text("1 worker ready")
        worker.kill()
        expect(page.get_by_role("status")).to_contain_text("No worker is ready")
