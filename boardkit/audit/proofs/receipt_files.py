"""Receipt files: writing one, and checking it offline to say what it proves."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from boardkit.audit.artifacts import Pairing, recorded_in, unless_written
from boardkit.audit.findings import audit_finding
from boardkit.audit.policy import Path, Policy, digests_of, settings_in_force
from boardkit.audit.proofs.checkpoints import sign_checkpoint
from boardkit.audit.proofs.sshsig import signature_file, signers_line
from boardkit.audit.provenance import describe_artifacts
from boardkit.audit.trust import Signers, load_signers
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.address import parse_address
from boardkit.errors import InvalidInput, Refused
from boardkit.format.frames import Frame
from boardkit.format.inclusions import (
    BadReceipt,
    Inclusion,
    check_receipt,
    sending_of,
    write_receipt,
)
from boardkit.format.inert import listed, one_line, quoted
from boardkit.format.merkle import EMPTY_HEAD
from boardkit.format.payloads import payload_of
from boardkit.format.proofs import Prover
from boardkit.format.times import format_time
from boardkit.format.writer import derived_uuid
from boardkit.limits import RECEIPT_FILE_BYTES
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.state import State
from boardkit.storage.files import replacing
from boardkit.storage.identity import Identity
from boardkit.storage.textfiles import read_bytes, read_text
from boardkit.views.report import Outcomes, Report

_Placed = list[tuple[int, Frame]]


def verify_receipt(
    path: Path,
    *,
    policy: Policy | None = None,
    now: datetime | str | None = None,
    export: Path | None = None,
    expect_task: str | None = None,
    artifacts: Sequence[Path] = (),
) -> Report:
    """Check a file that `prove` wrote. Of a policy, only `board` and `signers` can apply.

    export: a folder in which to put each frame's signature, for `ssh-keygen -Y verify`.
    expect_task: the entry must be a `done` for this task.
    artifacts: the entry must be a `done` that records each of these files, by name and digest.
    """
    policy, now_ms = policy or Policy(), clock_at(now)()
    files: list[Path] = [artifacts] if isinstance(artifacts, str | os.PathLike) else list(artifacts)
    if "" in (expect_task, export, *files):
        raise InvalidInput("a task, a file or a folder has an empty name", "Is a variable unset?")
    heads = policy.checkpoint or policy.update_checkpoint or policy.witnessed_on
    if policy.has_gates or heads or policy.summary:
        raise InvalidInput(
            f"{path} is a receipt for one entry, and gates and checkpoints need the whole board",
            "Verify the board; or leave them out, with --no-config if they come from a file.",
        )
    is_gated = expect_task is not None or bool(files)
    replace(policy, require_gate=policy.require_gate and not is_gated).refuse_unused()
    address, outcomes = parse_address(path, policy.board), Outcomes()
    signers = load_signers(policy.signers) if policy.signers else None
    report = Report(
        source=address.location,
        board=None,
        pinned=bool(address.pinned),
        access=None,
        title=None,
        head=EMPTY_HEAD,
        witnessed=0,
        now=format_time(now_ms),
        findings=[],
        tasks=[],
        threads=[],
        authors=[],
        members=[],
        checks=outcomes.checks,
        receipt=True,
        gated=is_gated,
        settings=[*settings_in_force(policy), *(signers.remarks() if signers else ())],
        sha256=digests_of(policy, signers),
    )
    try:
        inclusion = check_receipt(read_text(address.location, "the receipt", RECEIPT_FILE_BYTES))
        if address.pinned not in (None, inclusion.checkpoint.board):
            raise BadReceipt(
                "board", f"it is of board {inclusion.checkpoint.board}, not the pinned one"
            )
        keys = _vouching_keys(inclusion, signers, now_ms)
    except BadReceipt as fault:
        outcomes.failed("receipt", fault.step, audit_finding("bad-receipt", str(fault), fault.step))
    else:
        outcomes.passed("receipt", None, "its signatures and proofs hold")
        report.board, report.head = inclusion.checkpoint.board, inclusion.checkpoint.head
        frame = inclusion.frames[0]
        names = signers.principals(frame.key, frame.at_ms, frame.at_ms) if signers else ()
        principals = ",".join(filter(None, dict.fromkeys(names)))
        report.proven = list(_proven(inclusion, keys, principals))
        report.unproven = list(_unproven(report, signers))
        if signers and not any(signers.allow(key, now_ms, now_ms) for key in keys):
            report.unproven.append(
                "That it was signed in time: its key is no longer valid, and the date is that"
                " key's own word. If the key was stolen, remove its line from the signers."
            )
        if is_gated:
            _judge(inclusion, principals, expect_task, files, outcomes)
            report.unproven += outcomes.unproven
        if export is not None and not outcomes.findings:
            _export(inclusion.frames, next(filter(None, names), frame.key), export)
    report.findings = list(outcomes.findings.values())
    return report


def _judge(
    inclusion: Inclusion, principals: str, label: str | None, files: list[Path], outcomes: Outcomes
) -> None:
    frame, found = inclusion.frames[0], inclusion.body.get("task")
    if frame.kind != "done" or label not in (None, found):
        its = f" for {quoted(found, 200)}" if isinstance(found, str) else ""
        wanted = "" if label is None else f" for {quoted(label, 200)}"
        message = f"the entry is a {frame.kind}{its}; it must be a done{wanted}"
        outcomes.failed("expect-task", label, audit_finding("wrong-entry", message, message))
        return
    whose = f"the receipt for {quoted(str(found), 200)}"
    if label is not None:
        by = principals or f"key {frame.key[:8]}, which no signers file names"
        outcomes.passed("expect-task", label, f"entry #{inclusion.index} is {whose}, by {by}")
    if files and "sealed" in inclusion.body and "result" not in inclusion.body:
        raise InvalidInput(
            f"{whose} is sealed, so it shows no artifact",
            "Verify the board itself, with a requirement and a member's --key.",
        )
    faults, local = {}, dict[str, str]()
    for path in map(str, files):
        try:
            local |= {each["name"]: each["digest"]["sha256"] for each in describe_artifacts([path])}
        except InvalidInput as fault:
            faults[path] = f"{quoted(path, 200)} is missing: {fault.message}"
    recorded = recorded_in(payload_of("done", inclusion.body).result)
    pairing = Pairing(local, [recorded], whose)
    outcomes.unproven += unless_written(str(found), recorded) if files else ()
    faults |= pairing.faults()
    for path, name in pairing.pairs.items():
        if path not in faults:
            named = "" if name == path else f" as {quoted(name, 200)}"
            message = f"{quoted(path, 200)} is in {whose}{named}, with the SHA-256 {local[path]}"
            outcomes.passed("artifact", path, message)
    for name, message in faults.items():
        outcomes.failed("artifact", name, audit_finding("wrong-artifact", message, name))


def _vouching_keys(inclusion: Inclusion, signers: Signers | None, now_ms: int) -> list[str]:
    keys, frame = list(inclusion.checkpoint.keys), inclusion.frames[0]
    if signers is None:
        return keys
    # A checkpoint has no date. It was signed at some time between its entry and now.
    allowed = [key for key in keys if signers.allow(key, now_ms, min(frame.at_ms, now_ms))]
    if not allowed:
        raise BadReceipt("signers", f"{keys[0][:8]}, which signed the checkpoint, is not allowed")
    if not signers.allow(frame.key, frame.at_ms, frame.at_ms):
        raise BadReceipt("signers", f"the author, {who(frame.name, frame.key)}, is not allowed")
    return allowed


def _proven(inclusion: Inclusion, keys: list[str], principals: str) -> Iterator[str]:
    frame, checkpoint = inclusion.frames[0], inclusion.checkpoint
    body = one_line(json.dumps(inclusion.body, ensure_ascii=False), 2000)
    name = f"which the signers call {principals}" if principals else f"calling itself {frame.name}"
    yield (
        f"Key {frame.key}, {name}, signed the {frame.kind} {frame.id} for"
        f" board {checkpoint.board}, and dated it {frame.at}. Its body is {body}"
    )
    own = ", which is the author's own" if keys == [frame.key] else ""
    yield (
        f"It is entry {inclusion.index:,} in that board's log of {checkpoint.head.size:,} frames,"
        f" on the word of key {' and '.join(keys)}{own}."
    )


def _unproven(report: Report, signers: Signers | None) -> Iterator[str]:
    if signers is None:
        yield "That you can trust those keys: anyone can make a receipt. Use --signers FILE."
    if not report.pinned:
        yield "That this is the board you mean: no id was pinned. Use --board ID."
    yield (
        "That the entry was accepted and took effect, or that the board is ok and still shows it:"
        " only the board's text can show that."
    )


def _export(frames: list[Frame], principals: str, folder: Path) -> None:
    """ssh-keygen will say "Good signature for" the principal, so the key must not choose it."""
    files = {"allowed_signers": signers_line(principals, frames[0].key)}
    for frame in frames:
        files[f"frame-{frame.part}"] = frame.message.decode()
        files[f"frame-{frame.part}.sig"] = signature_file(frame.key, bytes.fromhex(frame.signature))
    for name in list(files):
        path = os.path.expanduser(os.path.join(folder, name))
        held = read_bytes(path, "the file", RECEIPT_FILE_BYTES) if os.path.exists(path) else None
        if held is not None and held != files.pop(name).encode():
            raise InvalidInput(f"{folder} holds another export", "Give each one its own folder.")
    for name, text in files.items():
        with replacing(os.path.join(folder, name)) as file:
            file.write(text.encode())


class EntryFinder:
    """Keeps the frames of the entries that a reference could mean, as an audit goes by."""

    def __init__(self, reference: str, key: str) -> None:
        self._reference = reference
        self._index = reference.removeprefix("#")
        self._key, self._own_id = key, derived_uuid("entry", key, reference)
        self._parts: defaultdict[object, dict[int, tuple[int, Frame]]] = defaultdict(dict)
        self._latest: _Placed = []
        self.opening: _Placed = []
        self.found: list[tuple[Entry, _Placed]] = []
        #: By label, the keys that have denied a task. A scan may keep no history to ask.
        self.deniers: defaultdict[str, set[str]] = defaultdict(set)

    def on_frame(self, frame: Frame, index: int) -> None:
        self._latest = [(index, frame)]
        self.opening = self.opening or self._latest
        if frame.parts > 1:
            sending = sending_of(frame)
            self._parts[sending].setdefault(frame.part, (index, frame))
            if len(self._parts[sending]) == frame.parts:
                self._latest = list(self._parts.pop(sending).values())

    def on_entry(self, entry: Entry) -> None:
        if entry.is_denial:
            self.deniers[entry.body["task"]].add(entry.key)
        by_index = str(entry.index) == self._index
        finished = entry.kind == "done" and entry.effective
        if by_index or (
            self._index == self._reference
            and (
                entry.id == self._reference.lower()
                or (entry.key, entry.id) == (self._key, self._own_id)
                or (finished and entry.body["task"] == self._reference)
            )
        ):
            self.found.append((entry, self._latest))

    def only(self) -> tuple[Entry, _Placed]:
        if not self.found:
            raise Refused(
                f"no accepted entry is {quoted(self._reference)}",
                "Give its index or its id, or the label of a task that has a receipt.",
            )
        if len(self.found) > 1:
            choices = " or ".join(f"'#{entry.index}'" for entry, _ in self.found[:5])
            raise InvalidInput(
                f"{quoted(self._reference)} fits several entries", f"Give {choices}."
            )
        return self.found[0]


def prove(
    auditor: Auditor, reference: str, identity: Identity
) -> tuple[str, Entry, list[str], Report]:
    """A receipt file's text, its entry, what it cannot show, and the verdict on its board."""
    finder = EntryFinder(reference, identity.key)
    auditor.on_frame, auditor.on_entry = finder.on_frame, finder.on_entry
    report = auditor.verdict()
    checkpoint = sign_checkpoint(report, identity)
    entry, frames = finder.only()
    if not entry.agrees or entry.seen > frames[0][0]:
        raise Refused(f"entry {entry.index} was signed over another history than this board's")
    prover = Prover(auditor.scan.leaves())
    text = write_receipt(checkpoint, prover, finder.opening[0][1], frames)
    if len(text) > RECEIPT_FILE_BYTES:
        raise Refused(f"the receipt would be over the limit of {RECEIPT_FILE_BYTES:,} bytes")
    return text, entry, list(_left_out(auditor.scan, entry, finder.deniers)), report


def _left_out(state: State, entry: Entry, deniers: dict[str, set[str]]) -> Iterator[str]:
    """What the board holds against an entry. Each goes on from "The receipt cannot show that"."""
    if not entry.effective:
        yield "it had no effect"
    if state.members.may_be_a_thiefs(entry.key, entry.index):
        yield "a thief may have written it"
    if entry.kind != "done":
        return
    if (task := state.tasks.get(entry.body["task"])) and state.doubted_approver(task):
        yield "a thief may have approved its task"
    if keys := deniers.get(entry.body["task"]):
        yield f"its task was denied by {listed(sorted(map(state.who, keys)))}"
