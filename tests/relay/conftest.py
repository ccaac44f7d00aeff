import pytest

from support.relaying import start_relay

__all__ = ["start_relay"]


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool.db"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "store.db"
