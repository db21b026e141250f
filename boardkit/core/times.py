"""The format's TIME, and the milliseconds since 1970 that the rules compare."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MS = 253_402_300_799_999


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def format_time(ms: int) -> str:
    # A lease that starts late in 9999 ends past what a date can say.
    moment = _EPOCH + min(ms, _LAST_MS) * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
