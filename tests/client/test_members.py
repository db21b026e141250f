from concurrent.futures import ThreadPoolExecutor

import pytest

from boardkit import Identity, InvalidInput, InvalidKey, NotPermitted, Refused
from support.verdicts import findings


@pytest.fixture
def olga(quirky, connect):
    board = connect(quirky.url, "olga")
    board.init(members=True)
    return board


def scopes(board, key):
    return {member.key: member.scopes for member in board.members()}[key]


def test_a_key_writes_only_what_its_scopes_allow(quirky, olga, connect):
    bo = connect(quirky.url, "bo")
    with pytest.raises(NotPermitted, match=f"grant URL {bo.identity.key} --scope post"):
        bo.post("hi")
    olga.grant(bo.identity, ["post"])
    bo.post("hi")
    for attempt in (lambda: bo.add_task("t"), lambda: bo.grant(bo.identity, ["admin"])):
        with pytest.raises(NotPermitted):
            attempt()
    olga.revoke(bo.identity)
    with pytest.raises(NotPermitted):
        bo.post("again")
    assert findings(quirky.url) == {}


def test_a_grant_adds_unless_only(olga):
    key = Identity.generate().key
    olga.grant(key, ["post"])
    olga.grant(key, ["work"])
    assert scopes(olga, key) == ("post", "work")
    olga.grant(key, ["task"], only=True)
    assert scopes(olga, key) == ("task",)
    with pytest.raises(InvalidInput, match="not a scope"):
        olga.grant(key, ["root"])


def test_grants_from_many_threads_go_one_at_a_time(quirky, olga):
    key = Identity.generate().key
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda scope: olga.grant(key, [scope]), ["post", "task", "work"]))
    assert scopes(olga, key) == ("post", "task", "work")
    assert findings(quirky.url) == {}


def test_a_grant_that_a_revocation_overtook_says_so(quirky, olga, connect):
    admin, key = connect(quirky.url, "ann"), Identity.generate().key
    olga.grant(admin.identity, ["admin"])
    olga.grant(key, ["post"])

    def revoke_first(text, append_key):
        del quirky.on_append
        admin.revoke(key)
        return quirky.commit(text, append_key)

    quirky.on_append = revoke_first
    with pytest.raises(Refused, match="gave only nothing"):
        olga.grant(key, ["work"])
    assert scopes(olga, key) == ()


def test_the_last_admin_cannot_be_removed(olga):
    with pytest.raises(Refused, match="last admin"):
        olga.revoke("olga")
    with pytest.raises(Refused, match="last admin"):
        olga.grant(olga.identity, ["post"], only=True)
    olga.grant(Identity.generate(), ["admin"])
    olga.revoke("olga")
    assert scopes(olga, olga.identity.key) == ()


def test_a_key_can_be_written_in_any_of_its_ways(olga, tmp_path):
    bo = Identity.generate("bo")
    bo.save(tmp_path / "bo.key")
    (tmp_path / "windows.pub").write_text(bo.ssh_public_key + "\r\n", encoding="utf-16")
    olga.grant(bo, ["post"], name="Bobby")
    ways = (bo.key.upper(), bo.ssh_public_key, tmp_path / "bo.key.pub", tmp_path / "windows.pub")
    for way in (*ways, "bobby"):
        olga.grant(way, ["work"])
        assert olga.read(last=1)[0].body["key"] == bo.key


def test_a_name_that_was_only_taken_is_not_a_key(quirky, olga, connect):
    eve = connect(quirky.url, "deploy")
    olga.grant(eve.identity, ["post"])
    eve.post("I am deploy")
    with pytest.raises(InvalidKey, match="anyone can call itself"):
        olga.grant("deploy", ["admin"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("nobody", "not a key"),
        ("a" * 63, "not a key"),
        ("missing.pub", "no such file"),
        ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5", "cut short"),
        ("ssh-rsa AAAAB3NzaC1yc2E me", "not an Ed25519"),
    ],
)
def test_a_bad_public_key_names_its_cause(olga, given, cause):
    with pytest.raises(InvalidKey, match=cause):
        olga.grant(given, ["post"])


def test_a_member_is_listed_by_its_latest_name_from_the_cache_too(quirky, olga, connect):
    key = Identity.generate().key
    for name in ("zed", "amy", "zed", "mo"):
        olga.grant(key, ["post"], name=name)
    olga.close()
    assert [member.name for member in connect(quirky.url).members()] == ["olga", "mo", None]
