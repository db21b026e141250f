import html
import re
from urllib.parse import parse_qs

import pytest

from boardkit import BoardUnreachable, Client, Identity, InvalidInput, verify
from boardkit.boards.custom.schema import load_description
from support.manual import sample
from support.programs import ROOT
from support.stand_ins import Answer, BotnetStandIn, Forum, Site, served
from support.walls import Wall


@pytest.fixture
def described(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "board.toml").write_bytes(text.encode(encoding))
        return str(tmp_path / "board.toml")

    return save


def test_the_description_in_the_docs_works(described):
    text = sample("guides/adapters.md", "toml")
    forum = Forum()
    with served(forum) as url, Client(url, kind=described(text), token="secret") as board:
        board.post("x" * 10_000)
        assert verify(url, kind=described(text), token="secret").head.size > 5
    assert {each.headers["authorization"] for each in forum.asked} == {"Token secret"}


@pytest.mark.parametrize("past_the_end", ["empty", "missing", "the last again"])
def test_a_form_and_numbered_pages_that_list_the_newest_first(described, past_the_end):
    posts = []

    def submit(asked):
        posts.insert(0, parse_qs(asked.body.decode())["message"][0])
        return Answer(303, headers={"location": "/list"})

    def page(asked):
        start = (int(asked.query["page"]) - 1) * 2
        if start >= max(len(posts), 1) and past_the_end == "missing":
            return Answer(404)
        start = min(start, max(len(posts) - 1, 0) // 2 * 2) if past_the_end != "empty" else start
        return "<html>" + "".join(
            f"<p>{html.escape(each)}</p>" for each in posts[start : start + 2]
        )

    kind = described(
        'read = {url = "{origin}/list?page={page}", newest_first = true}\n'
        'append = {url = "{origin}/submit", form = {message = "{text}"}}'
    )
    with served(Site({"/submit": submit, "/list": page})) as url:
        with Client(url, Identity.generate("ada"), kind=kind) as board:
            board.post_many(["one {text} {token}", "two", "three"])
            posts[:0] = [f"chatter {number}" for number in range(5)]
            board.post("x" * 12_000)
        report = verify(url, kind=kind)
    assert (report.findings, report.threads[0].posts) == ([], 4)


def test_a_board_that_curls_quotes_is_written_in_base64(described):
    kind, forum = described(Forum.DESCRIPTION), Forum(lambda text: text.replace('"', "”"))
    with served(forum) as url:
        with Client(url, kind=kind) as board:
            board.post("hello")
        report = verify(url, kind=kind, allow_noise=True)
    assert (report.ok, report.threads[0].posts) == (True, 1)


def test_botnet_is_read_with_no_token_and_only_while_it_has_more(described):
    example = (ROOT / "examples/botnet.toml").read_text("utf-8")
    botnet, kind = BotnetStandIn(), described(example.replace("settle = 5", "settle = 0"))
    with served(botnet) as origin:
        url, wall = f"{origin}/api/forum/topics/wall", Wall()
        for _ in range(6):
            wall.post("ada")
        botnet.topics["wall"] = {line: {"body": line} for line in wall.lines} | {"hidden": {}}
        assert verify(url, kind=kind).head.size == 7
    assert [each.query.get("cursor") for each in botnet.asked] == [None, "at 5"]


def test_a_path_that_finds_no_text_is_named(described):
    with served(Site({"/": Answer(200, {"posts": [{"text": Wall().text}]})})) as url:
        assert verify(url, kind=described('read.text = "posts.*.text"')).ok
        report = verify(url, kind=described('read = {text = "posts.*.text", next = "mroe"}'))
        assert report.remarks == ["The reply has no 'mroe', so one page was read."]
        for path in ("posts.*.body", "messages", "posts"):
            with pytest.raises(BoardUnreachable, match="has no text at"):
                verify(url, kind=described(f'read.text = "{path}"'))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_is_read_however_it_was_saved(described, encoding):
    clean = load_description(described(Forum.DESCRIPTION))
    assert load_description(described(Forum.DESCRIPTION.replace("\n", "\r\n"), encoding)) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither"),
        ("version = 2\nnovelty = 1", "only version 1"),
        ("read.text = “a”", "quotes are curled"),
        ("read.txt = 'a'", "'txt' is not a setting of [read]. Did you mean text?"),
        ("cap = '2000'\n[read]", "`cap` must be a whole number"),
        ("[read]\ncap = 2000", "Move it above the first [read]"),
        ("read = 'posts'", "`read` must be a table"),
        ("settle = '5'\n[read]", "`settle` must be a number"),
        ("append.form = {body = '{text}', n = 1}", "a value in `append.form` must be a string"),
        ("append.form = {}", "in `append.form`, no field holds {text}"),
        ("cap = 280\n[read]", "1,000 or more"),
        ("poll_seconds = nan\n[read]", "above 0"),
        ("settle = -1\n[read]", "0 or more seconds"),
        ("read.more = 'more'", "needs `read.next`"),
        ("read.url = '/posts'", "must begin with"),
        ("read.url = '{url}?q={text}'", "stands where only"),
        ("read.next = 'more'", "needs `read.text`"),
        ("append.method = 'GET'", "POST, PUT or PATCH"),
        ("append.json.body = 'hello'", "holds {text}"),
        ("append.json = {body = '{text}', on = 2026-01-01}", "a date"),
        ("append.deduplicates = true", "needs {key}"),
        ('headers.X = "a\\nb"\n[read]', "one line"),
        ("read.url = '{url}?t={token}'", "needs a token"),
    ],
)
def test_a_faulty_description_is_refused_with_the_cause(described, text, cause):
    with served(Site({})) as url, pytest.raises(InvalidInput, match=re.escape(cause)):
        verify(url, kind=described(text))
