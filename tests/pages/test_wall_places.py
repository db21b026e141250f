"""The wall of a board that has guards or has moved, and a wall on PostgreSQL behind a prefix."""

import os
import re
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from boardkit import verify
from pages import scenes
from pages.publishing import BROWSER, publish
from support.cli import eventually
from support.postgres import Postgres
from support.programs import program
from support.server import Server
from support.walls import Wall


def page_of(url, wall):
    publish(url, wall)
    return httpx.get(url, headers=BROWSER).text


@pytest.mark.parametrize("to", ["https://new.example/b/wall", "javascript:alert(1)", "/srv/wall"])
def test_both_places_of_a_move_say_so_and_give_no_verdict(board_url, to):
    wall, marker = scenes.moved_wall(to, origin=to)
    wall.append(marker, joins=False)
    wall.post("eve", "pasted after the move")
    new_place = Wall(access=None)
    new_place.lines = wall.lines[-2:]
    old, new = page_of(board_url, wall), page_of(f"{board_url}-new", new_place)
    assert "has moved" in old
    assert "comes from" in new
    for page in (old, new):
        assert to in re.search('id="moved">(.*?)</p>', page)[1]
        assert (f'href="{to}"' in page) == to.startswith("https:")
        assert not re.search("No rule broken|in doubt|pasted after|1 error|Nobody has", page)


def test_guards_are_named(board_url):
    guards = [f"https://guard-{n}.example/b/g#board={n * 32}" for n in "123"]
    page = page_of(board_url, Wall(guards=guards, quorum=2))
    assert "2 of 3 must clear" in page
    assert all(f'href="{guard}"' in page for guard in guards)


def test_a_done_task_that_is_done_again_changes_its_row(board_url):
    wall = Wall()
    wall.task("olga", "pay")
    wall.done("ada", "pay", wall.claim("ada", "pay"))
    assert "run twice" not in page_of(board_url, wall)
    wall.done("eve", "pay")
    publish(board_url, wall, start=wall.size - 1)
    page = httpx.get(board_url, headers=BROWSER).text
    assert "1 task run twice" in re.sub("<[^>]*>", "", page)


def test_a_file_is_only_ever_a_download(board_url):
    wall = Wall()
    wall.post("eve", file={"name": '../a"\r\nx: y\u202e.html', "base64": "PGI+"})
    wall.post("eve", file={"name": "broken", "base64": "!"})
    assert "is not base64" in page_of(board_url, wall)
    reply = httpx.get(f"{board_url}?file=1")
    assert (reply.content, reply.headers["content-type"]) == (b"<b>", "application/octet-stream")
    disposition = "attachment; filename*=UTF-8''.._a%22_r_nx%3A%20y_u202e.html"
    assert reply.headers["content-disposition"] == disposition
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert httpx.get(f"{board_url}?file=2").status_code == 404


@pytest.mark.parametrize("prefix", ["/a'; touch ran", "//evil.example", "/..", "no-slash"])
def test_a_prefix_that_is_no_plain_path_is_ignored(board_url, prefix):
    publish(board_url, Wall())
    page = httpx.get(board_url, headers=BROWSER | {"x-forwarded-prefix": prefix}).text
    assert f"verify &#39;{board_url}#board=" in page


@contextmanager
def behind_a_prefix(server, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{name}_temp_path {folder / name};" for name in folders)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off;"
        f" {scratch} server {{ listen 127.0.0.1:{port}; root {folder}/nothing; location /boards/ {{"
        f" proxy_pass {server.url}/; proxy_set_header Host $http_host;"
        " proxy_set_header X-Forwarded-Prefix /boards; } } }"
    )
    nginx = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", os.devnull]
    with subprocess.Popen(nginx) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/boards"
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_every_link_works_on_postgresql_behind_a_path_prefix(browser, tmp_path):
    wall = scenes.busy_wall(crowd=3, ends_now=True)
    with (
        Postgres() as postgres,
        Server(postgres.new_database()) as server,
        behind_a_prefix(server, tmp_path) as base,
        browser.new_context() as context,
    ):
        url, page = f"{base}/b/team/release", context.new_page()
        publish(url, wall)
        links = set()
        for view in ("", "?view=tasks", "?view=findings", "?task=order/9", "?thread=1"):
            page.goto(url + view)
            links |= set(page.locator("a").evaluate_all("links => links.map((a) => a.href)"))
        assert {urlsplit(link).path for link in links} == {"/boards/b/team/release"}
        with httpx.Client(headers=BROWSER) as http:
            assert {http.get(link).status_code for link in links} == {200}
        assert verify(page.inner_text("#command").split("'")[1]).head.root == wall.root()
        page.click("text=Check this in your browser")
        assert page.inner_text("#verdict .head") == f"{wall.size}:{wall.root()}"
