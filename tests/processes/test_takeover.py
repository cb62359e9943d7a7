"""One writer for each name, on real brokers. `tests/memory/test_fence.py` has each rule alone."""

import json
import signal
import time

import pytest
from nats_cluster import start_cluster
from oracle import EXAMPLE, assert_exact, random_lines, true_rows
from proxy import SUBACK, Proxy
from rig import Mosquitto, until
from web_client import Web

LINES, OTHER = random_lines(2500), random_lines(1200, seed=1)


@pytest.fixture(params=["mosquitto", "embedded", pytest.param("nats", marks=pytest.mark.cluster)])
def brokers(request, rig):
    """One broker with its consumers, twice. In the cluster they are two different nodes."""
    if request.param == "nats":
        first, second, _ = start_cluster(rig)
    else:
        first = second = request.getfixturevalue(request.param)
    second.consumers()
    return first, second


def assert_holds(broker, result, lines):
    entry = broker.rps("standings", "--name", "default", "--json").result()
    assert (entry["phase"], entry["result"]["run"]) == ("finished", result["run"])
    assert broker.rps("rounds").rows() == true_rows(lines)


def test_a_suspended_producer_that_continues_leaves_the_winner_alone(brokers):
    first, second = brokers
    tap = second.tap("rps/default/totals")
    old = first.produce(random_lines(50_000), "--rate", 500)
    tap.sees("totals", lambda totals: totals["round"] > 600)
    old.signal(signal.SIGSTOP)
    result = second.produce(OTHER, "--replace").result()
    assert "another producer has taken 'default'" in old.signal(signal.SIGCONT).ends(5).err
    assert_holds(second, result, OTHER)
    assert [each["run"] for each in tap.on("totals") if each["phase"] == "finished"] == [
        result["run"]
    ]
    assert tap.on("totals")[-1]["run"] == result["run"]


def test_a_producer_that_stalls_as_it_takes_a_free_name_replaces_no_result(brokers):
    first, second = brokers
    with Proxy(first, stalls_before="rps/default/state") as proxy:
        stalled = proxy.produce(LINES)
        until(lambda: proxy.quirks.stalled)
        result = second.produce(OTHER).result()
        proxy.quirks.stalled = False
        stalled.ends(5)
    assert_holds(second, result, OTHER)


def test_an_upload_that_got_503_erases_no_later_result(brokers):
    first, second = brokers
    with Proxy(first, stalls_before="rps/default/state") as proxy:
        web = Web(proxy)
        assert web.submit("default", LINES)[0] == 503
        result = second.produce(OTHER).result()
        proxy.quirks.stalled = False
        web.board("default", lambda board: board["result"] == result)
    assert_holds(second, result, OTHER)


def test_a_stalled_clear_erases_no_later_result(brokers):
    first, second = brokers
    second.produce(EXAMPLE).result()
    with Proxy(first, stalls_before="rps/default/totals") as proxy:
        clear = proxy.rps("control", "clear", "--timeout", 60)
        until(lambda: proxy.quirks.stalled)
        result = second.produce(OTHER, "--replace").result()
        proxy.quirks.stalled = False
        clear.ends(5)
    assert_holds(second, result, OTHER)


def test_a_stall_just_before_the_retained_state_does_not_make_the_name_look_empty(broker):
    broker.consumers()
    result = broker.produce(OTHER).result()

    def hold_up_the_state(packet):
        if b"rps/default/state" in packet:
            time.sleep(0.6)  # the length of the fault, which is twice the quiet period
        return packet

    with Proxy(broker, hold_up_the_state) as proxy:
        assert "holds the result of another guide" in proxy.produce(LINES).ends(5).err
    assert_holds(broker, result, OTHER)


def test_of_two_producers_that_start_together_exactly_one_plays(brokers):
    both = [each.produce(LINES, "--paused") for each in brokers]
    loser = until(lambda: [each for each in both if each.popen.poll() is not None])[0].ends(5)
    both.remove(loser)
    brokers[1].control("resume")
    assert_exact(both[0].result(), LINES)


def test_a_paused_upload_protects_its_name_while_the_server_restarts(broker):
    broker.consumers()
    web = Web(broker)
    run = json.loads(web.submit("default", LINES, "paused=true")[1])["run"]
    web.process.signal(signal.SIGTERM).ends()
    refused = broker.produce(OTHER).ends(5)
    assert "holds an unfinished run of another guide (0 of 2,500 rounds scored)" in refused.err
    web.start()
    web.steer("default", "resume")
    assert web.result("default")["run"] == run


@pytest.mark.parametrize("refusals", [1, 2])
def test_a_refused_subscription_is_taken_for_an_acl_only_if_it_repeats(mosquitto, refusals):
    """RabbitMQ refuses the SUBSCRIBE of a connection that another has just displaced."""
    mosquitto.consumers()
    left = [refusals]

    def refuse(kind, body):
        is_fenced_connections = kind == SUBACK and len(body) > 3  # only it has several filters
        if is_fenced_connections and left[0]:
            left[0] -= 1
            return body[:2] + b"\x80" * len(body[2:])
        return body

    with Proxy(mosquitto, rewrites=refuse) as proxy:
        producer = proxy.produce(EXAMPLE)
        if refusals == 1:
            assert_exact(producer.result(), EXAMPLE)
        else:
            assert "forbids subscribing to rps/default/state" in producer.ends(3).err


def test_a_producer_that_is_refused_publishes_nothing(rig):
    broker = Mosquitto(rig)
    broker.play(EXAMPLE).result()
    tap = broker.tap()
    broker.produce(LINES).ends(5)
    broker.publish("rps/default/control", "the end")
    tap.process.says("the end")
    assert [topic for is_retained, topic, _ in tap.rows() if not is_retained] == [
        "rps/default/control"
    ]
