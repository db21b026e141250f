"""What is particular to a board on a git branch. test_contract.py has what all boards share."""

import os
import re
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from boardkit import (
    BoardMissing,
    BoardUnreachable,
    Client,
    HistoryRewritten,
    InvalidInput,
    PossiblyCommitted,
    Refused,
    verify,
)
from boardkit.boards.address import parse_address
from boardkit.boards.git import board as adapter
from boardkit.boards.git import program
from boardkit.boards.git.address import place_of
from boardkit.boards.git.board import GitBoard
from boardkit.boards.git.settings import settings_for
from support import forges
from support.cli import boardkit, start_boardkit
from support.git import bare, clone, git, sshd, wrap_git, write_script
from support.processes import is_alive, lines


@pytest.fixture
def remote(tmp_path):
    return bare(tmp_path)


@pytest.fixture
def url(remote):
    return f"git+file://{remote}"


def texts(board):
    return [each.body["text"] for each in board.read(kind="post")]


def files_of(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_each_append_is_one_commit_and_no_board_text_is_in_its_message(remote, url, connect):
    connect(url).post("closes #12, @ada")
    assert git(remote, "log", "--format=%B", "boardkit").split("\n\n")[::2][:2] == [
        "boardkit append 2",
        "boardkit append 1",
    ]
    assert "closes #12" in git(remote, "show", "boardkit:boardkit.txt")
    assert git(remote, "fsck", "--strict") == ""


def test_it_touches_nothing_of_the_users_even_from_inside_a_hook(remote, tmp_path, monkeypatch):
    work = clone(remote, tmp_path / "work")
    (work / "staged").write_text("x")
    git(work, "add", "staged")
    for hook in ("pre-push", "reference-transaction"):
        write_script(tmp_path / "hooks" / hook, f"touch {tmp_path}/hooked")
    (tmp_path / "gitconfig").write_text("[push]\ngpgSign = true\n[commit]\ngpgSign = true\n")
    git(work, "config", "core.hooksPath", tmp_path / "hooks")
    monkeypatch.chdir(work)
    for name, path in (("DIR", ".git"), ("INDEX_FILE", ".git/index"), ("WORK_TREE", ".")):
        monkeypatch.setenv(f"GIT_{name}", str(work / path))
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    before = files_of(work)
    boardkit("post", "git:origin", "hello", process=True)
    assert "hello" in boardkit("read", "git:origin").stdout
    assert (files_of(work), list(scratch.iterdir())) == (before, [])
    assert not (tmp_path / "hooked").exists()


def test_a_branch_that_holds_anything_else_is_refused(remote, url, tmp_path, connect):
    work = clone(remote, tmp_path / "work")
    before = git(remote, "rev-parse", "main")
    assert "something else" in boardkit("init", f"{url}@main", exits=1).stderr
    assert git(remote, "rev-parse", "main") == before

    connect(url).post("hello")
    git(work, "pull", "--quiet", "origin")
    git(work, "checkout", "boardkit")
    (work / "extra").write_text("x")
    git(work, "add", "extra")
    git(work, "commit", "--message", "boardkit append 3")
    git(work, "push")
    with pytest.raises(Refused, match="something else"):
        connect(url).post("again")


@pytest.mark.parametrize("is_the_same_process", [True, False])
def test_a_forced_push_is_a_rewrite(remote, url, connect, tmp_path, is_the_same_process):
    ada = connect(url)
    ada.post_many(["one"]), ada.post("two")
    if not is_the_same_process:
        ada.close()
    git(remote, "update-ref", "refs/heads/boardkit", "boardkit~1")
    for _ in range(2):
        with pytest.raises(HistoryRewritten):
            (ada if is_the_same_process else connect(url)).post("three")
        connect(url, home=tmp_path / "other").post("another two")


@pytest.mark.parametrize(
    "change", [["refs/heads/boardkit", "boardkit~1"], ["-d", "refs/heads/boardkit"]]
)
def test_a_renewal_does_not_undo_a_rewind(remote, url, connect, change):
    (ada := connect(url)).add_task("t", safety="checkpointed")
    lease = ada.claim("t")
    ada.post("a mistake")
    git(remote, "update-ref", *change)
    before = git(remote, "for-each-ref")
    with pytest.raises((HistoryRewritten, PossiblyCommitted)):
        lease.checkpoint(1)
    assert git(remote, "for-each-ref") == before


def test_a_page_that_is_too_large_is_read_in_parts(url, connect, monkeypatch):
    (ada := connect(url)).post_many(["x" * 40_000] * 6)
    monkeypatch.setattr(program, "REPLY_BYTES", 100_000)
    assert verify(url).head == ada.head


def test_a_client_outlives_its_temporary_folder(url, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    (ada := connect(url)).post("one")
    for each in scratch.iterdir():
        shutil.rmtree(each)
    ada.post("two")
    assert texts(ada) == ["one", "two"]


def test_a_file_cannot_name_a_repository_that_came_with_it(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    sent = f"git+file://{bare(project)}"
    assert "working tree" in boardkit("init", sent, "--save", exits=2).stderr
    pinned = boardkit("init", sent).stdout.strip()
    Path("boardkit.toml").write_text(f'url = "{pinned}"')
    assert "working tree" in boardkit("post", "@", "hello", exits=2).stderr


def test_saving_again_opens_no_board_in_place_of_a_deleted_one(remote, tmp_path, monkeypatch):
    monkeypatch.chdir(clone(remote, tmp_path / "work"))
    boardkit("init", "git:origin", "--save")
    git(remote, "update-ref", "-d", "refs/heads/boardkit")
    assert "restore" in boardkit("init", "git:origin", "--save", exits=3).stderr
    assert "boardkit" not in git(remote, "branch")


def test_a_branch_that_was_deleted_does_not_come_back(remote, url, connect):
    (ada := connect(url)).post("one")
    git(remote, "update-ref", "-d", "refs/heads/boardkit")
    for board in (ada, connect(url)):
        with pytest.raises(BoardMissing):
            board.post("two")
    assert git(remote, "branch") == ""


def test_a_long_board_is_read_in_pages_and_a_poll_is_one_command(
    url, tmp_path, monkeypatch, connect
):
    monkeypatch.setattr(adapter, "_COMMITS_IN_A_PAGE", 3)
    monkeypatch.setattr(adapter, "_FIRST_DEPTH", 2)
    monkeypatch.setattr(adapter, "_USES_OF_A_SCRATCH", 4)
    ada, bo = connect(url), connect(url, "bo", home=tmp_path / "bo")
    for number in range(12):
        ada.post(str(number))
        if number == 2:
            assert texts(bo) == ["0", "1", "2"]
    later = connect(url, "bo", home=tmp_path / "bo")
    assert texts(later) == texts(bo) == list(map(str, range(12)))
    assert verify(url, strict=True).ok
    calls = wrap_git(monkeypatch, tmp_path)
    bo.read()
    assert [each[0] for each in calls()] == ["ls-remote"]


def test_a_sha256_repository(tmp_path, monkeypatch, connect):
    remote = bare(tmp_path, "--object-format=sha256")
    git(tmp_path, "init", "--object-format=sha256", "work")
    git(tmp_path / "work", "remote", "add", "origin", f"../{remote.name}")
    monkeypatch.chdir(tmp_path / "work")
    connect("git:origin").post("hello")
    monkeypatch.chdir(tmp_path)
    assert verify(f"git+file://{remote}").ok


@pytest.mark.parametrize(
    "address",
    [
        "git+ext://sh -c touch% x",
        "git+ssh://-oProxyCommand=touch/x",
        "git+ssh://%2doProxyCommand=touch/x",
        "git+ssh://-u@host/x",
        "git+ssh://host:-x",
        "git+ssh://host/x y",
        "git+https://host/x\nhost=other",
        "git+file://relative",
        "git+file:///x@--upload-pack=touch",
        "git+file:///x@a:refs/heads/main",
        "git+file:///x@a..b",
        "git+file:///x@*",
        "git+file:///x@",
        "git://host/x",
        "git:--upload-pack=touch",
        "git:",
    ],
)
def test_an_address_that_could_be_an_option_never_reaches_git(address, tmp_path, monkeypatch):
    calls = wrap_git(monkeypatch, tmp_path)
    with pytest.raises(InvalidInput):
        Client(address)
    assert calls() == []


@pytest.mark.parametrize(
    ("origin", "location", "for_git"),
    [
        ("git@host:team/x.git", "git+ssh://git@host:team/x.git@b", "git@host:team/x.git"),
        ("host:x", "git+ssh://host:x@b", "host:x"),
        ("git@host:/srv/x", "git+ssh://git@host/srv/x@b", "ssh://git@host/srv/x"),
        ("ssh://git@host:22/x/", "git+ssh://git@host:22/x@b", "ssh://git@host:22/x/"),
        ("https://me:pw@host/x", "git+https://host/x@b", "https://me:pw@host/x"),
        ("/srv/a b@c", "git+file:///srv/a%20b%40c@b", "file:///srv/a%20b%40c"),
        ("ext::sh -c x", None, None),
        ("-oProxyCommand=x:y", None, None),
    ],
)
def test_a_remote_in_each_usual_form(tmp_path, monkeypatch, origin, location, for_git):
    git(tmp_path, "init", "--template=")
    git(tmp_path, "config", "--", "remote.origin.url", origin)
    monkeypatch.chdir(tmp_path)
    if location is None:
        with pytest.raises(InvalidInput):
            parse_address("git:origin@b")
        return
    assert parse_address("git:origin@b").location == parse_address(location).location == location
    assert for_git in settings_for(place_of(location), False)[0].values()


def test_a_host_that_the_user_did_not_name_gets_no_credential_that_is_for_any_host(tmp_path):
    settings = "[http]\nextraHeader = SECRET\n[credential]\nhelper = !echo SECRET\nhelper = store\n"
    (tmp_path / "gitconfig").write_text(settings)
    place = place_of("git+https://other.invalid/x")
    own, foreign = (" ".join(settings_for(place, each)[0].values()) for each in (False, True))
    assert (own.count("SECRET"), foreign.count("SECRET"), " store" in foreign) == (2, 0, True)


@pytest.mark.parametrize("form", ["file://{}", "http://127.0.0.1:1/{}"])
def test_inside_a_board_only_https_and_ssh_are_followed(board_file, remote, form, connect):
    other = f"git+{form.format(remote)}"
    with pytest.raises(InvalidInput, match="a git address begins"):
        connect(board_file).init(guards=[other])
    (olga := connect(board_file)).init()
    with pytest.raises(InvalidInput, match="no reader could follow"):
        olga.move(other)


def test_a_missing_git_a_missing_repository_and_a_refused_push_get_plain_messages(
    remote, url, tmp_path, monkeypatch
):
    boardkit("init", url)
    write_script(remote / "hooks" / "pre-receive", "echo 'branch is protected' >&2; exit 1")
    refused = boardkit("post", url, "hello", exits=1).stderr
    assert "refuses pushes to" in refused
    assert "branch is protected" in refused
    assert "git cannot read" in boardkit("read", f"git+file://{tmp_path}/none", exits=3).stderr
    monkeypatch.chdir(tmp_path)
    assert "no git repository here" in boardkit("read", "git:origin", exits=2).stderr
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs the program git" in boardkit("read", url, exits=2).stderr


def test_a_push_that_lands_and_reports_failure_is_not_sent_again(
    remote, url, tmp_path, monkeypatch, connect
):
    wrap_git(
        monkeypatch,
        tmp_path,
        '[ "$1" = push ] && { "$GIT" "$@" >/dev/null; echo Permission denied >&2; exit 1; }',
    )
    (ada := connect(url)).post("one"), ada.post("two")
    assert git(remote, "rev-list", "--count", "boardkit") == "3\n"


@pytest.mark.slow
def test_a_git_that_hangs_is_ended_within_the_timeout(url, tmp_path, monkeypatch, connect):
    connect(url).post("one")
    wrap_git(
        monkeypatch,
        tmp_path,
        f'[ "$1" = ls-remote ] && {{ sleep 999 & echo $! >> {tmp_path}/pids; wait; }}',
    )
    with pytest.raises(BoardUnreachable, match="did not answer in time"):
        connect(url, timeout=2).read()
    assert set(map(is_alive, lines(tmp_path / "pids"))) == {False}


_FAULTS = """
draw=$(($(od -An -N2 -tu2 /dev/urandom) % 1000))
if [ $draw -lt 100 ] && [ "$1" = push ]; then
  "$GIT" "$@" >/dev/null 2>&1; echo lost >> "$FAULTS"; exit 1
elif [ $draw -ge 980 ]; then
  echo killed >> "$FAULTS"; "$GIT" "$@" <&0 & sleep 0.00$((draw % 9)); kill -9 $! $$
elif [ $draw -ge 500 ] && [ $draw -lt 502 ]; then
  echo hung >> "$FAULTS"; [ $draw = 500 ] && "$GIT" "$@"; exec sleep 999
fi
"""


@pytest.mark.slow
def test_eight_clones_race_for_200_tasks(remote, url, tmp_path, monkeypatch, connect):
    labels = [f"task-{n}" for n in range(200)]
    connect(url).add_tasks(labels)
    clones = [clone(remote, tmp_path / f"clone-{n}") for n in range(8)]
    monkeypatch.setenv("FAULTS", str(tmp_path / "faults"))
    calls = wrap_git(monkeypatch, tmp_path, _FAULTS)
    command = (
        "--until-idle",
        "--lease",
        600,
        "--",
        "sh",
        "-c",
        f"echo $BOARDKIT_TASK >> {tmp_path}/ran",
    )
    workers = [
        start_boardkit(
            "work",
            "git:origin",
            *command,
            cwd=each,
            env=os.environ | {"BOARDKIT_HOME": f"{each}-home"},
        )
        for each in clones
    ]
    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(lambda each: each.communicate(timeout=900), workers))
    assert [each.returncode for each in workers] == [0] * 8, said
    assert Counter(lines(tmp_path / "ran")) == Counter(labels)
    pushes = sum(each[0] == "push" for each in calls())
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(os.pathsep)[2])
    report = verify(url, strict=True)
    assert (report.ok, {each.state for each in report.tasks}) == (True, {"done"})
    assert pushes / int(git(remote, "rev-list", "--count", "boardkit")) < 2.5
    assert set(lines(tmp_path / "faults")) >= {"lost", "killed"}


@pytest.mark.slow
def test_over_ssh_it_is_a_guard_and_a_new_place_of_a_private_board(tmp_path, board_url, connect):
    with sshd() as host:
        guard, new = (f"{host}{bare(tmp_path)}" for _ in range(2))
        url = (olga := connect(board_url, "olga")).init(private=True, guards=[guard])
        assert olga.once("before", lambda: "secret one") == "secret one"
        olga.move(new)
        assert olga.once("after", lambda: "secret two") == "secret two"
        assert connect(new, olga.identity, home=tmp_path / "new").result("before") == "secret one"
        report = verify(url, strict=True)
        assert (report.ok, [each.to for each in report.moves]) == (True, [f"{new}@boardkit"])
        assert len(connect(guard).read(kind="start")) == 2
        assert "secret two" not in git(Path(new[len(host) :]), "log", "--patch", "boardkit")

        # As `git@host:path`, which starts from the home folder.
        relative = os.path.relpath(bare(tmp_path), Path.home())
        connect(f"git+ssh://loopback:{relative}").post("hello")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GIT_SSH_COMMAND", "ssh -F /dev/null -o UserKnownHostsFile=/dev/null")
            assert "Host key verification failed" in boardkit("read", guard, exits=3).stderr


@pytest.mark.slow
def test_on_gitea_it_has_the_checkouts_credentials_and_tells_of_refusals(tmp_path, monkeypatch):
    with forges.gitea() as gitea:
        plain = f"{gitea.url}/team/wall.git"
        git(tmp_path, "init", "--template=", "work")
        git(work := tmp_path / "work", "remote", "add", "origin", plain)
        monkeypatch.chdir(work)
        assert "never prompts" in boardkit("init", "git:origin", exits=1).stderr

        # Where `actions/checkout` leaves its token.
        header = f"AUTHORIZATION: token {gitea.token}"
        git(work, "config", f"http.{gitea.url}/.extraheader", header)
        url = boardkit("init", "git:origin", "--save").stdout.strip()
        boardkit("run", "@", "build", "--", "true")
        monkeypatch.setenv("GIT_TRACE_CURL", str(trace := tmp_path / "trace"))
        boardkit("read", url)
        assert len(re.findall("Send header: (?:GET|POST)", trace.read_text())) == 1

        gitea.api("PATCH", "/repos/team/wall", private=True)
        boardkit("verify", "@", "--trust-anyone", "--require-done", "build")
        gitea.api("POST", "/repos/team/wall/branch_protections", rule_name="boardkit")
        refused = boardkit("post", "@", "hello", exits=1).stderr
        assert "refuses pushes to" in refused
        assert "protected" in refused


@pytest.mark.parametrize(
    ("url", "lease"),
    [
        ("git+https://github.com/a/b", 300),
        ("git+ssh://git@github.com:a/b.git", 300),
        ("git+ssh://git@ssh.github.com:443/a/b.git", 300),
        ("git+https://github.com.example.org/a/b", 60),
    ],
)
def test_on_github_the_usual_lease_needs_few_pushes(url, lease):
    assert GitBoard(url).lease_seconds == lease
