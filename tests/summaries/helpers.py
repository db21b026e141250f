import io

from boardkit import Identity
from boardkit.client.base import connection_of
from boardkit.storage.cache.database import summary_under
from boardkit.storage.cache.summary_file import SummaryFile, SummaryWriter

KEY = Identity(bytes(32), "shop")
VALUE = "a value of an entry"


def has_used_one(board):
    board.read(last=1)
    return summary_under(connection_of(board).session.replica.store) is not None


def tables_in(path):
    file = SummaryFile(io.BytesIO(path.read_bytes()))
    return {
        board: (each, {name: list(file.rows(board, name)) for name in each.tables})
        for board, each in file.boards.items()
    }


def falsify(path, change):
    """`change` gets its tables. It is then signed anew."""
    [(board, (listing, tables))] = tables_in(path).items()
    change(tables)
    with path.open("w+b") as file:
        (writer := SummaryWriter(file)).add(board, listing.head, listing.moves, tables.items())
        writer.finish(KEY)


def invent_a_member(tables):
    tables["grants"].append(("a" + "f" * 64, tables["grants"][-1][1]))
