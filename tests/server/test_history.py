"""The checker of the fault runs finds each fault that it is there for."""

import pytest

from server import history

ACKNOWLEDGED = {b"one\n": 4, b"two\n": 8}


def test_a_true_history_has_no_problems():
    text = b"one\ntwo\n"
    assert history.check_appends(text, ACKNOWLEDGED) == []
    assert history.check_no_repeats(text) == []
    assert history.check_readers(text, [text]) == []
    assert history.check_posts([(1, "a")], [(1, "a")]) == []


@pytest.mark.parametrize("text", [b"one\n", b"two\none\n", b"one\ntw", b"one\ntwo\nsix\n"])
def test_a_lost_moved_torn_or_invented_append_is_found(text):
    assert history.check_appends(text, ACKNOWLEDGED)


def test_a_repeat_is_found():
    assert history.check_no_repeats(b"one\ntwo\none\n") == ["there 2 times: b'one'"]


def test_a_reader_with_another_order_is_found():
    problems = history.check_readers(b"one\ntwo\n", [b"one\ntwo\n", b"two\none\n"])
    assert problems == ["reader 1 saw another history"]


@pytest.mark.parametrize("posts", [[], [(2, "a")], [(1, "a"), (2, "a")]])
def test_a_lost_moved_or_doubled_post_is_found(posts):
    assert history.check_posts(posts, [(1, "a")])
