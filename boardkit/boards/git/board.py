"""A branch as a board. A push that lands only on its parent is the compare-and-set."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

from boardkit.boards.git.address import place_of
from boardkit.boards.git.commits import Commit, NotABoard
from boardkit.boards.git.scratch import Failed, Patience, Scratch, remote_tip
from boardkit.boards.git.settings import Settings, settings_for
from boardkit.boards.git.turns import Turns
from boardkit.boards.github import github_site
from boardkit.errors import BoardkitError, BoardMissing, BoardUnreachable, Refused, WrongBoard
from boardkit.format.inert import quoted
from boardkit.limits import FRAME_BYTES, GIT_APPEND_BYTES, SPARING_LEASE_SECONDS
from boardkit.sync.adapter import AppendTooLarge, Board, CursorLost, Page, Transient
from boardkit.sync.effects import Call, Flow, Sleep

T = TypeVar("T")

_CURSOR = re.compile(r"([0-9]{1,12}):([0-9a-f]*)")
_FIRST_DEPTH = 16
_COMMITS_IN_A_PAGE = 500
# Each fetch and each commit leaves a pack, and git slows down with many.
_USES_OF_A_SCRATCH = 100
_FEW_REFS = 2000
# A forge may turn a push down for trouble of its own, or in a race. So one refusal proves nothing.
_REFUSALS, _REFUSALS_WITH_NO_RACE = 9, 3
_RACING_SECONDS = 5.0
_NO_SERVER = re.compile(r"Could not resolve|Connection refused|Failed to connect|Couldn't connect")
_NO_ACCESS = re.compile(
    "Authentication failed|could not read (?:Username|Password)|[Pp]ermission .*denied"
    "|error: 40[13]|[Rr]epository .*not (?:be )?found|not appear to be a git|dubious ownership"
    "|Host key verification failed|not (?:allowed|authorized) to|read only"
    "|certificate (?:problem|verif)"
)
# A repository may be called anything.
_NAMES = re.compile(r"\S*[/:]\S*/\S*|'[^'\s]*'|(?m:^To .*)")
_RACE = re.compile("cannot lock ref|incorrect old value")
_REJECTION = re.compile(r"(?m)^!\t\S+\t\[(remote )?rejected\] \((.*)\)")
_ACCESS_ADVICE = "boardkit never prompts, so see that `git push` works there with no question."


@dataclass(slots=True)
class _Sending:
    """One append that has not ended."""

    #: The commits that may have landed, by number.
    tried: dict[int, set[str]] = field(default_factory=dict)
    #: The commit that the last try built on, and the error to give if that goes on.
    refused: tuple[str | None, Refused] | None = None
    refusals: int = 0
    losses: int = 0


class _Outrun(Transient):
    pass


class GitBoard(Board):
    kind = "git"
    cap = FRAME_BYTES
    may_lag = False
    answers_with_text = True

    def __init__(self, location: str, is_foreign: bool = False) -> None:
        self._place, self._is_foreign = place_of(location), is_foreign
        super().__init__(f"git+{self._place.public}@{self._place.branch}")
        self.is_local = self._place.url.startswith("file:")
        self.poll_seconds = (0.1, 1.0) if self.is_local else (1.0, 10.0)
        # GitHub advises at most six pushes a minute for a repository.
        if github_site(self._place.public):
            self.lease_seconds = SPARING_LEASE_SECONDS
        self._lists_all = self._place.url.startswith("http")
        self._scratch: Scratch | None = None
        self._in_use, self._turns = threading.Lock(), Turns()
        #: Commits that are fetched and yet to be read, and the number before the first.
        self._ahead: tuple[int, list[str]] = (0, [])
        self._sendings: dict[str, _Sending] = {}
        #: Whether the branch may be made. One that was deleted must not come back empty.
        self._is_new = False
        self._timeouts = 0

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        return self._timed(partial(self._read, cursor), BoardUnreachable)

    def create(self) -> Flow[None]:
        yield from ()
        self._is_new = True

    def append(self, text: str, key: str) -> Flow[None]:
        yield from self.append_and_read(text, key, None)

    def append_and_read(self, text: str, key: str, cursor: str | None) -> Flow[Page | None]:
        if len(data := text.encode()) > GIT_APPEND_BYTES:
            raise AppendTooLarge(GIT_APPEND_BYTES)
        sending, began = self._sendings.setdefault(key, _Sending()), time.monotonic()
        while True:
            if pause := self._turns.pause(sending.losses):
                yield Sleep(pause)
            try:
                page = yield from self._timed(partial(self._append, data, sending, cursor), Refused)
            except _Outrun:
                # The caller's own pauses grow long, and would let others keep us out.
                if time.monotonic() - began > _RACING_SECONDS:
                    raise
            else:
                self._sendings.pop(key, None)
                return page

    def _timed(self, work: Callable[[Patience], T], failure: type[BoardkitError]) -> Flow[T]:
        def perform() -> T:
            try:
                result = work(Patience(effect.seconds, 2**self._timeouts / 3))
            except Failed as failed:
                self._timeouts = min(self._timeouts + (failed.ran.status is None), 2)
                raise self._explained(failed, failure) from None
            except NotABoard:
                raise WrongBoard(
                    f"the branch {quoted(self._place.branch)} of {self._place.public} holds"
                    " something else than a board, so it was left alone",
                    "Name another branch, as in git:origin@board.",
                ) from None
            self._timeouts = 0
            return result

        value: T = yield (effect := Call(perform))
        return value

    def _explained(self, failed: Failed, failure: type[BoardkitError]) -> Exception:
        errors, cause = _NAMES.sub("", failed.ran.errors), failed.ran.cause
        if _NO_ACCESS.search(errors):
            verb = "push to" if failure is Refused else "read"
            return failure(f"git cannot {verb} {self._place.public}: {cause}", _ACCESS_ADVICE)
        return Transient(cause, no_server=bool(_NO_SERVER.search(errors)))

    @cached_property
    def _settings(self) -> Settings:
        return settings_for(self._place, self._is_foreign)

    def _remote_tip(self, patience: Patience) -> str | None:
        branch = self._place.branch
        tip, refs = remote_tip(self._settings, branch, patience, lists_all=self._lists_all)
        self._lists_all &= refs < _FEW_REFS
        if tip is None and not self._is_new:
            raise BoardMissing(f"there is no board at {self.shown}", "Check the address.")
        if tip:
            self._is_new, self._settings = False, self._settings._replace(is_sha256=len(tip) == 64)
        return tip

    @contextmanager
    def _own_scratch(self, patience: Patience) -> Iterator[Scratch]:
        if not self._in_use.acquire(timeout=patience.left):
            raise Transient("git did not answer in time", turned_away=True)
        try:
            scratch, self._scratch = self._scratch, None
            if scratch is None or scratch.uses > _USES_OF_A_SCRATCH:
                scratch, self._ahead = Scratch(self._settings, self._place.branch), (0, [])
            try:
                yield scratch
            except (Transient, CursorLost):
                self._scratch = scratch
                raise
            self._scratch = scratch
        finally:
            self._in_use.release()

    def _read(self, cursor: str | None, patience: Patience) -> Page:
        if not (place := _CURSOR.fullmatch(cursor or "0:")):
            raise CursorLost
        number, last = int(place[1]), place[2] or None
        if last and last in self._ahead[1][:-_COMMITS_IN_A_PAGE]:
            with self._own_scratch(patience) as scratch:
                if self._ahead[1][number - self._ahead[0] - 1 :][:1] == [last]:
                    return self._page(scratch, patience, number, last)
        tip = self._remote_tip(patience)
        if tip == last:
            return Page([], cursor)
        if tip is None:
            raise CursorLost
        with self._own_scratch(patience) as scratch:
            if scratch.tip is None or scratch.tip.id != tip:
                self._fetch(scratch, patience)
            self._ahead = number, self._ids_after(scratch, patience, number)
            return self._page(scratch, patience, number, last)

    def _fetch(self, scratch: Scratch, patience: Patience) -> None:
        scratch.fetch(patience, None if scratch.tip else _FIRST_DEPTH)

    def _ids_after(self, scratch: Scratch, patience: Patience, number: int) -> list[str]:
        """It fetches no further back than it must, so a long board costs no more."""
        while scratch.tip and (count := scratch.tip.number - number) > 0:
            if len(ids := scratch.ids(patience, scratch.tip, count)) == count:
                return ids
            if scratch.read(patience, ids[:1])[0].parent is None:
                raise NotABoard
            scratch.fetch(patience, min(count + _FIRST_DEPTH, 2**31 - 1))
        return []

    def _page(self, scratch: Scratch, patience: Patience, number: int, last: str | None) -> Page:
        first, ids = self._ahead
        ids = ids[number - first :][:_COMMITS_IN_A_PAGE]
        found = scratch.read(patience, ids) if ids else []
        if last and (found[0].parent if found else scratch.tip and scratch.tip.id) != last:
            raise CursorLost
        for each in found:
            if (each.number, each.parent) != (number + 1, last):
                raise NotABoard
            number, last = each.number, each.id
        at_tail = number >= first + len(self._ahead[1])
        return Page([each.text for each in found], f"{number}:{last}", at_tail)

    def _append(
        self, data: bytes, sending: _Sending, cursor: str | None, patience: Patience
    ) -> Page | None:
        is_first = self._is_new and self._remote_tip(patience) is None
        with self._own_scratch(patience) as scratch:
            began = time.monotonic()
            known = scratch.tip
            if is_first:
                scratch.tip = None
            elif known is None or sending.tried or self._turns.is_crowded:
                self._refresh(scratch, patience)
            if self._has_landed(scratch, patience, sending):
                return None
            if (
                known
                and scratch.tip
                and scratch.tip != known
                and scratch.tip.number <= known.number
            ):
                raise Transient("the branch has been rewound")  # The caller's read will say more.
            self._heed_refusal(scratch.tip, sending)
            new = scratch.commit(patience, data)
            sending.tried.setdefault(new.number, set()).add(new.id)
            try:
                scratch.push(patience, new)
            except Failed as failed:
                raise self._not_pushed(failed, new, sending, began) from None
            self._is_new = False
            self._turns.note(began, has_lost=False)
        # The remote has said that this commit is its tip, which is all that a read would learn.
        is_next = cursor == f"{new.number - 1}:{new.parent}"
        return Page([data], f"{new.number}:{new.id}") if is_next else None

    def _refresh(self, scratch: Scratch, patience: Patience) -> None:
        try:
            self._fetch(scratch, patience)
        except Failed as failed:
            if "couldn't find remote ref" in failed.ran.errors:
                self._remote_tip(patience)
            raise

    def _has_landed(self, scratch: Scratch, patience: Patience, sending: _Sending) -> bool:
        """A try whose reply was lost either has its number by now, or races with the next."""
        if not sending.tried:
            return False
        ids = self._ids_after(scratch, patience, min(sending.tried) - 1)
        if any(not tried.isdisjoint(ids) for tried in sending.tried.values()):
            return True
        last = scratch.tip.number if scratch.tip else 0
        sending.tried = {number: each for number, each in sending.tried.items() if number > last}
        return False

    def _heed_refusal(self, tip: Commit | None, sending: _Sending) -> None:
        """Once it is known that the last try has not landed."""
        if sending.refused:
            (parent, refusal), sending.refused = sending.refused, None
            sending.refusals += (
                _REFUSALS // _REFUSALS_WITH_NO_RACE if parent == (tip and tip.id) else 1
            )
            if sending.refusals >= _REFUSALS:
                sending.refusals = 0
                raise refusal

    def _not_pushed(
        self, failed: Failed, new: Commit, sending: _Sending, began: float
    ) -> Exception:
        rejection = _REJECTION.search(failed.ran.output.decode(errors="replace"))
        if rejection is None:
            if not isinstance(trouble := self._explained(failed, Refused), Refused):
                return failed
            sending.refused = new.parent, trouble
            return Transient(failed.ran.cause)
        is_remotes, reason = rejection.groups()
        cause = failed.ran._replace(errors=f"{failed.ran.errors}\n{reason}").cause
        self._turns.note(began, has_lost=True)
        sending.losses += 1
        if not is_remotes or (_RACE.search(cause) and "exists;" not in cause):
            # Not as turned away: the caller then reads on, and others' progress renews its time.
            return _Outrun(cause if is_remotes else "other writers keep pushing first")
        refusal = Refused(
            f"{self._place.public} refuses pushes to {quoted(self._place.branch)}: {cause}",
            "If the branch is protected, let its writers push to it. Only forced pushes need to be"
            " barred.",
        )
        sending.refused = new.parent, refusal
        return Transient(cause)
