"""Any text is allowed signers or is refused, and no key counts that the text does not spell out."""

import base64

import harness

from boardkit.audit.trust import parse_signers
from boardkit.errors import InvalidInput
from boardkit.format.signatures import ssh_key_blob

KEY = b"ssh-ed25519 " + base64.b64encode(ssh_key_blob("ab" * 32))
STARTS = [
    b"",
    b'# ours\n"a b",*@example.org ',
    b'bo namespaces="git,!x,board*",valid-after="20260101",valid-before="202701011200Z" ',
    b"ca cert-authority ",
    b"old ssh-rsa AAAAB3NzaC1yc2E=\nbo ",
]


def check(data):
    text = data.decode(errors="replace")
    try:
        signers = parse_signers(text, "signers")
    except InvalidInput:
        return
    assert signers.lines
    if "-----BEGIN" in text:
        return
    for key in signers.lines:
        assert base64.b64encode(ssh_key_blob(key)).decode() in text or key in text.lower()


if __name__ == "__main__":
    harness.run(check, [start + KEY + b" comment\n" for start in STARTS])
