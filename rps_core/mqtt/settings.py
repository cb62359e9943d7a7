"""The broker's address, the login and the tournament's name, each checked when it is given."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from rps_core.errors import BadInput
from rps_core.protocol.topics import NAME
from rps_core.text import printable

DEFAULT_BROKER = "mqtt://127.0.0.1:1883"
DEFAULT_NAME = "default"
DEFAULT_PREFIX = "rps"
PREFIX_LIMIT = 200  # characters
PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
NEXT_NODE = re.compile(r",(?=\s*\w+://)")  # a comma that is followed by another URL
UNENCODED_LOGIN = re.compile(r"://.*[#/?,\[\]].*@")  # holds a character that ends or splits a URL


@dataclass(frozen=True)
class Node:
    """One address of the broker. Its text form omits the login and path, which may be secret."""

    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


class Broker:
    """A broker's URL and login. For a cluster, give the nodes' URLs separated by commas."""

    def __init__(
        self,
        url: str = DEFAULT_BROKER,
        *,
        username: str | None = None,
        password: str | None = None,
        ca_file: Path | str | None = None,
        cert_file: Path | str | None = None,
        key_file: Path | str | None = None,
    ) -> None:
        # Check this first. Otherwise part of the password would be reported as a bad host or port.
        if any(map(UNENCODED_LOGIN.search, NEXT_NODE.split(normalize("NFKC", url)))):
            _refuse_url("special characters in its login must be percent-encoded")
        self.nodes: list[Node] = []
        for address in url.split(","):
            try:
                parts = urlsplit(address.strip())
                host, port = parts.hostname or "", parts.port
                host.encode("idna")  # this raises for a name that could not be looked up
            except ValueError:
                _refuse_url("its host or port is not valid")
            if parts.scheme not in PORTS:
                _refuse_url("it must start with mqtt://, mqtts://, ws:// or wss://")
            if not host or not host.isprintable() or port == 0:
                _refuse_url("its host or port is not valid")
            if parts.scheme.startswith("mqtt") and parts.path.strip("/"):
                _refuse_url("only ws:// and wss:// take a path")
            secure = parts.scheme in ("mqtts", "wss")
            if not secure and (ca_file or cert_file or key_file):
                raise BadInput("certificates need a broker URL that starts with mqtts:// or wss://")
            node = Node(
                scheme=parts.scheme,
                host=host,
                port=port or PORTS[parts.scheme],
                path=(parts.path or "/mqtt") + (f"?{parts.query}" if parts.query else ""),
                username=username or unquote(parts.username or "") or None,
                password=password or unquote(parts.password or "") or None,
                tls=_tls_context(ca_file, cert_file, key_file) if secure else None,
            )
            if node.password and not node.username:
                raise BadInput("a password needs a username: give --username or RPS_USERNAME")
            if not f"{node.username}{node.password}".isprintable():
                raise BadInput("the username and the password must each be one line of UTF-8 text")
            self.nodes.append(node)


@dataclass(frozen=True)
class Settings:
    """The broker and topics that a role uses. A `name` of None means every tournament."""

    broker: Broker
    name: str | None = DEFAULT_NAME
    prefix: str = DEFAULT_PREFIX

    def __post_init__(self) -> None:
        allowed = "1 to 64 letters, digits, - and _"
        if self.name is not None and not NAME.fullmatch(self.name):
            raise BadInput(f"bad name '{printable(self.name, 80)}': use {allowed}")
        if len(self.prefix) > PREFIX_LIMIT or not all(map(NAME.fullmatch, self.prefix.split("/"))):
            shown = printable(self.prefix, 80)
            raise BadInput(f"bad prefix '{shown}': use {allowed}, with / between levels")


def _refuse_url(cause: str) -> NoReturn:
    # The URL is never quoted, because any part of a malformed one may be a password.
    raise BadInput(f"bad broker URL: {cause} (a good one is {DEFAULT_BROKER})") from None


def _tls_context(
    ca_file: Path | str | None, cert_file: Path | str | None, key_file: Path | str | None
) -> ssl.SSLContext:
    """Return a TLS context that uses these files, or raise BadInput if one cannot be used."""

    def refuse_passphrase() -> NoReturn:
        raise BadInput("the client key is encrypted: give one that has no passphrase")

    if key_file and not cert_file:
        raise BadInput("a client key needs its certificate: give --cert-file")
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise BadInput(f"cannot use the CA file {ca_file}: {error.strerror}") from None
    if ca_file:
        # Strict checking, the default from Python 3.13, refuses a CA that states no key usage.
        # Mosquitto's own instructions make such a CA. The system's authorities need no exception.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password=refuse_passphrase)
        except OSError as error:
            files = f"{cert_file} with the key in {key_file or cert_file}"
            raise BadInput(f"cannot use the client certificate {files}: {error.strerror}") from None
    return context
