"""A private key with a name, and the files that hold one."""

import base64
import os
import re
import struct
import textwrap
from contextlib import suppress
from pathlib import Path

from nacl.signing import SigningKey

from boardkit.core.frames import NAME
from boardkit.core.signatures import ssh_key_blob, ssh_string
from boardkit.errors import InvalidInput, InvalidKey, StorageError
from boardkit.inert import quoted
from boardkit.limits import KEY_FILE_BYTES
from boardkit.storage.files import explained, make_private_folder, write_whole
from boardkit.storage.home import state_folder
from boardkit.textfiles import read_text

_ARMOUR = re.compile(r"-----BEGIN ([A-Z ]*PRIVATE KEY)-----(.*?)-----END \1-----", re.DOTALL)
_OPENSSH = "OPENSSH PRIVATE KEY"
_KEYGEN_ADVICE = "Make one with `boardkit keygen PATH` or `ssh-keygen -t ed25519`."


class LockedKey(InvalidKey):
    """The key has a passphrase, and none was given."""


class Identity:
    """An Ed25519 key. The key is the identity; the name is only what it calls itself."""

    def __init__(self, seed: bytes, name: str | None = None) -> None:
        if name is not None and not NAME.fullmatch(name):
            raise InvalidInput(
                f"{quoted(name)} cannot be a name",
                "Use 1 to 32 ASCII letters, digits, dots, dashes and underscores.",
            )
        self._signing_key = SigningKey(seed)
        #: The public key, in hex.
        self.key = bytes(self._signing_key.verify_key).hex()
        self.name = name or f"agent-{self.key[:8]}"

    @classmethod
    def generate(cls, name: str | None = None) -> "Identity":
        return cls(bytes(SigningKey.generate()), name)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], passphrase: str | None = None, *, name: str | None = None
    ) -> "Identity":
        """Read an OpenSSH or PKCS#8 key. `path` may also be the key's own text, as in CI."""
        passphrase = passphrase or os.environ.get("BOARDKIT_PASSPHRASE") or None
        if "PRIVATE KEY" in str(path) or "\n" in str(path):
            seed, comment = _parse(str(path), "the key text", passphrase)
            return cls(seed, name or as_name(comment))
        try:
            text = read_text(path, "the key", KEY_FILE_BYTES)
        except InvalidInput as unreadable:
            # What was taken for a path may be a secret in a form that we do not know.
            secret = len(str(path)) >= 60 and not os.path.exists(os.path.dirname(path) or "?")
            message = unreadable.message.replace(str(path), f"{str(path)[:12]}…", int(secret))
            raise InvalidKey(message, _KEYGEN_ADVICE) from None
        seed, comment = _parse(text, str(path), passphrase)
        return cls(seed, name or as_name(comment or _public_comment(path)))

    @classmethod
    def default(cls, home: str | os.PathLike[str] | None = None) -> "Identity":
        """The key that BOARDKIT_KEY names or holds; or else the state folder's, made if need be."""
        named = os.environ.get("BOARDKIT_KEY")
        if named == "":
            raise InvalidKey("BOARDKIT_KEY is set, but empty", "Is a CI secret missing?")
        if named:
            return cls.load(named)
        path = default_key_path(home)
        if not path.exists():
            with explained(f"make the state folder {path.parent}", "Set BOARDKIT_HOME."):
                make_private_folder(path.parent)
            # If several processes race to make it, all use the first one's.
            with suppress(InvalidKey):
                cls.generate().save(path)
        return cls.load(path)

    @property
    def ssh_public_key(self) -> str:
        return f"ssh-ed25519 {base64.b64encode(ssh_key_blob(self.key)).decode()} {self.name}"

    def sign(self, data: bytes) -> bytes:
        return self._signing_key.sign(data).signature

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an OpenSSH key with mode 0600, and its `.pub`. No file is ever overwritten."""
        private, public = Path(path).expanduser(), Path(f"{path}.pub").expanduser()
        try:
            if public.exists():
                raise FileExistsError
            write_whole(private, self._openssh_text().encode(), replace=False)
            with public.open("x") as file:
                file.write(self.ssh_public_key + "\n")
        except FileExistsError:
            taken = private if os.path.lexists(private) else public
            raise InvalidKey(f"{taken} exists, and a key is never overwritten") from None
        except FileNotFoundError:
            raise InvalidKey(f"cannot write {private}: its folder does not exist") from None
        except OSError as error:
            raise StorageError(f"cannot write {private}: {error.strerror}") from None

    def _openssh_text(self) -> str:
        # Laid out here, as `cryptography` has no way to write the comment, which holds the name.
        blob, check = ssh_key_blob(self.key), os.urandom(4)
        pair = bytes(self._signing_key) + bytes.fromhex(self.key)
        secret = check * 2 + blob + ssh_string(pair) + ssh_string(self.name.encode())
        secret += bytes(range(1, -len(secret) % 8 + 1))
        header = b"openssh-key-v1\0" + ssh_string(b"none") * 2 + ssh_string(b"")
        data = header + struct.pack(">I", 1) + ssh_string(blob) + ssh_string(secret)
        return _armour(_OPENSSH, base64.b64encode(data).decode())

    def __repr__(self) -> str:
        return f"<Identity {self.name} {self.key[:8]}>"


def default_key_path(home: str | os.PathLike[str] | None = None) -> Path:
    return state_folder(home) / "default.key"


def as_name(text: str) -> str | None:
    """The nearest thing to `text` that a frame can carry as a name."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).lstrip("._-")[:32].rstrip("-") or None


def _armour(label: str, content: str) -> str:
    lines = [f"-----BEGIN {label}-----", *textwrap.wrap(content, 64), f"-----END {label}-----"]
    return "\n".join(lines) + "\n"


def _parse(text: str, source: str, passphrase: str | None) -> tuple[bytes, str]:
    """The seed, and the comment if it can be read."""
    # A CI secret often arrives with its line breaks as spaces or as backslash-n.
    found = _ARMOUR.search(text.replace("\\r", "").replace("\\n", "\n"))
    if found is None:
        what = "a public key" if "ssh-ed25519 " in text or "PUBLIC KEY" in text else "not a key"
        raise InvalidKey(f"{source} is {what}, and a private key is needed", _KEYGEN_ADVICE)
    label, content = found[1], "".join(found[2].split())
    seed = _decode(label, _armour(label, content).encode(), source, passphrase)
    data = base64.b64decode(content)
    # In an OpenSSH key with no passphrase, the comment follows the seed and the public key.
    at = data.find(seed) + 64
    if label != _OPENSSH or at < 64:
        return seed, ""
    comment = data[at + 4 : at + 4 + int.from_bytes(data[at : at + 4])]
    return seed, comment.decode(errors="replace")


def _decode(label: str, pem: bytes, source: str, passphrase: str | None) -> bytes:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    def load(password: bytes | None) -> object:
        if label == _OPENSSH:
            return serialization.load_ssh_private_key(pem, password)
        return serialization.load_pem_private_key(pem, password)

    try:
        key = load(None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if not re.search("password|encrypted", str(error), re.IGNORECASE):
            raise InvalidKey(
                f"{source} is a damaged key, or of a kind that is not supported"
            ) from None
        if passphrase is None:
            raise LockedKey(f"{source} has a passphrase", "Set BOARDKIT_PASSPHRASE.") from None
        try:
            key = load(passphrase.encode())
        except (TypeError, ValueError, UnsupportedAlgorithm):
            raise InvalidKey(f"the passphrase for {source} is wrong") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InvalidKey(f"{source} is not an Ed25519 key", _KEYGEN_ADVICE)
    return key.private_bytes_raw()


def _public_comment(path: str | os.PathLike[str]) -> str:
    with suppress(InvalidInput, IndexError):
        return read_text(f"{path}.pub", "the public key", KEY_FILE_BYTES).split(None, 2)[2].strip()
    return ""
