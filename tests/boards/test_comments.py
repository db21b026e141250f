import pytest

from boardkit import BoardMissing, BoardUnreachable, HistoryRewritten, NewTask, Refused, verify
from boardkit.boards.address import parse_address
from boardkit.boards.issues import GitHubBoard, github_token_names
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.sync import queries
from boardkit.sync.queries import Query
from boardkit.sync.write import posts
from boardkit.work import manage
from boardkit.work.claim import claim
from support.stand_ins import Answer, GitHubStandIn, Site, served
from support.virtual_time import World
from support.walls import Wall

pytestmark = pytest.mark.usefixtures("quick_settling")

ISSUE = "http://github.invalid/team/wall/issues/1"


class Scene:
    def __init__(self):
        self.world, self.wall = World(), Wall()
        self.github = self.world.service = GitHubStandIn(clock=self.world.clock)
        self.comments = self.github.issues[1]
        self.github.comment(1, self.wall.text)
        self.session = self.world.session(GitHubBoard(ISSUE, self.github.TOKEN), "ada")

    def talk(self, posts, seconds_apart=60):
        """Each post follows a person's comment."""
        for _ in range(posts):
            self.world.seconds += seconds_apart
            self.wall.post("bo")
            self.github.comment(1, "Looks good")
            self.github.comment(1, self.wall.lines[-1])

    def entries(self):
        return len(self.world.run(queries.entries(self.session, Query(), 0))[0])

    def post(self, text):
        self.world.run(posts.post(self.session, [text]))


@pytest.mark.parametrize("seconds_apart", [0, 60])
def test_paging_misses_nothing_when_peoples_comments_are_edited_and_deleted(seconds_apart):
    scene = Scene()
    scene.talk(130, seconds_apart)
    assert scene.entries() == 131
    for comment in scene.comments:
        comment["updated_at"] = scene.github.now_text()
    del scene.comments[1:100:2]
    scene.talk(60, seconds_apart)
    assert scene.entries() == 191


def test_a_read_of_a_long_issue_costs_one_request_once_it_is_known():
    scene = Scene()
    scene.talk(130)
    scene.entries()
    scene.talk(1)
    scene.world.seconds += 60
    scene.github.asked.clear()
    assert (scene.entries(), len(scene.github.asked)) == (132, 1)


def test_a_comment_that_lands_out_of_turn_stops_the_reader():
    scene = Scene()
    late = scene.wall.sign("cy", "post", {"thread": "t"})
    scene.talk(1)
    assert scene.entries() == 2
    scene.github.comment(1, late.line)
    scene.comments.insert(1, scene.comments.pop())
    with pytest.raises(HistoryRewritten):
        scene.entries()


def test_frames_go_in_a_code_fence():
    scene = Scene()
    scene.post("```\n@everyone")
    fence, frame, closing = scene.comments[-1]["body"].split("\n")
    assert (fence, frame[:9], closing) == ("```text", "[bk1 post", "```")


def test_refusals_are_given_in_githubs_words():
    scene = Scene()
    scene.github.MOST_COMMENTS = 1
    with pytest.raises(Refused, match="Commenting is disabled"):
        scene.post("hello")
    with served(scene.github) as url:
        with pytest.raises(BoardUnreachable, match=r"Bad credentials.*GH_TOKEN"):
            verify(f"{url}/team/wall/issues/1", kind="github", token="wrong")
        with pytest.raises(BoardMissing, match="or it is private"):
            verify(f"{url}/team/other/issues/1", kind="github")


def test_a_paging_link_to_another_origin_is_not_followed():
    elsewhere = Site({})
    with served(elsewhere) as other:
        page = Answer(200, [], {"link": f'<{other}/more>; rel="next"'})
        site = Site({"/api/v3/repos/a/b/issues/1/comments": page})
        with served(site) as url, pytest.raises(BoardUnreachable, match="does not answer as"):
            verify(f"{url}/a/b/issues/1", kind="github", token="secret")
    assert elsewhere.asked == []


def test_an_idle_read_is_one_request_even_if_since_leaves_out_its_own_second():
    scene = Scene()
    scene.github.is_since = str.__gt__
    scene.talk(3, seconds_apart=30)
    scene.entries()
    scene.github.asked.clear()
    assert (scene.entries(), len(scene.github.asked)) == (4, 1)


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://octo.ghe.com/a/b/issues/1", "https://api.octo.ghe.com"),
        ("https://api.octo.ghe.com/repos/a/b/issues/1", "https://api.octo.ghe.com"),
        ("https://www.github.com/a/b/pull/1", "https://api.github.com"),
    ],
)
def test_githubs_own_hosts_have_their_api_beside_them(url, api, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "secret")
    request = next(open_board(parse_address(url), BoardOptions()).read(None))
    assert request.url.startswith(f"{api}/repos/a/b/issues/1/comments")
    assert request.headers["Authorization"] == "Bearer secret"
    assert github_token_names("https://octo.ghe.com.example.org/a/b/issues/1") == ()


def test_by_default_ten_busy_workers_renew_within_githubs_hourly_limit():
    scene = Scene()
    scene.world.run(manage.add_tasks(scene.session, [NewTask("usual"), NewTask("short")]))
    [usual] = scene.world.run(claim(scene.session, "usual", None))
    assert 10 * 3600 / usual.renewal_seconds < 500
    [short] = scene.world.run(claim(scene.session, "short", 60))
    assert short.task.lease == 60
