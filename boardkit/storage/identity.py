"""A private key with a name, and the files that hold one."""

import base64
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from nacl.public import PrivateKey
from nacl.signing import SigningKey

from boardkit.errors import InvalidInput, InvalidKey, StorageError
from boardkit.format.frames import NAME
from boardkit.format.inert import quoted
from boardkit.format.signatures import ssh_key_blob, ssh_string
from boardkit.storage import key_files
from boardkit.storage.files import explained, make_private_folder, write_whole
from boardkit.storage.home import state_folder

_DEFAULT_FILE = "default.key"


class Identity:
    """An Ed25519 key. The key is the identity; the name is only what it calls itself."""

    #: Whether it is the key of a named agent, which no other agent shares.
    is_one_agents = False

    def __init__(self, seed: bytes, name: str | None = None) -> None:
        self._signing_key = SigningKey(seed)
        self._introduce(bytes(self._signing_key.verify_key).hex(), name)

    def _introduce(self, key: str, name: str | None) -> None:
        if name is not None:
            _check_name(name)
        #: The public key, in hex.
        self.key = key
        self.name = name or f"agent-{self.key[:8]}"

    @classmethod
    def generate(cls, name: str | None = None) -> "Identity":
        return cls(bytes(SigningKey.generate()), name)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], passphrase: str | None = None, *, name: str | None = None
    ) -> "Identity":
        """Read an OpenSSH or PKCS#8 key. `path` may also be the key's own text, as in CI.

        A public key signs through ssh-agent.
        """
        passphrase = passphrase or os.environ.get("BOARDKIT_PASSPHRASE") or None
        text = str(path)
        is_text = "PRIVATE KEY" in text or "\n" in text or key_files.is_public(text)
        source, text = ("the key text", text) if is_text else (text, _read(path))
        if key_files.is_public(text) and (key := key_files.parse_public_key(text, source)):
            return _AgentIdentity(key, source, name or as_name(key_files.public_comment(text)))
        seed, comment = key_files.parse_private_key(text, source, passphrase)
        return cls(seed, name or as_name(comment or ("" if is_text else _name_beside(path))))

    @classmethod
    def default(cls, home: str | os.PathLike[str] | None = None) -> "Identity":
        """The key that BOARDKIT_KEY or BOARDKIT_AGENT gives; or else the state folder's."""
        named, agent = os.environ.get("BOARDKIT_KEY"), os.environ.get("BOARDKIT_AGENT")
        if named == "":
            raise InvalidKey("BOARDKIT_KEY is set, but empty", "Is a CI secret missing?")
        if named and agent is not None:
            raise InvalidKey("BOARDKIT_KEY and BOARDKIT_AGENT are both set", "Unset one of them.")
        if agent is not None:
            return cls.agent(agent, home)
        return cls.load(named) if named else cls._kept(state_folder(home) / _DEFAULT_FILE, None)

    @classmethod
    def agent(cls, name: str, home: str | os.PathLike[str] | None = None) -> "Identity":
        """The state folder's key of that name, made on first use."""
        identity = cls._kept(agent_key_file(name, home), name)
        identity.is_one_agents = True
        return identity

    @classmethod
    def _kept(cls, path: Path, name: str | None) -> "Identity":
        if not path.exists():
            with explained(f"make the state folder {path.parent}", "Set BOARDKIT_HOME."):
                make_private_folder(path.parent)
            # If several processes race to make it, all use the first one's.
            with suppress(InvalidKey):
                cls.generate(name).save(path)
        return cls.load(path)

    @property
    def ssh_public_key(self) -> str:
        return f"ssh-ed25519 {base64.b64encode(ssh_key_blob(self.key)).decode()} {self.name}"

    def sign(self, data: bytes) -> bytes:
        return self._signing_key.sign(data).signature

    def opening_key(self) -> PrivateKey | None:
        return self._signing_key.to_curve25519_private_key()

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
        return key_files.armour(key_files.OPENSSH, base64.b64encode(data).decode())

    def __repr__(self) -> str:
        return f"<Identity {self.name} {self.key[:8]}>"


class _AgentIdentity(Identity):
    """A key that stays in ssh-agent."""

    def __init__(self, key: str, source: str, name: str | None) -> None:
        from boardkit.storage import ssh_agent

        self._introduce(key, name)
        # Found out now, and not when work has been claimed.
        if not ssh_agent.holds(key):
            raise InvalidKey(
                f"{source} is a public key, and ssh-agent does not hold its private half",
                "Add that with `ssh-add`, unlock the agent, or give the private key's file.",
            )

    def sign(self, data: bytes) -> bytes:
        from boardkit.storage import ssh_agent

        return ssh_agent.sign(self.key, data)

    def opening_key(self) -> None:
        return None

    def save(self, path: str | os.PathLike[str]) -> None:
        raise InvalidKey("this key is in ssh-agent, which never gives one out")


def agent_key_file(name: str, home: str | os.PathLike[str] | None = None) -> Path:
    """In lower case, as a board compares names."""
    _check_name(name)
    return state_folder(home) / "agents" / f"{name.lower()}.key"


def has_default(home: str | os.PathLike[str] | None) -> bool:
    """Whether `Identity.default` would find a key, and not make one that nobody asked for."""
    is_named = "BOARDKIT_KEY" in os.environ or "BOARDKIT_AGENT" in os.environ
    return is_named or (state_folder(home) / _DEFAULT_FILE).exists()


def _check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InvalidInput(
            f"{quoted(name)} cannot be a name",
            "Use 1 to 32 ASCII letters, digits, dots, dashes and underscores.",
        )


def _read(path: str | os.PathLike[str]) -> str:
    try:
        return key_files.read_key_file(path, "the key")
    except InvalidInput as unreadable:
        # What was taken for a path may be a secret in a form that we do not know.
        secret = len(str(path)) >= 60 and not os.path.exists(os.path.dirname(path) or "?")
        message = unreadable.message.replace(str(path), f"{str(path)[:12]}…", int(secret))
        raise InvalidKey(message, key_files.KEYGEN_ADVICE) from None


def as_name(text: str) -> str | None:
    """The nearest thing to `text` that a frame can carry as a name."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).lstrip("._-")[:32].rstrip("-") or None


def _name_beside(path: str | os.PathLike[str]) -> str:
    with suppress(InvalidInput):
        return key_files.public_comment(key_files.read_key_file(f"{path}.pub", "the public key"))
    return ""
