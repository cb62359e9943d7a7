"""What each address shows, the menu of tournaments, and a reverse proxy."""

import json

import pytest
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from rig import free_port, is_listening, need, until
from web_client import Web

LINES = random_lines(1000)


def test_the_menu_works_on_a_phone_and_markup_from_the_broker_stays_text(rig, mosquitto, page):
    long_name, markup = "c" * 64, "<img src=x onerror=alert(1)>"
    mosquitto.rps("play", rig.guide(LINES), "--name", long_name).ends()
    mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
    state = mosquitto.retained()["rps/default/state"] | {
        "phase": "failed",
        "reason": markup,
        "started_at": 0,
    }
    mosquitto.publish("rps/odd/state", json.dumps(state), "-r")
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(Web(mosquitto).url)
    expect(page.locator("#outcome .verdict")).to_have_text("Opponent wins by 3")
    page.get_by_label("Tournament").select_option(long_name)
    expect(page.locator("#facts")).to_have_text("Round 1,000 of 1,000")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Tournament").select_option("odd")
    page.reload()
    expect(page.locator("#notice")).to_have_text(f"No result: {markup}")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("name", "words"), [("a b", "a name has 1 to 64 letters"), ("west", "shows only 'east'")]
)
def test_a_name_that_cannot_be_shown_is_explained(mosquitto, page, name, words):
    page.goto(f"{Web(mosquitto, '--name', 'east').url}?name={name}")
    expect(page.locator("body")).to_contain_text(words)


def test_eight_tabs_work_behind_a_plain_nginx_on_another_port(rig, page):
    web, port = Web(rig, command="serve"), free_port()
    paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = f"""
        daemon off; master_process off; pid {rig.folder}/pid; error_log stderr; events {{}}
        http {{
            access_log off;
            {"".join(f"{each}_temp_path {rig.folder}/{each};" for each in paths)}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {web.url}; }} }}
        }}
    """
    rig.start(need("nginx"), "-e", "stderr", "-c", rig.file(config, ".conf"))
    until(lambda: is_listening(port))
    tabs = [page, *(page.context.new_page() for _ in range(7))]
    for tab in tabs:
        tab.goto(f"http://localhost:{port}/")
        expect(tab.get_by_text("Waiting for a tournament")).to_be_visible()
    page.locator("[type=file]").set_input_files(rig.guide(["A Y"] * 300_000))
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#files .fault")).to_contain_text("client_max_body_size")
    page.get_by_role("button", name="Play a generated guide").click()
    tabs[-1].get_by_role("button", name="Pause").click()
    for tab in tabs:
        expect(tab.locator("#phase")).to_have_text("paused")
    web.process.kill()
    expect(page.locator("#notice")).to_contain_text("server is away")
