"""Finds the states that can leave zero only by multiplying what is left of them."""

import collections

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.terms import Form, Slot, Term, Value, Variable, in_order, memoised, variables
from symsim.compiler.graph import Graph

_ZERO_AT_ZERO = (sp.sin, sp.tan, sp.tanh, sp.sinh, sp.erf, sp.asin, sp.atan, sp.asinh, sp.atanh)


def unforced_rows(graph: Graph, rows: list[Variable], linear_count: int) -> list[int]:
    """The rows of the largest set of states whose rates are all zero while they are.

    Those that advance exactly are left out, since no tolerance applies to them.
    """
    states = rows[linear_count:]
    needs: dict[Variable, Value] = {state: graph.derivatives[state] for state in states}
    rates = [graph.derivatives[state] for state in states]
    needs |= {v: graph.definitions[v] for v in in_order(rates, graph.definitions)}
    users = collections.defaultdict(list)
    for variable, value in needs.items():
        for other in variables(value):
            users[other].append(variable)
    zeros, waiting = set(needs), list(needs)

    def is_zero(value: Value) -> bool:
        if isinstance(value, Term):
            return _vanishes(value.form, tuple(map(is_zero, value.args)))
        return value in zeros or value == 0.0

    while waiting:
        if (variable := waiting.pop()) in zeros and not is_zero(needs[variable]):
            zeros.remove(variable)
            waiting += users[variable]
    return [row for row, state in enumerate(rows) if state in zeros]


@memoised
def _vanishes(form: Form, zeros: tuple[bool, ...]) -> bool:
    def visit(node: sp.Expr) -> bool:
        if isinstance(node, Slot):
            return zeros[node.number]
        if node.is_Mul:
            return any(map(visit, node.args))
        if node.is_Pow:
            return not node.exp.is_negative and visit(node.base)
        if isinstance(node, fn.RowProduct):
            return all(map(visit, node.args[2:]))
        if isinstance(node, fn.Where):
            return all(map(visit, node.args[1:]))
        if isinstance(node, (sp.Add, fn.Smaller, fn.Larger, fn.Magnitude, *_ZERO_AT_ZERO)):
            return all(map(visit, node.args))
        return bool(node == 0)

    return visit(form.expr)
