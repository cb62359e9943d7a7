"""A server for many people: behind nginx, read by other sites, and short of open files."""

import asyncio
import http.client
import resource
import socket
import threading
from functools import partial

import aiohttp
import pytest
from club_proxy import HOST, MEMBER, ClubProxy
from oracle import EXAMPLE, assert_exact, random_lines
from rig import PATIENCE
from web_client import Web

from rps_web.server import STATIC

ALLOW_ORIGIN = "Access-Control-Allow-Origin"


class Started:
    """Stands in for a broker in `Web`, to start its process with these options."""

    def __init__(self, broker, **options):
        self.rps = partial(broker.rps, **options)


def with_open_files(broker, soft, hard):
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    return Web(Started(broker, preexec_fn=limit))


def test_behind_nginx_anyone_may_read_and_only_members_may_change_anything(rig):
    web = Web(rig, "--allow-host", HOST, command="serve")
    proxy, entry = ClubProxy(rig, web.port), "/rps/api/tournaments/ann"
    large = "\n".join([*EXAMPLE, *["#" * 1023] * 8000])  # nginx's own limit is 1 MiB
    assert proxy.request("POST", entry, large, MEMBER).status == 202
    result = web.result("ann")
    assert_exact(result, EXAMPLE)

    changes = [("POST", entry), ("DELETE", entry), ("GET", "/rps/login")]
    changes += [("POST", f"/rps/{path}") for path in ("again/ann", "control/all")]
    for method, path in [*changes, ("POST", "/rps/control?name=ann")]:
        for login in (None, MEMBER | {"password": "barley"}):
            answer = proxy.request(method, path, login=login)
            assert answer.status == 401, path
            assert answer.headers["WWW-Authenticate"] == 'Basic realm="Members"'
    assert result["run"] in proxy.request("GET", entry).text
    assert len(proxy.request("GET", f"{entry}/rounds.csv").text.splitlines()) == 4
    assert proxy.request("GET", "/rps?name=ann").headers["Location"] == "/rps/?name=ann"
    for path in ("/key.pem", "/members", "/rps/members"):
        assert proxy.request("GET", path).status == 404
    assert proxy.request("DELETE", entry, login=MEMBER).status == 204


def test_behind_nginx_a_csv_that_is_cut_short_is_an_error(rig):
    def pass_on_the_start():
        with listener.accept()[0] as nginx, socket.create_connection(address) as server:
            server.sendall(nginx.recv(2**16))
            nginx.sendall(server.makefile("rb").read(100_000))

    web = Web(rig, "--allow-host", HOST, command="serve")
    web.submit("ann", random_lines(3000))
    web.result("ann")
    address = "127.0.0.1", web.port
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=pass_on_the_start, daemon=True).start()
        proxy = ClubProxy(rig, listener.getsockname()[1])
        with pytest.raises(http.client.IncompleteRead):
            proxy.request("GET", "/rps/api/tournaments/ann/rounds.csv")


def test_the_variables_take_several_names_and_origins(mosquitto):
    variables = {
        "RPS_ALLOW_HOST": "a.test,B.test, c.test",
        "RPS_ALLOW_ORIGIN": "HTTPS://Blog.test:443/,http://[::1]:3000, http://bücher.test",
    }
    web = Web(Started(mosquitto, env=variables))
    assert [web.request("GET", "/", Host=f"{name}.test")[0] for name in "abcd"] == [
        200,
        200,
        200,
        403,
    ]
    for origin in ("https://blog.test", "http://[::1]:3000", "http://xn--bcher-kva.test"):
        response, _ = web.exchange("GET", "/api/tournaments", Origin=origin)
        assert response.headers[ALLOW_ORIGIN] == origin


def test_an_allowed_origin_may_only_read_the_api(mosquitto):
    def allowed(method, path, origin="http://localhost:3000"):
        response, _ = web.exchange(method, path, Origin=origin)
        assert "Origin" in response.headers.get_all("Vary")
        return response.status, ALLOW_ORIGIN in response.headers

    web = Web(mosquitto, "--allow-origin=https://a.test", "--allow-origin=http://localhost:3000")
    assert allowed("GET", "/api/tournaments") == (200, True)
    assert allowed("GET", "/api/tournaments/ann", "https://a.test") == (404, True)
    for other in ("http://a.test", "https://a.test:8443", "https://b.a.test", "null"):
        assert allowed("GET", "/api/tournaments", other) == (200, False)
    assert allowed("GET", "/view") == (200, False)
    assert allowed("OPTIONS", "/api/tournaments/ann") == (405, False)
    assert allowed("DELETE", "/api/tournaments/ann") == (403, False)


def test_a_bad_origin_or_host_name_is_refused(rig):
    bad = ["*", "null", "", "a.test", "ftp://a.test", "https://*.a.test", "https://a.test/page"]
    bad += ["https://a.test:99999", "https://me@a.test", "https://a.test?x"]
    for origin in bad:
        [line] = rig.rps("web", "--allow-origin", origin).ends(2).err.splitlines()
        assert f"bad --allow-origin '{origin}': expected a scheme and a host" in line
    refused = rig.rps("web", env={"RPS_ALLOW_HOST": "a.test,b.test:80"}).ends(2)
    assert "bad --allow-host 'b.test:80'" in refused.err


async def test_a_room_full_of_browsers_gets_every_file_although_the_soft_limit_is_256(mosquitto):
    async def visit():
        async with aiohttp.ClientSession(web.url, connector=aiohttp.TCPConnector(limit=6)) as tab:
            return await asyncio.gather(*(status(tab, path) for path in paths))

    async def status(tab, path):
        async with tab.get(path) as response:
            await response.read()
            return response.status

    web = with_open_files(mosquitto, 256, 1024)
    paths = ["/", "/view", *(f"/static/{file.name}" for file in STATIC.iterdir())]
    assert await asyncio.gather(*(visit() for _ in range(60))) == [[200] * len(paths)] * 60


def test_idle_connections_are_closed(mosquitto):
    with socket.create_connection(("127.0.0.1", Web(mosquitto).port), PATIENCE) as idle:
        assert idle.recv(1) == b""
