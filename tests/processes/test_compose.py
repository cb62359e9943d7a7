"""docker-compose.yml, on a real Docker engine."""

import json
import os
import shutil
import subprocess
import urllib.request

import pytest
from oracle import EXAMPLE, assert_exact, random_lines
from rig import ROOT, Port, environment, free_port, need, until

pytestmark = pytest.mark.compose
LINES = random_lines(2500)
COMPOSE = [
    "docker",
    "compose",
    "--project-name",
    f"rps-test-{os.getpid()}",
    "--project-directory",
    ROOT,
]


@pytest.fixture(scope="module", autouse=True)
def image():
    need("Docker", "docker")
    subprocess.run([*COMPOSE, "build"], env=environment(), check=True)


class Stack(Port):
    def __init__(self, rig):
        super().__init__(rig, free_port())
        self.variables = {"MQTT_PORT": str(self.port), "WEB_PORT": str(free_port())}

    def compose(self, command, stdin=subprocess.DEVNULL, **variables):
        self.variables |= {name: str(value) for name, value in variables.items()}
        return self.rig.start(*COMPOSE, *command.split(), env=self.variables, stdin=stdin)

    def container(self, service):
        return json.loads(
            self.rig.start(
                "docker", "inspect", self.compose(f"ps -aq {service}").ends().out.strip()
            )
            .ends()
            .out
        )[0]

    def fetch(self, path, body=None):
        url = f"http://localhost:{self.variables['WEB_PORT']}{path}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


@pytest.fixture
def stack(rig):
    stack = Stack(rig)
    yield stack
    stack.compose("down --volumes --remove-orphans").ends()


def test_up_plays_the_example_and_the_result_outlives_down(stack):
    up = stack.compose("up").says("rounds scored")
    tap = stack.tap()
    tap.sees_round(1)
    assert b"<title>rps-live" in stack.fetch("/").read()
    assert stack.fetch("/control?name=default", b'{"action": "rate", "value": "max"}').status == 202
    result = tap.sees("result")
    assert_exact(result, (ROOT / "examples/guide.txt").read_text().splitlines())
    up.says(str(result["outcome"]["total"]))
    until(lambda: stack.container("simulator")["State"]["Status"] == "exited")
    with stack.fetch("/events") as events:
        assert json.loads(events.readline()[5:])["board"]["result"] == result
    assert stack.compose("exec -T move id -u").ends().out.strip() != "0"
    for service in ("broker", "web"):
        [[binding]] = stack.container(service)["HostConfig"]["PortBindings"].values()
        assert binding["HostIp"] == "127.0.0.1"

    stack.compose("stop").ends()
    for service in ("move", "outcome", "reporter", "web", "broker"):
        assert stack.container(service)["State"]["ExitCode"] == 0  # none had to be killed
    stack.compose("down").ends()
    stack.compose("up --wait broker").ends()
    assert stack.retained()["rps/default/result"] == result
    tap = stack.tap()
    stack.compose("up -d", RATE=1).ends()
    tap.sees("state", lambda state: state["run"] != result["run"])
    assert "rps/default/result" not in stack.retained()


def test_the_exit_status_is_true(rig, stack):
    up = "up --exit-code-from simulator"
    assert "2500 rounds" in stack.compose(up, GUIDE=rig.guide(LINES), RATE="max").ends(0).out
    bad = stack.compose(up, GUIDE=rig.guide(["A Y", "B W"])).ends(2)
    assert "line 2: found 'B W'" in bad.out + bad.err
    assert "missing.txt" in stack.compose(up, GUIDE=rig.folder / "missing.txt").ends(1).err
    assert not (rig.folder / "missing.txt").exists()


def test_run_takes_a_guide_on_stdin(rig, stack):
    with rig.guide(LINES).open() as guide:
        assert_exact(
            stack.compose("run --rm -T simulator - --json --rate max", guide).result(), LINES
        )


def test_a_scorer_is_killed_and_the_broker_restarted_mid_stream(rig, stack):
    stack.compose("up -d", GUIDE=rig.guide(LINES), RATE=20).ends()
    run = stack.tap().sees_round(10)["run"]
    stack.compose("kill move").ends()
    stack.compose("restart broker").ends()
    stack.compose("up -d --no-deps move").ends()
    # `docker kill` counts as stopping it on purpose. A crash is when the process itself dies.
    stack.compose("exec -T outcome python -c __import__('os').kill(-1,9)").popen.wait()
    until(lambda: stack.container("outcome")["RestartCount"] == 1)
    tap = stack.tap()
    stack.control("rate", "max", "--timeout", 30)
    result = tap.sees("result")
    assert_exact(result, LINES)
    assert result["run"] == run


def test_a_role_is_unhealthy_without_its_broker(stack):
    stack.compose("up --wait move").ends()
    stack.compose("stop broker").ends()
    until(lambda: stack.container("move")["State"]["Health"]["Status"] == "unhealthy")
    assert stack.container("move")["RestartCount"] == 0


def test_the_documented_way_to_require_passwords(rig, stack):
    config = rig.folder / "config"
    shutil.copytree(ROOT / "mosquitto", config)
    settings = (config / "mosquitto.conf").read_text()
    secured = settings.replace("allow_anonymous true", "password_file /mosquitto/data/passwords")
    (config / "mosquitto.conf").write_text(secured)
    command = "run --rm --user mosquitto broker "
    command += "mosquitto_passwd -b -c /mosquitto/data/passwords ann sesame"
    stack.compose(
        command, MOSQUITTO_CONFIG=config, RPS_USERNAME="ann", RPS_PASSWORD="sesame"
    ).ends()
    with rig.guide(EXAMPLE).open() as guide:
        assert_exact(stack.compose("run --rm -T simulator - --json", guide).result(), EXAMPLE)
    assert "needs a username" in stack.rps("watch").ends(3).err
