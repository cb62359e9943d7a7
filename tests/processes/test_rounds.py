"""Reading rounds back: `rps rounds`, `rps_live.rounds`, and the log behind them."""

import asyncio
import csv
import json
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from oracle import EXAMPLE, assert_exact, brief, codes, random_lines, true_rows
from proxy import PUBACK, PUBLISH, Connection, Proxy, split_string
from rig import PATIENCE, ROOT, Mosquitto, until
from web_client import Web

import rps_live
from rps_core.protocol.rules import checksum

LINES = random_lines(2600)
ROWS = true_rows(LINES)


def test_readers_before_during_and_after_a_run_get_the_same_rows(broker):
    early = broker.rps("rounds")
    play = broker.play(LINES, "--rate", 50, "--skip-to", 700)
    early.says(",705,")
    during = broker.rps("rounds", "--from", 690).says(",710,")
    broker.control("rate", "max")
    result = play.result()
    assert early.rows() == broker.rps("rounds").rows() == ROWS
    assert during.rows() == ROWS[689:]
    assert broker.rps("rounds", "--from", 2601).rows() == []
    last = broker.rps("rounds", "--from", 2600, "--json").result()
    assert (last["run"], last["move_total"]) == (result["run"], result["move"]["total"])
    assert list(last.items())[-1] == ("rounds", 2600)


def test_score_gives_the_same_rows_without_the_run(rig, mosquitto):
    run = mosquitto.play(EXAMPLE).result()["run"]
    offline = rig.rps("score", rig.guide(EXAMPLE), "--rounds").ends().out.splitlines()
    assert offline == [
        "round,opponent,advice,move_total,outcome_total,"
        "move_shape,move_result,move_points,move_opponent_total,"
        "outcome_shape,outcome_result,outcome_points,outcome_opponent_total,rounds",
        "1,A,Y,8,4,paper,win,8,1,rock,draw,4,4,3",
        "2,B,X,9,5,rock,loss,1,9,rock,loss,1,12,3",
        "3,C,Z,15,12,scissors,draw,6,15,rock,win,7,15,3",
    ]
    read_back = mosquitto.rps("rounds").ends().out.splitlines()
    assert read_back == [f"run,{offline[0]}", *(f"{run},{line}" for line in offline[1:])]
    as_json = rig.rps("score", rig.guide(LINES), "--rounds", "--json").ends().out.splitlines()
    assert [brief(json.loads(line)) for line in as_json] == ROWS
    assert list(json.loads(as_json[0])) == offline[0].split(",")


def test_the_pages_as_any_client_sees_them_and_their_removal(broker):
    first = broker.play(LINES).result()
    assert broker.retained("rps/default/log/+") == {
        f"rps/default/log/{start // 500}": {
            "run": first["run"],
            "first": start + 1,
            "codes": codes(LINES[start : start + 500]).decode(),
            "checksum": checksum(codes(LINES[: start + 500])),
        }
        for start in range(0, 2600, 500)
    }
    broker.play(LINES[:600], "--replace").ends()
    assert sorted(broker.retained("rps/default/log/+")) == [
        "rps/default/log/0",
        "rps/default/log/1",
    ]
    assert broker.retained("rps/default/previous") == {"rps/default/previous": first}
    assert "2 pages of the log" in broker.control("clear").out
    assert broker.retained() == {}


def test_a_stopped_run_keeps_what_it_played(broker):
    broker.play(LINES, "--paused", "--skip-to", 777)
    following = broker.rps("rounds").says(",777,")
    broker.control("stop")
    assert following.rows(4) == broker.rps("rounds").rows(4) == ROWS[:777]
    assert "stopped by a control after 777" in following.err
    refused = broker.rig.rps("score", broker.rig.file(following.out)).ends(2)
    assert "it ends at round 777, but its guide has 2,600" in refused.err


def test_the_csv_of_a_stopped_run_is_not_taken_for_its_guide(rig):
    web = Web(rig, command="serve")
    web.submit("cup", LINES, "paused=true")
    web.steer("cup", "skip-to", 495)
    web.entry("cup", lambda entry: entry["scored"] == 495)
    web.steer("cup", "stop")
    _, download = web.request("GET", "/api/tournaments/cup/rounds.csv")
    refused = rig.rps("score", rig.file(download)).ends(2)
    assert "it ends at round 495, but its guide has 2,600" in refused.err
    assert not refused.out


def test_a_reader_survives_a_broker_that_loses_everything(mosquitto):
    play = mosquitto.play(LINES, "--rate", 50, "--skip-to", 1200)
    reader = mosquitto.rps("rounds").says(",1210,")
    mosquitto.process.kill()
    reader.says("lost the broker")
    mosquitto.start()
    play.says("connected to the broker")
    mosquitto.control("rate", "max", "--timeout", 30)
    assert reader.rows() == ROWS


def test_a_reader_that_is_overtaken_by_a_newer_run_says_so(mosquitto):
    lines = random_lines(45_000)
    mosquitto.play(lines).ends()
    reader = mosquitto.rps("rounds", stdout=subprocess.PIPE)
    with reader.popen.stdout as pipe:
        head = pipe.readline() + pipe.readline()  # and then the pipe fills
        mosquitto.play(EXAMPLE, "--replace").ends()
        rows = [brief(row) for row in csv.DictReader((head + pipe.read()).decode().splitlines())]
    assert "a newer run has displaced it" in reader.ends(4).err
    assert rows == true_rows(lines)[: len(rows)]


def test_a_missing_or_changed_page_is_an_error_and_never_a_gap(mosquitto):
    mosquitto.play(LINES).ends()
    page = mosquitto.retained("rps/default/log/3")["rps/default/log/3"]
    mosquitto.publish("rps/default/log/3", json.dumps(page | {"codes": "1" * 500}), "-r")
    assert mosquitto.rps("rounds").rows(4) == ROWS[:1500]
    mosquitto.publish("rps/default/log/1", "", "-r")
    reader = mosquitto.rps("rounds")
    assert reader.rows(4) == ROWS[:500]
    assert "after 500 of its rounds: the rest of its log is not on the broker" in reader.err


def test_a_reader_of_a_killed_producer_gives_what_there_is_and_then_gives_up(mosquitto):
    mosquitto.consumers()
    producer = mosquitto.produce(LINES, "--paused", "--skip-to", 600).says("600 of 2600")
    producer.kill()
    assert mosquitto.rps("rounds", "--timeout", 3).rows(4) == ROWS[:600]


def test_a_read_only_login_reads_it_all(rig):
    acl = rig.file("topic read rps/#\nuser host\ntopic readwrite #\n")
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {acl}")
    broker.play(LINES, "--username", "host").ends()
    assert broker.rps("rounds").rows() == ROWS


def test_a_broker_that_keeps_no_pages_still_gives_the_totals(rig):
    channels = ["state", "rounds", "score/+", "result", "control", "status/+"]
    acl = rig.file("".join(f"topic readwrite rps/+/{each}\n" for each in channels))
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {acl}")
    play = broker.play(LINES)
    assert_exact(play.result(), LINES)
    assert "does not keep the log" in play.err
    assert "has no log" in broker.rps("rounds").ends(4).err


def test_a_broker_that_hangs_up_on_a_page_still_gives_the_totals(mosquitto, monkeypatch):
    """Some brokers answer a forbidden publish by hanging up, where Mosquitto just drops it."""

    def refuse_pages(self, kind, head, body, pass_on=Connection._from_client):
        if kind == PUBLISH and "/log/" in split_string(body)[0]:
            # Hanging up sooner would make the real broker discard what it has not read yet.
            until(lambda: self._counts[PUBACK] >= published[self])
            raise ConnectionAbortedError
        published[self] += kind == PUBLISH
        pass_on(self, kind, head, body)

    published = Counter()
    monkeypatch.setattr(Connection, "_from_client", refuse_pages)
    with Proxy(mosquitto) as proxy:
        play = proxy.play(LINES[:500])
        assert_exact(play.result(), LINES[:500])
    assert "does not keep the log" in play.err


@pytest.mark.parametrize("bottleneck", ["20 KB/s", "1 KiB packets"])
def test_a_scorer_and_a_reader_catch_up_through(rig, bottleneck):
    name, lines = "n" * 64, random_lines(30_000)
    limit = "max_packet_size 1024" if "packets" in bottleneck else ""
    broker = Mosquitto(rig, f"allow_anonymous true\n{limit}")
    narrow = broker if limit else broker.behind_a_line(width=20_000)
    roles, tap = broker.consumers(), broker.tap(f"rps/{name}/score/move")
    producer = broker.produce(lines, "--name", name, "--paused", "--skip-to", 29_999)
    reader = narrow.rps("rounds", "--name", name)
    tap.sees("score/move", lambda score: score["round"] == 29_999, name)
    roles["move"].kill()
    broker.publish(f"rps/{name}/score/move", "", "-r")
    narrow.consumer("move", "--name", name)
    broker.control("resume", "--name", name)
    assert_exact(producer.result(), lines)
    assert producer.result()["delivery"]["move"]["resent"] >= 29_999
    assert "lost the broker" not in producer.err
    assert reader.rows() == true_rows(lines)


def test_new_skips_the_run_that_is_over(mosquitto):
    mosquitto.play(EXAMPLE).ends()
    replays = []
    with Proxy(mosquitto, lambda packet: replays.append(b"/result" in packet) or packet) as proxy:
        rounds, watch = (
            proxy.rps("rounds", "--new"),
            proxy.rps("watch", "--new", "--exit", "--json"),
        )
        until(lambda: sum(replays) == 2)
        result = mosquitto.play(LINES, "--replace").result()
        assert rounds.rows() == ROWS
        updates = [json.loads(line) for line in watch.ends().out.splitlines()]
    assert {each["run"] for each in updates} == {result["run"]}


async def test_a_script_that_plays_a_second_guide_gets_that_ones_result(mosquitto):
    mosquitto.play(LINES).ends()
    async with asyncio.timeout(PATIENCE), rps_live.Subscriber(mosquitto.url, new=True) as cup:
        mosquitto.play(EXAMPLE, "--replace").ends()  # it blocks the loop, as subprocess.run would
        result = await anext(each async for each in cup if isinstance(each, rps_live.Result))
    assert_exact(result.model_dump(), EXAMPLE)


async def test_a_reader_that_is_blocked_for_a_whole_run_misses_nothing(mosquitto):
    play, rows = mosquitto.play(LINES, "--rate", 50), []
    async for row in rps_live.rounds(mosquitto.url, start=3):
        rows.append(brief(row._asdict()))
        if row.round == 5:
            mosquitto.control("rate", "max")
            play.ends()
    assert rows == ROWS[2:]


def test_the_examples_run_beside_a_users_own_packages(rig, mosquitto):
    (rig.folder / "consumers.py").write_text("raise SystemExit('this is not ours')")
    (rig.folder / "simulator").mkdir()
    (rig.folder / "simulator/__init__.py").write_text("raise SystemExit('nor is this')")
    mosquitto.play(["A Y", "A X", "B Z", "C X", "A Y", "B X"]).ends()
    for script, words in [("streaks.py", "streak in 6 rounds is 3"), ("follow.py", "result 37")]:
        copy = shutil.copy(ROOT / "examples" / script, rig.folder)
        assert words in rig.start(sys.executable, copy, mosquitto.url).ends().out


@pytest.mark.parametrize("how", ["leaves", "breaks"])
def test_a_program_on_a_stock_loop_ends_without_a_traceback(rig, mosquitto, how):
    mosquitto.play(LINES).ends()
    program = {
        "leaves": "async with Subscriber(url) as cup: await asyncio.sleep(0.3)",
        "breaks": "async for row in rounds(url): break",
    }[how]
    if how == "leaves":
        mosquitto.process.signal(signal.SIGSTOP)  # so the handshake hangs
    source = f"""
import asyncio
from rps_live import Subscriber, rounds
async def main(url):
    {program}
asyncio.run(main("{mosquitto.url}"))
"""
    assert rig.start(sys.executable, "-W", "error", "-c", source).ends().err == ""


def test_standings_rank_the_finished_and_give_the_phase_of_the_rest(mosquitto):
    mosquitto.consumers()
    for name, lines in [("ann", EXAMPLE), ("bob", LINES), ("cy", EXAMPLE)]:
        mosquitto.produce(lines, "--name", name).ends()
    mosquitto.produce(LINES, "--name", "dead", "--paused").says("paused").kill()
    mosquitto.produce(EXAMPLE, "--name", "live", "--paused", "--skip-to", 2).says("2 of 3")
    found = list(map(json.loads, mosquitto.rps("standings", "--json").ends().out.splitlines()))
    assert [(each["name"], each["rank"], each["phase"]) for each in found] == [
        ("bob", 1, "finished"),
        ("ann", 2, "finished"),
        ("cy", 2, "finished"),
        ("live", None, "paused"),
        ("dead", None, "interrupted"),
    ]
    assert_exact(found[0]["result"], LINES)
    assert found[1]["result"]["finished_at"] < found[0]["result"]["finished_at"]
    assert found[3]["result"] is None
    table = [line.split() for line in mosquitto.rps("standings").ends().out.splitlines()]
    assert table[2][:7] == ["ann", "2", "finished", "3", "15", "12", "27"]
    assert table[4] == ["live", "-", "paused", "2/3", "9", "5", "-", "-"]


def test_a_login_that_may_not_read_the_log_of_a_live_run_is_told_so(rig):
    acl = rig.file("topic read rps/+/state\nuser host\ntopic readwrite #\n")
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {acl}")
    broker.play(LINES, "--username", "host", "--paused", "--skip-to", 600).says("600 of 2600")
    assert "may not read log/+" in broker.rps("rounds", "--timeout", 1).ends(4).err
