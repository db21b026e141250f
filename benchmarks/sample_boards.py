"""Large boards for the benchmarks. Signing is slow, so each is kept under .tools/boards."""

import hashlib
import inspect
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.walls import Wall

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
AGENTS = [f"agent-{number}" for number in range(40)]
SENTENCE = "the build of the nightly index passed and its report is ready for the next reviewer"


def board_file(write, frames):
    """The file of the board that `write(wall, frames)` makes, yielding as it goes."""
    recipe = hashlib.sha256(inspect.getsource(write).encode()).hexdigest()[:8]
    path = TOOLS / "boards" / f"{write.__name__}-{frames}-{recipe}.txt"
    if path.exists():
        return path
    print(f"writing {path.name}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    wall = Wall()
    with unfinished.open("wb") as file:
        for _ in write(wall, frames):
            file.write(wall.data)
            wall.lines.clear()
        file.write(wall.data)
    return unfinished.replace(path)


def swarm(wall, frames):
    """Half posts and replies, half task life cycles. Each author is up to 40 frames behind."""
    draw = random.Random(1)
    words = SENTENCE.split()
    posts = {}
    while wall.size < frames:
        wall.wait(0.013)
        maker, winner, loser = draw.sample(AGENTS, 3)

        def behind():
            return max(1, wall.size - draw.randrange(40))

        if draw.random() < 0.78 or frames - wall.size < 5:
            thread = f"topic-{draw.randrange(50)}"
            parent = posts.get(thread) if draw.random() < 0.3 else None
            reply = f'"reply_to":{{"key":"{parent.key}","id":"{parent.id}"}},' if parent else ""
            text = " ".join(draw.choices(words, k=draw.randint(3, 30)))
            body = f'{{"thread":"{thread}",{reply}"text":"{text}"}}'
            posts[thread] = wall.add(maker, "post", body, seen=behind())
        else:
            label = f"resize-{wall.size}"
            wall.task(maker, label, safety="idempotent", input={"n": wall.size}, seen=behind())
            before_the_race = wall.size
            claim = wall.claim(winner, label)
            if draw.random() < 0.3:
                wall.claim(loser, label, seen=before_the_race)
            if draw.random() < 0.3:
                wall.renew(winner, label, claim, checkpoint={"row": 512}, seen=behind())
            wall.done(winner, label, claim, result={"ok": True}, seen=behind())
        yield


def tasks_only(wall, frames):
    """Tasks, claims and dones: the most state that honest frames can make a reader keep."""
    while wall.size + 3 <= frames:
        wall.wait(0.013)
        label, worker = f"resize-{wall.size}", AGENTS[wall.size % len(AGENTS)]
        wall.task("olga", label, input={"n": wall.size})
        wall.done(worker, label, wall.claim(worker, label), result={"ok": True})
        yield
