"""The store's tables, and the steps from each format to the next."""

import secrets

from tinyldp.errors import InputError
from tinyldp_collector.store.database import Database

# Times are Unix seconds. A writer is one run of one program: it only ever adds to its own rows,
# so collectors do not wait for each other, and a merge can tell what it already has.
_FORMAT_1 = (
    "CREATE TABLE tinyldp (format INTEGER NOT NULL, identity TEXT NOT NULL)",
    """CREATE TABLE fleets (
        fleet TEXT PRIMARY KEY,
        max_delay BIGINT NOT NULL,  -- the longest of any plan
        forgotten BIGINT NOT NULL,  -- ids of periods that had ended by then are gone
        pruned BIGINT NOT NULL      -- and so are counts
    )""",
    """CREATE TABLE metrics (
        fleet TEXT NOT NULL,
        fingerprint BIGINT NOT NULL,
        position BIGINT NOT NULL,
        definition TEXT NOT NULL,
        PRIMARY KEY (fleet, fingerprint)
    )""",
    """CREATE TABLE tallies (
        fleet TEXT NOT NULL,
        fingerprint BIGINT NOT NULL,
        period_start BIGINT NOT NULL,
        writer BIGINT NOT NULL,
        loose INTEGER NOT NULL,  -- 1 until it is summed with the others of its writer and period
        reports BIGINT NOT NULL,
        cells BYTEA NOT NULL,    -- little-endian int64s
        counts BYTEA NOT NULL
    )""",
    "CREATE INDEX tallies_by_period ON tallies (fleet, fingerprint, period_start, writer)",
    "CREATE INDEX loose_tallies ON tallies (fleet) WHERE loose = 1",
    """CREATE TABLE counters (
        fleet TEXT NOT NULL,
        writer BIGINT NOT NULL,
        name TEXT NOT NULL,
        value BIGINT NOT NULL,
        changes BIGINT NOT NULL,
        changed BIGINT NOT NULL,
        PRIMARY KEY (fleet, writer, name)
    )""",
    """CREATE TABLE frame_ids (
        fleet TEXT NOT NULL,
        period BIGINT NOT NULL,
        ends BIGINT NOT NULL,
        partitions INTEGER NOT NULL,  -- a bit for each partition that the ids may be in
        size BIGINT NOT NULL,
        ids BYTEA NOT NULL            -- little-endian uint64s
    )""",
    "CREATE INDEX frame_ids_by_end ON frame_ids (fleet, ends)",
    "CREATE INDEX small_frame_ids ON frame_ids (fleet, period, ends, partitions) WHERE size < 4096",
    """CREATE TABLE quarantine (
        fleet TEXT NOT NULL,
        fingerprint BIGINT NOT NULL,
        period BIGINT NOT NULL,
        arrived BIGINT NOT NULL,
        whole_frame INTEGER NOT NULL,  -- 1 if its frame was counted as refused on its account
        output BYTEA NOT NULL
    )""",
    "CREATE INDEX quarantine_by_metric ON quarantine (fleet, fingerprint)",
    "CREATE TABLE sessions (client_id TEXT PRIMARY KEY)",
    """CREATE TABLE models (
        fleet TEXT NOT NULL,
        fingerprint BIGINT NOT NULL,
        round BIGINT NOT NULL,
        payload BYTEA NOT NULL,
        PRIMARY KEY (fleet, fingerprint)
    )""",
)

MIGRATIONS: list[tuple[str, ...]] = [_FORMAT_1]
"""Item n takes a store from format n to n + 1. Never edit a released one: append another."""

TABLES = (
    *("tinyldp", "fleets", "metrics", "tallies", "counters"),
    *("frame_ids", "quarantine", "sessions", "models"),
)


def bring_up_to_date(database: Database, create: bool) -> None:
    """Create or migrate the tables, in one transaction. A current store is only read."""
    if _format_of(database, create) == len(MIGRATIONS):
        return
    with database.transaction():
        database.exclude_writers()
        found = _format_of(database, create)  # Another process may have been quicker.
        for migration in MIGRATIONS[found:]:
            for statement in migration:
                database.run(statement)
        if not found:
            database.run(
                "INSERT INTO tinyldp (format, identity) VALUES (0, ?)", secrets.token_hex()
            )
        database.run("UPDATE tinyldp SET format = ?", len(MIGRATIONS))


def _format_of(database: Database, create: bool) -> int:
    tables = database.tables()
    if "tinyldp" not in tables:
        if tables:
            raise InputError(f"{database.name} is not a tinyldp store: it holds other tables")
        if not create:
            raise InputError(f"{database.name} is empty; `collect` or `simulate` creates a store")
        return 0
    found: int = database.run("SELECT format FROM tinyldp")[0][0]
    if found > len(MIGRATIONS):
        raise InputError(
            f"the store {database.name} has format {found}, and this tinyldp reads up to format "
            f"{len(MIGRATIONS)}; upgrade tinyldp"
        )
    return found
