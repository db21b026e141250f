"""Seeded boards that reach every row of docs/reference/status.md.

Their agents mostly keep the rules, since one unclaimed receipt hides all else about its task.
"""

from checker.differing_boards import _Later
from checker.locking import Locking
from core.nasty_boards import AUTHORS, SCOPES
from support.walls import key_of, time_text

NAMES = ["ada", "Ada", "bo", "olga", "OLGA", "chief", "spare"]
# No `doubt_from` names these keys. The first is granted to only by AUTHORS, the second by nobody,
# and the last two only by guests. So a guest's key tells how it was let in.
GUESTS = ["by-grant", "by-star", "by-chain", "by-long-chain"]
MOVES = {
    "queued": {"claim": 12, "approval": 1, "cancel": 2, "requeue": 1, "steal": 1, "receipt": 1},
    "running": {"step": 7, "receipt": 9, "release": 4, "claim": 5, "renew": 1}
    | {"cancel": 2, "requeue": 2, "resolve": 1, "nest": 1, "redo": 1},
    "failed": {"requeue": 4, "receipt": 2, "resolve": 1, "cancel": 1, "step": 1, "add": 3},
    "cancelled": {"receipt": 4, "requeue": 3, "resolve": 1, "step": 1, "add": 3},
    "done": {"receipt": 4, "step": 1, "add": 4},
}


def status_board(seed):
    """The board's bytes, the reader's clock in milliseconds, and None as the id to pin."""
    return _Statuses(seed).board()


def status_board_with_locks(seed):
    return _StatusesWithLocks(seed).board()


class _Statuses(_Later):
    def __init__(self, seed):
        super().__init__(seed)
        self.oddness, self.lateness = 0, self.pick([0, 0.05, 0.2])
        self.rudeness = self.pick([0, 0, 0.02, 0.1])
        # The fewer tasks get the attention, the longer their histories.
        self.attention = self.pick([1, 2, 4, 8])
        self.labels = []

    def board(self):
        self.put(self.wall.sign("olga", "open", {"access": "public"}, name=self.pick(NAMES)).line)
        self.wall.id = self.model.board
        for _ in range(self.random.randint(8, 70)):
            self.step()
        return self.wall.data, self.wall.now_ms + self.pick([0, 0, 1000, 60_000, 10**9]), None

    def step(self):
        self.wall.wait(self.pick([0, 0, 0, 1, 1, 30]))
        tasks = list(self.model.tasks)
        if self.delayed and self.chance(0.4):
            self.land(self.delayed.pop(self.random.randrange(len(self.delayed))))
        elif self.chance(0.08):
            self.rename()
        elif self.chance(self.rudeness):
            label = self.pick([*tasks, "missing", "missing/too"])
            self.say(self.pick(AUTHORS), self.pick(["done", "fail"]), {"task": label})
        elif not tasks or self.chance(0.06):
            self.play_add(None, None)
        else:
            label = self.pick(tasks if self.chance(0.2) else tasks[-self.attention :])
            task = self.model.tasks[label]
            moves = MOVES[task.state]
            if task.made.body.get("approvers"):
                moves = moves | {"ask_again": 4, "doubt": 2, "let_in": 4}
                moves |= {"approval": 20} if task.state == "queued" else {}
            [move] = self.random.choices(list(moves), list(moves.values()))
            getattr(self, f"play_{move}")(label, task)

    def say(self, author, kind, body, seen_about=None):
        """With `seen_about`, its `seen` may end just before or after that index, or disagree."""
        if seen_about is None or self.chance(0.5):
            return self.send(author, kind, body, None)
        seen = min(self.wall.size, seen_about + self.pick([0, 1, 1]))
        if self.chance(0.15):
            seen = f"{self.pick([seen, self.wall.size + 3])}:{'0' * 64}"
        return self.land(self.wall.sign(author, kind, body, seen=seen))

    def rename(self):
        name = self.pick(NAMES)
        if self.chance(0.4):
            # The frame counts for its name, whether or not it makes an entry.
            body, part = self.pick([("{}", "1/1")] * 3 + [("{", "1/1"), ("{", "1/2")])
            author = self.pick([*AUTHORS, "dee"])
            return self.land(self.wall.sign(author, "witness", body, name=name, part=part))
        to = self.pick(["*", *map(key_of, [*AUTHORS, "dee", "dee"])])
        scopes = self.pick([SCOPES] * 4 + [["post", "task"], []])
        scopes = SCOPES if to in ("*", key_of("olga")) else scopes
        body = {"key": to, "scopes": scopes, "name": self.pick([name] * 5 + [None])}
        return self.say("olga", "grant", body)

    def some_end(self):
        return self.pick([self.some_time(), time_text(self.wall.seconds + 3600)])

    def some_labels(self):
        return self.some_list([*self.labels[-4:], *self.labels[-2:], "missing"])

    def add_task(self, author, label, needs, seen_about=None):
        earlier = self.labels[-4:] * 3 + ["missing"]
        self.labels.append(label)
        rare = {
            "after": self.random.sample(earlier, min(len(earlier), self.pick([1, 1, 2]))),
            "approvers": self.some_approvers(),
            "not_before": self.some_end(),
            "for": key_of(self.pick([*AUTHORS, "dee"])),
            "max_attempts": self.pick([1, 2]),
        }
        body = {"task": label, "safety": self.pick(["once", "idempotent"]), "needs": needs}
        body |= {name: value for name, value in rare.items() if self.chance(0.17)}
        self.say(author, "task", body, seen_about)

    def play_add(self, _label, _task):
        label = "missing" if self.chance(0.03) else f"t{len(self.labels)}"
        needs = self.pick([None] * 5 + [[], ["gpu"], ["boardkit-2"], ["boardkit-run"]])
        self.add_task(self.pick(AUTHORS), label, needs)

    def play_step(self, label, task):
        """It may only look like one: by its label, its needs, its maker or what that had seen."""
        claim = self.pick(task.winners[-2:]) if task.winners else task.made
        author = self.author_of(claim.key) if self.chance(0.85) else self.pick(AUTHORS)
        ending = self.pick(["/s"] * 6 + ["/s/s", "/t", "/t", "/t/s", "/", "//", "s"])
        needs = self.pick([["boardkit-run"]] * 8 + [["boardkit-2", "boardkit-run"], None])
        self.add_task(author, label + ending, needs, self.pick([claim.index, task.last_effect]))

    def play_nest(self, label, task):
        """A step that adds a step and is queued again, which chance alone seldom brings."""
        author, outer = self.author_of(task.winners[-1].key), f"{label}/n"
        self.add_task(author, outer, ["boardkit-run"])
        claim = self.wall.sign(author, "claim", {"task": outer, "attempt": 1, "lease": 60})
        self.land(claim)
        self.add_task(author, f"{outer}/n", ["boardkit-run"])
        self.under_claim(claim, outer, "release", {})
        self.pick([self.play_receipt, self.play_cancel])(label, task)

    def play_redo(self, label, task):
        """The holder may report after a requeue, and before the next attempt."""
        self.play_requeue(label, task)
        for _ in range(self.pick([0, 1, 1, 2])):
            self.play_receipt(label, task)
        self.play_claim(label, task)
        self.under_claim(task.winners[-1], label, "done", {})

    def play_claim(self, label, task):
        if task.state == "running" and self.chance(0.9):
            self.wall.wait(60)
        # One key often holds a task and its step at once, and then the longest label decides.
        author = self.pick(["ada"] * 4 + AUTHORS)
        author = next((each for each in AUTHORS if key_of(each) == task.assignee), author)
        body = {"task": label, "attempt": task.attempt + 1, "lease": self.pick([1, 30, 60])}
        self.say(author, "claim", body)

    def under_claim(self, claim, label, kind, fields, seen_about=None):
        body = {"task": label, "claim": claim.id} | fields
        self.say(self.author_of(claim.key), kind, body, seen_about)

    def play_receipt(self, label, task):
        had_done = {body.get("claim") for _, kind, body, _ in self.written if kind == "done"}
        spent = set() if self.chance(self.rudeness) else had_done
        claims = [c for c in task.winners if c not in task.released and c.id not in spent]
        if not claims:
            return
        claim = claims[-1] if self.chance(0.6) else self.pick(claims)
        if self.chance(0.5):
            lost = self.pick([None] * 5 + ["too large", "", 1])
            fields = {"result": self.wall.size, "result_error": lost}
            self.under_claim(claim, label, "done", fields)
        else:
            doubts = [
                {"unsure": self.pick([True] * 3 + [False, 1, "true"])},
                {"elsewhere": self.some_claims()},
            ]
            fields = {"error": f"error {self.wall.size}", "final": self.chance(0.3)}
            # Only `not_before` counts on a `fail`.
            fields |= self.some_of(not_before=self.some_end(), wakes_on=self.some_labels())
            self.under_claim(claim, label, "fail", fields | self.pick([{}, {}, *doubts]))

    def some_claims(self):
        return self.some_list([self.wall.new_id(), self.wall.new_id()])

    def play_renew(self, label, task):
        self.under_claim(task.winners[-1], label, "renew", {})

    def play_release(self, label, task):
        fields = self.some_of(
            not_before=self.some_end(),
            wakes_on=self.some_labels(),
        )
        fields |= {"to": self.some_key()} if self.chance(0.2) else {}
        news = self.pick(list(self.model.tasks.values())[-3:]).last_effect
        self.under_claim(task.winners[-1], label, "release", fields, news)

    def play_steal(self, label, task):
        body = {"task": label, "from": task.assignee or self.some_key()}
        self.say(self.pick(AUTHORS), "steal", body)

    def play_approval(self, label, task):
        body = {"task": label, "approved": self.chance(0.6)}
        for author in self.random.sample(AUTHORS, 2):
            self.say(author, "approval", body, task.made.index)

    def play_ask_again(self, label, task):
        """The answers that follow may not have seen it, and either may then be doubted."""
        index, approvers = self.wall.size, self.some_approvers()
        self.resolve(label, task, "requeue", {"approvers": approvers}, task.last_effect)
        for author in self.random.sample(AUTHORS, self.pick([0, 2, 4, 4])):
            self.say(author, "approval", {"task": label, "approved": self.chance(0.85)}, index)
        if self.chance(0.4):
            self.play_doubt(label, task)

    def play_doubt(self, label, task):
        """It may be stale, a second one for its key, or by someone who is no admin."""
        for _ in range(self.pick([1, 2, 3])):
            to = self.pick(["*", *map(key_of, AUTHORS)])
            about = self.wall.size - self.pick([1, 2, 3, 4, 5, 8])
            body = {"key": to, "scopes": SCOPES, "doubt_from": self.some_doubt(about)}
            if to != key_of("olga") and self.chance(0.7):
                body["scopes"] = ["post", "task", "work"]
            self.say(self.pick(["olga"] * 8 + AUTHORS), "grant", body, task.made.index)

    def play_let_in(self, label, task):
        """An admin lets guests in, one of them approves or asks again, and the admin is doubted."""
        start, admin = self.wall.size, self.pick(AUTHORS)
        self.grant("olga", "*", ["post", "task", "work"])
        self.grant("olga", admin, SCOPES)
        guests = [self.pick(GUESTS[:2]), *GUESTS[2 : self.pick([2, 2, 3, 4])]]
        for author, guest in zip([admin, *guests], guests, strict=False):
            for _ in range(self.pick([1, 1, 2])):
                self.grant(author, guest, self.pick([SCOPES] * 6 + [["admin"], ["work"], []]))
        asker, approver = self.pick([("olga", guests[-1])] * 2 + [(guests[-1], "olga")])
        body = {"task": label, "attempt": task.attempt, "outcome": "requeue"}
        self.say(asker, "resolve", body | {"approvers": [key_of(approver)]})
        if self.chance(0.2):
            self.grant("olga", guests[0], self.pick([SCOPES, ["work"]]))
        self.say(approver, "approval", {"task": label, "approved": self.chance(0.9)})
        if self.chance(0.3):
            self.grant("olga", guests[0], self.pick([SCOPES, ["work"]]))
        self.grant("olga", admin, SCOPES, doubt_from=self.some_doubt(start + 2))

    def grant(self, author, to, scopes, **fields):
        key = "*" if to in ("*", "by-star") else key_of(to)
        # With no `work` for `*`, little else would happen on the board.
        scopes = sorted({*scopes, "post", "task", "work"}) if key == "*" else scopes
        stale_about = self.wall.size - 1 if self.chance(0.2) else None
        self.say(author, "grant", {"key": key, "scopes": scopes} | fields, stale_about)

    def resolve(self, label, task, outcome, fields, seen_about=None):
        body = {"task": label, "attempt": task.attempt, "outcome": outcome} | fields
        body |= {"despite": self.some_claims()} if self.chance(0.25) else {}
        body |= {"approvers": self.some_approvers()} if self.chance(0.15) else {}
        author = self.pick(["olga"] * 4 + [self.author_of(task.made.key)])
        self.say(author, "resolve", body, seen_about)

    def play_cancel(self, label, task):
        self.resolve(label, task, "cancel", {})

    def play_resolve(self, label, task):
        self.resolve(label, task, "done", self.some_of(result="by hand"))

    def play_requeue(self, label, task):
        dones = [done.index for done, _ in self.model.dones if done.body["task"] == label]
        self.resolve(label, task, "requeue", {}, self.pick(dones[-2:] or [None]))


class _StatusesWithLocks(Locking, _Statuses):
    pass
