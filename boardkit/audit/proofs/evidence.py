"""A folder for a third party, who can check it with only a browser and ssh-keygen."""

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from boardkit.audit.findings import UNSOUND
from boardkit.audit.policy import Policy
from boardkit.audit.proofs.receipt_files import EntryFinder
from boardkit.audit.proofs.snapshot import save_text
from boardkit.audit.proofs.sshsig import sign_file, signature_file, signers_line, ssh_fingerprint
from boardkit.audit.source import open_source
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.blobs import open_store
from boardkit.boards.registry import BoardOptions
from boardkit.errors import InvalidInput, Refused
from boardkit.format.frames import Frame
from boardkit.format.inert import one_line, quoted
from boardkit.format.notes import make_checkpoint
from boardkit.limits import EVIDENCE_FRAMES
from boardkit.state.entries import Entry
from boardkit.state.state import State
from boardkit.state.why import each_key_first, no_such_task
from boardkit.storage.files import explained
from boardkit.storage.identity import Identity
from boardkit.views.html.checker import checker_page
from boardkit.views.report import Report
from boardkit.views.signed import json_text, signed_body
from boardkit.views.spreadsheet import csv_text
from boardkit.views.wording import heading, summary, verdict

# Not the frames' namespace, so that signing a board's text can never be signing a frame.
_NAMESPACE = "boardkit-evidence"
_COLUMNS = ("index", "line", "time", "task", "kind", "took effect", "calls itself", "key", "id")
# README.txt lists so many findings, and checks so many entries and so many frames of each.
_LISTED, _FRAMES_EACH = 10, 3
_WORST_FIRST = (
    "history-mismatch",
    "duplicate-execution",
    "unclaimed-execution",
    "unapproved-execution",
    "repeated-execution",
)

_PRIVACY = {
    False: "The board is private. Its values are sealed, here too.\n",
    True: "The board is private, and history.csv HOLDS PRIVATE TEXT that the sender opened.\n"
    "That text is the sender's word. The signatures cover only the sealed boxes.\n",
}


class _Signed(NamedTuple):
    task: str
    entry: Entry
    #: Its frames, each with its index.
    frames: list[tuple[int, Frame]]


class _TaskEntries(EntryFinder):
    """Keeps each entry whose task's label begins with `start`."""

    def __init__(self, start: str, key: str) -> None:
        super().__init__("", key)
        self._start = start
        self.signed: list[_Signed] = []

    def on_entry(self, entry: Entry) -> None:
        if (label := entry.task) is not None and label.startswith(self._start):
            self.signed.append(_Signed(label, entry, self._latest))


def write_evidence(
    source: str,
    folder: str,
    identity: Identity,
    *,
    task: str | None,
    board: str | None,
    options: BoardOptions,
    timeout: float,
    opens: bool = False,
) -> Report:
    """Returns the verdict on the text that it saved. It never replaces a file.

    With `opens`, the history holds what the key can read of a private board.
    """
    if "" in (folder, task):
        raise InvalidInput("the folder or the task has an empty name", "Is a variable unset?")
    target = Path(os.path.expanduser(folder))
    _refuse_used(target)
    places, pinned = open_source(source, board, options)
    with TemporaryFile() as text:
        # All else is made from this one copy, since the board may grow meanwhile.
        save_text(places, pinned, timeout, text)
        text.seek(0)
        kept = _TaskEntries(task or "", identity.key)
        policy, key = Policy(board=pinned), identity if opens else None
        auditor = Auditor(text, policy, BoardOptions(), timeout, clock_at(None), key=key)
        auditor.open_store = lambda named, _: open_store(named, places.home.kind == "file")
        auditor.on_frame, auditor.on_entry = kept.on_frame, kept.on_entry
        report = auditor.verdict()
        if report.board is None:
            why = next(each.message for each in report.findings if each.code == "no-board")
            raise Refused(f"no evidence was written: {why}")
        history = kept.signed if task is None else _of_one_task(task, kept.signed, auditor.scan)
        opened = auditor.scan.keyring.open_all([each.entry for each in history])
        history = [each._replace(entry=entry) for each, entry in zip(history, opened, strict=True)]
        text.seek(0)
        signature = sign_file(hashlib.file_digest(text, "sha512").digest(), identity, _NAMESPACE)
        contents = dict(_contents(report, _at_fault(auditor.scan), history, task, identity, opens))
        contents["board.txt.sig"] = signature
        text.seek(0)
        _write_new(target, text, contents)
    return report


def _refuse_used(folder: Path) -> None:
    with explained(f"write {folder}"):
        if os.path.lexists(folder) and not (folder.is_dir() and not os.listdir(folder)):
            raise InvalidInput(
                f"{folder} exists, and is not an empty folder", "Evidence is never overwritten."
            )


def _write_new(folder: Path, text: IO[bytes], contents: dict[str, str]) -> None:
    _refuse_used(folder)
    with explained(f"write {folder}"):
        (folder / "frames").mkdir(parents=True)
        with open(folder / "board.txt", "xb") as file:
            shutil.copyfileobj(text, file)
        for name, content in contents.items():
            with open(folder / name, "xb") as file:
                file.write(content.encode())


def _of_one_task(label: str, signed: list[_Signed], state: State) -> list[_Signed]:
    """Its entries and its steps'. A receipt is evidence even if nobody added its task."""
    labels = (
        {label, *(each.label for each in state.family(state.tasks[label]))}
        if label in state.tasks
        else {label}
    )
    if history := [each for each in signed if each.task in labels]:
        return history
    raise no_such_task(label)


def _rank(code: str) -> int:
    return _WORST_FIRST.index(code) if code in _WORST_FIRST else len(_WORST_FIRST)


def _at_fault(state: State) -> list[str]:
    """The labels with a faulty run, the worst first. A report lists only so many findings."""
    codes = {label: each.codes for label, each in state.incidents.items() if each.codes}
    return sorted(codes, key=lambda label: min(map(_rank, codes[label])))


def _body(signed: _Signed) -> str:
    frames = sorted((frame for _, frame in signed.frames), key=lambda each: each.part)
    body = signed_body(each.piece for each in frames)
    return json_text(signed.entry.body if "sealed" in body else body)


def _contents(
    report: Report,
    at_fault: list[str],
    history: list[_Signed],
    task: str | None,
    identity: Identity,
    is_opened: bool,
) -> Iterator[tuple[str, str]]:
    # A large board would be too many files, so then only the tasks at fault get theirs.
    is_all = task is not None or sum(len(each.frames) for each in history) <= EVIDENCE_FRAMES
    labels = {*at_fault, *(each.task for each in report.findings if each.severity == "error")}
    exported = {each.entry.index: each for each in history if is_all or each.task in labels}
    for index, frame in (placed for each in exported.values() for placed in each.frames):
        yield f"frames/{index}.txt", frame.message.decode()
        yield f"frames/{index}.txt.sig", signature_file(frame.key, bytes.fromhex(frame.signature))
    # ssh-keygen says "Good signature for" the principal, so no key may choose its own.
    keys = dict.fromkeys([identity.key, *(each.entry.key for each in exported.values())])
    yield "allowed_signers", "".join(signers_line(key, key) for key in keys)
    rows = (
        (
            *(entry.index, entry.line, entry.at, label, entry.kind, entry.effective),
            *(frames[0][1].name, entry.key, entry.id, _body(_Signed(label, entry, frames))),
            " ".join(f"frames/{at}.txt" for at, _ in frames) if entry.index in exported else None,
        )
        for label, entry, frames in history
    )
    yield "history.csv", csv_text([(*_COLUMNS, "body", "frames"), *rows])
    is_sound = not any(each.code in UNSOUND for each in report.findings)
    signer = identity if is_sound else None
    yield "board.checkpoint", make_checkpoint(str(report.board), report.head, signer).text
    yield "verify.html", checker_page()
    note = Template((files("boardkit.audit.proofs") / "evidence.txt").read_text(encoding="utf-8"))
    yield (
        "README.txt",
        note.substitute(
            board=report.board,
            head=report.head,
            key=identity.key,
            fingerprint=ssh_fingerprint(identity.key),
            unproven="".join(f"- {one_line(each)}\n" for each in _of_the_board(report)),
            now=report.now,
            verdict=f"{verdict(report)}: {summary(report)}",
            subject="every task" if task is None else f"the task {quoted(task, 200)} and its steps",
            signed="signed by the sender" if is_sound else "not signed: the history is in dispute",
            exported="each entry" if is_all else "each task with an error or a second run",
            findings="".join(_findings(report, history if task else None)),
            commands="\n".join(_commands(at_fault, list(exported.values()))),
            privacy=_PRIVACY[is_opened] if report.access == "private" else "",
            namespace=_NAMESPACE,
        ),
    )


def _of_the_board(report: Report) -> Iterator[str]:
    """What the report leaves open, apart from what the note says in its own words."""
    if report.quorum:
        yield "That the board has lost no start: it has guards, and they were not read."
    if any(each.code in UNSOUND for each in report.findings):
        yield "That any worker is at fault: a changed history can cause the other findings."
    yield from (each for each in report.unproven if "was stolen" in each or "a restore" in each)


def _findings(report: Report, history: list[_Signed] | None) -> Iterator[str]:
    """With a `history`, the findings about other tasks are only counted."""
    serious = [each for each in report.findings if each.severity != "note"]
    serious.sort(key=lambda each: (each.severity != "error", _rank(each.code)))
    labels = {None, *(each.task for each in history or ())}
    listed = 0
    rest: Counter[str] = Counter()
    for each in serious:
        if listed < _LISTED and (history is None or each.task in labels):
            listed += 1
            yield f"  {each.severity} {heading(each)}: {one_line(each.message, 300)}\n"
        else:
            rest[each.code] += each.count
    if rest:
        counts = ", ".join(f"{count:,} {code}" for code, count in rest.items())
        lead = f"and {rest.total():,} more" if listed else "about other tasks"
        yield f"  {lead}: {counts}\n"


def _disputed(at_fault: list[str], exported: list[_Signed]) -> list[_Signed]:
    """The receipts of the worst tasks. No task's first run is there without its second."""
    receipts: dict[str, list[_Signed]] = {}
    for each in exported:
        if each.entry.kind in ("done", "fail"):
            receipts.setdefault(each.task, []).append(each)
    chosen: list[_Signed] = []
    for label in [each for each in at_fault if each in receipts] or receipts:
        by_index = {each.entry.index: each for each in receipts[label]}
        entries = [each.entry for each in by_index.values()]
        runs = each_key_first([each for each in entries if each.kind == "done"])
        runs += [each for each in entries if each.kind == "fail"]
        chosen += [by_index[each.index] for each in runs[:_LISTED]]
        if len(chosen) >= _LISTED:
            break
    return chosen or exported[:_LISTED]


def _commands(at_fault: list[str], exported: list[_Signed]) -> Iterator[str]:
    """They hold no board text, since somebody will paste them into a shell."""
    chosen = [
        placed for each in _disputed(at_fault, exported) for placed in each.frames[:_FRAMES_EACH]
    ]
    for index, frame in chosen:
        yield (
            f"    ssh-keygen -Y verify -f allowed_signers -n boardkit-v1 -I {frame.key}"
            f" -s frames/{index}.txt.sig < frames/{index}.txt"
        )
    total = sum(len(each.frames) for each in exported)
    if not total:
        yield "    (This folder has no such frames.)"
    elif len(chosen) < total:
        yield f"\nThose are {len(chosen)} of the {total:,} frames. Check any other in the same way."
