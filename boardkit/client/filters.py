"""The arguments `by`, `from_time` and `until_time`."""

from datetime import datetime

from boardkit.errors import InvalidInput
from boardkit.format.frames import KEY
from boardkit.format.times import parse_time
from boardkit.storage.public_keys import KeyLike, key_or_name
from boardkit.sync.effects import Flow
from boardkit.sync.queries import Written
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.session import Session

Time = datetime | str | None


def written(
    session: Session, by: KeyLike | None, from_time: Time, until_time: Time
) -> Flow[Written]:
    from_ms, until_ms = (None if at is None else parse_time(at) for at in (from_time, until_time))
    if from_ms is not None and until_ms is not None and from_ms >= until_ms:
        raise InvalidInput(
            "the time to read until is not after the time to read from",
            "A day alone means its first moment, so for one whole day, read until the next.",
        )
    key = None if by is None else key_or_name(by)
    if key is not None and not KEY.fullmatch(key):
        yield from ready_to_read(session, session.deadline())
        key = key_of(session, key)
    return Written(key, from_ms, until_ms)
