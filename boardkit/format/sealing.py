"""Secrets, boxes and masks (format, section 10). The cryptography is libsodium's."""

import base64
import hmac
import re
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, SealedBox
from nacl.secret import Aead
from nacl.signing import VerifyKey
from nacl.utils import random

from boardkit.format.bodies import Body, MalformedBody, parse_body
from boardkit.format.kinds import check_fields
from boardkit.format.payloads import boxed_names
from boardkit.limits import STORED_BYTES

#: A secret's id, or a blob's name.
DIGEST = re.compile("[0-9a-f]{64}")
_PADDING_BYTES = 64
_LARGEST_BLOB_BYTES = STORED_BYTES + Aead.NONCE_SIZE + Aead.MACBYTES


class DoesNotOpen(Exception):
    """Its text says why."""


class Opener(Protocol):
    @property
    def key(self) -> str: ...

    def opening_key(self) -> PrivateKey | None:
        """The X25519 form of the private key. None if this process does not have that."""


class Label(NamedTuple):
    """The entry that a box belongs to. It opens for no other."""

    board: str
    key: str
    kind: str
    id: str

    def __bytes__(self) -> bytes:
        return " ".join(self).encode()


def new_secret() -> bytes:
    return random(Aead.KEY_SIZE)


def secret_id(secret: bytes) -> str:
    return sha256(b"boardkit secret" + secret).hexdigest()


def mask_of(first_secret: bytes, text: str) -> str:
    return hmac.digest(first_secret, b"boardkit mask" + text.encode(), "sha256").hex()[:32]


def boxed_for(key: str, secret: bytes) -> str | None:
    """None if those 64 digits are no key, so that nobody could open it."""
    try:
        public = VerifyKey(bytes.fromhex(key)).to_curve25519_public_key()
        return base64.b64encode(SealedBox(public).encrypt(secret)).decode()
    except CryptoError:
        return None


def secret_in(box: str, opening_key: PrivateKey, wanted_id: str) -> bytes | None:
    try:
        secret = SealedBox(opening_key).decrypt(base64.b64decode(box, validate=True))
    except (CryptoError, ValueError):
        return None
    return secret if len(secret) == Aead.KEY_SIZE and secret_id(secret) == wanted_id else None


def seal(secret: bytes, label: Label, json: bytes) -> bytes:
    padded = json + b" " * (-len(json) % _PADDING_BYTES)
    return bytes(Aead(secret).encrypt(padded, bytes(label)))


def sealed_field(secret: bytes, box: bytes, in_store: bool) -> Body:
    if in_store:
        return {"secret": secret_id(secret), "blob": sha256(box).hexdigest(), "bytes": len(box)}
    return {"secret": secret_id(secret), "box": base64.b64encode(box).decode()}


def unsealed(secret: bytes, label: Label, body: Body, box: bytes) -> Body:
    """The body with the box's fields in place of `sealed`."""
    try:
        text = Aead(secret).decrypt(box, bytes(label)).decode().strip(" \t\n\r")
        if not text.startswith("{"):
            raise MalformedBody("is not a JSON object")
        fields, _ = parse_body(label.kind, text)
        opened = {name: value for name, value in body.items() if name != "sealed"}
        opened |= {name: fields[name] for name in boxed_names(label.kind, fields)}
        check_fields(label.kind, opened)
    except (MalformedBody, UnicodeDecodeError) as fault:
        why = fault if isinstance(fault, MalformedBody) else "is not UTF-8"
        raise DoesNotOpen(f"what its box holds {why}") from None
    except (CryptoError, ValueError):
        raise DoesNotOpen("its box was cut, changed, or made for another entry") from None
    return opened


class Blob(NamedTuple):
    name: str
    size_bytes: int


def secret_named(body: Body) -> str | None:
    secret = _part(body, "secret")
    return secret if isinstance(secret, str) else None


def blob_named(body: Body) -> Blob | None:
    name, size = _part(body, "blob"), _part(body, "bytes")
    is_name = isinstance(name, str) and DIGEST.fullmatch(name)
    fits = type(size) is int and 0 < size <= _LARGEST_BLOB_BYTES
    return Blob(name, size) if is_name and fits and _part(body, "box") is None else None


def box_in(body: Body) -> bytes:
    try:
        return base64.b64decode(_part(body, "box"), validate=True)
    except (TypeError, ValueError):
        raise DoesNotOpen("its `sealed` has neither a box nor a blob in the right form") from None


def _part(body: Body, name: str) -> Any:
    sealed = body.get("sealed")
    return sealed.get(name) if isinstance(sealed, dict) else None
