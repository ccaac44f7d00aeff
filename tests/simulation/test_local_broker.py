import socket

import pytest
from paho.mqtt import publish, subscribe

from tinyldp.errors import TinyldpError
from tinyldp_collector import local_broker
from tinyldp_collector.local_broker import LocalBroker


def retain(broker):
    publish.single("topic", b"kept", qos=1, retain=True, hostname=broker.host, port=broker.port)


def retained(broker):
    return subscribe.simple("topic", hostname=broker.host, port=broker.port).payload


def test_a_restart_keeps_the_port_and_the_files(make_broker):
    broker = make_broker("persistence true")
    retain(broker)
    broker.restart()
    assert retained(broker) == b"kept"


def test_without_mosquitto_it_is_amqtt_and_nothing_is_left(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with LocalBroker() as broker:
        assert broker.name == "amqtt"
        retain(broker)
        assert f"bind to 127.0.0.1:{broker.port}" in broker.log()
        assert retained(broker) == b"kept"
    assert not broker.directory.exists()
    with pytest.raises(TinyldpError, match="needs Mosquitto"):
        LocalBroker("persistence true")


def test_a_port_that_was_taken_meanwhile_is_given_up(make_broker, monkeypatch):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        taken = holder.getsockname()[1]
        ports = iter([taken, local_broker.free_port()])
        monkeypatch.setattr(local_broker, "free_port", lambda: next(ports))
        assert make_broker().port != taken


def test_a_bad_configuration_is_reported_in_the_brokers_words(make_broker):
    with pytest.raises(TinyldpError, match="no_such_setting"):
        make_broker("no_such_setting 1")
