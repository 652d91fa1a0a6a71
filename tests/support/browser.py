"""Headless Chromium, for the pages that the gateway serves."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import need

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    """It runs an event loop in this thread, so it must be closed before any async test."""
    program = need("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        yield browser


@contextlib.contextmanager
def new_page(browser, **options):
    """A page that lists every URL it asked for, and fails the test if its scripts do."""
    with browser.new_context(**options) as context:
        page, errors = context.new_page(), []
        page.urls = []
        page.on("request", lambda request: page.urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@contextlib.contextmanager
def browsing(**options):
    with chromium() as browser, new_page(browser, **options) as page:
        yield page


def open_with_key(page, api, path):
    page.goto(f"{api.url}/{path}")
    page.get_by_label("needs its API key").fill(api.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_visible()


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
