"""`rps_live.control`."""

import asyncio

import pytest
from oracle import EXAMPLE, assert_exact
from rig import PATIENCE

import rps_live
from rps_live import BadInput, Unfinished, control, local_broker, play

pytestmark = pytest.mark.any_loop


async def test_it_waits_for_the_producer_and_returns_once_the_control_has_taken_effect():
    async with local_broker() as url:
        playing = asyncio.create_task(play(EXAMPLE, url, "cup", prefix="club", paused=True))

        def steer(*arguments):
            return control(url, "cup", *arguments, prefix="club", timeout=PATIENCE)

        assert (await steer("step")).scored == 1
        assert (await steer("skip-to", 2)).scored == 2
        assert (await steer("rate", 50)).rate == 50
        with pytest.raises(BadInput, match="cannot skip back"):
            await steer("skip-to", 1)
        await steer("resume")
        assert_exact((await playing).model_dump(), EXAMPLE)


async def test_a_mistyped_name_is_an_error():
    async with local_broker() as url:
        with pytest.raises(Unfinished, match="nothing is playing under the name 'cpu'"):
            await control(url, "cpu", "pause", timeout=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["halt"], "bad action 'halt'"),
        (["rate"], "rate needs a value"),
        (["rate", -1], "bad rate"),
        (["pause", 3], "pause takes no value"),
    ],
)
async def test_a_bad_control_is_refused_without_a_broker(arguments, words):
    with pytest.raises(BadInput, match=words):
        await control("mqtt://127.0.0.1:1", "cup", *arguments)


@pytest.mark.parametrize("text", ["A Y\nB X", "A Y"])
async def test_a_guides_text_in_place_of_a_path_is_explained(text):
    with pytest.raises(BadInput, match="a string is a path"):
        await play(text)


@pytest.mark.parametrize("name", ["play", "score", "rounds", "control", "Subscriber"])
def test_each_public_call_documents_its_arguments_and_errors(name):
    assert all(heading in getattr(rps_live, name).__doc__ for heading in ("Args:", "Raises:"))
