"""Passwords, certificates, WebSockets and ACLs, on Mosquitto."""

import ssl
import subprocess

import pytest
from oracle import EXAMPLE, assert_exact
from rig import Mosquitto, free_port, need

from rps_core.errors import BadInput
from rps_core.mqtt.settings import Broker

PASSWORD = "open s@same"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, openssl = tmp_path_factory.mktemp("certificates"), need("openssl")

    def issue(name, *options):
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(
            [openssl, *command.split(), *files, *options],
            cwd=folder,
            check=True,
            capture_output=True,
        )

    for authority in ("ca", "stranger"):
        issue(authority)  # with no key usage extension, as in Mosquitto's own recipe
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", *signed)
    return folder


@pytest.fixture
def play(rig, certificates):
    """Plays the example on one of the listeners of a Mosquitto that wants a password."""
    passwords = rig.file("")
    rig.start(need("mosquitto", "mosquitto_passwd"), "-b", passwords, "ann", PASSWORD).ends()
    files = {"cafile": "ca.crt", "certfile": "server.crt", "keyfile": "server.key"}
    tls = "\n".join(f"{key} {certificates / name}" for key, name in files.items())
    guide = rig.guide(EXAMPLE)
    listeners = {
        "mqtts": tls,
        "mutual": f"{tls}\nrequire_certificate true",
        "ws": "protocol websockets\nsocket_domain ipv4",
        "wss": f"protocol websockets\nsocket_domain ipv4\n{tls}",
    }
    ports = {name: free_port() for name in listeners}
    config = [f"listener {ports[name]} 127.0.0.1\n{lines}" for name, lines in listeners.items()]
    ports["mqtt"] = Mosquitto(rig, "\n".join([f"password_file {passwords}", *config])).port

    def play(url, options="", command=("play", guide, "--json"), **variables):
        variables = {"RPS_USERNAME": "ann", "RPS_PASSWORD": PASSWORD} | variables
        return rig.rps(
            *command,
            "--broker",
            url.format(**ports),
            *options.split(),
            env=variables,
            cwd=certificates,
        )

    yield play
    for process in rig.processes:
        assert "s@same" not in process.out + process.err
        assert "s%40same" not in process.out + process.err


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("mqtt://127.0.0.1:{mqtt}", ""),
        ("mqtts://127.0.0.1:{mqtts}", "--ca-file ca.crt"),
        (
            "mqtts://127.0.0.1:{mutual}",
            "--ca-file ca.crt --cert-file client.crt --key-file client.key",
        ),
        ("ws://127.0.0.1:{ws}/mqtt", ""),
        ("wss://127.0.0.1:{wss}", "--ca-file ca.crt"),
    ],
)
def test_each_kind_of_url(play, url, options):
    assert_exact(play(url, options).result(), EXAMPLE)


def test_a_password_from_a_file_or_the_url(rig, play):
    file = rig.file(f"{PASSWORD}\r\n")
    assert_exact(
        play("mqtt://127.0.0.1:{mqtt}", f"--password-file {file}", RPS_PASSWORD="").result(),
        EXAMPLE,
    )
    url = "mqtt://ann:open%20s%40same@127.0.0.1:{mqtt}"
    assert_exact(play(url, RPS_USERNAME="", RPS_PASSWORD="").result(), EXAMPLE)


@pytest.mark.parametrize(
    ("url", "options", "variables", "words"),
    [
        (
            "mqtt://127.0.0.1:{mqtt}",
            "",
            {"RPS_PASSWORD": "not s@same"},
            "wrong username or password",
        ),
        ("ws://127.0.0.1:{ws}", "", {"RPS_PASSWORD": "not s@same"}, "wrong username or password"),
        (
            "mqtt://127.0.0.1:{mqtt}",
            "",
            {"RPS_USERNAME": "", "RPS_PASSWORD": ""},
            "needs a username",
        ),
        ("mqtts://127.0.0.1:{mqtts}", "", {}, "cannot be trusted"),
        ("wss://127.0.0.1:{wss}", "--ca-file stranger.crt", {}, "cannot be trusted"),
        ("mqtts://localhost:{mqtts}", "--ca-file ca.crt", {}, "Hostname mismatch"),
        ("mqtts://127.0.0.1:{mutual}", "--ca-file ca.crt", {}, "certificate required"),
        (
            "mqtts://127.0.0.1:{mutual}",
            "--ca-file ca.crt --cert-file stranger.crt --key-file stranger.key",
            {},
            "check the client certificate",
        ),
    ],
)
def test_a_refusal_ends_even_a_long_running_role(play, url, options, variables, words):
    assert words in play(url, options, command=["report"], **variables).ends(3).err


def test_play_names_a_refusal_once(play):
    [line] = play("mqtt://127.0.0.1:{mqtt}", RPS_PASSWORD="wrong").ends(3).err.splitlines()
    assert "wrong username or password" in line


def test_strict_checking_is_relaxed_only_for_a_ca_file(certificates, monkeypatch):
    def strict_context(cafile, create=ssl.create_default_context):
        context = create(cafile=cafile)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    for ca_file, strict in [(None, True), (certificates / "ca.crt", False)]:
        [node] = Broker("mqtts://127.0.0.1", ca_file=ca_file).nodes
        assert bool(node.tls.verify_flags & ssl.VERIFY_X509_STRICT) == strict


def test_an_acl_that_drops_our_publishes_is_named(rig):
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {rig.file('topic read #')}")
    assert "ACL" in broker.produce(EXAMPLE, "--timeout", 2).ends(3).err


@pytest.mark.parametrize("scheme", ["mqtt", "wss"])
@pytest.mark.parametrize("start", ["", "open", "1883"])
@pytest.mark.parametrize("mark", ["#", "/", "?", ",", "[", "]", "[x]", "@x/", "@x,", "\uff03"])
def test_an_unencoded_password_gets_the_hint_and_is_not_quoted(scheme, start, mark):
    with pytest.raises(BadInput, match="must be percent-encoded") as error:
        Broker(f"mqtt://first,{scheme}://ann:{start}{mark}sesame@127.0.0.1:1883")
    assert "sesame" not in str(error.value)


def test_each_node_has_its_own_login():
    nodes = Broker("mqtt://ann:a%2C%23@[::1], ws://bob:b@c@two/mqtt?x=1,mqtt://three").nodes
    assert [(node.host, node.password) for node in nodes] == [
        ("::1", "a,#"),
        ("two", "b@c"),
        ("three", None),
    ]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mqtt://ann:sesame@host:port", "host or port"),
        ("mqtt://ann:sesame@[::1", "host or port"),
        ("ann:sesame@host", "must start with"),
        ("mqtt://one,two", "must start with"),
    ],
)
def test_other_bad_urls_keep_their_own_cause(url, words):
    with pytest.raises(BadInput, match=words):
        Broker(url)
