"""What is particular to S3, against SeaweedFS. test_contract.py has the rest."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from boardkit import (
    BoardMissing,
    BoardUnreachable,
    HistoryRewritten,
    InvalidInput,
    Refused,
    verify,
)
from boardkit.adapter import Transient
from boardkit.boards.s3.board import S3Board
from boardkit.client.driver import Driver
from support.cli import boardkit
from support.s3 import BUCKET, aws_settings, s3  # noqa: F401
from support.stand_ins import Answer, Service, served
from support.walls import Wall


class Bucket:
    def __init__(self, client):
        self.client, self.prefix = client, f"a team/{uuid4().hex}"
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def names(self):
        listing = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{self.prefix}/")
        return [each["Key"].rpartition("/")[2] for each in listing["Contents"]]

    def put(self, name, text):
        self.client.put_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}", Body=text.encode())

    def delete(self, number):
        self.client.delete_object(Bucket=BUCKET, Key=f"{self.prefix}/{number:012}.txt")


@pytest.fixture
def bucket(s3):  # noqa: F811
    return Bucket(s3)


@pytest.mark.slow
def test_racing_writers_get_one_number_each(bucket, connect, home):
    boardkit("init", bucket.url)

    def write(name):
        board = connect(bucket.url, name, home=home / name, timeout=90)
        return [board.post(f"{name} {number}").index for number in range(5)]

    with ThreadPoolExecutor(8) as pool:
        indexes = [index for each in pool.map(write, "abcdefgh") for index in each]
    assert sorted(indexes) == list(range(1, 41))
    assert bucket.names() == [f"{number:012}.txt" for number in range(1, 42)] + ["probe"]
    assert verify(f"{bucket.url}/", strict=True).findings == []


@pytest.mark.slow
def test_a_long_board_is_read_whole_among_other_objects(bucket):
    wall = Wall()
    for _ in range(210):
        wall.post("ada")
    for number, line in enumerate(wall.lines, 1):
        bucket.put(f"{number:012}.txt", line + "\n")
    for other in ("0 notes.txt", "000000000212.txt.bak", "0/000000000001.txt"):
        bucket.put(other, "[bk1 not ours")
    report = verify(bucket.url, strict=True)
    assert (report.head.size, report.findings) == (211, [])


@pytest.mark.slow
@pytest.mark.parametrize("missing", [1, 3])
def test_a_gap_is_refused_and_never_filled(bucket, connect, missing):
    board = connect(bucket.url)
    for text in ("one", "two", "three"):
        board.post(text)
    bucket.delete(missing)
    names, gap = bucket.names(), f"gap in its numbering: .*{missing:012}.txt is missing"
    with pytest.raises(BoardUnreachable, match=gap):
        verify(bucket.url)
    with pytest.raises(Refused, match=gap):
        Driver().run(S3Board(bucket.url).append("text\n", str(uuid4())))
    assert bucket.names() == names


@pytest.mark.slow
def test_a_bucket_that_went_back_in_time_is_noticed(bucket, connect, tmp_path):
    board = connect(bucket.url)
    board.post("one")
    bucket.delete(2)
    connect(bucket.url, "bo", home=tmp_path / "bo").post("another")
    with pytest.raises(HistoryRewritten):
        board.read()


@pytest.mark.slow
def test_what_is_missing_or_refused_is_named(bucket, monkeypatch):
    with pytest.raises(BoardMissing, match="there is no board at"):
        verify(bucket.url)
    with pytest.raises(BoardMissing, match="there is no bucket other"):
        verify("s3://other/wall")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(BoardUnreachable, match="SignatureDoesNotMatch"):
        verify(bucket.url)
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(BoardUnreachable, match=r"profile \(nobody\) could not be found"):
        verify(bucket.url)


@pytest.mark.slow
def test_a_retry_finds_its_own_object(bucket, monkeypatch):
    board, put_new = S3Board(bucket.url), S3Board._put_new
    Driver().run(board.create())

    def lose_the_reply(*arguments):
        put_new(*arguments)
        raise Transient("the reply was dropped")

    with monkeypatch.context() as patch:
        patch.setattr(S3Board, "_put_new", lose_the_reply)
        with pytest.raises(Transient):
            Driver().run(board.append("text\n", "key"))
    Driver().run(board.append("text\n", "key"))
    assert bucket.names() == ["000000000001.txt", "probe"]


class Careless(Service):
    """An empty bucket, which gives one answer to every write."""

    def __init__(self, status):
        super().__init__()
        self._status = status

    def answer(self, asked):
        return Answer(200, "<ListBucketResult/>") if asked.method == "GET" else Answer(self._status)


@pytest.mark.parametrize("status", [200, 501])
def test_a_server_with_no_conditional_writes_gets_no_append(connect, status):
    server = Careless(status)
    with served(server) as url, aws_settings(url), pytest.raises(Refused, match="conditional"):
        connect("s3://walls/wall").post("hello")
    assert {each.path for each in server.asked if each.method == "PUT"} == {"/walls/wall/probe"}


def test_an_endpoint_that_is_down_is_named():
    with served(Careless(200)) as url:
        pass
    with aws_settings(url), pytest.raises(BoardUnreachable, match="Check AWS_ENDPOINT_URL"):
        verify("s3://walls/wall", timeout=0.3)


@pytest.mark.parametrize("url", ["s3://key:secret@walls/wall", "s3://walls:9000/wall", "s3://w/x"])
def test_an_address_is_a_bucket_and_a_prefix(url):
    with pytest.raises(InvalidInput, match="s3://BUCKET/PREFIX"):
        S3Board(url)
