"""The state folder, which docs/architecture.md lays out, and the stored files' versions."""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from boardkit.errors import StorageError


def state_folder(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("BOARDKIT_HOME")
    if chosen:
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("boardkit", appauthor=False)


def folder_name(address_or_key: str) -> str:
    """A digest, since an address may hold a secret; a short one, as Windows limits a path."""
    return sha256(address_or_key.encode(errors="surrogateescape")).hexdigest()[:20]


def parse_versioned(data: bytes, path: Path, newest: int) -> dict[str, Any]:
    """A stored JSON object. Raises ValueError if it is damaged."""
    stored = json.loads(data)
    if not isinstance(stored, dict) or not isinstance(stored.get("version"), int):
        raise ValueError("it has no version")
    if stored["version"] > newest:
        raise StorageError(
            f"{path} has version {stored['version']}, and this boardkit reads up to {newest}",
            "Upgrade boardkit; the file has not been touched.",
        )
    return stored
