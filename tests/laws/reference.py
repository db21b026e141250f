"""Runs a handler straight through, with no board, and says what its real run got wrong."""

from laws.handlers import LATE, SOON


class Failed(Exception):
    pass


class Reference:
    """Which arm won a race is taken from the real run, and then held to the rules of a race."""

    def __init__(self, maker, winners):
        self._winners = winners
        #: The effects that must happen, and those that depend on when a sibling was cancelled.
        self.must, self.may = set(), set()
        try:
            self.result = self._all(maker.block, "")
        except Failed:
            self.result = "failed"

    def _all(self, block, turn):
        return [getattr(self, f"_{node.kind}")(node, turn) for node in block]

    def _nap(self, node, turn):
        return None

    _pause = _nap

    def _wait(self, node, turn):
        if node.fate != "done":
            raise Failed("failed")
        return node.name

    def _step(self, node, turn):
        name = node.name + turn
        if node.fate in ("denied", "exhausted"):
            raise Failed("failed")
        told = self._all(node.blocks[0], turn) if node.blocks else []
        if node.fate == "declined":
            raise Failed(name)
        self.must.add(name)
        return f"{name}{told}"

    def _try(self, node, turn):
        body, fallback, last = node.blocks
        try:
            try:
                told = self._all(body, turn)
            except Failed as failure:
                told = [str(failure), self._all(fallback, turn)]
        finally:
            at_last = self._all(last, turn)
        return [told, at_last]

    def _loop(self, node, turn):
        return [self._all(node.blocks[0], f"{turn}-{number}") for number in range(2)]

    def _gather(self, node, turn):
        def branch(block):
            try:
                return self._all(block, turn)
            except Failed:
                return "failed"

        return list(map(branch, node.blocks))

    def _group(self, node, turn):
        before, told = set(self.must), self._gather(node, turn)
        if "failed" not in told:
            return told
        # The first branch to fail cancels the rest, wherever they have got to.
        self.may |= (self.must - before) | _cleanups(node.blocks, turn)
        self.must = before
        return "failed"

    def _race(self, node, turn):
        winner = self._winners.get(node.name, [0])[0]
        won = node.blocks[winner][0]
        is_cut_short = node.name not in self._winners
        for arm, _ in node.blocks:
            # Of the arms that had to wait, only the winner may have started.
            if arm.kind == "step" and (
                is_cut_short or not arm.awaited or won.kind == "wait" or _is_plain(won)
            ):
                self.may.add(arm.name + turn)
        return [self._all([won], turn), self._all(node.blocks[winner][1:], turn)]


def _is_plain(node):
    return node.kind == "step" and not node.awaited


def _cleanups(blocks, turn, is_last=False):
    """Every step in a `finally`, which a cancellation runs sooner or otherwise than a failure."""
    names = set()
    for node in (node for block in blocks for node in block):
        names |= {node.name + turn + each for each in ("", "-0", "-1")} if is_last else set()
        names |= _cleanups(node.blocks, turn, is_last)
        names |= _cleanups(node.blocks[2:], turn, True) if node.kind == "try" else set()
    return names


def faults(maker, outside, result, may_repeat=(), is_timed=False):
    """`result` is "failed" if the task did, and None if it was cancelled."""
    expected = Reference(maker, outside.winners)
    if result is not None and result != expected.result:
        yield f"result: {result}, and not {expected.result}"
    if result is not None and (missing := expected.must - outside.effects.keys()):
        yield f"missing effect: {sorted(missing)}"
    allowed = (
        expected.must | expected.may | (_cleanups([maker.block], "") if result is None else set())
    )
    if extra := outside.effects.keys() - allowed:
        yield f"extra effect: {sorted(extra)}"
    for name, times in outside.effects.items():
        if times > 1 and (
            name not in may_repeat or maker.nodes[name.split("-")[0]].safety == "once"
        ):
            yield f"repeated effect: {name}"
    for name in outside.cut_short:
        yield f"a once step was cut short: {name}"
    for name, winners in outside.winners.items():
        arms = [block[0] for block in maker.nodes[name].blocks]
        if len(set(winners)) > 1:
            yield f"two winners: {name}"
        times = [arm.seconds if arm.kind == "pause" else arm.awaited for arm in arms]
        is_decidable = is_timed and all(arm.kind != "wait" for arm in arms) and SOON in times
        if is_decidable and times[winners[0]] == LATE:
            yield f"the later arm won: {name}"


def what_people_do(maker, outside, tasks, now, since):
    """Each approves, or finishes another task, so long after it was asked. `since` is kept here."""
    asked = [(label, task) for label, task in tasks.items() if task.approvers]
    for label, task in [*asked, *((name, tasks.get(name)) for name in sorted(outside.awaited))]:
        node = maker.nodes[label.rpartition("/")[2].split("-")[0]]
        waited = now - since.setdefault(label, now)
        if waited < node.awaited * outside.scale:
            continue
        if node.kind == "step" and task.approved is None:
            yield "deny" if node.fate == "denied" else "approve", label
        elif node.kind == "wait" and task is None:
            yield "finish" if node.fate == "done" else "fail", label
