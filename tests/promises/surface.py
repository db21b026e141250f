"""Describes all that a program can call: each name, with the facts that a caller relies on.

With a release's checkout installed and this `tests` on PYTHONPATH, `python -m promises.surface`
prints that release's list. It holds what the release's manual shows, as `shown.py` decides. Every
export, option and MCP argument counts as shown: the manual calls the exports public, and sends its
reader to `--help` and to the tools' own schemas.
"""

import ast
import asyncio
import dataclasses
import enum
import inspect
import json
import os
import re
import sys
import tempfile
from collections.abc import Generator
from functools import cache
from importlib import import_module
from inspect import Parameter
from pathlib import Path
from typing import get_args, get_origin

import httpx
import mcp
from mcp.client.stdio import StdioServerParameters, stdio_client
from typer.main import get_command

import boardkit
from boardkit_cli.main import build_app
from promises.shown import Manual, words
from support.server import Server

_JSON_TYPES = ("object", "array", "string", "boolean", "number", "null")
#: The one fact that asks something of the caller. It may be dropped, and never added.
REQUIRED = "required"
MODULES = ("boardkit", "boardkit.adapter", "boardkit.testing")
#: As in `Client.status().stuck[0].why.remedies[0].when`.
DEPTH = 5
PROTOCOLS = re.compile("__(a?enter|a?exit|a?iter|len|call|getitem|contains|bool|str)__")
REQUESTS = [
    *("PUT /b/NAME", "POST /b/NAME", "GET /b/NAME", "HEAD /b/NAME", "GET /b/NAME?offset=-1"),
    *("GET /b/NAME?offset=now", "GET /b/NAME?offset=-1&live=long-poll"),
    *("GET /b/NAME?offset=-1&live=sse", "GET /b/NAME text/html"),
    *("GET /b/NAME?view=raw text/html", "DELETE /b/NAME", "GET /verify.html"),
    *("GET /llms.txt", "GET /healthz", "GET /readyz", "GET /metrics"),
]


def broken(released, today):
    """What a program written for the release would trip over today."""
    for name, facts in released.items():
        if name not in today:
            yield f"{name} is gone"
        elif lost := [fact for fact in facts if fact not in (REQUIRED, *today[name])]:
            yield f"{name} had {lost}, and now has {today[name]}"
    for name, facts in today.items():
        owner = released.get(name.partition("(")[0])
        is_called = owner is not None and ("called" in owner or "class" not in owner)
        if is_called and REQUIRED in facts and REQUIRED not in released.get(name, ()):
            yield f"{name} is now required"


def library(manual=None):
    """All that the code has; or, given a manual, only what that shows."""
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name), manual)
    shown = manual and words(manual.text)
    for name in vars(import_module("boardkit.limits")):
        if name.isupper() and _is_in(shown, name):
            yield f"boardkit.limits.{name}", []


def describe(name, thing, manual=None):
    if inspect.isclass(thing):
        yield from _class(name, thing, manual)
    elif inspect.isroutine(thing):
        yield from _function(name, thing, manual and manual.about(thing))
    else:
        yield name, []


def _is_in(shown, word):
    return shown is None or word in shown


def _is_exported(cls):
    return any(cls.__name__ in import_module(module).__all__ for module in MODULES)


def _function(name, function, shown):
    yield name, ["awaited" if inspect.iscoroutinefunction(function) else "called"]
    yield from _parameters(name, function, shown)


def _class(name, cls, manual):
    shown = manual and manual.about(cls)
    is_made = not manual or manual.lets_callers_make(cls)
    errors = [each for each in cls.__mro__[1:] if issubclass(each, BaseException)]
    yield name, ["class", *["called"] * is_made, *(f"is a {each.__name__}" for each in errors)]
    if is_made and any("__init__" in vars(each) or "__new__" in vars(each) for each in _ours(cls)):
        yield from _parameters(name, cls, shown)
    yield from _contents(name, [cls], manual, shown)


def _ours(cls):
    return [each for each in cls.__mro__ if each.__module__ not in ("builtins", "typing", "abc")]


def _contents(name, trail, manual, shown):
    """`trail` leads from an exported class to this one, through what each hands out."""
    cls = trail[-1]
    for member in sorted({member for each in _ours(cls) for member in _members(each)}):
        path, value = f"{name}.{member}", getattr(cls, member, None)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        if PROTOCOLS.fullmatch(member):
            yield path, []
        elif not member.startswith("_") and _is_in(shown, member + "(" * is_method):
            yield from _function(path, value, shown) if is_method else [(path, [])]
            for inner in _handed_out(cls, member):
                # Today's code is followed into exported classes too, as it may export one more.
                is_listed = manual and _is_exported(inner)
                if not is_listed and inner not in trail and len(trail) < DEPTH:
                    about = manual and manual.about(inner, around=shown)
                    yield from _contents(path, [*trail, inner], manual, about)


def _handed_out(cls, member):
    """Our classes that a field holds or a method returns, as in `Report.checks`."""
    value = getattr(cls, member, None)
    value = getattr(value, "fget", value)
    if inspect.isfunction(value):
        hints = [value.__annotations__.get("return")]
    else:
        hints = [inspect.get_annotations(each).get(member) for each in _ours(cls)]
    for hint in hints:
        if get_origin(hint) is not Generator:  # What a flow yields is for the driver alone.
            hints += get_args(hint)
        if inspect.isclass(hint) and hint.__module__.startswith("boardkit."):
            yield hint


@cache
def _members(cls):
    members = [*vars(cls), *inspect.get_annotations(cls)]
    for node in ast.walk(ast.parse(inspect.cleandoc("\n" + inspect.getsource(cls)))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                members.append(node.attr)
    return members


def _parameters(name, function, shown):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name}({'*' if each.kind is Parameter.VAR_POSITIONAL else '**'})", []
        elif not each.name.startswith("_"):
            facts = [REQUIRED if each.default is each.empty else _default(each.default)]
            if each.kind is not Parameter.KEYWORD_ONLY:
                facts.append(f"position {position}")
            if each.kind is not Parameter.POSITIONAL_ONLY:
                facts.append("by name")
            # A sample can pass an argument by its position, and so never show its name.
            is_unnamed = REQUIRED in facts or each.kind is not Parameter.KEYWORD_ONLY
            if is_unnamed or _is_in(shown, each.name):
                yield f"{name}({each.name})", facts


def _default(value):
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if inspect.isroutine(value):
        return f"default {value.__name__}"
    if dataclasses.is_dataclass(value) or " at 0x" in repr(value):
        return "optional"
    return f"default {value!r}"


def commands(name="boardkit", command=None):
    command = command or get_command(build_app())
    yield name, []
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = [REQUIRED if each.required else _default(each.default)]
        facts += [f"choice {choice}" for choice in each.type_descriptor.choices or ()]
        facts += ["many"] * (each.multiple or each.nargs == -1)
        facts += [f"from {each.envvar}"] * bool(each.envvar)
        if each in arguments:
            yield f"{name}(argument {arguments.index(each) + 1})", facts
        else:
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{name}({flag})", [*facts, "flag" if each.is_flag else "takes a value"]
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", subcommand)


def tools(folder):
    async def listed():
        command = StdioServerParameters(
            command=sys.executable,
            args=["-m", "boardkit_cli", "mcp", f"{folder}/wall.txt"],
            env=os.environ | {"BOARDKIT_HOME": str(folder)},
        )
        async with mcp.Client(stdio_client(command, sys.__stderr__)) as client:
            return (await client.list_tools()).tools

    for tool in asyncio.run(listed()):
        yield tool.name, ["read only"] * bool(tool.annotations.read_only_hint)
        for name, schema in tool.input_schema["properties"].items():
            is_required = name in tool.input_schema.get("required", ())
            facts = [REQUIRED if is_required else _default(schema.get("default"))]
            for form in schema.get("anyOf", [schema]):
                facts += [f"takes {form.get('type', 'anything')}"]
                facts += [f"choice {choice}" for choice in form.get("enum", ())]
            if all(f"takes {each}" in facts for each in _JSON_TYPES):
                facts += ["takes anything"]
            yield f"{tool.name}({name})", facts


def routes(server_url, board):
    with httpx.Client(base_url=server_url, trust_env=False) as http:
        for request in REQUESTS:
            method, path, *accept = request.replace("NAME", board).split()
            headers = {"content-type": "text/plain", "accept": "".join(accept) or "*/*"}
            text = "hello\n" if method == "POST" else None
            with http.stream(method, path, headers=headers, content=text) as reply:
                facts = [f"status {reply.status_code}"]
                facts += reply.headers.get("content-type", "").split(";")[:1]
                facts += sorted(name for name in reply.headers if name.startswith("stream-"))
                yield request, list(filter(None, facts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Server(f"{scratch}/boards.db") as server:
        parts = {
            "library": library(Manual.of(Path(boardkit.__file__).parents[1])),
            "commands": commands(),
            "tools": tools(scratch),
            "routes": routes(server.url, "wall"),
        }
        for part, names in parts.items():
            for entry in names:
                print(json.dumps([part, *entry]))
