import errno
import fcntl
import json
import os
import resource
import time
from pathlib import Path

import pytest

from boardkit import Client, Identity, NotPermitted, PossiblyCommitted, StorageError
from boardkit.storage.outbox import DiskOutbox
from boardkit.testing.proxy import FaultProxy
from support.cli import boardkit, boardkit_json, start_boardkit
from support.verdicts import entries, findings, texts


def waiting(home):
    return sorted(home.glob("boards/*/outbox/*/*.json"))


@pytest.fixture
def stranded(quirky, connect):
    """The key of a client whose post ran out of time before the board took it."""
    board = connect(quirky.url)
    board.init()
    quirky.on_append, quirky.retry_after = lambda text, key: 503, 60
    with pytest.raises(PossiblyCommitted):
        connect(quirky.url, board.identity).post("stranded")
    del quirky.on_append
    return board.identity


def test_frames_are_on_disk_before_they_are_sent(quirky, connect, home):
    board = connect(quirky.url)
    board.init()
    saved = []

    def look(text, key):
        [folder] = home.glob("boards/*/outbox/*")
        [batch] = DiskOutbox(folder).contents()
        saved.append(text == batch.entries[0].frames[0].text + "\n")
        return quirky.commit(text, key)

    quirky.on_append = look
    board.post("hi")
    board.close()
    assert (saved, list(home.glob("boards/*/outbox/*/*"))) == ([True], [])


@pytest.mark.in_the_clear
def test_the_next_client_sends_the_same_bytes(quirky, stranded, home):
    with Client(quirky.url, stranded):
        assert texts(quirky.url) == ["stranded"]
    assert len(set(quirky.appends[1:])) == 1
    assert waiting(home) == []


def test_older_entries_go_first_and_other_keys_leave_them_alone(quirky, stranded, connect):
    connect(quirky.url, "bo").post("another key's")
    connect(quirky.url, stranded).post("later")
    assert texts(quirky.url) == ["another key's", "stranded", "later"]


@pytest.mark.in_the_clear
def test_discarding_sets_entries_aside_and_sends_nothing(quirky, stranded, connect):
    board = connect(quirky.url, stranded)
    [place] = board.flush(discard=True).set_aside
    board.post("later")
    assert "stranded" in Path(place).read_text()
    assert texts(quirky.url) == ["later"]


def test_after_an_accepted_rewrite_an_entry_does_not_vouch_for_the_lost_history(quirky, connect):
    board = connect(quirky.url)
    board.post("cut off")
    quirky.on_append, quirky.retry_after = lambda text, key: 503, 60
    with pytest.raises(PossiblyCommitted):
        connect(quirky.url, board.identity).post("stranded")
    del quirky.on_append
    quirky.data = quirky.lines[0]
    board.forget()
    board.flush()
    assert (texts(quirky.url), findings(quirky.url)) == (["stranded"], {})


def test_a_damaged_outbox_file_is_kept_and_blocks_nothing(quirky, stranded, connect, home, caplog):
    [path] = waiting(home)
    path.write_text(path.read_text()[:200])
    connect(quirky.url, stranded).post("later")
    assert "damaged" in caplog.text
    assert path.with_suffix(".set-aside").exists()


def test_a_newer_outbox_is_refused_untouched(quirky, stranded, connect, home):
    [path] = waiting(home)
    newer = json.dumps(json.loads(path.read_text()) | {"version": 4})
    path.write_text(newer)
    with pytest.raises(StorageError, match="Upgrade boardkit"):
        connect(quirky.url, stranded).post("later")
    assert path.read_text() == newer


@pytest.mark.slow
@pytest.mark.in_the_clear
def test_a_writer_killed_half_way_through_many_parts_is_finished_by_flush(board_url, connect):
    class KillTheWriter(FaultProxy):
        def should_drop(self, number):
            if number == 3:
                writer.kill()
            return number == 3

    connect(board_url).init()
    with KillTheWriter(board_url) as proxy:
        writer = start_boardkit("post", proxy.url, "x" * 40_000)
        writer.communicate()
        assert findings(board_url) == {"incomplete-entry": 1}
        assert "delivered 1" in boardkit("flush", proxy.url).stdout
    assert (texts(board_url), findings(board_url)) == (["x" * 40_000], {})


def test_an_entry_that_lost_its_scope_goes_again_after_a_new_grant(quirky, connect):
    olga, bo = connect(quirky.url, "olga"), connect(quirky.url, "bo")
    olga.add_task("t")
    # One slow round trip is no reason to trust an old read.
    quirky.on_append = lambda *append: time.sleep(0.4) or quirky.commit(*append)
    lease = bo.claim("t")
    del quirky.on_append
    olga.revoke(bo.identity)
    with pytest.raises(NotPermitted, match="has lost the scope `work`"):
        lease.done("it happened")
    assert len(bo.flush().refused) == 1

    olga.grant(bo.identity, ["work"])
    assert len(bo.flush().delivered) == 1
    assert olga.result("t") == "it happened"
    assert findings(quirky.url) == {}


def no_file_over(size):
    """A limit on file size fails a write just as a full disk does, and needs no privilege."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.slow
def test_a_full_disk_under_the_outbox_sends_nothing_and_passes(board_url, home):
    boardkit("post", board_url, "before")
    result = boardkit("post", board_url, "refused", exits=1, preexec_fn=no_file_over(0))
    assert result.stderr.count("\n") == 1
    assert "cannot save to the outbox" in result.stderr
    boardkit("post", board_url, "after")
    assert (texts(board_url), findings(board_url)) == (["before", "after"], {})
    assert not list(home.rglob("*.tmp"))


@pytest.mark.slow
def test_a_full_disk_does_not_hold_back_a_receipt(board_url, connect):
    board = connect(board_url, Identity.default())
    board.add_task("t")
    assert board.claim("t")
    boardkit("task", "done", board_url, "t", preexec_fn=no_file_over(0))
    assert len(entries(board_url, "done")) == 1


@pytest.mark.slow
def test_a_full_disk_under_a_file_board_leaves_no_torn_frame(board_file, connect):
    connect(board_file).post("x" * 20_000)
    before = Path(board_file).read_bytes()
    limit = no_file_over(len(before) + 100)
    assert "cannot write" in boardkit("post", board_file, "hi", exits=1, preexec_fn=limit).stderr
    assert Path(board_file).read_bytes() == before


def test_the_outbox_locks_only_what_nfs_would(stranded, quirky, connect, home, monkeypatch):
    def flock(descriptor, how, real=fcntl.flock):
        is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        if how & fcntl.LOCK_EX and is_read_only:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        real(descriptor, how)

    monkeypatch.setattr(fcntl, "flock", flock)
    connect(quirky.url, stranded).post("next")
    assert (texts(quirky.url), waiting(home)) == (["stranded", "next"], [])


@pytest.mark.slow
@pytest.mark.parametrize("act", [Client.flush, lambda board: board.add_task("next")])
def test_the_outbox_follows_a_board_to_its_new_address(stranded, quirky, connect, board_url, act):
    admin = connect(quirky.url, stranded, home=Path(os.environ["BOARDKIT_HOME"] + "-other"))
    admin.move(board_url)
    act(connect(board_url, stranded))
    assert texts(board_url) == ["stranded"]
    assert waiting(Path(os.environ["BOARDKIT_HOME"])) == []


@pytest.mark.slow
def test_doctor_and_discard_see_the_outbox_of_an_old_address(
    stranded, quirky, connect, board_url, home
):
    connect(quirky.url, stranded, home=home.with_name("other")).move(board_url)
    stranded.save(key := home.with_name("ada.key"))
    assert boardkit_json("doctor", board_url, "--key", key)["outbox"] == {"post": 1}
    assert len(connect(board_url, stranded).flush(discard=True).set_aside) == 1
