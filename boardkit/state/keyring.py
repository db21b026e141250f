"""What one key can read of a private board. Nothing that it opens is ever written to a disk."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from hashlib import sha256
from weakref import WeakValueDictionary

from boardkit.errors import BoardkitError, Erased, StorageError, Unreadable
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.payloads import Sealed, hidden_in
from boardkit.format.sealing import (
    DoesNotOpen,
    Label,
    Opener,
    blob_named,
    box_in,
    secret_id,
    secret_in,
    secret_named,
    unsealed,
)
from boardkit.limits import OPENED_BYTES
from boardkit.state.entries import NO_KEY, WAS_ERASED, Entry
from boardkit.state.reader import Opening
from boardkit.state.secrets import Secrets

_ADVICE = {NO_KEY: "Give a member's key, with --key or BOARDKIT_KEY."}


class NotFetched(StorageError):
    """`catch_up.mending` gets these entries' blobs from the store, and tries again."""

    def __init__(self, keyring: "Keyring", entries: list[Entry]) -> None:
        super().__init__("a value has yet to be fetched from the board's store")
        self.keyring, self.entries = keyring, entries


class Keyring:
    def __init__(self, opening: Opening, secrets: Secrets) -> None:
        self.opening, self._secrets = opening, secrets
        #: Whose key it is. It is asked for only when there is something to open.
        self.opener: Callable[[], Opener | None] = lambda: None
        #: For a caller who may block: it is called in place of raising `NotFetched`.
        self.fetch_at_once: Callable[[NotFetched], object] | None = None
        #: Why each of these entries' blobs could not be had just now.
        self.troubles: dict[int, BoardkitError] = {}
        self._held: dict[str, bytes] = {}
        self._boxes_tried: dict[str, int] = {}
        #: By index: all that somebody still holds, and the latest, with their sizes.
        self._opened: WeakValueDictionary[int, Entry] = WeakValueDictionary()
        self._recent: OrderedDict[int, tuple[Entry, int]] = OrderedDict()
        self._recent_bytes = 0
        self._wanted: dict[int, Entry] | None = None

    # Secrets.

    def hold(self, secret: bytes) -> None:
        """One of our own making. It counts once the log has made it."""
        self._held[secret_id(secret)] = secret

    def secret(self, wanted: str) -> bytes | None:
        if wanted not in self._secrets.made:
            return None
        if wanted not in self._held and (opener := self.opener()) and (key := opener.opening_key()):
            boxes = self._secrets.boxes[wanted].get(opener.key, [])
            for box in boxes[self._boxes_tried.get(wanted, 0) :]:
                if secret := secret_in(box, key, wanted):
                    self._held[wanted] = secret
                    break
            self._boxes_tried[wanted] = len(boxes)
        return self._held.get(wanted)

    def needed_secret(self, wanted: str | None) -> bytes:
        """Raises `DoesNotOpen`."""
        if secret := self.secret(wanted or ""):
            return secret
        if (opener := self.opener()) is None:
            raise DoesNotOpen(NO_KEY)
        key = f"key {opener.key[:8]}"
        if opener.opening_key() is None:
            raise DoesNotOpen(f"{key} is in ssh-agent, which can sign but cannot open a box")
        if wanted not in self._secrets.made:
            raise DoesNotOpen("it is sealed under a secret that no entry of this board has made")
        if opener.key not in self._secrets.readers():
            raise DoesNotOpen(f"{key} has no scope on this board")
        raise DoesNotOpen(f"no member has given {key} that secret yet")

    # Entries.

    def opened(self, entry: Entry) -> Entry:
        """With its private fields; or else with `sealed` saying why not."""
        if entry.sealed is None or isinstance(entry.body["sealed"], Sealed):
            return entry
        try:
            return self._open(entry)
        except NotFetched:
            if self._wanted is None:
                raise
            self._wanted[entry.index], why = entry, NO_KEY
        except DoesNotOpen as fault:
            why = str(fault)
        closed = replace(entry, sealed=why)
        closed.body = entry.body | {"sealed": closed.stand_in}
        return closed

    def unsealed(self, entry: Entry) -> Entry:
        """With its private fields; or else `Erased`, `Unreadable` or an outage is raised."""
        if entry.sealed is None:
            return entry
        try:
            return self._open(entry)
        except DoesNotOpen as fault:
            why = str(fault)
        trouble = self.troubles.get(entry.index)
        if trouble and not isinstance(trouble, Unreadable):
            raise copy(trouble)
        of = "" if entry.task is None else f" of {quoted(entry.task)}"
        message = f"the {hidden_in(entry.kind)}{of} in entry {entry.index} cannot be read: {why}"
        if why.startswith(WAS_ERASED):
            raise Erased(message)
        raise Unreadable(message, trouble.advice if trouble else _ADVICE.get(why, ""))

    @contextmanager
    def fetching_together(self) -> Iterator[None]:
        """Raises one `NotFetched` at the end, for all that `opened` has lacked inside."""
        self._wanted = wanted = dict[int, Entry]()
        try:
            yield
        finally:
            self._wanted = None
        if wanted:
            raise NotFetched(self, list(wanted.values()))

    def open_all(self, entries: list[Entry]) -> list[Entry]:
        """As `opened` on each, for a caller who may block."""
        _held: object = None
        try:
            with self.fetching_together():
                return list(map(self.opened, entries))
        except NotFetched as lack:
            _held = self.fetch_at_once and self.fetch_at_once(lack)
        return list(map(self.opened, entries))

    def take_blob(self, entry: Entry, blob: bytes | None) -> Entry | None:
        """The entry, opened. It stays so for as long as it is held."""
        try:
            return self._keep(entry, blob)
        except DoesNotOpen as fault:
            self.troubles[entry.index] = Unreadable(str(fault))
            return None

    def take_own(self, entry: Entry, blob: bytes) -> None:
        """What we have just written needs no fetching."""
        with suppress(DoesNotOpen):
            if entry.sealed and not self.is_erased(entry):
                self._keep(entry, blob)

    def body_with(self, entry: Entry, box: bytes | None) -> Body:
        """Raises `DoesNotOpen`."""
        secret, blob = self.needed_secret(secret_named(entry.body)), blob_named(entry.body)
        if box is None:
            raise DoesNotOpen("its blob is not in the store")
        if blob and sha256(box).hexdigest() != blob.name:
            raise DoesNotOpen("its blob in the store was cut or changed")
        label = Label(str(self.opening.board), entry.key, entry.kind, entry.id)
        return unsealed(secret, label, entry.body, box)

    def is_erased(self, entry: Entry) -> bool:
        return (blob := blob_named(entry.body)) is not None and blob.name in self._secrets.erased

    def drop_copies(self) -> None:
        self._opened.clear()
        self._recent.clear()
        self._recent_bytes = 0

    def _open(self, entry: Entry) -> Entry:
        blob = blob_named(entry.body)
        if blob and (at := self._secrets.erased.get(blob.name)) is not None:
            raise DoesNotOpen(f"{WAS_ERASED} by entry {at}")
        if opened := self._opened.get(entry.index):
            return opened
        self.needed_secret(secret_named(entry.body))
        if blob is None:
            return self._keep(entry, box_in(entry.body))
        if trouble := self.troubles.get(entry.index):
            raise DoesNotOpen(trouble.message)
        if self.fetch_at_once is None or self._wanted is not None:
            raise NotFetched(self, [entry])
        self.fetch_at_once(NotFetched(self, [entry]))
        return self._open(entry)

    def _keep(self, entry: Entry, box: bytes | None) -> Entry:
        opened = replace(entry, body=self.body_with(entry, box), sealed=None)
        opened = self._opened.setdefault(entry.index, opened)
        if entry.index not in self._recent:
            # Python's objects take more room than their JSON.
            size = 1000 + len(box or b"")
            self._recent[entry.index] = (opened, size)
            self._recent_bytes += size
        while self._recent_bytes > OPENED_BYTES and len(self._recent) > 2:
            self._recent_bytes -= self._recent.popitem(last=False)[1][1]
        return opened
