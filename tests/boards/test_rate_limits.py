"""The real flows against the stand-ins' documented limits, in virtual time."""

import json
import random
from collections import Counter

import pytest

from boardkit import verify
from boardkit.boards.bboard import Bboard
from boardkit.boards.issues import GitHubBoard
from boardkit.boards.ntfy import NtfyBoard
from boardkit.boards.page import TextBoard
from boardkit.errors import BoardUnreachable
from boardkit.format.signatures import CHECK_BYTES, Checker
from boardkit.sync import queries
from boardkit.sync.effects import Sleep
from boardkit.sync.queries import Query
from boardkit.sync.write import open, posts
from support.stand_ins import Answer, BboardStandIn, GitHubStandIn, Service, served
from support.virtual_time import World
from support.walls import Wall

PEOPLE = "Notes from people, which must stay.\n"
ISSUE = "http://github.invalid/team/wall/issues/1"


def swarm(seed):
    """Returns the stand-in, the board's key, what was posted, and how long each post took."""
    world, chance = World(seed, drop_replies=0.25), random.Random(seed)
    bboard = world.service = BboardStandIn(clock=world.clock)
    key = bboard.new_board(PEOPLE)
    texts = [
        f"{at} ".ljust(20_000 if at % 25 == 0 else chance.randrange(200), "x") for at in range(300)
    ]
    took = []

    def agent(number):
        board = Bboard(f"http://bboard.invalid/{key}")
        session = world.session(board, f"agent-{number}", timeout=60)
        for text in texts[number::40]:
            began = world.seconds
            yield from posts.post(session, [text])
            took.append(world.seconds - began)

    def person():
        for _ in range(5):
            yield Sleep(3)
            while len(bboard.content(key)) > bboard.CAP - len(PEOPLE):
                yield Sleep(0.01)
            bboard.save(key, bboard.content(key) + PEOPLE)

    world.run(open.init(world.session(Bboard(f"http://bboard.invalid/{key}"), "olga"), "public"))
    world.run(person(), *map(agent, range(40)))
    assert world.dropped > 75
    return bboard, key, texts, took


@pytest.mark.slow
def test_40_agents_write_300_entries_on_bboard_with_a_quarter_of_the_replies_dropped():
    bboard, key, texts, _ = swarm(seed=1)
    assert bboard.content(key).count(PEOPLE) == 6

    bboard.limited, entries = False, []
    with served(bboard) as url:
        report = verify(f"{url}/{key}", kind="bboard", strict=True, on_entry=entries.append)
    assert (report.ok, report.findings, report.remarks) == (True, [], [])
    assert Counter(each.body["text"] for each in entries[1:]) == Counter(texts)
    assert len({each.key for each in entries[1:]}) == 40


def behind_one_address(seed, timeout):
    """Ten agents write 15 posts each. Returns the stand-in, and how long each post took."""
    world, took = World(seed), []
    world.seconds = seed * 7 % 60
    bboard = world.service = BboardStandIn(clock=world.clock)
    url = f"http://bboard.invalid/{bboard.new_board()}"

    def agent(number):
        session = world.session(Bboard(url), f"agent-{number}", timeout=timeout)
        for at in range(15):
            began = world.seconds
            yield from posts.post(session, [f"post {at}"])
            took.append(world.seconds - began)

    world.run(open.init(world.session(Bboard(url), "olga"), "public"))
    world.run(*map(agent, range(10)), address="the office")
    return bboard, took


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_ten_agents_share_the_limit_of_one_address(seed):
    bboard, took = behind_one_address(seed, timeout=60)
    [history] = bboard.histories.values()
    assert len(took) == 150
    assert sum(event["kind"] == "append" for event in history) == 151


def test_a_first_read_of_bboard_goes_on_while_pages_come():
    world, wall = World(), Wall()
    bboard = world.service = BboardStandIn(clock=world.clock)
    key = bboard.new_board(wall.text)
    for revision in range(1, 12_000):
        if is_frame := revision % 50 == 0:
            wall.post("ada")
        change = {"inserted": wall.lines[-1] + "\n" if is_frame else "."}
        bboard.histories[key].append({"revision": revision, "kind": "append", "change": change})
    session = world.session(Bboard(f"http://bboard.invalid/{key}"), "reader")
    assert world.run(queries.members(session))[0]
    assert (len(bboard.asked), bboard.turned_away) == (120, 0)


def test_a_comment_that_github_takes_for_spam_is_sent_again():
    world = World()
    github = world.service = GitHubStandIn(clock=world.clock)
    github.comment(1, Wall().text)
    github.spammed = 2
    world.run(posts.post(world.session(GitHubBoard(ISSUE, github.TOKEN), "ada"), ["hello"]))
    assert (len(github.issues[1]), github.spammed) == (2, 0)


class CountingChecker(Checker):
    checked = 0

    def submit(self, checks):
        self.checked += len(checks) // CHECK_BYTES
        return super().submit(checks)


class PagedOrNtfy(Service):
    """One line to a post. As ntfy does by default, it takes a request every 5 seconds."""

    def __init__(self, seconds_between, **options):
        super().__init__(**options)
        self.posts, self._limit = [], (60, 60 * seconds_between)

    def answer(self, asked):
        if self.over_limit(asked.address, self._limit):
            return Answer(429)
        if "since" not in asked.query:
            lines = "<br>".join(line for _, line in self.posts)
            return Answer(200, f"<html><p>{self.clock()}</p><pre>{lines}</pre>")
        since = int(asked.query["since"].replace("all", "0"))
        events = [
            json.dumps({"time": time, "event": "message", "message": line})
            for time, line in self.posts
            if time >= since
        ]
        return Answer(200, "\n".join(events))


@pytest.mark.parametrize("kind", ["github", "github with no token", "ntfy", "page"])
def test_a_waiting_reader_keeps_to_the_rate_limit_and_checks_each_frame_once(kind):
    world, wall, checker = World(), Wall(), CountingChecker()
    if kind.startswith("github"):
        service = GitHubStandIn(clock=world.clock)
        board = GitHubBoard(ISSUE, service.TOKEN if kind == "github" else None)
        show = lambda line: service.comment(1, line)  # noqa: E731
    else:
        service = PagedOrNtfy(5 if kind == "ntfy" else 1, clock=world.clock)
        board = (NtfyBoard if kind == "ntfy" else TextBoard)("http://board.invalid/topic")
        show = lambda line: service.posts.append((int(world.clock()), line))  # noqa: E731
    world.service = service
    show(wall.lines[0])
    session = world.session(board, "reader", checker=checker)

    def writer():
        # Ten busy minutes, and then two slow hours.
        for pause in [6] * 100 + [360] * 20:
            yield Sleep(pause)
            wall.post("ada")
            show(wall.lines[-1])

    def reader():
        since = 0
        while since < 120:
            since = (yield from queries.next_entries(session, Query(since)))[-1].index

    world.run(writer(), reader())
    assert service.turned_away == 0
    assert checker.checked == 121
    assert kind != "github" or service.not_modified > len(service.asked) / 2


def test_a_writer_waits_out_the_secondary_limit_of_github():
    world = World()
    github = world.service = GitHubStandIn(clock=world.clock)
    session = world.session(GitHubBoard(ISSUE, github.TOKEN), "ada", timeout=120)
    session.board.settle = 0  # A writer that waits for each post to settle never meets the limit.
    for number in range(90):
        world.run(posts.post(session, [f"post {number}"]))
    assert (len(github.issues[1]), github.turned_away) == (91, 1)


def test_a_used_up_hourly_limit_is_named_and_not_retried():
    world = World()
    github = world.service = GitHubStandIn(clock=world.clock)
    github.comment(1, Wall().text)
    world.seconds += 60
    session = world.session(GitHubBoard(ISSUE), "reader")
    for _ in range(60):
        world.run(queries.members(session))
    with pytest.raises(BoardUnreachable, match=r"rate limit is used up for 35\d\d s.*GH_TOKEN"):
        world.run(queries.members(session))
    assert github.turned_away == 1
