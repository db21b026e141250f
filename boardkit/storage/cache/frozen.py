"""A value as the cache stores it: a checksum, and bytes or a pickle of nothing but data."""

import copyreg
import io
import pickle
import zlib
from dataclasses import fields
from operator import attrgetter
from typing import Any

from boardkit.state.entries import Entry
from boardkit.state.tasks import Task

# Most values are bytes, which are stored as they are, after this. No pickle begins with it.
_RAW = b"="


def _pickle_as_values(kind: type[Any]) -> None:
    """Pickle would spell out each field's name, which takes longer than all the values."""
    values_of = attrgetter(*(each.name for each in fields(kind)))
    copyreg.pickle(kind, lambda value: (kind, values_of(value)))


_pickle_as_values(Entry)
_pickle_as_values(Task)


class _DataOnly(pickle.Unpickler):
    """A cache may be restored from elsewhere, as in CI, so it may name only our data classes."""

    def find_class(self, module: str, name: str) -> Any:
        ours = (
            module.startswith(("boardkit.format.", "boardkit.state."))
            or module == "boardkit.sync.stores"
        )
        if ours and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and hasattr(found, "__dataclass_fields__"):
                return found
        if (module, name) == ("collections", "Counter"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


def freeze(value: Any) -> bytes:
    data = _RAW + value if type(value) is bytes else pickle.dumps(value, protocol=5)
    return zlib.crc32(data).to_bytes(4) + data


def thaw(frozen: bytes) -> Any:
    """Raises ValueError if it is damaged."""
    if zlib.crc32(frozen[4:]).to_bytes(4) != frozen[:4]:
        raise ValueError("a value fails its checksum")
    if frozen[4:5] == _RAW:
        return frozen[5:]
    try:
        return _DataOnly(io.BytesIO(frozen[4:])).load()
    except Exception as error:
        raise ValueError(f"a value cannot be read ({error})") from None
