"""Whose summary is taken, what a false one does, and the ways to write and to get one."""

import asyncio
import io
import os
import shutil
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from boardkit import (
    AsyncClient,
    HistoryRewritten,
    InvalidInput,
    Policy,
    Refused,
    Worker,
    verify,
)
from boardkit.client.base import connection_of
from boardkit.format import signatures
from boardkit.storage.cache import summary_file
from boardkit.storage.cache.database import summary_under
from boardkit.storage.cache.summary_file import heading_in
from boardkit.testing import MemoryBoard
from summaries.helpers import KEY, VALUE, falsify, has_used_one, invent_a_member, tables_in
from support.cli import boardkit, boardkit_json, eventually
from support.programs import ROOT
from support.s3 import s3  # noqa: F401
from support.stand_ins import listening


def test_a_new_machine_checks_only_what_is_new_and_fetches_old_values(
    shop, machine, summary, monkeypatch
):
    shop.post("new")
    checked, is_valid = [], signatures.is_valid
    monkeypatch.setattr(signatures, "is_valid", lambda *e: checked.append(1) or is_valid(*e))
    new = machine(summary=summary)
    assert has_used_one(new)
    assert len(checked) <= 3 < shop.head.size
    assert new.once("refund/1", lambda: 1 / 0, input=VALUE) == VALUE
    assert new.claim("import").last_checkpoint == VALUE
    assert new.post(VALUE * 500, id="long") == shop.post(VALUE * 500, id="long")
    assert verify(shop.url, strict=True).findings == []


def test_it_holds_no_value_not_even_of_a_post_that_is_half_sent(shop, machine, summary, board_file):
    whole = Path(board_file).read_bytes()
    Path(board_file).write_bytes(whole[:-700])
    machine().summarize(summary, force=True)
    tables = str(tables_in(summary))
    assert "sendings" in tables
    assert VALUE not in tables
    Path(board_file).write_bytes(whole)
    assert machine(summary=summary).read(last=1)[0].body["text"] == VALUE * 500


def test_a_change_in_any_byte_is_noticed(shop, summary):
    whole = summary.read_bytes()
    for at in range(len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        with pytest.raises(summary_file.BadSummary):
            summary_file.check_whole(io.BytesIO(changed), heading_in(changed))


def test_one_that_is_cut_or_changed_is_passed_over(shop, machine, summary, caplog):
    whole = summary.read_bytes()
    places = [0, 100, 300, 511, 512, len(whole) // 2, len(whole) - 1]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for each in (*changed, b"", whole[:100], whole[:-1], whole + b"\0"):
        summary.write_bytes(each)
        caplog.clear()
        new = machine(summary=summary)
        assert not has_used_one(new)
        assert (new.head, "is passed over" in caplog.text) == (shop.head, True)
        new.close()


@pytest.mark.parametrize(
    "cause", ["another version", "over the limit", "another board", "not there"]
)
def test_each_other_reason_to_pass_one_over_is_told(
    shop, machine, summary, caplog, monkeypatch, tmp_path, cause
):
    if cause == "another version":
        monkeypatch.setattr(summary_file, "LAYOUT", 1)
    elif cause == "over the limit":
        monkeypatch.setattr(summary_file, "SUMMARY_BYTES", 100)
    else:
        summary.unlink()
    if cause == "another board":
        (other := machine(tmp_path / "other.txt")).init()
        other.summarize(summary)
    assert not has_used_one(machine(shop.url, summary=summary))
    assert cause in caplog.text


def test_another_keys_summary_counts_only_if_that_key_is_named(
    shop, machine, summary, monkeypatch, tmp_path, caplog
):
    assert not has_used_one(machine(who="bo", summary=summary))
    assert "BOARDKIT_SUMMARY_SIGNERS" in caplog.text
    KEY.save(tmp_path / "shop.key")
    for named in (
        f"{'0' * 64} {KEY.key}",
        KEY.ssh_public_key,
        f"{'0' * 64},{tmp_path}/shop.key.pub",
    ):
        monkeypatch.setenv("BOARDKIT_SUMMARY_SIGNERS", named)
        assert has_used_one(machine(who="bo", summary=summary))
    monkeypatch.setenv("BOARDKIT_SUMMARY_SIGNERS", "shop")
    with pytest.raises(InvalidInput, match="no key or file"):
        machine(summary=summary)


@pytest.mark.parametrize("later_posts", [0, 20])
def test_after_a_restore_even_a_new_machine_halts_until_it_is_replaced(
    shop, machine, summary, board_file, tmp_path, later_posts
):
    backup = Path(board_file).read_bytes()
    shop.once("refund/2", int)
    shop.summarize(summary)
    Path(board_file).write_bytes(backup)
    machine().post_many(["since"] * later_posts)
    new = partial(machine, summary=summary, home=tmp_path / "new")
    for _ in range(2):
        with pytest.raises(HistoryRewritten, match=r"the summary.*lost: 'refund/2' \(done\)"):
            new().once("refund/2", lambda: pytest.fail("it ran again"))
    with pytest.raises(Refused, match="does not extend the summary"):
        machine().summarize(summary)
    new().summarize(summary, force=True)
    assert new().result("refund/1") == VALUE


def test_a_newer_summary_takes_the_place_of_an_older_cache(shop, machine, summary, tmp_path):
    for number in range(3):
        shop.once(f"later/{number}", lambda: 7)
        shop.summarize(summary)
        new = machine(summary=summary, home=tmp_path / "new")
        assert new.result(f"later/{number}") == 7
        new.post("ours")
        new.close()
    [kept] = tmp_path.glob("new/cache/*/*/*.summary")
    assert machine(home=tmp_path / "new").read() == shop.read()
    for damage in (
        lambda: kept.write_bytes(
            kept.read_bytes()[:512] + bytes(999) + summary.read_bytes()[1511:]
        ),
        kept.unlink,
    ):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        damage()
        shutil.copytree(tmp_path / "new", tmp_path / "copy")
        assert machine(home=tmp_path / "copy").read() == shop.read()


def test_verify_tells_a_true_summary_from_one_that_invents_a_member(shop, summary):
    assert "is true" in boardkit("verify", shop.url, "--summary", summary, "--all").stdout
    falsify(summary, invent_a_member)
    [found] = boardkit_json("verify", shop.url, "--summary", summary, exits=1)["findings"]
    assert (found["code"], "`grants`" in found["message"]) == ("false-summary", True)
    summary.write_bytes(b"junk")
    boardkit("verify", shop.url, "--summary", summary, exits=1)
    boardkit("verify", shop.url, "--summary", f"{summary}-none", exits=3)


def test_force_does_not_sign_again_what_a_false_one_left_in_the_cache(shop, machine, summary):
    falsify(summary, invent_a_member)
    misled = machine(summary=summary)
    assert has_used_one(misled)
    misled.summarize(summary, force=True)
    assert verify(shop.url, policy=Policy(summary=summary)).ok


@pytest.mark.parametrize("steps", ["letters", [10**30], [[0]]])
def test_steps_that_would_add_up_to_much_memory_are_damage(steps):
    with pytest.raises(summary_file.BadSummary), summary_file._damage():
        summary_file._unpacked(["steps", steps])


@pytest.mark.parametrize("wipe", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_board_that_was_wiped_is_not_opened_anew(shop, machine, summary, board_file, wipe):
    wipe(Path(board_file))
    with pytest.raises(HistoryRewritten, match="holds no board, though the summary"):
        machine(summary=summary).add_task("refund/1")
    assert not Path(board_file).exists() or not Path(board_file).read_bytes()


def test_verify_never_relies_on_one(shop, summary, board_file, monkeypatch, tmp_path):
    monkeypatch.setenv("BOARDKIT_SUMMARY", str(summary))
    monkeypatch.setenv("BOARDKIT_SUMMARY_SIGNERS", KEY.key)
    Path(board_file).write_text(Path(board_file).read_text().replace("refund/1", "refund/9", 1))
    assert "bad-signature" in boardkit("verify", shop.url, exits=1).stdout


def test_it_replaces_nothing_but_a_summary(shop, board_file, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    for path, *force in ([notes], [board_file, "--force"], ["https://127.0.0.1:1/x"], ["-"]):
        assert boardkit("summarize", shop.url, "--output", path, *force, exits=None).returncode
    assert (notes.read_text(), verify(board_file).ok) == ("mine", True)


def test_a_private_board_that_has_guards_and_has_moved(machine, summary, board_url, tmp_path):
    guards = [f"{board_url}-guard-{n}" for n in range(2)]
    url = (shop := machine(board_url)).init(private=True, guards=guards)
    shop.once("before", lambda: VALUE)
    shop.move(f"{board_url}-new")
    shop.once("after", lambda: VALUE)
    shop.summarize(summary)
    for number, address in enumerate((url, f"{board_url}-new")):
        new = machine(address, summary=summary)
        assert has_used_one(new)
        assert [new.result(each) for each in ("before", "after")] == [VALUE] * 2
        assert new.once(f"new-{number}", lambda: 1) == 1
        on_guards = connection_of(new).session.guards.values()
        assert [bool(summary_under(each.replica.store)) for each in on_guards] == [True] * 2
    assert verify(url, policy=Policy(summary=summary), strict=True).ok


def test_one_from_before_a_move_is_true_at_the_new_address_too(shop, summary, tmp_path):
    shop.move(new := str(tmp_path / "new.txt"))
    assert verify(new, policy=Policy(summary=summary)).ok


def test_a_guard_that_lacks_its_head_is_named(machine, summary, tmp_path, caplog):
    (shop := machine()).init(guards=[str(guard := tmp_path / "guard.txt")])
    backup = guard.read_bytes()
    shop.once("refund/1", int)
    shop.summarize(summary)
    guard.write_bytes(backup)
    machine(summary=summary).once("refund/2", int)
    assert "guard.txt may have been restored" in caplog.text


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_is_no_file_is_passed_over(shop, machine, tmp_path, caplog, make):
    make(tmp_path / "odd")
    assert not has_used_one(machine(summary=tmp_path / "odd"))
    assert "is not a file" in caplog.text


def test_a_board_in_memory_and_the_async_client(summary):
    async def main():
        async with AsyncClient(memory := MemoryBoard(), KEY) as board:
            await board.post(VALUE)
            await board.summarize(summary)
        async with AsyncClient(memory, KEY, summary=summary) as new:
            entries = await new.read(kind="post")
            return entries[0].body["text"], summary_under(connection_of(new).session.replica.store)

    text, used = asyncio.run(main())
    assert (text, used is not None) == (VALUE, True)


def test_a_worker_keeps_it_fresh(shop, machine, summary, background, monkeypatch):
    with pytest.raises(InvalidInput, match="no summary to keep"):
        Worker(shop, print, keep_summary=True)
    before = shop.head.size
    background(Worker(machine(summary=summary), lambda _: None, keep_summary=True))
    shop.add_tasks(f"job-{n}" for n in range(5))
    eventually(lambda: heading_in(summary.read_bytes()).head.size > before + 10)


@pytest.mark.parametrize("fault", ["cut", "a stranger's", "another version"])
def test_a_worker_replaces_one_that_it_would_pass_over(shop, machine, summary, monkeypatch, fault):
    shop.resolve("import", "cancel")  # So the worker adds nothing.
    shop.summarize(summary)
    if fault == "cut":
        summary.write_bytes(summary.read_bytes()[:-1])
    elif fault == "a stranger's":
        machine(who="bo").summarize(summary)
    else:
        monkeypatch.setattr(summary_file, "LAYOUT", 1)
    Worker(machine(summary=summary), lambda _: None, keep_summary=True).run(until_idle=True)
    assert has_used_one(machine(summary=summary))


@pytest.mark.slow
def test_work_writes_it_before_it_exits(board_file, summary, monkeypatch):
    monkeypatch.setenv("BOARDKIT_SUMMARY", str(summary))
    boardkit("task", "add", board_file, "job")
    boardkit("work", board_file, "--keep-summary", "--until-idle", "--", "true")
    assert heading_in(summary.read_bytes()).head == verify(board_file).head


def test_from_a_url(shop, machine, summary):
    files = partial(SimpleHTTPRequestHandler, directory=summary.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        url = f"http://127.0.0.1:{server.server_port}/{summary.name}"
        used = [has_used_one(machine(summary=each)) for each in (url, f"{url}-none")]
        server.shutdown()
    assert used == [True, False]


def test_a_host_that_ignores_the_range_is_not_listened_to_for_ever(shop, machine, caplog):
    def endlessly(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            connection.sendall(bytes(1000))
            time.sleep(0.01)

    with listening(endlessly) as place:
        assert not has_used_one(machine(summary=f"http://{place}/summary"))
    assert "is not a summary" in caplog.text


@pytest.mark.slow
@pytest.mark.usefixtures("s3")
def test_in_s3_and_of_a_board_there(machine):
    url, summary = "s3://walls/summarized", "s3://walls/summaries/shop"
    for number in range(2):
        (shop := machine(url, summary=summary)).init()
        shop.once(f"job-{number}", lambda: VALUE)
        shop.summarize(summary)
    new = machine(url, summary=summary)
    assert (has_used_one(new), new.result("job-0")) == (
        True,
        VALUE,
    )
    assert verify(url, policy=Policy(summary=summary)).ok


def test_a_stored_summary_is_still_true_or_is_of_another_layout(machine):
    """If this fails, the state's rows have changed: raise LAYOUT, and store a new summary."""
    stored = ROOT / "fixtures/stored/summary"
    heading_in((stored / "board.summary").read_bytes())
    checks = verify(stored / "board.txt", policy=Policy(summary=stored / "board.summary")).checks
    assert [each.ok for each in checks] == [True]
    assert has_used_one(machine(stored / "board.txt", summary=stored / "board.summary"))
