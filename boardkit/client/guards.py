"""The addresses that go inside a board, and opening the guards of a new one."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from urllib.parse import urlsplit

from boardkit.boards.address import Address, board_id, parse_address
from boardkit.boards.blobs import store_address
from boardkit.client.connection import Connection
from boardkit.errors import InvalidInput, InvalidKey, Refused
from boardkit.format.bodies import Body
from boardkit.format.frames import KEY
from boardkit.format.inert import quoted
from boardkit.limits import GUARDS
from boardkit.state.members import scopes_on
from boardkit.state.route import ADDRESS, is_quorum
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.guards import survival
from boardkit.sync.read.places import is_path
from boardkit.sync.retries import persistently
from boardkit.sync.write import open
from boardkit.sync.write.grants import grant
from boardkit.sync.write.move import last_move, move, ready_to_move
from boardkit.work.agent import Agent

logger = logging.getLogger("boardkit")
PathLike = str | os.PathLike[str]


def init(
    connection: Connection,
    access: str,
    title: str | None,
    store: PathLike | None,
    guards: Sequence[PathLike],
    quorum: int | None,
    admins: Sequence[str],
) -> Flow[None]:
    """Nothing is opened until the whole choice has been checked."""
    for unknown in filterfalse(KEY.fullmatch, admins):
        raise InvalidKey(f"the admin {quoted(unknown)} is not a key or a key file")
    if store is not None and access != "private":
        raise InvalidInput("only a private board has a store", "Give --private too.")
    members, named_store = access != "public", None if store is None else store_address(store)
    addresses = [_nameable(each, "a guard") for each in guards]
    if quorum is None and addresses:
        quorum = len(addresses) // 2 + 1
    _check_choice(connection.session, addresses, quorum)
    if not connection.session.home.allocated:
        connection.go_to((yield from open.allocate(connection.session)))
    session = connection.session
    opening_them = _open_guards(connection, addresses, members, quorum) if addresses else None
    yield from open.init(session, access, title, named_store, opening_them)
    if addresses and not _has_guards(session, addresses, quorum):
        raise Refused(
            f"{session.home.shown} is already open, with other guards or none",
            "Guards are part of a board's id, so they cannot change. Choose another address.",
        )
    if addresses:
        logger.info("%s", survival(len(addresses), session.replica.opening.quorum))
    for key in admins:
        # Not one that has a grant, since that may be a revocation.
        if key not in session.replica.members.grants:
            yield from grant(session, key, scopes_on(access), False, None)


def _has_guards(session: Agent, addresses: list[Address], quorum: int | None) -> bool:
    """A service's front door stands for any guard."""
    opening = session.replica.opening
    named = {ADDRESS.sub(r"\1", each) for each in opening.guards}
    asked = [session.places.at(str(each)) for each in addresses]
    is_each_named = all(each.address in named for each in asked if each.allocated)
    return is_each_named and (opening.quorum, len(opening.guards)) == (quorum, len(asked))


def move_to(connection: Connection, new: PathLike) -> Flow[Receipt]:
    address, session = _nameable(new, "the new place"), connection.session
    yield from ready_to_move(session)
    if address.pinned not in (None, session.board_id):
        raise InvalidInput("the new place is pinned to another board")
    address = replace(address, pinned=None)
    if not (door := session.places.at(str(address))).allocated:
        if session.board is not session.home and session.board.address.startswith(
            f"{door.address}/"
        ):
            logger.warning("the board is on that service already, so nothing was moved")
            return last_move(session)
        allocating = partial(door.allocate, session.host.uuid())
        location = yield from persistently(door, allocating, session.deadline())
        address = replace(address, location=location)
    return (yield from move(session, str(address), str(_home_as_named(connection))))


@contextmanager
def saving_address(connection: Connection) -> Iterator[Path]:
    """Around `init`: make its board the project's. Gives the file, and refuses before it can."""
    from boardkit.boards.project import save_url, settings_to_save_in, url_in

    file, target = settings_to_save_in(), connection.target
    assert isinstance(target, Address)
    if (connection.options.kind or "").lower().endswith(".toml"):
        raise InvalidInput(f"an address in {file.name} cannot name a description")
    _refuse_secrets(target, "a board that is saved")
    saved = url_in(file) if file.exists() else None

    def as_saved() -> str:
        named = replace(_home_as_named(connection), pinned=connection.session.board_id)
        return str(replace(named, location=target.remote or named.location))

    if target.location.startswith("git+") and not target.remote:
        from boardkit.boards.git.address import refuse_one_that_was_sent

        refuse_one_that_was_sent(target.location, file.parent)
    if saved is not None:
        is_elsewhere = saved.split("#")[0] != as_saved().split("#")[0]
        if is_elsewhere or target.pinned not in (None, board_id(saved)):
            raise InvalidInput(f"{file} names another board", "To change that, remove its `url`.")
        connection.go_to(str(replace(target, pinned=board_id(saved))))  # So that none is opened.
    yield file
    if saved is None:
        save_url(file, as_saved())


def _home_as_named(connection: Connection) -> Address:
    """For a marker, which names no description, and no query, since that may hold a token."""
    target, location = connection.target, connection.session.home.address
    kind = connection.options.kind or (target.kind if isinstance(target, Address) else None)
    is_adapter = kind is not None and not kind.lower().endswith(".toml")
    location = location if is_path(location) else location.partition("?")[0]
    return Address(location, None, kind if is_adapter else None)


def _nameable(given: PathLike, what: str) -> Address:
    _refuse_secrets(address := parse_address(given), what)
    return address


def _refuse_secrets(address: Address, what: str) -> None:
    parts = urlsplit(address.location if address.is_url else "")
    if parts.query or ("@" in parts.netloc and parts.scheme != "git+ssh"):
        is_git = parts.scheme.startswith("git+")
        raise InvalidInput(
            f"the address of {what} has a password or a query, which every reader would see",
            "Give it to git's credential helper."
            if is_git
            else "Give its token in BOARDKIT_TOKENS.",
        )


def _check_choice(session: Agent, guards: list[Address], quorum: int | None) -> None:
    if len(guards) > GUARDS:
        raise InvalidInput(f"a board has at most {GUARDS} guards")
    if quorum is not None and not is_quorum(quorum, len(guards)):
        raise InvalidInput(
            f"a quorum is more than half of the guards and at most all, and there are {len(guards)}"
        )
    home, seen = session.home, {session.home.address}
    for guard in guards:
        try:
            session.places.check_named(str(guard), home)
        except InvalidInput as refusal:
            raise InvalidInput(f"no worker could reach that guard: {refusal.message}") from None
        board = session.places.at(str(guard))
        if board.allocated and board.address in seen:
            raise InvalidInput(f"{board.shown} is named twice, or is the board itself")
        seen.add(board.address)
    for board in (session.places.at(str(guard)) for guard in guards):
        if urlsplit(board.address).hostname == urlsplit(home.address).hostname:
            logger.warning(
                "the guard %s is on the board's own host, so one restore may take both back",
                board.shown,
            )


def _open_guards(
    connection: Connection, addresses: list[Address], members: bool, quorum: int | None
) -> Flow[Body]:
    pinned: dict[str, str] = {}
    for address in addresses:
        guard = connection.beside(str(address))
        if not guard.home.allocated:
            address = replace(address, location=(yield from open.allocate(guard)))
            guard = connection.beside(str(address))
        yield from open.look_for_board(guard)
        if guard.replica.board is None:
            yield from open.init(guard, "members" if members else "public")
        _warn_of_other_access(guard, members)
        if guard.board_id in pinned:
            raise InvalidInput(f"{guard.home.shown} holds the same board as another guard")
        named = pinned[str(guard.board_id)] = str(
            Address(guard.home.address, guard.board_id, address.kind)
        )
        connection.session.guards[named] = guard
    return {"guards": list(pinned.values()), "quorum": quorum}


def _warn_of_other_access(guard: Agent, members: bool) -> None:
    is_public = guard.replica.opening.access == "public"
    if members and is_public:
        logger.warning("the guard %s is public, so a stranger can stop tasks", guard.home.shown)
    elif not members and not is_public:
        logger.warning(
            "the guard %s is for members only, so each worker needs a grant", guard.home.shown
        )
