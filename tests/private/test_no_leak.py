"""A marker goes in every private field, through every interface, and is then in no byte."""

import asyncio
import base64
import json
import logging
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from boardkit import AsyncClient, Client, Identity, PossiblyCommitted, TaskFailed, Worker
from support.cli import boardkit
from support.models import in_process
from support.server import Server

MARKER = "Zq7Marker"
#: As it is, in hex, and at each of the three places that it can have in base64.
FORMS = [
    *(MARKER.encode(), MARKER.encode().hex().encode()),
    *(base64.b64encode(b"..."[:n] + MARKER.encode())[4:10] for n in range(3)),
]
FORMATS = ("text", "json", "junit", "sarif", "markdown", "github", "html")


@dataclass
class Zq7MarkerClass:
    name: str


class Zq7MarkerError(Exception):
    pass


def fail(*_):
    raise Zq7MarkerError(MARKER)


def through_the_sdk(board):
    board.post(MARKER, data={MARKER: MARKER}, file=(MARKER, MARKER.encode()))
    board.append("x-note", {MARKER: MARKER})

    @board.once_per("call/{email:mask}")
    def call(email: str, given: Zq7MarkerClass) -> dict[int, Zq7MarkerClass]:
        return {1: given}

    def raise_its_own():
        raise Zq7MarkerError(MARKER)

    call(MARKER, Zq7MarkerClass(MARKER))
    board.once("unfit", lambda: type(MARKER, (), {})())
    with suppress(Zq7MarkerError):
        board.once("raises", raise_its_own)

    def handle(lease):
        lease.checkpoint(MARKER)
        lease.step("a", lambda: MARKER, input=MARKER)
        with suppress(TaskFailed):
            lease.step("b", fail)
        fail()

    board.add_task("steps", input=MARKER, safety="checkpointed", max_attempts=1)
    Worker(board, handle).run(until_idle=True)
    board.resolve("steps", "done", reason=MARKER, result=MARKER)
    for label, answer in (("yes", board.approve), ("no", board.deny)):
        board.add_task(label, input=MARKER, approvers=[board.identity], needs=["nobody"])
        answer(label, MARKER)
    board.cancel("yes", MARKER)


async def through_the_async_client_and_mcp(url):
    async with AsyncClient(url) as board:
        await board.post(MARKER)
        await board.add_task("async", input=MARKER, safety="checkpointed", needs=["nobody"])
        await (await board.claim("async")).release(checkpoint=MARKER)
    async with in_process(url) as model:
        await model("post", text=MARKER)
        await model("add_task", task="mcp", input=MARKER)
        claim = (await model("claim_task", task="mcp"))["claim"]
        await model("progress", claim=claim, checkpoint=MARKER)
        await model("finish", claim=claim, outcome="failed", error=MARKER)
        assert MARKER in json.dumps(await model("read", task="mcp"))


def through_the_cli(url, folder):
    """Returns what the commands that stay up have logged."""
    value, artifact = json.dumps(MARKER), folder / MARKER
    artifact.touch()
    boardkit("post", url, MARKER, "--data", value, "--file", artifact)
    for label in ("cli", "worked"):
        boardkit("task", "add", url, label, "--input", value)
    boardkit("task", "claim", url, "cli")
    boardkit("task", "done", url, "cli", "--result", value)
    script = f"import sys; sys.stdout.write('{MARKER}'[:0]); sys.exit(3)"
    logged = boardkit(
        "work", url, "--until-idle", "--", sys.executable, "-c", script, exits=None
    ).stderr
    recording = ("--keep-output", "--record-command", "--artifact", artifact)
    boardkit("run", url, "ran", *recording, "--", "sh", "-c", f"echo {MARKER} | tee {artifact}")
    return logged


@pytest.mark.slow
@pytest.mark.parametrize("has_store", [False, True])
def test_a_marker_in_every_private_field_is_in_no_byte(
    tmp_path, home, caplog, monkeypatch, has_store
):
    caplog.set_level(logging.DEBUG, "boardkit")
    (kept := tmp_path / "kept").mkdir()
    (own := tmp_path / "own").mkdir()
    monkeypatch.chdir(own)
    monkeypatch.setenv("BOARDKIT_STORE", str(store := kept / "store"))
    shown = []
    with Server(kept / "boards.db") as server:
        with Client(f"{server.url}/b/shop") as board:
            guards = [f"{server.url}/b/guard"]
            url = board.init(private=True, store=store if has_store else None, guards=guards)
            through_the_sdk(board)
        asyncio.run(through_the_async_client_and_mcp(url))
        shown.append(through_the_cli(url, own))

        for form in FORMATS:
            boardkit("verify", url, "--output", f"{form}={kept / form}", "--all", exits=None)
        boardkit("evidence", url, "--output", kept / "evidence")
        boardkit("prove", url, "cli", "--output", kept / "receipt.json")
        for query in ("", "?view=tasks", "?task=steps", f"?q={MARKER[:4]}"):
            page = httpx.get(url.partition("#")[0] + query, headers={"accept": "text/html"})
            shown.append(page.raise_for_status().text)
        assert "sealed" in shown[-2]

        # With a key they hold it, and say so.
        key = ("--key", home / "default.key")
        html = boardkit("verify", url, *key, "--format", "html", exits=None).stdout
        assert (MARKER in html, "may hold private text" in html) == (True, True)
        boardkit("evidence", url, *key, "--output", "opened")
        assert MARKER in Path("opened/history.csv").read_text()
        assert "HOLDS PRIVATE TEXT" in Path("opened/README.txt").read_text()

        with Client(url, timeout=0.5) as board:
            board.add_task("stranded", needs=["nobody"])
            board.revoke(Identity.generate())
            lease = board.claim("stranded")
            shown.append(server.log())
            server.kill()
            with pytest.raises(PossiblyCommitted):
                lease.done(MARKER)
        assert [each for each in home.rglob("*.json") if "outbox" in each.parts]

    files = [each for folder in (kept, home) for each in folder.rglob("*") if each.is_file()]
    places = {str(each): each.read_bytes() for each in files}
    places |= {f"text {n}": each.encode() for n, each in enumerate([*shown, caplog.text])}
    assert "task 'steps'" in caplog.text
    assert [name for name, data in places.items() if any(form in data for form in FORMS)] == []
