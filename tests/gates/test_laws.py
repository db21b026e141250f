"""The gates of docs/reference/verify.md, held against a reference and against their own laws.

`python benchmarks/verdicts.py --replay SEED` prints the board and the policy of a seed.
"""

import functools
import re
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from boardkit import Identity, InvalidInput
from boardkit.audit.verify import Auditor
from boardkit.testing import MemoryBoard
from gates.boards import other_board, random_board, read
from gates.policies import (
    POLICIES_PER_BOARD,
    SETTINGS,
    TIGHTENINGS,
    Product,
    Signer,
    deciding_settings,
    random_policy,
    tighten,
    without,
)
from gates.reference import FAIL, PASS, WRONG_USE, Run, names_a_task, verdict
from support.marks import slow
from support.walls import Wall, key_of, seed_of

BOARDS = 90
SHARES = 4


@functools.cache
def cases_of(number):
    board, first = random_board(number), number * POLICIES_PER_BOARD
    seeds = range(first, first + POLICIES_PER_BOARD)
    policies = {seed: random_policy(board, seed) for seed in seeds}
    return board, [
        (s, policy, verdict(board, policy, board.files)) for s, policy in policies.items()
    ]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """`cases(numbers)` yields each (product, seed, policy, reference's verdict) of those boards."""

    @functools.cache
    def product_of(number):
        return Product(cases_of(number)[0], tmp_path_factory.mktemp("gates"))

    return lambda numbers: ((product_of(n), *case) for n in numbers for case in cases_of(n)[1])


@pytest.mark.parametrize("share", [0, *slow(range(1, SHARES))])
def test_the_verdict_is_the_references(cases, share):
    disagreements = {
        seed: f"{actual}, not {expected}"
        for product, seed, policy, expected in cases(range(share, BOARDS, SHARES))
        if (actual := product.verdict(policy)) != expected
    }
    assert not disagreements


@pytest.mark.slow
def test_on_a_private_board_a_member_gets_the_references_verdict_and_a_stranger_no_other(tmp_path):
    audrey, outcomes = Identity(seed_of("audrey")), Counter()
    for number in range(20):
        board = random_board(number, is_private=True)
        product = Product(board, tmp_path / str(number))
        for seed in range(number * POLICIES_PER_BOARD, (number + 1) * POLICIES_PER_BOARD):
            policy = random_policy(board, seed)
            expected = verdict(board, policy, board.files)
            settings = {name for each in policy.get("require", ()) for name in each}
            needs_key = bool(settings & {"result", "command", "artifacts"})
            for product.key in (audrey, None):
                is_wrong = needs_key and product.key is None
                assert product.verdict(policy) == (WRONG_USE if is_wrong else expected), seed
            outcomes[needs_key, expected] += 1
    assert all(outcomes[needs_key, each] for needs_key in (True, False) for each in (PASS, FAIL))


@pytest.mark.slow
@pytest.mark.parametrize("setting", TIGHTENINGS)
def test_stricter_never_passes_more(cases, setting):
    """It adds the setting to failures, and takes it out of passes that seem to need it."""
    failures, loosened = 0, []
    for product, seed, policy, expected in cases(range(BOARDS)):
        if expected == FAIL and seed % len(TIGHTENINGS) == TIGHTENINGS.index(setting):
            looser, stricter = policy, tighten(product.board, policy, setting, seed)
        elif expected == PASS and deciding_settings(product.board, policy, [setting]):
            looser, stricter = without(policy, setting), policy
        else:
            continue
        if names_a_task(looser) and len(loosened) < 5:
            failures += expected == FAIL
            if product.verdict(stricter) == PASS and product.verdict(looser) == FAIL:
                loosened.append(seed)
    assert not loosened
    assert failures >= 10


@pytest.mark.parametrize("share", range(2))
def test_a_label_means_the_same_as_a_flag_and_in_a_requirement(cases, share):
    verdicts = Counter()
    for product, seed, policy, _ in cases(range(BOARDS)):
        if seed % POLICIES_PER_BOARD != share:
            continue
        labels = [label for label in product.board.tasks if not set(label) & set("*?[")]
        label = [*labels, "absent"][seed // POLICIES_PER_BOARD % (len(labels) + 1)]
        others = ("require", "require_done", "accept_resolved", "artifacts_from")
        rest = functools.reduce(without, others, policy)
        as_flag = product.verdict(rest | {"require_done": [label]})
        assert product.verdict(rest | {"require": [{"task": label}]}) == as_flag, (seed, label)
        verdicts[as_flag] += 1
    assert min(verdicts[PASS], verdicts[FAIL]) > BOARDS / 5


def incidents_of(board, policy):
    """What else happened to the required tasks, as (what, the entry's index)."""
    run = Run(board, policy, {})
    required = {label for each in policy.get("require", []) for label in run.required_by(each)}
    required |= {
        label for each in policy.get("require_done", []) for label in run.shell_matches(each)
    }
    for label in (label for label in board.tasks if required & {label, *run.ancestors(label)}):
        yield from (("denial", e.index) for e in run.answers(label) if not e.body["approved"])
        yield from (("failed run", e.index) for e in run.effects(label, "fail"))
        resolves = run.effects(label, "resolve")
        yield from (("requeue", e.index) for e in resolves if e.body["outcome"] == "requeue")
    for receipt in map(run.ending, required):
        for grant in (e for e in board.entries if e.kind == "grant" and e.index > receipt.index):
            had_scopes = board.keys.latest(receipt.key, grant.index)["scopes"]
            if grant.body["key"] == receipt.key and had_scopes and not grant.body["scopes"]:
                yield "revocation", grant.index


@pytest.mark.parametrize("what", ["denial", "requeue", "failed run", "revocation"])
def test_a_pass_hides_nothing(cases, what):
    checked, hidden = 0, {}
    for product, seed, policy, expected in cases(range(BOARDS)):
        happened = incidents_of(product.board, policy) if expected == PASS else []
        if indexes := {index for kind, index in happened if kind == what}:
            told = re.findall(r"#(\d+)", " ".join(product.report(policy).incidents))
            hidden[seed], checked = indexes - set(map(int, told)), checked + 1
    assert checked >= 10
    assert not {seed: indexes for seed, indexes in hidden.items() if indexes}


def test_a_wait_gives_up_only_where_no_later_text_passes(cases, monkeypatch):
    class Waited(Exception):
        pass

    def wait(*_):
        raise Waited

    monkeypatch.setattr(Auditor, "advance", wait)
    checked = 0
    for product, seed, policy, expected in cases(range(BOARDS)):
        if expected == PASS and seed % 2:
            lines = product.board.data.splitlines(keepends=True)
            so_far = MemoryBoard(b"".join(lines[: Random(seed).randrange(len(lines))]).decode())
            with suppress(Waited, InvalidInput):  # A name may not have been granted yet.
                assert product.report(policy | {"wait": 600}, so_far).ok, seed
            checked += 1
    assert checked > BOARDS


def test_the_cases_are_not_vacuous(cases):
    verdicts, deciders = Counter(), Counter()
    for product, _, policy, expected in cases(range(BOARDS)):
        verdicts[expected] += 1
        rare = [setting for setting in SETTINGS if not deciders[setting]]
        deciders.update(deciding_settings(product.board, policy, rare))
    assert len(verdicts) == 3
    assert min(verdicts[PASS], verdicts[FAIL]) >= verdicts.total() / 3
    assert not [setting for setting in SETTINGS if not deciders[setting]]


# Corners that the random boards seldom reach.


def run(wall, label, **fields):
    wall.task("olga", label)
    wall.done("bo", label, wall.claim("bo", label), **fields)


def a_waived_repeat_under_require_complete(wall):
    wall.task("olga", "a")
    first = wall.claim("bo", "a")
    wall.resolve("olga", "a", 1, "requeue")
    wall.done("bo", "a", wall.claim("bo", "a", 2))
    wall.done("bo", "a", first)
    waivers = [(finding.fingerprint, None) for finding in read(wall).findings]
    return {"require_complete": True, "waivers": waivers}


def a_denied_step_of_a_done_task(wall):
    wall.task("olga", "a")
    claim = wall.claim("bo", "a")
    wall.task("bo", "a/step", needs=["boardkit-run"], approvers=[key_of("olga")])
    wall.add("olga", "approval", {"task": "a/step", "approved": False})
    wall.done("bo", "a", claim)
    return {"require_done": ["a*"]}


def a_thief_requeues_a_failed_step_of_a_done_task(wall):
    wall.grant("olga", "adam", "admin")
    wall.task("olga", "a")
    claim = wall.claim("bo", "a")
    wall.task("bo", "a/step", needs=["boardkit-run"])
    wall.fail("bo", "a/step", wall.claim("bo", "a/step"))
    wall.resolve("adam", "a/step", 1, "requeue")
    wall.done("bo", "a", claim)
    wall.grant("olga", "adam", doubt_from=0)
    return {"no_failed_tasks": True}


def a_receipt_after_a_signers_entry_from_the_future(wall):
    wall.witness("olga", at=3600)
    run(wall, "a")
    signers = [
        Signer(key_of("olga")),
        Signer(key_of("bo"), ("bo",), before_ms=wall.now_ms + 60_000),
    ]
    return {"require_done": ["a"], "signers": signers}


def a_receipt_backdated_behind_its_keys_own_late_entry(wall):
    signers = [Signer(key_of("bo"), ("bo",), before_ms=wall.now_ms + 60_000)]
    wall.wait(3600)
    wall.witness("bo")
    wall.task("olga", "a", at=0)
    wall.done("bo", "a", wall.claim("bo", "a", at=0), at=0)
    return {"require_done": ["a"], "signers": signers}


def a_name_in_another_letter_case(wall):
    wall.grant("olga", "bo", "work", give_name="builder")
    run(wall, "a")
    return {"require": [{"task": "a", "by": ["Builder"]}]}


def a_receipt_dated_ahead_into_its_keys_validity(wall):
    run(wall, "a", at=7200)
    signers = [Signer(key_of("bo"), ("bo",), after_ms=wall.now_ms + 3_600_000)]
    return {"require_done": ["a"], "signers": signers}


def a_strangers_false_checkpoint_under_trust_anyone(wall):
    false = ("eve", (1, "1" * 64))
    return {"trust_anyone": True, "witnessed_on": [("bo", (1, wall.root(1))), false]}


def only_a_strangers_checkpoint_under_trust_anyone(wall):
    return {"trust_anyone": True, "witnessed_on": [("eve", (1, wall.root(1)))]}


def a_checkpoint_by_a_listed_key_that_is_not_yet_valid(wall):
    signers = [Signer(key_of("bo"), ("bo",), after_ms=wall.now_ms + 60_000)]
    return {"witness_signers": signers, "witnessed_on": [("bo", (1, wall.root(1)))]}


def an_empty_variable_that_nothing_uses(wall):
    run(wall, "a")
    return {"require": [{"task": "a"}], "variables": {"commit": ""}}


def an_unknown_name_where_no_key_counts(wall):
    wall.grant("olga", "*", "work")
    run(wall, "a")
    return {"require": [{"task": "a", "by": ["nobody"]}]}


def artifacts_from_with_no_artifacts(wall):
    run(wall, "a")
    return {"require": [{"task": "a"}], "artifacts_from": "one"}


def witness_signers_with_no_other_board(wall):
    return {"witness_signers": [Signer(key_of("bo"))]}


@pytest.mark.parametrize(
    "story",
    [
        a_waived_repeat_under_require_complete,
        a_denied_step_of_a_done_task,
        a_thief_requeues_a_failed_step_of_a_done_task,
        a_receipt_after_a_signers_entry_from_the_future,
        a_receipt_backdated_behind_its_keys_own_late_entry,
        a_name_in_another_letter_case,
        a_receipt_dated_ahead_into_its_keys_validity,
        a_strangers_false_checkpoint_under_trust_anyone,
        only_a_strangers_checkpoint_under_trust_anyone,
        a_checkpoint_by_a_listed_key_that_is_not_yet_valid,
        an_empty_variable_that_nothing_uses,
        an_unknown_name_where_no_key_counts,
        artifacts_from_with_no_artifacts,
        witness_signers_with_no_other_board,
    ],
)
def test_the_verdict_on_a_small_board_is_the_references(story, tmp_path):
    wall = Wall("members")
    wall.grant("olga", "bo", "task", "work")
    policy = story(wall) | {"board": wall.id}
    board = read(wall)
    board.other, board.files["one"] = other_board(board, policy.get("witnessed_on", [])), {}
    assert Product(board, tmp_path).verdict(policy) == verdict(board, policy, board.files)


def test_a_stale_grant_is_not_reported_as_the_revocation(tmp_path):
    wall = Wall("members")
    wall.grant("olga", "bo", "work")
    run(wall, "a")
    revocation = wall.size
    wall.grant("olga", "bo")
    wall.grant("olga", "bo", "work", seen=revocation)
    report = Product(read(wall), tmp_path).report({"require_done": ["a"], "board": wall.id})
    assert f"#{revocation}" in " ".join(report.incidents)
