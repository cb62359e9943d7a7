"""Every path on the command line, or in a variable, is read in the same way."""

import pytest
from oracle import EXAMPLE, assert_exact
from rig import free_port, until

TLS = ["--broker", "mqtts://127.0.0.1:{port}"]
FILES = {
    "--password-file": ["watch"],
    "--ca-file": ["watch", *TLS],
    "--cert-file": ["watch", *TLS],
    "--key-file": ["watch", *TLS, "--cert-file", "cert"],
}


@pytest.fixture
def home(rig):
    (home := rig.folder / "home").mkdir()
    return home


@pytest.fixture
def rps(rig, home):
    """Runs a command in a folder of its own, which must stay empty."""
    (current := rig.folder / "current").mkdir()

    def start(*arguments, **variables):
        arguments = [each.format(port=free_port()) for each in arguments]
        return rig.rps(*arguments, cwd=current, env={"HOME": str(home)} | variables)

    yield start
    assert list(current.iterdir()) == []


def test_a_tilde_is_the_home_folder(rps, home, mosquitto):
    (home / "guide.txt").write_text("\n".join(EXAMPLE))
    assert_exact(rps("score", "~/guide.txt", "--json").result(), EXAMPLE)
    rps("broker", "--port=0", "--data=~/option").says("the broker is at")
    rps("broker", "--port=0", RPS_DATA="~/variable").says("the broker is at")
    rps("report", "--broker", mosquitto.url, "--health-file=~/health")
    for path in ("option/broker.sqlite3", "variable/broker.sqlite3", "health"):
        until((home / path).exists)
    for flag, command in FILES.items():
        assert f"{home}/missing" in rps(*command, f"{flag}=~/missing").ends(2).err


def test_an_empty_path_is_refused_and_an_empty_variable_is_not_set(rps):
    for flag, command in (FILES | {"--data": ["broker"], "--health-file": ["report"]}).items():
        assert rps(*command, flag, "").ends(2).err == f"rps: bad {flag} '': expected a path\n"
    assert rps("score", "").ends(2).err == "rps: bad GUIDE '': expected a path\n"
    rps("broker", "--port=0", RPS_DATA="").says("embedded\n")
