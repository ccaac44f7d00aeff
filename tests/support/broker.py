"""Fixtures that give a test a real Mosquitto of its own."""

from contextlib import ExitStack

import pytest

from support.tools import require
from tinyldp_collector.local_broker import LocalBroker


@pytest.fixture
def make_broker():
    """Starts brokers, each with the given extra lines of mosquitto.conf."""
    require("mosquitto")
    with ExitStack() as running:
        yield lambda config="": running.enter_context(LocalBroker(config))


@pytest.fixture
def broker(make_broker):
    """Mosquitto with its default settings."""
    return make_broker()
