"""`@`, the project's board, and the boardkit.toml that names it."""

import json
import os
import re
from pathlib import Path

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.storage.files import replacing
from boardkit.storage.textfiles import read_text

SETTINGS = "boardkit.toml"


def _folders() -> list[Path]:
    """From here up to the top of the repository. What lies above that is not the project's."""
    folders = [here := Path.cwd(), *here.parents]
    top = next((at for at, each in enumerate(folders) if (each / ".git").exists()), len(folders))
    return folders[: top + 1]


def top_folder() -> Path:
    """Of the repository; or outside any, the present folder."""
    return last if ((last := _folders()[-1]) / ".git").exists() else Path.cwd()


def as_from_the_top(path: str) -> str:
    name = Path(os.path.relpath(path or ".", top_folder())).as_posix()
    return f"{name}/" if os.path.isdir(path) and not os.path.islink(path) else name


def refuse_misplaced(name: str) -> None:
    """Locks overlap by their text, so a path in the repository must have one spelling."""
    top, right = top_folder(), as_from_the_top(name)
    is_inside = (top / ".git").exists() and not right.startswith(("../", "./"))
    is_elsewhere = os.path.lexists(name) and not os.path.lexists(top / name)
    is_roundabout = "://" not in name and re.search(r"[^./]//|[^./]/\.\.?(/|$)", name)
    if is_inside and (os.path.isabs(name) or is_elsewhere or is_roundabout or name[:3] == "../"):
        raise InvalidInput(
            f"others would not know {quoted(name)} by that name",
            f"Write it from the top of the repository, as {quoted(right)}.",
        )


def nearest_settings() -> Path | None:
    return next((f for each in _folders() if os.path.lexists(f := each / SETTINGS)), None)


def url_in(file: Path) -> str | None:
    from boardkit.storage.schemas import parse_toml

    url = parse_toml(read_text(file, "the settings"), str(file)).get("url")
    if not (url is None or (isinstance(url, str) and "#board=" in url)):
        raise InvalidInput(
            f"in {file}, `url` must be an address in quotes that ends in #board=ID",
            "`boardkit init URL --save` writes it.",
        )
    return url


def no_project(file: Path | None) -> InvalidInput:
    lack = f"{file} has no `url`" if file else f"there is no {SETTINGS} here or above"
    return InvalidInput(
        f"@ names no board: {lack}, and BOARDKIT_URL is not set",
        f"Run `boardkit init URL --save`, and commit {SETTINGS}.",
    )


def settings_to_save_in() -> Path:
    return nearest_settings() or top_folder() / SETTINGS


def save_url(file: Path, url: str) -> None:
    """At the top, where it is in no table. All that the file holds stays, comments included."""
    rest = read_text(file, "the settings") if file.exists() else ""
    with replacing(file) as new:
        new.write(f"url = {json.dumps(url, ensure_ascii=False)}\n{rest}".encode())
