"""The tables, as numbered migrations. Never edit one that has shipped: add the next."""

from boardkit.errors import InvalidInput
from boardkit.server.stores.database import Database, Sql

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE boardkit_boards (
            id {serial} PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            media_type TEXT NOT NULL,
            size BIGINT NOT NULL,
            checksum BIGINT NOT NULL,
            stream_seq TEXT,
            closed BOOLEAN NOT NULL
        )""",
        # `size` and `checksum` are the board's, just after this append.
        """CREATE TABLE boardkit_appends (
            board BIGINT NOT NULL,
            size BIGINT NOT NULL,
            checksum BIGINT NOT NULL,
            idempotency_key TEXT,
            body {bytes} NOT NULL,
            PRIMARY KEY (board, size)
        )""",
        # Lookups say `board + 0` too, which only this index can answer. Otherwise PostgreSQL takes
        # a board that is newer than its statistics for empty, and scans it by the primary key.
        """CREATE UNIQUE INDEX boardkit_appends_by_key
            ON boardkit_appends ((board + 0), idempotency_key)
            WHERE idempotency_key IS NOT NULL""",
        """CREATE TABLE boardkit_producers (
            board BIGINT NOT NULL,
            id TEXT NOT NULL,
            epoch BIGINT NOT NULL,
            seq BIGINT NOT NULL,
            PRIMARY KEY (board, id)
        )""",
    ],
]


def migrate(database: Database) -> None:
    """Run the missing migrations in one transaction, and refuse a schema from the future."""
    # Looking first lets a server start, and serve reads, on a disk that is full.
    with database.reading() as sql:
        if _version(database, sql) == len(MIGRATIONS):
            return
    with database.writing() as sql:
        database.lock_catalogue(sql)
        done = _version(database, sql)
        sql("CREATE TABLE IF NOT EXISTS boardkit_migrations (version INTEGER PRIMARY KEY)")
        for version, statements in enumerate(MIGRATIONS[done:], start=done + 1):
            for statement in statements:
                sql(statement.format_map(database.types))
            sql("INSERT INTO boardkit_migrations VALUES (?)", [version])


def require_current(database: Database) -> None:
    """For commands that run beside a live server, whose schema they must not change."""
    with database.reading() as sql:
        version = _version(database, sql)
    if version == 0:
        raise InvalidInput(f"{database.label} is not a board server's database")
    if version < len(MIGRATIONS):
        raise InvalidInput(
            f"{database.label} has the older schema version {version}",
            "Use the boardkit that serves it, or start this one's server on it once to upgrade it.",
        )


def _version(database: Database, sql: Sql) -> int:
    if not database.has_table(sql, "boardkit_migrations"):
        return 0
    version: int = sql("SELECT coalesce(max(version), 0) FROM boardkit_migrations")[0][0]
    if version > len(MIGRATIONS):
        raise InvalidInput(
            f"{database.label} has schema version {version}, "
            f"and this boardkit knows versions up to {len(MIGRATIONS)}",
            "Upgrade boardkit.",
        )
    return version
