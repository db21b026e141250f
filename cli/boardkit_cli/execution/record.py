"""What a receipt says of a command, besides how it ended."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boardkit.audit.provenance import command_digest, version_of
from boardkit.errors import InvalidInput
from boardkit.format.bodies import MalformedBody
from boardkit.format.inert import quoted
from boardkit.limits import RESULT_FILE_BYTES
from boardkit.storage.textfiles import read_text
from boardkit_cli.options import strict_json
from boardkit_cli.output import hint

#: Gates trust these, so a result file sets none of them, even where the receipt has no such field.
_OUR_FIELDS = frozenset(
    {"exit", "seconds", "command", "command_sha256", "artifacts", "result_file_error"}
    | {"output", "output_bytes", "output_sha256", "output_error", "output_has_stderr", "stderr"}
)


@dataclass(frozen=True, slots=True)
class Recording:
    """What the user has asked to have in the receipt."""

    output: bool
    command: bool
    artifacts: Sequence[str]
    result_file: str | None

    def __post_init__(self) -> None:
        if "" in (*self.artifacts, self.result_file):
            raise InvalidInput(
                "--artifact and --result-file cannot be empty", "Is a variable unset?"
            )
        path = os.path.expanduser(self.result_file or "")
        if path and os.path.exists(path) and not os.path.isfile(path):
            raise InvalidInput(f"the result file {quoted(path, 200)} is not an ordinary file")

    def of_command(self, command: Sequence[str]) -> dict[str, Any]:
        words = [word.encode(errors="backslashreplace").decode() for word in command]
        text = {"command": words} if self.command else {}
        return {"command_sha256": command_digest(command)} | text


class ResultFile:
    """Make it before the command starts, so that what an earlier run left does not count."""

    def __init__(self, path: str) -> None:
        self._path, self._name = os.path.expanduser(path), f"the result file {quoted(path, 200)}"
        self._before = version_of(self._path)

    def fields(self) -> dict[str, Any]:
        """The work has happened, so a bad file is noted, and does not stop the receipt."""
        try:
            found = self._read()
        except InvalidInput as fault:
            return {"result_file_error": fault.message}
        for name in sorted(_OUR_FIELDS & found.keys()):
            hint(f"boardkit: {quoted(name)} in {self._name} is left out: boardkit sets that field")
        return {name: value for name, value in found.items() if name not in _OUR_FIELDS}

    def _read(self) -> dict[str, Any]:
        if version_of(self._path) in (None, self._before) or not os.path.isfile(self._path):
            raise InvalidInput(f"the command did not write {self._name}")
        try:
            found = strict_json(read_text(self._path, "the result file", RESULT_FILE_BYTES))
        except MalformedBody as fault:
            raise InvalidInput(f"{self._name} {fault}") from None
        if not isinstance(found, dict):
            raise InvalidInput(f"{self._name} is not a JSON object")
        return found
