"""Files that an earlier release stored. They are never made anew: every release must open them."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import httpx
import jsonschema
import pytest

from boardkit import Client, HistoryRewritten, StorageError, load_policy, verify
from boardkit.testing import MemoryBoard
from support.cli import boardkit, boardkit_json
from support.programs import ROOT
from support.s3 import BUCKET, s3  # noqa: F401
from support.server import Server
from support.stand_ins import Forum, served
from support.verdicts import findings

STORED = ROOT / "fixtures" / "stored"
TEXT = (STORED / "board-v1.txt").read_text()


def stored_board(text=TEXT):
    """At the address that the stored state folder knows it by."""
    board = MemoryBoard(text)
    board.address, board.lasting, board.may_lag = "https://boards.example/b/stored", True, False
    return board


@pytest.fixture(autouse=True)
def _stored_home(home):
    shutil.copytree(STORED / "home-v1", home)


def test_the_board_verifies():
    report = verify(STORED / "board-v1.txt", board="e20e2a1778db61a500922a7c795d7a96")
    assert report.ok
    assert str(report.head) == "10:b72a15ada9dd184e7af8df3d14a38d0e81875d458cdaeb2178aed7593055c29b"


def test_the_outbox_is_delivered_under_the_stored_key():
    board = stored_board()
    with Client(board) as client:
        assert client.identity.name == "test-only"
        assert client.result("pending", timeout=0) == "late"
        assert client.read(kind="post")[-1].body["text"] == "Never sent. " * 500
    assert findings(board) == {}


def test_ids_still_name_the_same_entries():
    board = stored_board()
    with Client(board) as client:
        before = board.text
        assert client.post("An entry in parts. " * 400, id="long").index == 3
        assert client.done("shipped").kind == "done"
    assert board.text == before


def test_the_notes_still_catch_a_rewrite():
    cut_short = stored_board("".join(TEXT.splitlines(keepends=True)[:-1]))
    with pytest.raises(HistoryRewritten):
        Client(cut_short).read()


def test_newer_notes_are_refused(home):
    [notes] = home.glob("boards/*/notes.json")
    notes.write_text(notes.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(StorageError, match="Upgrade boardkit"):
        Client(stored_board())


def test_the_cache_is_read_rightly_or_not_at_all(tmp_path):
    def seen(folder):
        with Client(stored_board(), home=folder) as client:
            return client.tasks(), client.members(), client.read(), client.head

    shutil.copytree(STORED / "cache-v2", tmp_path / "cached" / "cache")
    [cache] = tmp_path.glob("cached/cache/*/*")
    # Each Python looks for a cache under its own name.
    cache.rename(cache.with_name(cache.name.replace("3.11", "{}.{}".format(*sys.version_info))))
    tasks, *_ = from_cache = seen(tmp_path / "cached")
    assert {task.label: task.state for task in tasks} == {"shipped": "done", "pending": "running"}
    assert from_cache == seen(tmp_path / "fresh") == seen(tmp_path / "cached")


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """The arguments that made the stored report, in a copy of the auditor's folder."""
    monkeypatch.chdir(shutil.copytree(STORED / "audit-v1", tmp_path / "audit"))
    return "verify", "wall.txt", "--now", "2026-12-25T10:00:00.000Z"


def test_the_settings_keep_their_gates_and_their_waiver(audit):
    policy = load_policy("boardkit.toml")
    assert (policy.strict, policy.accept_resolved, policy.trust_anyone) == (True, True, False)
    report = boardkit_json(*audit)
    assert [(each["code"], each["reason"], each["expires"]) for each in report["waived"]] == [
        ("damaged-frame", 'The disk filled up: "café" ✓', "2099-01-31")
    ]
    passed = {each["name"] for each in report["checks"] if each["ok"]}
    assert passed >= {"require-done", "max-age", "checkpoint"}
    boardkit(*audit, "--no-config", "--strict", exits=1)


def test_new_waivers_leave_the_stored_ones_whole(audit):
    before = Path("boardkit.toml").read_bytes()
    with open("wall.txt", "a") as wall:
        wall.write("[bk1 another torn append\n")
    boardkit(*audit, "--write-waivers", "Again", exits=1)
    assert Path("boardkit.toml").read_bytes().startswith(before)
    assert len(boardkit_json(*audit)["waived"]) == 2


def test_the_kept_checkpoint_still_catches_a_cut(audit):
    Path("wall.txt").write_text("".join(TEXT.splitlines(keepends=True)[:-1]))
    report = boardkit_json(*audit, "--no-config", "--update-checkpoint", "kept.checkpoint", exits=1)
    assert [each["ok"] for each in report["checks"]] == [False]
    assert (
        Path("kept.checkpoint").read_bytes() == (STORED / "audit-v1/kept.checkpoint").read_bytes()
    )


def values(item, path=""):
    """Each value in a report by its path, but for the sentences, which are for people."""
    if isinstance(item, dict | list):
        for key, value in item.items() if isinstance(item, dict) else enumerate(item):
            if key not in ("source", "message", "advice", "settings", "unproven"):
                yield from values(value, f"{path}/{key}")
    else:
        yield path, item


def test_the_report_fits_the_schema_and_todays_says_the_same(audit):
    stored, today = json.loads(Path("report.json").read_text()), boardkit_json(*audit)
    schema = ROOT / "boardkit" / "views" / "report.schema.json"
    jsonschema.validate(stored, json.loads(schema.read_text()))
    assert stored.keys() <= today.keys()
    assert set(values(stored)) - set(values(today)) == set()


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Gives the verdict on a copy of the release's folder."""
    monkeypatch.chdir(shutil.copytree(STORED / "release-5d3abd4", tmp_path / "release"))
    arguments = "verify", "wall.txt", "--var", "commit=3f2a", "--now", "2026-12-31T00:00:00.000Z"
    return partial(boardkit_json, *arguments)


def test_the_requirements_give_the_stored_verdict(release):
    stored, today = json.loads(Path("report.json").read_text()), release()
    assert stored.keys() <= today.keys()
    assert set(values(stored)) - set(values(today)) == set()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("boardkit.toml", 'task = "build/', 'task = "built/'),
        ("boardkit.toml", "count = 2", "count = 3"),
        ("boardkit.toml", "newest = true", "newest = false"),
        ("boardkit.toml", 'max-age = "7d"', 'max-age = "1h"'),
        ("boardkit.toml", 'by = ["ci@', 'by = ["builder@'),
        ("boardkit.toml", 'after = ["test/', 'after = ["lint/'),
        ("boardkit.toml", 'command = ["echo"', 'command = ["true"'),
        ("boardkit.toml", "failed = 0", "failed = 1"),
        ("boardkit.toml", 'approved-by = ["*@people.', 'approved-by = ["ci@'),
        ("out/app.txt", "app", "another app"),
    ],
)
def test_each_setting_of_a_requirement_can_still_fail_it(release, file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert not all(each["ok"] for each in release(exits=1)["checks"])


@pytest.mark.slow
def test_the_s3_board_is_read_and_goes_on_at_its_next_object(s3):  # noqa: F811
    def objects():
        listing = s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["Contents"]
        return {
            each["Key"]: s3.get_object(Bucket=BUCKET, Key=each["Key"])["Body"].read()
            for each in listing
        }

    prefix = "a team/café"
    url = f"s3://{BUCKET}/{prefix}#board=d6248f14151a56e4ac11f6a13e7ad1b5"
    stored = {f"{prefix}/{each.name}": each.read_bytes() for each in STORED.glob("s3-5d3abd4/*")}
    for key, body in stored.items():
        s3.put_object(Bucket=BUCKET, Key=key, Body=body)
    head = "7:88b0fab8e0bd3d337e731bf599816163daac91718ec62f7ef6c3673bd0e980ca"
    assert str(verify(url).head) == head
    with Client(url) as client:
        assert client.once("report", lambda: "ran again") == 42
        client.post("three")
        assert objects().keys() - stored.keys() == {f"{prefix}/000000000007.txt"}
        with client.claim("pending") as lease:
            lease.done(lease.input * 2)
        assert client.result("pending", timeout=0) == 14
        assert [each.body["text"] for each in client.read(kind="post")] == ["one", "two ✓", "three"]
    assert stored.items() <= objects().items()
    assert findings(url) == {}


def test_the_description_still_reads_and_writes_its_board():
    forum, options = Forum(), {"kind": str(STORED / "description-v1.toml"), "token": "secret"}
    with served(forum) as url, Client(url, **options) as client:
        client.post("x" * 10_000)
        assert verify(url, **options).head.size > 5  # More than a page.
        assert client.read(kind="post")[0].body["text"] == "x" * 10_000
    assert {each.headers["authorization"] for each in forum.asked} == {"Token secret"}
    assert all(each.headers["idempotency-key"] for each in forum.asked if each.method == "POST")


def test_the_backup_is_served_under_the_stored_tokens(tmp_path):
    def ask(method, who, key="none", **more):
        headers = {"authorization": f"Bearer test-only-{who}-token", "idempotency-key": key}
        url = f"{server.url}/b/team/stored"
        return httpx.request(method, url, headers=headers, trust_env=False, **more)

    db, lines = shutil.copy(STORED / "backup-v1.db", tmp_path), TEXT.splitlines(keepends=True)
    with Server(db, "--tokens", STORED / "tokens-v1.txt") as server:
        repeated = ask("POST", "writer", "line-1", content=lines[1])
        offset = repeated.headers["stream-next-offset"]
        assert offset == "0000000000000976_13381627"
        assert ask("GET", "reader", params={"offset": offset}).text == "".join(lines[2:])
        assert ask("POST", "reader", content="no\n").status_code == 403
        assert ask("GET", "reader").text == TEXT
