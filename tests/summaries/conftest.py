from itertools import count

import pytest

from summaries.helpers import KEY, VALUE


@pytest.fixture
def summary(tmp_path):
    return tmp_path / "board.summary"


@pytest.fixture
def machine(connect, tmp_path, board_file):
    """A client with a state folder of its own."""
    numbers = count()

    def make(url=board_file, who=KEY, **options):
        return connect(url, who, **{"home": tmp_path / f"home-{next(numbers)}"} | options)

    return make


@pytest.fixture
def shop(machine, summary):
    (board := machine()).init()
    board.once("refund/1", lambda: VALUE, input=VALUE)
    board.add_task("import", safety="checkpointed")
    board.release("import", checkpoint=VALUE, claim=board.claim("import").claim)
    board.post(VALUE * 500, id="long")
    board.summarize(summary)
    return board
