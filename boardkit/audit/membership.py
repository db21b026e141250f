"""Who is a member of a board, once nothing that a thief may have granted counts."""

from boardkit.format.kinds import EVERYONE
from boardkit.state.state import State


class Membership:
    """For one verdict, since more text can change it."""

    def __init__(self, state: State) -> None:
        self._members, self._opener = state.members, state.opening.key
        #: Every scope that strangers have ever had.
        self.strangers_had = {
            scope for each in self._members.grants.get(EVERYONE, ()) for scope in each.scopes
        }

    def __contains__(self, key: str) -> bool:
        """Whether the key opened the board, or was given a scope by an admin who counts."""
        is_granted = any(each.scopes for each in self._members.sound_grants(key))
        return key == self._opener or (is_granted and "admin" not in self.strangers_had)
