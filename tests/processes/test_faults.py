"""Crashes, drops and restarts in mid-stream, with real processes on Mosquitto."""

import asyncio
import json
import signal

import pytest
from oracle import EXAMPLE, POINTS, assert_exact, codes, random_lines, row, running, true_rows
from proxy import Proxy
from rig import PATIENCE, Mosquitto, until

from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Broker, Settings
from rps_core.mqtt.shell import drive
from rps_core.protocol.topics import CHANNELS, Envelope
from rps_live.viewing.viewer import Viewer
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer

LINES = random_lines(2500)


class RunInProgress:
    """A tournament that is under way, and too slow to end before `finish`."""

    def __init__(self, broker, via=None):
        self.broker, self.tap = broker, broker.tap()
        self.roles = (via or broker).consumers()
        self.producer = (via or broker).produce(LINES, "--rate", 40)
        self.run = self.tap.sees_round(10)["run"]

    def finish(self):
        self.broker.control("rate", "max", "--timeout", 30)
        result = self.producer.result()
        assert_exact(result, LINES)
        assert result["run"] == self.run
        for interpretation in POINTS:
            truth = running(LINES, interpretation)
            assert all(
                row(each) == truth[each["round"]] for each in self.tap.on(f"score/{interpretation}")
            )
        assert self.broker.rps("rounds").rows() == true_rows(LINES)
        return result["delivery"]


@pytest.mark.parametrize("title", ["move", "outcome", "reporter"])
def test_kill_9_of_a_consumer(mosquitto, title):
    playing = RunInProgress(mosquitto)
    mosquitto.control("skip-to", 1000)
    playing.roles[title].kill()
    playing.tap.sees(f"status/{title}", lambda each: each["status"] == "offline", name="@all")
    mosquitto.consumer(title)
    delivery = playing.finish()
    assert max(delivery["move"]["resent"], delivery["outcome"]["resent"]) < 1000  # not from nothing


@pytest.mark.parametrize(("title", "words"), [("move", "move scorer"), ("reporter", "reporter")])
def test_a_consumer_freezes_and_thaws(mosquitto, title, words):
    playing = RunInProgress(mosquitto)
    playing.roles[title].signal(signal.SIGSTOP)
    mosquitto.control("rate", "max")
    playing.producer.says(f"waiting for the {words}")
    playing.roles[title].signal(signal.SIGCONT)
    assert_exact(playing.producer.result(), LINES)


def test_kill_9_of_the_producer_resumes_the_run(mosquitto):
    playing = RunInProgress(mosquitto)
    playing.producer.kill()
    playing.tap.sees("status/producer", lambda each: each["status"] == "offline")
    playing.producer = mosquitto.produce(LINES, "--rate", 40).says(f"resuming run {playing.run}")
    playing.finish()
    assert [each["round"] for each in playing.tap.on("rounds")].count(1) == 1


def test_another_guide_after_kill_9_needs_replace_and_starts_a_new_run(mosquitto):
    playing, other = RunInProgress(mosquitto), random_lines(2500, seed=1)
    playing.producer.kill()
    assert "holds an unfinished run of another guide" in mosquitto.produce(other).ends(5).err
    result = mosquitto.produce(other, "--replace").result()
    assert_exact(result, other)
    assert result["run"] != playing.run


def test_a_second_producer_is_refused(mosquitto):
    playing = RunInProgress(mosquitto)
    assert "another producer is playing 'default'" in mosquitto.produce(LINES).ends(5).err
    playing.tap.sees("status/producer", lambda each: each["status"] == "online")
    playing.finish()


def test_of_two_producers_that_start_at_once_one_is_refused(mosquitto):
    both = [mosquitto.produce(LINES), mosquitto.produce(LINES)]
    loser = until(lambda: [each for each in both if each.popen.poll() is not None])[0].ends(5)
    both.remove(loser)
    mosquitto.consumers()
    assert_exact(both[0].result(), LINES)


@pytest.mark.parametrize("with_scorer", [False, True])
def test_a_broker_restart_that_loses_everything(mosquitto, with_scorer):
    playing = RunInProgress(mosquitto)
    mosquitto.process.kill()
    if with_scorer:
        playing.roles["move"].kill()
        mosquitto.consumer("move")
    playing.producer.says("lost the broker")
    mosquitto.start()
    playing.producer.says("connected to the broker")
    delivery = playing.finish()
    if with_scorer:
        assert delivery["move"]["resent"] >= 10


def test_cut_connections(mosquitto):
    with Proxy(mosquitto) as proxy:
        playing = RunInProgress(mosquitto, via=proxy)
        for _ in range(3):
            proxy.cut()
            playing.tap.sees_round(playing.tap.sees("rounds")["round"] + 20)
        playing.finish()
        assert "lost the broker" in playing.roles["move"].err
        playing.tap.sees("status/move", lambda each: each["status"] == "online", name="@all")


def test_roles_start_before_the_broker(mosquitto):
    mosquitto.process.kill()
    producer = mosquitto.produce(LINES).says("waiting for it")
    early = mosquitto.consumer("outcome").says("waiting for it")
    mosquitto.start()
    early.says("serving")
    mosquitto.consumer("move")
    producer.says("waiting for the reporter")
    mosquitto.consumer("reporter")
    assert_exact(producer.result(), LINES)


def test_the_last_round_the_last_scores_and_the_result_are_lost(mosquitto):
    last_score = (b"score/outcome", b'"round":3,')
    # A score goes to three subscribers, so it is lost three times.
    to_lose = [(b"/rounds", b'"round":3,')] * 2 + [last_score] * 3 + [(b"/result", b"delivery")]

    def lose(packet):
        for marks in to_lose:
            if all(mark in packet for mark in marks):
                return to_lose.remove(marks)
        return packet

    with Proxy(mosquitto, lose) as proxy:
        proxy.consumers()
        result = proxy.produce(EXAMPLE).result()
    assert to_lose == []
    assert_exact(result, EXAMPLE)
    assert result["delivery"]["move"]["resent"] == 1


def test_letters_changed_on_the_way(mosquitto):
    with Proxy(mosquitto, lambda packet: packet.replace(b'"advice":"X"', b'"advice":"Z"')) as proxy:
        roles = proxy.consumers()
        assert_exact(proxy.produce(LINES).result(), LINES)
    assert "does not fit" in roles["move"].err


def test_restarting_consumers_after_the_end_changes_nothing(mosquitto):
    roles = mosquitto.consumers()
    mosquitto.produce(LINES).result()
    before = mosquitto.retained("rps/default/#")
    for role in roles.values():
        role.kill()
    mosquitto.consumers()
    mosquitto.produce(EXAMPLE, "--name", "later").result()  # by now they would have answered
    assert mosquitto.retained("rps/default/#") == before
    assert before["rps/default/score/move"]["round"] == 2500


def test_a_broker_that_queues_only_10_messages(rig):
    broker = Mosquitto(rig, "allow_anonymous true\nmax_queued_messages 10\nmax_inflight_messages 1")
    lines = random_lines(5000)
    result = broker.rps("play", rig.guide(lines), "--json").result()
    assert_exact(result, lines)
    assert result["delivery"]["move"]["resent"] > 0


def test_junk_on_every_topic(mosquitto):
    playing = RunInProgress(mosquitto)
    playing.tap.process.kill()
    played = playing.tap.on("rounds")[0]
    junk = [
        "\x1b[2Jnot JSON",
        '{"run": 1, "round": "2", "action": [], "phase": null}',
        "[" * 20_000,
        json.dumps({"run": "x" * 3_000_000}),
        json.dumps(played | {"run": "another", "round": 500}),
        json.dumps(played | {"round": 10**9}),
        json.dumps(played),
    ]
    for channel in [*CHANNELS, "log/0", "log/4", "log/x"]:
        for payload in junk:
            mosquitto.publish(f"rps/default/{channel}", payload, "-r")
    mosquitto.publish("rps/bad name/state", "{}")
    assert playing.finish()["move"]["duplicates"] >= 1
    for process in [playing.producer, *playing.roles.values()]:
        assert 1 <= process.err.count("ignored a message") <= 10
        assert "\x1b" not in process.err
    mosquitto.consumers()  # and the junk that was retained does not trouble new consumers
    assert_exact(mosquitto.produce(EXAMPLE, "--replace").result(), EXAMPLE)


def test_two_copies_of_one_scorer(mosquitto):
    playing = RunInProgress(mosquitto)
    mosquitto.consumer("move").says("serving")
    mosquitto.control("skip-to", 1000)
    playing.roles["move"].signal(signal.SIGTERM).ends()
    mosquitto.consumer("outcome").says("serving")
    playing.finish()
    assert playing.tap.sees("status/move", name="@all")["status"] == "online"


async def test_50_tournaments_at_once_on_one_set_of_consumers(mosquitto):
    mosquitto.consumers()

    async def play(number):
        lines, name = random_lines(300, seed=number), f"cup-{number}"
        producer = Producer(Guide(codes(lines)), name, Pace(), timeout=60)
        async with Link(producer, Settings(Broker(mosquitto.url), name)) as link:
            await drive(producer, link)
        assert_exact(producer.ending.model_dump(), lines)

    await asyncio.gather(*map(play, range(50)))


def test_a_total_changed_on_its_way_to_the_reporter(mosquitto):
    total, changed = running(LINES, "move")[-1][0], []

    def change_it_once(packet):
        if changed or b"/score/move" not in packet or b'"total":%d' % total not in packet:
            return packet
        changed.append(packet)
        return packet.replace(b'"total":%d' % total, b'"total":%d' % (total - 1))

    with Proxy(mosquitto, change_it_once) as proxy:
        reporter = proxy.consumer("reporter").says("serving")
        mosquitto.consumer("move"), mosquitto.consumer("outcome")
        assert_exact(mosquitto.produce(LINES).result(), LINES)
    reporter.says("its seal does not fit")


def test_a_broker_that_returns_from_a_save_made_mid_run(rig):
    saved = f"persistence true\npersistence_location {rig.folder}/"
    playing = RunInProgress(broker := Mosquitto(rig, f"allow_anonymous true\n{saved}"))
    broker.process.signal(signal.SIGUSR1).says("Saving")
    playing.finish()
    broker.process.kill()
    broker.start()
    playing.producer = broker.produce(LINES, "--rate", 40).says(f"resuming run {playing.run}")
    assert_exact(playing.producer.result(), LINES)
    assert broker.rps("rounds").rows() == true_rows(LINES)


@pytest.mark.parametrize("how", ["Ctrl-C", "control"])
def test_a_stop_at_full_speed_on_a_distant_broker_arrives(mosquitto, how):
    far, lines = mosquitto.behind_a_line(delay=0.1), random_lines(100_000)
    mosquitto.consumers()
    tap, producer = mosquitto.tap("rps/default/score/move"), far.produce(lines)
    tap.sees_round(1000)
    if how == "control":
        assert "stopped" in far.control("stop").out
        producer.ends(4)
    else:
        producer.signal(signal.SIGINT).ends(130)
    state = mosquitto.retained("rps/default/state")["rps/default/state"]
    assert state["phase"] == "stopped"
    assert mosquitto.retained("rps/default/status/#").popitem()[1]["status"] == "offline"
    assert mosquitto.rps("rounds").rows(4) == true_rows(lines[: state["sent"]])


@pytest.mark.parametrize("setting", ["retain_available false", "max_qos 0"])
def test_a_broker_that_hangs_up_on_our_will_is_named(rig, setting):
    broker = Mosquitto(rig, f"allow_anonymous true\n{setting}")
    [line] = broker.produce(EXAMPLE).ends(3).err.splitlines()
    assert "hangs up on a retained will at QoS 1" in line
    assert "retain_available" not in line  # a broker that is out of memory does the same


@pytest.mark.parametrize("turns", range(8))
async def test_a_link_that_is_closed_just_as_it_is_cut_does_close(mosquitto, turns):
    with Proxy(mosquitto) as proxy:
        link = Link(Viewer("default", ["state"]), Settings(Broker(proxy.url)))
        async with asyncio.timeout(PATIENCE), link:
            await link.up.wait()
            proxy.cut()
            for _ in range(turns):
                await asyncio.sleep(0)
    assert not link.up.is_set()


async def test_a_full_inbox_pauses_reading_and_loses_nothing(mosquitto, monkeypatch):
    monkeypatch.setattr("rps_core.mqtt.inbox.LIMIT", 10)
    link, values = Link(Viewer("default", ["control"]), Settings(Broker(mosquitto.url))), []
    controls = [f'{{"action":"rate","value":{n}}}' for n in range(1, 501)]
    async with asyncio.timeout(PATIENCE), link:
        await link.up.wait()
        mosquitto.publish_burst("rps/default/control", controls)
        while len(values) < 500:
            events = await link.receive()
            assert len(events) <= 10
            values += [each.message.value for each in events if isinstance(each, Envelope)]
    assert values == list(range(1, 501))
