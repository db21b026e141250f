"""The manual's tokens file, service command, TLS proxy and container, put together and used."""

import json
import os
import re
import shlex
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from boardkit import BoardUnreachable, Identity, Policy, verify
from support.cli import boardkit, eventually
from support.manual import sample
from support.programs import program
from support.s3 import s3  # noqa: F401
from support.server import Server
from support.verdicts import texts

TOKEN = "a" * 24


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def service(tmp_path):
    tokens = sample("guides/serving.md", "conf").replace("<agent-token>", TOKEN)
    (tmp_path / "tokens").write_text(tokens.replace("<other-token>", "b" * 24))
    unit = sample("guides/serving.md", "ini").replace("\\\n", "")
    [command] = [line for line in unit.splitlines() if line.startswith("ExecStart=")]
    _, serve, db, _, *options = shlex.split(
        command.replace("${CREDENTIALS_DIRECTORY}", str(tmp_path))
    )
    assert (serve, db) == ("serve", "--db")
    with Server(tmp_path / "boards.db", *options) as server:
        yield server


@pytest.fixture
def tls_url(service, tmp_path):
    request = "req -x509 -newkey ed25519 -nodes -keyout privkey.pem -out fullchain.pem"
    subject = "-subj /CN=board -addext subjectAltName=IP:127.0.0.1"
    openssl = [program("openssl"), *request.split(), *subject.split()]
    subprocess.run(openssl, cwd=tmp_path, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = (
        sample("guides/serving.md", "nginx")
        .replace("listen 443", f"listen 127.0.0.1:{port}")
        .replace("/etc/ssl/boards", str(tmp_path))
        .replace("127.0.0.1:8787", urlsplit(service.url).netloc)
    )
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{name}_temp_path {tmp_path / name};" for name in folders)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f" http {{ access_log off; {scratch} {site} }}"
    )
    nginx = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", os.devnull]
    with subprocess.Popen(nginx) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            yield f"https://127.0.0.1:{port}/b/team-a/wall"
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_client_works_through_it_with_the_token_and_the_certificate(
    tls_url, connect, tmp_path, monkeypatch
):
    with pytest.raises(BoardUnreachable, match="certificate"):
        verify(tls_url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "fullchain.pem"))
    with pytest.raises(BoardUnreachable, match="401"):
        verify(tls_url)
    monkeypatch.setenv("BOARDKIT_TOKEN", TOKEN)
    connect(tls_url).post("x" * 12_000)
    assert texts(tls_url) == ["x" * 12_000]


@pytest.mark.slow
@pytest.mark.usefixtures("s3")
def test_the_containers_command_and_variables_keep_a_summary(board_file, tmp_path, monkeypatch):
    """No image is built: its variables and its command are used as they stand."""
    image = sample("guides/lasting.md", "dockerfile").replace("/app/", f"{tmp_path}/")
    for name, value in re.findall(r"^ENV (\w+)=(.*)", image, re.MULTILINE):
        monkeypatch.setenv(name, value.replace("shop-boards", "walls"))
    _, *words = json.loads(image.partition("CMD ")[2])
    (tmp_path / "workers.pub").write_text(Identity.default().ssh_public_key)
    (tmp_path / "pay.sh").write_text("#!/bin/sh\necho paid")
    (tmp_path / "pay.sh").chmod(0o755)
    monkeypatch.setenv("BOARDKIT_URL", board_file)
    boardkit("task", "add", "@", "refund")
    boardkit(words[0], "--until-idle", *words[1:])
    policy = Policy(
        summary=os.environ["BOARDKIT_SUMMARY"], require_done=["refund"], trust_anyone=True
    )
    assert verify(board_file, policy=policy).ok
