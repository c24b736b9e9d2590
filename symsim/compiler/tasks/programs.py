"""The distinct programs of a model's tasks. Tasks that share a function share one."""

import ast
import copy
import inspect
from typing import Any, NamedTuple

from symsim.compiler.tasks import records
from symsim.compiler.tasks.inlining import flatten
from symsim.compiler.tasks.liveness import lasting_locals
from symsim.errors import Line, suggestion
from symsim.model.payloads import NUMBER, Payload
from symsim.runtime.kernel import draws
from symsim.taskcode import syntax
from symsim.taskcode.calls import REQUESTS
from symsim.taskcode.code import Code

HEADER = """\
import cmath
import math
from collections import namedtuple

import numpy as np

from codegen.native.memory import read_only_view, view
from codegen.native.routine import by_type, general
from symsim import codes
from symsim.runtime.kernel import api, draws, stack
from symsim.runtime.kernel.api import Channel, Message, Reference, VectorChannel
from symsim.runtime.kernel.state import World
"""
_DRAWS = {function.__name__: inspect.signature(function) for function in draws.DISTRIBUTIONS}
HANDLE_WORDS = {"Reference": 1, "Channel": 2, "VectorChannel": 3}


class Slot(NamedTuple):
    """How a captured value or a state lies in the task's memory."""

    kind: str
    offset: int = 0
    shape: tuple[int, ...] = ()
    dtype: str = "float64"
    is_state: bool = False
    payload: Payload = NUMBER  # Of a mailbox, a network or a record.

    def source(self, is_assigned: bool) -> str:
        if self.kind in HANDLE_WORDS:
            words = (f"api.whole(rt, {self.offset + i})" for i in range(HANDLE_WORDS[self.kind]))
            kind = records.carrier(self.payload) if self.kind == "Reference" else self.kind
            return f"{kind}({', '.join(words)})"
        if self.kind == "record":
            return f"rt.base + {self.offset}"
        if self.kind == "cast":
            floats = self._replace(kind="number", dtype="float64").source(False)
            return (
                f"{floats}.astype(np.{self.dtype})" if self.shape else f"np.{self.dtype}({floats})"
            )
        if self.kind == "whole":
            return f"api.whole(rt, {self.offset})"
        if self.dtype == "float64" and not self.shape:
            return f"rt.memory[rt.base + {self.offset}]"
        dtype = "bool_" if self.dtype == "bool" else self.dtype
        if self.kind == "shared":
            return f"view(rt.memory, api.whole(rt, {self.offset}), {self.shape}, np.{dtype})"
        maker = "view" if self.is_state else "read_only_view"
        array = f"{maker}(rt.memory, rt.base + {self.offset}, {self.shape or (1,)}, np.{dtype})"
        return array + ("[0]" if not self.shape else "[:]" if is_assigned else "")


class Program(NamedTuple):
    """`functions` are as in `Code`, with nothing left in them that Python could not run."""

    code: Code
    functions: list[ast.FunctionDef]
    text: str
    prelude: str  # For its requests and payloads.
    requests: dict[str, int]
    parcel_words: int
    body: list[ast.stmt]  # Of the task's function, with the helpers that yield written in.

    def reads_first(self) -> bool:
        """Whether it asks for the plant straight after noting its line."""
        starts = [ast.unparse(node.test) for node in self.body[1:2] if isinstance(node, ast.If)]
        return starts == ["not rt.fresh"]


def _root(node: ast.expr) -> str:
    """The name that a chain of attributes and items starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


class _Completer(ast.NodeTransformer):
    """An array of the state has a fixed place, so assigning to it overwrites it. To keep Python's
    meaning, other names for such an array get copies."""

    def __init__(
        self, code: Code, slots: tuple[Slot, ...], function: ast.FunctionDef, file: str
    ) -> None:
        self._code, self._slots, self._file = code, slots, file
        assignments = [
            n for each in code.functions for n in ast.walk(each) if isinstance(n, ast.Assign)
        ]
        assigned = syntax.names(
            [target for each in assignments for target in each.targets], ast.Store
        )
        self._replaced = {f"_slot{i}" for i, slot in enumerate(slots) if slot.shape} & assigned
        nodes = list(ast.walk(function))
        changed = [n.target for n in nodes if isinstance(n, ast.AugAssign)]
        changed += [
            n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
        ]
        handed_on = syntax.names(
            [n.value for n in nodes if isinstance(n, ast.Assign | ast.Return) and n.value], ast.Load
        )
        self._changed_in_vain = {_root(node) for node in changed} - handed_on

    def _unshared(self, value: ast.expr) -> ast.expr:
        if isinstance(value, ast.Tuple):
            return ast.Tuple([self._unshared(item) for item in value.elts], ast.Load())
        return (
            syntax.parsed("api.own(rt, VALUE)", VALUE=value)
            if _root(value) in self._replaced
            else value
        )

    def _stored(self, node: ast.Assign) -> ast.AST:
        """What goes into the state must fit it."""
        target = node.targets[0]
        if isinstance(target, ast.Name) and target.id.startswith("_slot"):
            slot = self._slots[int(target.id[5:])]
            check = (
                f"api.fitting(rt, VALUE, {slot.shape})" if slot.shape else "api.single(rt, VALUE)"
            )
            if not isinstance(node.value, ast.Constant):
                node.value = syntax.parsed(check, VALUE=node.value)
            if "int" in slot.dtype:
                node.value = syntax.parsed("api.integral(rt, VALUE)", VALUE=node.value)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        is_copy = any(
            _root(node.value) == name and self._is_whole(node.value) for name in self._replaced
        )
        if (
            is_copy
            and isinstance(node.targets[0], ast.Name)
            and node.targets[0].id in self._changed_in_vain
        ):
            what = f"changes {node.targets[0].id!r}, which is a copy of an array of its state"
            raise self._code.refusal(
                what, "Change the state itself.", Line(self._file, node.lineno)
            )
        node.value = self._unshared(node.value)
        return self._stored(node)

    @staticmethod
    def _is_whole(value: ast.expr) -> bool:
        return not isinstance(value, ast.Subscript) or any(
            isinstance(n, ast.Slice) for n in ast.walk(value)
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if isinstance(node.target, ast.Name) and node.target.id.startswith("_slot"):
            value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
            return self._stored(ast.copy_location(ast.Assign([node.target], value), node))
        if _root(node.value) == _root(node.target):
            # Unlike numpy, numba would read what it has just written, as in P += P.T.
            node.value = syntax.parsed("api.own(rt, VALUE)", VALUE=node.value)
        return self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> ast.AST:
        node.value = node.value and self._unshared(node.value)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Pow) and isinstance(node.right, ast.UnaryOp):
            # A negative power of an integer is a float in Python, and zero in numba.
            node.left = syntax.parsed("1.0 * BASE", BASE=node.left)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not node.id.startswith("_slot"):
            return node
        new: Any = syntax.parsed(
            self._slots[int(node.id[5:])].source(isinstance(node.ctx, ast.Store))
        )
        if isinstance(node.ctx, ast.Store):
            new.ctx = node.ctx
        return new

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        module, _, name = ast.unparse(node.func).partition(".")
        if (module, name, len(node.args)) == ("np", "clip", 3):
            # Numba's own takes no scalars.
            return syntax.parsed(
                "np.minimum(np.maximum(X, LOW), HIGH)",
                X=node.args[0],
                LOW=node.args[1],
                HIGH=node.args[2],
            )
        return self._draw(node, name) if module == "draws" else node

    def _draw(self, node: ast.Call, name: str) -> ast.expr:
        line, options = Line(self._file, node.lineno), {str(k.arg): k.value for k in node.keywords}
        size = options.pop("size", None)
        if name == "choice" and len(node.args) == 2 and not options:
            value = syntax.parsed(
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
            # Numbers only: with an array, all its elements would share one draw.
            scalars = [syntax.parsed("float(VALUE)", VALUE=arg) for arg in args[1:]]
            value = ast.Call(node.func, [args[0], *scalars], [])
        return (
            value
            if size is None
            else syntax.parsed("np.array([DRAW for _ in range(SIZE)])", DRAW=value, SIZE=size)
        )


class Programs(list[Program]):
    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self._dumps: dict[int, str] = {}
        self._keeps_locals: list[bool] = []

    def number(self, code: Code, slots: tuple[Slot, ...]) -> int:
        if id(code) not in self._dumps:
            self._dumps[id(code)] = "\n".join(map(ast.dump, code.functions))
        key = slots, self._dumps[id(code)]
        if key not in self._numbers:
            self._numbers[key] = len(self)
            functions = [
                ast.fix_missing_locations(
                    _Completer(code, slots, function, file).visit(copy.deepcopy(function))
                )
                for function, file in zip(code.functions, code.files, strict=True)
            ]
            body = flatten(functions[-1], {function.name: function for function in functions})
            used = syntax.names(functions, ast.Load)
            requests = {name: number for name, number in REQUESTS.items() if name in used}
            prelude = "".join(f"{name} = {number}\n" for name, number in requests.items())
            prelude += records.prelude([*code.records, *(slot.payload for slot in slots)])
            words = max((slot.payload.words for slot in slots), default=1)
            self.append(
                Program(code, functions, syntax.text(functions), prelude, requests, words, body)
            )
            self._keeps_locals.append(bool(lasting_locals(body)))
        return self._numbers[key]

    def keeps_locals(self, number: int) -> bool:
        return self._keeps_locals[number]
