"""The limit on the bytes of all the uploads that are in memory at once."""

from types import SimpleNamespace

import pytest
from aiohttp import web

from rps_core.errors import BadInput
from rps_web import bodies


@pytest.fixture
def uploads(monkeypatch):
    monkeypatch.setattr(bodies, "UPLOAD_LIMIT", 8)
    monkeypatch.setattr(bodies, "BUFFER_LIMIT", 10)
    return bodies.Uploads()


def request(*chunks):
    """Its body arrives in these chunks. One that is an error is raised."""

    async def iter_any():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    return SimpleNamespace(content=SimpleNamespace(iter_any=iter_any))


async def receive(uploads, *chunks):
    async with uploads.receive(request(*chunks)) as body:
        return bytes(body)


async def assert_room_for_exactly_the_limit(uploads):
    async with uploads.receive(request(b"123", b"456")):
        assert await receive(uploads, b"78", b"90") == b"7890"
        with pytest.raises(web.HTTPTooManyRequests):
            await receive(uploads, b"78", b"90", b"!")


async def test_uploads_at_once_share_the_limit_and_release_their_bytes(uploads):
    for _ in range(2):
        await assert_room_for_exactly_the_limit(uploads)


@pytest.mark.parametrize(
    ("last_chunk", "error"),
    [
        (b"too large", web.HTTPRequestEntityTooLarge),
        (web.RequestPayloadError(), BadInput),
        (TimeoutError(), BadInput),
        (ConnectionResetError(), ConnectionResetError),
    ],
)
async def test_an_upload_that_fails_releases_its_bytes(uploads, last_chunk, error):
    with pytest.raises(error):
        await receive(uploads, b"123", last_chunk)
    await assert_room_for_exactly_the_limit(uploads)
