"""The widget on sites that are awkward, before a gateway that is scripted or real."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from bench.processes import wait_until
from reame_gateway.api.pages import widget_script
from tests.support.browser import MARKUP
from tests.support.servers import need

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "concierge.md").read_text()
WORDS = json.loads((ROOT / "gateway/reame_gateway/web/widget/words.json").read_text())
TAG, LATE_TAG = re.findall(r"```html\n(.*?)```", MANUAL, re.S)[:2]
ANSWER = {"status": "answered", "facts": ["Tea: 2 €"], "closest": [], "more": 0}
FROZEN = object()


class Site(ThreadingHTTPServer):
    """A page, and a gateway that gives the `replies` in turn."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.html, self.script, self.replies, self.posts = "", widget_script(), [], []
        self.closing = threading.Event()

    def visit(self, page, body="", attributes="", *, gateway=None, name="default", tag=TAG, **how):
        tag = tag.replace("https://llm.example.com", gateway.url if gateway else self.url)
        tag = tag.replace('"default"', f'"{name}" {attributes}')
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        self.html = f"<!doctype html>{head}<body>{body}{tag}"
        page.goto(self.url, **how)

    def sent(self, action):
        return [body for each, body in self.posts if each == action]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/widget.js":
            self.reply(self.server.script, "text/javascript")
        else:
            self.reply(self.server.html, "text/html")

    def do_POST(self):
        action = self.path.rpartition("/")[2]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.replies.pop(0) if action == "ask" else {}
        self.server.posts.append((action, body))
        if isinstance(reply, int):
            self.send_error(reply)
        else:
            self.reply(reply if reply is FROZEN else json.dumps(reply), "application/json")

    def reply(self, text, kind):
        if text is FROZEN:
            self.server.closing.wait(120)
            return
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def opener(page):
    return page.get_by_role("button", name="Ask us")


def ask(page, question):
    """Returns the reply's element."""
    if not page.get_by_role("dialog").is_visible():
        opener(page).click()
    page.get_by_label("Your question").fill(question)
    page.keyboard.press("Enter")
    return page.locator(".reply").last


def await_bottom(page, condition):
    """Waits until the button's lower edge meets the condition."""
    button = opener(page)
    wait_until(lambda: condition((box := button.bounding_box())["y"] + box["height"]), "it", 20)


BAR = """<div style="position: fixed; inset: auto 0 0; height: 120px; background: #ddd">Cookies?
  <button style="position: absolute; right: 16px; bottom: 16px"
    onclick="document.querySelector('#notice').remove()">Accept</button></div>"""
UNPINNED_BAR = BAR.replace("fixed", "absolute")
NOTICES = {
    "a bar": BAR,
    "in a shadow tree": f'<div><template shadowrootmode="open">{BAR}</template></div>',
    "on a backdrop": f'<div style="position: fixed; inset: 0">{UNPINNED_BAR}</div>',
}


@pytest.mark.parametrize("notice", NOTICES)
def test_the_button_clears_a_cookie_bar_and_comes_back_down(site, phone, notice):
    site.visit(phone, f'<div id="notice" hidden>{NOTICES[notice]}</div>')
    await_bottom(phone, lambda bottom: bottom == 640 - 12)
    phone.locator("#notice").evaluate("notice => notice.hidden = false")
    accept = phone.get_by_role("button", name="Accept")
    await_bottom(phone, lambda bottom: bottom < accept.bounding_box()["y"])
    accept.tap()
    await_bottom(phone, lambda bottom: bottom == 640 - 12)


def test_the_owner_can_move_the_button(site, phone):
    style = "<style>:root { --reame-bottom: 90px; --reame-side: 30px }</style>"
    site.visit(phone, style, 'data-position="left"')
    box = opener(phone).bounding_box()
    assert (box["x"], box["y"] + box["height"]) == (30, 640 - 90)
    opener(phone).tap()
    box = phone.get_by_role("dialog").bounding_box()
    assert box["x"] + box["width"] <= 360


def test_keys_typed_in_the_widget_do_not_reach_the_pages_shortcuts(site, page):
    shortcuts = """<input id="search"><script>
      var heard = [];
      for (const type of ["keydown", "keypress", "keyup"]) for (const capture of [true, false])
        document.addEventListener(type, (event) => {
          heard.push(event.key);
          if (event.key === "/") { event.preventDefault(); search.focus(); }
        }, capture);
    </script>"""
    site.replies = [ANSWER]
    site.visit(page, shortcuts)
    opener(page).click()
    page.keyboard.type("Open on 24/12?\n")
    expect(page.get_by_role("log")).to_contain_text("Tea: 2 €")
    page.keyboard.press("Escape")
    expect(opener(page)).to_be_focused()
    assert site.sent("ask") == [{"question": "Open on 24/12?"}] and page.evaluate("heard") == []
    page.locator("#search").press("a")
    assert "a" in page.evaluate("heard")


def test_the_pages_styles_change_nothing(site, page):
    def picture(style):
        site.visit(page, f"<style>{style}</style><main></main>")
        opener(page).click()
        panel = page.get_by_role("dialog")
        return panel.bounding_box(), panel.screenshot()

    awkward = """
      :not(:defined) { visibility: hidden; opacity: 0 }
      body > :not(main) { display: none !important }
      body { transform: translateZ(0); filter: invert(1); height: 10px; overflow: hidden }
      * { letter-spacing: 4px !important; text-transform: uppercase !important; direction: rtl;
          color: red !important; font: italic 30px serif !important }"""
    assert picture(awkward) == picture("")


@pytest.mark.parametrize(
    ("accent", "ink"), [("#ffe066", "0, 0, 0"), ("white", "0, 0, 0"), ("navy", "255, 255, 255")]
)
def test_the_words_are_readable_on_any_accent(site, page, accent, ink):
    site.visit(page, f"<style>body {{ --reame-accent: {accent} }}</style>")
    painted = """button => {
      const pen = new OffscreenCanvas(1, 1).getContext("2d");
      pen.fillStyle = getComputedStyle(button).color;
      pen.fillRect(0, 0, 1, 1);
      return pen.getImageData(0, 0, 1, 1).data.slice(0, 3).join(", ");
    }"""
    assert opener(page).evaluate(painted) == ink


@pytest.mark.parametrize(("tag", "event"), [(TAG, "domcontentloaded"), (LATE_TAG, "load")])
def test_a_frozen_gateway_does_not_stall_the_page(site, page, tag, event):
    site.script = FROZEN
    with page.expect_request("**/widget.js"):
        site.visit(page, "<h1>Shop</h1>", tag=tag, wait_until=event)
    expect(page.get_by_role("heading")).to_be_visible()


@pytest.mark.parametrize("fault", [FROZEN, 503, 429], ids=["frozen", "down", "limited"])
def test_a_failed_question_is_said_to_have_failed_and_need_not_be_retyped(site, page, fault):
    site.replies = [fault, ANSWER]
    page.clock.install()
    site.visit(page)
    reply, box = ask(page, "Tea?"), page.get_by_label("Your question")
    if fault is FROZEN:
        wait_until(lambda: site.sent("ask"), "the question")
        page.clock.fast_forward(31_000)
    expect(reply).to_contain_text(WORDS["en"]["limited" if fault == 429 else "failed"])
    expect(box).to_have_value("Tea?")
    page.get_by_role("button", name="Try again").click()
    expect(reply).to_have_text("Tea: 2 €")
    expect(box).to_have_value("")
    assert site.sent("ask") == [{"question": "Tea?"}] * 2


def test_nearest_lines_a_suggestion_a_follow_up_and_a_list_cut_short(site, page):
    site.replies = [
        {"status": "not_found", "facts": [], "closest": ["Tea: 2 €", MARKUP], "more": 0},
        {"status": "ambiguous", "facts": ["Tea: 2 €", "Chai: 3 €"], "closest": [], "more": 5},
    ]
    site.visit(page)
    reply = ask(page, "A cuppa?")
    expect(reply).to_contain_text("I could not find that; these lines are nearest")
    expect(reply).to_contain_text("or contact us")
    reply.get_by_role("button", name=MARKUP).dblclick()
    expect(reply).to_contain_text("Thank you")
    assert site.sent("suggest") == [{"question": "A cuppa?", "line": MARKUP}]
    assert page.locator("img, b").count() == 0
    expect(ask(page, "And hot?")).to_contain_text("Not all are shown (5 more)")
    assert site.sent("ask")[1] == {"question": "And hot?", "previous": "A cuppa?"}


def test_every_language_has_all_the_words():
    assert len(WORDS) >= 8
    for words in WORDS.values():
        assert words.keys() == WORDS["en"].keys() and "{count}" in words["more"]
    for name in WORDS["en"]:
        assert f"`data-{re.sub('[A-Z]', lambda capital: '-' + capital[0].lower(), name)}`" in MANUAL


def test_the_words_follow_the_page_and_can_be_overridden(site, page):
    in_german = '<script>document.documentElement.lang = "de-AT"</script>'
    for attributes, title in (("", "Fragen Sie uns"), ('data-lang="it"', "Chiedi a noi")):
        site.visit(page, in_german, attributes)
        expect(page.get_by_role("button", name=title)).to_be_visible()
    site.replies = [{"status": "not_found", "facts": [], "closest": [], "more": 0}]
    site.visit(page, "", 'data-lang="xx" data-title="Help" data-not-found="Ring <b>us</b>."')
    page.get_by_role("button", name="Help").click()
    expect(ask(page, "Parking?")).to_have_text("Ring <b>us</b>.")


def test_page_views_leave_the_allowance_for_questions_whole(site, page, gateway):
    sheet = {"facts": ["Tea: 2 €"], "origins": [site.url]}
    gateway.send("/v1/concierge/views", sheet, method="PUT")
    for _ in range(5):
        with page.expect_response("**/warm"):
            site.visit(page, gateway=gateway, name="views")
    for _ in range(4):
        expect(ask(page, "Tea")).to_contain_text("Tea: 2 €")


def test_a_site_that_is_not_allowed_is_told_so_and_named_in_the_log(site, page, gateway):
    gateway.send("/v1/concierge/closed", {"facts": ["Tea: 2 €"]}, method="PUT")
    site.visit(page, gateway=gateway, name="closed")
    expect(ask(page, "Tea")).to_have_text(WORDS["en"]["notAllowed"])
    assert f'"origin": "{site.url}"' in gateway.process.log.read_text()


def test_the_manuals_requests_work_once_a_key_is_set(gateway):
    need("curl")
    sheet = {"text": (ROOT / "deploy" / "demo" / "index.html").read_text()}
    gateway.send("/v1/concierge/default", sheet, method="PUT")
    commands = re.findall(r"^curl (?:.*\\\n)*.*", MANUAL, re.M)
    assert commands
    for command in commands:
        command = command.replace("localhost:8080", gateway.url)
        environment = os.environ | {"REAME_SERVER_API_KEY": gateway.key}
        done = subprocess.run(["sh", "-c", command], env=environment, capture_output=True, cwd=ROOT)
        assert "error" not in json.loads(done.stdout), command
