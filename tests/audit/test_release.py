"""`[[require]]`: an honest release passes, and each way to cheat fails with its cause named."""

import io
import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from audit.scenes import finish, identity, pinned, save, serving, signer_line
from boardkit import InvalidInput, Policy, Requirement, load_policy, verify
from boardkit.audit.provenance import command_digest, describe_artifacts
from boardkit_cli.reports import ReportFormat
from support.walls import Wall, key_of

CONFIG = Path("boardkit.toml")
POLICY = """
signers = "signers"

[[require]]
task = "test/{commit}/*"
count = 3
by = ["ci@example.org"]
command = ["make", "test"]
result = { failed = 0 }

[[require]]
task = "build/{commit}"
by = ["builder@example.org"]
after = ["test/{commit}/*"]
artifacts = ["dist/*.whl"]
approved-by = ["*@people.example.org"]
"""
TESTED = {"command_sha256": command_digest(["make", "test"]), "failed": 0}
BUILD = "build/3f2a"


def person(name):
    return f"{name}@people.example.org {identity(name).ssh_public_key}\n"


@pytest.fixture(autouse=True)
def repository():
    CONFIG.write_text(POLICY)
    machines = signer_line("ci") + signer_line("builder")
    Path("signers").write_text(machines + person("ada") + person("bo"))
    Path("dist").mkdir()
    for name in "ab":
        Path(f"dist/{name}.whl").write_text(name)


def answer(wall, author, task=BUILD, approved=True, **fields):
    body = {"task": task, "approved": approved, "reason": "not today"}
    wall.add(author, "approval", body, **fields)


def release(
    commit="3f2a", legs="abc", tester="ci", tested=TESTED, builder="builder", approver="ada", **odd
):
    wall = Wall()
    for leg in legs:
        finish(wall, f"test/{commit}/{leg}", tester, tester, result=tested)
    seen = wall.size - odd.pop("unseen", 0)
    wall.task(builder, f"build/{commit}")
    claim = wall.claim(builder, f"build/{commit}", seen=seen, **odd)
    made = {"artifacts": describe_artifacts(["dist"])}
    wall.done(builder, f"build/{commit}", claim, result=made, **odd)
    if approver:
        answer(wall, approver, f"build/{commit}")
    return wall


def judge(wall, *require, **more):
    """With these requirements, or else those of the file."""
    asked = {"variables": {"commit": "3f2a"}, "signers": "signers"} | more
    policy = Policy(require=require or load_policy(CONFIG).require, **asked)
    return verify(io.BytesIO(wall.data), board=wall.id, now=wall.now, policy=policy)


def fault(report):
    [found] = [each for each in report.findings if each.severity == "error"]
    assert found.message in [each.message for each in report.checks if not each.ok]
    return f"{found.code}: {found.message}"


def test_an_honest_release_passes_and_says_why(verdict):
    wall = release()
    finish(wall, "something else", "eve", "eve")
    report = verdict(save(wall), "--var", "commit=3f2a", "--strict", "--require-gate")
    *tests, build = report["checks"]
    assert [each["subject"] for each in tests] == [f"test/3f2a/{leg}" for leg in "abc"]
    assert f'ran ["make", "test"] (SHA-256 {TESTED["command_sha256"]})' in tests[0]["message"]
    for fact in (
        "'build/3f2a' was done by builder@example.org at 2026-06-01T09:00:00.000Z, in entry #12",
        "it began after 'test/3f2a/a', 'test/3f2a/b', 'test/3f2a/c'",
        "it was approved by ada@people.example.org in entry #13",
        f"dist/a.whl (SHA-256 {sha256(b'a').hexdigest()})",
    ):
        assert fact in build["message"]


@pytest.mark.parametrize("form", ReportFormat)
def test_every_format_explains_a_pass_and_a_failure(run, form):
    asked = ("--var", "commit=3f2a", "--format", form)
    passed = run("verify", save(release()), *asked).out
    assert "was done by builder@example.org" in passed
    assert sha256(b"b").hexdigest() in passed
    failed = run("verify", save(release(builder="ci")), *asked, exits=1).out
    assert "was done by ci@example.org; it must be builder@example.org" in failed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"builder": "ci"}, "untrusted-key: 'build/3f2a' was done by ci@example.org; it must be"),
        ({"builder": "eve", "name": "builder"}, "(calling itself builder), who is not among the"),
        ({"legs": "ab"}, "not-done: 3 tasks must match 'test/3f2a/*', and the board has only 2"),
        ({"unseen": 1}, "out-of-order: 'build/3f2a' began before 'test/3f2a/c' ended"),
        ({"approver": None}, "not-approved: 'build/3f2a' must be approved by *@people.example"),
        ({"approver": "builder"}, "builder@example.org answered, but did the task"),
        ({"approver": "ci"}, "ci@example.org answered, but is not one of those"),
        ({"approver": "eve"}, "(calling itself eve) answered, but is not one of those"),
    ],
)
def test_a_dishonest_release_fails_with_its_cause(change, cause):
    assert cause in fault(judge(release(**change)))


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (TESTED | {"command_sha256": command_digest(["true"])}, "ran another command (SHA-256"),
        (TESTED | {"command_sha256": "0", "command": ["true"]}, 'ran ["true"]'),
        ({"failed": 0, "command": ["make", "test"]}, "has no command in its receipt; it must run"),
        (TESTED | {"failed": 12}, "failed is 12; it must be 0"),
        (TESTED | {"failed": False}, "failed is false; it must be 0"),
        (TESTED | {"failed": "0"}, 'failed is "0"; it must be 0'),
        ({"command_sha256": TESTED["command_sha256"]}, "failed is missing; it must be 0"),
    ],
)
def test_one_leg_with_another_command_or_result_fails(result, cause):
    wall = Wall()
    for leg, each in zip("abc", (TESTED, result, TESTED), strict=True):
        finish(wall, f"test/3f2a/{leg}", "ci", result=each)
    assert cause in fault(judge(wall, load_policy(CONFIG).require[0]))


@pytest.mark.parametrize(
    "result", [None, 7, [], "x", {"artifacts": 7}, {"artifacts": [7, {"name": "dist/a.whl"}]}]
)
def test_a_result_of_any_other_shape_meets_nothing(result):
    wall = Wall()
    finish(wall, BUILD, "ci", result=result)
    asked = Requirement(BUILD, artifacts="dist/a.whl", command=["x"], result={"a": {"b": 0}})
    codes = {each.code for each in judge(wall, asked).findings}
    assert codes == {"wrong-artifact", "wrong-command", "wrong-result"}


def test_a_nested_result_may_have_more_fields():
    wall = Wall()
    finish(wall, BUILD, "ci", result={"tests": {"failed": 0.0, "ran": [1]}, "sha": "3f2a"})
    assert judge(wall, Requirement(BUILD, result={"tests": {"failed": 0}, "sha": "{commit}"}))
    for wanted in ({"tests": {"ran": [True]}}, {"tests": {}}, {"absent": None}):
        assert not judge(wall, Requirement(BUILD, result=wanted))


def test_an_earlier_commit_proves_nothing_about_this_one():
    wall = release("1111")
    assert [each.message for each in judge(wall).findings] == [
        "no task matches 'test/3f2a/*'",
        "no task matches 'build/3f2a'",
    ]
    wall = release(approver=None)
    finish(wall, "build/1111", "builder")
    answer(wall, "ada", "build/1111")
    assert fault(judge(wall)).endswith("nobody has answered")


@pytest.mark.parametrize("commit", ["*", "3f*", "3f2?", "[3]f2a", "{commit}"])
def test_a_variables_value_is_text(commit):
    assert not judge(release(), variables={"commit": commit})
    assert judge(release(commit), variables={"commit": commit})
    asked = Requirement(BUILD, artifacts="dist/{commit}.whl")
    assert not judge(release(), asked, variables={"commit": commit})


def test_only_a_star_is_special_and_double_braces_are_text():
    wall = Wall()
    finish(wall, "a1", "ci", result={"command_sha256": command_digest(["${HOME}", "{}"])})
    assert judge(wall, Requirement("*a*1*", command=["${{HOME}}", "{}"]))
    assert not any(judge(wall, Requirement(each)) for each in ("a?", "a[1]", "a1*1", "a", "A1"))


@pytest.mark.parametrize("folder", ["dist", "downloaded/here"])
@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda folder: (folder / "a.whl").write_text("b"), "a.whl' was changed: its SHA-256 is"),
        (lambda folder: (folder / "c.whl").write_text("a"), "c.whl' was added"),
        (lambda folder: (folder / ".c.whl").write_text("c"), ".c.whl' was added"),
        (lambda folder: (folder / "b.whl").unlink(), "b.whl' is missing"),
    ],
)
def test_a_changed_added_or_missing_artifact_fails(folder, tamper, cause):
    wall = release()
    shutil.move("dist", folder)
    for pattern in (f"{folder}/*.whl", f"./{folder}/", f"{folder}/**/*.whl"):
        assert judge(wall, Requirement(BUILD, artifacts=pattern))
    tamper(Path(folder))
    for pattern in (f"{folder}/*.whl", f"./{folder}/", f"{folder}/**/*.whl"):
        assert cause in fault(judge(wall, Requirement(BUILD, artifacts=pattern)))


def test_every_artifact_pattern_must_match_a_file():
    asked = Requirement(BUILD, artifacts=["dist/*.whl", "dist/*.zip"])
    assert "'dist/*.zip' is missing" in fault(judge(release(), asked))


def test_files_of_one_name_cannot_change_places():
    for system in ("linux", "mac"):
        Path("dist", system).mkdir()
        Path("dist", system, "app").write_text(system)
    wall = release()
    assert judge(wall, Requirement(BUILD, artifacts="dist/*/app"))
    Path("dist/linux/app").write_text("mac")
    assert "was changed" in fault(judge(wall, Requirement(BUILD, artifacts="dist/*/app")))
    shutil.move("dist", "moved")
    assert not judge(wall, Requirement(BUILD, artifacts="moved/*/app"))


def test_a_matrix_of_builds_shares_the_files_and_each_must_have_made_one():
    wall, asked = Wall(), Requirement("build/*", artifacts="dist/*.whl")
    for name in "ab":
        made = {"artifacts": describe_artifacts([f"dist/{name}.whl"])}
        finish(wall, f"build/{name}", "builder", result=made)
    assert judge(wall, asked)
    finish(wall, "build/c", "builder")
    assert "'build/c' has none of the artifacts" in fault(judge(wall, asked))


def test_artifacts_start_from_the_settings_folder(run, monkeypatch):
    save(release())
    Path("deeper").mkdir()
    monkeypatch.chdir("deeper")
    run("verify", "../wall.txt", "--config=../boardkit.toml", "--var=commit=3f2a")
    lost = run("verify", "../wall.txt", "--var=commit=3f2a", exits=2)
    assert "Is boardkit.toml in this folder?" in lost.err


def test_a_denial_fails_it_whenever_it_came():
    denied = release(approver=None)
    answer(denied, "eve")
    answer(denied, "bo", approved=False)
    answer(denied, "ada")
    assert "was denied by bo@people.example.org in entry #14: 'not today'" in fault(judge(denied))
    approved = release()
    answer(approved, "bo", approved=False)
    assert "was denied by bo@people.example.org" in fault(judge(approved))


def test_with_artifacts_an_answer_must_have_seen_the_receipt():
    wall = release(approver=None)
    answer(wall, "ada", seen=wall.size - 1)
    assert "answered before seeing the receipt" in fault(judge(wall))
    assert judge(wall, Requirement(BUILD, approved_by="ada@people.example.org"))
    answer(wall, "ada")
    assert judge(wall)


def test_an_approval_that_is_no_answer_does_not_count():
    wall, asked = Wall(), Requirement(BUILD, approved_by="ada@people.example.org")
    answer(wall, "ada")
    finish(wall, BUILD, "builder")
    answer(wall, "ada", seen=1)
    answer(wall, "ada", approved="false")
    wall.add("ada", "approval", {"task": [BUILD], "approved": True})
    assert fault(judge(wall, asked)).endswith("nobody has answered")


def test_an_approver_cannot_approve_their_own_work():
    asked = Requirement(BUILD, approved_by="*@people.example.org")
    assert "but did the task" in fault(judge(release(builder="ada"), asked))


def test_after_needs_trusted_receipts_for_something():
    asked = Requirement(BUILD, after="test/*")
    assert "which no other task matches" in fault(judge(release(legs=""), asked))
    assert "who is not among the signers" in fault(judge(release(tester="eve"), asked))
    wall = release()
    assert judge(wall, Requirement(BUILD, after="*/3f2a*"))
    wall.task("ci", "test/late")
    assert "'test/late' has no `done` receipt" in fault(judge(wall, asked))


def test_after_goes_by_the_claim_that_won():
    wall = Wall()
    wall.task("olga", BUILD)
    claim = wall.claim("builder", BUILD)
    finish(wall, "test", "ci")
    wall.claim("builder", BUILD, seen=1)
    wall.claim("builder", BUILD, attempt=2)
    wall.done("builder", BUILD, claim)
    assert "began before 'test' ended" in fault(judge(wall, Requirement(BUILD, after="test")))


def test_a_task_closed_by_hand_never_meets_a_requirement():
    wall = Wall(opener="ci")
    wall.task("ci", BUILD)
    wall.claim("builder", BUILD)
    wall.resolve("ci", BUILD, 1, "done", result=TESTED)
    assert "closed by hand" in fault(judge(wall, Requirement(BUILD), accept_resolved=True))


def test_newest_judges_only_the_last_task_added_and_age_applies_to_its_receipt():
    wall = Wall()
    wall.task("ci", "nightly/2")
    finish(wall, "nightly/1", "ci")
    wall.wait(100)
    wall.post("ci")
    assert not judge(wall, Requirement("nightly/*"))
    assert judge(wall, Requirement("nightly/*", newest=True, count=2, max_age=100))
    assert not judge(wall, Requirement("nightly/*", newest=True, count=3))
    assert "too-old" in fault(judge(wall, Requirement("nightly/*", newest=True, max_age=99)))
    assert "too-old" in fault(judge(wall, Requirement("nightly/1", max_age=999), max_age=99))
    wall.task("ci", "nightly/0")
    newest = fault(judge(wall, Requirement("nightly/*", newest=True)))
    assert newest == "not-done: 'nightly/0' is not done (queued): ready"


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("x,builder@example.org", True),
        ("*@example.org", True),
        ("*@example.org,!builder@*", False),
        ("Builder@example.org", False),
        ('builder@example.org valid-before="20200101"', False),
        ('builder@example.org namespaces="git"', False),
    ],
)
def test_a_principal_holds_only_as_its_own_line_says(line, counts):
    eve = f"{line} {identity('eve').ssh_public_key}\n" + signer_line("eve")
    Path("signers").write_text(eve + signer_line("builder"))
    asked = Requirement(BUILD, by="builder@example.org")
    assert judge(release(builder="eve"), asked).ok == counts


def test_without_signers_a_name_is_one_that_an_admin_had_granted():
    def by(name, task, **more):
        return judge(wall, Requirement(task, by=name), signers=None, **more)

    wall = Wall("members")
    wall.grant("olga", "eve", "work")
    wall.grant("olga", "bo", "work")
    wall.task("olga", "one")
    claim = wall.claim("eve", "one", name="builder")
    wall.done("eve", "one", claim, name="builder")
    for own_choice in ("builder", "olga"):
        with pytest.raises(InvalidInput, match="not a name that an admin granted"):
            by(own_choice, "one")
    wall.grant("olga", "bo", "work", give_name="Builder")
    finish(wall, "two", "bo")
    wall.grant("olga", "eve", "work", give_name="builder")
    finish(wall, "three", "bo")
    assert f"key {key_of('eve')[:8]} (calling itself builder)" in fault(by("builder", "one"))
    assert [by("BUILDER", task).ok for task in ("two", "three")] == [True, False]
    wall.grant("olga", "*", "admin")
    assert "open-board" in fault(by("builder", "two", trust_anyone=True))


def test_a_name_that_the_board_granted_is_not_said_to_be_the_keys_own_choice():
    wall = Wall()
    wall.grant("olga", "eve", "work", give_name="builder")
    finish(wall, BUILD, "eve")
    assert "(which the board calls builder), who is not" in fault(judge(wall, Requirement(BUILD)))


def test_anyone_can_open_a_board_and_grant_a_name_so_it_must_be_pinned():
    wall = Wall("members", opener="eve")
    wall.grant("eve", "bo", "work", give_name="builder")
    finish(wall, BUILD, maker="eve")
    policy = Policy(require=Requirement(BUILD, by="builder"), trust_anyone=True)
    assert "no id is pinned" in fault(verify(save(wall), policy=policy))


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("approved-by", "approved_by", "Did you mean approved-by?"),
        ("artifacts", "artifact", "Did you mean artifacts?"),
        ("[[require]]", "[[requires]]", "Did you mean require?"),
        ("count = 3", "count = 3\nstrict = true", "Move it above the first [[require]]"),
        ("count = 3", "count = 0", "1 or more"),
        ("count = 3", "count = true", "whole number"),
        ("count = 3", 'newest = "false"', "true or false"),
        ('task = "build/{commit}"', "", "needs a task"),
        ('["ci@example.org"]', "[]", "by is empty"),
        ('["ci@example.org"]', '["ci@example.org", "cl@example.org"]', "not a principal"),
        ('["ci@example.org"]', '["ci"]', "ci@example.org"),
        ("*@people", "*@poeple", "not a principal"),
        ('["dist/*.whl"]', '[""]', "artifacts is empty"),
        ('["make", "test"]', '"make test"', "list of arguments"),
        ('["make", "test"]', '["sleep", 1]', "list of strings"),
        ("{ failed = 0 }", "{}", "result is empty"),
        ("{ failed = 0 }", "{ day = 2026-01-01 }", "JSON values"),
        ("{ failed = 0 }", '"ok"', "JSON values"),
        ("build/{commit}", "build/{comit}", "'comit' is not set"),
    ],
)
def test_a_wrong_setting_is_wrong_use(run, right, wrong, cause):
    CONFIG.write_text(POLICY.replace(right, wrong))
    assert cause in run("verify", save(release()), "--var=commit=3f2a", exits=2).err


@pytest.mark.parametrize("given", [[], ["commit="], ["commit= "], ["commit"], ["commit=a"] * 2])
def test_an_unset_variable_is_wrong_use(run, given):
    flags = [f"--var={each}{'b' * at}" for at, each in enumerate(given)]
    run("verify", save(release()), *flags, exits=2)


def test_python_refuses_what_the_file_refuses():
    for variables in ({}, {"commit": ""}, {"commit": None}):
        with pytest.raises(InvalidInput, match="commit"):
            judge(release(), variables=variables)
    with pytest.raises(InvalidInput, match="Requirement"):
        Policy(require=["build"])


def test_a_variable_that_nothing_uses_is_pointed_out():
    assert "no requirement uses" in judge(release(), Requirement("build/*")).unproven[-1]


def test_signing_needs_no_variables_and_a_receipt_file_meets_no_requirement(run):
    run("prove", pinned(release()), BUILD, "--output=build.receipt")
    assert "whole board" in run("verify", "build.receipt", "--var=commit=3f2a", exits=2).err


@pytest.mark.slow
def test_it_waits_for_legs_and_an_approval_but_not_after_a_denial(run):
    wall = release()
    stages = ["".join(f"{line}\n" for line in wall.lines[:size]) for size in (4, 12, 13, 14)]
    asked = ("--kind=text", "--var=commit=3f2a", "--wait=1d")
    with serving(*stages) as server:
        report = json.loads(run("verify", server.url, *asked, "--format=json").out)
    assert report["head"]["size"] == 14
    denied = release(approver=None)
    answer(denied, "bo", approved=False)
    assert "was denied" in run("verify", save(denied), *asked, exits=1).out


def test_it_does_not_wait_for_a_task_that_was_denied_its_start(run):
    wall = Wall("members")
    wall.task("olga", BUILD, approvers=[key_of("olga")])
    answer(wall, "olga", approved=False)
    asked = ("--no-config", "--require-done", BUILD, "--wait=1d")
    why = f"is not done (denied): denied by olga ({key_of('olga')[:8]}): 'not today'"
    assert why in run("verify", pinned(wall), *asked, exits=1).out


NAMES = st.sampled_from([None, "ci@example.org", "builder@example.org", "*@people.example.org"])
TASKS = st.sampled_from(["test/{commit}/*", "test/*/a", "build/{commit}", "build/*", "*"])
REQUIREMENTS = st.builds(
    Requirement,
    TASKS,
    count=st.sampled_from([1, 1, 3]),
    newest=st.booleans(),
    max_age=st.sampled_from([None, None, 5, 500]),
    by=st.none() | NAMES,
    after=st.none() | st.none() | TASKS,
    artifacts=st.sampled_from([None, None, None, "dist/*"]),
    result=st.sampled_from([None, None, None, {"failed": 0}]),
    approved_by=st.none() | st.none() | NAMES,
)
RELEASES = st.fixed_dictionaries(
    {},
    optional={
        "legs": st.just("ab"),
        "tester": st.just("eve"),
        "builder": st.just("ci"),
        "approver": st.none(),
        "unseen": st.just(1),
    },
)
OTHER_GATES = st.fixed_dictionaries(
    {},
    optional={
        "require_done": st.just("test/*"),
        "require_complete": st.just(True),
        "max_age": st.sampled_from([5, 500]),
        "min_witnesses": st.sampled_from([1, 2]),
    },
)


@pytest.mark.slow
@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(RELEASES, OTHER_GATES, st.lists(REQUIREMENTS, min_size=1, max_size=3))
def test_adding_a_requirement_never_turns_red_into_green(change, gates, requirements):
    wall = release(**change)
    wall.wait(10)

    def passes(require, **more):
        variables = {"commit": "3f2a"} if require else {}
        policy = Policy(require=require, variables=variables, signers="signers", **more)
        return verify(io.BytesIO(wall.data), now=wall.now, policy=policy).ok

    together = passes(requirements, **gates)
    assert together == all(passes([each], **gates) for each in requirements)
    if gates and together:
        assert passes([], **gates)
