import asyncio
import shutil
from pathlib import Path

import pytest

from boardkit import (
    AsyncClient,
    BoardUnreachable,
    HistoryRewritten,
    Identity,
    InvalidInput,
    NotPermitted,
    PossiblyCommitted,
    Refused,
    verify,
)
from support.cli import boardkit, boardkit_json
from support.quirky import QuirkyBoard
from support.server import Server
from support.stand_ins import BboardStandIn, served
from support.walls import Wall, seed_of


def texts(board):
    return [entry.body["text"] for entry in board.read(kind="post")]


def test_a_lease_and_a_slow_writer_follow_two_moves(board_file, board_url, tmp_path, connect):
    ada, bo = connect(board_file), connect(board_file, "bo")
    ada.add_task("t")
    with bo.claim("t") as lease:
        ada.move(tmp_path / "second.txt")
        receipt = ada.move(board_url)
        lease.checkpoint(1)
        lease.done("sent")
    assert ada.move(board_url) == receipt
    assert ada.result("t") == "sent"

    boardkit("snapshot", board_file, "--output", tmp_path / "copy.txt")
    sources = (board_file, tmp_path / "second.txt", tmp_path / "copy.txt")
    reports = [verify(each, strict=True) for each in sources]
    assert [(report.ok, report.head) for report in reports] == [(True, ada.head)] * 3
    assert ["copy's word" in str(report.unproven) for report in reports] == [False, False, True]


@pytest.mark.in_the_clear
def test_either_address_opens_the_board(board_url, connect):
    ada = connect(board_url)
    ada.post("before")
    ada.move(f"{board_url}-new")
    connect(f"{board_url}-new", "bo").post("after", blind=True)
    assert [entry.body["text"] for entry in ada.read(kind="post")] == ["before", "after"]
    assert verify(f"{board_url}-new").head == verify(board_url).head == ada.head


@pytest.mark.in_the_clear
def test_a_blind_post_is_not_lost_behind_a_move(board_url, connect):
    ada, bo = connect(board_url), connect(board_url, "bo")
    ada.post("one")
    bo.post("two")
    ada.move(f"{board_url}-new")
    bo.post("three", blind=True)
    assert [entry.body["text"] for entry in ada.read(kind="post")] == ["one", "two", "three"]


def test_a_place_that_is_in_use_is_refused_and_the_old_one_untouched(board_file, tmp_path, connect):
    ada = connect(board_file)
    ada.post("one")
    connect(tmp_path / "other.txt").post("two")
    (tmp_path / "notes.txt").write_text("milk\n")
    before = Path(board_file).read_bytes()
    for name, why in (
        ("other.txt", "another board"),
        ("notes.txt", "not empty"),
        ("no/x", "write"),
    ):
        with pytest.raises(Refused, match=why):
            ada.move(tmp_path / name)
    assert Path(board_file).read_bytes() == before


@pytest.mark.in_the_clear
def test_a_move_that_cannot_be_right_writes_nothing(board_url, quirky, tmp_path, connect):
    ada = connect(board_url)
    ada.post("one")
    for new, error, why in (
        (tmp_path / "new.txt", InvalidInput, "path"),
        (board_url, InvalidInput, "already"),
        (f"{quirky.url}#board={'a' * 32}", InvalidInput, "another board"),
        (f"{quirky.url}?token=secret", InvalidInput, "query"),
        (f"{quirky.url}#kind=forum.toml", InvalidInput, "description"),
    ):
        with pytest.raises(error, match=why):
            connect(board_url, ada.identity, home=tmp_path / why).move(new)
    with pytest.raises(NotPermitted, match="admin"):
        connect(board_url, "bo").move(quirky.url)
    assert (verify(board_url).head.size, quirky.exists) == (2, False)


def test_a_marker_holds_no_secret_of_the_old_address(board_url, quirky, connect):
    ada = connect(board_url.replace("//", "//ada:secret@") + "?token=secret")
    ada.post("one")
    ada.move(quirky.url)
    assert b"secret" not in quirky.data
    assert texts(connect(quirky.url, "bo")) == ["one"]


def test_a_restored_place_is_not_joined_again_to_what_followed_it(board_file, tmp_path, machine):
    ada = machine(board_file, "ada")
    ada.post("one")
    backup = Path(board_file).read_bytes()
    ada.move(tmp_path / "new.txt")
    ada.post("two")
    Path(board_file).write_bytes(backup)
    with pytest.raises(Refused, match="has gone on there before"):
        machine(board_file, ada.identity).move(tmp_path / "new.txt")
    assert Path(board_file).read_bytes() == backup
    with pytest.raises(BoardUnreachable, match=r"has not moved there.*from a backup"):
        verify(tmp_path / "new.txt")
    with pytest.raises(HistoryRewritten):
        ada.move(tmp_path / "new.txt")


def test_nor_if_only_a_member_whose_grant_was_lost_wrote_there(board_file, tmp_path, machine):
    ada, bo = machine(board_file, "ada"), machine(board_file, "bo")
    ada.init(members=True)
    backup = Path(board_file).read_bytes()
    ada.grant(bo.identity, ["post"])
    ada.move(tmp_path / "new.txt")
    bo.post("two")
    Path(board_file).write_bytes(backup)
    with pytest.raises(Refused, match="has gone on there before"):
        machine(board_file, ada.identity).move(tmp_path / "new.txt")


def test_a_false_head_right_behind_the_marker_stops_no_move(board_file, quirky, connect):
    wall = Wall()
    Path(board_file).write_text(wall.text)
    lie = wall.sign("bo", "post", {"thread": "t"}, seen=f"99:{'0' * 64}").line
    quirky.on_append = lambda text, key: quirky.commit(f"{text}{lie}\n", key)
    connect(board_file, Identity(seed_of("olga"), "olga")).move(quirky.url)
    assert len(verify(board_file).moves) == 1


def test_a_move_that_was_cut_off_is_not_sent_later_to_an_emptied_place(quirky, connect):
    ada = connect(quirky.url, timeout=0.5)
    ada.post("one")
    with QuirkyBoard() as new:
        quirky.on_append = lambda *_: 503
        with pytest.raises(PossiblyCommitted):
            ada.move(new.url)
        del quirky.on_append
        new.data, new.keys = b"", set()
        ada.post("two")
        assert verify(quirky.url).moves == []
        ada.move(new.url)
        assert texts(connect(new.url, "bo")) == ["one", "two"]


def test_a_front_door_gives_one_new_place_however_often_it_is_asked(board_url, connect, caplog):
    service = BboardStandIn(limited=False)
    with served(service) as door:
        ada = connect(board_url)
        ada.post("one")
        assert ada.move(f"{door}#kind=bboard") == ada.move(f"{door}#kind=bboard")
        assert "nothing was moved" in caplog.text
        ada.post("two")
        [key] = service.histories
        assert texts(connect(f"{door}/{key}#kind=bboard", "bo")) == ["one", "two"]
        for command in ("verify", "doctor", "status"):
            assert key not in boardkit(command, board_url, "--format", "json").stdout


def test_an_async_client_moves_a_board_and_its_waiter_follows(board_url):
    async def story():
        async with AsyncClient(board_url) as ada, AsyncClient(board_url) as waiter:
            await ada.init(guards=[f"{board_url}-guard"])
            await ada.add_task("t")
            waiting = asyncio.create_task(waiter.result("t", timeout=30))
            await ada.move(f"{board_url}-new")
            async with await ada.claim("t") as lease:
                await lease.done(7)
            return await waiting

    assert asyncio.run(story()) == 7


def test_a_writer_gets_past_an_old_place_that_takes_no_more(quirky, board_url, machine):
    ada, bo = machine(quirky.url, "ada"), machine(quirky.url, "bo")
    ada.add_task("t")
    with bo.claim("t") as lease:
        ada.move(board_url)
        quirky.on_append = lambda *_: 403
        lease.checkpoint(1)
    assert ada.task("t").state == "done"


def test_when_the_old_place_is_gone_no_board_is_opened_there(quirky, board_url, machine):
    ada = machine(quirky.url, "ada")
    ada.post("one")
    ada.move(board_url)
    quirky.exists, quirky.data = False, b""
    ada.post("two")
    for attempt in (lambda bo: bo.post("three"), lambda bo: bo.init(), lambda bo: bo.read()):
        with pytest.raises(BoardUnreachable):
            attempt(machine(board_url, "bo"))
    assert not quirky.exists
    assert "archive" in boardkit("verify", board_url, exits=3).stderr
    assert texts(ada) == ["one", "two"]


@pytest.mark.slow
@pytest.mark.in_the_clear
def test_a_blind_post_from_a_new_machine_sees_a_move_past_the_first_page(board_url, machine):
    ada = machine(board_url, "ada")
    url = ada.init()
    ada.post("x" * 1_200_000)
    head = str(ada.head)
    ada.move(f"{board_url}-new")
    machine(url, "bo").post("two", blind=head)
    assert texts(ada)[1:] == ["two"]


@pytest.mark.in_the_clear
@pytest.mark.parametrize("space", ["  ", "\xa0", "\r\n"])
def test_a_blind_post_sees_a_move_whose_white_space_was_changed(tmp_path, machine, space):
    ada = machine(str(old := tmp_path / "old.txt"), "ada")
    url, head = ada.init(), str(ada.head)
    ada.move(str(tmp_path / "new.txt"))
    old.write_bytes(old.read_bytes().replace(b"[bk1 move ", f"[bk1{space}move{space}".encode()))
    machine(url, "bo").post("two", blind=head)
    assert texts(machine(url, "cy")) == ["two"]


def test_a_stranger_changes_nothing_by_pasting_the_marker(board_url, quirky, machine):
    with QuirkyBoard() as new:
        ada = machine(quirky.url, "ada")
        ada.init(members=True)
        ada.move(new.url)
        ada.post("one")
        head, [marker, _] = ada.head, new.lines
        quirky.commit((marker + b"[bk1 junk\n").decode())
        reports = [verify(each, strict=True) for each in (quirky.url, new.url)]
        assert [(each.ok, each.head) for each in reports] == [(True, head)] * 2
        assert machine(quirky.url, "bo").status().head == head


@pytest.mark.in_the_clear
def test_the_cache_is_rebuilt_and_a_rewrite_is_forgotten_across_a_move(
    board_file, tmp_path, home, connect
):
    new, key = tmp_path / "new.txt", Identity.generate("ada")
    with connect(board_file, key) as ada:
        ada.post("one")
        ada.move(new)
        backup = new.read_bytes()
        ada.add_task("t")
    shutil.rmtree(home / "cache")
    with connect(board_file, key) as ada:
        assert ada.task("t").state == "queued"
    new.write_bytes(backup)
    ada = connect(board_file, key)
    with pytest.raises(HistoryRewritten):
        ada.read()
    assert ada.forget().tasks == {"t": "queued"}
    ada.post("two")
    assert (texts(ada), "two" in new.read_text()) == (["one", "two"], True)


@pytest.mark.slow
@pytest.mark.in_the_clear
def test_doctor_and_status_warn_while_there_is_room_to_move(tmp_path, board_url, connect):
    with Server(tmp_path / "small.db", "--max-board-bytes", 20_000) as small:
        ada = connect(f"{small.url}/b/wall")
        ada.post("x" * 10_000)
        assert "% full" not in boardkit("status", ada.url).stdout
        ada.post("x" * 4_000)
        for command in ("doctor", "status"):
            assert "% full" in boardkit(command, ada.url).stdout
        boardkit("move", ada.url, board_url, "--key", saved(ada.identity, tmp_path))
        for command in ("doctor", "status"):
            assert "% full" not in boardkit(command, ada.url).stdout
            assert boardkit_json(command, ada.url)["places"] == [f"{small.url}/b/wall", board_url]


def saved(identity, folder):
    identity.save(folder / "key")
    return folder / "key"
