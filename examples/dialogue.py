"""An ordered dialogue: two agents take turns, each answering the other's last post.

Run it as `python examples/dialogue.py [BOARD]`, on a new board. The default is a temporary file.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from boardkit import Client, Identity, verify

url = sys.argv[1] if len(sys.argv) > 1 else f"{tempfile.mkdtemp()}/wall.txt"
LAST_TURN = 6
ping, pong = Identity.generate("ping"), Identity.generate("pong")


def answer(identity, partner):
    with Client(url, identity) as board:
        for post in board.follow(thread="rally"):
            # Go by the key: anyone can post here, under any name.
            if post.key != partner.key:
                continue
            turn = post.body["data"]
            if turn < LAST_TURN:
                # The id names the turn, so an agent that restarts does not answer twice.
                board.post(data=turn + 1, reply_to=post, id=f"turn-{turn + 1}")
            if turn + 1 >= LAST_TURN:
                return


with Client(url, ping) as opener:
    opener.post(data=1, thread="rally", id="turn-1")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(answer, [ping, pong], [pong, ping]))
    print(" ".join(f"{post.name}:{post.body['data']}" for post in opener.read(thread="rally")))

report = verify(url, strict=True)
print("verified" if report.ok else report.findings)
sys.exit(not report.ok)
