import asyncio

import pytest
import uvloop

pytest.register_assert_rewrite("oracle", "rig", "web_client", "simulation", "fault_injection")
pytest.register_assert_rewrite("raw_mqtt")

from rig import Mosquitto, Port, Rig, free_port, user_data_at  # noqa: E402


def pytest_asyncio_loop_factories(item):
    loops = {"asyncio": asyncio.new_event_loop}
    return (
        loops | {"uvloop": uvloop.new_event_loop} if item.get_closest_marker("any_loop") else loops
    )


@pytest.fixture(autouse=True)
def _own_user_data(tmp_path, monkeypatch):
    """No test touches the real user data folder, in this process or in any that it starts."""
    for variable, folder in user_data_at(tmp_path / "user-data").items():
        monkeypatch.setenv(variable, folder)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


@pytest.fixture
def mosquitto(rig):
    return Mosquitto(rig)


@pytest.fixture
def embedded(rig):
    broker = Port(rig, free_port())
    broker.process = rig.rps("broker", "--port", broker.port, "--no-data").says("the broker is at")
    return broker


@pytest.fixture(params=["mosquitto", "embedded"])
def broker(request):
    return request.getfixturevalue(request.param)
