"""Keys that real ssh-keygen and openssl made, and a real ssh-agent."""

import base64
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from boardkit import Client, Identity, InvalidKey, verify
from boardkit.storage.public_keys import key_or_name
from support.cli import boardkit, eventually
from support.programs import program


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


def run(line):
    name, *arguments = shlex.split(line)
    command = [program(name), *arguments]
    return subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout


@pytest.fixture
def openssl_key():
    run("openssl genpkey -algorithm ed25519 -out key.pem")
    return Identity.load("key.pem").key


@pytest.fixture
def ada():
    identity = Identity.generate("ada")
    identity.save("ada")
    return identity


@pytest.mark.parametrize("options", ["", "-text_pub", "-outform DER"])
def test_the_public_half_of_an_openssl_key_can_be_granted(
    openssl_key, options, board_file, connect
):
    run(f"openssl pkey -in key.pem -pubout {options} -out public.pem")
    board = connect(board_file)
    board.init()
    board.grant("public.pem", ["post"], name="bo")
    assert {each.name: each.key for each in board.members()}["bo"] == openssl_key


def test_every_usual_spelling_gives_the_same_key(ada):
    raw, line = bytes.fromhex(ada.key), ada.ssh_public_key
    info = base64.b64encode(bytes.fromhex("302a300506032b6570032100") + raw).decode()
    pem = f"-----BEGIN PUBLIC KEY-----\n{info}\n-----END PUBLIC KEY-----\n"
    Identity.generate().save("authority")
    run("ssh-keygen -q -s authority -I ada ada.pub")
    spellings = [
        *(ada.key.upper(), f"0x{ada.key}", raw.hex(":"), base64.b64encode(raw).decode()),
        *(line.split()[1], f'command="true",no-pty {line}', f"ada@example.org {line}"),
        *(info, pem, pem.replace("\n", " "), pem.replace("\n", "\\n")),
        run("ssh-keygen -e -f ada.pub").decode(),
        Path("ada-cert.pub").read_text(),
    ]
    for spelling in spellings:
        Path("saved.pub").write_text(spelling, encoding="utf-16", newline="\r\n")
        assert key_or_name(spelling) == key_or_name("saved.pub") == ada.key, spelling
    Path("saved.pub").write_bytes(f"{line} Jörg\n".encode("latin-1"))
    assert key_or_name("saved.pub") == ada.key


def test_what_is_no_ed25519_public_key_names_its_cause(ada, openssl_key):
    run("openssl genpkey -algorithm x25519 -out other.pem")
    run("openssl pkey -in key.pem -outform DER -out key.der")
    pem = run("openssl pkey -in key.pem -pubout").decode()
    causes = {
        run("openssl pkey -in other.pem -pubout").decode(): "not an Ed25519",
        pem.replace(pem.splitlines()[1], pem.splitlines()[1][:44]): "cut short",
        pem + ada.ssh_public_key: "holds 2 keys",
        run("ssh-keygen -l -f ada.pub").decode().split()[1]: "only a fingerprint",
        "key.der": "is a private key",
    }
    for given, cause in causes.items():
        with pytest.raises(InvalidKey, match=cause):
            key_or_name(given)


@pytest.mark.parametrize(
    "options", ["-nocrypt -outform DER", "-outform DER", "-scrypt", "-v2 des3"]
)
def test_private_keys_from_openssl_load(openssl_key, options):
    run(f"openssl pkcs8 -topk8 -in key.pem {options} -passout pass:secret -out other")
    assert Identity.load("other", "secret").key == openssl_key


def test_a_key_in_any_cipher_of_openssh_loads_or_its_message_cures_it():
    cured = []
    for cipher in run("ssh -Q cipher").decode().split():
        run(f"ssh-keygen -q -t ed25519 -a 1 -N secret -Z {cipher} -f {cipher}")
        try:
            Identity.load(cipher, "secret")
        except InvalidKey as refusal:
            cured.append(cipher)
            cure = refusal.advice.split("`")[1].replace("FILE", cipher)
            run(f"{cure} -a 1 -P secret -N secret")
        assert Identity.load(cipher, "secret").key == key_or_name(f"./{cipher}.pub")
    assert "aes256-ctr" not in cured


def test_a_rare_cipher_of_openssl_is_not_taken_for_a_wrong_passphrase(openssl_key):
    run("openssl pkcs8 -topk8 -in key.pem -v2 camellia256 -passout pass:secret -out rare")
    with pytest.raises(InvalidKey, match="openssl pkey -in FILE -aes256 -out NEW"):
        Identity.load("rare", "secret")


@pytest.mark.parametrize("form", ["RFC4716", "PEM"])
def test_nobody_is_asked_to_unlock_a_key_of_another_kind(form):
    run(f"ssh-keygen -q -t ecdsa -a 1 -m {form} -N secret -f other")
    with pytest.raises(InvalidKey, match="not an Ed25519"):
        Identity.load("other")


@pytest.fixture
def agent(monkeypatch, ada):
    """An agent of our own, which alone has ada's private key."""
    with tempfile.TemporaryDirectory(prefix="agent-") as short:
        path = os.path.join(short, "socket")
        process = subprocess.Popen([program("ssh-agent"), "-D", "-a", path], stdout=subprocess.PIPE)
        try:
            eventually(process.stdout.readline)
            monkeypatch.setenv("SSH_AUTH_SOCK", path)
            run("ssh-add ada")
            os.unlink("ada")
            yield process
        finally:
            process.kill()
            process.communicate()


def test_a_public_key_signs_through_the_agent(agent, ada, board_file, monkeypatch):
    assert Identity.load("ada.pub").sign(b"the same bytes") == ada.sign(b"the same bytes")
    boardkit("post", board_file, "one", "--key", "ada.pub")
    for named in ("ada.pub", ada.ssh_public_key):
        monkeypatch.setenv("BOARDKIT_KEY", named)
        with Client(board_file) as board:
            board.post("more")
    entries = []
    assert verify(board_file, strict=True, on_entry=entries.append).ok
    assert [(each.key, each.name) for each in entries] == [(ada.key, "ada")] * 4


def test_an_agent_that_cannot_sign_is_named_and_nothing_is_written(agent, board_file, monkeypatch):
    with Client(board_file, Identity.load("ada.pub")) as board:
        board.post("one")
        with pytest.raises(InvalidKey, match="never gives one out"):
            board.identity.save("copy")
        run("ssh-add -D")
        with pytest.raises(InvalidKey, match="ssh-agent did not sign"):
            board.post("two")
    assert verify(board_file, strict=True).head.size == 2
    with pytest.raises(InvalidKey, match="does not hold its private half"):
        Identity.load("ada.pub")
    agent.kill()
    agent.wait()
    with pytest.raises(InvalidKey, match="SSH_AUTH_SOCK names does not answer"):
        Identity.load("ada.pub")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    with pytest.raises(InvalidKey, match="SSH_AUTH_SOCK is not set"):
        Identity.load("ada.pub")


def test_on_a_private_board_a_key_in_the_agent_writes_and_says_why_it_cannot_read(
    agent, ada, board_file, connect
):
    olga = connect(board_file, "olga")
    olga.init(private=True)
    olga.grant(ada, ["post", "task", "work"])
    olga.add_task("with input", input=1)
    boardkit("post", board_file, "hello", "--key", "ada.pub")
    assert connect(board_file, Identity.load("ada.pub")).once("pay", lambda: "ch_1") == "ch_1"
    assert (olga.read(kind="post")[0].body["text"], olga.result("pay")) == ("hello", "ch_1")
    for words in (("result", board_file, "pay"), ("claim", board_file, "with input")):
        said = boardkit("task", *words, "--key", "ada.pub", exits=1).stderr
        assert "in ssh-agent, which can sign but cannot open" in said
    assert verify(board_file, strict=True).ok
