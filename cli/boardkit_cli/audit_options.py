"""The options that the auditing commands share, and the policy that they add up to."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

import boardkit
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted

if TYPE_CHECKING:
    from boardkit.audit.policy import Policy

CONFIG = "boardkit.toml"
GATES, HEADS, SETTINGS = "Gates", "Heads held elsewhere", "Settings and waivers"
RECEIPTS = "Receipt files"
_SINGLE = {"board", "signers", "witness_signers", "update_checkpoint", "artifacts_from", "summary"}


def option(name: str, metavar: str | None, panel: str | None, meaning: str) -> Any:
    return typer.Option(name, metavar=metavar, help=meaning, rich_help_panel=panel)


BoardOption = Annotated[list[str] | None, option("--board", "ID", None, "Pin the board's id.")]
AllowNoiseOption = Annotated[
    bool, option("--allow-noise", None, None, "Report what a stranger can cause as notes.")
]
ConfigOption = Annotated[
    list[str] | None,
    option("--config", "FILE", SETTINGS, f"Read settings from here, and not from ./{CONFIG}."),
]
NoConfigOption = Annotated[bool, option("--no-config", None, SETTINGS, f"Do not read ./{CONFIG}.")]


def only(name: str, values: Sequence[str] | None) -> str | None:
    """The value of an option that takes one. If the last won, a check would be lost unseen."""
    if len(set(values or ())) > 1:
        raise InvalidInput(f"--{name.replace('_', '-')} was given twice, and takes one value")
    return values[0] if values else None


def config_file(source: str, configs: Sequence[str] | None, no_config: bool) -> str | None:
    config = only("config", configs)
    if config is not None and no_config:
        raise InvalidInput("--config and --no-config cannot go together")
    if config is not None or no_config:
        return config
    if source == "@":
        from boardkit.boards.project import nearest_settings

        return os.path.relpath(nearest) if (nearest := nearest_settings()) else None
    return CONFIG if os.path.lexists(CONFIG) else None


def policy_from(file: str | None, given: Mapping[str, Any]) -> "Policy":
    """`given` is a command's parameters. Those that are named as a policy's fields count."""
    from boardkit.audit.policy import Policy, parse_duration, with_flags

    flags = {each.name: given[each.name] for each in fields(Policy) if each.name in given}
    for name in flags.keys() & _SINGLE:
        flags[name] = only(name, flags[name])
    if flags.get("wait") is not None:
        flags["wait"] = parse_duration(flags["wait"])
    flags["variables"] = _variables(flags.get("variables") or ()) or None
    policy = Policy() if file is None else boardkit.load_policy(file)
    # Of these the strictest holds, and the report says so.
    for name, parse in (("max_age", parse_duration), ("min_witnesses", int)):
        for each in flags.pop(name, None) or ():
            policy = with_flags(policy, **{name: parse(each)})
    return with_flags(policy, **flags)


def _variables(pairs: Sequence[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not (name and value.strip()):
            raise InvalidInput(f"--var {quoted(pair)} is not NAME=VALUE", "Is a variable unset?")
        if variables.setdefault(name, value) != value:
            raise InvalidInput(f"the variable {quoted(name)} was given two values")
    return variables
