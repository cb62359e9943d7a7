"""The options that commands share, and their parsing."""

import functools
import inspect
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rps_core.errors import BadInput
from rps_core.messages import SLOWEST_RATE, Rate
from rps_core.settings import DEFAULT_BROKER, DEFAULT_PREFIX, Broker, Settings
from rps_core.text import printable


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    """An option that can also be set as RPS_ plus its name."""
    variable = "RPS_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return Option(flag, metavar=metavar, help=text, envvar=variable, **more)


GuidePath = Annotated[str, Argument(metavar="GUIDE", help="The guide's file, or - for stdin.")]
Name = Annotated[str, option("--name", "NAME", "The tournament: letters, digits, - and _.")]
OnlyName = Annotated[str | None, option("--name", "NAME", "Serve this tournament, not every one.")]
Json = Annotated[bool, option("--json", None, "Print JSON, one object a line.")]
RateText = Annotated[str, option("--rate", "N|max", "Rounds a second.")]
Paused = Annotated[bool, Option("--paused", help="Start paused, so that an audience can join.")]
Loop = Annotated[bool, Option("--loop", help="Play again and again, as a new run each time.")]
Timeout = Annotated[
    float, option("--timeout", "SECONDS", "Give up after this long without progress.")
]
WebPort = Annotated[
    int,
    Option("--port", metavar="N", min=0, max=65535, help="The page's port; 0 picks a free one."),
]
WebHost = Annotated[str, Option("--host", metavar="ADDRESS", help="Where the page listens.")]
WebControls = Annotated[
    bool | None,
    Option(
        "--controls/--no-controls", help="The page's buttons. By default, on for loopback only."
    ),
]
HealthFile = Annotated[
    Path | None, option("--health-file", "FILE", "Touch this file each second while connected.")
]


def make_settings(
    broker: Annotated[
        str | None,
        option(
            "--broker",
            "URL",
            f"mqtt://, mqtts://, ws:// or wss://, with commas between a cluster's nodes. "
            f"Without it, play starts a broker and the others use {DEFAULT_BROKER}.",
        ),
    ] = None,
    prefix: Annotated[str, option("--prefix", "TOPIC", "Start of every topic.")] = DEFAULT_PREFIX,
    username: Annotated[str | None, option("--username", "USER", "Log in as this user.")] = None,
    password_file: Annotated[
        Path | None,
        option("--password-file", "FILE", "Holds the password. Or set RPS_PASSWORD."),
    ] = None,
    ca_file: Annotated[
        Path | None, option("--ca-file", "FILE", "Trust this CA instead of the system's.")
    ] = None,
    cert_file: Annotated[Path | None, option("--cert-file", "FILE", "Client certificate.")] = None,
    key_file: Annotated[Path | None, option("--key-file", "FILE", "Its private key.")] = None,
    *,
    name: str | None,
) -> Settings:
    login = Broker(
        DEFAULT_BROKER if broker is None else broker,
        username=username,
        password=_read_password(password_file) if password_file else os.environ.get("RPS_PASSWORD"),
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
    )
    return Settings(login, name, prefix)


def connects(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `make_settings`, and hand it the result as `settings`."""
    own = dict(inspect.signature(command).parameters)
    shared = dict(inspect.signature(make_settings).parameters)
    del own["settings"], shared["name"]

    @functools.wraps(command)
    def with_settings(**values: Any) -> None:
        settings = make_settings(name=values["name"], **{key: values[key] for key in shared})
        command(settings=settings, **{key: values[key] for key in own})

    parameters = (own | shared).values()
    vars(with_settings)["__signature__"] = inspect.Signature(list(parameters))
    with_settings.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_settings


def parse_rate(text: str) -> Rate:
    if text.lower() == "max":
        return "max"
    if not SLOWEST_RATE <= _number(text) < math.inf:
        expected = f"rounds a second, from {SLOWEST_RATE} up, or max"
        raise BadInput(f"bad rate '{printable(text)}': expected {expected}")
    return float(text)


def parse_weights(text: str, flag: str) -> list[float]:
    weights = [_number(part) for part in text.split(",")]
    if len(weights) != 3 or not all(0 <= each < math.inf for each in weights) or not any(weights):
        expected = "three numbers such as 2,1,1, none negative and not all zero"
        raise BadInput(f"bad {flag} '{printable(text)}': expected {expected}")
    return weights


def check_timeout(seconds: float) -> float:
    if not seconds > 0:
        raise BadInput(f"bad timeout '{seconds:g}': expected a number of seconds above 0")
    return seconds


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _read_password(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(2**15).rstrip("\n")
    except OSError as error:
        raise BadInput(f"cannot read the password file {path}: {error.strerror}") from None
