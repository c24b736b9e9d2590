"""Timing that could be random or depend on data, and does not at the parameters' values.

A jitter of 0 is such a case, and so is a chance of 0.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.terms import (
    Slot,
    Term,
    Value,
    Variable,
    compose,
    form_of,
    in_order,
    variables,
)
from symsim.analysis.schedule.values import Values

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)


def _product(*factors: Range) -> Range:
    found = (1.0, 1.0)
    for factor in factors:
        corners = [a * b if a and b else 0.0 for a in found for b in factor]
        found = min(corners), max(corners)
    return found


def _either(condition: Range, a: Range, b: Range) -> Range:
    if condition[0] == condition[1]:
        return a if condition[0] else b
    return min(a[0], b[0]), max(a[1], b[1])


def _rising(function: Callable[..., float]) -> Callable[..., Range]:
    return lambda *args: (function(a[0] for a in args), function(a[1] for a in args))


_RULES: dict[Any, Callable[..., Range]] = {
    sp.Add: _rising(sum),
    sp.Mul: _product,
    fn.Where: _either,
    fn.Less: lambda a, b: (float(a[1] < b[0]), float(a[0] < b[1])),
    fn.LessEqual: lambda a, b: (float(a[1] <= b[0]), float(a[0] <= b[1])),
    fn.Negation: lambda a: (float(a == (0, 0)), float(a[0] <= 0 <= a[1])),
    fn.Magnitude: lambda a: (max(a[0], -a[1], 0.0), max(-a[0], a[1])),
    fn.Smaller: _rising(min),
    fn.Larger: _rising(max),
    fn.Both: lambda a, b: _either(a, b, (0.0, 0.0)),
    fn.Either: lambda a, b: _either(a, (1.0, 1.0), b),
}


def certain_number(values: Values, value: Value) -> float | None:
    """The number that a value has whatever is drawn or read, or None."""
    if (number := values.number(value)) is not None:
        return number
    definitions, known = values.graph.definitions, dict[Variable, Range]()

    def of_value(value: Value) -> Range:
        if (number := values.number(value)) is not None:
            return number, number
        if isinstance(value, Term):
            return of(value.form.expr, value.args)
        return known.get(value, ANY)  # type: ignore[arg-type]

    def of(expr: sp.Expr, args: Sequence[Any]) -> Range:
        if isinstance(expr, Slot):
            return of_value(args[expr.number])
        if all(values.is_fixed(args[each.number]) for each in expr.atoms(Slot)):
            return of_value(compose(form_of(expr), args))
        if expr.func not in _RULES:
            return ANY
        low, high = _RULES[expr.func](*(of(arg, args) for arg in expr.args))
        return (low, high) if low <= high else ANY

    for variable in in_order(variables(value), definitions):
        if variable in values.draws:
            centre, reach = of_value(definitions[variable]), values.draws[variable]
            spread = max(map(abs, _product(of_value(reach.scale), (reach.most, reach.most))))
            known[variable] = centre[0] - spread, centre[1] + spread
        elif not values.is_fixed(variable):
            known[variable] = of_value(definitions[variable])
    low, high = of_value(value)
    return low if low == high else None
