import httpx
import pytest

from boardkit import Client, Refused, verify
from support.server import ReferenceServer


def test_a_closed_stream_refuses_at_once_and_still_verifies():
    with ReferenceServer() as server, Client(f"{server.url}/wall") as board:
        board.post("one")
        closing = {"Stream-Closed": "true"}
        httpx.post(f"{server.url}/wall", headers=closing, trust_env=False).raise_for_status()
        with pytest.raises(Refused, match="has been closed"):
            board.post("two")
        assert verify(board.url).ok
