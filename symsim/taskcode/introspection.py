"""A user's function as a syntax tree, and the values that it takes from around it."""

import ast
import builtins
import cmath
import hashlib
import inspect
import math
import textwrap
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from symsim.errors import Line, mistake

_LIBRARIES = {"np": np, "math": math, "np.linalg": np.linalg, "cmath": cmath, "": builtins}


def library_name(value: Any, written: str) -> str | None:
    """How generated code spells a function or class of numpy, math or Python itself."""
    for name in (written, getattr(value, "__name__", "")):
        for prefix, library in _LIBRARIES.items():
            if name and vars(library).get(name) is value:
                return f"{prefix}.{name}".lstrip(".")
    return None


def parse(function: types.FunctionType, whose: str) -> ast.FunctionDef:
    """With the line numbers of its file."""
    code = function.__code__
    mend = "Define it in a file or a notebook cell, not at a plain prompt or under %%time."
    missing = mistake(f"{whose} uses {code.co_name!r}, whose source cannot be found", mend)
    try:
        lines, first = inspect.getsourcelines(code)
        if code.co_name == "<lambda>":
            return _parse_lambda(function, whose)
        indented = lines[0][:1].isspace()
        # Under an `if` it parses at any indentation, also with a string that is not indented.
        tree = ast.parse("if 1:\n" * indented + "".join(lines))
    except (OSError, SyntaxError):
        raise missing from None
    for node in ast.walk(ast.increment_lineno(tree, first - 1 - indented)):
        # For code from `exec`, inspect can return the text of something else.
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            return node
    raise missing


def digest(tree: ast.FunctionDef) -> str:
    """Of what a function does: not of its comments, docstring, annotations or layout."""
    body = [
        node
        for node in tree.body
        if not isinstance(getattr(node, "value", None), ast.Constant)
        or not isinstance(node, ast.Expr)
    ]
    names = [each.arg for each in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs)]
    # Python's versions differ in the quotes that they choose.
    text = "\n".join([*names, *map(ast.unparse, body)]).replace('"', "'")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _parse_lambda(function: types.FunctionType, whose: str) -> ast.FunctionDef:
    code = function.__code__
    tree = ast.parse(textwrap.dedent("".join(inspect.findsource(code)[0])))
    spans = [span for span in code.co_positions() if span[2] is not None and span[2] != span[3]]
    starts = {(span[0], span[2]) for span in spans}
    lambdas = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
    ]
    if len(lambdas) > 1:
        lambdas = [node for node in lambdas if (node.body.lineno, node.body.col_offset) in starts]
    if len(lambdas) != 1:
        raise mistake(
            f"{whose} is a lambda that cannot be told apart",
            "Use def.",
            Line(code.co_filename, code.co_firstlineno),
        )
    definition = ast.parse("def function(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args, definition.body = (
        lambdas[0].args,
        [ast.copy_location(ast.Return(lambdas[0].body), lambdas[0])],
    )
    return ast.copy_location(definition, lambdas[0])


def visible_names(function: types.FunctionType) -> Mapping[str, Any]:
    names = {**vars(builtins), **function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            names.pop(name, None)
    return names
