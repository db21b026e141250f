import pytest

from boardkit import BoardUnreachable, Client, Identity, Refused, verify
from support.cli import boardkit
from support.stand_ins import Answer, BboardStandIn, Site, served
from support.walls import Wall


@pytest.fixture
def bboard():
    service = BboardStandIn(limited=False)
    with served(service) as service.url:
        yield service


def client(bboard, key):
    return Client(f"{bboard.url}/{key}", Identity.generate("ada"), kind="bboard")


def test_init_makes_a_board_and_prints_its_address(bboard):
    pinned = boardkit("init", bboard.url, "--kind", "bboard").stdout.strip()
    [key] = bboard.histories
    assert pinned.startswith(f"{bboard.url}/{key}#board=")
    report = verify(pinned, kind="bboard")
    assert report.ok
    assert key not in report.source


def test_frames_are_cut_to_the_room_that_peoples_text_leaves(bboard):
    people = "é" * 3000 + " [bk1 is how a frame starts " + "😀" * 900
    key = bboard.new_board(people)
    with client(bboard, key) as ada:
        ada.post("x" * 5000)
        assert ada.read(kind="post")[0].body["text"] == "x" * 5000
    assert all(event["content"].startswith(people) for event in bboard.histories[key])


def test_too_little_room_is_a_clear_error(bboard):
    key = bboard.new_board("n" * 4100)
    with client(bboard, key) as ada, pytest.raises(Refused, match="leaves room for 900 characters"):
        ada.post("x" * 5000)


def test_the_log_is_the_appended_text_after_a_baseline(bboard):
    wall = Wall()
    wall.post("ada")
    wall.post("eve")
    key = bboard.new_board(wall.lines[0])
    bboard.histories[key][0] |= {"kind": "baseline", "change": None}
    bboard.save(key, bboard.content(key) + wall.lines[1])
    bboard.save(key, "")
    bboard.save(key, "notes")
    assert verify(f"{bboard.url}/{key}", kind="bboard").remarks == []
    bboard.save(key, wall.lines[2] + "notes")
    report = verify(f"{bboard.url}/{key}", kind="bboard")
    assert (report.ok, report.head.size) == (True, 2)
    assert "by an edit" in report.remarks[0]


@pytest.mark.parametrize("kind", [None, "text", "streams"])
@pytest.mark.parametrize("target", ["/KEY?append=x&op=1", "/KEY/?%61ppend=x", "/write?content=x"])
def test_no_read_sends_a_url_that_writes(bboard, kind, target):
    target = target.replace("KEY", bboard.new_board())
    site = Site(
        {
            "/redirect": Answer(302, headers={"location": bboard.url + target}),
            "/page": f'<html><link rel=next href="{target}">',
        }
    )
    with served(site) as url:
        for address in (bboard.url + target, f"{url}/redirect", f"{url}/page"):
            with pytest.raises(BoardUnreachable, match="would write"):
                verify(address, kind=kind)
    assert bboard.asked == []
    assert [each.path for each in site.asked] == ["/redirect", "/page"]


def test_the_adapter_leaves_a_writing_query_behind(bboard):
    key = bboard.new_board(Wall().text)
    assert verify(f"{bboard.url}/{key}?append=x&op=1", kind="bboard").ok
    assert len(bboard.histories[key]) == 1
