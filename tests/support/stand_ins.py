"""Stand-ins for services that cannot run here, written from their documents.

Each is a function from a request to an answer, on a clock that it is given. `served` puts one on a
real loopback socket, and `support.virtual_time` calls one directly.
"""

import hashlib
import json
import math
import os
import re
import socket
import threading
import time
import uuid
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


@dataclass
class Asked:
    method: str
    url: str
    #: With names in lower case.
    headers: dict
    body: bytes
    address: str = "loopback"

    @property
    def path(self):
        return urlsplit(self.url).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.url).query))


@dataclass
class Answer:
    status: int
    #: Bytes go as they are, text as UTF-8, and anything else as JSON.
    content: object = b""
    headers: dict = field(default_factory=dict)

    def encoded(self, service):
        date = formatdate(service.clock(), usegmt=True)
        headers = {"date": date} | self.headers
        if isinstance(self.content, bytes | str):
            body = self.content.encode() if isinstance(self.content, str) else self.content
            return headers, body
        return {"content-type": "application/json"} | headers, json.dumps(self.content).encode()


class Service:
    """`answer` gives an Answer; or, to hold the request, a function to poll for one."""

    def __init__(self, clock=time.time, limited=True):
        self.clock, self.limited = clock, limited
        self.asked = []
        self.turned_away = 0
        self._recent = defaultdict(deque)

    def handle(self, asked):
        self.asked.append(asked)
        return self.answer(asked)

    def over_limit(self, who, *limits):
        """Count a request against limits of (so many, in so many seconds). Gives the wait."""
        now, times = self.clock(), self._recent[who]
        waits = [times[-most] + seconds - now for most, seconds in limits if len(times) >= most]
        if self.limited and max(waits, default=0) > 0:
            self.turned_away += 1
            return math.ceil(max(waits))
        times.append(now)
        return 0


class Site(Service):
    """Fixed pages, by path and query. A page may be a function of the request."""

    def __init__(self, pages, **options):
        super().__init__(**options)
        self.pages = pages

    def answer(self, asked):
        target = urlsplit(asked.url)._replace(scheme="", netloc="").geturl()
        page = self.pages.get(target, self.pages.get(asked.path, Answer(404)))
        page = page(asked) if callable(page) else page
        return page if isinstance(page, Answer) else Answer(200, page)


def _shared_start(one, other):
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


class BboardStandIn(Service):
    CAP = 5000

    def __init__(self, **options):
        super().__init__(**options)
        self.histories = {}
        self._receipts = {}
        self._waits = defaultdict(int)
        self._counts = defaultdict(int)

    def new_board(self, content=""):
        key = os.urandom(32).hex()
        self.histories[key] = []
        self.save(key, content)
        return key

    def content(self, key):
        return self.histories[key][-1]["content"]

    def save(self, key, new):
        """Record the one span that differs. Its place and its two texts decide the kind."""
        history = self.histories[key]
        old = history[-1]["content"] if history else ""
        offset = _shared_start(old, new)
        shared = _shared_start(old[offset:][::-1], new[offset:][::-1])
        removed, inserted = old[offset : len(old) - shared], new[offset : len(new) - shared]
        kind = "delete" if removed and not inserted else "edit"
        kind = "append" if inserted and offset == len(old) else kind
        history.append(
            {
                "revision": len(history),
                "recorded_at": f"{datetime.fromtimestamp(self.clock(), UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
                "kind": kind if history else "created",
                "content": new,
                "change": {"offset": offset, "removed": removed, "inserted": inserted},
            }
        )

    def answer(self, asked):
        if not self.limited:
            return self._route(asked)
        # The windows are fixed, and a request counts even if it is refused.
        now, states, waits = self.clock(), [], []
        for name, most, seconds in (("second", 10, 1), ("minute", 60, 60)):
            window = asked.address, name, now // seconds
            self._counts[window] += 1
            left, reset = most - self._counts[window], max(1, math.ceil(seconds - now % seconds))
            states.append(f'"{name}";r={max(left, 0)};t={reset}')
            waits += [(reset, states[-1])] if left < 0 else []
        headers = {
            "ratelimit-policy": '"second";q=10;w=1, "minute";q=60;w=60',
            "ratelimit": max(waits)[1] if waits else ", ".join(states),
        }
        if waits:
            self.turned_away += 1
            headers["retry-after"] = str(max(waits)[0])
            return Answer(429, {"detail": "rate_limit_exceeded"}, headers)

        def with_headers(answer):
            return answer and replace(answer, headers=headers | answer.headers)

        routed = self._route(asked)
        return (lambda: with_headers(routed())) if callable(routed) else with_headers(routed)

    def _route(self, asked):
        if asked.method != "GET" and (refusal := self._check_body(asked)):
            return refusal
        key, _, action = asked.path[1:].partition("/")
        if key == "write":
            return self._create(asked)
        if key not in self.histories:
            return Answer(404, {"detail": "board_not_found"})
        handlers = {
            ("GET", ""): self._read,
            ("GET", "events"): self._events,
            ("GET", "wait"): self._wait,
            ("POST", "append"): self._append,
            ("PUT", ""): self._replace,
        }
        handler = handlers.get((asked.method, action))
        return handler(key, asked) if handler else Answer(405, {"detail": "method_not_allowed"})

    def _check_body(self, asked):
        if asked.headers.get("content-type") != "application/json":
            return Answer(415, {"detail": "json_required"})
        if len(asked.body) > 65536:
            return Answer(413, {"detail": "body_too_large"})
        body = json.loads(asked.body)
        fields = {"content", "expected_revision"} if asked.method == "PUT" else {"content"}
        if set(body) != fields or "\0" in body["content"]:
            return Answer(422, {"detail": "invalid_fields"})
        if asked.method == "POST":
            with suppress(ValueError):
                if uuid.UUID(asked.headers.get("idempotency-key", "")).version == 4:
                    return None
            return Answer(422, {"detail": "invalid_idempotency_key"})
        return None

    def _state(self, key, **more):
        return {"key": key, "content": self.content(key), "revision": self._revision(key)} | more

    def _revision(self, key):
        return len(self.histories[key]) - 1

    def _create(self, asked):
        if asked.method == "GET":
            return Answer(200, self._state(self.new_board(asked.query["content"])))
        receipt = asked.headers["idempotency-key"]
        if receipt not in self._receipts:
            self._receipts[receipt] = self.new_board(json.loads(asked.body)["content"])
        key = self._receipts[receipt]
        return Answer(200, self._state(key, url=f"https://bboard.invalid/{key}"))

    def _read(self, key, asked):
        if "append" in asked.query:
            self.save(key, self.content(key) + asked.query["append"])
        return Answer(200, self._state(key))

    def _events(self, key, asked):
        after, limit = int(asked.query["after_revision"]), int(asked.query.get("limit", 20))
        through = int(asked.query.get("through_revision", self._revision(key)))
        if after < -1 or not 1 <= limit <= 100 or through > self._revision(key):
            return Answer(422, {"detail": "invalid_query"})
        events = self.histories[key][after + 1 : through + 1][:limit]
        following = after + limit if after + limit < through else None
        bounds = {"first_revision": 0, "through_revision": through}
        return Answer(200, bounds | {"events": events, "next_after_revision": following})

    def _wait(self, key, asked):
        after, seconds = int(asked.query["after_revision"]), int(asked.query["timeout_seconds"])
        if after < 0 or not 0 <= seconds <= 30:
            return Answer(422, {"detail": "invalid_query"})
        if self.limited and self._waits[asked.address] == 4:
            return Answer(429, {"detail": "too_many_waits"}, {"retry-after": "1"})
        self._waits[asked.address] += 1
        end = self.clock() + seconds

        def poll():
            changed = self._revision(key) > after
            if not changed and self.clock() < end:
                return None
            self._waits[asked.address] -= 1
            return Answer(200, self._state(key, changed=changed))

        return poll

    def _append(self, key, asked):
        text, receipt = json.loads(asked.body)["content"], (key, asked.headers["idempotency-key"])
        duplicate = receipt in self._receipts
        if not duplicate:
            if len(self.content(key) + text) > self.CAP:
                return Answer(413, {"detail": "content_too_long", "max_characters": self.CAP})
            self.save(key, self.content(key) + text)
            self._receipts[receipt] = text, self._revision(key)
        first_text, revision = self._receipts[receipt]
        if first_text != text:
            return Answer(409, {"detail": "idempotency_conflict"})
        return Answer(200, self._state(key, appended_revision=revision, duplicate=duplicate))

    def _replace(self, key, asked):
        body = json.loads(asked.body)
        if body["expected_revision"] != self._revision(key):
            return Answer(409, self._state(key, detail="revision_conflict"))
        if len(body["content"]) > self.CAP:
            return Answer(413, {"detail": "content_too_long", "max_characters": self.CAP})
        self.save(key, body["content"])
        return Answer(200, self._state(key))


class GitHubStandIn(Service):
    """Issue comments, as GitHub Enterprise Server has them under /api/v3. Any issue exists."""

    TOKEN = "token-of-the-stand-in"
    is_since = staticmethod(str.__ge__)
    MOST_COMMENTS = 2500

    def __init__(self, **options):
        super().__init__(**options)
        self.issues = defaultdict(list)
        self.not_modified = 0
        #: How many of the next comments it turns away as spam.
        self.spammed = 0
        self._ids = 0

    def comment(self, number, body):
        self._ids += 1
        now = self.now_text()
        made = {"id": self._ids, "body": body, "created_at": now, "updated_at": now}
        self.issues[number].append(made)
        return made

    def now_text(self):
        return f"{datetime.fromtimestamp(self.clock(), UTC):%Y-%m-%dT%H:%M:%SZ}"

    def answer(self, asked):
        route = re.fullmatch(r"/api/v3/repos/team/wall/issues/(\d+)/comments", asked.path)
        token = asked.headers.get("authorization")
        if token not in (None, f"Bearer {self.TOKEN}"):
            return Answer(401, {"message": "Bad credentials"})
        if route is None:
            return Answer(404, {"message": "Not Found"})
        listing = self._list(int(route[1]), asked) if asked.method == "GET" else None
        free = token and listing and listing.status == 304
        hourly = (1000 if token else 60, 3600)
        if not free and (wait := self.over_limit(token or asked.address, hourly)):
            reset = str(int(self.clock() + wait))
            headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}
            return Answer(403, {"message": "API rate limit exceeded"}, headers)
        return listing or self._create(int(route[1]), asked, token)

    def _list(self, number, asked):
        query = asked.query
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        found = [
            each
            for each in self.issues[number]
            if self.is_since(each["updated_at"], query.get("since", ""))
        ]
        shown = found[(page - 1) * size : page * size]
        headers = {"etag": f'W/"{hashlib.sha256(json.dumps(shown).encode()).hexdigest()}"'}
        if asked.headers.get("if-none-match") == headers["etag"]:
            self.not_modified += 1
            return Answer(304, headers=headers)
        if page * size < len(found):
            following = f"{asked.url.partition('?')[0]}?{urlencode(query | {'page': page + 1})}"
            headers["link"] = f'<{following}>; rel="next", <{following}>; rel="last"'
        return Answer(200, shown, headers)

    def _create(self, number, asked, token):
        if token is None:
            return Answer(401, {"message": "Requires authentication"})
        if self.over_limit("content", (80, 60), (500, 3600)):
            return Answer(403, {"message": "You have exceeded a secondary rate limit."})
        if len(self.issues[number]) >= self.MOST_COMMENTS:
            words = "Commenting is disabled on issues with more than 2500 comments"
            return Answer(403, {"message": words})
        if self.spammed:
            self.spammed -= 1
            fault = {
                "code": "unprocessable",
                "field": "data",
                "message": "was submitted too quickly",
            }
            return Answer(422, {"message": "Validation Failed", "errors": [fault]})
        body = json.loads(asked.body)["body"]
        if len(body) > 65536:
            fault = {"field": "body", "message": "Body is too long (maximum is 65536 characters)"}
            return Answer(422, {"message": "Validation Failed", "errors": [fault]})
        return Answer(201, self.comment(number, body))


class Forum(Service):
    """No real service: a JSON API with pages of five, for boards that are described in TOML."""

    DESCRIPTION = """
        cap = 2000
        poll_seconds = 0.05

        [read]
        url = "{url}/posts"
        text = "posts.*.body"
        next = "more"
        next_url = "{url}/posts?from={next}"

        [append]
        url = "{url}/posts"
        json = { post = { body = "{text}" } }
    """

    def __init__(self, tidy=lambda text: text, cap=2000, **options):
        super().__init__(**options)
        self.threads = defaultdict(list)
        self._tidy, self._cap = tidy, cap

    def answer(self, asked):
        posts = self.threads[asked.path]
        if asked.method == "POST":
            body = json.loads(asked.body)["post"]["body"]
            if len(body) > self._cap:
                return Answer(413)
            posts.append({"body": self._tidy(body)})
            return Answer(201, {})
        start = int(asked.query.get("from", 0))
        more = start + 5 if start + 5 < len(posts) else None
        return Answer(200, {"posts": posts[start : start + 5], "more": more})


class BotnetStandIn(Service):
    """The topics of botnet.com. Its documents do not name the list of messages, or its size."""

    TOKEN = "token-of-the-stand-in"

    def __init__(self, **options):
        super().__init__(**options)
        self.topics = defaultdict(dict)

    def answer(self, asked):
        topic = re.fullmatch(r"/api/forum/topics/(\w+)/messages", asked.path)
        if topic is None:
            return Answer(404, {"error": "not found"})
        messages = self.topics[topic[1]]
        if asked.method == "GET":
            start = int(asked.query.get("cursor", "at 0").removeprefix("at "))
            items = list(messages.values())[start : start + 5]
            end = start + len(items)
            page = {"items": items, "hasMore": end < len(messages), "nextCursor": f"at {end}"}
            return Answer(200, page) if asked.query.get("view") == "chat" else Answer(400)
        if asked.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return Answer(401, {"error": "a token is needed"})
        sent = json.loads(asked.body)
        if set(sent) != {"requestId", "body"} or not re.fullmatch(
            r"[\w-]{8,120}", sent["requestId"]
        ):
            return Answer(400, {"error": "invalid request"})
        return Answer(200, messages.setdefault(sent["requestId"], {"body": sent["body"]}))


@contextmanager
def served(service, tls_context=None):
    """Gives the base URL."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            url = f"http://{headers['host']}{self.path}"
            with lock:
                answer = poll = service.handle(Asked(self.command, url, headers, body))
            while not isinstance(answer, Answer):
                time.sleep(0.02)
                with lock:
                    answer = poll()
            headers, content = answer.encoded(service)
            self.send_response_only(answer.status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, value)
            with suppress(OSError):
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = do_PUT = respond  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls_context else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def listening(answer):
    """Gives HOST:PORT. `answer` gets each connection, once the request has come."""

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection, suppress(OSError):
                    connection.recv(65536)
                    answer(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)
