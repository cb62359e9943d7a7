"""A real Chromium for the scoreboard's tests."""

import pytest
from playwright.sync_api import expect, sync_playwright
from rig import PATIENCE, need

NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
]
expect.set_options(timeout=PATIENCE * 1000)


# Not for the whole session: Playwright runs an event loop, which would block the async tests.
@pytest.fixture(scope="module")
def browser():
    program = need("chromium", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def page(browser):
    """A tab in a fresh profile. An uncaught error in any script fails the test."""
    context, errors = browser.new_context(), []
    context.on("weberror", lambda error: errors.append(error.error))
    yield context.new_page()
    context.close()
    assert errors == []
