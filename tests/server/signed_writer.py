"""One writer of a fault run: posts through the SDK until its standard input closes.

Prints a JSON line for each receipt. Arguments: the board's URL, a name, a state folder.
"""

import json
import sys
import threading

from boardkit import Client, Identity

PATIENCE_SECONDS = 180


def main(url, name, home):
    until_told = threading.Thread(target=sys.stdin.read, daemon=True)
    until_told.start()
    with Client(url, Identity.generate(name), home=home, timeout=PATIENCE_SECONDS) as board:
        count = 0
        while until_told.is_alive():
            count += 1
            # Now and then a post needs several appends, so that a fault can fall between them.
            text = f"{name}-{count}" + ("." * 12_000 if count % 10 == 3 else "")
            print(json.dumps([board.post(text).index, text]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
