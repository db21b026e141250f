"""Runs a test that knows nothing of private boards on one. See `privacy` in conftest.py.

Each board that the test opens in this process is opened as private instead. If it was to be public,
the keys that the test goes on to make have their grants from the start.
"""

import os
from pathlib import Path

from boardkit import Identity
from boardkit.audit.verify import Auditor
from boardkit.client.connection import Connection
from boardkit.format.writer import draft
from boardkit.sync.write import open as opening
from boardkit.sync.write.commit import commit
from boardkit.sync.write.secrets import hand_out
from support import verdicts

KEYS = 12


def make_boards_private(patch, store):
    default, opened = Identity.default(), []
    seeds = [os.urandom(32) for _ in range(KEYS)]
    keys = [default.key, *(Identity(each).key for each in seeds)]
    init, open_board, beside = opening.init, opening._open, Connection.beside
    audit = Auditor.__init__

    def a_guard(connection, address):
        guard = beside(connection, address)
        guard.is_guard = True
        return guard

    def open_privately(session, body):
        if hasattr(session, "is_guard"):
            return (yield from open_board(session, body))
        was_public = getattr(session, "was_public", body["access"] == "public")
        private = {"access": "private"} | ({"store": store} if store else {})
        if is_ours := (yield from open_board(session, body | private)):
            opened.append(session.board_id)
            patch.setattr(verdicts, "READER", session.signer())
            grants = [
                draft("grant", session.host.uuid(), {"key": k, "scopes": ["post", "task", "work"]})
                for k in keys
                if was_public and k != session.key
            ]
            verdicts.SCAFFOLD.update(each.id for each in grants)
            yield from commit(session, grants, durable=False)
            yield from hand_out(session, commit)
        return is_ours

    def init_privately(session, access, title=None, _store=None, guarding=None):
        if hasattr(session, "is_guard"):
            return (yield from init(session, access, title))
        session.was_public = access == "public"
        yield from opening.look_for_board(session)
        if not (session.was_public and session.board_id in opened and session.replica.board):
            yield from init(session, "private", title, store, guarding)
        return None

    def key_from_the_pool(cls, name=None):
        return cls(seeds.pop() if seeds else os.urandom(32), name)

    def audit_with_a_key(auditor, *arguments, key=None, **options):
        audit(auditor, *arguments, key=key or verdicts.READER, **options)

    patch.setattr(opening, "init", init_privately)
    patch.setattr(opening, "_open", open_privately)
    patch.setattr(Connection, "beside", a_guard)
    patch.setattr(Auditor, "__init__", audit_with_a_key)
    patch.setattr(Identity, "generate", classmethod(key_from_the_pool))
    if store:
        Path(store, "boardkit-store").touch()
        patch.setenv("BOARDKIT_STORE", store)
