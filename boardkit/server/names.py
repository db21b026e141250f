"""What a board may be called."""

from boardkit import limits

NAME_RULE = (
    f"A board's name is 1 to {limits.SERVER_NAME_CHARS} printable characters of UTF-8, "
    "and no part between slashes is empty, '.' or '..'."
)
_BAD_PARTS = frozenset(["", ".", ".."])


def is_board_name(name: str) -> bool:
    # Bytes that are not UTF-8 all decode to U+FFFD, so two such URLs would share a board.
    return (
        len(name) <= limits.SERVER_NAME_CHARS
        and name.isprintable()
        and "\ufffd" not in name
        and _BAD_PARTS.isdisjoint(name.split("/"))
    )
