"""What goes wrong on the way to S3: checksums, TLS and credentials."""

import json
import socket
import sys
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from hashlib import md5
from io import BytesIO
from threading import Thread

import pytest

from boardkit import BoardUnreachable, InvalidInput, Refused, verify
from boardkit.adapter import Transient
from boardkit.boards.s3.blobs import S3Blobs
from boardkit.boards.s3.board import S3Board
from boardkit.boards.summaries import summary_place
from boardkit.client.driver import Driver
from support.cli import boardkit
from support.s3 import aws_settings
from support.stand_ins import Answer, Service, served

pytestmark = pytest.mark.slow
URL = "s3://walls/wall"


class Picky(Service):
    """A bucket that turns every request away."""

    def __init__(self, code="InvalidRequest", status=400):
        super().__init__()
        self._answer = Answer(
            status, f"<Error><Code>{code}</Code><Message>Not so</Message></Error>"
        )

    def answer(self, asked):
        return self._answer


@pytest.mark.parametrize(
    "write",
    [
        lambda: S3Board(URL).create(),
        lambda: S3Blobs(URL).put({"name": b"value"}),
        lambda: summary_place(URL).put(BytesIO(b"summary")),
    ],
)
def test_each_put_has_the_checksum_for_object_lock_and_a_refusal_gives_its_reason(write):
    server, refusal = Picky(), r"\(InvalidRequest: Not so\)$"
    with served(server) as url, aws_settings(url), pytest.raises(Refused, match=refusal):
        Driver().run(write())
    [put] = server.asked
    assert put.headers["content-md5"] == b64encode(md5(put.body).digest()).decode()


@pytest.mark.parametrize("code", ["KMS.ThrottlingException", "BadDigest", "RequestTimeout"])
def test_a_400_that_may_pass_is_tried_again(code):
    with served(Picky(code)) as url, aws_settings(url), pytest.raises(Transient, match=code):
        Driver().run(S3Board(URL).create())


def test_a_handshake_that_is_dropped_is_tried_again(monkeypatch):
    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(65536)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        Thread(target=hang_up, daemon=True).start()
        with aws_settings(f"http://{address}"), monkeypatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", f"https://{address}")
            with pytest.raises(Transient, match="TLS connection was broken off"):
                Driver().run(S3Board(URL).read(None))


@pytest.fixture
def helper(tmp_path, monkeypatch):
    """The file whose text a `credential_process` prints."""
    output, config = tmp_path / "credentials", tmp_path / "config"
    config.write_text(f"[default]\ncredential_process = cat {output}\n")
    server = Picky("AccessDenied", 403)
    with served(server) as url, aws_settings(url), monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_CONFIG_FILE", str(config))
        yield output


def lasting(minutes):
    until = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
    return json.dumps(
        {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "hush", "Expiration": until}
    )


@pytest.mark.parametrize(
    ("output", "cause"),
    [(lasting(-5), "expired"), ("hush", "JSON"), ("[]", "JSON"), (None, "No such file")],
    ids=["expired", "words", "a list", "it fails"],
)
def test_a_faulty_credential_process_is_named(helper, output, cause):
    if output:
        helper.write_text(output)
    said = boardkit("verify", URL, exits=3).stderr
    assert "cannot get AWS credentials" in said
    assert cause in said
    assert "hush" not in said


def test_credentials_that_have_worked_are_asked_for_again(helper):
    helper.write_text(lasting(5))
    board = S3Board(URL)
    with pytest.raises(BoardUnreachable, match="AccessDenied"):
        Driver().run(board.read(None))
    helper.write_text("")
    with pytest.raises(Transient, match="cannot get AWS credentials"):
        Driver().run(board.read(None))


def test_a_directory_bucket_is_refused():
    with pytest.raises(InvalidInput, match="general purpose"):
        S3Board("s3://walls--use1-az4--x-s3/wall")


def test_without_boto3_the_error_says_what_to_install(monkeypatch):
    for name in [each for each in sys.modules if each.startswith("boardkit.boards.s3")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(InvalidInput, match="pip install boto3"):
        verify(URL)
