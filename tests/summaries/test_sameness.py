"""Law 1: on random boards, cut anywhere, a summary changes only the time."""

import random
from contextlib import closing
from dataclasses import astuple, replace
from functools import partial

import pytest

from boardkit import BoardkitError, Client, Identity, Policy, verify
from boardkit.boards import file
from boardkit.client.base import connection_of
from boardkit.format.frames import Frame
from boardkit.format.scanner import Scanner
from boardkit.state.why import why_of
from boardkit.storage.cache import summary_file, summary_rows
from boardkit.storage.cache.database import summary_under
from boardkit.sync.read import old_text, replica
from checker.differing_boards import LockBoard, PrivateBoard
from support.walls import seed_of

KEY = Identity(seed_of("olga"), "olga")


@pytest.fixture(autouse=True)
def all_is_small(monkeypatch):
    """So that short boards have many pages, marks and blocks, and short hashes often agree."""
    monkeypatch.setattr(file, "_PAGE_BYTES", 1500)
    monkeypatch.setattr(summary_file, "_ROWS_A_BLOCK", 3)
    monkeypatch.setattr(summary_rows, "_FRAME_BYTES_AT_HAND", 20_000)
    monkeypatch.setattr(summary_rows, "_short", lambda key, f=summary_rows._short: f(key) % 64)
    for module in (old_text, replica):
        monkeypatch.setattr(module, "FRAMES_A_MARK", 4)
    # These boards are full of hints at a rewrite, after which a client would read it all.
    monkeypatch.setattr(
        replica.Replica, "suspect", property(lambda _: False, lambda *_: None), False
    )


def places_of(seed, folder):
    """The text of each place, in order."""

    class Moving(PrivateBoard if seed % 3 == 0 else LockBoard):
        starts = (0,)

        def move(self):
            here, there = (str(folder / f"place-{len(self.starts) + n}") for n in (-1, 0))
            marker = self.wall.sign("olga", "arrive", {"from": here})
            self.land(self.wall.sign("olga", "move", {"to": there, "marker": marker.hash.hex()}))
            self.starts += (len(self.wall.text.encode(errors="surrogatepass")),)
            self.wall.junk(marker.line)

    data, now_ms, _ = (maker := Moving(seed)).board()
    found = (data.find(b"[bk1 arrive", max(0, at - 50)) for at in maker.starts[1:])
    starts = [0, *sorted({at for at in found if at > 0})]
    return [data[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)], now_ms


def lay_out(places, folder, length):
    for number, text in enumerate(places):
        shortest = text.find(b"]") + 1 if number else 0
        (folder / f"place-{number}").write_bytes(text[: max(length, shortest)])
        length -= len(text)


def answers(board, frames, now_ms):
    entries, state = board.read(), connection_of(board).session.replica
    labels = {each.task for each in entries if each.task} & set(state.tasks)
    return {
        "head": board.head,
        "roots": [state.tree.root(size) for size in range(state.tree.size)],
        "entries": list(map(astuple, entries)),
        "tasks": board.tasks(),
        "whys": {label: why_of(state, label, now_ms) for label in labels},
        "histories": {label: board.read(task=label) for label in labels},
        "threads": {label: board.read(thread=label) for label in state.threads.by_label},
        "members": board.members(),
        "locks": [replace(each, expired=False) for each in board.locks()],
        "frames": [state.has_frame(each) for each in frames],
        "ids": [(state.find(e.key, e.id), state.history.post(e.id)) for e in frames],
        "place": connection_of(board).session.board.address,
    }


def writes(board, frames):
    """What comes of old ids and labels used again, and of claiming whatever is free."""
    # A claim on a running task would first watch its lease.
    labels = [each.label for each in board.tasks() if each.state != "running"][:4]
    size, outcomes = board.head.size, []
    ours = [each.id for each in frames if each.key == KEY.key][:3]
    for attempt in (
        *(partial(board.post, "again", id=each) for each in [*ours, "new"]),
        *(partial(board.add_task, each) for each in labels),
        *(lambda each=each: (e := board.claim(each)) and e.done(1) for each in labels),
    ):
        try:
            outcomes.append(bool(attempt()))
        except BoardkitError as error:
            outcomes.append(type(error))
    new = [each for each in board.read() if each.index >= size and each.kind != "secret"]
    return outcomes, [(e.index, e.kind, e.seen, e.agrees, e.effective, e.task) for e in new]


def check(seed, folder):
    """Returns whether a machine that started from a summary gave the answers, and wrote."""
    dice, (places, now_ms) = random.Random(seed), places_of(seed, folder)
    whole, url, summary = b"".join(places), str(folder / "place-0"), folder / "summary"
    frames = [each for each in Scanner().feed(whole) if isinstance(each, Frame)]

    def machine(name, **options):
        return closing(Client(url, KEY, home=folder / name, timeout=1, **options))

    lay_out(places, folder, len(whole))
    try:
        with machine("reads it all") as board:
            expected = answers(board, frames, now_ms)
    except BoardkitError:
        return False
    # Each summary is made by a machine that started from the one before.
    for number, cut in enumerate(sorted(dice.randint(len(whole) // 8, len(whole)) for _ in "ab")):
        lay_out(places, folder, cut)
        with machine(f"maker {number}", summary=summary) as board:
            try:
                board.summarize(summary)
            except BoardkitError:  # The cut is before the opening.
                return False
    lay_out(places, folder, len(whole))
    for options in ({"summary": summary}, {}):  # The second time it has a cache.
        with machine("new", **options) as board:
            given = answers(board, frames, now_ms)
            assert [name for name in given if given[name] != expected[name]] == []
            was_used = summary_under(connection_of(board).session.replica.store) is not None
            board.summarize(folder / "last")
    for each in (summary, folder / "last"):
        checks = verify(url, policy=Policy(summary=each)).checks
        assert [each.ok for each in checks if each.name == "summary"] == [True], checks
    written = []
    for name, options in (("writes", {}), ("writes too", {"summary": summary})):
        lay_out(places, folder, len(whole))
        with machine(name, **options) as board:
            written.append(writes(board, frames))
    assert written[0] == written[1]
    return was_used and bool(written[0][1])


@pytest.mark.parametrize(
    "seeds",
    [
        range(4),
        *(pytest.param(range(n, n + 25), marks=pytest.mark.slow) for n in range(100, 200, 25)),
    ],
    ids=str,
)
def test_a_machine_that_starts_from_a_summary_answers_as_one_that_read_it_all(seeds, tmp_path):
    used = 0
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        print("seed", seed)
        used += check(seed, folder)
    assert used > len(seeds) * 0.7
