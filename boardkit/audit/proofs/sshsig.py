"""Signatures and keys in the forms that `ssh-keygen -Y verify` reads."""

import textwrap
from hashlib import sha256

from boardkit.format.notes import to_base64
from boardkit.format.signatures import NAMESPACE, ssh_key_blob, ssh_string
from boardkit.format.writer import Signer


def signers_line(principals: str, key: str) -> str:
    name = f'"{principals}"' if len(principals.split()) > 1 else principals
    return f"{name} ssh-ed25519 {to_base64(ssh_key_blob(key))}\n"


def ssh_fingerprint(key: str) -> str:
    """As ssh-keygen prints it. Unlike a principal, that comes from the key that really signed."""
    return "SHA256:" + to_base64(sha256(ssh_key_blob(key)).digest()).rstrip("=")


def signature_file(key: str, signature: bytes, namespace: str = NAMESPACE) -> str:
    wrapped = ssh_string(b"ssh-ed25519") + ssh_string(signature)
    fields = (ssh_key_blob(key), namespace.encode(), b"", b"sha512", wrapped)
    blob = b"SSHSIG" + (1).to_bytes(4) + b"".join(map(ssh_string, fields))
    lines = textwrap.wrap(to_base64(blob), 70)
    return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----\n"])


def sign_file(sha512: bytes, signer: Signer, namespace: str) -> str:
    """What `ssh-keygen -Y sign` writes for a file with that digest."""
    fields = (namespace.encode(), b"", b"sha512", sha512)
    signature = signer.sign(b"SSHSIG" + b"".join(map(ssh_string, fields)))
    return signature_file(signer.key, signature, namespace)
