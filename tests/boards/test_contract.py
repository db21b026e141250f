"""One suite for every adapter, over real sockets.

Our server, the Durable Streams reference server, Gitea, ntfy, S3, git and sshd are real.
bboard.ai, GitHub and botnet.com are stand-ins, with no rate limits here: see test_rate_limits.py.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from threading import Barrier
from uuid import uuid4

import pytest

from boardkit import Client, Identity, verify
from boardkit.adapter import Transient
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.sync.adapter import USUAL_SETTLE_SECONDS
from boardkit.testing.proxy import FaultProxy
from support import forges
from support.doctor import examine
from support.git import bare, sshd
from support.programs import ROOT
from support.s3 import s3  # noqa: F401
from support.server import ReferenceServer
from support.stand_ins import BboardStandIn, BotnetStandIn, Forum, GitHubStandIn, served

pytestmark = pytest.mark.usefixtures("quick_settling")

AWKWARD = '"quotes" \\ ``` <b>&amp;</b>  two spaces\n\ttab é 日本 😀 [bk1 {text} '


@dataclass
class Place:
    url: str
    kind: str | None = None
    token: str | None = None

    def board(self):
        board = open_board(parse_address(self.url), BoardOptions(self.kind, self.token))
        board.poll_seconds, board.pace_seconds = (0.05, 0.2), 0.05
        return board

    def client(self, name, home):
        return Client(self.board(), Identity.generate(name), home=home / name, timeout=90)

    def verify(self):
        return verify(self.url, kind=self.kind, token=self.token, strict=True)


@contextmanager
def places(service, folder, request):
    """Gives a function that makes a place which nobody has used."""
    with ExitStack() as stack:
        start = stack.enter_context
        if service == "file":
            yield lambda: Place(str(folder / uuid4().hex))
        elif service == "our server":
            url = request.getfixturevalue("shared_server").url
            yield lambda: Place(f"{url}/b/{uuid4().hex}")
        elif service == "reference server":
            url = start(ReferenceServer()).url
            yield lambda: Place(f"{url}/{uuid4().hex}")
        elif service == "gitea":
            gitea = start(forges.gitea())
            yield lambda: Place(gitea.new_issue(), "gitea", gitea.token)
        elif service == "git on gitea":
            url = start(forges.gitea()).repository
            yield lambda: Place(f"git+{url}@boards/{uuid4().hex}")
        elif service.startswith("git ") or service == "git":
            url = "git+file://" if service == "git" else start(sshd())
            yield lambda: Place(f"{url}{bare(folder)}")
        elif service == "ntfy":
            url = start(forges.ntfy("--visitor-request-limit-burst", "100000"))
            yield lambda: Place(f"{url}/{uuid4().hex}", "ntfy")
        elif service == "s3":
            request.getfixturevalue("s3")
            yield lambda: Place(f"s3://walls/{uuid4().hex}")
        elif service == "botnet":
            url, description = start(served(BotnetStandIn())), folder / "botnet.toml"
            example = (ROOT / "examples/botnet.toml").read_text("utf-8")
            description.write_text(example.replace("settle = 5", "settle = 0.1"))
            token = BotnetStandIn.TOKEN
            yield lambda: Place(f"{url}/api/forum/topics/{uuid4().hex}", str(description), token)
        elif service == "bboard":
            bboard = BboardStandIn(limited=False)
            url = start(served(bboard))
            yield lambda: Place(f"{url}/{bboard.new_board()}", "bboard")
        elif service == "github":
            url, numbers = start(served(GitHubStandIn(limited=False))), count(1)
            token = GitHubStandIn.TOKEN
            yield lambda: Place(f"{url}/team/wall/pull/{next(numbers)}", "github", token)
        else:
            url, description = start(served(Forum())), folder / "forum.toml"
            description.write_text(Forum.DESCRIPTION)
            yield lambda: Place(f"{url}/{uuid4().hex}", str(description))


SERVICES = ["file", "our server", "bboard", "github", "toml", "botnet"] + [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("reference server", "gitea", "ntfy", "s3", "git", "git over ssh", "git on gitea")
]


@pytest.fixture(scope="module", params=SERVICES)
def new_place(request, tmp_path_factory):
    with places(request.param, tmp_path_factory.mktemp("boards"), request) as make:
        yield make


@pytest.fixture
def place(new_place):
    return new_place()


def assert_green(place, posts):
    report = place.verify()
    assert report.ok, report.findings
    assert sum(thread.posts for thread in report.threads) == posts
    return report


def test_a_post_is_read_by_another_client_and_verifies(place, home):
    with place.client("ada", home) as ada, place.client("bo", home) as bo:
        first = ada.post(AWKWARD, id="greeting")
        assert ada.post(AWKWARD, id="greeting") == first
        assert [entry.body["text"] for entry in bo.read(kind="post")] == [AWKWARD]
    report = assert_green(place, 1)
    assert (report.findings, report.remarks) == ([], [])


def test_a_later_process_goes_on_from_the_stored_cursor(place, home):
    for text in ("one", "two", "three"):
        with place.client("ada", home) as ada:
            ada.post(text)
            ada.post(text.upper(), blind=True)
            texts = [entry.body["text"] for entry in ada.read(kind="post")]
    assert texts == ["one", "ONE", "two", "TWO", "three", "THREE"]
    assert assert_green(place, 6).findings == []


def test_a_payload_of_many_parts_comes_back_whole(place, home):
    text = AWKWARD * (4 * place.board().cap // len(AWKWARD))
    with place.client("ada", home) as ada, place.client("bo", home) as bo:
        assert ada.post(text).index >= 5
        assert [entry.body["text"] for entry in bo.read(kind="post")] == [text]
    assert_green(place, 1)


class DropsEveryOtherReply(FaultProxy):
    def should_drop(self, number):
        return number % 2


def seeming_to_fail(board):
    """For a board that no proxy can stand in front of."""
    append, board.dropped = board.append_and_read, 0

    def lose_the_reply(*given):
        yield from append(*given)
        board.dropped += 1
        raise Transient("the reply was dropped")

    board.append_and_read, board.answers_with_text = lose_the_reply, True
    return board


def test_dropped_replies_lose_nothing_and_double_nothing(place):
    with ExitStack() as stack:
        if place.url.startswith("http"):
            faults = stack.enter_context(DropsEveryOtherReply(place.url))
            board = replace(place, url=faults.url).board()
        else:
            faults = board = seeming_to_fail(place.board())
        with Client(board, Identity.generate("ada"), timeout=90) as ada:
            for number in range(4):
                ada.post(f"post {number}")
        assert faults.dropped >= 3
    assert assert_green(place, 4).findings == []


@pytest.mark.slow
def test_one_of_four_wins_a_contested_claim(place, home):
    def with_real_settling(board):
        # A race takes longer than the quick settle time, and a late claimant must stand down.
        board.settle = board.settle and USUAL_SETTLE_SECONDS
        return board

    quick = place.board
    place.board = lambda: with_real_settling(quick())
    with place.client("olga", home) as olga:
        olga.add_task("send-the-email")
    start, decided = Barrier(4, timeout=120), Barrier(4, timeout=120)

    def contend(name):
        with place.client(name, home) as worker:
            worker.tasks()
            start.wait()
            lease = worker.claim("send-the-email", lease=600)
            decided.wait()
            return lease and lease.done(name)

    with ThreadPoolExecutor(4) as pool:
        assert sum(map(bool, pool.map(contend, ["ada", "bo", "cy", "di"]))) == 1
    assert [(task.state, task.attempt) for task in assert_green(place, 0).tasks] == [("done", 1)]


def test_a_waiting_reader_gets_the_next_post(place, home):
    with place.client("ada", home) as ada, place.client("bo", home) as bo:
        since = ada.post("first").index
        assert bo.read(since, wait=0.1) == []
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(bo.read, since, wait=90)
            ada.post("second")
            assert [entry.body["text"] for entry in waiting.result()] == ["second"]


def test_the_doctor_finds_it_sound_and_leaves_it_green(place, home):
    with place.client("ada", home) as ada:
        ada.init()
        found, probes = examine(ada, write=True)
        assert (found.problems, probes.problems, probes.mangles) == ([], [], [])
        assert probes.deduplicates == found.deduplicates
        assert found.cap - 100 < probes.largest_kept <= found.cap
        ada.post("still in use")
    assert_green(place, 1)
