"""Two servers on one PostgreSQL act as one."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from server.raw import Board, metric, offset, wait_for_waiters
from support.postgres import wait_until
from support.server import Server


@pytest.fixture(scope="module")
def servers(postgres):
    url = postgres.new_database()
    with Server(url) as one, Server(url) as other:
        yield one, other


@pytest.fixture
def views(http, servers):
    """One new board, as each server shows it."""
    name = str(uuid.uuid4())
    return Board(http, servers[0], name).create(), Board(http, servers[1], name)


def test_each_append_sent_to_both_lands_once_in_one_order(views):
    def send(n):
        return offset(views[n % 2].post(f"<{n // 2}>", f"k{n // 2}")), n // 2

    with ThreadPoolExecutor(20) as pool:
        receipts = sorted(set(pool.map(send, range(200))))
    assert len(receipts) == 100
    assert views[0].text == views[1].text == "".join(f"<{n}>" for _, n in receipts)


def test_if_match_has_one_winner(views):
    tail = f'"{views[0].tail}"'
    with ThreadPoolExecutor(10) as pool:
        replies = pool.map(lambda n: views[n % 2].post(str(n), if_match=tail), range(10))
        statuses = [reply.status_code for reply in replies]
    assert sorted(statuses) == [204] + [412] * 9
    assert views[1].text == str(statuses.index(204))


def test_a_waiter_wakes_for_an_append_on_the_other(http, servers, views):
    with ThreadPoolExecutor() as pool:
        wait = pool.submit(views[1].wait, "-1")
        wait_for_waiters(http, servers[1], 1)
        views[0].post("news")
    assert wait.result().text == "news"


def test_both_carry_on_when_their_connections_are_cut(http, servers, views):
    with ThreadPoolExecutor() as pool:
        wait = pool.submit(views[1].wait, "-1")
        wait_for_waiters(http, servers[1], 1)
        with psycopg.connect(servers[0].db) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND application_name = 'boardkit'"
            )
        refused = views[0].post("news", "k")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        wait_until(lambda: views[0].post("news", "k").is_success, "the server has reconnected")
    # Even if the announcement had no connection to go by.
    assert wait.result().text == "news"
    assert metric(http, servers[0], "boardkit_store_errors_total") >= 1
    assert '"event": "store-failed"' in servers[0].log()
