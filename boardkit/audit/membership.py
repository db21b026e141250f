"""What a board's grants say about whose word is worth something."""

from boardkit.core.kinds import EVERYONE
from boardkit.core.reader import Reader


class Membership:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        #: Every scope that strangers have ever had.
        self.strangers_had = self._ever(EVERYONE)

    def _ever(self, key: str) -> set[str]:
        return {scope for each in self._reader.members.grants.get(key, ()) for scope in each.scopes}

    def __contains__(self, key: str) -> bool:
        """Whether the key opened the board, or was given a scope by an admin who is no stranger."""
        if key == self._reader.opening.key:
            return True
        return "admin" not in self.strangers_had and bool(self._ever(key))
