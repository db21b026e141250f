import asyncio
import base64
import os
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest

from boardkit import (
    AsyncClient,
    BoardMissing,
    BoardUnreachable,
    Client,
    HistoryRewritten,
    Identity,
    InvalidInput,
    Post,
    Refused,
    WrongBoard,
    verify,
)
from boardkit.storage.locks import locked
from support.verdicts import entries, findings, texts
from support.walls import Wall


@pytest.fixture(params=["board_url", "board_file"])
def address(request):
    return request.getfixturevalue(request.param)


@pytest.mark.slow
def test_a_megabyte_round_trips(address, connect):
    text = "".join(random.Random(1).choices("abc def\n é先🚀", k=1_000_000))
    connect(address).post(text)
    assert texts(address) == [text]
    assert findings(address) == {}


def test_replies_data_files_and_own_kinds(address, connect):
    ada, bo = connect(address), connect(address, "bo")
    plan = ada.post("plan", thread="work", id="plan")
    for reference in (plan, plan.id, plan.index, f"#{plan.index}", bo.read(kind="post")[0]):
        bo.post(reply_to=reference, data={"n": 1})
    ada.post(reply_to="plan", file=("a.bin", bytes(range(256))))
    ada.append("x-metrics", {"cpu": 0.5})

    *_, attachment = replies = bo.read(plan.index, thread="work")
    assert [each.body["reply_to"] for each in replies] == [{"key": plan.key, "id": plan.id}] * 6
    assert base64.b64decode(attachment.body["file"]["base64"]) == bytes(range(256))
    assert bo.read(last=1)[0].body == {"cpu": 0.5}
    assert findings(address) == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"text": "x" * (16 * 1024 * 1024)}, "over 16,777,216 bytes"),
        pytest.param({"text": "<" * 3_000_000}, "over 16,777,216 bytes", marks=pytest.mark.slow),
        ({"text": "\ud800"}, "lone surrogate"),
        ({"data": float("nan")}, "NaN"),
        ({"data": {1, 2}}, "not JSON"),
        ({"text": "x", "thread": "t" * 201}, "thread"),
        ({"text": "x", "thread": ""}, "thread"),
        ({"text": 7}, "text"),
        ({"text": "x", "id": ""}, "empty"),
    ],
)
def test_an_entry_past_the_limits_is_refused_before_anything_is_sent(
    quirky, connect, arguments, cause
):
    with pytest.raises(InvalidInput, match=cause):
        connect(quirky.url).post(**arguments)
    assert quirky.appends == []


def test_a_reply_that_would_be_an_orphan_is_refused(board_file, connect):
    board = connect(board_file)
    first = board.post("first")
    with pytest.raises(InvalidInput, match="no post"):
        board.post("re", reply_to="nothing")
    with pytest.raises(InvalidInput, match="thread 'general'"):
        board.post("re", reply_to=first, thread="other")
    with pytest.raises(InvalidInput, match="x-"):
        board.append("done", {"task": "t"})
    assert texts(board_file) == ["first"]


def test_ordinary_slips_do_what_was_meant_or_say_why_not(board_file, connect, tmp_path):
    board = connect(board_file)
    (tmp_path / "note.txt").write_bytes(b"hi")
    board.post(file=tmp_path / "note.txt")
    assert board.read(last=1)[0].body["file"] == {"name": "note.txt", "base64": "aGk="}
    assert len(board.post_many("abc")) == len(board.add_tasks("abc")) == 1
    for slip in (lambda: board.post(file=b"abc"), lambda: verify(board)):
        with pytest.raises(InvalidInput):
            slip()
    assert verify(board_file, board=board.url)
    assert not verify(tmp_path / "note.txt")


@pytest.mark.in_the_clear
def test_many_entries_go_in_few_appends(quirky, connect):
    board = connect(quirky.url)
    board.init()
    receipts = board.post_many([Post(str(n), id=str(n)) for n in range(100)] + [Post("0", id="0")])
    assert [each.index for each in receipts] == [*range(1, 101), 1]
    assert len(quirky.appends) - 1 <= 10


@pytest.mark.in_the_clear
def test_every_write_witnesses_what_came_before(address, connect):
    ada, bo = connect(address), connect(address, "bo")
    for board in (ada, bo, ada, bo):
        board.post("hi")
    assert [entry.seen for entry in entries(address)] == [0, 1, 2, 3, 4]


@pytest.mark.in_the_clear
def test_a_blind_write_reads_only_the_first_page_and_itself(quirky, connect):
    ada = connect(quirky.url)
    ada.post("first")
    connect(quirky.url, "bo").post_many(["filler"] * 50)
    size = len(quirky.data)
    quirky.reads.clear()

    assert ada.post("blind", blind=True).index is None
    assert [offset for offset, length in quirky.reads if length] == [0, size]
    assert ada.head.size == 2
    assert entries(quirky.url)[-1].seen == 2
    assert findings(quirky.url) == {}


@pytest.mark.in_the_clear
def test_a_blind_write_on_a_new_machine_takes_the_head_of_its_grant(board_url, connect, tmp_path):
    olga, bo = connect(board_url, "olga"), Identity.generate("bo")
    pinned = olga.init(members=True)
    olga.grant(bo, ["post"])
    receipt = connect(pinned, bo, home=tmp_path / "new").post("hi", blind=str(olga.head))
    assert receipt.index is None
    assert (texts(pinned), findings(pinned)) == (["hi"], {})


@pytest.mark.in_the_clear
def test_a_blind_write_gives_no_receipt_from_another_board(board_file, connect):
    board = connect(board_file)
    board.init()
    Path(board_file).write_text(Wall().text)
    with pytest.raises(HistoryRewritten):
        board.post("blind", blind=True)
    assert Path(board_file).read_text() == Wall().text


@pytest.mark.in_the_clear
def test_a_blind_write_that_does_not_show_falls_back_on_the_log(quirky, connect):
    board = connect(quirky.url)
    board.init()
    quirky.on_append = lambda text, key: quirky.commit(text.replace('"', "'"), key)
    assert board.post("blind", blind=True).index == 1
    assert texts(quirky.url) == ["blind"]


@pytest.mark.in_the_clear
def test_follow_gives_what_lands_after_an_index(address, connect):
    ada, bo = connect(address), connect(address, "bo")
    first = ada.post("first")
    with ThreadPoolExecutor() as pool:
        followed = pool.submit(lambda: list(islice(bo.follow(since=first.index), 3)))
        for text in "abc":
            ada.post(text)
        assert [entry.body["text"] for entry in followed.result(60)] == ["a", "b", "c"]
    assert bo.read(since=4, wait=0.1) == []


def test_changing_a_returned_entry_changes_nothing_else(board_file, connect):
    board = connect(board_file)
    board.post(data={"n": 1})
    board.read(last=1)[0].body["data"]["n"] = 2
    assert board.read(last=1)[0].body["data"] == {"n": 1}


@pytest.mark.in_the_clear
def test_threads_share_a_client(address, connect):
    board = connect(address)
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(board.post, map(str, range(40))))
    assert sorted(each.index for each in receipts) == list(range(1, 41))
    assert verify(address, strict=True).ok


def test_a_taken_name_is_told_apart_and_causes_no_clash(board_file, connect):
    first, second = connect(board_file, "ada"), connect(board_file, "Ada")
    first.post("one")
    second.post("two")
    assert entries(board_file)[-1].name == f"Ada-{second.identity.key[:8]}"
    assert findings(board_file) == {}


@pytest.mark.in_the_clear
def test_racing_openers_all_adopt_the_first(address, connect, tmp_path):
    boards = [connect(address, f"agent-{n}", home=tmp_path / str(n)) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(lambda board: board.post("hi"), boards))
    assert {each.board for each in receipts} == {verify(address).board}
    assert set(findings(address)) <= {"extra-open"}


def test_opening_by_a_post_is_announced(board_file, connect, caplog):
    connect(board_file).post("hi")
    assert "as a public board" in caplog.text


def test_a_pinned_address_is_never_opened(address, connect):
    with pytest.raises(BoardMissing):
        connect(f"{address}#board={'1' * 32}").post("hi")
    with pytest.raises(BoardMissing):
        verify(address)


def test_another_board_than_the_pinned_one_is_not_written_to(board_file, connect):
    connect(board_file).init()
    with pytest.raises(WrongBoard, match="not the pinned"):
        connect(f"{board_file}#board={'1' * 32}").post("hi")
    assert texts(board_file) == []


def test_an_address_that_has_held_a_board_is_opened_again_only_by_init(board_file, connect):
    first = connect(board_file).init()
    Path(board_file).unlink()
    with pytest.raises(BoardMissing, match="held board"):
        connect(board_file).add_task("send-email")
    assert not Path(board_file).exists()
    assert connect(board_file).init() != first


@pytest.mark.in_the_clear
def test_init_can_be_repeated_but_does_not_pass_off_another_board(board_file, connect):
    olga = connect(board_file, "olga")
    assert olga.init(members=True) == olga.init(members=True)
    with pytest.raises(Refused, match="already open"):
        olga.init()
    with pytest.raises(Refused, match="already open"):
        connect(board_file, "eve").init(members=True)


def test_the_async_client_does_the_same(address):
    async def main():
        async with AsyncClient(address, Identity.generate("ada")) as board:
            first = await board.post("x" * 20_000, id="long")
            await asyncio.gather(*(board.post(str(n), reply_to=first) for n in range(10)))
            assert await board.post("x" * 20_000, id="long") == first
            following = board.follow(since=board.head.size - 1)
            landed, _ = await asyncio.gather(anext(following), board.add_task("t"))
            assert landed.kind == "task"
            async with await board.claim("t") as lease:
                await lease.done(7)
            return await board.result("t")

    assert asyncio.run(main()) == 7
    assert (len(texts(address)), findings(address)) == (11, {})


@pytest.mark.in_the_clear
def test_a_locked_file_is_waited_for_only_until_the_timeout(board_file, connect):
    connect(board_file).init()
    with open(board_file) as file, locked(file.fileno(), 60):
        with pytest.raises(BoardUnreachable, match="locked"):
            connect(board_file, timeout=0.5).read()
        inherited = os.dup(file.fileno())
    assert connect(board_file).post("hi").index == 1
    os.close(inherited)


def test_a_closed_client_says_so(board_file):
    with Client(board_file, Identity.generate()) as board:
        board.post("hi")
    with pytest.raises(InvalidInput, match="closed"):
        board.post("again")
