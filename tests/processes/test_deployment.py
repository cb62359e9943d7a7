"""What can be run of the Compose stack and of docs/deployment.md without a Docker engine."""

import json
import os
import re
import shlex
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest
import yaml
from club_proxy import HOST, MEMBER, ClubProxy
from oracle import EXAMPLE, assert_exact, true_rows
from paho.mqtt import publish
from rig import ROOT, Mosquitto, Port, free_port, need, until
from web_client import Web

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
MANUAL = (ROOT / "docs/deployment.md").read_text()
SETTINGS = (ROOT / "mosquitto/mosquitto.conf").read_text()
LOGIN = {"RPS_USERNAME": "ann", "RPS_PASSWORD": "open sesame"}


def in_container(words):
    """Compose passes `$$` on as `$`."""
    return [word.replace("$$", "$") for word in words]


class StackBroker(Mosquitto):
    """Mosquitto with `mosquitto/mosquitto.conf`, on other ports and in the test's folder."""

    def __init__(self, rig, settings=SETTINGS):
        self.websockets = Port(rig, free_port())
        self.websockets.url = f"ws://127.0.0.1:{self.websockets.port}"
        websockets = f"\nlistener {self.websockets.port} 127.0.0.1\nsocket_domain ipv4\n"
        settings = settings.replace("\nlistener 1883\n", "\n")
        settings = settings.replace("\nlistener 9001\n", websockets)
        settings = settings.replace("/mosquitto/data", str(rig.folder))
        super().__init__(rig, settings + "log_type information\n")  # for the word "running"

    def health_check(self):
        need("mosquitto-clients", "mosquitto_sub")
        _, script = in_container(SERVICES["broker"]["healthcheck"]["test"])
        return self.rig.start("sh", "-c", script.replace(" -t ", f" -p {self.port} -t "))


def with_login(rig, *users):
    """Add the users with the documented commands, and return the settings that require them."""
    need("mosquitto", "mosquitto_passwd")
    commands = re.findall(r"mosquitto_passwd .*", MANUAL.replace("/mosquitto/data/", ""))
    for user in users:
        [command] = [each for each in commands if each.endswith(f" {user}")]
        with rig.file(f"{LOGIN['RPS_PASSWORD']}\n" * 2).open() as typed:
            rig.start(*command.split(), stdin=typed, cwd=rig.folder).ends()
    return SETTINGS.replace("allow_anonymous true", "password_file /mosquitto/data/passwords")


def test_websockets_are_off_by_default(rig):
    opened = re.findall(r"Opening (\w+) listen socket", StackBroker(rig).process.err)
    assert opened == ["ipv4"]


def test_no_fixed_port_of_the_host_is_taken_for_websockets_by_default():
    assert SERVICES["broker"]["ports"][1:] == ["127.0.0.1:${WS_PORT:-}:9001"]


def test_websockets_that_are_turned_on_obey_the_same_login_and_acl(rig):
    acl = rig.file("user ann\ntopic readwrite #\nuser fan\ntopic read rps/open/#\n")
    settings = with_login(rig, "ann", "fan") + f"acl_file {acl}\n"
    broker = StackBroker(rig, re.sub(r"(?m)^#(?=listener|protocol)", "", settings))
    results = {
        name: broker.rps("play", rig.guide(EXAMPLE), "--json", "--name", name, env=LOGIN).result()
        for name in ("open", "secret")
    }
    publish.single(
        "rps/open/result",  # an attempt to erase it
        qos=1,
        retain=True,
        hostname="127.0.0.1",
        port=broker.websockets.port,
        transport="websockets",
        auth={"username": "fan", "password": LOGIN["RPS_PASSWORD"]},
    )
    for port in (broker, broker.websockets):
        assert "needs a username" in port.rps("watch").ends(3).err
        port.rps("watch", env=LOGIN | {"RPS_PASSWORD": "barley"}).ends(3)
        for user, name in (("ann", "secret"), ("fan", "open")):
            seen = port.rps(
                "standings", "--json", "--name", name, env=LOGIN | {"RPS_USERNAME": user}
            )
            assert seen.result()["result"] == results[name]
        hidden = port.rps("standings", "--name", "secret", env=LOGIN | {"RPS_USERNAME": "fan"})
        assert "no tournaments found" in hidden.ends().err


def test_the_documented_acl_lets_each_login_do_what_its_comment_says(rig):
    [acl] = re.findall(r"(?ms)Save this as `mosquitto/acl`:\n\n```text\n(.*?)^```", MANUAL)
    (rig.folder / "acl").write_text(acl)
    [line] = re.findall(r"`(acl_file .*?)`", MANUAL.replace("/mosquitto/config", str(rig.folder)))
    broker = StackBroker(rig, with_login(rig, "ann", "fan", "bob") + f"{line}\n")
    broker.health_check().ends()

    def rps(user, *arguments):
        return broker.rps(*arguments, env=LOGIN | {"RPS_USERNAME": user})

    rps("ann", "serve", "--port", 0).says("the scoreboard is serving")
    produce = "produce", rig.guide(EXAMPLE), "--json", "--name"
    results = {user: rps(user, *produce, user).result() for user in ("ann", "bob")}
    assert_exact(results["bob"], EXAMPLE)
    for user in ("fan", "bob"):
        assert "does its ACL allow" in rps(user, *produce, "ann", "--timeout", 3).ends(3).err
    assert rps("fan", "rounds", "--name", "bob").rows() == true_rows(EXAMPLE)
    entries = map(json.loads, rps("fan", "standings", "--json").ends().out.splitlines())
    assert {each["name"]: each["result"] for each in entries} == results
    rps("bob", "control", "clear", "--name", "bob").ends()


@pytest.mark.parametrize("needs_login", [False, True])
def test_the_brokers_health_check_needs_no_password_and_logs_nothing(rig, needs_login):
    assert "PASSWORD" not in str(SERVICES["broker"])
    broker = StackBroker(rig, with_login(rig, "ann") if needs_login else SETTINGS)
    logged = broker.process.err
    broker.health_check().ends(0)
    broker.process.signal(signal.SIGSTOP)
    broker.health_check().ends(1)
    broker.process.kill()
    broker.health_check().ends(1)
    assert broker.process.err == logged


def start_web_entrypoint(rig, **variables):
    """Run it with an `rps` that prints its arguments."""
    (rig.folder / "rps").write_text('#!/bin/sh\necho "$@"')
    (rig.folder / "rps").chmod(0o700)
    variables["PATH"] = f"{rig.folder}:{os.environ['PATH']}"
    return rig.start(*in_container(SERVICES["web"]["entrypoint"]), "web", env=variables)


@pytest.mark.parametrize(
    ("address", "wanted", "flag"),
    [
        ("127.0.0.1", "", "--controls"),
        ("127.0.0.2", "", "--controls"),
        ("[::1]", "", "--controls"),
        ("0.0.0.0", "", "--no-controls"),
        ("192.168.127.1", "", "--no-controls"),
        ("[::]", "", "--no-controls"),
        ("0.0.0.0", "true", "--controls"),
        ("127.0.0.1", "false", "--no-controls"),
    ],
)
def test_controls_are_on_by_default_only_on_loopback(rig, address, wanted, flag):
    web = start_web_entrypoint(rig, WEB_ADDRESS=address, WEB_CONTROLS=wanted)
    assert web.ends().out == f"web {flag}\n"


def test_a_mistyped_choice_of_controls_is_refused(rig):
    web = start_web_entrypoint(rig, WEB_ADDRESS="127.0.0.1", WEB_CONTROLS="of").ends(2)
    assert (web.out, web.err) == ("", "bad WEB_CONTROLS 'of': expected true or false\n")


def test_the_proxy_accepts_large_cookies(rig):
    proxy = ClubProxy(rig, Web(rig, "--allow-host", HOST, command="serve").port)
    cookies = "; ".join(f"other{number}={'x' * 4000}" for number in range(60))
    assert proxy.request("GET", "/rps/", Cookie=cookies).status == 200


class DocumentedProxy(ClubProxy):
    """nginx with workers of another user, in `home`, installed by the manual's commands."""

    def __init__(self, rig, web_port, home):
        self._home = home
        super().__init__(rig, web_port)

    def start(self, rig, folder):
        [recipe] = re.findall(r"(?ms)^install -d .*?^nginx [^\n]*", MANUAL)
        recipe = recipe.replace("/srv/rps", shlex.quote(str(self._home)))
        recipe = recipe.replace("nginx/nginx.conf", "nginx.conf")
        recipe = recipe.replace("\nnginx ", f"\n{need('nginx')} ")
        with rig.file(f"{MEMBER['password']}\n" * 2).open() as typed:
            rig.start("sh", "-ec", recipe, cwd=folder, stdin=typed).ends()


@pytest.fixture
def proxy_home():
    """A folder that nginx's workers can reach, unlike pytest's. Its nginx is stopped afterward."""
    if os.geteuid() != 0 or "\nwww-data:" not in Path("/etc/passwd").read_text():
        pytest.skip("the recipe needs root, and the user www-data")
    home = Path(tempfile.mkdtemp())
    yield home
    if (pid_file := home / "nginx.pid").exists():
        os.kill(int(pid_file.read_text()), signal.SIGTERM)
        until(lambda: not pid_file.exists())
    shutil.rmtree(home)


def test_the_clubs_recipe_keeps_its_secrets_and_lets_members_in(rig, proxy_home):
    web = Web(rig, "--allow-host", HOST, command="serve")
    proxy = DocumentedProxy(rig, web.port, proxy_home)
    for secret in ("members", "key.pem"):
        assert not (proxy_home / secret).stat().st_mode & stat.S_IRWXO
    large = "\n".join([*EXAMPLE, *["#" * 1023] * 1000])  # the worker puts it in a file
    upload = "POST", "/rps/api/tournaments/ann", large
    assert proxy.request(*upload, MEMBER | {"password": "barley"}).status == 401
    assert proxy.request(*upload, MEMBER).status == 202
    assert_exact(web.result("ann"), EXAMPLE)
