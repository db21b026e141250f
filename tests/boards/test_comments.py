import pytest

from boardkit import BoardMissing, BoardUnreachable, HistoryRewritten, Refused, verify
from boardkit.boards.issues import GitHubBoard
from boardkit.sync import queries
from boardkit.sync.queries import Query
from boardkit.sync.write import posts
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
