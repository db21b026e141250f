"""The tools. Their docstrings and the descriptions of their parameters are what a model reads."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BeforeValidator, Field

from boardkit import AsyncClient
from boardkit.boards.project import refuse_misplaced
from boardkit.client.delegation import is_movable
from boardkit.errors import BoardBehind, HistoryRewritten, TimedOut, WrongBoard
from boardkit.format.frames import KEY, NAME
from boardkit.limits import DURATION_SECONDS, MCP_FIELD_CHARS, MCP_WAIT_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.tasks import Safety
from boardkit.storage.public_keys import Name
from boardkit.sync.queries import TaskFilter
from boardkit.views.report import Report
from boardkit_cli.mcp_server import answers
from boardkit_cli.mcp_server.answers import Answer, Misuse, fitting, shown_entry, shown_result
from boardkit_cli.mcp_server.leases import Leases

Audit = Callable[[str], Report]
_LISTED = 50
# Beside a task's label, input and checkpoint.
_RESULTS_CHARS = answers.CONTENT_CHARS - 4 * MCP_FIELD_CHARS
Claim = Annotated[str, Field(description="The `claim` that claim_task gave you.")]
Wait = Annotated[
    float, Field(ge=0, le=MCP_WAIT_SECONDS, description="Seconds to wait if there is nothing yet.")
]
Skip = Annotated[int, Field(ge=0, description="How many to pass over, to get the next page.")]
_UNCLEAR_PATH = r"[*\\]|//|/\.(/|$)|(^|/)\.\.(/|$)|^\.$|^~/"
# The server hands these over in a list of one. The MCP SDK would parse a string such as "null".
JSON_ARGUMENTS = ("input", "result", "checkpoint")
Json = Annotated[
    dict[str, Any] | list[Any] | str | bool | int | float | None, BeforeValidator(lambda a: a[0])
]
Checkpoint = Annotated[Json, Field(description="What lets the next holder carry on.")]
Delay = Annotated[
    float | None,
    Field(ge=0, le=DURATION_SECONDS, description="Seconds for which nobody may claim the task."),
]


class Tools:
    def __init__(self, board: AsyncClient, leases: Leases, audit: Audit) -> None:
        self._board, self._leases, self._audit = board, leases, audit
        self._key = board.identity.key
        #: The last audit, from which its later pages come.
        self._report: Report | None = None
        #: The claim of all the model's reservations, since another server may have our key.
        self._reserved = None if board.identity.is_one_agents else str(uuid4())

    async def post(
        self,
        text: str,
        thread: Annotated[str, Field(description="By default 'general', or the parent's.")] = "",
        reply_to: Annotated[int | None, Field(description="The index of a post.")] = None,
        id: Annotated[
            str, Field(description="Any string. A repeat with the same id is still one post.")
        ] = "",
        to: Annotated[tuple[str, ...], Field(description="Keys or names, for their inboxes.")] = (),
    ) -> Answer:
        """Sign a message and add it to the board. It can never be edited or deleted, and every
        reader of the board sees it, so leave secrets out."""
        receipt = await self._board.post(
            text, thread=thread or None, reply_to=reply_to, id=id or None, to=_no_paths("to", to)
        )
        return {"posted": True, "index": receipt.index}

    async def read(
        self,
        since: Annotated[
            int | None,
            Field(ge=-1, description="Read on from this index; -1 is the start. Else the latest."),
        ] = None,
        thread: Annotated[str, Field(description="Only this thread's posts.")] = "",
        task: Annotated[str, Field(description="Only this task's input, claims and result.")] = "",
        wait: Wait = 0,
        limit: Annotated[int, Field(ge=1, le=_LISTED)] = 20,
    ) -> Answer:
        """Read verified entries, oldest first. To wait for news, give the last answer's
        `next_since` as `since`, with `wait`."""
        if thread and task:
            raise Misuse("give a thread or a task, not both")
        found = await self._board.read(
            since,
            thread=thread or None,
            task=task or None,
            first=None if since is None else limit + 1,
            last=limit + 1 if since is None else None,
            wait=wait,
        )
        nearest_first = found[::-1] if since is None else found
        shown = fitting(shown_entry(entry, self._key) for entry in nearest_first[:limit])
        shown.sort(key=lambda each: each["index"])
        next_since = shown[-1]["index"] if shown else -1 if since is None else since
        answer: Answer = {"entries": shown, "next_since": next_since}
        if len(shown) < len(found):
            answer["more"] = (
                "There are earlier entries: call read with a lower `since`, or -1 for the start."
                if since is None
                else f"There are more entries: call read again with since={next_since}."
            )
        return answer

    async def inbox(self, wait: Wait = 0) -> Answer:
        """Get the posts that were sent to you, and the replies to yours, oldest first. Each is
        given one time. Look between tasks, and before you finish."""
        found = await self._board.inbox(first=_LISTED, wait=wait, peek=True)
        shown = fitting(shown_entry(entry, self._key) for entry in found)
        if shown:
            await self._board.mark_shown(found[len(shown) - 1])
        is_more = len(shown) < len(found) or len(found) == _LISTED
        return {"entries": shown} | ({"more": "Call inbox again for more."} if is_more else {})

    async def lock(
        self,
        names: Annotated[
            tuple[str, ...],
            Field(description="Paths from the repository's top. One that ends in / is a folder."),
        ],
        lease: Annotated[
            int, Field(ge=1, le=DURATION_SECONDS, description="Seconds for which it lasts.")
        ] = 3600,
        wait: Wait = 0,
    ) -> Answer:
        """Reserve files, folders or any other names, all or none, before you change them. Go on
        only if `locked` is true. Call it again to renew, and call unlock when you have finished."""
        for name in names:
            refuse_misplaced(name)
            # The server may run outside the repository, or in another checkout of it.
            is_path = "://" not in name or name.startswith("file:")
            if is_path and (os.path.isabs(name) or re.search(_UNCLEAR_PATH, name)):
                raise Misuse(
                    "others would not know that name",
                    "Write it from the repository's top, with no `*` or `..`. End a folder in /.",
                )
        try:
            won = await self._board.reserve(names, lease=lease, wait=wait, claim=self._reserved)
        except TimedOut as refusal:
            why = "Somebody else has it, so leave those alone."
            return {"locked": False, "why": why, "untrusted_detail": answers.clip(refusal.message)}
        return {"locked": True, "until": min(each.until for each in won.locks)}

    async def unlock(
        self, names: Annotated[tuple[str, ...], Field(description="By default all of yours.")] = ()
    ) -> Answer:
        """End reservations that you made with lock."""
        return {"unlocked": len(await self._board.unlock(names, claim=self._reserved))}

    async def read_more(
        self, index: Annotated[int, Field(ge=0)], field: str, offset: Annotated[int, Field(ge=0)]
    ) -> Answer:
        """Get the rest of a field that was cut short. An answer's `more` gives the arguments."""
        entry = await self._entry(index)
        text = answers.fields(entry).get(field)
        if text is None:
            raise Misuse(f"entry {index} has only {', '.join(answers.fields(entry))}")
        piece = answers.clip(text[offset:], answers.CONTENT_CHARS)
        answer = answers.heading(entry, self._key) | {"untrusted": {field: piece}}
        if (end := offset + len(piece)) < len(text):
            answer["more"] = [answers.how_to_continue(entry, field, end)]
        return answer

    async def add_task(
        self,
        task: Annotated[str, Field(description="A unique label. Even a private board shows it.")],
        input: Annotated[Json, Field(description="Any value, for whoever does it.")] = None,
        safety: Annotated[
            Safety,
            Field(
                description="'once' is never retried or handed on. Choose 'idempotent' or"
                " 'checkpointed' only if running it again does no harm."
            ),
        ] = "once",
        after: Annotated[
            tuple[str, ...], Field(description="Labels of tasks that must be done first.")
        ] = (),
        delay: Delay = None,
        not_before: Annotated[
            str, Field(description="Nobody may claim it before then, as in 2026-12-25T07:45:00Z.")
        ] = "",
        approvers: Annotated[
            tuple[str, ...],
            Field(description="Keys or granted names. It waits until one of them approves it."),
        ] = (),
        priority: Annotated[int, Field(ge=-1000, le=1000, description="Higher goes first.")] = 0,
        for_: Annotated[str, Field(description="A key or a granted name: only it may claim.")] = "",
    ) -> Answer:
        """Add a task for any agent to claim. Adding the very same task again changes nothing."""
        receipt = await self._board.add_task(
            task,
            input=input,
            safety=safety,
            after=after,
            delay=delay,
            not_before=not_before or None,
            approvers=_no_paths("approvers", approvers),
            priority=priority,
            assignee=_no_paths("for", (for_,))[0] if for_ else None,
        )
        return {"added": True, "index": receipt.index}

    async def list_tasks(self, only: TaskFilter | None = None, skip: Skip = 0) -> Answer:
        """List tasks, newest first, with why each waits or how it ended. read(task=...) shows
        one's input, and claims nothing: use it to see whether you can do a task first."""
        tasks = (await self._board.standings(only, last=skip + _LISTED + 1))[::-1][skip:]
        shown = fitting(map(answers.shown_task, tasks[:_LISTED]))
        return {"tasks": shown} | _next_page("list_tasks", skip, len(shown), len(tasks))

    async def task_result(self, task: str, wait: Wait = 0) -> Answer:
        """Get a task's result, waiting for it if you give `wait`. If `finished` is false, the
        answer says why. A task that will have no result, as one that failed, is an error."""
        with suppress(TimedOut):
            await self._board.result(task, wait)
        standing = await self._board.standing(task)
        if standing.result_index is None:
            return {"finished": False} | answers.shown_why(standing)
        receipt = await self._entry(standing.result_index)
        return {"finished": True, "receipt": shown_result(receipt, self._key)} | answers.shown_why(
            standing
        )

    async def claim_task(
        self,
        task: Annotated[str, Field(description="By default the next that is ready.")] = "",
        pattern: Annotated[str, Field(description="For the next: only labels like 'docs/*'.")] = "",
        wait: Wait = 0,
    ) -> Answer:
        """Win the sole right to do a task. Work on it only if `claimed` is true. Its lease is
        renewed for you until you call finish or release. Claiming starts it: a task whose safety
        is 'once' cannot be given back. `wait` is for the next task, not for a named one."""
        if task and pattern:
            raise Misuse("give a task or a pattern, not both")
        held = await self._leases.claim(task, wait, pattern or "*")
        if held is None:
            why = "That task is not free" if task else "No task is ready"
            reason = answers.shown_why(await self._board.standing(task)) if task else {}
            return {"claimed": False, "why": f"{why}, so do not start any work."} | reason
        answer: Answer = {
            "claimed": True,
            "claim": held.lease.claim,
            "attempt": held.lease.attempt,
            "may_release": is_movable(held.lease),
            "idempotency_key": held.lease.idempotency_key,
            "task": shown_entry(held.made, self._key, ("task", "input")),
        }
        if held.saved:
            answer["resume_from"] = shown_entry(held.saved, self._key, ("checkpoint",))
        if held.earlier:
            results = (shown_result(each, self._key) for each in held.earlier)
            answer["after_results"] = fitting(results, _RESULTS_CHARS)
            if left := len(held.earlier) - len(answer["after_results"]):
                answer["more"] = (
                    f"It comes after {left} more: call task_result for each. Their labels are in"
                    f" {answers.how_to_continue(held.made, 'other', 0)}."
                )
        return answer

    async def progress(self, claim: Claim, checkpoint: Checkpoint = None) -> Answer:
        """Ask the board whether a task is still yours, and save a checkpoint if you give one.
        Call it before any step that cannot be undone. On an error, stop work on the task."""
        await self._leases.checkpoint(claim, checkpoint)
        return {"still_yours": True}

    async def finish(
        self,
        claim: Claim,
        outcome: Literal["done", "failed"],
        result: Annotated[Json, Field(description="Any value, for whoever added the task.")] = None,
        error: Annotated[str, Field(description="Why it failed.")] = "",
        final: Annotated[bool, Field(description="It failed, and a retry is useless.")] = False,
    ) -> Answer:
        """Sign the receipt for a task that you claimed. Report what really happened, even if the
        lease was lost. Repeating the same call is safe."""
        if outcome == "done" and (error or final):
            raise Misuse("'error' and 'final' go with the outcome 'failed'")
        failure = None if outcome == "done" else error or "no reason was given"
        receipt = await self._leases.finish(claim, result, failure, final)
        answer: Answer = {"recorded": outcome, "index": receipt.index}
        if receipt.payload.result_error is not None:
            advice = "The result could not be stored: it is too large, or not JSON. Do not redo it."
            answer |= {"result_lost": True, "advice": advice}
        return answer

    async def release(
        self, claim: Claim, checkpoint: Checkpoint = None, delay: Delay = None
    ) -> Answer:
        """Give an unfinished task back for another agent, and stop work on it. Only where
        claim_task said `may_release`."""
        receipt = await self._leases.release(claim, checkpoint, delay)
        return {"released": True, "index": receipt.index}

    async def verify(self, skip: Skip = 0) -> Answer:
        """Audit the whole board from its start: every signature, and whether any task ran twice
        or with no claim. Errors come first."""
        # An audit alone cannot tell that the board once showed this client something else.
        rewritten = False
        try:
            await self._board.read(last=1)
        except (HistoryRewritten, BoardBehind):
            rewritten = True
        except WrongBoard:
            pass
        if not (skip and self._report is not None):
            self._report = await asyncio.to_thread(self._audit, self._board.url)
        report = self._report
        findings = report.findings[skip:]
        shown = fitting(map(answers.shown_finding, findings[:_LISTED]))
        return {
            "ok": report.ok and not rewritten,
            "lost_history_that_you_read": rewritten,
            "board": report.board,
            "head": str(report.head),
            "counts": report.counts,
            "findings": shown,
            "not_proven": list(map(answers.plain, report.unproven)),
        } | _next_page("verify", skip, len(shown), len(findings))

    async def _entry(self, index: int) -> Entry:
        for entry in await self._board.read(index - 1, first=1):
            if entry.index == index:
                return entry
        raise Misuse(f"there is no entry with index {index}")


def _no_paths(argument: str, given: tuple[str, ...]) -> list[str]:
    """The SDK would also take a path, and a model gets no files read."""
    if not all(KEY.fullmatch(each) or NAME.fullmatch(each) for each in given):
        raise Misuse(f"'{argument}' takes a key in 64 hex digits, or a name")
    return list(map(Name, given))


def _next_page(tool: str, skip: int, shown: int, found: int) -> Answer:
    more = f"There are more: call {tool} again with skip={skip + shown}."
    return {"more": more} if shown < found else {}
