import base64
import hashlib
import subprocess

import pytest
from nacl import bindings

from boardkit.format.frames import START, parse_frame
from boardkit.format.signatures import NAMESPACE, is_valid, signed_data, ssh_key_blob, ssh_string
from core.reading import read
from core.writing import write
from support.programs import program, vector_file
from support.walls import Wall, key_of, seed_of

FIELD_PRIME = 2**255 - 19
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
NEUTRAL_POINT = (1).to_bytes(32, "little")


def little(number):
    return number.to_bytes(32, "little")


def test_the_public_ed25519_vectors_pass_and_fail_once_altered():
    lines = vector_file("ed25519_sign_input_64.txt").read_text().splitlines()
    assert len(lines) == 64
    for line in lines:
        _, key, message, signed, _ = map(bytes.fromhex, line.split(":"))
        signature = signed[:64]
        assert is_valid(key, signature, message)
        assert not is_valid(key, signature, message + b"!")
        assert not is_valid(key, bytes([signature[0] ^ 1]) + signature[1:], message)


def test_bytes_cannot_move_between_the_signature_and_the_message():
    frame = parse_frame(Wall().lines[0].removeprefix(START))
    key, signature = bytes.fromhex(frame.key), bytes.fromhex(frame.signature)
    data = signed_data(frame.message)
    assert is_valid(key, signature, data)
    assert not is_valid(key, signature + data[:1], data[1:])
    assert not is_valid(key + b"\0", signature, data)


@pytest.mark.parametrize(
    "y",
    [1, FIELD_PRIME - 1, 0, 2**255, FIELD_PRIME + 1, FIELD_PRIME],
    ids=["order 1", "order 2", "order 4", "order 4, negated", "1 written long", "0 written long"],
)
def test_a_key_of_small_order_signs_nothing(y):
    # R = B and S = 1 satisfy the equation for such a key on at least one message in four.
    base_point = bindings.crypto_scalarmult_ed25519_base_noclamp(little(1))
    wall = Wall()
    for _ in range(32):
        wall.post("eve", key=little(y).hex(), sig=(base_point + little(1)).hex(), joins=False)
    assert read(wall).codes == ["bad-signature"] * 32


def test_an_r_of_small_order_is_refused_even_from_the_keys_owner():
    wall = Wall()
    frame = wall.sign("ada", "witness", {})
    secret = int.from_bytes(hashlib.sha512(seed_of("ada")).digest()[:32], "little")
    secret = secret & (2**254 - 8) | 2**254
    hashed = hashlib.sha512(NEUTRAL_POINT + bytes.fromhex(frame.key) + signed_data(frame.message))
    s = int.from_bytes(hashed.digest(), "little") * secret % GROUP_ORDER
    wall.witness("ada", id=frame.id, sig=(NEUTRAL_POINT + little(s)).hex())
    assert read(wall).codes == ["bad-signature"]


def test_an_s_past_the_group_order_is_refused():
    wall = Wall()
    frame = wall.sign("ada", "witness", {})
    signature = bytes.fromhex(frame.line[-129:-1])
    s = int.from_bytes(signature[32:], "little") + GROUP_ORDER
    wall.witness("ada", id=frame.id, sig=(signature[:32] + little(s)).hex(), joins=False)
    wall.append(frame)
    reading = read(wall)
    assert reading.codes == ["bad-signature"]
    assert reading.reader.head.size == 2


def test_ssh_keygen_accepts_our_frames_and_no_altered_one(tmp_path):
    (line,) = write(Wall(), {"thread": "general", "text": "先构建 <b> 🚀"})
    frame = parse_frame(line.removeprefix(START))
    key = ssh_key_blob(key_of("ada"))
    signature = ssh_string(b"ssh-ed25519") + ssh_string(bytes.fromhex(frame.signature))
    fields = [key, NAMESPACE.encode(), b"", b"sha512", signature]
    blob = base64.encodebytes(b"SSHSIG\0\0\0\1" + b"".join(map(ssh_string, fields))).decode()
    (tmp_path / "sig").write_text(
        f"-----BEGIN SSH SIGNATURE-----\n{blob}-----END SSH SIGNATURE-----\n"
    )
    (tmp_path / "signers").write_text(f"ada ssh-ed25519 {base64.b64encode(key).decode()}\n")

    def is_accepted(message):
        arguments = ["-Y", "verify", "-f", "signers", "-I", "ada", "-n", "boardkit-v1", "-s", "sig"]
        command = [program("ssh-keygen"), *arguments]
        ended = subprocess.run(command, input=message, cwd=tmp_path, capture_output=True)
        return ended.returncode == 0

    assert is_accepted(line.rpartition(" sig=")[0].encode())
    assert not is_accepted(frame.message.replace(b"general", b"General"))
