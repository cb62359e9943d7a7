"""The commands are right however a broker replays retained messages, and however many there are."""

import json
import socket
from pathlib import Path

import pytest
from oracle import assert_exact, random_lines, true_rows
from proxy import PUBACK, PUBLISH, RETAIN, SUBACK, UNSUBACK, Proxy
from rig import Mosquitto, until

LONG = random_lines(10_100)  # more log pages than fit in two packets of 8 filters
SHORT = random_lines(600, seed=1)
STORED = json.loads((Path(__file__).parents[1] / "stored/0.2.0.json").read_text())

BROKERS = {
    "late": {"replay_delay": 0.2, "ignores_unknown_unsubscribe": True, "max_filters": 8},
    "cancelling": {"replay_delay": 0.02, "unsubscribe_cancels_replay": True, "max_filters": 8},
}


@pytest.mark.parametrize("quirks", BROKERS.values(), ids=BROKERS)
def test_resuming_reading_replacing_and_clearing(mosquitto, quirks):
    tap, packets = mosquitto.tap("rps/default/score/move"), []
    with Proxy(mosquitto, lambda packet: packets.append(packet) or packet, **quirks) as proxy:
        for role in ("move", "outcome", "reporter"):
            proxy.consumer(role)
        producer = proxy.produce(LONG, "--rate", 40)
        run = tap.sees_round(10)["run"]
        assert "still playing" in proxy.rps("control", "clear").ends(5).err

        producer.kill()
        result = proxy.produce(LONG, "--skip-to", len(LONG)).says(f"resuming run {run}").result()
        assert_exact(result, LONG)
        assert result["run"] == run

        standings = proxy.rps("standings", "--name", "default", "--json")
        assert proxy.rps("rounds").rows() == true_rows(LONG)
        assert standings.result()["result"] == result

        packets.clear()
        next_run = proxy.rps("rounds", "--new")
        until(lambda: any(b"/result" in packet for packet in packets))
        assert_exact(proxy.produce(SHORT, "--replace").result(), SHORT)
        assert next_run.rows() == true_rows(SHORT)
        assert mosquitto.retained("rps/+/log/+").keys() == {f"rps/default/log/{n}" for n in (0, 1)}

        proxy.control("clear")
        assert mosquitto.retained("rps/default/#") == {}
        assert proxy.quirks.oversized_packets == 0


def test_lost_acknowledgements_cost_only_time(mosquitto):
    def drops(kind, number):
        return {PUBACK: number % 3 == 0, SUBACK: number == 2, UNSUBACK: True}.get(kind, False)

    with Proxy(mosquitto, drops=drops) as proxy:
        assert_exact(proxy.play(SHORT).result(), SHORT)
        assert proxy.rps("rounds").rows() == true_rows(SHORT)


@pytest.mark.parametrize("kind", ["mosquitto", "embedded"])
def test_standings_list_thousands_of_tournaments_whole(rig, request, kind):
    if kind == "embedded":
        broker = request.getfixturevalue("embedded")
    else:
        broker = Mosquitto(rig, "allow_anonymous true\nmax_queued_messages 100000")
    names = [f"t{number}" for number in range(2200)]  # more messages than the link's inbox holds
    retain_all(
        broker,
        {
            f"rps/{name}/{channel}": json.dumps(STORED[f"rps/finished/{channel}"])
            for name in names
            for channel in ("state", "result", "previous", "score/move", "score/outcome")
        },
    )
    listed = map(json.loads, broker.rps("standings", "--json").ends().out.splitlines())
    assert {each["name"]: each["rank"] for each in listed} == dict.fromkeys(names, 1)


def retain_all(broker, messages):
    """Write the packets directly, which is many times faster than a client library."""

    def packet(first_byte, body):
        assert len(body) < 2**14
        length = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
        return bytes([first_byte, *length]) + body

    connect, ping = packet(0x10, b"\0\4MQTT\4\2\0\0\0\1x"), packet(0xC0, b"")
    publishes = (
        packet(PUBLISH | RETAIN, len(topic).to_bytes(2) + f"{topic}{payload}".encode())
        for topic, payload in messages.items()
    )
    with socket.create_connection(("127.0.0.1", broker.port)) as client:
        client.sendall(b"".join([connect, *publishes, ping]))
        assert client.makefile("rb").read(6) == b"\x20\2\0\0\xd0\0"  # CONNACK, then PINGRESP
