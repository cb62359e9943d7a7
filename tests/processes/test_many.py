"""The web server and `rps standings` with many tournaments, or many requests at once."""

import json
from concurrent.futures import ThreadPoolExecutor

from oracle import EXAMPLE, true_rows
from paho.mqtt import publish
from proxy import PUBLISH, Proxy
from rig import ROOT, until
from web_client import Web

from rps_web.write_routes import AT_ONCE


def store_copies(broker, release, count, change=lambda number, channel, message: message):
    """Retain that many copies of a release's finished tournament, as cup-0, cup-1 and so on."""
    stored = json.loads((ROOT / f"tests/stored/{release}.json").read_text())
    messages = [
        (f"rps/cup-{number}/{channel}", json.dumps(change(number, channel, message)), 1, True)
        for number in range(count)
        for topic, message in stored.items()
        if (channel := topic.removeprefix("rps/finished/")) != topic
    ]
    publish.multiple(messages, hostname="127.0.0.1", port=broker.port)


def test_250_tournaments_have_the_same_ranks_everywhere(mosquitto):
    def change(number, channel, message):
        if channel == "result":  # the oldest is the best, and its time is in milliseconds
            move = message["move"] | {"total": 1000 - number}
            return message | {"move": move, "finished_at": 1.8e12 / (1 + 999 * number)}
        return message | {"started_at": number}

    store_copies(mosquitto, "0.1.0", 250, change)
    web = Web(mosquitto)
    entries = web.get("/api/tournaments")
    assert [(each["name"], each["rank"], each["last_rank"]) for each in entries] == [
        (f"cup-{number}", number + 1, number + 1) for number in range(250)
    ]
    printed = mosquitto.rps("standings", "--json").ends().out.splitlines()
    assert [json.loads(line)["rank"] for line in printed] == [each["rank"] for each in entries]
    best = mosquitto.rps("standings").ends().out.splitlines()[1]
    assert best.split() == ["cup-0", "1", "finished", "3", "1000", "12", "1012", "-"]
    for number in (0, 249):
        entry = web.get(f"/api/tournaments/cup-{number}")
        assert (entry["rank"], entry["scores"]["outcome"]["total"]) == (number + 1, 12)
    view = web.get("/view?standings")
    assert [each["last_rank"] for each in view["standings"]] == list(range(1, 201))
    assert (view["total"], view["limit_notice"], view["mixed_lengths"]) == (250, "", False)
    assert len(web.request("GET", "/standings.csv")[1].splitlines()) == 1 + 250
    view = web.get("/view")
    assert view["name"] == "cup-249" in view["tournaments"]
    status, text = web.request("GET", "/api/tournaments/cup-0/rounds.csv")
    assert (status, "has no log" in text) == (404, True)


def test_many_requests_at_once_all_succeed_with_the_broker_far_away(mosquitto):
    store_copies(mosquitto, "0.2.0", 120)
    web, names = Web(mosquitto.behind_a_line(0.1)), [f"cup-{number}" for number in range(120)]
    with ThreadPoolExecutor(len(names)) as pool:
        boards = pool.map(lambda name: web.board(name, lambda board: board["last"]), names[:60])
        tables = pool.map(web.rows, names[60:])
        assert [board["last"][0]["round"] for board in boards] == [3] * 60
        assert list(tables) == [true_rows(EXAMPLE)] * 60
        answers = pool.map(lambda number: web.submit(f"new-{number}", EXAMPLE), range(AT_ONCE + 2))
        assert sorted(status for status, _ in answers) == [202] * AT_ONCE + [429] * 2


def test_a_replay_that_overflows_the_queue_of_stock_mosquitto_is_completed(mosquitto):
    store_copies(mosquitto, "0.1.0", 2002)
    far = mosquitto.behind_a_line(width=50e6 / 8)
    standings = far.rps("standings", "--json")
    until(lambda: standings.popen.poll() is not None)
    ranks = [json.loads(line)["rank"] for line in standings.out.splitlines()]
    # Which of the two it is depends on the size of the system's socket buffers.
    assert (standings.popen.returncode, ranks) in [(0, [1] * 2002), (4, [None] * len(ranks))]


def test_a_list_that_may_be_short_has_no_ranks_anywhere(mosquitto):
    store_copies(mosquitto, "0.1.0", 100)
    with Proxy(mosquitto, drops=lambda kind, number: kind == PUBLISH and number > 60) as proxy:
        standings, web = proxy.rps("standings", "--json"), Web(proxy)
        assert {json.loads(line)["rank"] for line in standings.ends(4).out.splitlines()} == {None}
        answers = [web.request("GET", path) for path in ("/api/tournaments", "/standings.csv")]
        assert [status for status, _ in answers] == [503, 503]
        for notice in (standings.err, answers[0][1], web.get("/view?standings")["limit_notice"]):
            assert "max_queued_messages" in notice
