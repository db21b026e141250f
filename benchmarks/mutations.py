"""The small wrong edits that can be made to a module, one at a time. Wording is left alone."""

import ast
import copy
import re
from collections import Counter
from functools import partial
from pathlib import Path
from types import CodeType
from typing import NamedTuple

SWAPS = {
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
ORDERINGS = {ast.Eq: [ast.LtE, ast.GtE], ast.NotEq: [ast.Lt, ast.Gt]}
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd}
OTHER_NAMES = {"max": "min", "all": "any", "fullmatch": "match", "lower": "strip"}
SENTENCE = re.compile(r"[A-Za-z]{2} [a-z]|^ ?[a-z]{2,} $|^ [a-z]{2,} ?$")
WORDING_VARIABLES = {"message", "where", "why", "reason", "here", "others", "tried", "names"}
NOT_RULES = ("annotation", "returns", "decorator_list", "bases", "exc")


class Mutant(NamedTuple):
    line: int
    #: The function and the edit, numbered if it repeats there. It stays when lines move.
    name: str
    code: CodeType
    #: The lines of the statement that holds the edit.
    statement: range


def mutants_of(path, scopes):
    """`scopes` names functions and tables. With none, it is the whole module."""
    tree, uses = ast.parse(Path(path).read_text(encoding="utf-8")), Counter()
    for scope, statement, node, put in _sites(tree, "module", None):
        for replacement in _replacements(node) if not scopes or scope in scopes else ():
            put(ast.fix_missing_locations(ast.copy_location(replacement, node)))
            code = compile(tree, path, "exec")
            put(node)
            name = f"{scope}: {_shown(node)} → {_shown(replacement)}"
            uses[name] += 1
            name += f" #{uses[name]}" if uses[name] > 1 else ""
            yield Mutant(node.lineno, name, code, range(statement.lineno, statement.end_lineno + 1))


def _shown(node):
    if isinstance(node, ast.If | ast.IfExp):
        return f"if {_shown(node.test)}"
    return " ".join(ast.unparse(node).split())


def _is_sentence(node):
    return isinstance(node, ast.Constant) and SENTENCE.search(str(node.value))


def _is_no_rule(node):
    """Docstrings, types and the wording of messages."""
    match node:
        case ast.Expr(ast.Constant()):
            return True
        case ast.Subscript(ast.Name("Literal")):
            return True
        case ast.Assign([ast.Name(name)]):
            return name in WORDING_VARIABLES
        case ast.JoinedStr(values):
            return any(map(_is_sentence, values))
    return _is_sentence(node)


def _sites(parent, scope, outer):
    """Each node below `parent`, with its function, its statement, and a way to replace it."""
    for field, value in ast.iter_fields(parent):
        holder = value if isinstance(value, list) else vars(parent)
        for place in range(len(value)) if holder is value else [field]:
            node = holder[place]
            if isinstance(node, ast.AST) and field not in NOT_RULES and not _is_no_rule(node):
                statement = node if isinstance(node, ast.stmt) else outer
                yield scope, statement, node, partial(holder.__setitem__, place)
                yield from _sites(node, _scope_of(node, scope), statement)


def _scope_of(node, outer):
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if outer == "module":
            return name
        case ast.AnnAssign(ast.Name(name)) if outer[0].isupper():
            return f"{outer}.{name}"
    return outer


def _with(node, **changes):
    changed = copy.copy(node)
    vars(changed).update(changes)
    return changed


def _without_each(items):
    return [items[:at] + items[at + 1 :] for at in range(len(items))]


def _replacements(node):
    return [*_wrong_conditions(node), *_wrong_values(node), *_omissions(node)]


def _wrong_conditions(node):
    match node:
        case ast.If(test) | ast.IfExp(test) if not isinstance(test, ast.NamedExpr):
            return [_with(node, test=ast.Constant(value)) for value in (True, False)]
        case ast.BoolOp(_, values):
            rests = _without_each(values)
            return [_with(node, values=rest) if rest[1:] else _with(rest[0]) for rest in rests]
        case ast.UnaryOp(ast.Not(), operand):
            return [_with(operand)]
        case ast.Compare(_, operators):
            return [
                _with(node, ops=[*operators[:at], other(), *operators[at + 1 :]])
                for at, operator in enumerate(map(type, operators))
                for other in SWAPS[operator]
                + (ORDERINGS.get(operator, []) if "attempt" in ast.unparse(node) else [])
            ]
    return []


def _wrong_values(node):
    match node:
        case ast.Constant(bool(value)):
            return [ast.Constant(not value)]
        case ast.Constant(int(value)):
            return [ast.Constant(value + 1), ast.Constant(value - 1)]
        case ast.Constant(str(value)) if bounds := list(re.finditer(r"\d+(?=\})", value)):
            return [
                ast.Constant(f"{value[: each.start()]}{int(each[0]) + step}{value[each.end() :]}")
                for each in bounds
                for step in (1, -1)
            ]
        case ast.BinOp(_, operator) | ast.AugAssign(_, operator) if type(operator) in OPERATORS:
            return [_with(node, op=OPERATORS[type(operator)]())]
        case ast.Name(name) if name in OTHER_NAMES:
            return [_with(node, id=OTHER_NAMES[name])]
        case ast.Attribute(_, name) if name in OTHER_NAMES:
            return [_with(node, attr=OTHER_NAMES[name])]
    return []


def _omissions(node):
    match node:
        case ast.Assign([ast.Attribute() | ast.Subscript()]) | ast.AugAssign():
            return [ast.Pass()]
        case ast.Expr() | ast.Delete() | ast.Raise() | ast.Return(None):
            return [ast.Pass()]
        case ast.Tuple(items) | ast.Set(items) if all(isinstance(i, ast.Constant) for i in items):
            return [_with(node, elts=rest) for rest in _without_each(items)]
        case ast.Dict(keys, values):
            rests = zip(_without_each(keys), _without_each(values), strict=True)
            return [ast.Dict(*rest) for rest in rests]
        case ast.JoinedStr(values):
            rests = zip(values, _without_each(values), strict=True)
            return [ast.JoinedStr(rest) for v, rest in rests if isinstance(v, ast.FormattedValue)]
    return []
