"""`rps standings`, the list of entries and standings.csv give no false rank, pass or name."""

import csv
import json
import sys

import pytest
from oracle import EXAMPLE, assert_exact
from proxy import Proxy
from rig import ROOT
from test_many import store_copies
from web_client import Web

from rps_web.standings_csv import standings_line

BEST, WORST = ["B Z"] * 3, ["B X"]


def csv_rows(web):
    status, text = web.request("GET", "/standings.csv")
    assert status == 200, text
    return {row["name"]: row for row in csv.DictReader(text.splitlines())}


def test_one_name_alone_has_no_rank(embedded):
    for name, lines in ("best", BEST), ("worst", WORST):
        embedded.play(lines, "--name", name).result()
    table = embedded.rps("standings", "--name", "worst").ends().out
    assert table.splitlines()[1].split()[:3] == ["worst", "-", "finished"]
    web = Web(embedded, "--name", "worst")
    printed = embedded.rps("standings", "--name", "worst", "--json").result()
    for entry in printed, web.entry("worst"), *web.get("/api/tournaments"):
        assert (entry["rank"], entry["last_rank"]) == (None, None)
        assert_exact(entry["result"], WORST)
    assert csv_rows(web)["worst"]["rank"] == ""


def test_a_broker_that_replays_nothing_to_wildcards_gives_no_ranks(mosquitto):
    mosquitto.play(BEST, "--name", "best").result()
    with Proxy(mosquitto, replays_to_wildcards=False) as proxy:
        web = Web(proxy)
        assert web.get("/api/tournaments") == []
        mosquitto.play(WORST, "--name", "worst").result()
        assert web.entry("worst", lambda entry: entry["result"])["rank"] is None
        assert [each["last_rank"] for each in web.get("/api/tournaments")] == [None]
        assert csv_rows(web)["worst"]["rank"] == ""
        for path in "/api/tournaments", "/standings.csv":
            assert "wildcards" in web.exchange("GET", path)[0].headers["X-Limit-Notice"]
        assert "wildcards" in web.get("/view?standings")["limit_notice"]


SMALL_SERVER = """
from rps_cli.main import main
from rps_live.viewing.viewer import Viewer

Viewer.__init__.__kwdefaults__["most"] = 100
main()
"""


def test_a_server_with_too_many_names_says_so_until_enough_are_removed(rig, embedded):
    class SmallServer:
        def rps(*arguments):
            return rig.start(
                sys.executable, "-c", SMALL_SERVER, *arguments, "--broker", embedded.url
            )

    store_copies(embedded, "0.2.0", 111)
    web = Web(SmallServer)
    assert "not listed" in web.exchange("GET", "/standings.csv")[0].headers["X-Limit-Notice"]
    assert {row["rank"] for row in csv_rows(web).values()} == {""}
    for number in range(50, 60):
        embedded.publish(f"rps/cup-{number}/state", "", "-r")
    assert web.request("DELETE", "/api/tournaments/cup-60")[0] == 204
    web.entry("cup-10", lambda entry: entry["rank"])
    assert [row["rank"] for row in csv_rows(web).values()] == ["1"] * 100
    assert "X-Limit-Notice" not in web.exchange("GET", "/standings.csv")[0].headers


def test_the_exports_tell_a_pass_from_a_failure_and_from_no_scorer_at_all(rig, embedded):
    web, right = Web(embedded, command="serve"), ROOT / "examples/scorer.py"
    rig.start(sys.executable, right, "127.0.0.1", embedded.port, "passed")
    passed = embedded.produce(EXAMPLE, "--name", "passed", "--without", "move")
    both = "--without", "outcome", "--without", "move"
    embedded.produce(EXAMPLE, "--name", "absent", *both, "--timeout", 2).ends(4)
    embedded.produce(EXAMPLE, "--name", "built-in").result()
    assert_exact(passed.result(), EXAMPLE)
    for name in "passed", "built-in":
        web.result(name)

    printed = map(json.loads, embedded.rps("standings", "--json").ends().out.splitlines())
    for entries in list(printed), web.get("/api/tournaments"):
        assert [(each["name"], each["phase"], each["without"]) for each in entries] == [
            ("built-in", "finished", []),
            ("passed", "finished", ["move"]),
            ("absent", "failed", ["move", "outcome"]),
        ]
        *none, reason = (each["reason"] for each in entries)
        assert (none, "the move scorer" in reason) == ([None, None], True)
    assert [list(row.items())[-2:] for row in csv_rows(web).values()] == [
        [("without", ""), ("reason", "")],
        [("without", "move"), ("reason", "")],
        [("without", "move outcome"), ("reason", reason)],
    ]


def cells(name="ann", reason=None):
    entry = {"name": name, "phase": "failed", "last_rank": None, "last_result": None}
    [row] = csv.reader(standings_line(entry | {"without": [], "reason": reason}).splitlines())
    return row


@pytest.mark.parametrize(
    "name",
    ["007", "1e5", "1-2", "2026-01-31", "TRUE", "false", "MAR1", "sept-2", "June-5-26", "-A1"],
)
def test_a_name_that_a_spreadsheet_would_convert_is_marked_as_text(name):
    assert cells(name)[1] == f"'{name}"


@pytest.mark.parametrize(
    "name", ["ann", "a-b", "team1", "cup-2", "_7", "E5", "may", "mark1", "truest"]
)
def test_any_other_name_is_written_as_it_is(name):
    assert cells(name)[1] == name


def test_another_programs_reason_stays_one_cell_of_text():
    assert cells(reason='=1+1,"a"\n\x1b')[8:] == ["'" + r'=1+1,"a"\n\x1b']
