"""How much the wall page reads and keeps, with its limits made small, on a real store."""

import asyncio
from contextlib import asynccontextmanager, closing

import httpx
import pytest

from boardkit import limits
from boardkit.server.app import build_app
from boardkit.server.metrics import Metrics
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings
from boardkit.server.stores import open_database
from boardkit.server.stores.store import Store
from boardkit.server.wall import serving, state
from support.walls import Wall

WALL = Wall()
for number in range(11):
    WALL.post("ada", f"post {number}.")


@pytest.fixture
def fed(monkeypatch):
    """All the text that any reader has been given."""
    pieces, heed = [], state.Wall.heed_text
    monkeypatch.setattr(
        state.Wall, "heed_text", lambda *given: (pieces.append(given[1]), heed(*given))
    )
    monkeypatch.setattr(limits, "SERVER_PAGE_BYTES", 1500)
    monkeypatch.setattr(serving, "_PATIENCE_SECONDS", 600)
    return pieces


@pytest.fixture
def serve(tmp_path):
    @asynccontextmanager
    async def client(*names):
        settings, metrics = Settings(db=str(tmp_path / "db")), Metrics()
        with closing(open_database(settings.db)) as database:
            boards = BoardService(Store(database, max_boards=0, board_bytes=0), metrics, None)
            http = httpx.AsyncClient(
                transport=httpx.ASGITransport(build_app(boards, settings, None, metrics)),
                base_url="http://localhost/b/",
                headers={"accept": "text/html", "content-type": "text/plain"},
            )
            async with boards.running(), http:
                for name in names:
                    await http.put(name)
                    for line in WALL.lines:
                        await http.post(name, content=f"{line}\n")
                yield http

    def run(scenario, *names):
        async def main():
            async with client(*names) as http:
                return await scenario(http)

        return asyncio.run(main())

    return run


def test_each_byte_is_read_once_however_many_look(serve, fed):
    async def scenario(http):
        pages = await asyncio.gather(*(http.get("a") for _ in range(8)))
        await http.post("a", content="more\n")
        return [*pages, await http.get("a")]

    assert all(page.text.count("post 10.") == 1 for page in serve(scenario, "a"))
    assert b"".join(fed) == WALL.data + b"more\n"


def test_a_long_read_is_shown_in_parts_and_claims_no_verdict(serve, fed, monkeypatch):
    monkeypatch.setattr(serving, "_PATIENCE_SECONDS", -1)

    async def scenario(http):
        pages = [await http.get("a")]
        while "refresh" in pages[-1].headers:
            pages.append(await http.get("a"))
        return [page.text for page in pages]

    *partial, whole = serve(scenario, "a")
    assert partial
    assert all("Still reading" in page and "No rule broken" not in page for page in partial)
    assert "No rule broken" in whole


def test_a_board_past_the_limit_says_so(serve, fed, monkeypatch):
    for module in (limits, serving.views):
        monkeypatch.setattr(module, "WALL_BYTES", 2000)
    page = serve(lambda http: http.get("a"), "a")
    assert "shows only the first" in page.text
    assert "No rule broken" not in page.text
    assert "refresh" not in page.headers
    assert 2000 <= len(b"".join(fed)) < 3500


@pytest.mark.parametrize(
    ("limit", "value"), [("WALLS", 2), ("ALL_WALLS_BYTES", 2 * len(WALL.data))]
)
def test_the_wall_that_was_looked_at_longest_ago_is_dropped(serve, fed, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)

    async def scenario(http):
        was_read = ""
        for name in "abacab":
            fed.clear()
            assert "post 10." in (await http.get(name)).text
            was_read += name if fed else "-"
        return was_read

    assert serve(scenario, *"abc") == "ab-c-b"


def test_too_many_at_once_are_turned_away_but_raw_reads_are_not(serve, fed, monkeypatch):
    monkeypatch.setattr(limits, "WALL_REQUESTS", 0)

    async def scenario(http):
        return [(await http.get(url)).status_code for url in ("a", "a?view=raw")]

    assert serve(scenario, "a") == [503, 200]
