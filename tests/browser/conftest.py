"""A real Chromium for the scoreboard's tests."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright
from rig import PATIENCE, Port, Rig, free_port, need, until
from web_client import Web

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
    yield from open_tab(browser)


@pytest.fixture
def phone(browser):
    size = {"width": 360, "height": 640}
    yield from open_tab(browser, viewport=size, has_touch=True, is_mobile=True)


@pytest.fixture
def stranger(browser):
    """A tab whose user guesses a password when asked for one, and then gives up."""
    yield from open_tab(browser, http_credentials={"username": "ann", "password": "a guess"})


def open_tab(browser, **options):
    """A tab in a fresh profile. An uncaught error in any script fails the test."""
    context, errors = browser.new_context(**options), []
    context.on("weberror", lambda error: errors.append(error.error))
    yield context.new_page()
    for tab in context.pages:
        tab.unroute_all(behavior="ignoreErrors")
    context.close()
    assert errors == []


@pytest.fixture(params=["embedded", "mosquitto"])
def web(request, rig):
    """A test's own `rps serve`, on each kind of broker. Its `broker` starts other clients."""
    if request.param == "embedded":
        broker = Port(rig, free_port())
        web = Web(rig, "--mqtt-port", broker.port, command="serve")
    else:
        broker = request.getfixturevalue("mosquitto")
        web = Web(broker, command="serve")
    web.broker = broker
    return web


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("serve"))) as rig:
        yield Web(rig, command="serve")


@pytest.fixture
def served(shared_server):
    """`rps serve`, with no tournaments. It is shared within a module, so tests must not kill it."""

    def is_cleared():
        entries = shared_server.get("/api/tournaments")
        for entry in entries:
            if entry["live"]:
                shared_server.post('{"action": "stop"}', f"/control?name={entry['name']}")
            shared_server.request("DELETE", f"/api/tournaments/{entry['name']}")
        return not entries and not shared_server.get("/view")["tournaments"]

    until(is_cleared)
    return shared_server
