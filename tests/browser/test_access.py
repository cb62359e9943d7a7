"""What a browser gets at a host name that is not allowed, and with other programs' cookies."""

from playwright.sync_api import expect
from web_client import Web


def test_a_host_name_that_is_not_allowed_gets_a_page_that_names_the_option(mosquitto, page):
    response = page.goto(Web(mosquitto).url.replace("127.0.0.1", "cup.localhost"))
    assert response.status == 403
    expect(page.locator("body")).to_contain_text("--allow-host cup.localhost")


def test_the_scoreboard_works_beside_the_cookies_of_other_programs(mosquitto, page):
    mosquitto.play(["A Y"], "--name", "ann").ends()
    url = Web(mosquitto).url
    page.context.add_cookies(
        [{"name": f"c{n}", "value": "x" * 4000, "url": url} for n in range(50)]
    )
    page.goto(f"{url}?standings")
    expect(page.get_by_role("link", name="ann", exact=True)).to_be_visible()
