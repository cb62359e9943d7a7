"""`run_role` runs a `Role` of the user's own, and names each mistake in one."""

import asyncio
import inspect
import textwrap

import pytest
from oracle import EXAMPLE
from rig import PATIENCE

import rps_live
from rps_live import (
    BadInput,
    Connection,
    Control,
    Envelope,
    Role,
    Unfinished,
    local_broker,
    play,
    run_role,
)

PAUSE = Control(action="pause")


@pytest.fixture
async def url():
    async with local_broker() as url:
        yield url


async def run(role, url):
    await asyncio.wait_for(run_role(role, url), PATIENCE)


class Once(Role):
    """Collects the retained messages, returns `answer` once it is connected, and ends."""

    def __init__(self, channels=("state",), answer=(), title=None):
        super().__init__(title, channels)
        self.answer, self.received = answer, set()

    def receive(self, event, now):
        if isinstance(event, Envelope):
            self.received.add(event.channel)
        if isinstance(event, Connection) and event.up:
            self.done = True
            return self.answer
        return []

    def tick(self, now):
        return []


@pytest.mark.parametrize(
    "channel",
    ["states", "score", "rps/default/state", "log/K", "log/01", "scores/+", "sta+", "", 5],
)
async def test_subscribing_to_a_mistyped_channel_names_it_and_the_choices(url, channel):
    with pytest.raises(BadInput) as raised:
        await run(Once(["state", channel]), url)
    assert f"cannot subscribe to the channel {channel!r}" in str(raised.value)
    assert "totals, state, rounds, score/move" in str(raised.value)


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        ("totals", "totals"),
        ("log/0", "log/0"),
        ("log/+", "log/0"),
        ("score/+", "score/move"),
        ("score/#", "score/outcome"),
        ("+/move", "status/move"),
        ("+", "result"),
        ("#", "score/move"),
    ],
)
async def test_a_channel_or_a_wildcard_that_matches_one_gets_its_messages(url, channel, expected):
    await play(EXAMPLE, url)
    await run(role := Once([channel]), url)
    assert expected in role.received


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([Envelope("default", "controls", PAUSE)], "channel 'controls': expected one of totals, "),
        ([Envelope("default", "score/+", None)], r"cannot publish on the channel 'score/\+'"),
        ([Envelope("default", "control", {"action": "pause"})], "rps_live.Control, .* not dict"),
        ([Envelope("default", "state", PAUSE)], "'state': expected an rps_live.State, .* Control"),
        ([Envelope("default", "log/3", "249")], "rps_live.Page, .* not str"),
        ([Envelope("rps/default", "control", PAUSE)], "under the name 'rps/default'"),
        ([PAUSE], r"a bare Control: expected Envelope\(name, channel, message\)"),
        (
            Envelope("default", "control", PAUSE),
            "Once.receive must return a list of Envelopes",
        ),
    ],
)
async def test_a_message_that_cannot_be_published_names_its_fault(url, answer, words):
    with pytest.raises(BadInput, match=words):
        await run(Once(answer=answer), url)


@pytest.mark.parametrize("method", ["tick", "leave"])
async def test_what_the_other_methods_return_is_checked_too(url, method):
    role = Once()
    setattr(role, method, lambda *_: [Envelope("default", "control", {})])
    with pytest.raises(BadInput, match="not dict"):
        await run(role, url)


async def test_a_method_that_returns_nothing_publishes_nothing(url):
    role = Once(answer=None)
    role.tick = lambda now: None
    await run(role, url)
    assert role.done


async def test_run_role_raises_the_error_with_which_the_role_fails(url):
    role = Once()
    role.tick = lambda now: role.fail(Unfinished("no luck"))
    with pytest.raises(Unfinished, match="no luck"):
        await run(role, url)


class WithoutSuper(Once):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("role", "words"),
    [
        (Once, "expected an instance of a subclass of Role"),
        (WithoutSuper(), r"WithoutSuper must call super\(\).__init__"),
        (Once("state"), "bad channels 'state': expected a list"),
        (Once(title="mine"), "bad title 'mine': expected None, or one of producer, move"),
    ],
)
async def test_a_role_that_is_built_wrongly_is_refused(url, role, words):
    with pytest.raises(BadInput, match=words):
        await run(role, url)


async def test_a_role_with_a_title_has_a_status_and_can_clear_a_retained_message(url):
    await play(EXAMPLE, url, "other")
    await run(Once(title="reporter", answer=[Envelope("other", "totals", None)]), url)
    await run(role := Once(["#"]), url)
    assert role.received == {"status/reporter"}
    await run_role(role := Once(["totals", "state"]), url, "other")
    assert role.received == {"state"}


async def test_the_example_in_the_docstring_of_role_pauses_a_run(url):
    docstring = inspect.getdoc(Role)
    source = docstring[docstring.index("    class Pauser") : docstring.index("    await run_role")]
    exec(textwrap.dedent(source), names := dict(vars(rps_live)))
    playing = asyncio.create_task(play(EXAMPLE, url, rate=0.001))
    await run(names["Pauser"](), url)
    assert (await rps_live.control(url, "default", "rate", "max")).phase == "paused"
    await rps_live.control(url, "default", "resume")
    assert (await playing).move.total == 15
