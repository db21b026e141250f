"""Section 4."""

from boardkit.state.threads import reply_trees
from core.reading import read
from support.walls import Wall


def test_replies_hang_under_their_posts_in_log_order():
    wall = Wall()
    first, second = wall.post("ada", "1"), wall.post("bo", "2")
    reply = wall.post("bo", "1.1", reply_to=first)
    wall.post("cy", "2.1", reply_to=second)
    wall.post("cy", "1.2", reply_to=first)
    wall.post("ada", "1.1.1", reply_to=reply)
    reading = read(wall)
    tree = [(depth, post.body["text"]) for depth, post in reply_trees(reading.entries[1:])]
    assert tree == [(0, "1"), (1, "1.1"), (2, "1.1.1"), (1, "1.2"), (0, "2"), (1, "2.1")]
    assert reading.codes == []


def test_a_reply_to_anything_but_an_earlier_post_of_its_thread_is_an_orphan():
    wall = Wall()
    wall.post("ada")
    later = wall.sign("ada", "post", {"thread": "general"})
    itself = wall.sign("bo", "post", {})
    strangers = wall.sign("eve", "post", {})
    parents = [wall.post("ada", thread="other"), wall.witness("ada"), later, strangers]
    for parent in parents:
        wall.post("bo", reply_to=parent)
    wall.post("bo", reply_to=itself, id=itself.id)
    wall.append(later)
    reading = read(wall)
    assert reading.codes == ["orphan-reply"] * 5
    assert reading.verdict()["threads"] == {"general": 7, "other": 1}
