"""Where the commands keep their data, and which port the embedded broker takes."""

import signal
import socket

import pytest
from oracle import EXAMPLE, assert_exact
from rig import Port, free_port
from web_client import Web


def subfolders(rig):
    return sorted(each.name for each in rig.user_data.glob("rps-live/*"))


@pytest.mark.parametrize("options", [[], ["--no-controls"]])
def test_serve_keeps_results_for_the_embedded_broker_on_any_port(rig, options):
    first, second = Port(rig, free_port()), Port(rig, free_port())
    serve = rig.rps("serve", "--port", 0, "--mqtt-port", first.port, *options).says("serving")
    assert f"the data folder is {rig.user_data / 'rps-live' / 'embedded'}\n" in serve.err
    result = first.produce(EXAMPLE).result()
    serve.signal(signal.SIGTERM).ends()
    rig.rps("broker", "--port", second.port).says("the broker is at")
    assert second.retained()["rps/default/result"] == result


def test_each_outside_broker_has_a_subfolder_without_the_login(rig):
    one, two = sorted([free_port(), free_port()])
    for command, url in [
        ("web", f"mqtt://ann:sesame@127.0.0.1:{one}"),
        ("serve", f"ws://127.0.0.1:{two}/sesame"),
        ("web", f"mqtt://[::1]:{one}"),
    ]:
        rig.rps(command, "--port", 0, "--broker", url).says("the scoreboard is at")
    assert subfolders(rig) == [f"%3A%3A1-{one}", f"127.0.0.1-{one}", f"127.0.0.1-{two}"]
    cluster = f"mqtt://127.0.0.1:{two},mqtt://127.0.0.1:{one}"  # the order does not matter
    refused = rig.rps("web", "--port", 0, "--broker", cluster).ends(2)
    assert f"127.0.0.1-{one}: guides.sqlite3 is in use" in refused.err


def test_what_needs_no_folder_creates_none(rig, mosquitto):
    Web(mosquitto, "--no-controls")
    Web(mosquitto, "--no-controls", command="serve")
    Web(mosquitto, "--no-data")
    Web(rig, "--no-data", "--mqtt-port", 0, command="serve")
    rig.rps("broker", "--port", 0, env={"RPS_NO_DATA": "1"}).says("the broker is at")
    rig.rps("play", rig.guide(EXAMPLE), "--web", "--port", 0, "--mqtt-port", 0).ends()
    assert not rig.user_data.exists()


def test_an_option_beats_the_variable_of_its_rival(rig):
    def broker(*options, **variables):
        return rig.rps("broker", "--port", 0, *options, env=variables)

    kept, unused = rig.folder / "kept", rig.folder / "unused"
    broker("--data", kept, RPS_NO_DATA="1").says("the broker is at")
    broker("--no-data", RPS_DATA=str(unused)).says("the broker is at")
    assert (kept.exists(), unused.exists(), subfolders(rig)) == (True, False, [])
    for both in broker("--data", unused, "--no-data"), broker(RPS_DATA="x", RPS_NO_DATA="1"):
        assert "--data and --no-data exclude each other" in both.ends(2).err
    broker(RPS_NO_DATA="0").says("the broker is at")
    assert subfolders(rig) == ["embedded"]


def test_mqtt_port_is_used_or_refused(rig):
    guide, port, elsewhere = rig.guide(EXAMPLE), free_port(), f"mqtt://127.0.0.1:{free_port()}"
    play = rig.rps("play", guide, "--json", "--mqtt-port", port, env={"RPS_BROKER": elsewhere})
    assert_exact(play.result(), EXAMPLE)
    assert f"mqtt://127.0.0.1:{port}" in play.err
    both = rig.rps("play", guide, "--mqtt-port", 0, "--broker", elsewhere).ends(2)
    assert "--broker and --mqtt-port exclude each other" in both.err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        variables = {"RPS_MQTT_PORT": str(taken.getsockname()[1])}
        for command in (["play", guide], ["serve", "--port", 0]):
            assert "Address already in use" in rig.rps(*command, env=variables).ends(2).err
