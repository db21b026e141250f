"""The format's TIME, and the milliseconds since 1970 that the rules compare."""

import re
from datetime import UTC, datetime, timedelta

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T](\d\d?)(:.*))?")
_YEAR_LAST = re.compile(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d")
_LAST_MS = 253_402_300_799_999


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def format_time(ms: int) -> str:
    # A lease that starts late in 9999 ends past what a date can say.
    moment = _EPOCH + min(ms, _LAST_MS) * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(given: datetime | str) -> int:
    """Text with no zone is taken as UTC, as the board's times are."""
    if isinstance(given, datetime) and given.tzinfo is None and _is_local_time_off(given):
        raise InvalidInput(
            f"the time {given} has no zone, and this machine is not on UTC",
            "Use `datetime.now(UTC)`, or `.astimezone()` for local time.",
        )
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(_as_iso(given))
    except (ValueError, AttributeError):
        why = ": its year must come first" * bool(_YEAR_LAST.match(str(given)))
        raise InvalidInput(
            f"{quoted(str(given))} is not a time{why}",
            "Write it as 2026-12-25, or with hours up to 23, as 2026-12-25T07:45:12Z.",
        ) from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _as_iso(text: str) -> str:
    """With the year first a date has one reading, however a spreadsheet has spelled it."""
    if not (found := _YEAR_FIRST.fullmatch(text := text.strip())):
        return text
    year, month, day, hour, rest = found.groups()
    return f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}{rest}" if hour else "")


def _is_local_time_off(moment: datetime) -> bool:
    try:
        return bool(moment.astimezone().utcoffset())
    except (OverflowError, OSError, ValueError):  # Nobody means such a year to the hour.
        return False


def age(ms: int) -> str:
    """In its largest whole unit. A time that is ahead of our clock counts as now."""
    seconds = max(0, ms // 1000)
    return next((f"{seconds // n}{unit}" for unit, n in _UNITS if seconds >= n), f"{seconds}s")
