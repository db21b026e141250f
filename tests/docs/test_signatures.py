"""The signatures in the SDK reference are the code's, for every parameter that they show.

A signature is a call in backticks, in a table's first column or on a line of its own. A bare name
belongs to the class that its section's heading names, or else to the package.
"""

import ast
import builtins
import inspect
import re
from operator import attrgetter

import pytest

import boardkit
from support.manual import BLOCK
from support.programs import ROOT


def shown_signatures():
    page = BLOCK.sub("", (ROOT / "docs/reference/sdk.md").read_text(encoding="utf-8"))
    for section in page.split("\n## ")[1:]:
        owner = getattr(boardkit, section.split()[0], boardkit)
        for place in re.findall(r"^\|[^|]*|^`[^`]*`$", section, re.MULTILINE):
            for name, parameters in re.findall(r"`\.?([\w.]+)\(([^`]*)\)`", place):
                home = owner if hasattr(owner, name) else boardkit
                yield pytest.param(attrgetter(name)(home), parameters, id=name)


def differences(function, shown):
    actual = dict(inspect.signature(function).parameters)
    actual.pop("self", None)
    arguments = ast.parse(f"def f({shown.replace('…', '')}): pass").body[0].args
    in_order = [name for name, each in actual.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    by_keyword = [name for name, each in actual.items() if each.kind == each.KEYWORD_ONLY]

    for place, argument in enumerate(arguments.args):
        if in_order[place : place + 1] != [argument.arg]:
            yield f"{argument.arg} is not positional parameter {place}"
    for argument in arguments.kwonlyargs:
        if argument.arg not in by_keyword:
            yield f"{argument.arg} is not keyword-only"
    for argument, default in (
        *zip(reversed(arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ):
        if default and argument.arg in actual and value(default) != actual[argument.arg].default:
            yield f"{argument.arg} has another default"


def value(node):
    if isinstance(node, ast.Tuple):
        return tuple(map(value, node.elts))
    if isinstance(node, ast.Name):
        return getattr(builtins if hasattr(builtins, node.id) else boardkit, node.id)
    return ast.literal_eval(node)


@pytest.mark.parametrize(("function", "shown"), list(shown_signatures()))
def test_a_signature_is_the_codes(function, shown):
    assert list(differences(function, shown)) == []


def test_every_method_has_its_signature_shown():
    shown = [each.values[0] for each in shown_signatures()]
    for cls in (boardkit.Client, boardkit.Lease, boardkit.Worker):
        methods = inspect.getmembers(cls, inspect.isfunction)
        assert [name for name, each in methods if name[0] != "_" and each not in shown] == []


@pytest.mark.parametrize("shown", ["a, b", "*, a", "a, *, c", "a, *, b=2", "a=1"])
def test_a_wrong_signature_is_noticed(shown):
    assert list(differences(lambda a, *, b=1: None, shown))
