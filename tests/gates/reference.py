"""The verdict as docs/reference/verify.md defines it, written without sight of the verifier.

A policy is a dict of the settings that were given, with each file's content in place of its path.
"""

import hashlib
import json
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

PASS, FAIL, WRONG_USE = "pass", "fail", "wrong use"
FIVE_MINUTES_MS = 300_000
STAR = "\0"  # A wildcard, once a variable may have brought in a plain `*`.
CHANGES = ("task", "claim", "renew", "done", "fail", "release", "steal", "resolve")


def verdict(board, policy, files):
    """`files` has the bytes by path for each value of `artifacts_from`, None included."""
    run = Run(board, policy, files[policy.get("artifacts_from")])
    if run.is_wrong_use():
        return WRONG_USE
    return PASS if run.board_is_ok() and run.is_witnessed() and run.gates_hold() else FAIL


def names_a_task(policy):
    return bool(policy.get("require") or policy.get("require_done"))


def fill(value, variables, star="*"):
    if isinstance(value, list):
        return [fill(each, variables, star) for each in value]
    if isinstance(value, dict):
        return {name: fill(each, variables, star) for name, each in value.items()}
    return value.replace("*", star).format(**variables) if isinstance(value, str) else value


def fits(text, pattern):
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split(STAR))), text))


def holds(entry, other):
    return entry.agrees and entry.seen > other.index


def last(entries):
    return entries[-1] if entries else None


class Keys:
    """What a board's grants say, whatever the policy."""

    def __init__(self, entries):
        self.opener, self.doubt_from, self.grants = entries[0].key, {}, []
        grants = [entry for entry in entries if entry.kind == "grant"]
        for body in (grant.body for grant in grants if "doubt_from" in grant.body):
            earlier = self.doubt_from.get(body["key"], body["doubt_from"])
            self.doubt_from[body["key"]] = min(earlier, body["doubt_from"])
        public = {"post", "task", "work"} if entries[0].body["access"] == "public" else set()
        for key, scopes in (self.opener, {"post", "task", "work", "admin"}), ("*", public):
            self.grants.append({"index": 0, "key": key, "scopes": scopes, "void": False})
        for grant in grants:
            present, scopes = self.latest(grant.body["key"], grant.index), set(grant.body["scopes"])
            if present["index"] >= grant.seen:
                scopes &= present["scopes"]
            void = self.is_stolen(grant) or self.was_let_in_by_thief(grant)
            self.grants.append(grant.body | {"index": grant.index, "scopes": scopes, "void": void})
        self.everyone_had = {s for g in self.grants if g["key"] == "*" for s in g["scopes"]}
        given = {g["key"] for g in self.grants if g["scopes"] and not g["void"]} - {"*"}
        self.members = {self.opener} if "admin" in self.everyone_had else given
        self.namings = [g for g in self.grants if "name" in g and g["key"] != "*"]

    def grants_to(self, key, index):
        return [grant for grant in self.grants if grant["key"] == key and grant["index"] < index]

    def latest(self, key, index):
        return last(self.grants_to(key, index) or self.grants_to("*", index))

    def is_stolen(self, entry):
        return entry.key in self.doubt_from and entry.index >= self.doubt_from[entry.key]

    def was_let_in_by_thief(self, entry):
        grant = self.latest(entry.key, max(entry.index, 1))
        earlier = self.grants_to("*", grant["index"]) + self.grants_to(grant["key"], grant["index"])
        sound = [each["scopes"] for each in earlier if not each["void"]]
        return grant["void"] and bool(grant["scopes"] - sound[-1])

    def names(self, entry, with_void, index=None):
        grants = [g for g in self.namings if g["index"] < (index or entry.index)]
        latest = {g["name"].lower(): g for g in grants if with_void or not g["void"]}
        return [g["name"] for g in latest.values() if g["key"] == entry.key]


class Run:
    """One policy, applied to one board."""

    def __init__(self, board, policy, files):
        self.board, self.keys, self.tasks, self.files = board, board.keys, board.tasks, files
        self.policy, self.given = policy, policy.get
        self.signers, self.variables = policy.get("signers"), policy.get("variables", {})
        today = board.now.date()
        waived = {
            mark for mark, expires in self.given("waivers", []) if (expires or today) >= today
        }
        self.findings = [each for each in board.findings if each.fingerprint not in waived]

    def is_wrong_use(self):
        requirements = self.given("require", [])
        try:
            filled = fill(requirements, self.variables, STAR)
        except KeyError:
            return True
        used = [
            value for name, value in self.variables.items() if f"{{{name}}}" in repr(requirements)
        ]
        if (self.variables and not requirements) or not all(used):
            return True
        if self.given("artifacts_from") and not any("artifacts" in each for each in requirements):
            return True
        if self.given("witness_signers") and not self.given("witnessed_on"):
            return True
        known = [grant["name"] for grant in self.keys.namings]
        if self.signers is not None:
            known = [name for line in self.signers for name in line.names]
        asked = [name for r in filled for name in r.get("by", []) + r.get("approved_by", [])]
        can_tell = self.signers is not None or (self.believes_somebody() and self.names_count())
        if can_tell and not all(self.is_among(known, [pattern]) for pattern in asked):
            return True
        has_gate = self.needs_trust() or self.given("no_failed_tasks")
        return self.given("require_gate") and not has_gate

    def needs_trust(self):
        gates = ("require", "require_done", "require_complete", "min_witnesses", "max_age")
        return any(gate in self.policy for gate in gates)

    def board_is_ok(self):
        failing = ("error", "warning") if self.given("strict") else ("error",)
        for finding in self.findings:
            severity = "note" if finding.noise and self.given("allow_noise") else finding.severity
            if severity in failing or finding.code in self.given("fail_on", []):
                return False
        is_this_board = self.given("board", self.board.id) == self.board.id
        return is_this_board and all(h in self.board.heads for h in self.given("checkpoint", []))

    def is_witnessed(self):
        if not self.given("witnessed_on"):
            return True
        other, lines = self.board.other, self.given("witness_signers", self.signers)
        trusted = self.keys.members | other.keys.members
        if lines is not None:
            trusted = {each.key for each in lines if each.after_ms <= other.at_ms <= each.before_ms}
        elif self.given("trust_anyone"):
            trusted = {key for key, _ in other.checkpoints}
        posted = [(key, head) for key, head in other.checkpoints if key in trusted]
        doubted = self.keys.doubt_from | other.keys.doubt_from
        has_one = any(key not in doubted for key, _ in posted)
        return has_one and all(head in self.board.heads for _, head in posted)

    # Whose word counts

    def is_in_doubt(self, entry):
        is_listed = any(line.key == entry.key for line in self.signers or [])
        was_let_in = not is_listed and self.keys.was_let_in_by_thief(entry)
        return self.keys.is_stolen(entry) or was_let_in

    def believes_somebody(self):
        is_closed = self.given("board") and not self.keys.everyone_had & {"work", "admin"}
        return self.signers is not None or self.given("trust_anyone") or is_closed

    def counts(self, entry):
        if self.is_in_doubt(entry):
            return False
        if self.signers is not None:
            return bool(self.lines_allowing(entry))
        return self.given("trust_anyone") or entry.key in self.keys.members

    def lines_allowing(self, entry):
        horizon_ms, reached_ms = self.board.now.timestamp() * 1000 + FIVE_MINUTES_MS, 0
        for each in (e for e in self.board.entries if e.index <= entry.index):
            earliest_ms = min(each.at_ms, horizon_ms)
            latest_ms = max(each.at_ms, reached_ms - FIVE_MINUTES_MS)
            lines = [line for line in self.signers if line.key == each.key]
            lines = [n for n in lines if n.after_ms <= earliest_ms and latest_ms <= n.before_ms]
            if lines and each.at_ms <= horizon_ms:
                reached_ms = max(reached_ms, each.at_ms)
        return lines

    def names_count(self):
        return self.given("board") == self.board.id and "admin" not in self.keys.everyone_had

    def is_among(self, names, patterns):
        fold = str.lower if self.signers is None else str
        return any(fits(fold(name), fold(pattern)) for name in names for pattern in patterns)

    def has_name(self, entry, patterns):
        if self.signers is not None:
            names = [name for line in self.lines_allowing(entry) for name in line.names]
        else:
            names = self.keys.names(entry, with_void=False) if self.names_count() else []
        return self.is_among(names, patterns)

    def may_deny(self, entry, patterns):
        lines = [n for n in self.signers or [] if n.key == entry.key and entry.at_ms <= n.before_ms]
        names = [name for line in lines for name in line.names]
        if self.signers is None and self.names_count():
            since = range(entry.index, self.board.entries[-1].index + 2)
            views = [(with_void, index) for with_void in (False, True) for index in since]
            names = [name for view in views for name in self.keys.names(entry, *view)]
        return self.is_among(names, patterns)

    def has_known_maker(self, label):
        added = self.effects(label, "task")[0]
        is_vouched_for = added.key in self.keys.members or self.given("trust_anyone")
        return self.counts(added) or (is_vouched_for and not self.is_in_doubt(added))

    # One task

    def about(self, label, *kinds):
        return [e for e in self.board.entries if e.kind in kinds and e.body["task"] == label]

    def effects(self, label, *kinds):
        return [entry for entry in self.about(label, *kinds) if entry.effective]

    def ending(self, label):
        """The `done` or `resolve` that left a task done or cancelled."""
        return last(self.effects(label, "done", "resolve"))

    def answers(self, label):
        return [
            e for e in self.about(label, "approval") if holds(e, self.effects(label, "task")[0])
        ]

    def approval(self, label):
        """The requeue that last asked again, and the answer that stands. Either may be None."""
        approvers, asking, answer = self.effects(label, "task")[0].body.get("approvers"), None, None
        asks = [e for e in self.effects(label, "resolve") if e.body.get("approvers") and approvers]
        for entry in sorted(asks + self.answers(label), key=lambda entry: entry.index):
            if entry.kind == "resolve":
                is_admin = "admin" in self.keys.latest(entry.key, entry.index)["scopes"]
                if is_admin and (not answer or answer.body["approved"]):
                    approvers, asking, answer = entry.body["approvers"], entry, None
            elif entry.key in (approvers or []) and (not asking or holds(entry, asking)):
                answer = answer or entry
        return asking, answer

    def rests_on_no_thief(self, label):
        grounds = []
        for each in (each for each in self.tasks if label in (each, *self.ancestors(each))):
            answer = self.approval(each)[1]
            grounds += self.effects(each, *CHANGES) + [answer] * bool(
                answer and answer.body["approved"]
            )
        return not any(map(self.is_in_doubt, grounds))

    def ran_once(self, label):
        is_repeated = any(f.code == "repeated-execution" and f.task == label for f in self.findings)
        return self.tasks[label].safety != "once" or not is_repeated

    def is_soundly_done(self, label, accept_resolved=False):
        return (
            self.tasks[label].state == "done"
            and (self.ending(label).kind == "done" or accept_resolved)
            and self.counts(self.ending(label))
            and self.rests_on_no_thief(label)
            and self.ran_once(label)
        )

    def is_fresh(self, entry, max_age):
        age_ms = self.board.now.timestamp() * 1000 - entry.at_ms
        return max_age is None or -FIVE_MINUTES_MS <= age_ms <= max_age * 1000

    def has_witnesses(self, receipt):
        if "min_witnesses" not in self.policy:
            return True
        keys = {e.key for e in self.board.entries if holds(e, receipt) and self.counts(e)}
        return len(keys - {receipt.key}) >= self.given("min_witnesses")

    def passes(self, label, accept_resolved=False):
        return (
            self.is_soundly_done(label, accept_resolved)
            and self.is_fresh(self.ending(label), self.given("max_age"))
            and self.has_witnesses(self.ending(label))
        )

    def hides_a_failure(self, label):
        resolve, fails = last(self.effects(label, "resolve")), self.effects(label, "fail")
        return resolve and self.is_in_doubt(resolve) and fails and fails[0].index < resolve.index

    # Which tasks a pattern names

    def ancestors(self, label):
        parent = self.tasks[label].step_of
        return [parent, *self.ancestors(parent)] if parent else []

    def is_not_needed(self, label):
        line = [label, *self.ancestors(label)]
        ended = next((each for each in line if self.tasks[each].state != "queued"), label)
        if ended == label:
            return False
        return self.tasks[ended].state in ("done", "cancelled") and self.counts(self.ending(ended))

    def is_passed_over(self, label):
        if self.tasks[label].state == "cancelled":
            return not self.has_known_maker(label) and self.counts(self.ending(label))
        return self.is_not_needed(label)

    def matches(self, pattern):
        found = [label for label in self.tasks if fits(label, pattern)]
        return [label for label in found if STAR not in pattern or not self.is_passed_over(label)]

    def shell_matches(self, text):
        if text in self.tasks and self.has_known_maker(text):
            found = self.matches(text.replace("*", STAR))
        else:
            found = [t for t in self.tasks if fnmatchcase(t, text) and not self.is_passed_over(t)]
        return [label for label in self.tasks if label == text or label in found]

    def required_by(self, requirement):
        """No task at all, if too few match."""
        matches = self.matches(fill(requirement["task"], self.variables, STAR))
        counted = [label for label in matches if not set(self.ancestors(label)) & set(matches)]
        if len(counted) < requirement.get("count", 1):
            return []
        newest = max(counted, key=lambda label: self.effects(label, "task")[0].index)
        return [newest] if requirement.get("newest") else matches

    # The gates

    def gates_hold(self):
        if self.needs_trust() and not self.believes_somebody():
            return False
        for labels in map(self.shell_matches, self.given("require_done", [])):
            if not labels or not all(self.passes(t, self.given("accept_resolved")) for t in labels):
                return False
        return (
            all(map(self.meets, self.given("require", [])))
            and (not self.given("require_complete") or self.is_complete())
            and (not self.given("no_failed_tasks") or self.has_no_failure())
            and (names_a_task(self.policy) or self.lone_settings_hold())
        )

    def is_complete(self):
        for label in (label for label in self.tasks if not self.is_not_needed(label)):
            state, ending = self.tasks[label].state, self.ending(label)
            if state not in ("done", "cancelled") or not self.counts(ending):
                return False
            if state == "done" and not (
                self.rests_on_no_thief(label) and self.has_witnesses(ending)
            ):
                return False
        return self.tasks and all(self.ran_once(label) for label in self.tasks)

    def has_no_failure(self):
        return not any(
            t.state == "failed" or self.hides_a_failure(t.label) for t in self.tasks.values()
        )

    def lone_settings_hold(self):
        done = [label for label, task in self.tasks.items() if task.state == "done"]
        receipts, no_thief = map(self.ending, done), all(map(self.rests_on_no_thief, done))
        if self.signers is not None and not (no_thief and all(map(self.counts, receipts))):
            return False
        is_seen = done and no_thief and all(self.has_witnesses(self.ending(t)) for t in done)
        if "min_witnesses" in self.policy and not is_seen:
            return False
        age = self.given("max_age")
        return age is None or any(
            self.is_fresh(e, age) and self.counts(e) for e in self.board.entries
        )

    def meets(self, requirement):
        labels = self.required_by(requirement)
        patterns, plain = fill(requirement, self.variables, STAR), fill(requirement, self.variables)
        for label in labels:
            if not self.passes(label):
                return False
            receipt = self.ending(label)
            if not (
                self.is_fresh(receipt, plain.get("max_age"))
                and ("by" not in plain or self.has_name(receipt, patterns["by"]))
                and all(self.comes_after(label, each) for each in patterns.get("after", []))
                and has_fields(receipt, plain.get("result", {}))
                and ("command" not in plain or has_fields(receipt, command_field(plain["command"])))
                and ("approved_by" not in plain or self.is_approved(label, patterns))
            ):
                return False
        if labels and "artifacts" in plain:
            return artifacts_hold(plain["artifacts"], self.files, [*map(self.ending, labels)])
        return bool(labels)

    def comes_after(self, label, pattern):
        others = [other for other in self.matches(pattern) if other != label]
        claim = self.effects(label, "claim")[-1]
        return others and all(
            self.is_soundly_done(t) and holds(claim, self.ending(t)) for t in others
        )

    def is_approved(self, label, requirement):
        names, receipt, approvals = requirement["approved_by"], self.ending(label), []
        for answer in self.answers(label):
            is_named = self.has_name(answer, names)
            if not answer.body["approved"] and self.may_deny(answer, names):
                return False
            if is_named and self.counts(answer) and answer.key != receipt.key:
                approvals.append(answer)
        return any("artifacts" not in requirement or holds(each, receipt) for each in approvals)


def command_field(arguments):
    text = json.dumps(arguments, separators=(",", ":"), ensure_ascii=False)
    return {"command_sha256": hashlib.sha256(text.encode()).hexdigest()}


def result_of(receipt):
    result = receipt.body.get("result")
    return result if isinstance(result, dict) else {}


def has_fields(receipt, fields):
    result = result_of(receipt)  # Compared as JSON, in which false is not 0.
    return all(f in result and json.dumps(result[f]) == json.dumps(v) for f, v in fields.items())


def covers(pattern, path):
    """Whether the glob matches the file, or a folder above it."""
    wanted, parts = pattern.split("/"), path.split("/")
    return len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted))


def closeness(path, other):
    ours, theirs = path.split("/"), other.split("/")
    ends = range(1, min(len(ours), len(theirs)) + 1)
    return sum(ours[-length:] == theirs[-length:] for length in ends), path == other


def closest(path, others):
    best = max((closeness(path, other) for other in others), default=(0, False))
    return [other for other in sorted(others) if best[0] and closeness(path, other) == best]


def pair_of(path, here, digests):
    name = next((name for name in closest(path, digests) if digests[name] == {here[path]}), None)
    return (
        name
        if path in (rivals := closest(name or "", here)) and len({here[p] for p in rivals}) == 1
        else None
    )


def artifacts_hold(patterns, files, receipts):
    lists = [result_of(receipt).get("artifacts", []) for receipt in receipts]
    digests, written, stale = {}, set(), set()
    for listed in lists:
        own = {a["name"] for a in listed if not a.get("annotations", {}).get("leftover")}
        written |= own
        stale |= {a["name"] for a in listed if own}
        for artifact in listed:
            digests.setdefault(artifact["name"], set()).add(artifact["digest"]["sha256"])
    paths = [path for path in files if any(covers(pattern, path) for pattern in patterns)]
    here = {path: hashlib.sha256(files[path]).hexdigest() for path in paths}
    pairs = {pair_of(path, here, digests) for path in here}
    if None in pairs or pairs & (stale - written):
        return False
    for pattern in patterns:
        found = [path for path in here if covers(pattern, path)]
        is_folder, end = (
            any(p.count("/") > pattern.count("/") for p in found),
            pattern.split("/")[-1],
        )
        elsewhere = {n for n in digests if is_folder or fnmatchcase(PurePosixPath(n).name, end)}
        if not found or ({name for name in digests if covers(pattern, name)} or elsewhere) - pairs:
            return False
    return all(pairs & {artifact["name"] for artifact in listed} for listed in lists)
