import pytest

from boardkit import Identity


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def olga(board_file, connect):
    """The opener of a private board with no store. Hers is the default key."""
    board = connect(board_file, Identity.default())
    board.init(private=True)
    return board


@pytest.fixture
def keeper(board_file, connect, store):
    """The same, with a store."""
    board = connect(board_file, Identity.default())
    board.init(private=True, store=store)
    return board


@pytest.fixture
def member(connect, tmp_path):
    """`member(admin, name, *scopes)` grants a new key, and gives its client on another machine."""

    def make(admin, name, *scopes, **options):
        identity = Identity.generate(name)
        if scopes:
            admin.grant(identity, scopes, name=name)
        return connect(admin.url, identity, home=tmp_path / f"{name}-home", **options)

    return make
