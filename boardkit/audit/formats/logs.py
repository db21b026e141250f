"""CI runners obey `##[command]` wherever it stands in a line of their log."""

import re

_COMMAND = re.compile(r"#(?=#(?:vso)?\[)", re.IGNORECASE)


def without_commands(text: str, hash_sign: str = r"\x23") -> str:
    """`hash_sign` is how the format at hand spells a `#`."""
    return _COMMAND.sub(lambda _: hash_sign, text)
