"""Real processes for the tests: Mosquitto, `rps`, and an outside `mosquitto_sub`."""

import csv
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from oracle import brief
from paho.mqtt.client import CallbackAPIVersion, Client

ROOT = Path(__file__).parents[2]
RPS = str(Path(sys.executable).with_name("rps"))
PATIENCE = 60  # seconds; only a failing test waits this long

# Each test process has its own ports, below the ephemeral range, so one stays free for a restart.
_ports = itertools.cycle(range(base := 10_000 + os.getpid() % 40 * 500, base + 500))


def need(package, *programs):
    """Return the path of one of these programs. If none is installed, skip the test (CI: fail)."""
    for program in programs or [package]:
        if path := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin"):
            return path
    stop = pytest.fail if os.environ.get("RPS_TEST_NO_SKIPS") else pytest.skip
    return stop(f"install {package} to run this test")


def until(condition, what=None):
    """Poll until the condition is true, and return its value. `what()` describes it on failure."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if what else condition}"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    return next(port for port in _ports if not is_listening(port))


def environment(**variables):
    """This process's variables, without the user's settings and with the bytecode cache on."""
    dropped = ("RPS_", "PYTHONDONTWRITEBYTECODE")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    return kept | variables


def user_data_at(folder):
    """The variables that move the user data folder: on Linux and macOS, and on Windows."""
    return dict.fromkeys(["XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"], str(folder))


class Process:
    """A child process whose stdout and stderr go to files."""

    def __init__(self, command, log, env=None, **options):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err} | options
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=environment(**env or {}),
                start_new_session=True,
                **options,
            )

    @property
    def out(self):
        return self._out.read_text(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    def says(self, words):
        """Wait until stdout or stderr contains the text."""
        until(
            lambda: words in self.err + self.out or self.popen.poll() is not None,
            lambda: f"{words!r} in {self.err}",
        )
        assert words in self.err + self.out, self.err
        return self

    def ends(self, code=0):
        """Wait for the process to exit with this code and without a traceback."""
        until(
            lambda: self.popen.poll() is not None,
            lambda: f"the end of {self.popen.args}: {self.err}",
        )
        assert self.popen.returncode == code, self.err
        assert "Traceback" not in self.err, self.err
        return self

    def result(self):
        return json.loads(self.ends().out)

    def rows(self, code=0):
        """Wait for the exit, and return the printed CSV in the form of `oracle.true_rows`."""
        return [brief(row) for row in csv.DictReader(self.ends(code).out.splitlines())]

    def signal(self, number):
        self.popen.send_signal(number)
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Rig:
    """Starts processes with a user data folder of their own, and kills them after the test."""

    def __init__(self, folder):
        self.folder = folder
        self.user_data = folder / "user-data"
        self.processes = []
        self._numbers = itertools.count()

    def start(self, *command, env=None, **options):
        log = self.folder / f"{next(self._numbers)}.log"
        env = user_data_at(self.user_data) | (env or {})
        if "RPS_BROKER" not in env:  # port 1883 may belong to another test, or to the machine
            env.setdefault("RPS_MQTT_PORT", "0")
        self.processes.append(Process(command, log, env, **options))
        return self.processes[-1]

    def rps(self, *arguments, **options):
        return self.start(RPS, *arguments, **options)

    def file(self, content, suffix=".txt"):
        path = self.folder / f"{next(self._numbers)}{suffix}"
        path.write_text(content)
        return path

    def guide(self, lines):
        return self.file("\n".join(lines) + "\n")

    def close(self):
        for process in reversed(self.processes):
            process.kill()
        for process in self.processes:
            assert "Traceback" not in process.err, process.err


class Port:
    """A broker's port, with methods that start clients of that broker."""

    def __init__(self, rig, port):
        self.rig, self.port, self.url = rig, port, f"mqtt://127.0.0.1:{port}"

    def rps(self, *arguments, **options):
        return self.rig.rps(*arguments, "--broker", self.url, **options)

    def consumer(self, title, *options):
        return self.rps(*(["report"] if title == "reporter" else ["consume", title]), *options)

    def consumers(self):
        roles = {title: self.consumer(title) for title in ("move", "outcome", "reporter")}
        return {title: role.says("serving") for title, role in roles.items()}

    def produce(self, lines, *options):
        return self.rps("produce", self.rig.guide(lines), "--json", *options)

    def control(self, *arguments):
        return self.rps("control", *arguments).ends()

    def client(self, program, *arguments, **options):
        program = need("mosquitto-clients", program)
        return self.rig.start(
            program, "-h", "127.0.0.1", "-p", self.port, "-q", 1, *arguments, **options
        )

    def publish(self, topic, payload, *options):
        body = ["-f", self.rig.file(payload)] if payload else ["-n"]
        self.client("mosquitto_pub", "-t", topic, *body, *options).ends()

    def publish_burst(self, topic, payloads, qos=1):
        """Publish on one connection, and leave once all are sent (QoS 0) or acknowledged (QoS 1).

        `mosquitto_pub -l` does the same, but sometimes never exits: its two threads race at the
        end of the input.
        """
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self.port)

        def run_until(condition):
            deadline = time.monotonic() + PATIENCE
            while not condition():
                assert time.monotonic() < deadline, f"timed out publishing to {topic}"
                assert client.loop() == 0, "the broker closed the connection"

        run_until(client.is_connected)
        messages = [client.publish(topic, payload, qos) for payload in payloads]
        run_until(lambda: all(message.is_published() for message in messages))
        client.disconnect()

    def behind_a_line(self, delay=0, width="inf"):
        """Return this broker behind a link with a delay (seconds) or a width (bytes a second)."""
        far, script = Port(self.rig, free_port()), Path(__file__).with_name("slow_link.py")
        self.rig.start(sys.executable, script, far.port, self.port, delay, width).says("listening")
        return far

    def play(self, lines, *options):
        return self.rps("play", self.rig.guide(lines), "--json", *options)

    def tap(self, topic="rps/#"):
        return Tap(self, topic)

    def retained(self, topic="rps/#"):
        """Return the retained messages that match the filter, by topic."""
        tap = self.tap(topic)
        self.publish("tap/ready", "replayed")
        tap.process.says("replayed").kill()
        return {topic: json.loads(payload) for stored, topic, payload in tap.rows() if stored}


class Mosquitto(Port):
    """Mosquitto with its stock limits and no persistence."""

    def __init__(self, rig, settings="allow_anonymous true"):
        super().__init__(rig, free_port())
        self._program = need("mosquitto")
        user = "user root\n" if os.geteuid() == 0 else ""  # or it could not read the test's files
        self._config = rig.file(f"{user}listener {self.port} 127.0.0.1\n{settings}\n", ".conf")
        self.start()

    def start(self):
        self.process = self.rig.start(self._program, "-c", self._config).says(" running")


class Tap:
    """A `mosquitto_sub` that records every message on a topic filter."""

    def __init__(self, broker, topic):
        broker.publish("tap/ready", "subscribed", "-r")
        self.process = broker.client(
            "mosquitto_sub", "-F", "%r %t %p", "-t", topic, "-t", "tap/ready"
        )
        self.process.says("subscribed")

    def rows(self):
        """Return (retained, topic, payload) for each message so far."""
        rows = [line.split(" ", 2) for line in self.process.out.split("\n")[:-1]]
        return [(flag == "1", topic, body) for flag, topic, body in rows if topic != "tap/ready"]

    def on(self, channel, name="default"):
        """Return the non-empty payloads so far on one of a tournament's topics."""
        return [
            json.loads(body)
            for _, topic, body in self.rows()
            if topic == f"rps/{name}/{channel}" and body
        ]

    def sees(self, channel, test=bool, name="default"):
        """Wait until the latest message on a channel passes the test, and return it."""
        return until(
            lambda: next(filter(test, self.on(channel, name)[-1:]), None),
            lambda: f"{channel}, which is at {self.on(channel, name)[-1:]}",
        )

    def sees_round(self, number):
        return self.sees("score/move", lambda score: score["round"] >= number)
