"""docker-compose.yml, on a real Docker engine."""

import csv
import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from itertools import pairwise

import pytest
from club_proxy import HOST, MEMBER, ClubProxy
from oracle import EXAMPLE, assert_exact, random_lines, running
from rig import ROOT, Port, environment, free_port, is_listening, need, until
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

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
SERVICES = ("broker", "move", "outcome", "reporter", "web")
LOGIN = {"RPS_USERNAME": "ann", "RPS_PASSWORD": "sesame"}

# The broker of release 0.1.0.
RELEASED_CONFIG = """\
listener 1883
allow_anonymous true
persistence true
persistence_location /mosquitto/data/
autosave_interval 10
set_tcp_nodelay true
max_queued_messages 100000
connection_messages false
"""
RELEASED_COMPOSE = """\
services:
  broker:
    image: docker.io/library/eclipse-mosquitto:2.0.22
    ports: ["127.0.0.1:${MQTT_PORT}:1883"]
    volumes: ["${MOSQUITTO_CONFIG}:/mosquitto/config:ro", "broker-data:/mosquitto/data"]
    healthcheck: { test: mosquitto_sub -h 127.0.0.1 -t rps/health -E -W 2, interval: 2s }
volumes:
  broker-data:
"""


@pytest.fixture(scope="module", autouse=True)
def image():
    need("Docker", "docker")
    subprocess.run([*COMPOSE, "build"], env=environment(), check=True)


class Stack(Port):
    def __init__(self, rig):
        super().__init__(rig, free_port())
        ports = {"MQTT_PORT": self.port, "WEB_PORT": free_port(), "WS_PORT": free_port()}
        self.variables = {name: str(port) for name, port in ports.items()}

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

    def starts(self):
        """When each long-running service last started. A recreated one has a new time too."""
        return {service: self.container(service)["State"]["StartedAt"] for service in SERVICES}

    def play(self, lines, command="run --rm -T simulator - --json --rate max"):
        with self.rig.guide(lines).open() as guide:
            return self.compose(command, guide).result()

    def configure(self, settings, **files):
        folder = self.rig.folder / "config"
        folder.mkdir()
        for name, content in {"mosquitto.conf": settings, **files}.items():
            (folder / name).write_text(content)
        self.variables["MOSQUITTO_CONFIG"] = str(folder)

    def add_login(self):
        command = "run --rm -T --user mosquitto broker "
        command += "mosquitto_passwd -c /mosquitto/data/passwords ann"
        with self.rig.file("sesame\nsesame\n").open() as typed:
            self.compose(command, typed, **LOGIN).ends()

    def watch_over_websocket(self, **login):
        url = f"ws://127.0.0.1:{self.variables['WS_PORT']}"
        return self.rig.rps("watch", "--json", "--exit", "--broker", url, env=login)

    def websocket_opens(self):
        url = f"ws://127.0.0.1:{self.variables['WS_PORT']}/mqtt"
        try:
            with connect(url, subprotocols=["mqtt"], proxy=None):
                return True
        except (OSError, EOFError, WebSocketException):
            return False

    def get(self, path):
        return json.load(self.fetch(path))

    def fetch(self, path, body=None, content_type="application/json"):
        url = f"http://localhost:{self.variables['WEB_PORT']}{path}"
        request = urllib.request.Request(url, body, {"Content-Type": content_type})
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
    until(lambda: stack.container("web")["State"]["Health"]["Status"] == "healthy")
    assert b"<title>rps-live" in stack.fetch("/").read()
    stack.control("rate", "max", "--timeout", 30)
    result = tap.sees("result")
    assert_exact(result, (ROOT / "examples/guide.txt").read_text().splitlines())
    up.says(str(result["outcome"]["total"]))
    until(lambda: stack.container("simulator")["State"]["Status"] == "exited")
    assert until(lambda: stack.get("/api/tournaments/default")["result"]) == result
    assert stack.compose("exec -T move id -u").ends().out.strip() != "0"
    for service, ports in (("broker", 2), ("web", 1)):
        bindings = stack.container(service)["HostConfig"]["PortBindings"].values()
        assert [binding["HostIp"] for [binding] in bindings] == ["127.0.0.1"] * ports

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


def test_run_takes_a_guide_on_stdin(stack):
    assert_exact(stack.play(LINES), LINES)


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


def test_the_documented_ways_to_require_a_login_and_to_turn_on_websockets(stack):
    settings = (ROOT / "mosquitto/mosquitto.conf").read_text()
    secured = settings.replace("allow_anonymous true", "password_file /mosquitto/data/passwords", 1)
    stack.configure(re.sub(r"(?m)^#(?=listener|protocol)", "", secured))
    stack.add_login()
    result = stack.play(EXAMPLE)
    assert_exact(result, EXAMPLE)
    assert "needs a username" in stack.rps("watch").ends(3).err
    assert stack.websocket_opens()
    assert "needs a username" in stack.watch_over_websocket().ends(3).err
    stack.watch_over_websocket(RPS_USERNAME="ann", RPS_PASSWORD="barley").ends(3)
    shown = stack.watch_over_websocket(**LOGIN).ends().out.splitlines()
    assert json.loads(shown[-1]) == {"type": "result", **result}
    assert "sesame" not in json.dumps(stack.container("broker")["Config"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can listen on port 443")
def test_the_documented_way_to_serve_a_club(rig, stack):
    """The nginx configuration runs here without any change, so on its own ports."""
    assert not any(map(is_listening, (443, 8080))), "this test needs ports 443 and 8080"
    names, site = f"other.test,{HOST}", "https://blog.test"
    stack.compose(
        "up --wait web", WEB_PORT=8080, RPS_ALLOW_HOST=names, RPS_ALLOW_ORIGIN=site
    ).ends()
    proxy = ClubProxy(rig, web_port=8080, port=443)
    assert proxy.config.read_bytes() == (ROOT / "nginx/nginx.conf").read_bytes()

    upload = "POST", "/rps/api/tournaments/ann", "\n".join(EXAMPLE)
    assert proxy.request(*upload).status == 401
    assert proxy.request(*upload, login=MEMBER, Host="unnamed.test").status == 403
    assert proxy.request(*upload, login=MEMBER).status == 202
    assert_exact(until(lambda: stack.get("/api/tournaments/ann")["result"]), EXAMPLE)
    answer = proxy.request("GET", "/rps/api/tournaments", Origin=site)
    assert answer.headers["Access-Control-Allow-Origin"] == site


def test_the_scoreboard_is_published_at_the_address_that_is_given(stack):
    services = stack.compose("config --format json", WEB_ADDRESS="0.0.0.0").result()["services"]
    assert [port["host_ip"] for port in services["web"]["ports"]] == ["0.0.0.0"]
    assert [port["host_ip"] for port in services["broker"]["ports"]] == ["127.0.0.1"] * 2


def test_a_scoreboard_that_is_published_to_the_network_has_no_controls(stack):
    upload = "/api/tournaments/ann", b"A Y", "application/octet-stream"
    stack.compose("up --wait web", WEB_ADDRESS="0.0.0.0").ends()
    assert stack.get("/api/tournaments") == []
    with pytest.raises(urllib.error.HTTPError, match="403"):
        stack.fetch(*upload)
    web = stack.compose("config --format json", WEB_CONTROLS="true").result()["services"]["web"]
    assert web["environment"]["WEB_CONTROLS"] == "true"


def test_a_config_folder_written_for_the_first_release_works(stack):
    login = "password_file /mosquitto/data/passwords\nacl_file /mosquitto/config/acl"
    settings = RELEASED_CONFIG.replace("allow_anonymous true", login)
    stack.configure(settings, acl="user ann\ntopic readwrite rps/#\n")
    stack.add_login()
    # As if root had made it. The image's entrypoint would hand it to the broker, so ours must.
    for change in ("chmod 600", "chown 0:0"):
        stack.compose(f"run --rm broker {change} /mosquitto/data/passwords").ends()
    assert_exact(stack.play(EXAMPLE), EXAMPLE)
    assert "needs a username" in stack.rps("watch").ends(3).err


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_volume_written_by_an_earlier_release_opens_with_its_results(rig, stack, release):
    stored = json.loads((ROOT / f"tests/stored/{release}.json").read_text())
    released = f"-f {rig.file(RELEASED_COMPOSE, '.yml')}"
    stack.configure(RELEASED_CONFIG)
    stack.compose(f"{released} up --wait").ends()
    for topic, message in stored.items():
        stack.publish(topic, json.dumps(message), "-r")
    stack.compose(f"{released} down").ends()

    del stack.variables["MOSQUITTO_CONFIG"]
    stack.compose("up --wait web").ends()
    result = stored["rps/finished/result"]
    assert stack.retained()["rps/finished/result"] == result

    shown = until(lambda: stack.get("/api/tournaments/finished")["result"])
    assert shown["run"] == result["run"]
    assert_exact(shown, EXAMPLE)
    if "rps/finished/log/0" in stored:
        assert len(stack.fetch("/api/tournaments/finished/rounds.csv").readlines()) == 4
        assert stack.fetch("/again/finished", b"", "application/octet-stream").status == 202


def test_up_web_builds_and_starts_an_idle_quiet_stack(rig, stack):
    rig.start("docker", "image", "rm", "--force", "--no-prune", "rps-live:local").ends()
    stack.compose("up --wait web").ends()
    assert sorted(stack.compose("ps --all --services").ends().out.split()) == sorted(SERVICES)
    assert "rps/default/state" not in stack.retained()

    result = stack.play(EXAMPLE)
    assert not stack.websocket_opens()
    saved = f"exec -T broker grep -q {result['run']} /mosquitto/data/mosquitto.db"
    until(lambda: stack.compose(saved).popen.wait() == 0)
    logged = stack.compose("logs broker").ends().out.splitlines()
    assert [line for line in logged if "Loading config file" not in line] == []


def test_the_hosts_port_9001_is_left_free_by_default(stack):
    del stack.variables["WS_PORT"]
    stack.compose("up --wait broker").ends()
    [published] = stack.container("broker")["NetworkSettings"]["Ports"]["9001/tcp"]
    assert published["HostIp"] == "127.0.0.1"
    assert published["HostPort"] != "9001"


def test_logs_rotate_and_images_are_named_in_full(stack):
    services = stack.compose("config --format json").result()["services"]
    for service in services.values():
        assert service["logging"]["options"].keys() == {"max-size", "max-file"}
    assert services["broker"]["image"].startswith("docker.io/library/")
    assert (ROOT / "Dockerfile").read_text().startswith("FROM docker.io/library/")


def test_playing_a_guide_disturbs_nothing_that_is_running(rig, stack):
    stack.compose("up -d", GUIDE=rig.guide(LINES), RATE=5, RPS_NAME="slow").ends()
    tap = stack.tap()
    run = tap.sees("state", name="slow")["run"]
    starts, given = stack.starts(), stack.variables

    stack.variables = {}  # the documented line needs none of them
    documented = "run --rm -T --no-deps simulator - --name mine --json --rate max"
    assert_exact(stack.play(EXAMPLE, documented), EXAMPLE)
    stack.variables = {port: given[port] for port in ("MQTT_PORT", "WS_PORT")}
    assert_exact(stack.play(EXAMPLE), EXAMPLE)  # without --no-deps, only the broker's matter
    stack.variables = given
    stack.control("rate", "max", "--name", "slow")
    assert tap.sees("result", name="slow")["run"] == run

    stack.compose("up -d", GUIDE=rig.guide(EXAMPLE), RATE="max", RPS_NAME="next").ends()
    assert_exact(tap.sees("result", name="next"), EXAMPLE)
    assert stack.starts() == starts


def test_a_run_under_a_name_and_prefix_outlives_a_restart_and_an_upgrade(rig, stack):
    stack.compose(
        "up -d", GUIDE=rig.guide(LINES), RATE=5, RPS_PREFIX="rps/club", RPS_NAME="cup"
    ).ends()
    state = stack.tap().sees("state", lambda state: state["scored"] > 0, "club/cup")
    run = state["run"]
    for command in ("restart simulator", "up -d --force-recreate"):
        stack.compose(command).ends()
        tap = stack.tap()
        state = tap.sees(
            "state", lambda new, old=state: new["producer"] != old["producer"], "club/cup"
        )
        assert state["run"] == run
    stack.control("rate", "max", "--prefix", "rps/club", "--name", "cup", "--timeout", 30)
    result = tap.sees("result", name="club/cup")
    assert_exact(result, LINES)
    assert result["run"] == run


def test_an_uploaded_run_outlives_a_restart_an_upgrade_and_down(stack):
    stack.compose("up --wait web").ends()
    path, guide = "/api/tournaments/ann?rate=5", "\n".join(LINES).encode()
    run = json.load(stack.fetch(path, guide, "application/octet-stream"))["run"]
    state = stack.tap().sees("state", lambda state: state["scored"] > 0, "ann")
    for commands in (["restart web"], ["up -d --force-recreate web"], ["down", "up -d web"]):
        for command in commands:
            stack.compose(command).ends()
        state = stack.tap().sees(
            "state", lambda new, old=state: new["producer"] != old["producer"], "ann"
        )
        assert (state["run"], state["rate"]) == (run, 5)
    tap = stack.tap()
    stack.control("rate", "max", "--name", "ann", "--timeout", 30)
    result = tap.sees("result", name="ann")
    assert_exact(result, LINES)
    assert result["run"] == run


def test_the_example_replaces_another_guides_result_only_when_told_to(stack):
    mine = stack.play(EXAMPLE)
    stack.compose("down").ends()
    refused = stack.compose("up --exit-code-from simulator").ends(5)
    assert "--replace" in refused.out + refused.err
    stack.compose("down").ends()
    stack.compose("up --wait", RATE=1, RPS_REPLACE="true").ends()
    tap = stack.tap()
    tap.sees("state", lambda state: state["run"] != mine["run"])
    assert tap.sees("previous") == mine


def test_results_charts_and_rounds_outlive_down(stack):
    guides = {"ann": LINES, "bob": random_lines(1234, seed=1), "cat": EXAMPLE}

    def standings(count):
        entries = stack.get("/api/tournaments")
        finished = [each for each in entries if each["phase"] == "finished" and each["result"]]
        return len(finished) == count and entries

    def full_chart(name):
        board = stack.get(f"/view?name={name}")["board"]
        chart, last = board["leads"]["move"] if board else [], len(guides[name])
        rounds = [number for number, _ in chart]
        whole = rounds[:1] + rounds[-1:] == [0, last]
        return whole and all(0 < b - a <= 1 + last / 100 for a, b in pairwise(rounds)) and chart

    def everything():
        return (
            until(lambda: standings(len(guides))),
            {name: until(lambda name=name: full_chart(name)) for name in guides},
            {name: stack.fetch(f"/api/tournaments/{name}/rounds.csv").read() for name in guides},
        )

    stack.compose("up --wait web").ends()
    assert stack.get("/api/tournaments") == []
    for count, (name, lines) in enumerate(guides.items(), 1):
        path, guide = f"/api/tournaments/{name}?rate=max", "\n".join(lines).encode()
        assert stack.fetch(path, guide, "application/octet-stream").status == 202
        until(lambda count=count: standings(count))

    entries, charts, tables = before = everything()
    assert sorted(each["name"] for each in entries) == sorted(guides)
    for entry in entries:
        lines, chart = guides[entry["name"]], charts[entry["name"]]
        assert_exact(entry["result"], lines)
        move, outcome = running(lines, "move"), running(lines, "outcome")
        assert chart == [[n, move[n][0] - move[n][1]] for n, _ in chart]
        columns = "{round} {opponent} {advice} {move_total} {outcome_total}"
        rows = csv.DictReader(tables[entry["name"]].decode().splitlines())
        assert [columns.format_map(row) for row in rows] == [
            f"{n} {line} {move[n][0]} {outcome[n][0]}" for n, line in enumerate(lines, 1)
        ]

    stack.compose("down").ends()
    stack.compose("up --wait web").ends()
    assert everything() == before
