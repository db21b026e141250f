"""Awkward orders of events on a board that settles late, in virtual time."""

import pytest

from boardkit import BoardkitError
from boardkit.format.writer import draft
from boardkit.sync.adapter import Board, CursorLost, Page, Transient
from boardkit.sync.effects import Sleep
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.write import posts
from boardkit.sync.write.commit import commit
from boardkit.work.claim import claim
from support.virtual_time import World
from support.walls import Wall


class LateBoard(Board):
    """One client's way to `texts`, which are listed in the order in which they were sent."""

    kind, settle, poll_seconds = "late", 5.0, (6.0, 30.0)
    is_whole = dates_all_as_old = False

    def __init__(self, world, texts, appends):
        super().__init__("late")
        self.world, self.texts, self.appends, self.reads = world, texts, list(appends), 0

    def read(self, cursor, wait=0):
        self.reads += 1
        yield Sleep(0.01)
        text = "".join(each for shows_at, each in self.texts if shows_at <= self.world.seconds)
        if self.is_whole:
            return Page([f"At {self.world.seconds}:\n{text}".encode()], None, whole=True)
        if not text.startswith(cursor or ""):
            raise CursorLost
        page = Page([text.removeprefix(cursor or "").encode()], text)
        page.settled = Page(page.chunks, text, False) if self.dates_all_as_old else None
        return page

    def append(self, text, key):
        yield Sleep(0.01)
        how = self.appends.pop(0) if self.appends else {}
        text = text.replace('"', "”") if how.get("mangled") else text
        self.texts.append((self.world.seconds + how.get("shows_after", 0), text))
        yield Sleep(how.get("answers_after", 0))
        if how.get("reply_lost"):
            raise Transient("the connection was dropped")


class Scene:
    def __init__(self, chatter="", **task):
        self.world, wall = World(), Wall()
        wall.task("olga", "pay", **task)
        self.texts = [(0, wall.text + chatter)]

    def agent(self, name, *appends, **traits):
        """It has read the board. Each of `appends` says what happens to one of its appends."""
        board = LateBoard(self.world, self.texts, appends)
        vars(board).update(traits)
        session = self.world.session(board, name)
        self.world.run(catch_up(session, session.deadline()))
        return session

    def race(self, *claimants):
        """Each is a session, and when it claims."""

        def contend(session, after):
            yield Sleep(after)
            try:
                return "won" if (yield from claim(session, "pay", 60)) else "lost"
            except BoardkitError as error:
                return type(error).__name__

        return self.world.run(*(contend(*each) for each in claimants))

    def cost(self, session, *flows):
        """In whole seconds, and in reads."""
        began, reads = self.world.seconds, session.board.reads
        self.world.run(*flows)
        return int(self.world.seconds - began), session.board.reads - reads


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("seconds", [0.5, 1.5, 3.5])
def test_a_board_that_answers_before_it_stores_makes_nobody_stand_down(seconds, is_whole):
    scene = Scene()
    ada = scene.agent("ada", {"shows_after": seconds}, is_whole=is_whole)
    bo = scene.agent("bo", is_whole=is_whole)
    assert scene.race((ada, 0), (bo, 0)) == ["won", "lost"]
    assert len(scene.texts) == 3


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_claim_that_shows_after_its_rival_has_started_stands_down(is_whole):
    scene = Scene()
    ada = scene.agent("ada", {"shows_after": 12, "answers_after": 12}, is_whole=is_whole)
    assert scene.race((ada, 0), (scene.agent("bo", is_whole=is_whole), 1)) == ["InDoubt", "won"]


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_mangled_copy_does_not_count_as_the_claim_showing(is_whole):
    scene = Scene()
    slow = {"shows_after": 20, "answers_after": 20}
    ada = scene.agent("ada", {"mangled": True}, slow, is_whole=is_whole)
    assert scene.race((ada, 0), (scene.agent("bo", is_whole=is_whole), 6)) == ["InDoubt", "won"]


def test_the_first_copy_of_a_claim_may_show_last_and_win():
    scene = Scene()
    ada = scene.agent("ada", {"shows_after": 8, "reply_lost": True}, {"answers_after": 0.5})
    bo = scene.agent("bo", {"shows_after": 2, "answers_after": 2})
    assert scene.race((ada, 0), (bo, 0.005)) == ["InDoubt", "won"]


def test_a_board_whose_clocks_disagree_cannot_hurry_a_start():
    scene = Scene()
    ada = scene.agent("ada", {"shows_after": 2, "answers_after": 2}, dates_all_as_old=True)
    bo = scene.agent("bo", dates_all_as_old=True)
    assert scene.race((ada, 0), (bo, 1)) == ["won", "HistoryRewritten"]


def test_a_lease_is_long_enough_to_be_renewed():
    scene = Scene(safety="idempotent")
    ada = scene.agent("ada")
    [hold] = scene.world.run(claim(ada, "pay", 1))
    assert (hold.task.lease, hold.task.attempt) == (30, 1)
    assert hold.seconds_left(ada) > 20


def test_writes_that_overlap_each_wait_once():
    scene = Scene()
    ada = scene.agent("ada")

    def write(after):
        yield Sleep(after)
        entry = draft("post", scene.world.uuid(), {"thread": "main", "text": "hello"})
        yield from commit(ada, [entry], durable=False)

    assert scene.cost(ada, *map(write, (0, 1, 2))) == (2 + 5, 6)


def test_a_damaged_frame_on_a_whole_page_does_not_make_every_read_wait():
    scene = Scene(chatter=Wall().text[:200] + "\n")
    ada = scene.agent("ada", is_whole=True)
    assert scene.cost(ada, catch_up(ada, ada.deadline())) == (0, 1)


@pytest.mark.parametrize(("may_lag", "for_a_claim"), [(False, 4), (True, 5)])
def test_what_settling_costs(may_lag, for_a_claim):
    scene = Scene()
    ada, bo = (scene.agent(name, may_lag=may_lag) for name in ("ada", "bo"))
    assert scene.cost(ada, posts.post(ada, ["hello"])) == (5, 3)
    assert scene.cost(ada, claim(ada, "pay", 60)) == (5, for_a_claim)
    assert scene.cost(bo, posts.post(bo, ["after news"])) == (10, 4)
