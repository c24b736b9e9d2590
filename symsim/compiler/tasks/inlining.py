"""Leaves a generator with bare ``yield`` statements inside ``if`` and ``while`` alone.

The input's own yields are bare statements, and each ``yield from`` is a call of one of the given
functions, alone or assigned to a name.
"""

import ast
import copy
import itertools
from collections.abc import Mapping

from symsim.compiler.tasks.liveness import with_unbound_checks
from symsim.taskcode.syntax import has_yield, names, parsed, statements

# The loop that wraps an inlined helper has this attribute: its locals, and their names in it.
HELPERS_LOCALS = "helpers_locals"


def flatten(main: ast.FunctionDef, helpers: Mapping[str, ast.FunctionDef]) -> list[ast.stmt]:
    return with_unbound_checks(_Flattener(helpers).block(copy.deepcopy(main.body)))


class _Flattener:
    def __init__(self, helpers: Mapping[str, ast.FunctionDef]) -> None:
        self._helpers, self._numbers = helpers, itertools.count(1)

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in body for new in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if not has_yield(node):
            return [node]
        if isinstance(node, ast.If | ast.While):
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        elif isinstance(node, ast.For):
            return self._counted(node)
        elif isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.YieldFrom):
            assert isinstance(node.value.value, ast.Call)
            return self._inlined(
                node.value.value, node.targets if isinstance(node, ast.Assign) else []
            )
        return [node]

    def _counted(self, loop: ast.For) -> list[ast.stmt]:
        index, count = (f"_{word}{next(self._numbers)}" for word in ("index", "count"))
        setup: list[ast.stmt] = []
        rebound = names([loop], ast.Store)
        length, element = self._sequence(loop.iter, index, rebound, setup)
        setup += statements(f"{index} = 0\n{count} = LENGTH", LENGTH=length)
        step = [ast.Assign([loop.target], element), *statements(f"{index} += 1")]
        return [
            *setup,
            ast.While(parsed(f"{index} < {count}"), step + self.block(loop.body), []),
        ]

    def _sequence(
        self, source: ast.expr, index: str, rebound: set[str], setup: list[ast.stmt]
    ) -> tuple[ast.expr, ast.expr]:
        """The length of what a loop goes over, and its element at `index`."""

        def kept(value: ast.expr) -> ast.expr:
            name = f"_kept{next(self._numbers)}"
            setup.extend(statements(f"{name} = VALUE", VALUE=value))
            return parsed(name)

        called = ast.unparse(source.func) if isinstance(source, ast.Call) else ""
        args = source.args if isinstance(source, ast.Call) else []
        keywords = source.keywords if isinstance(source, ast.Call) else []
        if called == "reversed":
            length, element = self._sequence(
                args[0], f"({index}_size - 1 - {index})", rebound, setup
            )
            setup += statements(f"{index}_size = LENGTH", LENGTH=length)
            return length, element
        if isinstance(source, ast.List):
            source = parsed("np.array(ITEMS)", ITEMS=source)
        if called == "range":
            bounds = [ast.Constant(0), *args] if len(args) == 1 else args
            start, stop, step = map(kept, [*bounds, ast.Constant(1)][:3])
            parts = {"A": start, "B": stop, "C": step}
            return parsed("len(range(A, B, C))", **parts), parsed(f"A + {index} * C", **parts)
        if called == "enumerate":
            length, element = self._sequence(args[0], index, rebound, setup)
            first = kept([*args[1:], *(each.value for each in keywords), ast.Constant(0)][0])
            return length, parsed(f"(FIRST + {index}, ELEMENT)", FIRST=first, ELEMENT=element)
        if called == "zip":
            lengths, elements = zip(
                *(self._sequence(arg, index, rebound, setup) for arg in args), strict=True
            )
            shortest = ast.Call(parsed("min"), [lengths[0], *lengths], [])
            for other in lengths if keywords else ():
                parts = {"STRICT": keywords[0].value, "A": shortest, "B": other}
                setup += statements(
                    "if STRICT and A != B: raise ValueError('zip() of unequal lengths')", **parts
                )
            return shortest, ast.Tuple(list(elements), ast.Load())
        # An array that already has a home gets no second name, which a yield would part from it.
        is_at_home = called.endswith("view") or (
            isinstance(source, ast.Name) and source.id not in rebound
        )
        items = source if is_at_home else kept(source)
        return parsed("len(ITEMS)", ITEMS=items), parsed(f"ITEMS[{index}]", ITEMS=items)

    def _inlined(self, call: ast.Call, targets: list[ast.expr]) -> list[ast.stmt]:
        helper = copy.deepcopy(self._helpers[ast.unparse(call.func)])
        number, assigned = next(self._numbers), names(helper.body, ast.Store)
        renamed, setup = {name: f"_{name}_{number}" for name in assigned}, []
        for parameter, value in zip(helper.args.args, call.args, strict=True):
            if isinstance(value, ast.Name) and parameter.arg not in assigned:
                renamed[parameter.arg] = value.id
            else:
                renamed[parameter.arg] = f"_{parameter.arg}_{number}"
                setup += statements(f"{renamed[parameter.arg]} = VALUE", VALUE=value)
        for node in ast.walk(helper):
            if isinstance(node, ast.Name):
                node.id = renamed.get(node.id, node.id)
        left = f"_left{number}"
        body = _without_returns(helper.body, targets, left) + statements("break")
        wrapper = ast.While(ast.Constant(True), self.block(body), [])
        own = {new: old for old, new in renamed.items() if new == f"_{old}_{number}"}
        vars(wrapper)[HELPERS_LOCALS] = own
        return [*setup, *statements(f"{left} = False"), wrapper]


def _without_returns(body: list[ast.stmt], targets: list[ast.expr], left: str) -> list[ast.stmt]:
    """A return becomes a break out of every loop, up to the one that wraps the helper."""
    result: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Return):
            value = node.value or ast.Constant(None)
            result += [ast.Assign(targets, value) if targets else ast.Expr(value)]
            result += statements(f"{left} = True\nbreak")
            continue
        result.append(node)
        if isinstance(node, ast.If | ast.While | ast.For):
            returns = any(isinstance(inner, ast.Return) for inner in ast.walk(node))
            node.body = _without_returns(node.body, targets, left)
            node.orelse = _without_returns(node.orelse, targets, left)
            if returns and not isinstance(node, ast.If):
                result += statements(f"if {left}: break")
    return result
