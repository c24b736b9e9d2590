"""What one job can ask of its kernel, as far as its code shows. The code is that of `capture`."""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from symsim.analysis.timing.windows import times
from symsim.codes import ABSENT
from symsim.taskcode.code import Code

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / b if b else math.nan,
}


class Request(NamedTuple):
    """`name` is as in `codes`. A send has a destination, bits and priority for its values."""

    name: str
    target: ast.expr
    values: Sequence[ast.expr]


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _request(node: Any) -> Request | None:
    called = _called(node)
    if called in ("api.ask", "api.prepare"):
        name, target = ast.unparse(node.args[1]).removeprefix("_"), node.args[2]
        return Request(
            name, target.args[1] if _called(target) == "_pack" else target, node.args[3:]
        )
    if called == "api.send":
        _, _, address, bits, priority, *_, parcel = node.args
        return Request("SEND", parcel.args[1], [address.args[1], bits, priority])
    return None


class TaskEffects:
    """`evaluate` gives the number that a captured value stands for, or NaN."""

    def __init__(self, code: Code, evaluate: Callable[[Any], float]) -> None:
        self._code, self._evaluate = code, evaluate
        self._functions = {function.name: function for function in code.functions}
        self._main = code.functions[-1]
        self.requests = list(self._requests(self._main, 1.0))
        self._names = {request.name for request, _ in self.requests}

    def each(self, *names: str) -> list[tuple[Request, float]]:
        """Its requests of these kinds, each with the most times that a job makes it."""
        return [(request, count) for request, count in self.requests if request.name in names]

    def captured(self, node: ast.expr) -> Any:
        """What a node stands for, if the code took that from around it."""
        if isinstance(node, ast.Attribute) and node.attr == "code":
            node = node.value
        if isinstance(node, ast.Name) and node.id.startswith("_slot"):
            return self._code.values[int(node.id.removeprefix("_slot"))]
        return None

    def is_itself(self, node: ast.expr) -> bool:
        return ast.unparse(node) == "api.Reference(-1).code"

    def exact(self, node: ast.expr) -> float:
        """NaN unless it is the same in every job."""
        match node:
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.Attribute(value=ast.Name(id="codes"), attr="ABSENT"):
                return ABSENT
            case ast.UnaryOp(op=ast.USub()):
                return -self.exact(node.operand)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                apply = _OPERATORS[type(node.op)]
                return float(apply(self.exact(node.left), self.exact(node.right)))
        return self._evaluate(self.captured(node))

    def largest(self, node: ast.expr) -> float:
        """Infinite if the code does not show it."""
        value = self.exact(node)
        match node:
            case _ if not math.isnan(value):
                return value
            case ast.BinOp(op=ast.Mult()) if self.exact(node.left) > 0:
                return self.exact(node.left) * self.largest(node.right)
            case ast.BinOp(op=ast.Add()):
                return self.largest(node.left) + self.largest(node.right)
            case ast.IfExp():
                return max(self.largest(node.body), self.largest(node.orelse))
            case ast.Call(args=[_, low, high]) if _called(node) == "draws.uniform":
                return max(self.largest(low), self.largest(high))
        return math.inf

    def _rounds(self, node: ast.AST) -> float:
        """How often its insides can run."""
        if isinstance(node, ast.For) and _called(node.iter) == "range":
            ends = [self.exact(end) for end in node.iter.args]  # type: ignore[attr-defined]
            if len(ends) < 3 and math.isfinite(sum(ends)):
                return max(ends[-1] - sum(ends[:-1]), 0.0)
        return math.inf if isinstance(node, ast.For | ast.While | ast.ListComp) else 1.0

    def _inside(self, node: ast.AST) -> Iterator[ast.AST]:
        yield from ast.iter_child_nodes(node)
        if helper := self._functions.get(_called(node)):
            yield helper

    def _requests(self, node: ast.AST, count: float) -> Iterator[tuple[Request, float]]:
        if inner := times(count, self._rounds(node)):
            for child in self._inside(node):
                yield from self._requests(child, inner)
        if request := _request(node):
            yield request, count

    def most(self, names: Sequence[str], weight: Callable[[Request], float]) -> float:
        """The largest sum over such requests, along any one path through the code."""

        def along(nodes: Sequence[ast.AST], after: float) -> float:
            for node in reversed(nodes):
                if isinstance(node, ast.If):
                    branches = max(along(node.body, after), along(node.orelse, after))
                    after = along([node.test], branches)
                    continue
                request = _request(node)
                own = weight(request) if request and request.name in names else 0.0
                own += times(self._rounds(node), along(list(self._inside(node)), 0.0))
                after = own + (0.0 if isinstance(node, ast.Return) else after)
            return after

        return along([self._main], 0.0) if self._names & set(names) else 0.0

    def nesting(self) -> list[tuple[ast.expr, ast.expr]]:
        """The pairs of monitors of which it may hold the first while it enters the second."""
        pairs: list[tuple[ast.expr, ast.expr]] = []
        trees = [node for function in self._code.functions for node in ast.walk(function)]
        jumps = any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in trees)

        def walk(node: ast.AST, held: list[ast.expr], is_certain: bool) -> None:
            is_certain &= not isinstance(node, ast.If | ast.IfExp | ast.BoolOp)
            rounds = self._rounds(node)
            for child in list(self._inside(node)) * (2 if rounds > 1 else 1):
                walk(child, held, is_certain and rounds == 1)
            request = _request(node)
            if request and request.name == "ENTER":
                pairs.extend((outer, request.target) for outer in held)
                held.append(request.target)
            elif request and request.name == "EXIT" and is_certain:
                held[:] = [h for h in held if self.captured(h) != self.captured(request.target)]

        if "ENTER" in self._names:
            walk(self._main, [], not jumps)
        return pairs
