"""A flattened generator as a function that can be entered again at any of its yields.

On the way to the yield that it resumes at, it skips every statement and takes every branch that
holds that yield. The names ``rt``, ``api`` and ``stack``, and those of named tuples, belong to the
module that it goes into.
"""

import ast
import copy
import itertools
from collections.abc import Mapping
from typing import Any

from symsim.compiler.tasks.liveness import live_at_yields
from symsim.taskcode.syntax import expression, has_yield, is_yield, statements, text


class UnstorableError(Exception):
    """A local that must outlive a yield has a type that cannot be stored."""


def without_yields(name: str, body: list[ast.stmt]) -> str:
    """The same code run straight through, for inferring its locals' types."""

    class Eraser(ast.NodeTransformer):
        def visit_Yield(self, node: ast.Yield) -> ast.expr:
            return ast.Constant(None)

    return _function(name, [Eraser().visit(node) for node in copy.deepcopy(body)])


def _function(name: str, body: list[ast.stmt]) -> str:
    (function,) = statements(f"def {name}(rt: World): pass")
    assert isinstance(function, ast.FunctionDef)
    function.body = body
    return text([function])


def state_machine(name: str, body: list[ast.stmt], types: Mapping[str, Any]) -> str:
    """`types` has the numba type of each lasting local."""
    pushes, extents, restores, defaults = [], [], [], []
    blanks = {}
    for local, kind in types.items():
        try:
            storage = _Storage(local, kind)
        except UnstorableError:
            raise UnstorableError(local, kind) from None
        blanks[local] = storage.default
        pushes += storage.pushes
        extents += storage.extents
        restores.append(f"    {local} = {storage.restore}")
        defaults.append(f"    {local} = {storage.default}")
    check = [f"stack.check_apart(rt, ({', '.join(extents)},))"] if extents else []
    saving = "\n    ".join(
        [f"def {name}_save({', '.join(['rt', *types])}):", *check, "stack.rewind(rt)", *pushes]
    )
    entry = "_at = rt.resume\n" + "\n".join(
        ["if _at:", *restores, "else:", *defaults] if types else []
    )
    body = _finishing(copy.deepcopy(body))
    suspensions = {}
    for node, live in live_at_yields(body).items():
        # A blank stands for what is dead here: it may be an old name for a live array.
        values = [local if local in live else blanks[local] for local in types]
        save = f"{name}_save({', '.join(['rt', *values])})\n" * bool(types)
        suspensions[node] = save + "api.suspend(rt)\nreturn"
    machine = statements(entry) + _Machine(suspensions).block(body)
    return f"@general\n{saving}\n\n\n@general\n{_function(name, machine)}"


def _finishing(body: list[ast.stmt]) -> list[ast.stmt]:
    class Finisher(ast.NodeTransformer):
        def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
            return statements(
                "api.complete(rt, VALUE)\nreturn", VALUE=node.value or ast.Constant(0.0)
            )

    return list(Finisher().visit(ast.Module([*body, ast.Return(None)], [])).body)


class _Machine:
    def __init__(self, suspensions: Mapping[ast.stmt, str]) -> None:
        self._suspensions, self._count = suspensions, 0

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for yields, group in itertools.groupby(body, has_yield):
            nodes = list(group)
            result += (
                map(self._resumable, nodes)
                if yields
                else [ast.If(expression("_at == 0"), nodes, [])]
            )
        return result

    def _holding(self, body: list[ast.stmt]) -> tuple[list[ast.stmt], str]:
        """The block, and the test for resuming inside it."""
        first, lowered = self._count + 1, self.block(body)
        return lowered, f"{first} <= _at <= {self._count}" if self._count >= first else "False"

    def _resumable(self, node: ast.stmt) -> ast.stmt:
        if is_yield(node):
            self._count += 1
            leave = statements(f"rt.resume = {self._count}\n{self._suspensions[node]}")
            return ast.If(
                expression("_at == 0"), leave, statements(f"if _at == {self._count}: _at = 0")
            )
        assert isinstance(node, ast.If | ast.While)
        body, inside = self._holding(node.body)
        test = expression(f"({inside}) or (_at == 0 and bool(TEST))", TEST=node.test)
        if isinstance(node, ast.While):
            return ast.While(test, body, [])
        otherwise, inside = self._holding(node.orelse)
        return ast.If(
            test,
            body,
            [ast.If(expression(f"_at == 0 or ({inside})"), otherwise, [])] if otherwise else [],
        )


class _Storage:
    """Source that pushes a value, that pops it, and that makes a blank of its type."""

    def __init__(self, value: str, kind: Any) -> None:
        from numba import types

        self.pushes: list[str] = []
        self.extents: list[str] = []
        if isinstance(kind, types.Boolean | types.Integer | types.Float):
            word = "float" if isinstance(kind, types.Float) else "int"
            self.pushes = [f"stack.push_{word}(rt, {value})"]
            self.restore = f"{_dtype(kind)}(stack.pop_{word}(rt))"
            self.default = f"{_dtype(kind)}(0)"
        elif isinstance(kind, types.Array) and isinstance(kind.dtype, types.Number | types.Boolean):
            dtype, shape = _dtype(kind.dtype), "stack.pop_int(rt), " * kind.ndim
            self.pushes = [f"stack.push_array(rt, {value}, {dtype})"]
            self.extents = [f"stack.extent({value})"] * kind.mutable
            self.restore = f"stack.pop_array(rt, ({shape}), {dtype})"
            self.default = f"np.empty(({'0, ' * kind.ndim}), {dtype})"
        elif isinstance(kind, types.Complex):
            self._join(
                "complex", [_Storage(f"{value}.{part}", types.float64) for part in ("real", "imag")]
            )
        elif isinstance(kind, types.BaseNamedTuple) and _is_reference(kind):
            self._join(kind.instance_class.__name__, [_Storage(f"{value}[0]", types.int64)])
            self.restore = f"{kind.instance_class.__name__}(stack.pop_reference(rt))"
        elif isinstance(kind, types.BaseTuple):
            maker = kind.instance_class.__name__ if isinstance(kind, types.BaseNamedTuple) else ""
            self._join(maker, [_Storage(f"{value}[{i}]", item) for i, item in enumerate(kind)])
        elif isinstance(kind, types.Optional) and not (inner := _Storage(value, kind.type)).extents:
            self.pushes = [
                f"stack.push_int(rt, int({value} is not None))",
                f"if {value} is not None:",
            ]
            self.pushes += [f"    {line}" for line in inner.pushes]
            self.restore, self.default = f"({inner.restore} if stack.pop_int(rt) else None)", "None"
        elif kind == types.none:
            self.restore = self.default = "None"
        else:
            raise UnstorableError

    def _join(self, maker: str, parts: list["_Storage"]) -> None:
        self.pushes = [line for part in parts for line in part.pushes]
        self.extents = [extent for part in parts for extent in part.extents]
        self.restore = f"{maker}({''.join(part.restore + ', ' for part in parts)})"
        self.default = f"{maker}({''.join(part.default + ', ' for part in parts)})"


def _is_reference(kind: Any) -> bool:
    return bool(kind.instance_class.__name__.startswith(("Reference", "_Carrier")))


def _dtype(kind: Any) -> str:
    return "np.bool_" if str(kind) == "bool" else f"np.{kind}"
