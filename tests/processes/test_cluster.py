"""A three-node NATS JetStream cluster, with the roles on different nodes."""

import pytest
from nats_cluster import start_cluster
from oracle import EXAMPLE, assert_exact, random_lines, true_rows
from rig import Port

pytestmark = pytest.mark.cluster
LINES = random_lines(3000)


@pytest.fixture(autouse=True)
def longer_patience(monkeypatch):
    """After losing a node, NATS can be slow for a minute. Wait well beyond the roles' --timeout."""
    monkeypatch.setattr("rig.PATIENCE", 240)


@pytest.fixture
def nodes(rig):
    return start_cluster(rig)


def starting_at(nodes, first):
    """The whole cluster, for a client that tries this node first."""
    cluster = Port(nodes[first].rig, nodes[first].port)
    cluster.url = ",".join(node.url for node in nodes[first:] + nodes[:first])
    return cluster


@pytest.mark.parametrize("victim", range(3))
def test_one_node_is_killed_mid_stream(nodes, victim):
    for number, title in enumerate(["move", "outcome", "reporter"]):
        starting_at(nodes, number).consumer(title, "--name", "cup").says("serving")
    watch = starting_at(nodes, 1).rps("watch", "--name", "cup")
    producer = starting_at(nodes, 2).produce(LINES, "--name", "cup", "--rate", 200, "--timeout", 80)
    watch.says("won")
    producer.says("playing")
    nodes[victim].process.kill()
    assert producer.popen.poll() is None
    assert_exact(producer.result(), LINES)
    late = starting_at(nodes, 0).rps("rounds", "--name", "cup", "--timeout", 80)
    assert late.rows() == true_rows(LINES)


def test_tournaments_are_spread_over_consumers_by_name(nodes):
    for number, name in enumerate(["east", "west"]):
        for title in ["move", "outcome", "reporter"]:
            nodes[number].consumer(title, "--name", name).says("serving")
    east, west = (
        nodes[2].produce(LINES, "--name", "east"),
        nodes[2].produce(EXAMPLE, "--name", "west"),
    )
    assert_exact(east.result(), LINES)
    assert_exact(west.result(), EXAMPLE)
    assert nodes[1].rps("rounds", "--name", "east").rows() == true_rows(LINES)
    assert [line.split()[0] for line in nodes[0].rps("standings").ends().out.splitlines()] == [
        "name",
        "east",
        "west",
    ]
