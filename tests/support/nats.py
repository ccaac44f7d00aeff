"""A real cluster of three NATS servers on loopback, speaking MQTT 3.1.1."""

import subprocess
from contextlib import ExitStack

import pytest

from support.collecting import wait_until
from support.tools import require
from tinyldp_collector.local_broker import free_port


@pytest.fixture
def nats_cluster(tmp_path):
    """The MQTT port of each server."""
    program = require("nats-server", "nats-server")
    ports = set()
    while len(ports) < 9:
        ports.add(free_port())
    mqtt, routes, clients = (sorted(ports)[start::3] for start in range(3))
    logs = [tmp_path / f"nats{node}.log" for node in range(3)]
    with ExitStack() as running:
        for node, log in enumerate(logs):
            config = tmp_path / f"nats{node}.conf"
            config.write_text(f"""
                server_name: node{node}
                listen: "127.0.0.1:{clients[node]}"
                jetstream {{ store_dir: "{tmp_path / f"nats{node}"}" }}
                mqtt {{ listen: "127.0.0.1:{mqtt[node]}" }}
                cluster {{
                    name: test
                    listen: "127.0.0.1:{routes[node]}"
                    routes: {[f"nats://127.0.0.1:{port}" for port in routes]}
                }}
            """)
            stderr = running.enter_context(log.open("wb"))
            server = running.enter_context(subprocess.Popen([program, "-c", config], stderr=stderr))
            running.callback(server.kill)
        wait_until(lambda: any("metadata leader" in log.read_text() for log in logs), "a leader")
        yield mqtt
