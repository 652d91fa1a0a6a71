"""Headless Chromium, for the pages that the gateway serves."""

import contextlib

from playwright.sync_api import sync_playwright

from tests.support.servers import need

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextlib.contextmanager
def browsing(**options):
    """A page that lists every URL it asked for, and fails the test if its scripts do."""
    program = need("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        page, errors = browser.new_page(**options), []
        page.urls = []
        page.on("request", lambda request: page.urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
