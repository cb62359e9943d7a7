"""Where the commands keep their data, and which port the embedded broker takes."""

import signal
import socket
import sys

import pytest
from oracle import EXAMPLE, assert_exact
from rig import ROOT, Port, free_port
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


def rps_after(rig, setup, *arguments, **options):
    """Run `rps` after some Python statements."""
    script = f"{setup}\nfrom rps_cli.main import main\nmain()"
    return rig.start(sys.executable, "-c", script, *arguments, **options)


def rps_beside(broker, *arguments):
    """Run `rps` as if this broker had port 1883."""
    setup = f"import rps_cli.pipeline; rps_cli.pipeline.DEFAULT_PORT = {broker.port}"
    return rps_after(broker.rig, setup, *arguments, env={"RPS_MQTT_PORT": ""})


def test_serve_refuses_a_taken_default_port_and_names_both_ways_on(rig, embedded):
    refused = rps_beside(embedded, "serve", "--port", 0, "--data", rig.folder / "week2").ends(2)
    assert f"port {embedded.port}: Address already in use" in refused.err
    assert f"--broker {embedded.url}" in refused.err
    assert "--mqtt-port N" in refused.err
    assert not (rig.folder / "week2").exists()


def test_play_moves_from_a_taken_default_port_and_warns_if_a_role_must_connect(rig, embedded):
    play = rps_beside(embedded, "play", rig.guide(EXAMPLE), "--json")
    assert_exact(play.result(), EXAMPLE)
    assert "is taken" not in play.err

    play = rps_beside(embedded, "play", rig.guide(EXAMPLE), "--json", "--without", "move")
    advice = f"port {embedded.port} is taken, so connect the move scorer to "
    url = play.says(advice).err.partition(advice)[2].partition(";")[0]
    rig.start(sys.executable, ROOT / "examples/scorer.py", *url.removeprefix("mqtt://").split(":"))
    assert_exact(play.result(), EXAMPLE)
    assert embedded.retained() == {}


NO_HOME = """
import os, pwd
for variable in "HOME", "XDG_DATA_HOME":
    os.environ.pop(variable, None)
pwd.getpwuid = {}.__getitem__
"""


@pytest.mark.parametrize("command", ["serve", "web", "broker"])
def test_with_no_home_folder_there_is_no_default_data_folder(rig, command):
    refused = rps_after(rig, NO_HOME, command, "--port", 0, cwd=rig.folder).ends(2)
    assert all(each in refused.err for each in ("no home folder", "--data DIR", "--no-data"))
    refused = rps_after(rig, NO_HOME, command, "--port", 0, "--data=~/rps", cwd=rig.folder).ends(2)
    assert "bad --data '~/rps': this user has no home folder" in refused.err
    assert not (rig.folder / "~").exists()


@pytest.mark.parametrize("obstacle", ["rps-live", "rps-live/embedded/broker.sqlite3"])
def test_a_refusal_of_the_default_folder_names_both_ways_on(rig, obstacle):
    (path := rig.user_data / obstacle).parent.mkdir(parents=True)
    path.write_text("neither a folder nor a database")
    refused = rig.rps("serve", "--port", 0).ends(2)
    assert all(each in refused.err for each in ("cannot use", "--data DIR", "--no-data"))


@pytest.mark.parametrize(("options", "name"), [([], "default"), (["--name", "cpu"], "cpu")])
def test_watch_names_the_tournaments_that_exist_if_its_own_does_not(embedded, options, name):
    for other in "league", "cup":
        embedded.play(EXAMPLE, "--name", other).result()
    watch = embedded.rps("watch", "--exit", *options)
    watch.says(f"there is no '{name}' yet, only cup, league; follow one with rps watch --name")
    embedded.play(EXAMPLE, "--name", name).result()
    assert watch.ends().err.count("there is no") == 1
