import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from boardkit import NoSuchTask, WrongBoard, verify
from boardkit.format import signatures
from support.programs import ROOT
from support.verdicts import findings


@pytest.fixture
def checks(monkeypatch):
    """Counts the signatures that are checked."""
    counted = []
    real = signatures.run_checks

    def counting(packed):
        counted.extend([1] * (len(packed) // signatures.CHECK_BYTES))
        return real(packed)

    monkeypatch.setattr(signatures, "run_checks", counting)
    return counted


def test_a_new_client_reads_and_checks_only_what_is_new(quirky, connect, checks, tmp_path):
    writer = connect(quirky.url, home=tmp_path / "writer")
    writer.post_many(["old"] * 30)
    first = connect(quirky.url, "bo")
    first.read()
    first.close()
    size = len(quirky.data)
    writer.post("new")
    quirky.reads.clear()
    checks.clear()

    assert len(connect(quirky.url, "bo").read()) == 32
    assert (quirky.reads, len(checks)) == ([(size, len(quirky.data) - size)], 1)


def test_an_audit_checks_everything_and_stores_nothing(board_file, connect, checks, home, tmp_path):
    connect(board_file, home=tmp_path / "writer").post_many(["old"] * 30)
    checks.clear()
    verify(board_file)
    assert len(checks) == 31
    assert not home.exists()


@pytest.mark.parametrize("name", ["random-0", "random-1", "random-4", "interleaved-parts"])
def test_clients_that_come_and_go_on_one_cache_agree_with_an_audit(name, board_file, connect):
    """Each joins at some point, saves at another, and may be far behind the others when it does."""
    data = (ROOT / "fixtures" / "conformance" / f"{name}.txt").read_bytes()
    chance, clients, size = random.Random(name), [], 0
    while size < len(data):
        size += chance.randint(1, 6000)
        with open(board_file, "ab") as file:
            file.write(data[file.tell() : size])
        clients.append(connect(board_file))
        for client in chance.sample(clients, min(2, len(clients))):
            try:
                client.tasks("queued")
            except WrongBoard:
                assert findings(board_file).get("no-board")
        while len(clients) > 3:
            clients.pop(chance.randrange(len(clients))).close()

    accepted = []
    report = verify(board_file, on_entry=accepted.append)
    names = {each.key: each.name for each in report.authors}
    for client in [*clients, connect(board_file)]:
        assert client.read() == [replace(each, name=names[each.key]) for each in accepted]
        assert client.head == report.head
        assert client.members() == report.members
        assert [replace(t, input=None, result=None) for t in client.tasks()] == report.tasks
        assert {t.label for t in client.tasks("queued")} == {
            t.label for t in report.tasks if t.state == "queued"
        }


def overwrite(path):
    path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def edit_a_value(path):
    path.write_bytes(path.read_bytes().replace(b"running", b"queued\0"))


@pytest.mark.parametrize("harm", [Path.unlink, overwrite, edit_a_value])
def test_a_damaged_cache_costs_only_time(board_file, connect, home, harm):
    first = connect(board_file)
    first.add_task("t")
    assert first.claim("t")
    first.close()
    [database] = home.glob("cache/*/*/state.db")
    harm(database)
    assert connect(board_file, "bo").claim("t") is None
    assert findings(board_file) == {}


def test_no_zeroed_page_of_the_cache_shows(board_file, connect, home, tmp_path):
    first = connect(board_file)
    first.post_many([f"post {number}" for number in range(25)])
    for label in "abc":
        first.add_task(label)
    first.claim("a").done("paid")
    entries = first.read()
    first.close()
    shutil.copytree(home, tmp_path / "sound")
    text, size = Path(board_file).read_bytes(), next(home.glob("cache/*/*/state.db")).stat().st_size
    steps = [
        lambda board: board.read()[: len(entries)] == entries,
        lambda board: board.result("a") == "paid" and board.claim("a") is None,
        lambda board: board.claim_next().done(),
        lambda board: board.post("new", reply_to=entries[3].id),
        lambda board: len(board.tasks()) == 3 and board.members(),
    ]
    for page in range(size // 4096):
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "sound", home)
        Path(board_file).write_bytes(text)
        with next(home.glob("cache/*/*/state.db")).open("r+b") as database:
            database.seek(page * 4096)
            database.write(bytes(4096))
        board, at = connect(board_file, first.identity), page % len(steps)
        assert all(step(board) for step in steps[at:] + steps[:at])
        board.close()
        accepted = []
        assert verify(board_file, on_entry=accepted.append).findings == []
        later = connect(board_file)
        assert later.read() == accepted
        assert len(accepted) == len(entries) + 3
        later.close()


def test_the_cache_can_be_deleted_under_a_live_client(board_file, connect, home):
    first = connect(board_file)
    first.post_many(["old"] * 5)
    first.close()
    live = connect(board_file, first.identity)
    live.post("one")
    shutil.rmtree(home / "cache")
    connect(board_file, "bo").post("two")
    live.post("three")
    assert len(live.read()) == len(connect(board_file).read()) == 9


def test_a_receipt_is_not_lost_with_the_cache(board_file, connect, home):
    board = connect(board_file)
    board.add_task("email")
    with board.claim("email") as lease:
        board._driver.run(board._session.save())
        shutil.rmtree(home / "cache")
        board._session.cache.close()  # As a fork does.
        lease.check()
    assert verify(board_file).tasks[0].state == "done"


def test_a_label_that_is_no_text_is_not_taken_for_damage(board_file, connect, home):
    board = connect(board_file)
    board.add_task("é")
    board.close()
    with pytest.raises(NoSuchTask):
        connect(board_file).task("\udc80")
    assert [task.label for task in connect(board_file).tasks("queued")] == ["é"]
    assert list(home.glob("cache/*/*/state.db"))
