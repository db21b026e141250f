"""The one reader: text in, state and findings out. Its rules come in the format's order."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from boardkit.format.bodies import Body, MalformedBody, parse_body
from boardkit.format.frames import NO_BOARD, Frame
from boardkit.format.kinds import TASK_KINDS, check_fields, scope_needed
from boardkit.format.merkle import Head
from boardkit.format.payloads import can_be_sealed
from boardkit.format.scanner import Damage, Scanner, batches
from boardkit.format.signatures import Checker, pack_check
from boardkit.state.entries import NO_KEY, AcceptedIds, Entry, entry_tag
from boardkit.state.findings import Evidence, Finding, OnFinding, cite, finding, ignore, who
from boardkit.state.ledger import Ledger
from boardkit.state.log import Author, Log
from boardkit.state.members import Members, Scopes
from boardkit.state.route import Route, guards_in, is_start
from boardkit.state.secrets import Secrets
from boardkit.state.sendings import Sendings
from boardkit.state.store import PackedStore, Store
from boardkit.state.threads import Threads


@dataclass(slots=True)
class Opening:
    """What the board's first frame said. `board` is None until there is one."""

    board: str | None = None
    access: str | None = None
    title: str | None = None
    key: str | None = None
    #: Pinned addresses, and how many of them must clear a start. 0 if the board has no guards.
    guards: tuple[str, ...] = ()
    quorum: int = 0
    #: The address of a private board's store.
    store: str | None = None

    @property
    def is_private(self) -> bool:
        return self.access == "private"


class Reader:
    """Feed it a board's text, in any pieces.

    It keeps state, but neither the text nor the bodies: whoever wants frames, entries or findings
    takes them from the callbacks, which run in the order of the text. If one of them raises,
    frames are lost, so the reader refuses any more text.
    """

    def __init__(
        self,
        pinned: str | None = None,
        *,
        on_finding: OnFinding = ignore,
        on_entry: Callable[[Entry], None] = ignore,
        on_frame: Callable[[Frame, int], None] = ignore,
        checker: Checker | None = None,
        store: Store | None = None,
    ) -> None:
        store = store or PackedStore()
        self.pinned = pinned
        self.scanner = Scanner()
        self.route = Route()
        #: Whether the text may hold a moved board's next place too, as a saved copy does.
        self.is_copy = True
        self.opening = store.record("opening", Opening)
        self._log = Log(store)
        self._accepted = AcceptedIds(store, self._log)
        self.members = Members(store, on_finding)
        self.secrets = Secrets(store, self.members, on_finding)
        self.threads = Threads(store, self._accepted, on_finding)
        self._ledger = Ledger(store, on_finding)
        self.tree, self.authors = self._log.tree, self._log.authors
        self.witnessing, self.tasks = self._log.witnessing, self._ledger.tasks
        #: The id of the first board that the text would have opened, but for the pin.
        self.other_board: str | None = None
        self._sendings = Sendings(store, on_finding)
        self._checker = checker or Checker()
        self._waiting: deque[tuple[list[Frame | Damage], Callable[[], bytes]]] = deque()
        self._mid_step = False
        #: It passes over all text after so many frames of the log.
        self.most_frames = math.inf
        self._report, self._on_entry, self._on_frame = on_finding, on_entry, on_frame

    @property
    def head(self) -> Head:
        return self.tree.head()

    def feed(self, text: bytes | str) -> None:
        self.feed_all([text.encode(errors="surrogatepass") if isinstance(text, str) else text])

    def feed_all(self, pieces: Iterable[bytes]) -> None:
        """As `feed` on each piece, but signatures are checked while later pieces are parsed.

        If `pieces` raises, all that it gave has been read, and the reader can carry on.
        """
        try:
            for piece in pieces:
                for batch in batches(piece):
                    self.begin(self.scanner.feed(batch))
        finally:
            self.drain()

    def begin(self, found: list[Frame | Damage]) -> None:
        """Start on what the scanner found in one of `batches`. It may not act until `drain`."""
        self._step(found, self._checker.lookahead)

    def drain(self) -> None:
        if not self._mid_step:
            self._step([], 0)

    def standing_findings(self, now_ms: int) -> Iterator[Finding]:
        """The findings about the text as it ends now. More text can clear or change them."""
        if self.opening.board is None:
            yield finding("no-board", self._why_no_board())
        if (damage := self.scanner.unfinished()) and not self.route.is_skipping:
            yield _damaged(damage)
        yield from self._log.standing_findings(now_ms, self.who)
        yield from self._sendings.standing_findings(self._accepted, self.authors, self.who)
        yield from self._ledger.standing_findings(now_ms, self.who)

    def name(self, key: str | None) -> str | None:
        """A key's one name: the one that it was granted, or else the one in its latest frame."""
        author = self.authors.get(key or "")
        return self.members.granted_name(key or "") or (author.name if author else None)

    def who(self, key: str | None) -> str:
        name = self.name(key)
        return who(name, key) if name else str(key)[:8]

    def permits(self, scopes: Scopes, key: str, kind: str, body: Body) -> bool:
        """Whether these scopes are enough for this entry."""
        needed = scope_needed(kind)
        if needed is None or needed in scopes:
            return bool(scopes)
        task = self.tasks.get(body["task"]) if kind == "resolve" else None
        return task is not None and task.maker == key and "task" in scopes

    def _why_no_board(self) -> str:
        if self.other_board:
            return f"the text opens board {self.other_board}, not the pinned {self.pinned}"
        return "no frame in the text opens a board, so nothing was verified"

    def _step(self, batch: list[Frame | Damage], lookahead: int) -> None:
        """Start the checks for more text, and take all but the last `lookahead` batches."""
        if self._mid_step:
            raise RuntimeError("this reader was interrupted, and has lost frames; make a new one")
        self._mid_step = True
        if batch:
            checks = [
                pack_check(each.key, each.signature, each.message)
                for each in batch
                if isinstance(each, Frame)
            ]
            self._waiting.append((batch, self._checker.submit(b"".join(checks))))
        while len(self._waiting) > lookahead:
            self._take_batch(*self._waiting.popleft())
        self._mid_step = False

    def _take_batch(self, batch: list[Frame | Damage], verdicts: Callable[[], bytes]) -> None:
        valid, route = iter(verdicts()), self.route
        for each in batch:
            if self.tree.size >= self.most_frames:
                return
            if isinstance(each, Damage):
                if not route.is_skipping:
                    self._report(_damaged(each))
                continue
            is_valid = next(valid)
            if not route.has_frames:
                route.take_first(each, self.pinned)
            if route.is_skipping:
                route.pass_over(each)
            elif is_valid:
                self._take_frame(each)
            else:
                self._report(_badly_signed(each))

    # Section 2: the log.

    def _take_frame(self, frame: Frame) -> None:
        if frame.hash in self._log.hashes:
            self._flag("replayed-frame", frame, "is in the log already")
        elif frame.kind == "open":
            self._take_open(frame)
        elif frame.board != self.opening.board:
            where = "after" if self.opening.board else "before"
            self._flag(
                "foreign-frame", frame, f"is for board {frame.board}, {where} this one opened", True
            )
        elif scopes := self.members.scopes_since(frame.key, frame.seen_size):
            self._join(frame, scopes)
        elif self.members.scopes_at(frame.key, frame.seen_size):
            self._flag("lost-scope", frame, "landed after its key lost its scopes", True)
            if self.opening.store:
                with suppress(MalformedBody):
                    body = parse_body(frame.kind, frame.piece)[0]
                    self.secrets.note_other_sending(frame, body, self.tree.size)
        else:
            self._flag("outsider", frame, "comes from a key that had no scope", True)

    def _take_open(self, frame: Frame) -> None:
        body = None if self.opening.board else _opening_body(frame)
        board = frame.hash.hex()[:32]
        if body is not None and self.pinned in (None, board):
            self.opening.board, self.opening.key = board, frame.key
            self.opening.access, self.opening.title = body["access"], body.get("title")
            self.opening.guards, self.opening.quorum = guards_in(body)
            if self.opening.is_private and isinstance(body.get("store"), str):
                self.opening.store = body["store"]
            self.members.open(frame, body["access"])
            self._join(frame, self.members.scopes(frame.key))
            return
        if body is not None:
            self.other_board = self.other_board or board
        self._flag("extra-open", frame, "did not open the board")

    def _join(self, frame: Frame, scopes: Scopes) -> None:
        index = self.tree.size
        author, agrees = self._log.join(frame)
        self.members.use_name(frame)
        self._on_frame(frame, index)
        try:
            whole = (
                (frame.piece, ()) if frame.parts == 1 else self._sendings.add(frame, author, index)
            )
            if whole is None:
                return
            body, digest = parse_body(frame.kind, whole[0], is_private := self.opening.is_private)
            check_fields(frame.kind, body)
        except MalformedBody as fault:
            self._flag("malformed-entry", frame, f"has a body that {fault}")
            return
        entry = Entry(
            index,
            frame.kind,
            frame.id,
            frame.key,
            self.members.granted_name(frame.key) or frame.name,
            frame.at,
            body,
            frame.at_ms,
            frame.seen_size,
            agrees,
            frame.line,
            frame.parts,
        )
        entry.part_indexes = whole[1]
        if is_private and body.get("sealed") is not None and can_be_sealed(frame.kind):
            entry.sealed = NO_KEY
        if not self._take_entry(entry, frame, author, digest, scopes) and is_private:
            self.secrets.note_other_sending(frame, body, index)

    # Section 3: entries.

    def _take_entry(
        self, entry: Entry, frame: Frame, author: Author, digest: bytes, scopes: Scopes
    ) -> bool:
        """Returns whether it is accepted."""
        key, kind, body = entry.key, entry.kind, entry.body
        tag = entry_tag(author, entry.id)
        if earlier := self._accepted.get(tag):
            if earlier.digest == digest:
                self._flag("retried-entry", frame, f"repeats entry {earlier.position}")
            else:
                self._flag("id-conflict", frame, f"has the id of entry {earlier.position}")
        elif self.permits(scopes, key, kind, body):
            thread = self._act(entry, frame, author, digest, scopes)
            self._accepted.add(tag, entry.index, thread, digest)
            if self.opening.is_private:
                self.secrets.take(entry, frame, scopes)
            self._on_entry(entry)
            return True
        elif self.permits(self.members.scopes_at(key, entry.seen), key, kind, body):
            self._flag("lost-scope", frame, "landed after its key lost the scope for it")
        else:
            self._flag("out-of-scope", frame, f"needs the scope `{scope_needed(kind)}`")
        return False

    def _act(
        self, entry: Entry, frame: Frame, author: Author, digest: bytes, scopes: Scopes
    ) -> int:
        """Do what the entry's kind says. Returns the number of a post's thread, or else 0."""
        if entry.kind == "post":
            return self.threads.post(entry, frame).number
        if entry.kind == "task":
            entry.effective = self._ledger.add(entry, frame, digest)
        elif entry.kind in TASK_KINDS:
            entry.effective = self._ledger.apply(entry, frame, author, scopes)
        elif entry.kind == "approval":
            entry.effective = self._ledger.answer(entry)
        elif entry.kind == "move":
            entry.effective = self.route.take_move(entry, frame, scopes, self.is_copy)
        elif entry.kind == "start":
            entry.effective = is_start(entry, scopes)
        elif entry.kind == "grant":
            self.members.grant(entry, frame, self.opening.access)
        return 0

    def _flag(self, code: str, frame: Frame, predicate: str, noise: bool = False) -> None:
        name = self.members.granted_name(frame.key) or frame.name
        message = f"the {frame.kind} by {who(name, frame.key)} {predicate}"
        self._report(finding(code, message, cite(frame), noise=noise))


def _opening_body(frame: Frame) -> Body | None:
    if frame.board != NO_BOARD or frame.parts != 1:
        return None
    try:
        body, _ = parse_body("open", frame.piece)
        check_fields("open", body)
    except MalformedBody:
        return None
    return body


def _badly_signed(frame: Frame) -> Finding:
    # No name and no key: anyone could have written them. The signature is part of the incident.
    digest = sha256(frame.hash + frame.signature.encode()).hexdigest()
    evidence = Evidence("frame", frame.line, digest, frame.kind, text=frame.text)
    message = f"a {frame.kind} frame is not signed by the key that it names, and is ignored"
    return finding("bad-signature", message, evidence, noise=True)


def _damaged(damage: Damage) -> Finding:
    # Only the first line counts towards the fingerprint: what follows may be anybody's text.
    first_line = damage.text.partition("\n")[0].rstrip()
    digest = sha256(first_line.encode()).hexdigest()
    evidence = Evidence("candidate", damage.line, digest, text=damage.text.rstrip())
    found = finding(
        "damaged-frame", "text starts like a frame but is not one", evidence, noise=True
    )
    found.count = damage.count
    return found
