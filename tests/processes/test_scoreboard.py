"""The page, in a real browser."""

import json
import re
import signal

import pytest
from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect, sync_playwright
from proxy import Proxy
from rig import PATIENCE, free_port, is_listening, need, until
from web_client import Web

LINES = random_lines(1000)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
]
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    program = need("chromium", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page, errors = browser.new_context().new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []


def test_a_tournament_from_waiting_to_the_result_by_keyboard_alone(rig, mosquitto, page):
    def press(name, typed=None):
        target = page.get_by_role("spinbutton" if typed else "button", name=name, exact=True)
        expect(target).to_be_visible()
        until(
            lambda: (
                page.keyboard.press("Tab")
                or target.evaluate("node => node === document.activeElement")
            )
        )
        page.keyboard.type(f"{typed or ''}\n")

    web, requests = Web(mosquitto), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(web.url)
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    play = mosquitto.rps("play", rig.guide(LINES), "--paused", "--rate", 2, "--json")
    press("Step")
    expect(page.locator("#facts")).to_have_text("Round 1 of 1,000 · 2 rounds/s · 8:20 left")
    press("Round", typed=600)
    expect(page.locator("#move .total")).to_have_text(f"{running(LINES, 'move')[600][0]:,}")
    expect(page.locator("#outcome .opponent-total")).to_have_text(
        f"{running(LINES, 'outcome')[600][1]:,}"
    )

    expect(page.locator("#move .recent li").first).to_contain_text("600")
    chart = page.locator("polyline.move").get_attribute("points")
    assert len(chart.split()) >= 5
    page.reload()
    expect(page.locator("polyline.move")).to_have_attribute("points", chart)

    press("Rounds/s", typed=3)
    expect(page.locator("#facts")).to_contain_text("3 rounds/s")
    press("Resume")
    expect(page.locator("#phase")).to_have_text("playing")
    press("Full speed")
    final = play.result()["move"]
    lead = final["total"] - final["opponent_total"]
    expect(page.locator("#move .verdict")).to_have_text(
        f"You win by {lead}" if lead > 0 else f"Opponent wins by {-lead}"
    )
    expect(page.locator("#delivery")).to_contain_text("rounds/s")
    assert all(url.startswith(web.url) for url in requests)


def test_it_says_who_is_away_and_recovers(mosquitto, page):
    roles, web, notice = mosquitto.consumers(), Web(mosquitto), page.locator("#notice")
    mosquitto.produce(LINES, "--paused")
    page.goto(web.url)
    expect(page.locator("#phase")).to_have_text("paused")
    for process, words, restart in [
        (roles["outcome"], "Waiting for the outcome scorer", lambda: mosquitto.consumer("outcome")),
        (mosquitto.process, "The broker is away", mosquitto.start),
        (web.process, "server is away", web.start),
    ]:
        process.kill()
        expect(notice).to_contain_text(words)
        restart()
        expect(notice).to_be_hidden()
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Stop").click()
    expect(notice).to_contain_text("No result: stopped by a control")


def test_the_page_shows_a_result_that_the_broker_dropped(rig, mosquitto, page):
    lost = []

    def lose_the_result_once(packet):
        if lost or b"/result" not in packet:
            return packet
        lost.append(packet)
        return None

    with Proxy(mosquitto, lose_the_result_once) as proxy:
        page.goto(Web(proxy).url)
        mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
        expect(page.locator("#outcome .verdict")).to_have_text("Opponent wins by 3")
    assert lost


def test_a_choice_of_tournaments_on_a_phone_with_the_brokers_text_as_text(rig, mosquitto, page):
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


def test_play_serves_the_page_too(rig, page):
    port = free_port()
    play = rig.rps("play", rig.guide(EXAMPLE), "--web", "--port", port, "--paused").says("paused")
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_role("button", name="Resume").click()
    play.ends()
    expect(page.locator("#move .verdict")).to_have_text("A draw")


def test_an_evening_of_guides_brought_to_the_page(rig, page):
    web, files = Web(rig, command="serve"), [rig.folder / "Zoë's guide.txt", rig.folder / "bob.csv"]
    files[0].write_text("\n".join(LINES))
    files[1].write_text("them,me\nA,Y\n", "utf-16")
    page.goto(web.url)
    page.get_by_label("Speed").select_option("max")
    page.get_by_label("Guide", exact=True).fill("A Y\nB W")
    page.get_by_label("Name", exact=True).fill("ann")
    page.locator("[type=file]").set_input_files(files)
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#fault")).to_contain_text("line 2: found 'B W'")
    expect(page.locator("#reply")).to_contain_text("bob: line 1: skipped 'them,me'")
    expect(page.locator("textarea")).to_have_value("A Y\nB W")
    expect(page.locator("#standings .rank")).to_have_text(["1", "2"])
    expect(page.locator("#standings tbody a")).to_have_text(["Zoe-s-guide", "bob"])

    page.locator("textarea").fill("A Y\nB Z")
    page.get_by_label("Start paused").check()
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page).to_have_url(f"{web.url}?name=ann")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#move .verdict")).to_have_text("ann wins by 14")
    page.get_by_role("button", name="Play again").click()
    expect(page.locator("#move .previous")).to_have_text("Previous run: 17 to 3 in 2 rounds")
    page.go_back()
    expect(page).to_have_url(f"{web.url}?standings")

    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['C X'], 'cy.txt')); return d }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#files input")).to_have_value("cy")
    page.get_by_role("button", name="Play a generated guide").click()
    expect(page.locator("#facts")).to_contain_text("Round 0 of 2,500")


def test_the_chart_and_the_last_rounds_come_from_the_log(mosquitto, page):
    mosquitto.play(LINES).ends()
    page.goto(Web(mosquitto).url)
    for name in ("move", "outcome"):
        tiles = [re.compile(f"^{number:,}") for number in range(1000, 995, -1)]
        expect(page.locator(f"#{name} .recent li")).to_have_text(tiles)
    assert len(page.locator("polyline.move").get_attribute("points").split()) == 501
    page.get_by_role("slider").press("Home")
    expect(page.locator("#probe b")).to_contain_text("Round 1:")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#probe .move")).to_contain_text(
        "{} to {}".format(*running(LINES, "move")[2])
    )
    page.get_by_role("slider").hover()
    expect(page.locator("#probe b")).to_contain_text(re.compile(r"Round 4\d\d:"))
    for link, start in [("Rounds as CSV", b"run,round,"), ("Chart as an image", b"\x89PNG")]:
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        assert download.value.path().read_bytes().startswith(start)


def test_controls_reach_the_tournament_on_the_screen(mosquitto, page):
    web = Web(mosquitto)
    mosquitto.consumers()
    mosquitto.produce(LINES, "--name", "alpha", "--rate", 1)
    page.goto(web.url)
    page.get_by_role("button", name="Pause").dblclick(delay=100)
    expect(page.locator("#reply")).to_have_text("Confirmed")
    page.get_by_role("spinbutton", name="Round", exact=True).fill("900")
    mosquitto.produce(LINES, "--name", "beta", "--paused")
    expect(page.locator("#tournaments option")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text("Round 900 of")
    page.get_by_role("spinbutton", name="Round", exact=True).fill("1001")
    page.keyboard.press("Enter")
    expect(page.locator("#reply")).to_have_text("Not done: the guide ends at round 1,000")
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("button", name="Stop").click()
    assert page.url == f"{web.url}?name=alpha"
    assert [(each["phase"], each["scored"]) for each in web.get("/api/tournaments")] == [
        ("paused", 900),
        ("paused", 0),
    ]
    page.goto(f"{web.url}?name=gamma")
    expect(page.get_by_text("There is no tournament named “gamma”")).to_be_visible()


@pytest.mark.parametrize("hung", ["broker", "producer", "server"])
def test_a_control_that_cannot_arrive_is_reported_and_never_arrives_late(mosquitto, page, hung):
    web, producer = Web(mosquitto), mosquitto.play(LINES, "--paused", "--rate", 5)
    process = {"broker": mosquitto.process, "producer": producer, "server": web.process}[hung]
    page.goto(web.url)
    expect(page.locator("#facts")).to_contain_text("left")
    process.signal(signal.SIGSTOP)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#reply")).to_contain_text("Not done")
    expect(page.locator("#facts")).to_have_text("Round 0 of 1,000")
    expect(page.locator("#phase")).to_have_text("unknown" if hung == "server" else "interrupted")
    process.signal(signal.SIGCONT)
    expect(page.locator("#notice")).to_be_hidden()
    expect(page.locator("#reply")).to_be_hidden()
    assert "paused at round 0 " in mosquitto.control("rate", 6).out


def test_a_loop_says_so_and_can_be_stopped_between_runs(mosquitto, page):
    page.goto(Web(mosquitto).url)
    play = mosquitto.play(EXAMPLE, "--loop")
    expect(page.locator("#move .previous")).to_contain_text("15 to 15")
    expect(page.locator("#facts")).to_contain_text("loops, and starts again shortly")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Stop").click()
    play.ends(4)
    expect(page.get_by_role("button", name="Play again")).to_be_visible()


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


MISFITS = """() => {
    const nodes = [...document.querySelectorAll(".duel strong, .recent li, td, button")];
    const cut = nodes.filter((node) => {
        const [own, room] = [node, node.parentElement].map((each) => each.getBoundingClientRect());
        const spills = own.left < room.left - 1 || own.right > room.right + 1;
        return own.width && (spills || node.scrollWidth > node.clientWidth + 1);
    });
    const wide = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
    return [...wide, ...cut.map((node) => node.textContent)];
}"""


@pytest.mark.parametrize("font", ["Inter", "DejaVu Sans", "monospace"])
def test_a_million_rounds_fit_at_any_width(mosquitto, page, font):
    def enlarge(route):
        """The true view, with the longest numbers that a million rounds can give."""
        view = route.fetch().json()
        for each in filter(None, [view["board"], *(view["standings"] or [])]):
            each |= {"rounds": 10**6, "scored": 10**6}
            each |= {"move_total": 8_888_888, "outcome_total": 8_888_888}
            for totals in (
                each["result"] and (each["result"]["move"], each["result"]["outcome"])
            ) or ():
                totals |= {"total": 8_888_888, "opponent_total": 2_000_000, "wins": 888_888}
            for row in each.get("last", []):
                row["round"] += 999_000
        route.fulfill(json=view)

    mosquitto.play(LINES, "--name", "W" * 64).ends()
    mosquitto.play(LINES, "--name", "live", "--paused").says("paused")
    web = Web(mosquitto)
    page.route("**/view*", enlarge)
    for address, shown in [(f"?name={'W' * 64}", ".recent li"), ("?standings", "td.sum")]:
        page.goto(web.url + address)
        page.evaluate("font => document.documentElement.style.fontFamily = font", font)
        expect(page.locator(shown).first).to_contain_text(re.compile("1,000,000|17,777,776"))
        for width in (320, 375, 600, 820, 821, 900, 1024, 1280, 1920):
            page.set_viewport_size({"width": width, "height": 1080 if width > 1280 else 768})
            until(
                lambda: not page.evaluate(MISFITS),
                lambda: f"{page.evaluate(MISFITS)} to fit in {page.viewport_size}",
            )
    page.unroute_all(behavior="ignoreErrors")


def test_on_a_phone_the_phase_and_messages_stay_beside_the_buttons(mosquitto, page):
    roles = mosquitto.consumers()
    mosquitto.produce(LINES, "--paused", "--skip-to", 5)
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(Web(mosquitto).url)
    expect(page.locator("#facts")).to_contain_text("Round 5 of")
    roles["move"].kill()
    page.get_by_role("spinbutton", name="Round", exact=True).fill("2")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Stop").scroll_into_view_if_needed()
    for part in ("#phase", "#notice", "#reply", "#stop"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert min(each.bounding_box()["height"] for each in page.get_by_role("button").all()) >= 44
