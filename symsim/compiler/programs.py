"""The distinct programs of a model's tasks. Tasks that share a function share one."""

import ast
import copy
import inspect
from typing import Any, NamedTuple

from codegen.lower import syntax
from codegen.lower.flatten import flatten
from codegen.lower.machine import lasting_locals
from symsim.errors import Line, suggestion
from symsim.model.capture import Code
from symsim.runtime.kernel import draws

HEADER = """\
import cmath
import math

import numpy as np

from codegen.native.memory import read_only_view, view
from codegen.native.routine import general
from symsim.runtime.kernel import api, codes, draws, stack
from symsim.runtime.kernel.state import World
"""
_DRAWS = {function.__name__: inspect.signature(function) for function in draws.DISTRIBUTIONS}
_FIELDS = {"Reference": 1, "VectorMailbox": 2, "Channel": 2, "VectorChannel": 3}


class Slot(NamedTuple):
    """How a captured value or a state lies in the task's memory."""

    kind: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    is_state: bool

    def source(self, is_assigned: bool) -> str:
        if self.kind in _FIELDS:
            words = (f"api.whole(rt, {self.offset + i})" for i in range(_FIELDS[self.kind]))
            return f"api.{self.kind}({', '.join(words)})"
        if self.kind == "whole":
            return f"api.whole(rt, {self.offset})"
        if self.dtype == "float64" and not self.shape:
            return f"rt.memory[rt.base + {self.offset}]"
        dtype = "bool_" if self.dtype == "bool" else self.dtype
        maker = "view" if self.is_state else "read_only_view"
        array = f"{maker}(rt.memory, rt.base + {self.offset}, {self.shape or (1,)}, np.{dtype})"
        return array + ("[0]" if not self.shape else "[:]" if is_assigned else "")


class Program(NamedTuple):
    """`functions` are as in `Code`, with nothing left in them that Python could not run."""

    code: Code
    functions: list[ast.FunctionDef]
    text: str
    body: list[ast.stmt]  # Of the task's function, with the helpers that yield written in.

    def reads_first(self) -> bool:
        """Whether it asks for the plant straight after noting its line."""
        starts = [ast.unparse(node.test) for node in self.body[1:2] if isinstance(node, ast.If)]
        return starts == ["not rt.fresh"]


class _Completer(ast.NodeTransformer):
    def __init__(self, code: Code, slots: tuple[Slot, ...], file: str) -> None:
        self._code, self._slots, self._file = code, slots, file

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not node.id.startswith("_slot"):
            return node
        new: Any = syntax.expression(
            self._slots[int(node.id[5:])].source(isinstance(node.ctx, ast.Store))
        )
        if isinstance(node.ctx, ast.Store):
            new.ctx = node.ctx
        return new

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        module, _, name = ast.unparse(node.func).partition(".")
        return self._draw(node, name) if module == "draws" else node

    def _draw(self, node: ast.Call, name: str) -> ast.expr:
        line, options = Line(self._file, node.lineno), {str(k.arg): k.value for k in node.keywords}
        size = options.pop("size", None)
        if name == "choice" and len(node.args) == 2 and not options:
            value = syntax.expression(
                "ITEMS[draws.integers(rt, len(ITEMS), math.inf)]", ITEMS=node.args[1]
            )
        elif name not in _DRAWS:
            hint = suggestion(name, [*_DRAWS, "choice"])
            raise self._code.refusal(
                f"uses rt.random.{name} in a way that is not supported", hint, line
            )
        else:
            parameters = _DRAWS[name].parameters
            size, given = (
                (node.args[-1], node.args[:-1])
                if len(node.args) == len(parameters) + 1
                else (size, node.args)
            )
            try:
                bound = _DRAWS[name].bind(*given, **options).arguments
            except TypeError as error:
                mend = f"Its parameters are {', '.join([*list(parameters)[1:], 'size'])}."
                raise self._code.refusal(
                    f"calls rt.random.{name} wrongly: {error}", mend, line
                ) from None
            args = [
                bound.get(key) or ast.Constant(each.default) for key, each in parameters.items()
            ]
            value = ast.Call(node.func, args, [])
        return (
            value
            if size is None
            else syntax.expression("np.array([DRAW for _ in range(SIZE)])", DRAW=value, SIZE=size)
        )


class Programs(list[Program]):
    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self._keeps_locals: list[bool] = []

    def number(self, code: Code, slots: tuple[Slot, ...]) -> int:
        key = (slots, *map(ast.dump, code.functions))
        if key not in self._numbers:
            self._numbers[key] = len(self)
            functions = [
                ast.fix_missing_locations(
                    _Completer(code, slots, file).visit(copy.deepcopy(function))
                )
                for function, file in zip(code.functions, code.files, strict=True)
            ]
            body = flatten(functions[-1], {function.name: function for function in functions})
            self.append(Program(code, functions, syntax.text(functions), body))
            self._keeps_locals.append(bool(lasting_locals(body)))
        return self._numbers[key]

    def keeps_locals(self, number: int) -> bool:
        return self._keeps_locals[number]
