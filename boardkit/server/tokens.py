"""Bearer tokens: who may read, append to and create which boards.

Each line of the file is `TOKEN RIGHTS [PREFIX]`. No error quotes a line, which may hold a token.
"""

import base64
import hashlib
import hmac
import re
from pathlib import Path
from typing import Literal, NamedTuple, Self, get_args
from urllib.parse import unquote

from boardkit import limits
from boardkit.errors import InvalidInput
from boardkit.server.names import is_board_name
from boardkit.server.refusal import Refusal
from boardkit.storage.textfiles import read_text

Right = Literal["read", "append", "create", "metrics"]

_RIGHTS = frozenset(get_args(Right))
_ANYONE = "anyone"
_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")
_LINE = re.compile(r"(?P<token>\S+)\s+(?P<rights>\w+(?:\s*,\s*\w+)*)(?:\s+(?P<prefix>[^\s,]+))?")
_COMMENT = re.compile(r"(^|\s)#.*")
_SHAPE = "Write TOKEN RIGHTS [PREFIX], such as: TOKEN read,append team-a"
# Basic makes a browser ask for the token, as the password.
_CHALLENGE = {"www-authenticate": 'Basic realm="boardkit", Bearer realm="boardkit"'}


class _Permit(NamedTuple):
    digest: bytes | None
    """None for everyone, with or without a token."""
    rights: frozenset[str]
    prefix: str

    def covers(self, right: Right, board: str) -> bool:
        # Whole parts only, so that `team` does not cover `team-b`.
        within = not self.prefix or f"{board}/".startswith(f"{self.prefix}/")
        return within and right in self.rights


class Tokens:
    def __init__(self, permits: list[_Permit]) -> None:
        self._permits = permits

    @classmethod
    def read(cls, path: str) -> Self:
        permits = []
        for number, line in enumerate(read_text(Path(path), "tokens file").splitlines(), start=1):
            if text := _COMMENT.sub("", line).strip():
                permits.append(_permit(text, f"line {number} of {path}"))
        if not permits:
            raise InvalidInput(f"{path} lists no tokens", _SHAPE)
        return cls(permits)

    def require(self, authorization: str | None, right: Right, board: str = "") -> None:
        """Raise `Refusal` unless this Authorization header has `right` on `board`."""
        # Digests have one length, and all are compared, so the time says nothing of any token.
        offered = _digest(_token_in(authorization or ""))
        own = [p for p in self._permits if p.digest and hmac.compare_digest(p.digest, offered)]
        public = [permit for permit in self._permits if permit.digest is None]
        if any(permit.covers(right, board) for permit in own + public):
            return
        if own:
            raise Refusal(403, f"This token does not have the {right} right here.")
        if authorization:
            raise Refusal(401, "This server does not know that token.", _CHALLENGE)
        raise Refusal(401, "This needs a token: send Authorization: Bearer TOKEN.", _CHALLENGE)


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _permit(text: str, where: str) -> _Permit:
    match = _LINE.fullmatch(text)
    if not match:
        raise InvalidInput(f"{where} is not a token, its rights and an optional prefix", _SHAPE)
    rights = frozenset(right.strip().lower() for right in match["rights"].split(","))
    if not rights <= _RIGHTS:
        raise InvalidInput(
            f"{where} names a right that does not exist",
            f"The rights are {', '.join(get_args(Right))}.",
        )
    prefix = _prefix(match["prefix"] or "", where)
    if prefix and "metrics" in rights:
        raise InvalidInput(
            f"{where} gives the metrics right a prefix", "Give it a line of its own, with none."
        )
    return _Permit(_token_digest(match["token"], where), rights, prefix)


def _token_digest(token: str, where: str) -> bytes | None:
    if token.lower() == _ANYONE:
        return None
    if len(token) < limits.SERVER_SHORTEST_TOKEN_CHARS or not _TOKEN.fullmatch(token):
        raise InvalidInput(
            f"the token on {where} is not {limits.SERVER_SHORTEST_TOKEN_CHARS} or more"
            " letters, digits and -._~+/",
            "Make one with: openssl rand -hex 24",
        )
    return _digest(token.encode())


def _prefix(text: str, where: str) -> str:
    if text in _RIGHTS:
        raise InvalidInput(
            f"{where} has a right where its prefix belongs",
            "Join rights with commas. If it is a prefix, end it with a slash.",
        )
    prefix = "" if text == "*" else unquote(text).removesuffix("/*").removesuffix("/")
    if prefix and (not is_board_name(prefix) or set(prefix) & set("*\"'")):
        raise InvalidInput(
            f"the prefix on {where} is not the start of a board's name",
            "Write what follows /b/, such as team-a, with no quotes or wildcards.",
        )
    return prefix
