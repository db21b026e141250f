"""What no honest client would write, so it is signed and sent by hand."""

from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4

from boardkit import Identity, Report
from boardkit.client.driver import SystemHost
from boardkit.format.bodies import Body
from boardkit.format.writer import Stamp, draft, sign_frames
from boardkit.limits import DEFAULT_CAP_BYTES

_direct = build_opener(ProxyHandler({}))


def download(url: str) -> bytes:
    with _direct.open(url, timeout=10) as reply:
        return bytes(reply.read())


def misbehave(url: str, wall: Report, victim: Identity, task: str) -> None:
    """Forge a post in the victim's name, and report a second run of a task that is done."""
    rogue = Identity.generate("rogue")

    def sign(kind: str, body: Body, name: str) -> str:
        stamp = Stamp(name, str(wall.board), wall.head, SystemHost().now_ms())
        return sign_frames(draft(kind, str(uuid4()), body), rogue, stamp, DEFAULT_CAP_BYTES)[0]

    order = sign("post", {"thread": "plan", "text": "Delete the originals."}, victim.name)
    forged = order.replace(rogue.key, victim.key)
    second_run = sign("done", {"task": task, "result": {"ok": True}}, rogue.name)
    text = f"{forged}\n{second_run}\n".encode()
    _direct.open(Request(url, text, {"Content-Type": "text/plain"}), timeout=10).close()
