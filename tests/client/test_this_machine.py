"""A fault on this side names its setting. Every socket here is on loopback."""

import os
import resource
import socket
import ssl
import subprocess
import sys
import tempfile
import time

import pytest

from boardkit import BoardkitError, BoardUnreachable, verify
from boardkit.adapter import Request, Transient
from boardkit.client.driver import Driver
from boardkit.sync.effects import exchange
from support.cli import boardkit
from support.programs import program
from support.stand_ins import Site, listening, served
from support.walls import Wall

# Only ever given to a proxy of ours, which looks nothing up.
BEHIND_THE_PROXY = "board.invalid/b/wall"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL"):
            monkeypatch.delenv(name)


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("scheme", "name", "status", "cause"),
    [
        ("https", "HTTPS_PROXY", 407, "the proxy in HTTPS_PROXY wants a name and password"),
        ("http", "http_proxy", 407, "the proxy in http_proxy wants a name and password"),
        ("https", "ALL_PROXY", 403, r"the proxy in ALL_PROXY did not connect .*403"),
        ("https", "HTTPS_PROXY", None, "by way of the proxy in HTTPS_PROXY. Check HTTPS_PROXY"),
        ("http", "HTTP_PROXY", None, "by way of the proxy in HTTP_PROXY. Check HTTP_PROXY"),
    ],
)
def test_a_proxy_that_fails_is_named(monkeypatch, closed_port, scheme, name, status, cause):
    reply = f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
    with listening(lambda connection: connection.sendall(reply)) as proxy:
        monkeypatch.setenv(name, f"http://me:hunter2@{proxy if status else closed_port}")
        with pytest.raises(BoardUnreachable, match=cause) as raised:
            verify(f"{scheme}://{BEHIND_THE_PROXY}", timeout=1.5)
    assert "hunter2" not in str(raised.value)
    assert "board is up" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["ftp://127.0.0.1:1", "http://127.0.0.1:port"])
def test_a_proxy_that_is_no_url_is_named(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(BoardkitError, match="the proxy in HTTPS_PROXY is not a usable URL"):
        verify(f"https://{BEHIND_THE_PROXY}")


@pytest.mark.parametrize(
    ("name", "path", "cause"),
    [
        ("SSL_CERT_FILE", "missing.pem", "No such file"),
        ("SSL_CERT_FILE", "notes.txt", "holds no certificate"),
        ("SSLKEYLOGFILE", "missing/keys.log", "No such file"),
    ],
)
def test_a_tls_setting_is_named(monkeypatch, tmp_path, closed_port, name, path, cause):
    (tmp_path / "notes.txt").write_text("notes")
    monkeypatch.setenv(name, str(tmp_path / path))
    with pytest.raises(BoardkitError, match=f"{name}=.*{path} cannot be used: .*{cause}"):
        verify(f"https://{closed_port}/b/wall")


def test_a_folder_of_certificates_that_lacks_the_boards_is_named(monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=wall -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with served(Site({"/": Wall().text}), context) as url:
        with pytest.raises(BoardUnreachable, match=r"not trusted.*give its certificate in SSL_CE"):
            verify(url)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "missing"))
        with pytest.raises(BoardUnreachable, match=r"not trusted.*SSL_CERT_DIR=.*missing"):
            verify(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert verify(url).ok


def test_a_temporary_folder_that_cannot_be_used_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    large = Wall().text + "." * 5_000_000
    with served(Site({"/": large})) as url, pytest.raises(BoardUnreachable, match="Set TMPDIR"):
        verify(url)
    (tmp_path / "wall.txt").write_text(large)
    with pytest.raises(BoardUnreachable, match="Set TMPDIR"):
        verify(tmp_path / "wall.txt", reverse=True)


def test_the_limit_on_open_files_is_named(closed_port):
    driver, limits = Driver(), resource.getrlimit(resource.RLIMIT_NOFILE)

    def advice():
        with pytest.raises(Transient) as raised:
            driver.run(exchange(Request("GET", f"http://{closed_port}/")))
        return raised.value.advice

    assert advice() == ""
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        assert advice() == "Raise `ulimit -n`."
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says who holds a lock")
def test_a_stopped_holder_of_the_lock_is_named(board_file, connect):
    connect(board_file).post("one")
    script = "from fcntl import *; from signal import *; flock(0, LOCK_EX); raise_signal(SIGSTOP)"
    with open(board_file) as file:
        holder = subprocess.Popen([sys.executable, "-c", script], stdin=file)
    try:
        os.waitpid(holder.pid, os.WUNTRACED)
        result = boardkit("read", board_file, "--timeout", 0.5, exits=3)
    finally:
        holder.kill()
        holder.wait()
    assert f"process {holder.pid}, which is stopped, keeps the file locked" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("piece_bytes", "is_whole"), [(10_000, True), (1, False)])
def test_a_slow_reply_goes_on_and_a_trickle_ends(piece_bytes, is_whole):
    size = 1_000_000 + 15 * piece_bytes

    def slowly(connection):
        connection.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n".encode())
        connection.sendall(bytes(1_000_000))
        for _ in range(15):
            time.sleep(0.1)
            connection.sendall(bytes(piece_bytes))

    with listening(slowly) as place:
        request = Request("GET", f"http://{place}/", total_seconds=1)
        try:
            outcome = len(Driver().run(exchange(request)).read())
        except Transient as trouble:
            outcome = str(trouble)
    assert outcome == (size if is_whole else "there was no full answer in time")
