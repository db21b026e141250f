import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from boardkit import Client, Identity
from support.quirky import QuirkyBoard
from support.server import Server
from support.workers import work_async, work_blocking


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """PostgreSQL and Chromium each take seconds to start."""
    for item in items:
        if {"postgres", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a state folder of its own, and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("BOARDKIT_")]:
        if not name.startswith("BOARDKIT_TEST_"):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    monkeypatch.setenv("BOARDKIT_HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("GIT_CONFIG_COUNT", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return folder


#: These also run on private boards, except for the tests that are marked `in_the_clear`.
ALSO_PRIVATELY = (
    *(
        "durable/",
        "lasting/test_a",
        "lasting/test_g",
        "lasting/test_m",
        "agents/test_mcp",
        "audit/test_keys",
    ),
    *("work/test_h", "work/test_l", "work/test_o", "work/test_r", "work/test_st", "work/test_w"),
    *(
        "commands/test_r",
        "commands/test_commands",
        "cli/test_approvals",
        "cli/test_status",
        "cli/test_history",
    ),
    *(
        "team/test_l",
        "team/test_inbox",
        "client/test_posting",
        "client/test_outbox",
        "client/test_write_path",
        "client/test_rewrites",
    ),
)


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    is_chosen = test.nodeid.removeprefix("tests/").startswith(ALSO_PRIVATELY)
    if is_chosen and not test.get_closest_marker("in_the_clear"):
        private = pytest.param("private", marks=pytest.mark.slow)
        metafunc.parametrize("privacy", [pytest.param(None, id="clear"), private], indirect=True)


@pytest.fixture(autouse=True)
def privacy(request, home, tmp_path_factory, monkeypatch):
    """Half of the private runs have a store. BOARDKIT_TEST_STORES=1 chooses the other half."""
    if getattr(request, "param", None):
        from support.privately import make_boards_private

        draw = zlib.crc32(request.node.name.encode()) + int(
            os.environ.get("BOARDKIT_TEST_STORES", 0)
        )
        store = str(tmp_path_factory.mktemp("store")) if draw % 2 else None
        make_boards_private(monkeypatch, store)
    return bool(getattr(request, "param", None))


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "boards.db") as server:
        yield server


@pytest.fixture
def board_url(shared_server):
    """The address of a board that nobody has used, on a real server."""
    return f"{shared_server.url}/b/{uuid4().hex}"


@pytest.fixture
def board_file(tmp_path):
    return str(tmp_path / "wall.txt")


@pytest.fixture
def quirky():
    with QuirkyBoard() as board:
        yield board


@pytest.fixture
def connect():
    """Makes clients, and closes them afterwards. A name gets a new key; an `Identity` is used."""
    clients = []

    def make(url, who="ada", **options):
        identity = Identity.generate(who) if isinstance(who, str) else who
        clients.append(Client(url, identity, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture(params=[work_blocking, work_async], ids=["Worker", "AsyncWorker"])
def work(request):
    """`work(board, handler, **options)` runs each kind of worker until it is idle."""
    return request.param


@pytest.fixture
def background():
    """Runs workers on threads, and stops them afterwards."""
    workers = []
    with ThreadPoolExecutor(8) as pool:

        def start(worker):
            workers.append(worker)
            return pool.submit(worker.run)

        yield start
        for worker in workers:
            worker.stop()
