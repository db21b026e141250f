"""The environment that gives our git the user's credentials, and nothing else of their work."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from boardkit.boards.git.address import Place, without_secret
from boardkit.boards.git.program import ask_users_git
from boardkit.boards.project import top_folder

REMOTE = "boardkit-board"
# A hook is given these, and they would lead our git into the user's repository.
_OF_A_REPOSITORY = re.compile(
    "GIT_(?:DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|DEFAULT_HASH"
    "|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|SHALLOW_FILE|GRAFT_FILE"
    r"|CONFIG|CONFIG_PARAMETERS|CONFIG_COUNT|CONFIG_KEY_\d+|CONFIG_VALUE_\d+)"
)
_FOR_CONNECTING = re.compile(r"(?:http|credential|url|ssh)\..*|core\.(?:sshcommand|askpass)")
_FIXED = {
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:file",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}


class Settings(NamedTuple):
    variables: dict[str, str]
    #: Where the user's own `git push` runs, since their ssh command may have a relative path.
    folder: Path
    is_sha256: bool


def settings_for(place: Place, is_foreign: bool) -> Settings:
    """A foreign address is not the user's own choice."""
    listed = ask_users_git(None, "config", "--list", "-z").split("\0")
    theirs = [
        (name, value if has_value else "true")
        for name, has_value, value in (e.partition("\n") for e in listed)
    ]
    remotes = re.findall(r"(?m)\t(.*) \(push\)$", ask_users_git(None, "remote", "--verbose"))
    # With its password, if the user's own remote has one.
    url = next((e for e in remotes if without_secret(e).rstrip("/") == place.url), place.url)
    kept = [each for each in theirs if _FOR_CONNECTING.fullmatch(each[0])]
    # Git has read some of them by itself, and an empty value starts a list afresh.
    afresh = [(name, "") for name, _ in kept if name.endswith((".helper", ".extraheader"))]
    variables = {n: each for n, each in os.environ.items() if not _OF_A_REPOSITORY.fullmatch(n)}
    variables.setdefault("SSH_ASKPASS_REQUIRE", "never")
    if is_foreign and _origin(url) not in map(_origin, remotes):
        kept = [each for each in kept if not _is_for_any_host(*each)]
        variables["GIT_ASKPASS"] = ""
    settings = [*afresh, *kept, (f"remote.{REMOTE}.url", url)]
    for at, (name, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{at}": name, f"GIT_CONFIG_VALUE_{at}": value}
    variables |= _FIXED | {"GIT_CONFIG_COUNT": str(len(settings))}
    return Settings(variables, top_folder(), ("extensions.objectformat", "sha256") in theirs)


def _is_for_any_host(name: str, value: str) -> bool:
    return name == "http.extraheader" or (name == "credential.helper" and value.startswith("!"))


def _origin(url: str) -> list[str]:
    return without_secret(url).split("/")[:3]
