"""Keys as `ssh-keygen` and `openssl` write them."""

import base64
import os
import re
import textwrap
from contextlib import suppress

from boardkit.errors import InvalidKey
from boardkit.format.signatures import ssh_key_blob
from boardkit.limits import KEY_FILE_BYTES
from boardkit.storage.textfiles import decode_text, read_bytes

OPENSSH = "OPENSSH PRIVATE KEY"
KEYGEN_ADVICE = "Make one with `boardkit keygen PATH` or `ssh-keygen -t ed25519`."

_PRIVATE = re.compile(r"-----BEGIN ([A-Z ]*PRIVATE KEY)-----(.*?)-----END \1-----", re.DOTALL)
#: A public key in PEM, or as `ssh-keygen -e` writes it.
PUBLIC_BLOCK = re.compile(
    r"-{4,5} ?BEGIN ([A-Z2 ]*PUBLIC KEY) ?-{4,5}(.*?)-{4,5} ?END \1 ?-+", re.S
)
_HEADER = re.compile(r"(?m)^.*:(?:.*\\\n)*.*$")
_HEX = re.compile(r"(?:0x)?((?:[0-9a-fA-F]{2}[:\s]*){32})")
_SSH_LINE = re.compile(r"(?:^|\s)ssh-ed25519(?:-cert-v01@openssh\.com)?\s+([A-Za-z0-9+/=]*)")
_OTHER_SSH_LINE = re.compile(r"(?:^|\s)(?:ssh-|ecdsa-|sk-)\S+\s+AAAA")
_BARE = re.compile(r"AAAAC3[A-Za-z0-9+/]+|MCowBQ[A-Za-z0-9+/]+=?|[A-Za-z0-9+/]{43}=")
# What stands before the 32 bytes: in X.509's SubjectPublicKeyInfo, and in SSH's wire form.
_PREFIXES = (b"", bytes.fromhex("302a300506032b6570032100"), ssh_key_blob("00" * 32)[:-32])
_CERTIFICATE = re.compile(
    rb"\0\0\0 ssh-ed25519-cert-v01@openssh\.com\0\0\0 .{32}\0\0\0 (.{32})", re.S
)
# In DER, by what the outer sequence begins with.
_DER = {
    "PUBLIC KEY": re.compile(rb"\x30\x2a\x30\x05\x06"),
    "PRIVATE KEY": re.compile(rb"\x30(?:[\0-\x7f]|\x81.|\x82..)\x02\x01[\0\1]\x30", re.S),
    "ENCRYPTED PRIVATE KEY": re.compile(rb"\x30(?:[\0-\x7f]|\x81.|\x82..)\x30.\x06", re.S),
}


class LockedKey(InvalidKey):
    """The key has a passphrase, and none was given."""


def read_key_file(path: str | os.PathLike[str], what: str) -> str:
    """Its text. A file in DER is given as PEM."""
    data = read_bytes(path, what, KEY_FILE_BYTES)
    for label, start in _DER.items():
        if start.match(data):
            return armour(label, base64.b64encode(data).decode())
    # OpenSSH takes any bytes for a comment.
    return decode_text(re.sub(rb"(?m)(?<=[\w+/=]{68} ).*", _as_utf8, data), f"{what} {path}")


def _as_utf8(match: re.Match[bytes]) -> bytes:
    return match[0].decode(errors="replace").encode()


def armour(label: str, content: str) -> str:
    lines = [f"-----BEGIN {label}-----", *textwrap.wrap(content, 64), f"-----END {label}-----"]
    return "\n".join(lines) + "\n"


def _with_line_breaks(text: str) -> str:
    # A CI secret often arrives with its line breaks as spaces or as backslash-n.
    return text.replace("\\r", "").replace("\\n", "\n")


def parse_public_key(text: str, source: str) -> str | None:
    """The one key that `text` spells out, in hex; None if it looks like no key at all."""
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key"):
        raise InvalidKey(
            f"{source} is a private key",
            "Give the .pub file beside it instead, or what `boardkit whoami --key FILE` prints.",
        )
    text = _with_line_breaks(text).strip()
    if digits := _HEX.fullmatch(text):
        return re.sub(r"\W", "", digits[1]).lower()
    if re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", text):
        raise InvalidKey(
            f"{source} is only a fingerprint", "Give the key itself, or its .pub file."
        )
    keys = {_from_base64(each, source, "an ssh-ed25519 line") for each in _SSH_LINE.findall(text)}
    for _, block in PUBLIC_BLOCK.findall(text):
        keys.add(_from_base64("".join(_HEADER.sub("", block).split()), source, "a public key"))
    if _BARE.fullmatch(text):
        keys.add(_from_base64(text, source, "a public key", bare=True))
    if len(keys) > 1:
        raise InvalidKey(f"{source} holds {len(keys)} keys, and one is needed")
    if not keys and _OTHER_SSH_LINE.search(text):
        raise InvalidKey(f"{source} is not an Ed25519 key")
    return keys.pop() if keys else None


def _from_base64(encoded: str, source: str, form: str, *, bare: bool = False) -> str:
    blob = b""
    with suppress(ValueError):
        blob = base64.b64decode(encoded, validate=True)
    if len(blob) >= 32 and blob[:-32] in _PREFIXES[0 if bare and len(encoded) == 44 else 1 :]:
        return blob[-32:].hex()
    if certified := _CERTIFICATE.match(blob):
        return certified[1].hex()
    if "ssh" not in form and len(blob) > 40 and not blob.startswith(_PREFIXES[1:]):
        raise InvalidKey(f"{source} is not an Ed25519 key")
    raise InvalidKey(f"{source} is {form} that is cut short or damaged")


def is_public(text: str) -> bool:
    """Bare digits do not count, since they could as well be a secret."""
    return "PRIVATE KEY" not in text and bool(_OTHER_SSH_LINE.search(text) or "PUBLIC KEY" in text)


def public_comment(text: str) -> str:
    line = _SSH_LINE.search(text)
    return text[line.end() :].partition("\n")[0].strip() if line else ""


def parse_private_key(text: str, source: str, passphrase: str | None) -> tuple[bytes, str]:
    """The seed, and the comment if it can be read."""
    found = _PRIVATE.search(_with_line_breaks(text))
    if text.startswith("PuTTY-User-Key"):
        cure = "Convert it with `puttygen FILE -O private-openssh-new -o NEW`."
        raise InvalidKey(f"{source} is in PuTTY's format", cure)
    if found is None:
        what = "a key that is cut short" if "PRIVATE KEY" in text else "not a key"
        raise InvalidKey(f"{source} is {what}, and a private key is needed", KEYGEN_ADVICE)
    label, content, data = found[1], "".join(found[2].split()), b""
    with suppress(ValueError):
        data = base64.b64decode(content)
    # OpenSSH names the kind in the clear, so nobody is asked for a passphrase in vain.
    is_other = label == OPENSSH and re.search(
        rb"\0[\1-\x2f](ssh-rsa|ssh-dss|ecdsa-|sk-)", data[:128]
    )
    if is_other or label.startswith(("RSA", "DSA", "EC ")):
        raise InvalidKey(f"{source} is not an Ed25519 key", KEYGEN_ADVICE)
    seed = _decode(label, armour(label, content).encode(), source, passphrase)
    # In an OpenSSH key with no passphrase, the comment follows the seed and the public key.
    at = data.find(seed) + 64
    if label != OPENSSH or at < 64:
        return seed, ""
    comment = data[at + 4 : at + 4 + int.from_bytes(data[at : at + 4])]
    return seed, comment.decode(errors="replace")


def _decode(label: str, pem: bytes, source: str, passphrase: str | None) -> bytes:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    def load(password: bytes | None) -> object:
        if label == OPENSSH:
            return serialization.load_ssh_private_key(pem, password)
        return serialization.load_pem_private_key(pem, password)

    def check_cipher(error: Exception) -> None:
        if re.search("(unsupported|unknown).*(cipher|algorithm|kdf)", str(error), re.IGNORECASE):
            cure = "ssh-keygen -p -Z aes256-ctr -f FILE"
            cure = cure if label == OPENSSH else "openssl pkey -in FILE -aes256 -out NEW"
            raise InvalidKey(
                f"{source} is locked with a cipher that cannot be read here",
                f"Lock the same key anew with `{cure}`.",
            ) from None

    try:
        key = load(None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        check_cipher(error)
        if not re.search("password|encrypted", str(error), re.IGNORECASE):
            raise InvalidKey(
                f"{source} is a damaged key, or of a kind that is not supported"
            ) from None
        if not passphrase:
            raise LockedKey(f"{source} has a passphrase", "Set BOARDKIT_PASSPHRASE.") from None
        try:
            key = load(passphrase.encode(errors="surrogateescape"))
        except (TypeError, ValueError, UnsupportedAlgorithm) as later:
            check_cipher(later)
            raise InvalidKey(f"the passphrase for {source} is wrong") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InvalidKey(f"{source} is not an Ed25519 key", KEYGEN_ADVICE)
    return key.private_bytes_raw()
