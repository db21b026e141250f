import pytest

from boardkit import Client
from boardkit.testing import MemoryBoard


@pytest.fixture
def board(board_file, connect):
    board = connect(board_file)
    board.init()
    return board


@pytest.fixture
def memory():
    return MemoryBoard()


@pytest.fixture
def shop(memory):
    """With one order, on a board whose clock a test can move."""
    with Client(memory) as client:
        client.add_task("order", safety="idempotent")
        yield client
