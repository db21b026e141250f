"""`init`, `grant`, `revoke`, `members`, `flush` and `forget`."""

import os
import shlex
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line
from boardkit.views.wording import counted
from boardkit_cli.connecting import reads, writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption
from boardkit_cli.output import (
    entry_line,
    entry_object,
    hint,
    say,
    say_either,
    say_json,
    say_receipt,
    say_table,
)

if TYPE_CHECKING:
    from boardkit import Client
    from boardkit.state.why import Standing

_MEMBERS_SHOWN = 200
_Grantee = Annotated[
    str,
    typer.Argument(
        metavar="KEY",
        help="Hex, an ssh-ed25519 line, a .pub file, a granted name, or * for everyone else.",
    ),
]

_LISTED_ENTRIES = 50


@writes
def init(
    board: "Client",
    members: Annotated[
        bool, typer.Option("--members", help="Only keys with a grant may write.")
    ] = False,
    private: Annotated[
        bool, typer.Option("--private", help="As --members, and only they can read the values.")
    ] = False,
    store: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A folder or s3://…, for values large or erasable."),
    ] = None,
    title: Annotated[str | None, typer.Option(help="Shown in reports.")] = None,
    guard: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Another board, on which `once` tasks are announced."),
    ] = None,
    quorum: Annotated[
        int | None,
        typer.Option(help="How many guards must clear a start. By default most of them."),
    ] = None,
    admin: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A second admin, in case your key is lost."),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Write its address to boardkit.toml, so that @ names it.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Open a board, and print its pinned URL: the one thing to share."""
    from boardkit.client.base import connection_of
    from boardkit.client.guards import saving_address

    with saving_address(connection_of(board)) if save else nullcontext() as file:
        url = board.init(
            members=members,
            title=title,
            guards=guard or (),
            quorum=quorum,
            admins=admin or (),
            private=private,
            store=store,
        )
    if file:
        hint(f"Commit {one_line(os.path.relpath(file))}. From now on, @ names this board.")
    if guard:
        from boardkit.sync.read.guards import survival

        hint(survival(len(guard), quorum or len(guard) // 2 + 1))
    if private:
        hint(
            "Only members can read posts, inputs, results, errors and reasons. Anyone can read the"
            " title, labels, thread names, members, times and rough sizes. Share this address"
            " whole, with its #board."
        )
    if store and "://" in url and "://" not in store:
        hint("The board is at a URL, so each member has to name that folder in BOARDKIT_STORE.")
    access = "private" if private else "members" if members else "public"
    say_either(output, {"url": url, "board": board.id, "access": access}, url)


@writes
def move(
    board: "Client",
    new: Annotated[str, typer.Argument(metavar="NEW", help="An address that nobody has used.")],
    output: FormatOption = Format.TEXT,
) -> None:
    """Have the board go on in another place. Workers follow, and it is safe to run again."""
    say_receipt(board.move(new), output, "moved")


@writes
def summarize(
    board: "Client",
    address: Annotated[
        str, typer.Option("--output", metavar="ADDRESS", help="A path, or s3://BUCKET/NAME.")
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Even if the board does not extend the one there.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write a signed summary, from which a machine with BOARDKIT_SUMMARY starts at once."""
    head, key = board.summarize(address, force=force), board.identity.key
    text = f"Summarized {counted(head.size, 'frame')}, signed by {key}"
    say_either(output, {"board": board.id, "head": asdict(head), "key": key}, text)


@writes
def grant(
    board: "Client",
    grantee: _Grantee,
    scope: Annotated[
        list[str] | None,
        typer.Option(
            help="post, task, work, admin, or on a private board read. Repeat it, or use commas."
        ),
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Take its other scopes away.")] = False,
    name: Annotated[str | None, typer.Option(help="Give the key this name on the board.")] = None,
    replaces: Annotated[
        str | None,
        typer.Option(metavar="OLD", help="Take that key's scopes, name and tasks, and revoke it."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Add to a key's scopes. It prints a head that covers the grant."""
    if not scope and replaces is None:
        raise InvalidInput("give --scope, or --replaces")
    scopes = [each.strip() for given in scope or () for each in given.split(",")]
    receipt = board.grant(grantee, scopes, only=only, name=name, replaces=replaces)
    head = board.head
    [entry] = board.read((receipt.index or 0) - 1, first=1)
    given = {"grantee": entry.body["key"], "scopes": entry.body["scopes"]}
    old = entry.body.get("replaces")
    given |= {"replaces": old} if old else {}
    if output is Format.JSON:
        say_json(asdict(receipt) | given | {"head": asdict(head)})
    else:
        say_receipt(receipt, output, f"{given['grantee'][:8]} may {', '.join(given['scopes'])}")
        say(f"head {head}")
        if old:
            say(f"{old[:8]} is revoked")
            hint("Any signers file that lists the old key needs a line for the new one.")
            _say_unfinished(board.unfinished(old))
            _tell_of_locks(board, old)


@writes
def revoke(
    board: "Client",
    grantee: _Grantee,
    cancel_tasks: Annotated[
        bool, typer.Option("--cancel-tasks", help="Cancel the unfinished tasks that it made.")
    ] = False,
    compromised_since: Annotated[
        str | None,
        typer.Option(metavar="TIME|INDEX", help="It was stolen: no gate counts it from then on."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Take all of a key's scopes, and list its unfinished tasks."""
    from boardkit.views.tasks import task_object

    receipt = board.revoke(grantee, compromised_since=compromised_since)
    [entry] = board.read((receipt.index or 0) - 1, first=1)
    key, since = entry.body["key"], entry.body.get("doubt_from")
    doubted = [] if since is None else board.read(since - 1, by=key)
    if output is Format.TEXT:
        say_receipt(receipt, output, "revoked")
        if since is not None:
            say(f"its entries from #{since} on, which no gate counts any more: {len(doubted):,}")
            for each in doubted[:_LISTED_ENTRIES]:
                say(entry_line(each))
            if doubted[_LISTED_ENTRIES:]:
                hint(f"These are the first {_LISTED_ENTRIES}; --format json gives them all.")
    for member in board.members() if since is not None else ():
        if member.in_doubt and member.scopes:
            hint(f"boardkit: a thief may have let in {member.key}, which can still write")
    cancelled = board.cancel_tasks(key, reason="its maker was revoked") if cancel_tasks else []
    left = board.unfinished(key)
    _tell_of_locks(board, key)
    if output is Format.JSON:
        listed = [task_object(each, board.url) for each in left]
        doubts = {"doubt_from": since, "doubted": list(map(entry_object, doubted))}
        say_json(asdict(receipt) | {"cancelled": cancelled, "unfinished": listed} | doubts)
        return
    if cancel_tasks:
        say(f"tasks cancelled: {len(cancelled):,}")
    _say_unfinished(left)
    if left:
        hint(
            "Workers still run the tasks that it made, unless you give --cancel-tasks; and those"
            " that it approved, unless you give --compromised-since."
            " `boardkit task resolve` and `task reassign` free the others."
        )


def _tell_of_locks(board: "Client", key: str) -> None:
    from boardkit.state.locks import lock_label

    for each in (each for each in board.locks() if each.key == key and not each.expired):
        label = one_line(shlex.quote(lock_label(each.slot, each.name)))
        hint(f"{each}. To break that: boardkit task resolve URL {label} requeue --force")


def _say_unfinished(left: "list[Standing]") -> None:
    from boardkit_cli.commands.task.views import say_tasks

    if left:
        say(f"unfinished tasks that it made, holds, has in its queue or answers for: {len(left):,}")
        say_tasks(left[-_MEMBERS_SHOWN:])
    if len(left) > _MEMBERS_SHOWN:
        hint(f"These are the last {_MEMBERS_SHOWN}; --format json has them all.")


@reads
def members(board: "Client", output: FormatOption = Format.TEXT) -> None:
    """List who may do what."""
    everyone = board.members()
    if output is Format.JSON:
        say_json([{n: v for n, v in asdict(each).items() if v is not False} for each in everyone])
        return
    rows = [
        (
            "(anyone else)" if member.key == "*" else member.name or "-",
            (",".join(member.scopes) or "none") + " (in doubt)" * member.in_doubt,
            member.key,
        )
        for member in everyone
    ]
    say_table(("NAME", "SCOPES", "KEY"), rows[-_MEMBERS_SHOWN:])
    if len(rows) > _MEMBERS_SHOWN:
        hint(f"These are the last {_MEMBERS_SHOWN} of {len(rows):,}; --format json has them all.")


@writes
def flush(
    board: "Client",
    discard: Annotated[
        bool, typer.Option("--discard", help="Do not send them: set them aside, in files.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Send this key's entries that a crash or an outage left in the outbox."""
    flushed = board.flush(discard=discard)
    refused = [one_line(str(each)) for each in flushed.refused]
    if output is Format.JSON:
        delivered = [asdict(each) for each in flushed.delivered]
        say_json({"delivered": delivered, "refused": refused, "set_aside": flushed.set_aside})
    elif flushed.set_aside:
        say("\n".join(f"set aside: {place}" for place in flushed.set_aside))
    else:
        say(f"delivered {len(flushed.delivered)}, refused {len(refused)}")
    for reason in dict.fromkeys(refused):
        hint(f"boardkit: {reason}")
    if refused:
        raise typer.Exit(Exit.FAILED)


@reads
def forget(board: "Client") -> None:
    """Accept a board that was rewritten, as it is now. The outbox is kept."""
    from boardkit.sync.read.losses import in_words

    forgotten = board.forget()
    head = forgotten.head
    say(f"forgot head {head}" if head.size else "nothing was known about that board")
    if forgotten.tasks is None:
        say("the board could not be read, so the record lists every task that was known")
    elif forgotten.tasks:
        say(f"the board has lost entries of these tasks: {in_words(forgotten.tasks)}")
        hint(
            "Any that has run may now run again. To prevent that, `boardkit task add` it with its"
            " old input if it is missing, and `task resolve` it as done. If that is refused as"
            " never claimed, `task claim` and `task done` it, without doing its work. Put back a"
            " step that ran with `board.once` instead, and a function that returns its old result."
            " Work that is safe to repeat can simply run again. Take your reservations again."
        )
    if forgotten.record:
        say(f"the record is kept in {one_line(forgotten.record)}")
