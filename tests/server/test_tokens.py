import json

import pytest

from boardkit.errors import InvalidInput
from boardkit.server import log
from boardkit.server.refusal import Refusal
from boardkit.server.tokens import Tokens
from support.server import Server

ADMIN, WRITER, WATCHER = "admin-0123456789abcdef", "writer-0123456789abcdef", "watcher-0123456789"
FILE = f"""\
# Who may do what
{ADMIN}  read,append,create
{WRITER}\tread, append  équipe/   # one team

{WATCHER} metrics
anyone read public/*
anyone read two%20words
"""


def status(tokens, token, right, board):
    try:
        tokens.require(token and f"Bearer {token}", right, board)
    except Refusal as refusal:
        return refusal.status
    return 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_rights_and_prefixes_however_the_file_was_saved(tmp_path, encoding, line_end):
    (path := tmp_path / "tokens").write_bytes(FILE.replace("\n", line_end).encode(encoding))
    tokens = Tokens.read(str(path))
    for token, right, board, expected in [
        (ADMIN, "create", "anything/at/all", 200),
        (ADMIN, "metrics", "", 403),
        (WRITER, "append", "équipe", 200),
        (WRITER, "append", "équipe/wall", 200),
        (WRITER, "append", "équipe-b/wall", 403),
        (WRITER, "create", "équipe/wall", 403),
        (WRITER, "read", "public/wall", 200),
        (WRITER[:-1], "read", "équipe", 401),
        (WRITER + "0", "read", "équipe", 401),
        ("anyone", "read", "équipe", 401),
        (None, "read", "public/wall", 200),
        (None, "read", "two words/wall", 200),
        (None, "append", "public/wall", 401),
    ]:
        assert status(tokens, token, right, board) == expected, (token, right, board)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (ADMIN, "line 2 .* is not a token, its rights"),
        (f"{ADMIN} read two words", "line 2 .* is not a token, its rights"),
        (f"{ADMIN} read,write", "line 2 .* right that does not exist"),
        (f"read {ADMIN.replace('-', '')}", "line 2 .* right that does not exist"),
        (f"{ADMIN} read append", "line 2 .* Join rights with commas"),
        (f"{ADMIN} read /b/team", "prefix on line 2"),
        (f"{ADMIN} read team*", "prefix on line 2"),
        (f"{ADMIN} metrics team", "line 2 .* line of its own"),
        (f'"{ADMIN}" read', "token on line 2"),
        ("0123456789 read", "token on line 2"),
        ("", "lists no tokens"),
    ],
)
def test_a_bad_line_is_named_but_never_quoted(tmp_path, line, words):
    (path := tmp_path / "tokens").write_text(f"# first\n{line}\n")
    with pytest.raises(InvalidInput, match=words) as raised:
        Tokens.read(str(path))
    assert "0123456789" not in str(raised.value).replace(str(path), "")


@pytest.mark.slow
def test_tokens_guard_every_route_and_stay_out_of_the_logs(http, tmp_path):
    (path := tmp_path / "tokens").write_text(FILE, encoding="utf-8")
    name = "équipe/secret-name"
    with Server(tmp_path / "boards.db", "--tokens", path, "--access-log") as server:

        def ask(method, route, token=None, **options):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            return http.request(method, server.url + route, headers=headers, **options)

        board = f"/b/{name}"
        # Without the right, a missing board looks like any other.
        for method in ("GET", "HEAD", "POST", "PUT"):
            assert [ask(method, board, who).status_code for who in (None, WATCHER)] == [401, 403]
        assert "Bearer" in ask("GET", board).headers["www-authenticate"]
        assert [ask("PUT", board, who).status_code for who in (WRITER, ADMIN)] == [403, 201]
        assert ask("POST", board, WRITER, content="secret-text").status_code == 204
        assert ask("GET", board, auth=("browser", WRITER)).text == "secret-text"
        assert ask("GET", f"{board}?offset=-1&live=sse&token={WRITER}").status_code == 401
        assert ask("GET", f"/b/public/%2e%2e/{name}").status_code == 400
        assert [ask("GET", "/metrics", who).status_code for who in (None, ADMIN)] == [401, 403]
        assert [ask("GET", route).status_code for route in ("/healthz", "/readyz")] == [200, 200]
        metrics = ask("GET", "/metrics", WATCHER).text
        server.stop()
        logged = server.log()
    assert "boardkit_appends_total 1.0" in metrics
    for secret in (ADMIN, WRITER, WATCHER, "secret"):
        assert secret not in logged + metrics
    lines = [json.loads(line) for line in logged.splitlines()]
    appended = [line for line in lines if line.get("status") == 204]
    assert [(line["method"], line["board"]) for line in appended] == [("POST", log.board_tag(name))]


@pytest.mark.slow
def test_a_reply_holds_the_text_only_for_a_token_that_may_read(http, tmp_path):
    (path := tmp_path / "tokens").write_text(f"{ADMIN} read,append,create\n{WRITER} append\n")
    with Server(tmp_path / "boards.db", "--tokens", path) as server:
        url = f"{server.url}/b/notes"

        def ask(method, token, **options):
            headers = {"authorization": f"Bearer {token}", "content-type": "text/plain"}
            return http.request(method, url, headers=headers | options.pop("more", {}), **options)

        start = {"board-read-from": ask("PUT", ADMIN).headers["stream-next-offset"]}
        assert ask("POST", ADMIN, content="secret", more=start).text == "secret"
        refused = ask("POST", WRITER, content=" more", more=start)
        assert (refused.status_code, "secret" in refused.text) == (403, False)
        assert ask("GET", ADMIN).text == "secret"
