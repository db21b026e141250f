"""Tells a receipt file from a board's text, cheaply."""

import os

from boardkit.boards.address import parse_address
from boardkit.limits import RECEIPT_FILE_BYTES
from boardkit.textfiles import sniff_encoding

RECEIPT_MARK = '"boardkit-receipt"'
_START_BYTES = 4096


def is_receipt_file(source: str) -> bool:
    """Never a URL or a pipe: a board could serve a receipt in place of its text, and pass."""
    address = parse_address(source)
    if address.is_url or not os.path.isfile(address.location):
        return False
    try:
        with open(address.location, "rb") as file:
            start = file.read(_START_BYTES)
            encoding = sniff_encoding(start)
            if RECEIPT_MARK not in start.decode(encoding, "replace"):
                return False
            whole = start + file.read(RECEIPT_FILE_BYTES)
    except OSError:
        return False
    # A receipt holds no frame as text, so this is a board on which somebody pasted one.
    return "[bk1" not in whole.decode(encoding, "replace")
