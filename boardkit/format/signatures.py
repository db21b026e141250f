"""OpenSSH file signatures over Ed25519, checked by libsodium."""

import struct
from collections.abc import Callable
from hashlib import sha512
from typing import TYPE_CHECKING

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

if TYPE_CHECKING:
    from boardkit.format.frames import Frame

NAMESPACE = "boardkit-v1"
# One check is the key (32 bytes), the signature (64) and the message's SHA-512 (64).
CHECK_BYTES = 160


def ssh_string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def ssh_key_blob(key: str) -> bytes:
    """A key in hex, in SSH's wire form."""
    return ssh_string(b"ssh-ed25519") + ssh_string(bytes.fromhex(key))


_PREAMBLE = (
    b"SSHSIG"
    + ssh_string(NAMESPACE.encode())
    + ssh_string(b"")
    + ssh_string(b"sha512")
    + struct.pack(">I", 64)
)


def signed_data(message: bytes) -> bytes:
    """What Ed25519 signs for this message."""
    return _PREAMBLE + sha512(message).digest()


def is_valid(key: bytes, signature: bytes, data: bytes) -> bool:
    """Plain Ed25519, by libsodium's rules."""
    if len(key) != 32 or len(signature) != 64:
        return False
    try:
        crypto_sign_open(signature + data, key)
    except BadSignatureError:
        return False
    return True


def pack_check(key: str, signature: str, message: bytes) -> bytes:
    return bytes.fromhex(key + signature) + sha512(message).digest()


def run_checks(checks: bytes) -> bytes:
    """One byte for each packed check: 1 where the signature is valid."""
    return bytes(
        is_valid(
            checks[at : at + 32], checks[at + 32 : at + 96], _PREAMBLE + checks[at + 96 : at + 160]
        )
        for at in range(0, len(checks), CHECK_BYTES)
    )


def is_signed(frame: "Frame") -> bool:
    """For a frame on its own. A reader checks many at a time, with a `Checker`."""
    key, signature = bytes.fromhex(frame.key), bytes.fromhex(frame.signature)
    return is_valid(key, signature, signed_data(frame.message))


class Checker:
    """Checks signatures on the calling thread. `boardkit.client.parallel` has one for all cores."""

    #: How many batches the reader may submit before it asks for the first one's result.
    lookahead = 0

    def submit(self, checks: bytes) -> Callable[[], bytes]:
        """Start a batch. Results must be asked for in the order of submission."""
        return lambda: run_checks(checks)

    def rest(self) -> None:
        """The backlog is over: free whatever was started for it."""
