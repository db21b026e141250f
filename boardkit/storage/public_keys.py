"""The ways in which a person may write somebody's public key."""

import os

from boardkit.errors import InvalidKey
from boardkit.format.frames import NAME
from boardkit.storage.identity import Identity, agent_key_file
from boardkit.storage.key_files import parse_public_key, read_key_file

KeyLike = Identity | str | os.PathLike[str]


class Name(str):
    """A key in hex or a name, which is never taken for a file."""


def key_or_name(who: KeyLike) -> str:
    """A key in hex, from any usual spelling of one or from a file. A name stays a name."""
    if isinstance(who, Identity):
        return who.key
    if isinstance(who, Name):
        return str(who)
    text = os.fspath(who).strip()
    if key := parse_public_key(text, "the key"):
        return key
    # A bare word is a name, even if a file in the current folder is called the same.
    is_name = isinstance(who, str) and NAME.fullmatch(text) and not text.endswith((".pub", ".key"))
    # A name may end so too, and stays one unless there is such a file.
    is_file = text.endswith((".pem", ".der")) and os.path.isfile(os.path.expanduser(text))
    if text == "*" or (is_name and not is_file):
        return text
    if not os.path.exists(os.path.expanduser(text)):
        raise InvalidKey(
            f"{text[:80]} is not a key, and there is no such file",
            "Give 64 hex digits, an ssh-ed25519 line, a .pub file or a name granted on the board.",
        )
    key = parse_public_key(read_key_file(text, "the public key"), text)
    if key is None:
        raise InvalidKey(f"{text} holds no public key")
    return key


def key_of_agent(home: str | os.PathLike[str] | None, name: str) -> str | None:
    path = agent_key_file(name, home) if NAME.fullmatch(name) else None
    return Identity.load(path).key if path and path.exists() else None
