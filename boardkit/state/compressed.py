"""Tables by label, for a whole board in memory. Past some thousands, values are compressed."""

import marshal
import zlib
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import Any

from boardkit.state.tasks import Task

Row = tuple[Any, ...]
_TASK_FIELDS = attrgetter(*(each.name for each in fields(Task)))
_MOST_AT_HAND = 4096
_ROWS_A_BLOCK = 64


class _Block(bytes):
    """Some labels and their rows, as columns, which compress better."""


@lru_cache(16)
def _rows_in(block: _Block) -> dict[str, Row]:
    labels, *columns = marshal.loads(zlib.decompress(block))
    return dict(zip(labels, zip(*columns, strict=True), strict=True))


class Compressed(MutableMapping[str, Any]):
    """Each label is set once. A value that is looked up may be changed until the next is set."""

    def __init__(self, to_row: Callable[[Any], Row | None], from_row: Callable[..., Any]) -> None:
        """A value that has no row stays as it is."""
        self._to_row, self._from_row = to_row, from_row
        #: Each value, or else the block that has it.
        self._kept: dict[str, Any] = {}
        self._at_hand: list[str] = []
        self._most_at_hand = _MOST_AT_HAND

    def get(self, label: str, default: Any = None) -> Any:
        kept = self._kept.get(label, default)
        if type(kept) is _Block:
            self._kept[label] = kept = self._from_row(*_rows_in(kept)[label])
            self._at_hand.append(label)
        return kept

    def __getitem__(self, label: str) -> Any:
        if (value := self.get(label)) is None:
            raise KeyError(label)
        return value

    def __setitem__(self, label: str, value: Any) -> None:
        if len(self._at_hand) >= self._most_at_hand:
            self._compress()
        self._kept[label] = value
        self._at_hand.append(label)

    def __delitem__(self, label: str) -> None:
        raise NotImplementedError

    def __contains__(self, label: object) -> bool:
        return label in self._kept

    def __iter__(self) -> Iterator[str]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def values(self) -> "_Values":  # type: ignore[override]
        """Those that it has now, only to be read. They stay compressed."""
        return _Values(self._kept, self._from_row)

    def _compress(self) -> None:
        rows = {label: self._to_row(self._kept[label]) for label in self._at_hand}
        labelled = [(label, *row) for label, row in rows.items() if row]
        for first in range(0, len(labelled), _ROWS_A_BLOCK):
            columns = list(zip(*labelled[first : first + _ROWS_A_BLOCK], strict=True))
            block = _Block(zlib.compress(marshal.dumps(columns), 1))
            self._kept.update(dict.fromkeys(columns[0], block))
        # Those that stay are not gone through again until there are as many more.
        self._at_hand = [label for label, row in rows.items() if not row]
        self._most_at_hand = max(_MOST_AT_HAND, 2 * len(self._at_hand))


class _Values:
    def __init__(self, kept: dict[str, Any], from_row: Callable[..., Any]) -> None:
        self._labels, self._kept, self._from_row = list(kept), list(kept.values()), from_row

    def __iter__(self) -> Iterator[Any]:
        for label, kept in zip(self._labels, self._kept, strict=True):
            yield self._from_row(*_rows_in(kept)[label]) if type(kept) is _Block else kept


def row_if_done(task: Task) -> Row | None:
    is_plain = task.terms is None and task.parking is None
    return _TASK_FIELDS(task) if is_plain and task.state == "done" else None
