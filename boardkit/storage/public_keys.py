"""The ways in which a person may write somebody's public key."""

import base64
import os
import re

from boardkit.core.frames import NAME
from boardkit.core.signatures import ssh_key_blob
from boardkit.errors import InvalidKey
from boardkit.limits import KEY_FILE_BYTES
from boardkit.storage.identity import Identity
from boardkit.textfiles import read_text

KeyLike = Identity | str | os.PathLike[str]

_HEX = re.compile(r"[0-9a-fA-F]{64}")
_SSH_LINE = re.compile(r"(?:^|\s)ssh-ed25519\s+([A-Za-z0-9+/=]*)")
_OTHER_SSH_LINE = re.compile(r"(?:^|\s)(?:ssh-|ecdsa-|sk-)\S+\s+AAAA")


def key_or_name(who: KeyLike) -> str:
    """A key in hex, from hex, an ssh-ed25519 line or a `.pub` file. A name stays a name."""
    if isinstance(who, Identity):
        return who.key
    text = os.fspath(who).strip()
    if key := parse_public_key(text, "the key"):
        return key
    # A bare word is a name, even if a file in the current folder is called the same.
    is_name = isinstance(who, str) and NAME.fullmatch(text) and not text.endswith((".pub", ".key"))
    if text == "*" or is_name:
        return text
    if not os.path.exists(os.path.expanduser(text)):
        raise InvalidKey(
            f"{text[:80]} is not a key, and there is no such file",
            "Give 64 hex digits, an ssh-ed25519 line, a .pub file or a name granted on the board.",
        )
    key = parse_public_key(read_text(text, "the public key", KEY_FILE_BYTES), text)
    if key is None:
        raise InvalidKey(f"{text} holds no public key")
    return key


def parse_public_key(text: str, source: str) -> str | None:
    """The one key that `text` spells out, in hex; None if it looks like no key at all."""
    if "PRIVATE KEY" in text:
        raise InvalidKey(f"{source} is a private key", "Give the .pub file beside it instead.")
    if _HEX.fullmatch(text.strip()):
        return text.strip().lower()
    keys = {_from_blob(match[1], source) for match in _SSH_LINE.finditer(text)}
    if len(keys) > 1:
        raise InvalidKey(f"{source} holds {len(keys)} keys, and one is needed")
    if not keys and _OTHER_SSH_LINE.search(text):
        raise InvalidKey(f"{source} is not an Ed25519 key")
    return keys.pop() if keys else None


def _from_blob(encoded: str, source: str) -> str:
    try:
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        blob = b""
    key = blob[-32:].hex()
    if len(key) != 64 or ssh_key_blob(key) != blob:
        raise InvalidKey(f"{source} is an ssh-ed25519 line that is cut short or damaged")
    return key
