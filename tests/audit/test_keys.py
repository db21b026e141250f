"""Keys that are rotated, lost or stolen, and approvers who leave."""

from itertools import count
from pathlib import Path

import pytest

from audit.scenes import finish, identity, pinned, save, signers_file, team_wall
from boardkit import (
    BoardUnreachable,
    Client,
    Identity,
    InvalidInput,
    InvalidKey,
    LeaseLost,
    NotPermitted,
    Policy,
    Refused,
    Requirement,
    Worker,
    verify,
)
from boardkit.errors import IdConflict
from boardkit.sync.write import commit
from support.cli import boardkit, boardkit_json
from support.walls import Wall, key_of

OLD, NEW, ADA, BOB = map(identity, ("old", "new", "ada", "bob"))
GUARDS = ["guard-1.txt", "guard-2.txt"]


@pytest.fixture
def lead(request):
    guards = getattr(request, "param", GUARDS)
    with Client("team.txt") as board:
        board.init(members=True, guards=guards, quorum=len(guards) or None)
        board.grant(OLD, ["task", "work"], name="ci")
        board.grant(ADA, ["post"], name="ada")
        board.grant(BOB, ["post"], name="bob")
        yield board


def scopes(url, who):
    with Client(url) as board:
        return next((each.scopes for each in board.members() if each.key == who.key), ())


def answer(who, label, verb="approve"):
    with Client("team.txt", who) as board:
        return getattr(board, verb)(label)


@pytest.mark.slow
@pytest.mark.parametrize("is_own", [False, True])
def test_a_rotation_that_is_cut_off_anywhere_is_finished_by_running_it_again(
    privacy, tmp_path, monkeypatch, is_own
):
    class Cut(BaseException):
        pass

    def run(self, deliver=commit.Commit.run):
        if next(commits) == cut_at:
            raise Cut
        return deliver(self)

    for cut_at in count():
        (tmp_path / str(cut_at)).mkdir()
        monkeypatch.chdir(tmp_path / str(cut_at))
        with Client("team.txt") as lead:
            lead.init(members=True, guards=GUARDS, quorum=2)
            lead.grant(OLD, ["admin", "work"], name="ci")
            lead.add_task("queued", assignee="ci")
            lead.add_task("asked", approvers=["ci"], assignee=lead.identity)
        was_cut, commits = False, count()
        with monkeypatch.context() as patch, Client("team.txt", OLD if is_own else None) as admin:
            patch.setattr(commit.Commit, "run", lambda self: cutting(run, self))
            try:
                admin.grant(NEW, replaces="ci")
            except (Cut, BoardUnreachable):
                was_cut = True
        for url in ("team.txt", *GUARDS):
            assert ("work", "admin") in (scopes(url, OLD), scopes(url, NEW))
        with Client("team.txt", OLD if is_own else None) as admin:
            admin.grant(NEW, replaces="ci")
            size = admin.head.size
            admin.grant(NEW, replaces="ci")
            assert admin.head.size == size
            assert admin.task("queued").assignee == NEW.key
            asked = admin.task("asked")
            assert (asked.approvers, asked.assignee) == ((NEW.key,), lead.identity.key)
            assert [each.key for each in admin.members() if each.name == "ci"] == [NEW.key]
        for url in ("team.txt", *GUARDS):
            assert (scopes(url, OLD), scopes(url, NEW)) == ((), ("work", "admin"))
            assert verify(url, strict=True).ok
        if not was_cut:
            break
    assert cut_at == 7 + privacy * (1 if is_own else 2)  # And its `secret` entries.


def cutting(run, self):
    """A guard's flow is not the caller's, so there the cut is an outage."""
    try:
        return run(self)
    except BaseException:
        if "guard" in self._session.home.shown:
            raise BoardUnreachable("it is down") from None
        raise


def test_the_name_of_a_key_that_has_scopes_is_not_given_away(lead):
    with pytest.raises(Refused, match="--replaces ci"):
        lead.grant(NEW, ["work"], name="CI")
    assert scopes("team.txt", NEW) == ()
    lead.revoke("ci")
    lead.grant(NEW, ["work"], name="ci")


def test_a_key_that_was_revoked_first_still_hands_on_its_scopes(lead):
    lead.revoke("ci", compromised_since=0)
    shown = boardkit_json("grant", "team.txt", NEW.key, "--replaces", "ci")
    assert (shown["scopes"], shown["replaces"]) == (["task", "work"], OLD.key)
    with pytest.raises(Refused, match="stolen"):
        lead.grant(OLD, ["work"])


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda lead: lead.grant(NEW, replaces=NEW), InvalidInput),
        (lambda lead: lead.grant(NEW, replaces="*"), InvalidInput),
        (lambda lead: lead.grant(NEW, replaces="nobody"), InvalidKey),
        (lambda lead: lead.grant(NEW, replaces=Identity.generate()), Refused),
        (lambda lead: lead.grant(NEW, replaces="ci", name="ada"), Refused),
        (lambda lead: lead.grant(NEW, ["post"], replaces="ci", only=True), InvalidInput),
        (lambda lead: lead.revoke("ci", compromised_since="20261230"), InvalidInput),
        (lambda lead: lead.revoke("ci", compromised_since="last week"), InvalidInput),
        (lambda lead: lead.revoke("ci", compromised_since=-1), InvalidInput),
        (lambda lead: lead.revoke("*", compromised_since=0), InvalidInput),
    ],
)
def test_a_mistake_writes_nothing(lead, mistake, error):
    size = lead.head.size
    with pytest.raises(error):
        mistake(lead)
    assert len(lead.read()) == size


def test_a_second_admin_from_the_start():
    boardkit("init", "alone.txt", "--members")
    assert "only admin" in boardkit("doctor", "alone.txt").stdout
    boardkit("init", "none.txt", "--admin", "nobody", exits=2)
    boardkit("init", "two.txt", "--members", "--guard", "guard.txt", "--admin", NEW.key)
    assert "only admin" not in boardkit("doctor", "two.txt").stdout
    assert "admin" in scopes("guard.txt", NEW)
    boardkit("revoke", "two.txt", NEW.key)
    boardkit("init", "two.txt", "--members", "--guard", "guard.txt", "--admin", NEW.key)
    assert scopes("two.txt", NEW) == ()


def test_a_time_becomes_an_index_by_the_dates_of_other_members():
    wall = Wall("members")
    wall.grant("olga", "bo", "post", "admin")
    wall.grant("olga", "cy", "post")
    wall.post("bo")
    wall.post("cy")
    wall.wait(100)
    theft, first = wall.now, wall.size
    wall.grant("bo", "puppet", "post", at=0)
    wall.post("puppet", at=0)
    wall.post("cy")
    wall.post("bo", at=0)
    identity("olga").save("olga.key")
    arguments = (save(wall), key_of("bo"), "--compromised-since", theft.isoformat())
    shown = boardkit_json("revoke", *arguments, "--key", "olga.key")
    assert shown["doubt_from"] == first
    assert [each["index"] for each in shown["doubted"]] == [first, first + 3]


def test_nothing_starts_on_a_thiefs_approval_until_an_admin_asks_again(lead):
    lead.add_task("pay", approvers=["ada"])
    since = answer(ADA, "pay").index
    assert "pay" in boardkit("revoke", "team.txt", "ada").stdout
    held = lead.claim("pay")
    lead.revoke("ada", compromised_since=since)
    with pytest.raises(LeaseLost, match="approval"), held:
        pytest.fail("it started")
    assert (lead.claim("pay"), lead.standing("pay").why.code) == (None, "approval")
    lead.resolve("pay", "requeue", approvers=["bob"])
    answer(BOB, "pay")
    assert Worker(lead, lambda _: None).run(until_idle=True) == {"done": 1}
    assert verify(lead.url, strict=True, policy=Policy(require_done=["pay"])).ok


def test_a_step_runs_on_the_approval_of_whom_an_admin_has_asked(lead):
    def handle(lease):
        return lease.step("pay", lambda: "paid", approvers=[ADA])

    lead.add_task("order", safety="idempotent")
    Worker(lead, handle).run(until_idle=True)
    lead.grant(NEW, replaces="ada")
    answer(NEW, "order/pay")
    Worker(lead, handle).run(until_idle=True)
    assert lead.result("order", timeout=0) == "paid"


def test_only_an_admin_asks_again_and_never_after_a_denial(lead):
    with Client("team.txt", OLD) as maker:
        maker.add_task("pay", approvers=["ada"])
        with pytest.raises(NotPermitted):
            maker.resolve("pay", "requeue", approvers=[OLD])
    lead.add_task("plain")
    answer(ADA, "pay", "deny")
    for label, why in ("pay", "denied"), ("plain", "no approvers"):
        with pytest.raises(Refused, match=why):
            lead.resolve(label, "requeue", approvers=["bob"])


def test_a_claim_that_lands_just_after_an_admin_asked_again_starts_nothing(lead, monkeypatch):
    def overtaken(self, deliver=commit.Commit.run):
        monkeypatch.setattr(commit.Commit, "run", deliver)
        with Client("team.txt", home="elsewhere", identity=lead.identity) as admin:
            admin.resolve("pay", "requeue", approvers=["bob"])
        return deliver(self)

    lead.add_task("pay", approvers=["ada"])
    answer(ADA, "pay")
    monkeypatch.setattr(commit.Commit, "run", overtaken)
    assert lead.claim("pay") is None
    assert [each.kind for each in lead.read(last=3)] == ["resolve", "claim", "release"]
    assert verify("team.txt", strict=True).ok


def doubted(wall, who, since):
    wall.grant("olga", who, doubt_from=since)


def codes(wall, **settings):
    report = verify(pinned(wall), now=wall.now, policy=Policy(**settings))
    return [each.code for each in report.findings if each.severity == "error"]


def test_a_thiefs_grants_let_nobody_in_and_take_no_name_away():
    wall = team_wall()
    wall.grant("olga", "ada", "post", give_name="ada")
    wall.grant("olga", "root", "admin")
    since = wall.size
    wall.grant("root", "eve", "admin", "task", "work", give_name="ada")
    wall.grant("eve", "puppet", "work")
    finish(wall, "forged", "puppet")
    wall.add("eve", "approval", {"task": "build", "approved": True})
    approved = {"require": [Requirement("build", approved_by=["ada"])]}
    assert codes(wall, require_done=["forged"]) == codes(wall, **approved) == []
    doubted(wall, "root", since)
    assert codes(wall, require_done=["forged"]) == ["untrusted-key"]
    assert codes(wall, **approved) == ["not-approved"]
    wall.add("ada", "approval", {"task": "build", "approved": True})
    assert codes(wall, **approved) == []


def test_a_stolen_keys_denial_stands_and_its_witness_does_not():
    wall = team_wall()
    since = wall.size
    wall.add("cy", "approval", {"task": "build", "approved": False})
    wall.add("di", "approval", {"task": "build", "approved": True})
    signers = signers_file("bo", "cy", "di")
    assert codes(wall, signers=signers, min_witnesses=2) == []
    doubted(wall, "cy", since)
    assert codes(wall, signers=signers, min_witnesses=2) == ["too-few-witnesses"]
    approved = [Requirement("build", approved_by=["*"])]
    assert codes(wall, signers=signers, require=approved) == ["not-approved"]


def test_a_name_that_has_changed_hands_is_not_put_in_doubt(lead):
    since = lead.head.size
    lead.grant(NEW, replaces="ci")
    with pytest.raises(Refused, match=OLD.key):
        lead.revoke("ci", compromised_since=since)
    lead.revoke(OLD, compromised_since=since)
    assert scopes("team.txt", NEW) == ("task", "work")


def test_an_admin_cannot_put_its_own_grant_in_doubt(lead):
    granted = lead.grant(NEW, ["admin"])
    with Client("team.txt", NEW) as spare:
        with pytest.raises(Refused, match="your own grant"):
            spare.revoke(lead.identity, compromised_since="2999-01-01T00:00:00Z")
        spare.revoke(lead.identity, compromised_since=granted.index + 1)


def test_an_entry_that_waited_in_an_outbox_dates_only_what_it_had_seen():
    wall = team_wall()
    late, first = wall.sign("cy", "witness", {}), wall.size
    wall.wait(100)
    wall.post("bo", at=0)
    wall.append(late)
    with Client(save(wall), identity("olga")) as board:
        board.revoke(key_of("bo"), compromised_since=wall.now)
        assert board.read(last=1)[0].body["doubt_from"] == first


def test_a_thiefs_puppet_approves_nothing_and_a_rotation_inherits_nothing_from_it(lead):
    lead.add_task("pay", approvers=["bob"])
    since = lead.grant(ADA, ["admin"]).index + 1
    with Client("team.txt", ADA) as thief:
        thief.grant(puppet := Identity.generate(), ["admin"])
        thief.grant(OLD, ["admin"], name="boss")
    with Client("team.txt", puppet) as thief:
        thief.resolve("pay", "requeue", approvers=[puppet])
        thief.approve("pay")
    lead.revoke(ADA, compromised_since=since)
    assert (lead.claim("pay"), lead.standing("pay").why.code) == (None, "approval")
    assert {m.key for m in lead.members() if m.in_doubt} == {ADA.key, OLD.key, puppet.key}
    lead.grant(NEW, replaces=OLD)
    assert [(m.name, m.scopes) for m in lead.members() if m.key == NEW.key] == [
        ("ci", ("task", "work"))
    ]


def test_rotating_back_and_forth_locks_nobody_out(lead):
    for new, old in (NEW, OLD), (OLD, NEW), (NEW, OLD):
        lead.grant(new, replaces=old)
        assert (scopes("team.txt", new), scopes("team.txt", old)) == (("task", "work"), ())


def test_a_rotation_neither_drops_an_approval_nor_makes_a_squatters_count(lead):
    for label, approvers in ("approved", [ADA]), ("squatted", [ADA, BOB]):
        lead.add_task(label, needs=["boardkit-run"], approvers=approvers)
    answer(ADA, "approved")
    lead.grant(NEW, replaces="ada")
    answer(BOB, "squatted")
    assert lead.once("approved", lambda: "paid", approvers=["ada"]) == "paid"
    with pytest.raises(IdConflict, match="approver"):
        lead.once("squatted", lambda: "paid", approvers=["ada"])


def test_every_answer_that_a_gate_could_count_is_written(lead):
    lead.add_task("ship", approvers=["ada"])
    for _ in range(2):
        with pytest.raises(NotPermitted, match="only for gates"):
            answer(BOB, "ship", "deny")
        lead.post("time passes")
    assert len(lead.read(kind="approval")) == 2


def test_a_denial_that_an_admin_overtakes_is_not_taken_for_one(lead, monkeypatch):
    def overtaken(self, deliver=commit.Commit.run):
        monkeypatch.setattr(commit.Commit, "run", deliver)
        lead.resolve("pay", "requeue", approvers=["ada", "bob"])
        return deliver(self)

    lead.add_task("pay", approvers=["ada"])
    monkeypatch.setattr(commit.Commit, "run", overtaken)
    with pytest.raises(Refused, match="asked again"):
        answer(ADA, "pay", "deny")


@pytest.mark.parametrize("is_stolen", [False, True])
def test_an_approvers_new_key_can_deny_before_the_signers_list_it(lead, is_stolen):
    with Client("team.txt", OLD) as ci:
        ci.once("build", lambda: 1)
    answer(ADA, "build")
    Path("signers").write_text(f"ci {OLD.ssh_public_key}\nada {ADA.ssh_public_key}\n")
    policy = Policy(require=[Requirement("build", approved_by=["ada"])], signers="signers")
    lead.grant(BOB, ["admin", "post"])
    with Client("team.txt", BOB) as spare:
        rotated = spare.grant(NEW, replaces=ADA)
    assert verify(lead.url, policy=policy).ok
    answer(NEW, "build", "deny")
    if is_stolen:
        lead.revoke(BOB, compromised_since=rotated.index)
    assert "not-approved" in {each.code for each in verify(lead.url, policy=policy).findings}


@pytest.mark.slow
@pytest.mark.parametrize("lead", [GUARDS, []], ids=["guards", "no guards"], indirect=True)
def test_prove_says_what_its_receipt_cannot_show(lead):
    def said():
        return boardkit("prove", lead.url, "build", "--output", "receipt.json").stderr

    with Client("team.txt", OLD) as ci:
        ci.once("build", lambda: 1)
    assert "cannot show" not in said()
    answer(ADA, "build", "deny")
    assert "cannot show that its task was denied by ada" in said()
    lead.revoke(OLD, compromised_since=0)
    assert "cannot show that a thief may have written it" in said()


@pytest.mark.slow
@pytest.mark.parametrize("lead", [GUARDS, []], ids=["guards", "no guards"], indirect=True)
def test_prove_tells_of_an_approval_from_a_stolen_key(lead):
    lead.add_task("pay", approvers=[ADA])
    approval = answer(ADA, "pay")
    with Client("team.txt", OLD) as ci:
        ci.claim("pay").done()
    lead.revoke(ADA, compromised_since=approval.index)
    said = boardkit("prove", lead.url, "pay", "--output", "receipt.json").stderr
    assert "cannot show that a thief may have approved its task" in said
