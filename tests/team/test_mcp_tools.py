from pathlib import Path

import pytest

from boardkit import Identity
from support.models import asynchronous, in_process, trusted


@asynchronous
async def test_two_models_with_one_key_never_share_a_reservation(board_file, connect):
    connect(board_file).init()
    async with in_process(board_file) as one, in_process(board_file) as two:
        assert (await two("unlock"))["unlocked"] == 0
        for names in (["src/"], ["src/", "notes.txt"]):
            assert (await one("lock", names=names))["locked"]
        refused = await two("lock", names=["src/a.py"])
        assert (refused["locked"], "src/" in str(trusted(refused))) == (False, False)
        await two("unlock", names=["src/"], fails="LeaseLost")
        assert (await one("unlock"))["unlocked"] == 2
        assert (await two("lock", names=["src/a.py"]))["locked"]


@asynchronous
async def test_a_model_has_an_inbox_and_names_no_file(board_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Identity.generate().save("other")
    async with (
        in_process(board_file, identity=Identity.agent("one")) as one,
        in_process(board_file, identity=Identity.agent("two")) as two,
    ):
        await one("post", text="hello", to=["two"])
        await one("post", text="hello", to=["other.pub"], fails="InvalidInput")
        await one("post", text="hello", to=["./other.pub"], fails="InvalidInput")
        assert [each["untrusted"]["text"] for each in (await two("inbox"))["entries"]] == ["hello"]
        assert (await two("inbox"))["entries"] == []

        await one("add_task", task="docs/low")
        await one("add_task", task="docs/high", priority=5, **{"for": "two"})
        await one("add_task", task="code/urgent", priority=9)
        claims = [await each("claim_task", pattern="docs/*") for each in (one, two, two)]
        labels = [each["task"]["untrusted"]["task"] for each in claims[:2]]
        assert (labels, claims[2]["claimed"]) == (["docs/low", "docs/high"], False)


@pytest.mark.slow
@pytest.mark.parametrize("marker", [".git", "no-repository"])
@asynchronous
async def test_a_model_locks_one_spelling_and_stops_once_it_is_revoked(
    board_file, connect, tmp_path, monkeypatch, marker
):
    lead, key = connect(board_file), Identity.generate("bot")
    lead.init(members=True)
    lead.grant(key, ["task", "work"])
    lead.add_task("pay")
    (tmp_path / marker).mkdir()
    monkeypatch.chdir(tmp_path)
    async with in_process(board_file, identity=key) as model:
        assert (await model("lock", names=["s3://bucket/a//b"]))["locked"]
        roundabout = "src//a", "src/./a", "src/web/../a", f"./../{tmp_path.name}/src/a"
        for name in (".", "~/repo/src/a", "src\\a", "file:///repo/src/a"):
            await model("lock", names=[name], fails="InvalidInput")
        for name in (str(Path("src/a").absolute()), "/another/checkout/a", *roundabout, "src/*"):
            await model("lock", names=[name], fails="InvalidInput")
        assert (await model("lock", names="src/a"))["locked"]
        claim = (await model("claim_task", task="pay"))["claim"]
        assert (await model("progress", claim=claim))["still_yours"]
        lead.revoke(key)
        await model("progress", claim=claim, fails="LeaseLost")
