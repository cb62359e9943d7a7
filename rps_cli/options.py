"""The options that commands share, and their parsing."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import pydantic
from typer import Argument, Context, Option

from rps_cli import lifetime
from rps_core.errors import BadInput
from rps_core.mqtt.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker, Settings
from rps_core.protocol.timing import DEFAULT_TIMEOUT
from rps_core.text import printable
from rps_live.arguments import check_timeout, parse_pace, parse_roles
from rps_simulator.parser import guide_file
from rps_simulator.producer import Producer
from rps_web.options import WebOptions

HOST_NAME = re.compile(r"[A-Za-z0-9_.-]+")
ORIGIN = re.compile(r"https?://[\w.:\[\]-]+/")
MAX_PASSWORD_LENGTH = 2**15  # characters read from a password file, which could be endless


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    """Declare an option that a variable can also set: RPS_CA_FILE for `--ca-file`, and so on.

    If `metavar` is FILE or DIR, the value is parsed as a `Path`. `text` is the option's help.
    """
    long_name = flag.partition("/")[0].removeprefix("--")
    variable = "RPS_" + long_name.replace("-", "_").upper()
    if metavar in ("FILE", "DIR"):
        more["parser"] = lambda path: Path(_expand_path(path, flag))
    return Option(flag, metavar=metavar, help=text, envvar=variable, **more)


def _expand_path(path: str, label: str = "GUIDE") -> str:
    """Return the path with `~` expanded, since a shell leaves the one in `--data=~/rps`.

    It raises `BadInput` if the user has no home folder, or if the path is empty, as it is when a
    script passes a variable that is not set.
    """
    if not path:
        raise BadInput(f"bad {label} '': expected a path")
    expanded = os.path.expanduser(path)
    if expanded == "~" or expanded.startswith("~/"):
        raise BadInput(f"bad {label} '{printable(path)}': this user has no home folder")
    return expanded


GuidePath = Annotated[
    str, Argument(metavar="GUIDE", help="The guide's file, or - for stdin.", parser=_expand_path)
]
Name = Annotated[str, option("--name", "NAME", "The tournament: letters, digits, - and _.")]
OnlyName = Annotated[str | None, option("--name", "NAME", "Serve this tournament, not every one.")]
Json = Annotated[bool, option("--json", None, "Print JSON, one object a line.")]
New = Annotated[
    bool, Option("--new", help="Ignore a run that is already over, and wait for the next.")
]
Timeout = Annotated[
    float,
    option(
        "--timeout", "SECONDS", "Give up after this long without progress.", callback=check_timeout
    ),
]
HealthFile = Annotated[
    Path | None, option("--health-file", "FILE", "Touch this file each second while connected.")
]
Data = Annotated[
    Path | None,
    option("--data", "DIR", "Keep results and guides here. Default: in your user data folder."),
]
NoData = Annotated[bool, option("--no-data", None, "Keep nothing.")]
MqttPort = Annotated[
    int | None,
    option("--mqtt-port", "N", "The embedded broker's port; 0 picks a free one.", min=0, max=65535),
]
Without = Annotated[
    list[str] | None,
    Option(metavar="ROLE", help="Leave move, outcome or reporter to you. Can be repeated."),
]
Qos = Annotated[
    str | None,
    Option(
        metavar="0|1", help="The QoS at which scorers subscribe. Default: 1 if the broker is near."
    ),
]


def chosen(context: Context, *exclusive: str) -> str | None:
    """Return the name of the one of these exclusive options that is set, or None if none is.

    The command line beats a variable. Two that are set in the same way raise `BadInput`.
    """
    for source in ("COMMANDLINE", "ENVIRONMENT"):
        keys = [
            key
            for key in exclusive
            if getattr(context.get_parameter_source(key), "name", None) == source
            and context.params[key] is not False
        ]
        if len(keys) > 1:
            flags = " and ".join(f"--{key.replace('_', '-')}" for key in keys)
            raise BadInput(f"{flags} exclude each other, as do their RPS_ variables: set only one")
        if keys:
            return keys[0]
    return None


def make_settings(
    name: OnlyName = None,
    broker: Annotated[
        str | None,
        option(
            "--broker",
            "URL",
            f"mqtt://, mqtts://, ws:// or wss://, with commas between a cluster's nodes. "
            f"Without it, play and serve start a broker and the others use {DEFAULT_BROKER}.",
        ),
    ] = None,
    prefix: Annotated[str, option("--prefix", "TOPIC", "Start of every topic.")] = DEFAULT_PREFIX,
    username: Annotated[str | None, option("--username", "USER", "Log in as this user.")] = None,
    password_file: Annotated[
        Path | None,
        option("--password-file", "FILE", "Read the password from this file. Or set RPS_PASSWORD."),
    ] = None,
    ca_file: Annotated[
        Path | None, option("--ca-file", "FILE", "Trust this CA instead of the system's.")
    ] = None,
    cert_file: Annotated[Path | None, option("--cert-file", "FILE", "Client certificate.")] = None,
    key_file: Annotated[Path | None, option("--key-file", "FILE", "Its private key.")] = None,
) -> Settings:
    """Build the `Settings` from the options for the broker, the login and the topics."""
    login = Broker(
        DEFAULT_BROKER if broker is None else broker,
        username=username,
        password=_read_password(password_file) if password_file else os.environ.get("RPS_PASSWORD"),
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
    )
    return Settings(login, name, prefix)


def make_producer(
    guide: GuidePath,
    name: Name = DEFAULT_NAME,
    rate: Annotated[str, option("--rate", "N|max", "Rounds a second.")] = "max",
    paused: Annotated[
        bool, Option("--paused", help="Start paused, so that an audience can join.")
    ] = False,
    skip_to: Annotated[
        str | None, Option(metavar="ROUND", help="Play up to this round at full speed.")
    ] = None,
    loop: Annotated[
        bool, Option("--loop", help="Play again and again, as a new run each time.")
    ] = False,
    replace: Annotated[
        bool,
        option(
            "--replace",
            None,
            "Take the name even if it holds another guide's result or unfinished run.",
        ),
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    without: Without = None,
) -> Producer:
    """Load the guide, and build its `Producer` from the options for a run."""
    pace = parse_pace(rate, paused, skip_to)
    own_roles = parse_roles(without or ())
    return Producer(
        guide_file.load(guide),
        name,
        pace,
        timeout=timeout,
        loop=loop,
        replace=replace,
        stop_reason="interrupted",
        own_roles=own_roles,
    )


def make_web_options(
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The scoreboard's port; 0 picks a free one."),
    ] = 8080,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where the scoreboard listens.")
    ] = "127.0.0.1",
    controls: Annotated[
        bool | None,
        Option(
            "--controls/--no-controls",
            help="Allow steering and playing from the scoreboard. Default: on loopback only.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        option("--allow-host", "NAME", "Also answer at this host name. Can be repeated."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        option("--allow-origin", "ORIGIN", "Let pages at this origin read /api/. Can be repeated."),
    ] = None,
) -> WebOptions:
    """Check the scoreboard's options, and build its `WebOptions`."""
    names = _split(allow_host)
    origins = tuple(map(_parse_origin, _split(allow_origin)))
    for name in names:
        if not HOST_NAME.fullmatch(name):
            expected = "a host name such as scores.example.org, with no scheme, port or wildcard"
            raise BadInput(f"bad --allow-host '{printable(name)}': expected {expected}")
    return WebOptions(host, port, controls, allow_hosts=names, allow_origins=origins)


def _split(values: list[str] | None) -> tuple[str, ...]:
    """Return all the values of an option that can be repeated, and can list several with commas."""
    return tuple(part.strip() for each in values or () for part in each.strip(",").split(","))


def _parse_origin(text: str) -> str:
    """Return the origin as a browser sends it: in lower case, with no default port or end slash."""
    with suppress(ValueError):
        url = str(pydantic.TypeAdapter(pydantic.HttpUrl).validate_python(text))
        if ORIGIN.fullmatch(url):
            return url.removesuffix("/")
    expected = "a scheme and a host such as https://example.org:8443, with no path or wildcard"
    raise BadInput(f"bad --allow-origin '{printable(text)}': expected {expected}")


FACTORIES: dict[type, Callable[..., object]] = {
    Settings: make_settings,
    Producer: make_producer,
    WebOptions: make_web_options,
}


def with_options(command: Callable[..., object]) -> Callable[..., None]:
    """Wrap a command for Typer, replacing each parameter of a type in `FACTORIES` with options.

    The options are the factory's parameters. So a command that takes `Settings` gets `--broker`,
    `--prefix` and so on, and is passed what `make_settings` returns for them. If an option is
    declared twice, the command's own declaration is used, or else that of the later factory. An
    async command is run by `lifetime.run`.
    """
    factories = {
        key: FACTORIES[kind] for key, kind in command.__annotations__.items() if kind in FACTORIES
    }

    def call(function: Callable[..., object], values: dict[str, Any]) -> object:
        """Call the function with those of the values that it has parameters for."""
        return function(**{key: values[key] for key in inspect.signature(function).parameters})

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        values |= {key: call(factory, values) for key, factory in factories.items()}
        if inspect.iscoroutine(work := call(command, values)):
            lifetime.run(work)

    options: dict[str, inspect.Parameter] = {}
    for function in (command, *reversed(factories.values())):
        for key, parameter in inspect.signature(function).parameters.items():
            if key not in factories:
                options.setdefault(key, parameter.replace(kind=parameter.KEYWORD_ONLY))
    # Typer finds a command's options in its signature and its annotations.
    vars(wrapper)["__signature__"] = inspect.Signature(list(options.values()))
    wrapper.__annotations__ = {key: each.annotation for key, each in options.items()}
    return wrapper


def _read_password(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(MAX_PASSWORD_LENGTH).rstrip("\n")
    except OSError as error:
        raise BadInput(f"cannot read the password file {path}: {error.strerror}") from None
