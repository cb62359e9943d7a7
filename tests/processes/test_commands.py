"""The commands that need no broker, and what every command says about bad input."""

import collections
import json
import logging
import os
import re
import socket
import subprocess
import sys

import pytest
from oracle import EXAMPLE, assert_exact
from rig import ROOT, free_port

from rps_broker.saving import BROKER_FILE
from rps_cli.main import run_command
from rps_web.migrations import GUIDES_FILE


@pytest.fixture
def rps(rig, capsys, monkeypatch):
    """Run a command that needs no broker in this process, which is much quicker than a new one."""
    for variable in [each for each in os.environ if each.startswith("RPS_")]:
        monkeypatch.delenv(variable)
    monkeypatch.chdir(rig.folder)
    log = logging.getLogger("rps")
    level = log.level

    def run(*arguments, code=0):
        monkeypatch.setattr(log, "handlers", [])
        assert run_command(list(map(str, arguments))) == code
        return capsys.readouterr()

    with open(os.devnull) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield run
    log.setLevel(level)


def test_score_prints_the_result_without_run_and_delivery(rig, rps):
    assert json.loads(rps("score", rig.guide(EXAMPLE), "--json").out) == {
        "rounds": 3,
        "move": {
            "total": 15,
            "opponent_total": 15,
            "wins": 1,
            "draws": 1,
            "losses": 1,
            "winner": "draw",
        },
        "outcome": {
            "total": 12,
            "opponent_total": 15,
            "wins": 1,
            "draws": 1,
            "losses": 1,
            "winner": "opponent",
        },
    }


def test_an_odd_path_and_a_header(rig):
    path = rig.folder / "día [red] 2\x1b.csv"
    path.write_text("them,me\nA,Y\n")
    score = rig.rps("score", path, "--json")
    assert score.result()["move"]["total"] == 8
    assert "día [red] 2\\x1b.csv: line 1: skipped 'them,me'" in score.err


def test_help_and_version(rps):
    assert rps("--version").out.startswith("rps-live 0.")
    assert "4 unfinished" in rps("--help").out
    assert "RPS_BROKER" in rps("produce", "--help").out


def test_help_groups_every_command_with_the_everyday_ones_first(rps):
    text = rps("--help").out.partition("\nPlay:\n")[2]
    assert re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE) == [
        *("play", "serve", "produce", "watch", "standings", "rounds", "control"),
        *("score", "generate", "consume", "report", "web", "broker"),
    ]
    assert "\n\nFollow and steer:\n  watch " in text


@pytest.mark.parametrize("arguments", [["--help"], ["score", str(ROOT / "examples/guide.txt")]])
def test_quick_commands_import_no_broker_or_web_server(rig, arguments):
    process = rig.rps(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).ends()
    imported = {line.rpartition("|")[2].strip() for line in process.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiomqtt", "amqtt", "aiohttp"}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("play missing.txt", "cannot read the guide missing.txt: No such file"),
        ("play .", "Is a directory"),
        ("play empty", "empty: no rounds"),
        ("produce bad", "bad: line 2: found 'B W': column 2 must be X, Y or Z"),
        ("score -", "stdin: no rounds"),
        ("play good --name a/b", "bad name 'a/b'"),
        ("report --name #", "bad name '#'"),
        ("play good --prefix a/+", "bad prefix"),
        ("play good --rate 0", "bad rate '0'"),
        ("play good --rate nan", "bad rate 'nan'"),
        ("produce good --rate fast", "bad rate 'fast'"),
        ("play good --timeout 0", "bad timeout"),
        ("watch --broker 127.0.0.1", "it must start with mqtt://"),
        ("watch --broker mqtt://127.0.0.1:99999", "host or port"),
        ("watch --broker mqtt://me:sesame/x@127.0.0.1", "bad broker URL"),
        ("watch --broker mqtt://me:1/sesame@127.0.0.1", "percent-encoded"),
        ("watch --password-file missing", "cannot read the password file"),
        ("watch --password-file good", "a password needs a username"),
        ("watch --ca-file good", "mqtts://"),
        ("watch --broker mqtts://127.0.0.1 --ca-file good", "cannot use the CA file"),
        (
            "watch --broker mqtts://127.0.0.1 --cert-file missing",
            "cannot use the client certificate",
        ),
        ("play good --skip-to 0", "bad round '0'"),
        ("play good --without producer", "bad role 'producer'"),
        ("play good --qos 2", "bad QoS '2'"),
        ("serve --data good", "cannot use the data folder good: good is not a folder"),
        ("web --allow-host http://cup:8080", "bad --allow-host 'http://cup:8080'"),
        ("rounds --from first", "bad round 'first'"),
        ("control clear 3", "clear takes no value"),
        ("control rate", "rate needs a value"),
        ("control pause 3", "pause takes no value"),
        ("control skip-to 1.5", "bad round '1.5'"),
        ("generate --advice-weights 1,2", "bad --advice-weights"),
        ("generate --opponent-weights 0,0,0", "bad --opponent-weights"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(rig, rps, command, words):
    for name, text in {"good": "A Y\n", "bad": "A Y\nB W\n", "empty": ""}.items():
        (rig.folder / name).write_text(text)
    out, err = rps(*command.split(), code=2)
    [line] = err.splitlines()
    assert words in line
    assert "sesame" not in line
    assert out == ""


@pytest.mark.parametrize("file_name", [BROKER_FILE.file_name, GUIDES_FILE.file_name])
def test_serve_refuses_a_damaged_data_folder_before_it_starts_anything(rig, rps, file_name):
    (data := rig.folder / "data").mkdir()
    (data / file_name).write_text("not a database")
    [line] = rps("serve", "--data", data, code=2).err.splitlines()
    assert f"{file_name} is damaged" in line
    assert {each.name: each.read_text() for each in data.iterdir()} == {file_name: "not a database"}


def test_an_unreachable_broker_is_exit_code_3(rig):
    url, guide = f"mqtt://127.0.0.1:{free_port()}", rig.guide(EXAMPLE)
    commands = [
        ["produce", guide],
        ["play", guide, "--paused"],
        ["control", "pause"],
        ["watch", "--exit"],
        ["rounds"],
        ["standings"],
    ]
    for process in [rig.rps(*each, "--broker", url, "--timeout", 1) for each in commands]:
        assert process.ends(3).err.endswith(
            f"gave up after 1 s: cannot reach the broker at {url}: Connection refused\n"
        ), process.popen.args


def test_a_reader_says_what_it_waits_for(rig, mosquitto):
    for command in ("standings", "rounds"):
        port = free_port()
        reader = rig.rps(command, "--broker", f"mqtt://127.0.0.1:{port}", "--timeout", 1000)
        reader.says(f"waiting for it (`rps serve --mqtt-port {port}` starts one)")
    mosquitto.rps("rounds", "--name", "cup", "--timeout", 1000).says("waiting for a run of 'cup'")


def test_standings_ranks_everyone_whatever_rps_name_says(mosquitto):
    mosquitto.play(EXAMPLE, "--name", "ann").result()
    assert mosquitto.rps("standings", "--json", env={"RPS_NAME": "bob"}).result()["name"] == "ann"


def test_a_slow_pipe_gets_a_note_and_is_then_read_to_its_end(rig):
    fifo = rig.folder / "fifo"
    os.mkfifo(fifo)
    from_stdin = rig.rps("score", "-", "--json", stdin=subprocess.PIPE)
    from_fifo = rig.rps("score", fifo, "--json")
    with from_stdin.popen.stdin as stdin, fifo.open("wb") as named:
        for score, pipe in {from_stdin: stdin, from_fifo: named}.items():
            score.says("a guide is read to its end before play starts")
            pipe.write(b"A Y\nB X\nC Z\n")
    for score in (from_stdin, from_fifo):
        assert_exact(score.result(), EXAMPLE)
        assert len(score.err.splitlines()) == 1


@pytest.mark.parametrize("command", ["broker", "web"])
def test_a_taken_port(rig, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        variables = {"RPS_BROKER": f"mqtt://127.0.0.1:{free_port()}"}
        process = rig.rps(command, "--port", taken.getsockname()[1], env=variables).ends(2)
    assert "Address already in use" in process.err


def test_the_example_guide_is_what_its_seed_generates(rps):
    generated = rps("generate", "--rounds", 2500, "--seed", 19).out
    assert generated == (ROOT / "examples/guide.txt").read_text()
    assert generated != rps("generate", "--rounds", 2500, "--seed", 20).out


def test_generate_names_the_seed_that_it_chose(rig, rps):
    first = rig.rps("generate", "--rounds", 50).ends()
    assert rps("generate", "--rounds", 50, "--seed", first.err.split()[-1]).out == first.out


def test_generate_follows_its_weights(rps):
    weights = ["--opponent-weights", "3,1,0", "--advice-weights", "0,0,1"]
    generated = rps("generate", "--rounds", 40_000, "--seed", 1, *weights).out
    counts = collections.Counter(generated.splitlines())
    assert counts == pytest.approx({"A Z": 30_000, "B Z": 10_000}, rel=0.03)
    assert counts.total() == 40_000


def test_a_closed_pipe_ends_generate_quietly(rig):
    generate = rig.rps("generate", "--rounds", 10**12, stdout=subprocess.PIPE)
    with generate.popen.stdout as pipe:
        assert len(pipe.readline()) == 4
    assert generate.ends().err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error(rig):
    with open("/dev/full", "w") as full:
        assert "No space left" in rig.rps("generate", "--seed", 1, stdout=full).ends(2).err
