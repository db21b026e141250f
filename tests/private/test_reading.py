"""Who can read what, and what they are told when they cannot."""

import asyncio
import json
from hashlib import sha256
from pathlib import Path
from random import Random

import pytest

from boardkit import (
    AsyncClient,
    Client,
    IdConflict,
    Identity,
    InvalidInput,
    NotPermitted,
    Policy,
    PossiblyCommitted,
    Requirement,
    Unreadable,
    Worker,
    verify,
)
from boardkit.client.base import connection_of
from boardkit.format.payloads import private_names
from boardkit.work.worker.schedules import Schedule
from support.cli import boardkit, boardkit_json
from support.programs import ROOT
from support.verdicts import entries, findings
from support.walls import PrivateWall, Wall, key_of, seed_of

CONFORMANCE = ROOT / "fixtures" / "conformance"
OPENED = json.loads((CONFORMANCE / "opened.json").read_bytes())["private_fields_by_index"]


@pytest.mark.parametrize(("name", "reader"), [(n, key) for n in OPENED for key in OPENED[n]])
def test_each_test_key_opens_just_what_the_conformance_data_says(connect, name, reader):
    identity = Identity(sha256(f"bk1 test key {reader}".encode()).digest())
    was_sealed = {each.index for each in entries(CONFORMANCE / f"{name}.txt") if each.sealed}
    opened = {
        str(each.index): {field: each.body[field] for field in private_names(each.kind, each.body)}
        for each in connect(CONFORMANCE / f"{name}.txt", identity).read()
        if each.index in was_sealed and not each.sealed
    }
    assert opened == OPENED[name][reader]


def test_a_stranger_gets_the_word_sealed_or_an_error_and_never_null(olga, tmp_path):
    olga.post("hello")
    olga.once("pay", lambda: "ch_1", input=7)
    olga.add_task("resize", safety="checkpointed")
    olga.claim("resize").release(checkpoint=3)
    with Client(olga.url, home=tmp_path / "nobody") as stranger:
        task = stranger.task("pay")
        assert (task.state, task.input, task.result) == ("done", "sealed", "sealed")
        assert stranger.task("resize").checkpoint == "sealed"
        [post] = stranger.read(kind="post")
        assert (post.body["sealed"], post.sealed) == ("sealed", "no key was given")
        with pytest.raises(Unreadable, match="no key was given"):
            stranger.result("pay")
    assert not (tmp_path / "nobody" / "default.key").exists()
    assert [each.checkpoint for each in verify(olga.url).tasks] == [None, "sealed"]
    assert [each.checkpoint for each in verify(olga.url, key=olga.identity).tasks] == [None, 3]


@pytest.mark.parametrize("words", [("read",), ("task", "show", "pay"), ("approve", "pay")])
def test_no_command_that_reads_makes_a_key(olga, tmp_path, monkeypatch, words):
    olga.post("hello")
    olga.add_task("pay", input=7, approvers=[olga.identity])
    monkeypatch.setenv("BOARDKIT_HOME", str(tmp_path / "nobody"))
    at = 1 + (words[0] == "task")
    said = boardkit(*words[:at], olga.url, *words[at:], exits=int(words[0] == "approve"))
    assert "no key was given" in said.stderr
    assert not (tmp_path / "nobody" / "default.key").exists()


def test_a_reader_reads_the_past_and_a_revoked_key_nothing_new(olga, member):
    olga.post("before")
    ada = member(olga, "ada", "read")
    with pytest.raises(NotPermitted):
        ada.post("hi")
    olga.post("during")
    olga.revoke("ada")
    olga.post("after")
    assert [each.payload.text for each in ada.read(kind="post")] == ["before", "during", "sealed"]
    assert "has no scope" in ada.read(kind="post")[-1].sealed
    late = member(olga, "bo", "post")
    assert [each.body["text"] for each in late.read(kind="post")] == ["before", "during", "after"]
    assert findings(olga.url) == {}


def test_a_new_key_in_a_rotation_reads_everything(olga, member, connect):
    ada = member(olga, "ada", "post", "admin")
    ada.post("before")
    new = connect(olga.url, "new")
    ada.grant(new.identity, replaces=ada.identity)
    new.post("after")
    assert [each.payload.text for each in new.read(kind="post")] == ["before", "after"]
    assert [each.payload.text for each in ada.read(kind="post")] == ["before", "sealed"]


def test_a_receipt_that_was_signed_from_a_stale_cache_is_sealed_anew(olga, member, connect):
    spy, bo = member(olga, "spy", "read"), member(olga, "bo", "work")
    olga.add_task("pay")
    lease = bo.claim("pay")
    olga.revoke("spy")
    lease.done("ch_1")
    assert (olga.result("pay"), spy.task("pay").result) == ("ch_1", "sealed")


def test_a_secret_whose_maker_saw_another_log_retires_itself(tmp_path):
    wall, body = PrivateWall(), {"secret": "1" * 64, "for": {}}
    Wall.add(wall, "olga", "secret", body, seen=f"2:{'0' * 64}")
    sealed = {"secret": body["secret"], "box": ""}
    Wall.add(wall, "olga", "post", {"thread": "t", "sealed": sealed}, seen=2)
    Wall.add(wall, "olga", "post", {"thread": "t", "sealed": sealed})
    (path := tmp_path / "wall.txt").write_bytes(wall.data)
    assert [each.line for each in verify(path).findings if each.code == "retired-secret"] == [5]


def spoil(how, wall, sealed):
    box = sealed["box"]
    return {
        "cut": sealed | {"box": box[:-8]},
        "changed": sealed | {"box": box[:40] + "AB"[box[40] == "A"] + box[41:]},
        "copied": wall.seal("olga", "task", wall.new_id(), '{"input":1}'),
        "unknown": sealed | {"secret": "0" * 64},
        "empty": sealed | {"box": ""},
        "a number": 5,
        "no base64": sealed | {"box": "é"},
        "no store": {"secret": sealed["secret"], "blob": "0" * 64, "bytes": 104},
    }[how]


@pytest.mark.parametrize(
    ("how", "why"),
    [
        *(
            (how, "cut, changed, or made for another")
            for how in ("cut", "changed", "copied", "empty")
        ),
        *((how, "no entry of this board has made") for how in ("unknown", "a number")),
        ("no base64", "neither a box nor a blob"),
        ("no store", "has no store"),
    ],
)
def test_a_box_that_does_not_open_is_never_run_and_stops_no_other_work(
    board_file, connect, work, how, why
):
    wall = PrivateWall()
    wall.new_secret("olga")
    id = wall.new_id()
    sealed = spoil(how, wall, wall.seal("olga", "task", id, '{"input":1}'))
    wall.add("olga", "task", {"task": "bad", "sealed": sealed, "priority": 9}, id=id)
    wall.task("olga", "good", input=2)
    Path(board_file).write_bytes(wall.data)
    board, given = connect(board_file, Identity(seed_of("olga"))), []
    with pytest.raises(Unreadable, match=why):
        board.claim("bad")
    work(board, lambda lease: given.append(lease.input))
    assert (given, board.task("bad").attempt, board.claim_next()) == ([2], 0, None)
    assert board.task("bad").input == "sealed"


@pytest.mark.parametrize("text", ["[1]", '{"a":1,"a":2}', '{"text":5}', '{"file":{}}', "e30="])
def test_a_box_holds_an_object_under_the_rules_of_a_body(board_file, connect, text):
    wall = PrivateWall()
    wall.new_secret()
    sealed = wall.seal("olga", "post", id := wall.new_id(), text)
    wall.add("olga", "post", {"thread": "t", "sealed": sealed}, id=id)
    Path(board_file).write_bytes(wall.data)
    [post] = connect(board_file, Identity(seed_of("audrey"))).read(kind="post")
    assert post.sealed.startswith("what its box holds")


def test_a_box_gives_only_its_kinds_private_fields_and_only_the_named_secret_opens_it(
    board_file, connect
):
    wall = PrivateWall()
    wrong = wall.new_secret("olga")
    wall.new_secret()
    boxes = json.loads(wrong.line[wrong.line.index("{") : wrong.line.index(" |bk1")])["for"]
    sealed = wall.seal("olga", "task", id := wall.new_id(), '{"input":1,"task":"other","for":"x"}')
    wall.add(
        "olga",
        "secret",
        {"secret": sealed["secret"], "for": {key_of("olga"): boxes[key_of("olga")]}},
    )
    Wall.add(wall, "olga", "task", {"task": "t", "input": 0, "sealed": sealed}, id=id)
    Path(board_file).write_bytes(wall.data)
    audrey, olga = (connect(board_file, Identity(seed_of(each))) for each in ("audrey", "olga"))
    assert audrey.read(kind="task")[0].body == {"task": "t", "input": 1}
    assert olga.task("t").input == "sealed"


def test_progress_that_does_not_open_is_not_resumed_from(board_file, connect):
    wall = PrivateWall()
    wall.task("olga", "t", safety="checkpointed", input=1)
    wall.new_secret("olga")
    wall.release("olga", "t", wall.claim("olga", "t"), sealed={"secret": "0" * 64, "box": ""})
    wall.grant("olga", "audrey", "work")
    Path(board_file).write_bytes(wall.data)
    with pytest.raises(Unreadable, match="the saved progress of 't'"):
        connect(board_file, Identity(seed_of("audrey"))).claim("t")


def test_a_handler_cannot_take_an_unreadable_step_for_one_that_failed(keeper, member, store):
    keeper.add_task("order", safety="idempotent")
    lease = keeper.claim("order")
    with lease:
        lease.step("charge", lambda: "ch_1")
        lease.release()
    for blob in store.glob("?" * 64):
        blob.unlink()
    bo, refunds = member(keeper, "bo", "task", "work"), []

    def handle(lease):
        try:
            return lease.step("charge", lambda: "ch_2")
        except Exception:
            return lease.step("refund", lambda: refunds.append(1))

    Worker(bo, handle, backoff=0).run(until_idle=True)
    assert (refunds, bo.task("order").state) == ([], "failed")
    assert "not in the store" in bo.standing("order").error


def test_an_id_or_a_label_still_stands_for_one_content(olga, connect):
    twin = connect(olga.url, olga.identity)
    assert olga.post("a", id="x") == twin.post("a", id="x")
    assert olga.add_task("t", input=1) == twin.add_task("t", input=1)
    for write in (lambda: twin.post("b", id="x"), lambda: twin.add_task("t", input=2)):
        with pytest.raises(IdConflict):
            write()
    assert findings(olga.url) == {}


def test_no_public_field_tells_of_a_private_one(tmp_path, connect):
    def public_part(secret):
        with Client(tmp_path / f"{len(secret)}.txt", Identity(seed_of("olga"))) as board:
            board.init(private=True)
            board.once("t", lambda: Random(), input=secret)
            task, done = (entries(board.url, kind)[0] for kind in ("task", "done"))
        return task.id, sorted(task.body), done.body["result_error"]

    assert public_part("a") == public_part("bb")
    assert public_part("ccc")[1:] == (["needs", "sealed", "task"], "sealed")


def test_a_mask_is_the_same_for_every_member_for_good(olga, member, connect, tmp_path):
    mask = olga.mask("ada@example.com")
    olga.revoke(member(olga, "gone", "read").identity)
    bo = member(olga, "bo", "task", "work")

    @bo.once_per("welcome/{email:mask}")
    def welcome(email):
        return f"sent to {email}"

    assert welcome("ada@example.com") == olga.result(f"welcome/{mask}")
    words = ("task", "result", olga.url, "welcome/ada@example.com", "--mask")
    assert json.loads(boardkit(*words, "ada@example.com").stdout) == "sent to ada@example.com"
    assert "one whole part" in boardkit(*words, "bo@", exits=2).stderr
    assert (len(mask), mask == olga.mask("bo@example.com")) == (32, False)
    with pytest.raises(Unreadable, match="no scope"):
        member(olga, "stranger").mask("ada@example.com")
    public = connect(tmp_path / "public.txt")
    public.init()
    with pytest.raises(InvalidInput, match="only a private board"):
        public.mask("ada@example.com")


def test_a_gate_on_a_value_needs_a_key_that_opens_it(olga, member):
    olga.once("test", lambda: {"failed": 0})
    policy = Policy(require=[Requirement("test", result={"failed": 0})])
    assert verify(olga.url, policy=Policy(require_done=["test"])).ok
    with pytest.raises(InvalidInput, match="sealed on a private board"):
        verify(olga.url, policy=policy)
    assert verify(olga.url, policy=policy, key=olga.identity).ok
    report = verify(olga.url, policy=policy, key=Identity.generate())
    assert [each.code for each in report.findings] == ["wrong-result"]


def test_what_has_no_meaning_is_refused(olga, connect, tmp_path):
    members = connect(tmp_path / "members.txt")
    members.init(members=True)
    for why, act in {
        "cannot be blind": lambda: olga.post("hi", blind=True),
        "only a key can have a scope": lambda: olga.grant("*", ["post"]),
        "boardkit's own": lambda: olga.append("x-note", {"sealed": 1}),
        "no scope `read`": lambda: members.grant(olga.identity, ["read"]),
        "only a private board has a store": lambda: members.init(members=True, store=tmp_path),
        "over 8,388,608 bytes": lambda: olga.post("x" * 2**23),
    }.items():
        with pytest.raises(InvalidInput, match=why):
            act()
    fresh = connect(olga.url, olga.identity, home=tmp_path / "fresh")
    with pytest.raises(InvalidInput, match="cannot be blind"):
        fresh.post("hi", blind=str(olga.head))
    assert boardkit_json("members", olga.url)[0]["scopes"][0] == "read"
    assert verify(olga.url).head.size == 2


def test_the_doctors_probes_leave_no_finding_of_their_own(olga):
    boardkit("doctor", olga.url, "--write")
    assert "unsealed-entry" not in findings(olga.url)


@pytest.mark.parametrize("is_private", [False, True])
def test_a_new_machines_blind_post_outlives_an_outage_and_is_never_in_the_clear(
    board_file, connect, tmp_path, is_private
):
    olga = connect(board_file)
    olga.init(private=is_private)
    Path(board_file).rename(away := tmp_path / "away")
    fresh = connect(olga.url, olga.identity, home=(home := tmp_path / "fresh"))
    with pytest.raises(PossiblyCommitted):
        fresh.post("Zq7Marker", blind=str(olga.head))
    [saved] = home.glob("boards/*/outbox/*/*.json")
    assert "Zq7Marker" not in saved.read_text()
    away.rename(board_file)
    fresh.flush()
    assert (olga.read(kind="post")[0].body["text"], findings(board_file)) == ("Zq7Marker", {})
    assert ("Zq7Marker" in Path(board_file).read_text()) != is_private


def test_a_slot_that_cannot_be_read_is_given_up_and_the_schedule_goes_on(olga, caplog):
    def attempt():
        yield from ()
        raise Unreadable("its box was cut")

    via = connection_of(olga)
    taking = Schedule("n", "* * * * *").take(via.session, "n/2026-01-01T00:00:00Z", attempt, bool)
    assert (via.run(taking), "is given up: its box was cut" in caplog.text) == (None, True)


def test_forget_names_the_keys_that_a_restore_leaves_able_to_read(olga, member, board_file, caplog):
    member(olga, "gone", "read")
    backup = Path(board_file).read_bytes()
    olga.revoke("gone")
    member(olga, "brief", "read")
    Path(board_file).write_bytes(backup)
    olga.forget()
    gone, brief = caplog.messages
    assert (gone.startswith("gone ("), "revoke it again" in gone) == (True, True)
    assert "lost the grants of brief" in brief


@pytest.mark.slow
def test_an_async_call_with_a_mask_knows_the_calls_around_it(olga):
    async def calls():
        async with AsyncClient(olga.url) as board:

            @board.once_per("again/{order:mask}", timeout=5)
            async def again(order):
                return await again(order)

            @board.once_per("inner/{order:mask}")
            async def inner(order):
                raise ValueError("bad token sk-SECRET123")

            @board.once_per("outer/{order}", ignore=["token"])
            async def outer(order, token):
                await inner(order)

            with pytest.raises(InvalidInput, match="wait for itself"):
                await again("A")
            with pytest.raises(ValueError, match="bad token"):
                await outer("A", "sk-SECRET123")

    asyncio.run(calls())
    errors = [each.body["error"] for each in olga.read(kind="fail")][1:]
    assert errors == ["ValueError: bad token [hidden]"] * 2
