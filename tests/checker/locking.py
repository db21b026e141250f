"""Adds locks, and tasks that only look like locks, to a generator of random boards."""

from core.nasty_boards import AUTHORS

LOCK_NEEDS = ["boardkit-run", "boardkit-lock"]
NEAR_NEEDS = [["boardkit-run"], ["boardkit-lock"], ["boardkit-run", "boardkit-locks"], None]
LOCK_LABELS = ["lock:1:a", "lock:2:a", "lock:10:a/", "lock:1::", "lock:1:\n", f"lock:{10**30}:🚀"]
NEAR_LABELS = [
    *["lock:0:a", "lock:01:a", "lock:-1:a", "lock:1\u0661:a", "lock::a", "lock:a"],
    *["lock:1:", "lock:1", "Lock:1:a", "unlock:1:a", "\nlock:1:a"],
]


class Locking:
    """The generator's own moves reach these tasks too, and do what no lock's holder would."""

    def __init__(self, seed):
        super().__init__(seed)
        self.lock_labels = []

    def step(self):
        added = [label for label in self.lock_labels if label in self.model.tasks]
        if self.chance(0.6):
            super().step()
        elif not added or self.chance(0.2):
            self.add_lock()
        else:
            label = self.pick(added[-2:])
            for _ in range(self.pick([1, 1, 4])):
                self.contend(label, self.model.tasks[label])

    def add_lock(self):
        body = {
            "task": self.pick(LOCK_LABELS),
            "safety": self.pick(["idempotent", "checkpointed"]),
            "needs": self.pick([LOCK_NEEDS, ["gpu", *reversed(LOCK_NEEDS)]]),
        }
        body |= self.some_of(max_attempts=self.pick([1, 2]))
        if self.chance(0.15):
            body["approvers"] = [self.some_key()]
        near_misses = [
            {"task": self.pick(NEAR_LABELS)},
            {"needs": self.pick(NEAR_NEEDS)},
            {"safety": self.pick(["once", None])},
        ]
        body |= self.pick(near_misses) if self.chance(0.5) else {}
        self.lock_labels.append(body["task"])
        self.labels.append(body["task"])
        self.send(self.pick(AUTHORS), "task", body, None)

    def contend(self, label, task):
        if task.state == "running" and self.chance(0.3):
            claim, kind = task.winners[-1], self.pick(["release", "fail"])
            self.send(self.author_of(claim.key), kind, {"task": label, "claim": claim.id}, None)
        else:
            self.wall.wait(self.pick([0, 1, 1, 1, 60]))
            body = {"task": label, "attempt": task.attempt + 1, "lease": 1}
            self.send(self.pick(AUTHORS), "claim", body, None)
