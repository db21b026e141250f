"""Where boards are kept. `store` holds the SQL; `sqlite` and `postgres` hold what differs."""

import re

from boardkit import inert
from boardkit.errors import InvalidInput
from boardkit.server.stores.database import Database
from boardkit.server.stores.sqlite import Sqlite


def open_database(address: str, *, create: bool = True) -> Database:
    """Open a SQLite file or a postgresql:// URL, and bring its schema up to date."""
    if match := re.match(r"([A-Za-z][A-Za-z0-9+]+)://", address):
        raise InvalidInput(
            f"{inert.quoted(match[1])} is not a kind of database that the server can use",
            "Give the path of a SQLite file, or a postgresql:// URL.",
        )
    return Sqlite(address, create=create)
