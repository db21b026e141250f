"""The scene in which keys come and go on a private board, whose operator helps those that left."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from boardkit.errors import BoardBehind, HistoryRewritten, NoSuchTask, Unreadable
from boardkit.format.bodies import parse_body
from boardkit.format.frames import Frame
from boardkit.format.kinds import SCOPES
from boardkit.format.scanner import Scanner
from boardkit.format.sealing import secret_named
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.sync.adapter import Transient
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.read.catch_up import mending, ready_to_read
from boardkit.sync.read.losses import forget
from boardkit.sync.write.grants import grant
from boardkit.sync.write.open import init
from boardkit.sync.write.posts import post
from boardkit.testing.machines import Machine
from boardkit.work.agent import Agent
from boardkit.work.claim import claim
from boardkit.work.handler import execute
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.start import start
from simulation.scenes.scene import Scene

Act = Callable[[Agent], Flow[Any]]
#: What a race, a retry or a crash may leave, with nobody at fault.
_BLAMELESS = ("stale-grant", "lost-scope", "retried-entry", "replayed-frame", "in-doubt")
_OF_SECRETS = ("retired-secret", "unsealed-entry", "id-conflict", "task-conflict")


class _View(NamedTuple):
    """The members at one head of the log, and when the board last showed that head."""

    readers: set[str]
    #: With the time at which each key's latest revocation first landed.
    revoked: dict[str, float]
    shown_at: float


class _Sealing(NamedTuple):
    frame: Frame
    secret: str
    #: The keys that its writer knew to be no members any more, and since when they were none.
    barred: dict[str, float]


class Secrets(Scene):
    """Two admins, writes that land late, crashes, restores, and lines that are cut out."""

    def play(self) -> Iterator[str]:
        self._views: dict[str, _View] = {}
        self._sealings: list[_Sealing] = []
        #: Whoever a frame has given each secret to, whether or not the board still shows it.
        self._holders: dict[str, set[str]] = {}
        self._landed_at: dict[str, float] = {}
        self._admitted_at: dict[str, float] = {}
        #: The revocations, by key and time, that an admin has seen and signed a grant to undo.
        self._undone: set[tuple[str, float | None]] = set()
        #: For each key: when it last accepted a rewrite, and the readers that it had seen by then.
        self._forgot: dict[str, tuple[int, set[str]]] = {}
        self._live, self._delays, self._is_rewritten = State(checker=self.world.checker), 0.0, False
        self.board.append = self._append
        self.world.timeout = 8

        self._admins = [Machine(self.world, name) for name in ("olga", "adam")]
        self._guests = [Machine(self.world, f"guest-{n}") for n in range(3)]
        self._fresh = 0
        self.do(self._admins[0], lambda session: init(session, "private"))
        self.do(self._admins[0], partial(self._grant, self._admins[1], SCOPES))
        self._kept, self._delays = len(self.board.appends), self.random.choice((0, 0.3))
        self._outside = list(self._guests)
        rewrites = self.random.choice(
            ((), (self._restore,), (self._cut,), (self._restore, self._cut))
        )
        for _ in range(self.random.randint(3, 6)):
            for _ in range(self.random.randint(1, 4)):
                self._begin_something()
            self.finish()
            if rewrites and self.random.random() < 0.5 and len(self.board.appends) > self._kept:
                self.random.choice(rewrites)()
        yield from self._in_the_end()
        yield from self._leaks()

    # What the members do.

    def _begin_something(self) -> None:
        random = self.random
        admin, after = random.choice(self._admins), random.uniform(0, 6 * self.trip)
        if random.random() < 0.25:  # It has seen nothing, so it believes whatever it is shown.
            self._fresh += 1
            admin = Machine(self.world, f"new-{self._fresh}", identity_of=admin.name)
        anyone, draw = random.choice([admin, admin, *self._guests]), random.random()
        act: Act = lambda session: post(session, ["secret"])  # noqa: E731
        if draw < 0.3 and self._outside:
            anyone, act = admin, partial(self._grant, self._outside.pop(), ("post", "task", "work"))
        elif draw < 0.55:
            anyone, act = admin, partial(self._grant, random.choice(self._guests), ())
        elif draw < 0.7:
            act = partial(self._work, anyone)
        if not anyone.alive:
            anyone.restart()
        self.begin(anyone, partial(self._past_rewrites, anyone, act), after)
        if random.random() < 0.2:
            anyone.process.trap(random.randint(3, 30), anyone.crash)

    def _grant(self, to: Machine, scopes: tuple[str, ...], session: Agent) -> Flow[Any]:
        self.world.injected["revocations"] += not scopes
        return grant(session, to.key, scopes, True, None)

    def _work(self, machine: Machine, session: Agent) -> Flow[None]:
        def perform(held: LeaseState) -> Flow[Any]:
            self.record(machine, held)
            yield Sleep(self.random.uniform(0, 4 * self.trip))
            return held.input

        yield from add_tasks(session, [NewTask(label := session.host.uuid(), "secret")])
        if held := (yield from claim(session, label, self.lease)):
            yield from start(session, held)
            yield from execute(session, held, perform)

    def _past_rewrites(self, machine: Machine, act: Act, session: Agent) -> Flow[None]:
        try:
            yield from ready_to_read(session, session.deadline())
        except (HistoryRewritten, BoardBehind):
            members = session.replica.members.grants
            seen = {key for key, grants in members.items() if any(each.scopes for each in grants)}
            yield from forget(session)
            self._forgot[machine.name] = (session.host.now_ms(), seen)
        with suppress(NoSuchTask):
            yield from mending(session, partial(act, session))

    # What the board does.

    def _append(self, text: str, key: str) -> Flow[None]:
        yield from ()
        for frame in Scanner().feed(text.encode()):
            if isinstance(frame, Frame):
                self._note(frame)
        if self.random.random() < self._delays:
            self.world.injected["delayed_writes"] += 1
            self.timeline.after(self.random.uniform(0, 10 * self.trip), partial(self._land, text))
            raise Transient("there was no answer")
        self._land(text)

    def _land(self, text: str) -> None:
        if text.encode() not in self.board.appends:
            before = set(self._live.secrets.readers())
            self.board.add(text.encode(), self.timeline.now)
            self._live.feed(text)
            self._admitted_at |= dict.fromkeys(self._look().readers - before, self.timeline.now)

    def _restore(self) -> None:
        self.board.restore(self.random.randrange(self._kept, len(self.board.appends)))
        self._read_again()

    def _cut(self) -> None:
        later = range(self._kept, len(appends := self.board.appends))
        revocations = [at for at in later if b'"scopes":[]' in appends[at]]
        self.board.cut(self.random.choice(self.random.choice((revocations or later, later))))
        self._read_again()

    def _read_again(self) -> None:
        self._live, self._is_rewritten = State(checker=self.world.checker), True
        self._live.feed(self.board.text)
        self._look()

    def _look(self) -> _View:
        readers = set(self._live.secrets.readers())
        history, now = self._live.history, self.timeline.now
        revoked = {
            key: self._landed_at.setdefault(history[grants[-1].index].id, now)
            for key, grants in self._live.members.grants.items()
            if key not in readers
        }
        view = _View(readers, revoked, now)
        self._views[self._live.head.root] = view
        return view

    def _note(self, frame: Frame) -> None:
        body = parse_body(frame.kind, frame.piece)[0]
        if frame.kind == "secret":
            self._holders.setdefault(body["secret"], set()).update(body["for"])
        elif frame.kind == "grant" and body["scopes"]:
            self._undone.add((body["key"], self._views[frame.seen_root].revoked.get(body["key"])))
        elif (secret := secret_named(body)) and all(e.frame != frame for e in self._sealings):
            view = self._views[frame.seen_root]
            # A new machine shares an admin's key and name, but not what that one remembers.
            since_ms, once_readers = self._forgot.get(self._writer_of(frame), (0, set()))
            lost = once_readers - view.readers if frame.at_ms >= since_ms else set()
            self._sealings.append(
                _Sealing(frame, secret, dict.fromkeys(lost, view.shown_at) | view.revoked)
            )

    def _writer_of(self, frame: Frame) -> str:
        machines = (*self._admins, *self._guests)
        return next((each.name for each in machines if frame.id in each.process.uuids), "")

    # What must hold.

    def _leaks(self) -> Iterator[str]:
        for frame, secret, barred in self._sealings:
            for key in barred.keys() & self._holders.get(secret, set()):
                undone = [at or 0 for whose, at in self._undone if whose == key]
                if max([self._admitted_at.get(key, 0), *undone]) < barred[key]:
                    yield f"no_revoked_key_reads: {key[:8]} opens a {frame.kind} by {frame.name}"

    def _in_the_end(self) -> Iterator[str]:
        self._delays = 0
        self.timeline.run(20)
        everyone = (*self._admins, *self._guests)
        for act in (lambda s: post(s, ["last"]), lambda s: ready_to_read(s, s.deadline())):
            for machine in everyone:
                machine.restart()
                self.do(machine, partial(self._past_rewrites, machine, act))
        state, findings = self.audit()
        # A secret that the operator has taken out of the log, or out of its place, is not given.
        sound = {name for name, making in state.secrets.made.items() if making.agrees}
        for machine in (each for each in everyone if state.members.scopes(each.key)):
            for entry in (e for e in state.history.after() if secret_named(e.body) in sound):
                try:
                    machine.session.replica.unsealed(entry)
                except Unreadable as fault:
                    yield f"every_reader_opens_everything: {machine.name}: {fault}"
        if [e.key for e in state.history.of_kind("post")].count(self._admins[0].key) == 0:
            yield "a_member_can_write: the last post is missing"
        for found in filter(partial(self._accuses, state), findings):
            yield f"nobody_honest_is_accused: {found.code}: {found.message}"

    def _accuses(self, state: State, found: Finding) -> bool:
        if not self._is_rewritten:
            return found.code not in _BLAMELESS
        state.locate([found])
        entry = state.history.get(found.index or -1)
        # The format has a finding for any entry whose secret the operator has taken out.
        making = entry and state.secrets.made.get(secret_named(entry.body) or "")
        is_on_this_log = entry and entry.agrees and making and making.agrees
        is_in_order = entry and making and making.index < entry.index
        return found.code in _OF_SECRETS and bool(is_on_this_log and is_in_order)
