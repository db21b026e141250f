"""One write path: saved before any wait, shared by all that is waiting, and never an accusation."""

import fcntl
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from boardkit import HistoryRewritten, Identity, PossiblyCommitted, Refused, Worker
from boardkit.boards.file import FileBoard
from boardkit.format.writer import NotSigned
from boardkit.storage.journal import Journal
from boardkit.storage.notebook import DiskNotebook
from boardkit.storage.outbox import DiskOutbox
from boardkit.sync.adapter import Page
from boardkit.sync.read.taken import TakenText
from support.cli import BOARDKIT, boardkit, boardkit_json, eventually
from support.verdicts import entries, findings, texts


def saved_kinds(home):
    batches = (
        b for folder in home.glob("boards/*/outbox/*") for b in DiskOutbox(folder).contents()
    )
    return [each.draft.kind for batch in batches for each in batch.entries]


@pytest.mark.parametrize(
    "write", ["lease.done('ch_1')", "lease.fail('ch_1')", "board.post('ch_1')"]
)
def test_a_write_that_waits_for_a_locked_file_outlives_a_kill(board_file, home, write):
    program = f"""if True:
        import boardkit, fcntl
        from boardkit.boards.file import FileBoard
        board = boardkit.Client({board_file!r})
        board.add_task("pay")
        lease, backup = board.claim("pay"), open({board_file!r})
        append = FileBoard.append_and_read
        FileBoard.append_and_read = lambda *a: fcntl.flock(backup, fcntl.LOCK_EX) or append(*a)
        print(flush=True)
        {write}"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            eventually(lambda: saved_kinds(home))
        finally:
            writer.kill()
    assert "ch_1" not in Path(board_file).read_text()
    assert "delivered 1" in boardkit("flush", board_file).stdout
    assert (Path(board_file).read_text().count("ch_1"), findings(board_file)) == (1, {})
    assert list(home.glob("boards/*/outbox/*/*")) == []


def test_a_batch_is_flushed_to_the_disk_before_it_is_sent(quirky, connect, monkeypatch):
    board, order = connect(quirky.url), []
    board.init()
    monkeypatch.setattr(Journal, "sync", lambda _: order.append("flush"))
    quirky.on_append = lambda *given: order.append("append") or quirky.commit(*given)
    board.post("hi")
    assert order == ["flush", "append"]


def test_on_a_file_a_batch_is_flushed_before_it_waits_for_the_lock(
    board_file, connect, monkeypatch
):
    board, flushes = connect(board_file), []
    board.add_task("pay")
    lease = board.claim("pay")
    with open(board_file) as backup:
        fcntl.flock(backup, fcntl.LOCK_EX)
        monkeypatch.setattr(Journal, "sync", lambda _: flushes.append(backup.close()))
        lease.done()  # Only the flush frees the lock.
    board.post("no wait, so the file's own flush is enough")
    assert (len(flushes), board.task("pay").state) == (1, "done")


@pytest.mark.in_the_clear
def test_commits_that_wait_together_share_one_flush_and_one_append(
    quirky, connect, home, monkeypatch
):
    board, flushes = connect(quirky.url, cap=60_000), []
    board.init()

    def slow_disk(_):
        if not flushes:
            eventually(lambda: board._session.writing.saves.written == 20)
        flushes.append(1)

    monkeypatch.setattr(Journal, "sync", slow_disk)
    quirky.appends.clear()
    with ThreadPoolExecutor(20) as pool:
        receipts = list(pool.map(board.post, map(str, range(20))))
    # The first flush began before the others were saved.
    assert len(flushes) <= 2
    assert len(quirky.appends) <= 2
    assert len({each.index for each in receipts}) == 20
    assert (sorted(map(int, texts(quirky.url))), findings(quirky.url)) == ([*range(20)], {})
    assert saved_kinds(home) == []


@pytest.mark.in_the_clear
def test_text_that_a_board_refuses_takes_no_other_write_with_it(quirky, connect, monkeypatch):
    board = connect(quirky.url)
    board.init()
    monkeypatch.setattr(
        Journal, "sync", lambda _: eventually(lambda: board._session.writing.saves.written == 6)
    )
    quirky.on_append = lambda text, key: 400 if "forbidden" in text else quirky.commit(text, key)
    with ThreadPoolExecutor(6) as pool:
        *kept, refused = [pool.submit(board.post, text) for text in [*"abcde", "forbidden"]]
    assert any("forbidden" in text and text.count("\n") > 1 for text, _ in quirky.appends)
    assert (type(refused.exception()), [each.exception() for each in kept]) == (Refused, [None] * 5)
    assert sorted(texts(quirky.url)) == [*"abcde"]


def test_a_worker_sends_a_receipt_and_its_next_claim_together(quirky, connect):
    board = connect(quirky.url)
    board.add_tasks(map(str, range(20)))
    Worker(board, lambda _: None).run(until_idle=True)
    together = [text for text, _ in quirky.appends if "[bk1 done" in text and "[bk1 claim" in text]
    assert together
    assert all(text.startswith("[bk1 done") for text in together)


@pytest.mark.parametrize("place", ["board_file", "board_url"])
def test_a_claim_that_a_twin_has_ended_is_not_ended_again(request, place, connect, tmp_path):
    url = request.getfixturevalue(place)
    board = connect(url)
    twin = connect(url, board.identity, home=tmp_path / "another machine")
    board.add_tasks(map(str, range(12)))

    def handle(lease):
        board._session.writing.round_trip_seconds = 60  # As on a slow link: every read is recent.
        twin.done(lease.task, "by the twin", claim=lease.claim)

    Worker(board, handle, concurrency=2).run(until_idle=True)
    assert ({each.result for each in board.tasks()}, findings(url)) == ({"by the twin"}, {})


def test_our_server_answers_an_append_with_the_new_text(board_url, connect):
    board, other = connect(board_url), connect(board_url, "bo")
    board.init()
    offset = httpx.get(board_url).headers["stream-next-offset"]
    other.post("between")
    headers = {"content-type": "text/plain", "board-read-from": offset}
    reply = httpx.post(board_url, content="unsigned\n", headers=headers)
    assert (reply.text.count("\n"), reply.text.endswith("unsigned\n")) == (2, True)
    assert reply.headers["stream-next-offset"] == httpx.get(board_url).headers["stream-next-offset"]

    lost = httpx.post(
        board_url, content="kept\n", headers=headers | {"board-read-from": offset[:-8] + "0" * 8}
    )
    assert (lost.status_code, "board-read-from" in lost.headers) == (204, False)
    assert httpx.get(board_url).text.endswith("kept\n")


class Unreliable(Identity):
    refusals = 0

    def sign(self, data):
        if self.refusals:
            self.refusals -= 1
            raise NotSigned("ssh-agent did not sign")
        return super().sign(data)


def test_a_receipt_is_signed_again_until_its_key_signs(board_file, connect):
    board = connect(board_file, Unreliable.generate("ada"))
    board.init()
    assert board.once("pay", lambda: setattr(board.identity, "refusals", 3) or "ch_1") == "ch_1"
    assert (board.identity.refusals, findings(board_file)) == (0, {})


def test_a_receipt_that_cannot_be_signed_waits_in_the_outbox(board_file, connect, home):
    key = Unreliable.generate("ada")
    board = connect(board_file, key, timeout=0.2)
    board.add_task("pay")
    lease, key.refusals = board.claim("pay"), 10**9
    with pytest.raises(PossiblyCommitted, match="ssh-agent did not sign"):
        lease.done("ch_1")
    assert saved_kinds(home) == ["done"]
    key.refusals = 0
    assert len(connect(board_file, key).flush().delivered) == 1
    assert (board.result("pay"), findings(board_file)) == ("ch_1", {})


@pytest.mark.parametrize(
    ("ending", "kept"), [("done", "x-lost-done"), ("fail", "x-lost-fail"), ("release", None)]
)
def test_an_ending_whose_claim_a_restore_lost_accuses_nobody(
    board_file, connect, home, ending, kept
):
    board = connect(board_file)
    board.add_task("pay", safety="idempotent")
    shutil.copy(board_file, f"{board_file}.backup")
    lease = board.claim("pay")
    shutil.copy(f"{board_file}.backup", board_file)
    with pytest.raises(HistoryRewritten):
        getattr(lease, ending)(*["ch_1"] * bool(kept))
    board.close()

    later = connect(board_file, board.identity)
    later.forget()
    later.flush()
    assert (findings(board_file), saved_kinds(home)) == ({}, [])
    records = entries(board_file)[2:]
    assert [each.kind for each in records] == [kept] * bool(kept)
    assert all("ch_1" in each.body.values() for each in records)


def test_a_receipt_is_not_added_to_a_file_that_was_restored_since_it_was_read(
    board_file, connect, home, monkeypatch
):
    def restore_first(*given, append=FileBoard.append_and_read):
        Path(board_file).write_bytes(backup)
        return append(*given)

    (board := connect(board_file)).add_task("pay")
    backup, lease = Path(board_file).read_bytes(), board.claim("pay")
    monkeypatch.setattr(FileBoard, "append_and_read", restore_first)
    with pytest.raises(HistoryRewritten):
        lease.done("ch_1")
    assert (findings(board_file), saved_kinds(home)) == ({}, ["done"])


def test_a_receipt_is_not_sent_again_to_a_server_that_came_back_restored(quirky, connect, home):
    def go_down_and_be_restored(*_):
        del quirky.on_append
        quirky.data = backup

    (board := connect(quirky.url, timeout=0.5)).add_task("pay")
    backup, lease = quirky.data, board.claim("pay")
    quirky.on_append = go_down_and_be_restored
    with pytest.raises(PossiblyCommitted):
        lease.done("ch_1")
    assert (findings(quirky.url), saved_kinds(home)) == ({}, ["done"])


@pytest.fixture
def restored(board_file, connect):
    """A client, and its lease on a task whose claim the board has lost."""
    board = connect(board_file, Identity.default())
    board.add_task("pay")
    shutil.copy(board_file, f"{board_file}.backup")
    lease = board.claim("pay")
    shutil.copy(f"{board_file}.backup", board_file)
    return board, lease


@pytest.mark.parametrize("ended", ["before forget", "after forget", "by a shell"])
def test_a_run_that_a_restore_lost_is_on_record_once_and_is_not_repeated(
    restored, board_file, connect, tmp_path, ended
):
    board, lease = restored
    if ended == "before forget":
        with pytest.raises(HistoryRewritten):
            lease.done("ch_1")
    elif ended == "by a shell":
        board.close()
        boardkit("task", "done", board_file, "pay", exits=1)
        board = connect(board_file, Identity.default())
    board.forget()
    board.flush()
    if ended == "after forget":
        lease.done("ch_1")
    board.close()
    assert [each.kind for each in entries(board_file)] == ["open", "task", "x-lost-done"]

    other = connect(board_file, "bo", home=tmp_path / "another machine")
    Worker(other, lambda _: pytest.fail("it ran again")).run(until_idle=True)
    assert (other.standing("pay").status, findings(board_file)) == ("in doubt", {})


def test_a_start_that_was_forgotten_is_resolved_as_done_and_requeued_only_by_force(restored):
    board, _ = restored
    board.forget()
    with pytest.raises(Refused, match="before the board was restored"):
        board.resolve("pay", "requeue")
    board.resolve("pay", "done", result="ch_1")
    assert board.result("pay") == "ch_1"


@pytest.mark.parametrize("is_named", [False, True])
def test_a_shells_receipt_is_saved_while_the_file_is_locked(board_file, home, is_named):
    boardkit("task", "add", board_file, "pay")
    claim = boardkit_json("task", "claim", board_file, "pay")["claim"]
    command = [*BOARDKIT, "task", "done", board_file, "pay", *["--claim", claim] * is_named]
    with open(board_file) as backup:
        fcntl.flock(backup, fcntl.LOCK_EX)
        with subprocess.Popen(command) as shell:
            try:
                eventually(lambda: saved_kinds(home), 20)
            finally:
                shell.kill()
    assert "delivered 1" in boardkit("flush", board_file).stdout


def test_the_journal_uses_its_room_again(tmp_path):
    journal = Journal(tmp_path)
    lines = [journal.write(b"a" * 99), journal.write(b"b" * 99)]
    for number in range(500):
        journal.blank(lines.pop(0))
        lines.append(journal.write(b"%d" % number * 20))
    assert sorted(journal.path.read_bytes().split()) == [b"498" * 20, b"499" * 20]
    assert journal.path.stat().st_size < 400


def test_a_damaged_line_of_a_dead_journal_is_kept_and_spoils_no_other(quirky, connect, home):
    board = connect(quirky.url, timeout=0.2)
    board.init()
    quirky.on_append = lambda *_: 503
    with pytest.raises(PossiblyCommitted):
        board.post("stranded")
    board.close()
    del quirky.on_append
    [path] = home.glob("boards/*/outbox/*/*")
    whole = b"%s %s\n" % (path.name.encode(), path.read_bytes())
    path.rename(dead := path.with_suffix(".journal"))
    dead.write_bytes(whole[:200] + b"\n   \n" + b"../../x \xff\n" + whole.replace(b"0", b"1", 1))

    assert len(connect(quirky.url, board.identity).flush().delivered) == 1
    assert texts(quirky.url) == ["stranded"]
    assert [each.suffix for each in path.parent.iterdir() if each.suffix != ".journal"] == [
        ".set-aside"
    ] * 2


def test_tasks_that_start_together_share_a_flush_and_none_starts_before_it(
    board_file, connect, monkeypatch
):
    board, flushed, flushes, sync = connect(board_file), set(), [], DiskNotebook.sync
    board.add_tasks(map(str, range(20)))

    def slow_disk(notebook):
        noted = {start.task for start in notebook.starts()}
        time.sleep(0.1)
        flushes.append(sync(notebook))
        flushed.update(noted)

    monkeypatch.setattr(DiskNotebook, "sync", slow_disk)
    Worker(board, lambda lease: lease.task in flushed, concurrency=20).run(until_idle=True)
    assert [board.result(str(n)) for n in range(20)] == [True] * 20
    assert len(flushes) < 20


@pytest.mark.parametrize(
    ("chunks", "rest"),
    [
        ([b"two three four"], b" four"),
        ([b"tw", b"o thr", b"ee f", b"our"], b" four"),
        ([b"two three"], b""),
        ([b"two thr"], None),
        ([b"two THREE four"], None),
    ],
)
def test_an_overtaken_page_counts_only_if_it_has_all_that_was_taken(chunks, rest):
    taken = TakenText()
    taken.add(b"one ")
    asked_at = taken.copy()
    taken.add(b"two three")
    page = taken.rest_of(Page(chunks, "cursor"), asked_at)
    assert (page and b"".join(page.chunks)) == rest
