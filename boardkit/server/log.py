"""Structured logs: an event and its fields. Never log a token, a body or a board's name."""

import hashlib
import json
import logging
import sys
from datetime import UTC, datetime

from boardkit.format import inert

_LOGGER = logging.getLogger("boardkit.server")


def info(event: str, **fields: object) -> None:
    _LOGGER.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _LOGGER.warning(event, extra={"fields": fields})


def board_tag(name: str) -> str:
    """Stands for a board in the logs, since knowing its name may be all it takes to use it."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def to_stderr() -> None:
    """Send our logs, and our libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_ForPeople() if sys.stderr.isatty() else _JsonLines())
    logging.getLogger().addHandler(handler)
    _LOGGER.setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, object] = {"time": time, "level": record.levelname.lower()}
        if record.name == _LOGGER.name:
            fields |= {"event": record.msg, **getattr(record, "fields", {})}
        else:
            fields |= {"event": record.name, "message": record.getMessage().strip()}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return fields


class _ForPeople(_JsonLines):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        start = f"{fields.pop('time')} {record.levelname} {fields.pop('event')}"
        del fields["level"]
        return inert.one_line(" ".join([start, *(f"{k}={v}" for k, v in fields.items())]))
