"""The page at `/`, in a real browser."""

import json

from playwright.sync_api import expect

from tests.support.browser import MARKUP, browsing


def test_the_page_asks_for_the_key_chats_in_plain_text_and_shows_live_figures(api):
    def constrain(route):
        form = {"response_format": {"type": "choice", "choices": [MARKUP]}}
        route.continue_(post_data=json.dumps(route.request.post_data_json | form))

    origin = f"http://127.0.0.1:{api.port}/"
    with browsing() as page:
        page.route("**/v1/chat/completions", constrain)
        page.goto(origin)
        for key in ("wrong", "sesame-1234"):
            page.get_by_label("needs its API key").fill(key)
            page.get_by_role("button", name="Unlock").click()
            expect(page.get_by_text("That key is wrong.")).to_be_visible(visible=key == "wrong")
        expect(page.locator("#workers")).to_contain_text("smollm")
        page.get_by_label("Message").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator(".assistant small")).to_contain_text("tokens reused", timeout=30_000)
        expect(page.locator(".assistant > p")).to_have_text(MARKUP)
        assert page.locator("#log img, #log b").count() == 0 and page.title() == "Reame"
        api.chat("One more, from elsewhere.")
        expect(page.locator("#answered")).to_have_text(f"{api.counters()['answers']:,}")
        assert all(url.startswith(origin) for url in page.urls)
