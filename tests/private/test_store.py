"""Values in a store, on a folder and on S3, and erasing them."""

from itertools import count
from pathlib import Path
from uuid import uuid4

import pytest

from boardkit import (
    BoardUnreachable,
    Client,
    Erased,
    HistoryRewritten,
    Identity,
    InDoubt,
    InvalidInput,
    NoSuchTask,
    NotPermitted,
    Policy,
    PossiblyCommitted,
    Post,
    Refused,
    Requirement,
    TaskFailed,
    Unreadable,
    Worker,
    verify,
)
from boardkit.boards.blobs import FolderBlobs
from boardkit.client.driver import Run
from boardkit.format.writer import Stamp, draft, sign_frames
from support.cli import boardkit, boardkit_json, eventually
from support.s3 import BUCKET, s3  # noqa: F401
from support.verdicts import entries, findings

BLOB = "?" * 64


def blobs_in(store):
    return sorted(each.name for each in store.glob(BLOB))


def refund(board, label="refund/A-7", calls=None):
    def handle(lease):
        (calls if calls is not None else []).append(lease.task)
        return lease.step("pay", lambda: {"iban": lease.input})

    board.add_task(label, input="XX00", safety="idempotent")
    Worker(board, handle).run(until_idle=True)


def test_a_value_too_large_for_any_entry_adds_one_frame(keeper, member):
    size = keeper.head.size
    keeper.once("render", lambda: "x" * 20_000_000)
    assert keeper.head.size == size + 3
    assert member(keeper, "bo", "read").result("render") == "x" * 20_000_000


def test_more_than_fits_in_memory_is_read_with_few_fetches(keeper, member, monkeypatch):
    keeper.post_many(map(str, range(600)))
    monkeypatch.setattr("boardkit.state.keyring.OPENED_BYTES", 0)
    fetches, get = [], FolderBlobs.get
    monkeypatch.setattr(FolderBlobs, "get", lambda *given: fetches.append(1) or get(*given))
    texts = [each.body["text"] for each in member(keeper, "bo", "read").read(kind="post")]
    assert (texts, len(fetches)) == (list(map(str, range(600))), 3)


def test_a_receipt_outlives_an_outage_of_the_store_a_crash_and_a_revocation(
    keeper, member, store, connect, tmp_path
):
    bo = member(keeper, "bo", "work")
    keeper.add_task("pay")
    lease = bo.claim("pay")
    store.rename(away := tmp_path / "away")
    with pytest.raises(PossiblyCommitted, match="cannot write to the store"):
        lease.done("ch_1")
    bo.close()
    assert keeper.task("pay").state == "running"
    away.rename(store)
    keeper.revoke("bo")
    keeper.grant("bo", ["work"])
    connect(keeper.url, bo.identity, home=tmp_path / "bo-home").flush()
    assert (keeper.result("pay"), findings(keeper.url)) == ("ch_1", {})


def test_in_an_outage_lists_still_work_and_no_value_is_made_up(keeper, member, store, tmp_path):
    keeper.once("pay", lambda: "ch_1")
    bo = member(keeper, "bo", "read")
    store.rename(away := tmp_path / "away")
    assert bo.task("pay").result == "sealed"
    with pytest.raises(BoardUnreachable, match="cannot read the store"):
        bo.result("pay")
    policy = Policy(require=[Requirement("pay", result={"a": 1})])
    with pytest.raises(BoardUnreachable):
        verify(keeper.url, policy=policy, key=bo.identity)
    away.rename(store)
    assert bo.result("pay") == "ch_1"


@pytest.mark.parametrize("spoil", [lambda b: b[:-1], lambda b: b + b"x", lambda b: b[::-1]])
def test_a_blob_that_was_changed_is_named(keeper, member, store, spoil):
    keeper.once("pay", lambda: "ch_1")
    [blob] = store.glob(BLOB)
    blob.write_bytes(spoil(blob.read_bytes()))
    with pytest.raises(Unreadable, match="cut or changed"):
        member(keeper, "bo", "read").result("pay")


def test_an_entry_whose_secret_a_restore_lost_is_sealed_anew(
    keeper, store, board_file, connect, tmp_path
):
    backup = Path(board_file).read_bytes()
    keeper.revoke(Identity.generate())
    store.rename(away := tmp_path / "away")
    with pytest.raises(PossiblyCommitted):
        keeper.post("hello")
    keeper.close()
    away.rename(store)
    Path(board_file).write_bytes(backup)
    later = connect(board_file, keeper.identity)
    with pytest.raises(HistoryRewritten):
        later.read()
    later.forget()
    later.close()
    connect(board_file, keeper.identity).flush()
    reader = connect(board_file, keeper.identity)
    assert [each.kind for each in reader.read(1)] == ["secret", "post"]
    assert (reader.read(kind="post")[0].body["text"], findings(board_file)) == ("hello", {})


def test_a_board_at_a_url_leads_to_no_folder(board_url, connect, store, monkeypatch):
    olga = connect(board_url, Identity.default())
    olga.init(private=True, store=store)
    olga.add_task("pay")
    for act in (lambda: olga.post("hello"), lambda: olga.claim("pay")):
        with pytest.raises((InvalidInput, Refused), match="BOARDKIT_STORE"):
            act()
    assert (blobs_in(store), olga.task("pay").attempt) == ([], 0)
    monkeypatch.setenv("BOARDKIT_STORE", str(store))
    boardkit("post", board_url, "hello")
    assert "hello" in boardkit("read", board_url).stdout


def test_init_tries_the_store_and_never_changes_it(keeper, connect, store, tmp_path):
    assert keeper.init(private=True, store=store) == keeper.url
    with pytest.raises(Refused, match="another store"):
        keeper.init(private=True)
    (tmp_path / "file").touch()
    said = boardkit(
        "init", tmp_path / "new.txt", "--private", "--store", tmp_path / "file", exits=1
    )
    assert "cannot make the store" in said.stderr
    assert not (tmp_path / "new.txt").exists()


def test_an_erased_task_stays_done_and_its_values_are_gone_for_everybody(keeper, member, store):
    calls = []
    refund(keeper, "refund/B-8")
    others = blobs_in(store)
    refund(keeper, calls=calls)
    bo = member(keeper, "bo", "task", "work")
    assert bo.result("refund/A-7") == {"iban": "XX00"}
    policy = Policy(require_done=["refund/*"])

    erasure = keeper.erase("refund/A-*", reason="request 118")
    assert (erasure.tasks, blobs_in(store)) == (["refund/A-7", "refund/A-7/pay"], others)
    for ask in (lambda: bo.result("refund/A-7"), lambda: bo.once("refund/A-7", calls.clear)):
        with pytest.raises(Erased):
            ask()
    assert (bo.task("refund/A-7").input, bo.task("refund/A-7/pay").result) == ("erased", "erased")
    Worker(bo, calls.append).run(until_idle=True)
    assert (calls, bo.result("refund/B-8")) == (["refund/A-7"], {"iban": "XX00"})
    assert verify(keeper.url, policy=policy, strict=True).ok


def test_erase_killed_at_any_effect_is_finished_by_running_it_again(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def perform(*given, real=Run._perform):
        result = real(*given)
        if next(effects) >= fatal:
            raise Killed
        return result

    for fatal in count():
        wall, store, effects = tmp_path / f"{fatal}.txt", tmp_path / f"{fatal}", count()
        with Client(wall) as board:
            board.init(private=True, store=store)
            board.once("pay", lambda: "ch_1", input=7)
        board, was_killed = Client(wall), False
        with monkeypatch.context() as patch:
            patch.setattr(Run, "_perform", perform)
            try:
                board.erase("pay", reason="why")
            except Killed:
                was_killed = True
        with Client(wall) as again:
            # Nothing is deleted before the board says so.
            assert len(blobs_in(store)) == 2 or again.task("pay").result == "erased"
            is_half_done = bool(again.read(kind="erase") and blobs_in(store))
            said = boardkit("doctor", wall, exits=int(is_half_done)).stdout
            assert ("still in the store" in said) == is_half_done
            again.erase("pay", reason="why")
            assert (blobs_in(store), len(again.read(kind="erase"))) == ([], 1)
        assert findings(wall) == {}
        if not was_killed:
            break
    assert fatal >= 5


def test_erase_refuses_what_is_still_needed(keeper, member, store, connect, tmp_path):
    keeper.add_task("order", input=1, safety="idempotent")
    with keeper.claim("order") as lease:
        lease.step("pay", lambda: "ch_1")
        for label in ("order", "order/pay"):
            with pytest.raises(Refused, match="'order' is not finished"):
                keeper.erase(label, reason="why")
        keeper.cancel("order")
        with pytest.raises(Refused, match="may still be at work"):
            keeper.erase("order", reason="why")
    no_store = connect(tmp_path / "other.txt")
    no_store.init(private=True)
    for error, why, act in [
        (NoSuchTask, "no task matches", lambda: keeper.erase("order", "typo", reason="why")),
        (InvalidInput, "takes a reason", lambda: keeper.erase("order", reason=" ")),
        (InvalidInput, "not a post", lambda: keeper.erase(entries=[2], reason="why")),
        (NotPermitted, "admin", lambda: member(keeper, "bo", "task").erase("order", reason="why")),
        (Refused, "has no store", lambda: no_store.erase("*", reason="why")),
    ]:
        with pytest.raises(error, match=why):
            act()
    assert len(blobs_in(store)) == 2

    keeper.erase("order", reason="why")
    with pytest.raises(Refused, match="can never run"):
        keeper.retry("order", force=True)


def forge(board, board_file, kind, body, id=None):
    """An entry that is signed as it is given."""
    stamp = Stamp(board.identity.name, board.id, board.head, entries(board_file)[-1].at_ms)
    [frame] = sign_frames(draft(kind, id or str(uuid4()), body), board.identity, stamp, 5000)
    with open(board_file, "a") as wall:
        print(frame, file=wall)


def test_naming_anothers_blob_gets_nothing_erased(keeper, member, store, board_file):
    keeper.once("theirs", lambda: "ch_1")
    [blob], eve = store.glob(BLOB), member(keeper, "eve", "task")
    secret = keeper.read(kind="secret")[0].body["secret"]
    sealed = {"secret": secret, "blob": blob.name, "bytes": blob.stat().st_size}
    eve.read()
    forge(eve, board_file, "task", {"task": "mine", "sealed": sealed})
    forge(eve, board_file, "erase", {"blobs": [sealed["blob"]], "reason": "no admin"})
    keeper.cancel("mine")
    with pytest.raises(Unreadable, match="made for another entry"):
        keeper.erase("mine", reason="why")
    assert eve.result("theirs") == "ch_1"


def test_every_sending_of_a_post_is_erased_and_none_is_written_again(
    keeper, store, board_file, connect, tmp_path
):
    before = Path(board_file).read_bytes()
    index = keeper.post("hello", id="x").index
    (copy := tmp_path / "copy.txt").write_bytes(before)
    connect(copy, keeper.identity, home=tmp_path / "twin").post("hello", id="x")
    with open(board_file, "ab") as wall:
        wall.write(copy.read_bytes()[len(before) :])
    assert (len(blobs_in(store)), findings(board_file)) == (2, {"retried-entry": 1})

    said = boardkit("erase", board_file, "--entry", index, "--reason", "a slip", exits=2)
    assert ("--yes" in said.stderr, len(blobs_in(store))) == (True, 2)
    erased = boardkit_json("erase", board_file, "--entry", index, "--reason", "a slip", "--yes")
    assert (erased["entries"], len(erased["blobs"])) == ([index], 2)
    assert keeper.post("hello", id="x").index == index
    assert (blobs_in(store), "(erased)" in boardkit("read", board_file).stdout) == ([], True)


def test_a_run_that_a_restore_lost_counts_for_a_key_that_cannot_open_its_record(
    keeper, member, store, board_file
):
    bo, cy = (member(keeper, name, "work") for name in ("bo", "cy"))
    keeper.add_task("pay")
    backup = Path(board_file).read_bytes()
    lease = bo.claim("pay")
    Path(board_file).write_bytes(backup)
    with pytest.raises(HistoryRewritten):
        lease.done("ch_1")
    bo.forget()
    bo.flush()
    [blob] = store.glob(BLOB)
    content = blob.read_bytes()
    blob.unlink()
    with pytest.raises(InDoubt), cy.claim("pay"):
        pytest.fail("it ran twice")
    blob.write_bytes(content)
    keeper.cancel("pay")
    keeper.erase("pay", reason="why")
    assert blob.name not in blobs_in(store)


def test_a_replay_does_not_take_an_erased_result_for_a_failure(keeper):
    keeper.once("charge", lambda: "ch_1")
    keeper.add_task("order", safety="idempotent")
    keeper.erase("charge", reason="why")
    undone = []

    def handle(lease):
        try:
            lease.wait_for("charge")
        except TaskFailed:
            lease.step("undo", lambda: undone.append(1))

    Worker(keeper, handle).run(until_idle=True)
    assert (undone, keeper.task("order").state) == ([], "failed")


def test_a_receipt_that_landed_after_its_keys_revocation_is_erased_too(
    keeper, member, store, board_file
):
    bo = member(keeper, "bo", "work")
    keeper.add_task("pay")
    lease, append = bo.claim("pay"), bo._session.board.append_and_read

    def after_a_revocation(*given):
        keeper.revoke("bo")
        return append(*given)

    bo._session.board.append_and_read = after_a_revocation
    with pytest.raises(NotPermitted):
        lease.done("ch_1")
    assert (len(blobs_in(store)), findings(board_file)) == (1, {"lost-scope": 1})
    keeper.resolve("pay", "done", force=True)
    keeper.erase("pay", reason="why")
    assert blobs_in(store) == []


def test_one_blob_that_the_store_will_not_give_holds_up_no_other_task(
    keeper, member, store, background
):
    keeper.add_task("stuck", input=1, priority=9)
    [blob] = store.glob(BLOB)
    blob.unlink()
    blob.mkdir()
    keeper.add_task("other", input=2)
    background(Worker(member(keeper, "bo", "work"), lambda lease: lease.input))
    assert (keeper.result("other", 30), keeper.task("stuck").attempt) == (2, 0)


def test_posting_the_same_ids_again_fetches_them_together(keeper, connect, monkeypatch):
    posts = [Post(str(n), id=str(n)) for n in range(20)]
    receipts, fetches, get = keeper.post_many(posts), [], FolderBlobs.get
    monkeypatch.setattr(FolderBlobs, "get", lambda *given: fetches.append(1) or get(*given))
    assert (connect(keeper.url, keeper.identity).post_many(posts), fetches) == (receipts, [1])


def test_an_empty_folder_in_the_stores_place_is_an_outage(keeper, store, tmp_path):
    store.rename(tmp_path / "away")
    store.mkdir()
    with pytest.raises(PossiblyCommitted, match="lacks the file"):
        keeper.post("hello")
    assert (
        list(store.iterdir()),
        "lacks the file" in boardkit("doctor", keeper.url, exits=1).stdout,
    ) == ([], True)


def test_a_task_waits_out_an_outage_for_an_earlier_result_which_is_not_erased_meanwhile(
    keeper, member, store, tmp_path, background, caplog
):
    keeper.once("first", lambda: 1)
    keeper.add_task("second", after=["first"])
    with pytest.raises(Refused, match="may need its result"):
        keeper.erase("first", reason="why")
    bo = member(keeper, "bo", "work")
    store.rename(away := tmp_path / "away")
    background(Worker(bo, lambda lease: lease.results["first"] + 1))
    eventually(lambda: "keeps trying" in caplog.text)
    away.rename(store)
    assert keeper.result("second", 30) == 2


def test_erase_does_not_publish_what_it_was_told_to_mask(keeper):
    keeper.once(f"order/{keeper.mask('12')}/part-123", lambda: 1)
    words = ("erase", keeper.url, "order/12/part-123", "--mask", 12, "--yes", "--reason")
    assert "is public" in boardkit(*words, "customer 12 asked", exits=2).stderr
    assert "1 entries" in boardkit(*words, "request 7").stdout


@pytest.mark.slow
def test_a_store_on_s3(s3, board_url, connect, member):  # noqa: F811
    def names():
        return s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/").get("Contents", [])

    prefix, olga = uuid4().hex, connect(board_url)
    olga.init(private=True, store=f"s3://{BUCKET}/{prefix}/")
    refund(olga)
    olga.once("large", lambda: "x" * 20_000_000)
    bo = member(olga, "bo", "read")
    assert (bo.result("refund/A-7"), len(bo.result("large"))) == ({"iban": "XX00"}, 20_000_000)
    for _ in range(2):
        olga.erase("refund/*", reason="request 118")
    [large] = names()
    s3.delete_object(Bucket=BUCKET, Key=large["Key"])
    with pytest.raises(Unreadable, match="not in the store"):
        member(olga, "cy", "read").result("large")
    assert findings(olga.url) == {}


@pytest.mark.slow
def test_erasing_reaches_a_buckets_old_versions(s3, board_url, connect):  # noqa: F811
    bucket, olga = uuid4().hex, connect(board_url)
    s3.create_bucket(Bucket=bucket)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    olga.init(private=True, store=f"s3://{bucket}/values")
    olga.once("kept", lambda: "x")
    kept = s3.list_object_versions(Bucket=bucket)["Versions"]
    refund(olga)
    olga.erase("refund/*", reason="request 118")
    assert s3.list_object_versions(Bucket=bucket)["Versions"] == kept != []
