"""Two requests of the SSH agent protocol: list the keys, and sign."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from boardkit.errors import InvalidKey
from boardkit.format.signatures import is_valid, ssh_key_blob, ssh_string
from boardkit.format.writer import NotSigned
from boardkit.limits import AGENT_SECONDS, MIB

_LIST_KEYS, _SIGN = b"\x0b", b"\x0d"


def holds(key: str) -> bool:
    return ssh_string(ssh_key_blob(key)) in _ask(_LIST_KEYS)


def sign(key: str, data: bytes) -> bytes:
    no_flags = bytes(4)
    signature = _ask(_SIGN + ssh_string(ssh_key_blob(key)) + ssh_string(data) + no_flags)[-64:]
    # On the board, a wrong signature would be a finding.
    if not is_valid(bytes.fromhex(key), signature, data):
        raise NotSigned(
            f"ssh-agent did not sign with the key {key[:8]}",
            "It may be locked, the key may have expired there, or its use was not confirmed.",
        )
    return signature


def _ask(request: bytes) -> bytes:
    try:
        with _connected() as agent:
            agent.write(ssh_string(request))
            agent.flush()
            return agent.read(min(int.from_bytes(agent.read(4)), MIB))
    except OSError as error:
        raise NotSigned(
            f"the ssh-agent that SSH_AUTH_SOCK names does not answer: {error.strerror or error}",
            "Start it again, or give the private key's file.",
        ) from None


@contextmanager
def _connected() -> Iterator[IO[bytes]]:
    """Anew each time, so that threads and forked children share nothing."""
    if sys.platform == "win32":
        with open(os.environ.get("SSH_AUTH_SOCK") or r"\\.\pipe\openssh-ssh-agent", "r+b") as pipe:
            yield pipe
    elif not os.environ.get("SSH_AUTH_SOCK"):
        raise InvalidKey(
            "a public key signs only through ssh-agent, and SSH_AUTH_SOCK is not set",
            "Start an agent, or give the private key's file.",
        )
    else:
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(AGENT_SECONDS)
            line.connect(os.environ["SSH_AUTH_SOCK"])
            with line.makefile("rwb") as stream:
                yield stream  # type: ignore[misc]
