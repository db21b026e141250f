"""Where boards are kept. `store` holds the SQL; `sqlite` and `postgres` hold what differs."""

import re

from boardkit.errors import InvalidInput
from boardkit.format import inert
from boardkit.server.stores.database import Database
from boardkit.server.stores.sqlite import Sqlite

_WHAT_TO_GIVE = "Give the path of a SQLite file, or a postgresql:// URL."


def open_database(address: str, *, as_is: bool = False) -> Database:
    """Open a SQLite file or a postgresql:// URL. Unless `as_is`, create or upgrade its tables."""
    if address.startswith(("postgresql://", "postgres://")):
        try:
            from boardkit.server.stores.postgres import Postgres
        except ImportError as error:
            raise InvalidInput(
                "the PostgreSQL driver is not installed",
                "Install boardkit with its postgres extra: pip install '.[postgres]' in its clone.",
            ) from error
        return Postgres(address, as_is=as_is)
    if match := re.match(r"([A-Za-z][A-Za-z0-9+]+)://", address):
        scheme = inert.quoted(match[0])
        raise InvalidInput(f"the server cannot use a {scheme} database", _WHAT_TO_GIVE)
    if re.search(r"(^|\s)(host|dbname|user|password)=", address):
        raise InvalidInput("the database is given as libpq keywords", _WHAT_TO_GIVE)
    return Sqlite(address, as_is=as_is)
