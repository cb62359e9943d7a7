"""A three-node NATS JetStream cluster."""

from rig import Port, free_port, need, until


def start_cluster(rig):
    """Return the MQTT port of each node, once they have a leader."""
    program, routes, nodes = need("nats-server"), [free_port() for _ in range(3)], []
    for number, route in enumerate(routes):
        node = Port(rig, free_port())
        config = f"""
            server_name: node{number}
            listen: "127.0.0.1:{free_port()}"
            jetstream {{ store_dir: "{rig.folder}/node{number}" }}
            mqtt {{ listen: "127.0.0.1:{node.port}" }}
            cluster {{
                name: rps
                listen: "127.0.0.1:{route}"
                routes: {[f"nats://127.0.0.1:{each}" for each in routes]}
            }}
        """
        node.process = rig.start(program, "-c", rig.file(config, ".conf"))
        nodes.append(node)
    until(lambda: any("metadata leader" in node.process.err for node in nodes))
    return nodes
