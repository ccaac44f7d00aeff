"""The broker sessions that a store's collectors have opened."""

from hashlib import sha256

from tinyldp_collector.store.database import Database


def default_name(database: Database, fleet: str) -> str:
    """The same for all collectors of one store and fleet, and for no others.

    With a partition's number it fits the 23 bytes that every broker allows a client id.
    """
    ((identity,),) = database.run("SELECT identity FROM tinyldp")
    return "tinyldp-" + sha256(f"{identity}/{fleet}".encode()).hexdigest()[:12]


def remember(database: Database, client_id: str) -> bool:
    """Record a session, and tell whether it had been opened before."""
    return not database.run(
        "INSERT INTO sessions VALUES (?) ON CONFLICT DO NOTHING RETURNING client_id", client_id
    )
