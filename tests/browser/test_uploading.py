"""The form that plays pasted, chosen, dropped and generated guides."""

from oracle import random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def test_guides_can_be_pasted_chosen_dropped_and_generated(rig, page):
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
