"""What has gone wrong, in sending and reading, for users of systems like this one."""

import html
import os
import re
import shutil
import textwrap
import threading
import time
import unicodedata
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from boardkit import IdConflict, Identity, InvalidInput, PossiblyCommitted, Refused, verify
from boardkit.testing.proxy import FaultProxy
from support.cli import boardkit, boardkit_json, start_boardkit
from support.quirky import raw_server
from support.verdicts import entries, findings, texts

AWKWARD = '👩‍👩‍👧 \u2028 \0 <b>&amp;</b> e\u0301\n\u0303  three   spaces [bk1 |bk1 "q" \\ '
DATA = {"big": 12345678901234567890, "list": [1.5, None, True]}


@pytest.mark.slow
def test_replies_dropped_after_the_commit_leave_each_entry_once(board_url, connect):
    class DropThirteen(FaultProxy):
        def should_drop(self, number):
            return number % 4 == 0 and self.dropped < 13

    with DropThirteen(board_url) as proxy:
        board = connect(proxy.url)
        receipts = [board.post(f"post {number}") for number in range(50)]

    assert proxy.dropped == 13
    assert [receipt.index for receipt in receipts] == list(range(1, 51))
    assert texts(board_url) == [f"post {number}" for number in range(50)]
    assert findings(board_url) == {}


@pytest.mark.slow
@pytest.mark.parametrize("keep_state", [True, False], ids=["same state", "state lost"])
def test_kill_just_after_the_commit_then_the_same_id_gives_one_entry(
    board_url, home, tmp_path, keep_state, connect
):
    class KillTheWriter(FaultProxy):
        def should_drop(self, number):
            if number == 1:
                writer.kill()
                writer.wait()
            return number == 1

    Identity.generate("ada").save(tmp_path / "ada.key")
    connect(board_url, "olga").init()
    with KillTheWriter(board_url) as proxy:
        command = ("post", proxy.url, "hello", "--id", "hello-1", "--key", tmp_path / "ada.key")
        writer = start_boardkit(*command)
        writer.communicate()
        assert writer.returncode == -9
        assert any(path.read_bytes().strip() for path in home.glob("boards/*/outbox/*/*"))
        if not keep_state:
            shutil.rmtree(home)
        receipt = boardkit_json(*command)

    [entry] = entries(board_url, "post")
    assert (receipt["index"], receipt["id"]) == (entry.index, entry.id)
    assert proxy.appends == 1
    assert not list(home.glob("boards/*/outbox/*/*.json"))


def test_timeout_then_409_then_a_late_commit_is_a_success(quirky, connect):
    board = connect(quirky.url, timeout=9)
    board.init()
    retried = threading.Event()

    def first_is_slow(text, key):
        if len(quirky.appends) > 2:
            retried.set()
            return 409
        retried.wait(60)
        time.sleep(0.2)
        return quirky.commit(text, key)

    quirky.on_append = first_is_slow
    assert board.post("patience").index == 1
    assert len(set(quirky.appends[1:])) == 1
    assert retried.is_set()
    assert texts(quirky.url) == ["patience"]


def test_the_same_id_with_other_content_is_a_conflict_and_writes_nothing(quirky, connect, tmp_path):
    first = connect(quirky.url)
    first.post("one", id="hello-1")
    before = quirky.data
    for board in (first, connect(quirky.url, first.identity, home=tmp_path / "elsewhere")):
        with pytest.raises(IdConflict):
            board.post("two", id="hello-1")
    assert quirky.data == before


def test_a_retry_that_lands_twice_is_one_entry_and_a_note(quirky, connect):
    board = connect(quirky.url)
    board.init()

    def forgetful(text, _key):
        quirky.commit(text)
        return None if len(quirky.appends) == 2 else 204

    quirky.on_append = forgetful
    board.post("once")
    assert texts(quirky.url) == ["once"]
    assert findings(quirky.url) == {"replayed-frame": 1}
    assert verify(quirky.url, strict=True).ok


def test_an_acknowledged_frame_that_is_not_there_is_sent_again_under_a_new_key(quirky, connect):
    board = connect(quirky.url)
    board.init()

    def swallow_the_first(text, key):
        if len(quirky.appends) == 2:
            quirky.keys.add(key)
        return quirky.commit(text, key)

    quirky.on_append = swallow_the_first
    board.post("really")
    (first_text, first_key), (second_text, second_key) = quirky.appends[1:]
    assert first_text == second_text
    assert first_key != second_key
    assert texts(quirky.url) == ["really"]


@pytest.mark.slow
def test_a_board_that_swallows_everything_never_gives_a_receipt(quirky, connect):
    board = connect(quirky.url)
    board.init()
    quirky.on_append = lambda text, key: 204
    with pytest.raises(PossiblyCommitted, match="outbox"):
        connect(quirky.url, board.identity, timeout=4).post("lost?")

    del quirky.on_append
    assert len(board.flush().delivered) == 1
    assert texts(quirky.url) == ["lost?"]


def test_one_key_on_two_machines_both_work(board_url, connect, tmp_path):
    identity = Identity.generate("ada")
    machines = [connect(board_url, identity, home=tmp_path / name) for name in "ab"]
    machines[0].init()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda board: [board.post(str(n)) for n in range(10)], machines))
    assert len(texts(board_url)) == 20
    assert findings(board_url) == {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_client_shares_no_socket_database_or_claim(board_url, connect):
    board = connect(board_url)
    board.add_tasks(["contested", "parents"])
    parents_lease = board.claim("parents")

    def child(number):
        with pytest.raises(InvalidInput, match="process"):
            parents_lease.__enter__()
        for post in range(5):
            board.post(f"{number}.{post}")
        won = board.claim("contested") is not None
        board.close()
        return 10 + won

    children = []
    for number in range(4):
        if (pid := os.fork()) == 0:
            status = 1
            try:
                status = child(number)
            finally:
                os._exit(status)
        children.append(pid)
    for post in range(5):
        board.post(f"parent.{post}")

    statuses = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]
    assert sorted(statuses) == [10, 10, 10, 11]
    parents_lease.done()
    assert len(set(texts(board_url))) == len(board.read(kind="post")) == 25
    assert findings(board_url) == {}


TIDYING = {
    "faithful": lambda text: text,
    "escapes HTML": lambda text: html.escape(text, quote=False),
    "trims": str.strip,
    "wraps": lambda text: textwrap.fill(text, 60, break_long_words=False, break_on_hyphens=False),
    "applies NFC": lambda text: unicodedata.normalize("NFC", text),
}


@pytest.mark.parametrize("tidy", TIDYING.values(), ids=TIDYING)
def test_awkward_text_round_trips_through_a_board_that_tidies(quirky, connect, tidy):
    quirky.on_append = lambda text, key: quirky.commit(tidy(text), key)
    connect(quirky.url).post(AWKWARD * 100, data=DATA)
    [entry] = entries(quirky.url, "post")
    assert entry.body == {"thread": "general", "text": AWKWARD * 100, "data": DATA}
    assert entry.parts > 1
    assert findings(quirky.url) == {}


def test_a_board_that_curls_quotes_gets_base64_from_then_on(quirky, connect, caplog):
    quirky.on_append = lambda text, key: quirky.commit(text.replace('"', "\u201d"), key)
    first = connect(quirky.url)
    first.post(AWKWARD)
    assert "stays on the board as noise" in caplog.text
    first.close()
    connect(quirky.url, first.identity).post("second")

    assert texts(quirky.url) == [AWKWARD, "second"]
    assert findings(quirky.url) == {"bad-signature": 1}
    assert verify(quirky.url, allow_noise=True).ok


def test_a_client_told_to_use_base64_leaves_no_noise(quirky, connect):
    quirky.on_append = lambda text, key: quirky.commit(html.escape(text), key)
    connect(quirky.url, base64=True).post(AWKWARD)
    assert (texts(quirky.url), findings(quirky.url)) == ([AWKWARD], {})


def test_a_board_that_spoils_base64_too_is_given_up_on(quirky, connect):
    board = connect(quirky.url)
    board.init()
    quirky.on_append = lambda text, key: quirky.commit(text.replace(" ada ", " Ada "), key)
    with pytest.raises(Refused, match="even when"):
        board.post("x" * 50_000)
    assert len(quirky.appends) == 3


MEASURES = {
    "bytes": lambda text: len(text.encode()),
    "code points": len,
    "UTF-16 units": lambda text: len(text.encode("utf-16-le")) // 2,
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_every_append_fits_however_the_cap_is_counted(quirky, connect, measure):
    connect(quirky.url).post("a" + "🚀" * 4096)
    assert max(measure(text) for text, _ in quirky.appends) <= 5000
    assert texts(quirky.url) == ["a" + "🚀" * 4096]


def test_a_cap_too_small_for_a_frame_is_an_error_at_once(quirky, connect):
    with pytest.raises(InvalidInput, match="too small"):
        connect(quirky.url, cap=10)
    assert not quirky.reads


def test_a_smaller_cap_than_expected_is_learned(quirky, connect):
    quirky.on_append = lambda text, key: 413 if len(text) > 2000 else quirky.commit(text, key)
    connect(quirky.url).post("x" * 20_000)
    assert (texts(quirky.url), findings(quirky.url)) == (["x" * 20_000], {})


def test_a_board_with_no_room_for_a_frame_refuses_and_nothing_is_left_waiting(quirky, connect):
    board = connect(quirky.url)
    board.init()
    quirky.on_append = lambda text, key: 413
    with pytest.raises(Refused, match="too small for a frame"):
        board.post("x")
    assert board.flush().delivered == []


def trickle(start):
    def pieces():
        yield start
        for _ in range(240):
            time.sleep(0.5)
            yield b"x"

    return pieces


def gzip_without_end():
    yield b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    packer = zlib.compressobj(wbits=31)
    yield packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    for _ in range(100_000):
        yield block


@pytest.mark.parametrize(
    ("pieces", "timeout", "cause"),
    [
        (trickle(b"HTTP/1.1 200 OK\r\n\r\n"), 2, "in time"),
        (trickle(b"HTTP/1.1 200 OK\r\nX-Slow: "), 2, "in time"),
        (gzip_without_end, 100, "over the limit"),
    ],
    ids=["slow body", "slow headers", "gzip without end"],
)
def test_a_reply_without_end_is_exit_3(pieces, timeout, cause):
    with raw_server(pieces) as url:
        result = boardkit("verify", url, "--timeout", timeout, exits=3)
    assert re.fullmatch(f"boardkit: .*{cause}.*\n", result.stderr)


@pytest.mark.parametrize("exempt", ["fe11::/16", "[::1]", "[::1]:80,*.example,,::1"])
def test_no_proxy_with_ipv6_works(board_url, connect, monkeypatch, exempt):
    monkeypatch.setenv("NO_PROXY", exempt)
    monkeypatch.setenv("no_proxy", exempt)
    connect(board_url).post("through")
    assert texts(board_url) == ["through"]
