"""Runs the real flows and adapters against a stand-in, on a clock that only jumps.

So a service's true rate limits and the client's true timeouts apply, and no test sleeps.
"""

import heapq
import io
import itertools
import random
import uuid
from functools import cache

from boardkit import Identity
from boardkit.sync.adapter import Transient
from boardkit.sync.effects import Await, Call, Reply, Request, Sleep
from boardkit.sync.read.places import Places
from boardkit.sync.stores import Outbox
from boardkit.work.agent import Agent
from support.stand_ins import Answer, Asked


class World:
    """It is also the flows' host. Set `service` before running."""

    def __init__(self, seed=0, drop_replies=0.0):
        self.service = None
        self.seconds = 0.0
        self.dropped = 0
        self._drop_replies = drop_replies
        self._random = random.Random(seed)
        self._turns = itertools.count()

    def clock(self):
        return 1_790_000_000 + self.seconds

    def now_ms(self):
        return int(self.clock() * 1000)

    def monotonic(self):
        return self.seconds

    def random(self):
        return self._random.random()

    def uuid(self):
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))

    def session(self, board, name, **options):
        identity = Identity.generate(name)
        return Agent(
            Places(board),
            self,
            signer=lambda: identity,
            opener=lambda: identity,
            outbox=cache(Outbox),
            **options,
        )

    def run(self, *flows, address=None):
        """Their results. Each flow comes from an address of its own, unless one is given."""
        results = [None] * len(flows)
        tasks = [self._perform(flow, address or f"address {at}") for at, flow in enumerate(flows)]
        due = [(self.seconds, next(self._turns), at) for at in range(len(flows))]
        while due:
            self.seconds, _, at = heapq.heappop(due)
            try:
                heapq.heappush(due, (self.seconds + next(tasks[at]), next(self._turns), at))
            except StopIteration as stop:
                results[at] = stop.value
        return results

    def _perform(self, flow, address):
        """Yields the seconds to let pass."""
        result = error = None
        while True:
            try:
                effect = flow.throw(error) if error else flow.send(result)
            except StopIteration as stop:
                return stop.value
            result = error = None
            try:
                match effect:
                    case Request():
                        result = yield from self._exchange(effect, address)
                    case Call():
                        result = effect.function()
                    case Sleep() | Await():
                        yield effect.seconds
            except Exception as raised:
                error = raised

    def _exchange(self, request, address):
        headers = {name.lower(): value for name, value in request.headers.items()}
        yield self._random.uniform(0.01, 0.04)
        asked = Asked(request.method, request.url, headers, request.body, address)
        answer = poll = self.service.handle(asked)
        while not isinstance(answer, Answer):
            yield 0.1
            answer = poll()
        headers, body = answer.encoded(self.service)
        yield self._random.uniform(0.01, 0.04)
        if request.method != "GET" and self.random() < self._drop_replies:
            self.dropped += 1
            raise Transient("the connection was dropped")
        return Reply(answer.status, headers, io.BytesIO(body), request.url)
