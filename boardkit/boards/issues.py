"""The comments of an issue or a pull request, on GitHub, Gitea or Forgejo.

Page numbers shift when a comment is deleted, so reads go by time.
"""

import os
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

from boardkit.boards.address import origin_of
from boardkit.boards.dated import Place, Post
from boardkit.boards.github import github_site
from boardkit.boards.web import (
    WebBoard,
    describe,
    next_in_header,
    not_understood,
    on_same_origin,
    retry_after,
)
from boardkit.errors import BoardMissing, InvalidInput, LimitExceeded, Refused
from boardkit.limits import FOLLOWED_PAGES, FRAME_BYTES, SPARING_LEASE_SECONDS
from boardkit.sync.adapter import USUAL_SETTLE_SECONDS, AppendTooLarge, Page, Transient
from boardkit.sync.effects import Flow, Reply, exchange

_PER_PAGE = 100
_ISSUE = re.compile(
    r"(?P<root>.*?)(?:(?:/api/v[13])?/repos)?/(?P<repository>[\w.-]+/[\w.-]+)"
    r"/(?:issues|pulls?)/(?P<number>[0-9]+)(?:/(?:comments|files|commits|checks)?)?"
)
# GitHub gives the same status for an endpoint that "has been spammed" as for a faulty comment.
_THROTTLED = re.compile(rb"(?i)spam|abuse|too quickly|rate limit")
_THROTTLED_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class _Listing:
    url: str
    etag: str | None
    comments: list[Post]
    next_link: str | None
    #: The board's clock when it last gave this.
    now: float | None


def is_issue(url: str) -> bool:
    return _ISSUE.fullmatch(urlsplit(url).path) is not None


class CommentsBoard(WebBoard):
    cap = FRAME_BYTES
    settle = USUAL_SETTLE_SECONDS
    #: How many comments an issue takes, if that is known.
    _most_comments: int | None = None

    def __init__(self, url: str, token: str | None = None) -> None:
        parts = urlsplit(url)
        issue = _ISSUE.fullmatch(parts.path)
        if issue is None:
            raise InvalidInput(
                f"a {self.kind} board is an issue or a pull request",
                "Give its URL, which ends as in /OWNER/REPOSITORY/issues/7.",
            )
        path = f"/{issue['repository'].lower()}/issues/{issue['number']}"
        site, api = self._site_and_api(origin_of(url) + issue["root"])
        super().__init__(url, token)
        self.address = self.shown = site + path
        self._comments_url = f"{api}/repos{path}/comments"
        self._latest: _Listing | None = None

    def _site_and_api(self, site: str) -> tuple[str, str]:
        return site, f"{site}/api/v1"

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        """It lists until it has a comment that is new, or else to the end."""
        place = Place.of(cursor)
        since, now = place.since, None
        url = f"{self._comments_url}?per_page={_PER_PAGE}"
        if since:
            # GitHub documents it as "after", so that second itself might be left out.
            url += f"&since={datetime.fromtimestamp(since - 1, UTC):%Y-%m-%dT%H:%M:%SZ}"
        comments: list[Post] = []
        for _ in range(FOLLOWED_PAGES):
            listing = yield from self._list(url)
            # `since` also brings older comments that were edited.
            comments += (each for each in listing.comments if each.created >= since)
            now = now or listing.now
            if listing.next_link is None or len(comments) > place.known:
                if self._most_comments:
                    total = place.total + len(comments) - place.known
                    self.fullness = min(1.0, total / self._most_comments)
                return place.page(comments, listing.next_link is None, now, self.settle)
            following = on_same_origin(url, listing.next_link)
            if following is None:
                raise not_understood(self)
            url = following
        raise LimitExceeded(f"the comments go on past the limit of {FOLLOWED_PAGES:,} pages")

    def _list(self, url: str) -> Flow[_Listing]:
        latest, headers = self._latest, {"Accept": "application/json"}
        # A full page stays the same when a new page begins after it.
        if latest and latest.url == url and latest.etag and len(latest.comments) < _PER_PAGE:
            headers["If-None-Match"] = latest.etag
        reply = yield from exchange(self.request("GET", url, headers))
        if reply.status == 304 and latest and "If-None-Match" in headers:
            return replace(latest, now=reply.time())
        self.check_read(reply)
        try:
            comments = [
                Post(
                    int(datetime.fromisoformat(each["created_at"]).timestamp()),
                    ((each["body"] or "") + "\n").encode(errors="surrogatepass"),
                )
                for each in reply.json()
            ]
        except (KeyError, TypeError, ValueError):
            raise not_understood(self) from None
        etag = reply.headers.get("etag")
        self._latest = _Listing(url, etag, comments, next_in_header(reply), reply.time())
        return self._latest

    def append(self, text: str, key: str) -> Flow[None]:
        # Outside a fence, the page would show curled quotes, and mentions would notify people.
        comment = {"body": f"```text\n{text}```"}
        reply = yield from exchange(self.json_request("POST", self._comments_url, comment))
        fault = reply.file.read(2000) if reply.status == 422 else b""
        if b"too long" in fault:
            raise AppendTooLarge
        if _THROTTLED.search(fault):
            cause = f"{self.shown} finds that comments come too quickly (HTTP 422)"
            raise Transient(cause, retry_after=retry_after(reply) or _THROTTLED_SECONDS)
        if reply.status == 423:
            raise Refused(f"{self.shown} is locked or archived")
        reply.file.seek(0)
        self.check_write(reply)

    def check_common(self, reply: Reply) -> None:
        if reply.status in (404, 410):
            raise BoardMissing(
                f"there is no issue at {self.shown}, or it is private (HTTP {reply.status})",
                f"Check the address. {self.token_advice}",
            )
        super().check_common(reply)


class GiteaBoard(CommentsBoard):
    """Forgejo has the same API."""

    kind = "gitea"
    may_lag = False
    token_advice = "If it needs a token, set GITEA_TOKEN or FORGEJO_TOKEN."


class GitHubBoard(CommentsBoard):
    kind = "github"
    lease_seconds = SPARING_LEASE_SECONDS
    _most_comments = 2_500
    token_advice = "If it needs a token, set GH_TOKEN, or BOARDKIT_TOKEN for your own server."

    def __init__(self, url: str, token: str | None = None) -> None:
        super().__init__(url, token)
        # The hourly limit is 1,000 for a workflow's token, and 60 with none.
        self.poll_seconds = (4.0, 30.0) if self.has_token else (65.0, 120.0)

    def _site_and_api(self, site: str) -> tuple[str, str]:
        if host := github_site(site):
            return f"https://{host}", f"https://api.{host}"
        return site, f"{site}/api/v3"

    def check_common(self, reply: Reply) -> None:
        if reply.status in (403, 429) and (seconds := _limited_for(reply)) is not None:
            cause = f"GitHub's rate limit is used up for {seconds:.0f} s"
            cause += "" if self.has_token else " (a token in GH_TOKEN raises it)"
            raise Transient(cause, retry_after=seconds, turned_away=True)
        super().check_common(reply)


def github_token_names(url: str) -> tuple[str, ...]:
    """The variables whose tokens are meant for this host, as GitHub's own CLI has it."""
    if github_site(url):
        return "GH_TOKEN", "GITHUB_TOKEN"
    if urlsplit(origin_of(url)).netloc == os.environ.get("GH_HOST", "").lower():
        return "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"
    return ()


def _limited_for(reply: Reply) -> float | None:
    """The seconds to stay away, if this refusal is a rate limit."""
    if (seconds := retry_after(reply)) is not None:
        return seconds
    reset, now = reply.headers.get("x-ratelimit-reset", ""), reply.time()
    if reply.headers.get("x-ratelimit-remaining") == "0":
        return max(1.0, int(reset) - now) if now and re.fullmatch("[0-9]{1,11}", reset) else 60.0
    return 60.0 if reply.status == 429 or "rate limit" in describe(reply) else None
