"""Seeded policies for a board, and the way to hand one to the verifier.

A policy that is drawn blindly nearly always fails, for several reasons at once, and then a wrong
rule cannot show. So most policies start from one that the reference passes, and grow stricter
until about the first setting that fails.
"""

import base64
import io
import math
import os
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

import boardkit
from gates.boards import COMMANDS, EVERYBODY, ROLES, STRANGERS, checkpoint_text, random_head
from gates.reference import FAIL, PASS, WRONG_USE, verdict
from support.walls import key_of

POLICIES_PER_BOARD = 20
PATTERNS = [
    "test/c1/*",
    "test/*",
    "build/*",
    "build/c1/*",
    "build/*",
    "deploy*",
    "*/+",
    "lint*",
    "*",
]
SHELL_PATTERNS = ["test/c1/?", "test/c1/[ab]", "test/c?/[!a]", "lint[ab]"]
GLOBS = ["dist", "dist/*", "dist/*.whl", "dist/*/app", "dist/linux", "dist/linux/app"]
MOVED_GLOBS = ["got", "got/*", "got/*.whl", "got/*/app", "got/linux", "got/app", "got/dist/*"]
REQUIREMENT_SETTINGS = [
    *("count", "max_age", "by", "after", "command", "result", "artifacts", "approved_by")
]
RUN_SETTINGS = [
    *("require", "require_done", "require_complete", "no_failed_tasks", "max_age", "min_witnesses"),
    *("strict", "fail_on", "checkpoint", "witnessed_on", "require_gate"),
]
# Everything that the first law does not list as loosening.
TIGHTENINGS = RUN_SETTINGS + [f"require.{name}" for name in REQUIREMENT_SETTINGS]
LOOSENINGS = ["waivers", "require.newest", "accept_resolved", "trust_anyone", "allow_noise"]
# These say which board and which files are meant.
SUBJECTS = ["board", "artifacts_from"]
SIGNERS_SETTINGS = ["signers", "signers.after_ms", "signers.before_ms", "witness_signers"]
SETTINGS = [*TIGHTENINGS, *LOOSENINGS, *SUBJECTS, *SIGNERS_SETTINGS, "variables"]


class Signer(NamedTuple):
    """One line of a signers file."""

    key: str
    names: tuple = ()
    after_ms: float = -math.inf
    before_ms: float = math.inf


def random_policy(board, seed):
    draw = Draw(board, Random(f"policy {seed}"))
    is_blind = draw.chance(0.1)
    for _ in range(draw.pick([1, 3, 6])):
        policy = draw.start()
        if is_blind or draw.passes(policy):
            break
    for _ in range(draw.pick([0, 2, 4, 6])):
        stricter = draw.grow(policy)
        if is_blind or draw.passes(stricter):
            policy = stricter
        elif draw.chance(0.35):
            policy = stricter
            break
    return draw.misuse(policy) if draw.chance(0.02) else policy


def tighten(board, policy, setting, seed):
    """The policy with one of TIGHTENINGS added. It is unchanged if that has no room for more."""
    return Draw(board, Random(f"stricter {seed}")).tighten(policy, setting)


def without(policy, setting):
    outer, _, inner = setting.partition(".")
    if not inner or outer not in policy:
        dropped = {outer, "variables"} if outer == "require" else {outer}
        return {name: value for name, value in policy.items() if name not in dropped or inner}
    if outer == "signers":
        default = {inner: Signer._field_defaults[inner]}
        return policy | {outer: [line._replace(**default) for line in policy[outer]]}
    return policy | {outer: [without(requirement, inner) for requirement in policy[outer]]}


def deciding_settings(board, policy, among=SETTINGS):
    """The settings without each of which the verdict would be another."""
    whole, rests = verdict(board, policy, board.files), {s: without(policy, s) for s in among}
    changed = {setting: rest for setting, rest in rests.items() if rest != policy}
    return [name for name, rest in changed.items() if verdict(board, rest, board.files) != whole]


class Draw:
    def __init__(self, board, random):
        self.board, self.random, self.pick = board, random, random.choice

    def chance(self, share):
        return self.random.random() < share

    def passes(self, policy):
        return verdict(self.board, policy, self.board.files) == PASS

    def start(self):
        shares = {"board": 0.8, "signers": 0.4, "trust_anyone": 0.35, "accept_resolved": 0.5}
        shares |= {"allow_noise": 0.5, "waivers": 0.5}
        policy = {name: self.value(name) for name, share in shares.items() if self.chance(share)}
        whole_board = ["require_complete", "no_failed_tasks", "max_age", "min_witnesses", "strict"]
        return self.tighten(
            policy, self.pick(["require"] * 10 + ["require_done"] * 4 + whole_board)
        )

    def setting_for(self, policy):
        if "require" in policy and self.chance(0.65):
            is_build = policy["require"][-1]["task"].startswith("build")
            likely = ["artifacts"] * 5 + ["approved_by"] * 3 + ["after"] if is_build else []
            return "require." + self.pick([*REQUIREMENT_SETTINGS, "by", *likely])
        return self.pick([*RUN_SETTINGS, *SUBJECTS])

    def grow(self, policy):
        setting = self.setting_for(policy)
        policy = self.tighten(policy, setting)
        partner = {"require.artifacts": "artifacts_from", "witnessed_on": "witness_signers"}
        is_joined = setting in partner and self.chance(0.4)
        return self.tighten(policy, partner[setting]) if is_joined else policy

    def tighten(self, policy, setting):
        outer, _, inner = setting.partition(".")
        if setting == "artifacts_from" and "'artifacts'" not in repr(policy.get("require")):
            return policy
        if inner and outer in policy:
            *others, latest = policy[outer]
            policy = policy | {outer: [*others, {inner: self.requirement_value(inner)} | latest]}
        elif outer in ("require", "require_done", "fail_on", "checkpoint"):
            policy = policy | {outer: [*policy.get(outer, []), self.value(outer)]}
        elif outer in ("max_age", "min_witnesses") and outer in policy:
            stricter = min if outer == "max_age" else max
            policy = policy | {outer: stricter(policy[outer], self.value(outer))}
        else:
            policy = {outer: self.value(outer)} | policy
        if "{commit}" in repr(policy.get("require")):
            policy = {"variables": {"commit": self.pick(["c1"] * 18 + ["c2", "c*"])}} | policy
        return policy

    def misuse(self, policy):
        variables = policy | {"variables": {"commit": self.pick(["", "c1"])}}
        ungated = {"signers": self.signers(), "require_gate": True}
        mispinned = policy | {"board": "f" * 32}
        return self.pick([variables, without(policy, "variables"), ungated, mispinned])

    def value(self, setting):
        board = self.board
        draws = {
            "board": lambda: board.id,
            "require": self.requirement,
            "require_done": lambda: self.pick([self.pattern()] * 3 + [self.pick(SHELL_PATTERNS)]),
            "max_age": self.age,
            "min_witnesses": lambda: self.pick([1, 1, 2, 3, 4]),
            "fail_on": lambda: self.pick([each.code for each in board.findings] + ["churn"]),
            "checkpoint": lambda: random_head(self.random, board),
            "artifacts_from": lambda: self.pick(["one", "two"]),
            "signers": self.signers,
            "witness_signers": lambda: [Signer(key_of(self.pick(["wanda", "ada", "eve"])))],
            "waivers": self.waivers,
        }
        return draws[setting]() if setting in draws else True

    def pattern(self):
        return self.pick([*self.board.tasks, "absent"] if self.chance(0.4) else PATTERNS)

    def with_variable(self, text):
        return text.replace("c1", "{commit}") if self.chance(0.3) else text

    def requirement(self):
        newest = {"newest": True} if self.chance(0.2) else {}
        return {"task": self.with_variable(self.pattern()), **newest}

    def requirement_value(self, setting):
        command = self.pick(COMMANDS[:1] * 4 + COMMANDS)
        command = [self.with_variable(a.replace("{", "{{").replace("}", "}}")) for a in command]
        results = [{"failed": 0}, {"failed": 0, "commit": self.with_variable("c1")}, {"exit": 0}]
        values = {
            "count": [1, 2, 2, 3, 4],
            "max_age": [self.age()],
            "by": [["builder"], ["ci"], ["builder", "ci"], ["*"], ["*i*"], ["lead", "qa-*"]],
            "after": [[self.with_variable("test/c1/*")], ["test/c1/a", "test/*"], [self.pattern()]],
            "command": [command],
            "result": [*results, *results, {"failed": False}, {"absent": 0}],
            "artifacts": [self.globs()],
            "approved_by": [["qa-*"], ["qa-*"], ["qa-ada"], ["qa-ann", "lead"], ["*"]],
        }
        return self.pick(values[setting])

    def globs(self):
        return self.random.sample(self.pick([GLOBS, GLOBS, MOVED_GLOBS]), self.pick([1, 1, 1, 2]))

    def moment_ms(self):
        """A time at the edge of some entry's date."""
        return self.pick(self.board.entries).at_ms + self.pick([-1000, 0, 0, 1000])

    def age(self):
        age = round(self.board.now.timestamp() - self.moment_ms() / 1000)
        return self.pick([max(age, 1)] * 3 + [10**6])

    def signers(self):
        lines = []
        for author in EVERYBODY:
            if self.chance(0.2 if author in STRANGERS else 0.9):
                names = (ROLES.get(author, author),) if self.chance(0.95) else ()
                names += (self.pick([*ROLES.values()]),) if self.chance(0.1) else ()
                lines += self.lines_of(Signer(key_of(author), names))
        return lines or [Signer(key_of("olga"))]

    def lines_of(self, line):
        if not line.names or self.chance(0.85):
            return [line]
        moment_ms = self.moment_ms() - self.pick([0, 0, 300_000])
        until, since = line._replace(before_ms=moment_ms), line._replace(after_ms=moment_ms)
        return self.pick([[until], [until], [since], [until, since._replace(names=("lead",))]])

    def waivers(self):
        today = self.board.now.date()
        expiries = [None] * 6 + [today, today - timedelta(days=1)]
        findings = [each for each in self.board.findings if self.chance(0.9)]
        return [(finding.fingerprint, self.pick(expiries)) for finding in findings]


def signers_text(lines):
    text = ""
    for line in lines:
        blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes.fromhex(line.key)
        limits = {"valid-after": line.after_ms, "valid-before": line.before_ms}
        options = [
            f'{option}="{datetime.fromtimestamp(ms / 1000, UTC):%Y%m%d%H%M%S}Z"'
            for option, ms in limits.items()
            if math.isfinite(ms)
        ]
        words = [
            ",".join(line.names),
            ",".join(options),
            "ssh-ed25519",
            base64.b64encode(blob).decode(),
        ]
        text += " ".join(filter(None, words)) + "\n"
    return text


class Product:
    """The real verifier, on one board whose files it keeps in an empty folder."""

    def __init__(self, board, folder, key=None):
        self.board, self.folder, self.key = board, folder, key
        for place, files in board.files.items():
            (folder / (place or "here")).mkdir(parents=True)
            for path, content in files.items():
                target = folder / (place or "here") / path
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)

    def save(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def argument(self, setting, value):
        match setting:
            case "require":
                return [boardkit.Requirement(**requirement) for requirement in value]
            case "waivers":
                return [boardkit.Waiver(mark, "known", expires) for mark, expires in value]
            case "signers" | "witness_signers":
                return self.save(setting, signers_text(value))
            case "artifacts_from":
                return self.folder / value
            case "checkpoint":
                texts = [checkpoint_text(self.board, head) for head in value]
                return [self.save(f"checkpoint-{n}", text) for n, text in enumerate(texts)]
            case "witnessed_on":
                other = self.board.other
                return [f"{self.save('other.txt', other.data.decode())}#board={other.id}"]
        return value

    def report(self, policy, source=None):
        """Raises InvalidInput for wrong use."""
        given = boardkit.Policy(**{name: self.argument(name, v) for name, v in policy.items()})
        before = os.getcwd()
        os.chdir(self.folder / "here")  # With no settings file, globs start from here.
        try:
            return boardkit.verify(
                source or io.BytesIO(self.board.data),
                policy=given,
                now=self.board.now,
                key=self.key,
            )
        finally:
            os.chdir(before)

    def verdict(self, policy):
        try:
            return PASS if self.report(policy).ok else FAIL
        except boardkit.InvalidInput:
            return WRONG_USE
