"""`@`, `init --save` and `--as`."""

import os
from pathlib import Path

import pytest

from boardkit import Client, Identity, InvalidKey
from boardkit.client.base import connection_of
from boardkit.client.command_run import variables_for
from support.cli import boardkit, boardkit_json
from support.git import bare, clone
from support.processes import typed

PIN = "#board=" + "a" * 32


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project" / "src").mkdir(parents=True)
    (folder.parent / ".git").mkdir()
    monkeypatch.chdir(folder)
    return folder.parent


def test_each_clone_reaches_the_saved_remote_in_its_own_way(tmp_path, monkeypatch):
    one, two = (clone(remote, tmp_path / name) for remote in [bare(tmp_path)] for name in "12")
    monkeypatch.chdir(one)
    pin = boardkit("init", "git:origin", "--save").stdout.strip().partition("#")[2]
    assert (one / "boardkit.toml").read_text() == f'url = "git:origin#{pin}"\n'
    (one / "boardkit.toml").rename(two / "boardkit.toml")
    monkeypatch.chdir(two)
    boardkit("post", "@", "hello")
    boardkit("verify", "@", "--strict")


def test_saving_keeps_the_gates_and_verify_takes_them_from_that_file(project, board_file):
    gates = '# Ours.\ntrust-anyone = true\n[[require]]\ntask = "build"\n'
    (project / "boardkit.toml").write_bytes(gates.encode())
    for _ in range(2):
        url = boardkit("init", board_file, "--save").stdout.strip()
    assert (project / "boardkit.toml").read_text() == f'url = "{url}"\n{gates}'
    assert "build" in boardkit("verify", "@", exits=1).stdout
    boardkit("verify", "@", "--no-config")
    assert "names another board" in boardkit("init", "other.txt", "--save", exits=2).stderr
    assert not Path("other.txt").exists()


def test_the_variable_comes_first_and_loses_no_gate(project, board_file, monkeypatch):
    (project / "boardkit.toml").write_text(f'url = "none{PIN}"\nrequire-done = "build"\n')
    monkeypatch.setenv("BOARDKIT_URL", boardkit("init", board_file, "--members").stdout.strip())
    assert "build" in boardkit("verify", "@", exits=1).stdout
    monkeypatch.setenv("BOARDKIT_URL", "")
    assert "to no address" in boardkit("read", "@", exits=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "no boardkit.toml"), ("strict = true", "has no `url`"), ('url = "x"', "#board=ID")],
)
def test_a_project_with_no_pinned_address(project, text, cause):
    (project.parent / "boardkit.toml").write_text(f'url = "above the repository{PIN}"')
    if text:
        (project / "boardkit.toml").write_text(text)
    assert cause in boardkit("post", "@", "hello", exits=2).stderr


def test_an_address_with_a_secret_is_not_saved(project):
    assert "password" in boardkit("init", "http://a:b@127.0.0.1:1/x", "--save", exits=2).stderr


def test_an_address_from_a_file_gets_only_a_token_that_is_bound_to_it(project, monkeypatch):
    def tokens(address="@", **options):
        with Client(address, Identity.generate(), **options) as board:
            via = connection_of(board)
            guard = via.beside("http://127.0.0.1:1/guard")
            return {each.home.has_token for each in (via.session, guard)}

    url = f"http://@127.0.0.1:1/x{PIN}"
    (project / "boardkit.toml").write_text(f'url = "{url}"')
    monkeypatch.setenv("BOARDKIT_TOKEN", "secret")
    assert tokens() == tokens(token="secret") == {False}
    for name, value in variables_for(Client("@")).items():  # As `run` gives them to its command.
        monkeypatch.setenv(name, value)
    assert tokens() == tokens(os.environ["BOARDKIT_URL"]) == {False}
    monkeypatch.setenv("BOARDKIT_TOKEN_HOST", "127.0.0.1:1")
    assert tokens() == {True}


def test_agents_of_one_machine_are_told_apart(board_file, monkeypatch, home):
    one, again, two = (boardkit_json("whoami", "--as", name) for name in ("One", "one", "two"))
    assert (one == again, one["name"], two["key"] != one["key"]) == (True, "One", True)
    boardkit("task", "add", board_file, "t", "--for", "two", "--as", "one")
    boardkit("task", "claim", board_file, "t", "--as", "one", exits=5)
    monkeypatch.setenv("BOARDKIT_AGENT", "two")
    boardkit("task", "claim", board_file, "t")
    assert not (home / "default.key").exists()

    inner = boardkit("run", board_file, "r", "--as", "one", "--", "sh", "-c", typed("whoami"))
    assert one["key"] in inner.stdout
    assert "cannot be a name" in boardkit("whoami", "--as", "../x", exits=2).stderr
    boardkit("whoami", "--as", "one", "--key", "x", exits=2)
    monkeypatch.setenv("BOARDKIT_KEY", "x")
    with pytest.raises(InvalidKey, match="both set"):
        Identity.default()


def test_no_report_is_written_over_the_projects_board(project, board_file):
    boardkit("init", board_file, "--save")
    assert "used twice" in boardkit("verify", "@", "--output", f"text={board_file}", exits=2).stderr
