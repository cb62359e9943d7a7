"""The scoreboard behind `nginx/nginx.conf`, and a page at another origin that reads the API."""

import re
import sys

import pytest
from browsing import PAUSED, answer, button, finish
from club_proxy import HOST, MEMBER, ClubProxy
from oracle import EXAMPLE, assert_exact
from playwright.sync_api import expect
from rig import free_port, is_listening, until
from web_client import Web

FETCH = """([url, options]) => fetch(url, options).then((answer) => answer.text(), () => null)"""


@pytest.fixture
def new_tab(browser):
    """Opens a tab in a profile of its own, which accepts the test's certificate."""
    yield lambda **options: browser.new_page(ignore_https_errors=True, **options)
    for context in browser.contexts:
        context.close()


def test_a_visitor_watches_while_a_member_plays_steers_and_removes(rig, new_tab):
    web = Web(rig, "--allow-host", HOST, command="serve")
    url = ClubProxy(rig, web.port).url
    visitor = new_tab(http_credentials=MEMBER | {"password": "a guess"})  # and then Cancel
    member = new_tab(http_credentials=MEMBER)
    web.submit("cup", EXAMPLE, PAUSED)
    visitor.goto(f"{url.rstrip('/')}?name=cup")
    expect(visitor).to_have_url(f"{url}?name=cup")
    button(visitor, "Step").click()
    refusal = f"Not done: only members may play, steer or remove: log in at {url}login"
    expect(visitor.locator("#reply")).to_have_text(refusal)
    assert web.entry("cup")["scored"] == 0

    member.goto(f"{url}login")
    expect(member).to_have_url(url)
    button(member, "Resume").click()
    expect(visitor.locator("#phase")).to_have_text("finished")
    with visitor.expect_download() as download:
        visitor.get_by_role("link", name="Rounds as CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 4
    answer(member, button(member, "Remove"), accept=True)
    until(lambda: web.get("/api/tournaments") == [])

    member.goto(f"{url}?standings")
    (guide := rig.folder / "ann.txt").write_text("\n".join(EXAMPLE))
    member.locator("[type=file]").set_input_files(guide)
    button(member, "Play").click()
    expect(member).to_have_url(re.compile(r"/rps/\?name=ann$"))
    assert_exact(web.result("ann"), EXAMPLE)


def test_a_page_at_an_allowed_origin_reads_the_api_and_changes_nothing(rig, page):
    port = free_port()
    rig.start(sys.executable, "-m", "http.server", "-b", "127.0.0.1", port, cwd=rig.folder)
    web = Web(rig, "--allow-origin", f"http://localhost:{port}", command="serve")
    result, entry = finish(web, "ann", EXAMPLE), f"{web.url}api/tournaments/ann"
    until(lambda: is_listening(port))

    page.goto(f"http://localhost:{port}/")
    assert result["run"] in page.evaluate(FETCH, [entry, {}])
    assert len(page.evaluate(FETCH, [f"{entry}/rounds.csv", {}]).splitlines()) == 4
    header = "async (url) => (await fetch(url)).headers.get('Content-Disposition')"
    assert "ann.csv" in page.evaluate(header, f"{entry}/rounds.csv")
    upload = {"method": "POST", "body": "A X"}
    typed = upload | {"headers": {"Content-Type": "application/octet-stream"}}
    for options in ({"method": "DELETE"}, upload, typed):
        assert page.evaluate(FETCH, [entry, options]) is None
    assert page.evaluate(FETCH, [f"{web.url}view", {}]) is None
    assert web.result("ann") == result

    page.goto(f"http://127.0.0.1:{port}/")
    assert page.evaluate(FETCH, [entry, {}]) is None
