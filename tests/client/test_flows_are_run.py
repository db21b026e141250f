"""Calling a flow does nothing until something runs it, and no type checker notices."""

import ast
from functools import cache

import pytest

from support.programs import ROOT

SOURCES = {path: ast.parse(path.read_text()) for path in (ROOT / "boardkit").rglob("*.py")}


@cache
def functions(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def is_flow(function):
    return function.returns is not None and ast.unparse(function.returns).startswith("Flow[")


def flows_named_in(tree):
    """How this module would spell a call of a flow: its own, or one that it imports."""
    own = {each.name for each in functions(tree) if is_flow(each)}
    spellings = own | {f"self.{name}" for name in own}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("boardkit"):
            source = ROOT.joinpath(*node.module.split("."))
            for alias in node.names:
                module = SOURCES.get(source / f"{alias.name}.py")
                defined = functions(module or SOURCES.get(source.with_suffix(".py"), ast.Pass()))
                flows = {each.name for each in defined if is_flow(each) and each.col_offset == 0}
                spellings |= (
                    {f"{alias.name}.{f}" for f in flows} if module else flows & {alias.name}
                )
    return spellings


def forgotten(path, tree):
    """Flows that are called as a statement, or tested for truth, with no `yield from`."""
    flows = flows_named_in(tree)
    for node in ast.walk(tree):
        used = node.value if isinstance(node, ast.Expr) else getattr(node, "test", None)
        used = used.operand if isinstance(used, ast.UnaryOp) else used
        if isinstance(used, ast.Call) and ast.unparse(used.func) in flows:
            yield f"{path.name}:{used.lineno}"


@pytest.mark.slow
def test_no_yield_from_is_forgotten():
    assert [place for path, tree in SOURCES.items() for place in forgotten(path, tree)] == []


def test_a_forgotten_one_would_be_found():
    path = ROOT / "boardkit" / "sync" / "write" / "open.py"
    careless = path.read_text().replace("yield from catch_up(", "catch_up(", 1)
    assert len(list(forgotten(path, ast.parse(careless)))) == 1
