"""A request for a change is obeyed before the deadline in its header, or never."""

import http.client
import signal
import time
from contextlib import closing

import pytest
from oracle import EXAMPLE
from rig import PATIENCE, until
from web_client import Web

from rps_web.deadline import EXPIRED

JSON, OCTETS = "application/json", "application/octet-stream"
WRITES = [
    ("POST", "/api/tournaments/new", "A Y", OCTETS),
    ("POST", "/again/done", "", OCTETS),
    ("DELETE", "/api/tournaments/done", "", OCTETS),
    ("POST", "/control?name=paused", '{"action": "step"}', JSON),
    ("POST", "/control/all", '{"action": "resume"}', JSON),
]


@pytest.fixture(params=["embedded", "mosquitto"])
def web(request, rig):
    broker = rig if request.param == "embedded" else request.getfixturevalue("mosquitto")
    return Web(broker, command="serve")


def with_two_tournaments(web):
    web.submit("done", EXAMPLE)
    web.submit("paused", EXAMPLE, "paused=true")
    web.entry("done", lambda entry: entry["result"] and not entry["live"])
    web.entry("paused", lambda entry: entry["phase"] == "paused")
    return web


def runs(web):
    names = [entry["name"] for entry in web.get("/api/tournaments")]
    states = {name: web.entry(name)["state"] for name in names}
    return {name: (state["run"], state["sent"]) for name, state in states.items()}


def server_time(web):
    return float(web.exchange("GET", "/view")[0].getheader("X-Server-Time"))


def begin(web, method, path, body, kind, deadline, unsent=0):
    """Send a request, all but `unsent` bytes of it, and return the connection."""
    connection = http.client.HTTPConnection("127.0.0.1", web.port, PATIENCE)
    headers = {"Content-Type": kind, "X-Deadline": deadline, "Content-Length": len(body) + unsent}
    connection.request(method, path, body, {key: str(value) for key, value in headers.items()})
    return connection


def outcome(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_writes_that_waited_for_a_suspended_server_are_refused(web):
    before, deadline = runs(with_two_tournaments(web)), server_time(web) + 0.3
    web.process.signal(signal.SIGSTOP)
    waiting = [begin(web, *write, deadline) for write in WRITES]
    until(lambda: time.time() > deadline)
    web.process.signal(signal.SIGCONT)
    assert list(map(outcome, waiting)) == [(504, EXPIRED)] * len(WRITES)
    assert runs(web) == before


def test_writes_before_their_deadline_are_obeyed(web):
    with_two_tournaments(web)
    statuses = []
    for write in WRITES:
        if write[0] == "DELETE":
            web.result("done")
        statuses.append(outcome(begin(web, *write, server_time(web) + PATIENCE))[0])
    assert statuses == [202, 202, 204, 200, 200]


def test_a_guide_that_is_still_arriving_at_its_deadline_is_refused(web):
    slow = begin(web, *WRITES[0], server_time(web) + 0.3, unsent=1000)
    assert (outcome(slow), runs(web)) == ((504, EXPIRED), {})


def test_a_control_that_a_suspension_interrupts_is_not_sent_again_afterwards(mosquitto):
    mosquitto.consumers()
    producer = mosquitto.produce(EXAMPLE, "--name", "paused", "--paused").says("paused")
    tap = mosquitto.tap("rps/paused/#")
    web = Web(mosquitto)
    web.entry("paused", lambda entry: entry["live"])
    producer.signal(signal.SIGSTOP)
    step = begin(web, *WRITES[3], deadline := server_time(web) + 2)
    tap.sees("control", name="paused")
    web.process.signal(signal.SIGSTOP)
    until(lambda: time.time() > deadline)
    producer.signal(signal.SIGCONT)
    tap.sees("state", lambda state: state["sent_at"] > deadline, "paused")
    web.process.signal(signal.SIGCONT)
    assert outcome(step)[0] == 409
    web.steer("paused", "rate", 7)
    assert web.entry("paused")["state"]["sent"] == 0


@pytest.mark.parametrize("text", ["soon", "nan", ""])
def test_a_bad_deadline_is_named(rig, text):
    answer = outcome(begin(Web(rig, command="serve"), *WRITES[0], text))
    assert answer == (400, f"bad X-Deadline '{text}': expected Unix seconds")


def test_a_run_with_roles_of_the_users_own_is_not_played_again(mosquitto):
    web = Web(mosquitto)
    mosquitto.play(EXAMPLE, "--name", "ann", "--without", "move", "--timeout", 1).ends(4)
    before = web.entry("ann", lambda entry: entry["phase"] == "failed")
    status, text = web.play("/again/ann")
    assert (status, "left the move scorer to your own code" in text) == (400, True)
    assert "`--without move`" in web.board("ann")["replay_hint"]
    assert web.entry("ann")["state"] == before["state"]
