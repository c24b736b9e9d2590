"""Finds the switches that keep a function such as a root inside its domain.

A switch is normally frozen during a step, and the solver looks a little past it. Past the
switch in ``sqrt(Max(x, 0))`` there is only NaN, so such a switch has to stay live.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.memo import memoised
from codegen.symbolic.terms import (
    Form,
    Slot,
    Term,
    Value,
    Variable,
    substitute,
    variables,
)
from symsim.compiler.graph import Graph
from symsim.compiler.limits import keep_inside

_PARTIAL = (sp.log, sp.asin, sp.acos, sp.acosh, sp.atanh)


class Risk(enum.IntEnum):
    STEADY = 0
    VARYING = 1
    MAY_BE_UNDEFINED = 2


class Hazards(NamedTuple):
    risk: Risk
    sheltered: frozenset[sp.Expr]  # Nodes and slots that decide whether the result is defined.
    has_guarded_branch: bool


@memoised
def _hazards(form: Form, args: tuple[Risk, ...]) -> Hazards:
    sheltered: set[sp.Expr] = set()
    guarded = False

    def visit(node: sp.Expr) -> Risk:
        nonlocal guarded
        if isinstance(node, Slot):
            return args[node.number]
        inner = [visit(arg) for arg in node.args]
        is_root = node.is_Pow and not node.exp.is_Integer
        if (is_root or isinstance(node, _PARTIAL)) and inner[0]:
            sheltered.update(sp.preorder_traversal(node.args[0]))
            return Risk.MAY_BE_UNDEFINED
        if node.is_Pow and node.exp.is_negative and inner[0]:
            return Risk.MAY_BE_UNDEFINED
        if isinstance(node, fn.Where) and Risk.MAY_BE_UNDEFINED in inner[1:]:
            sheltered.update(node.args[0].atoms(Slot))
            guarded = True
        return max(inner, default=Risk.STEADY)

    return Hazards(visit(form.expr), frozenset(sheltered), guarded)


def find_hazards(
    order: Sequence[Variable], definitions: Mapping[Variable, Value], varying: set[Variable]
) -> tuple[dict[Variable, Hazards], set[Variable]]:
    """The hazards of each compound definition, and the variables that are sheltered as a whole."""
    risks = dict.fromkeys(varying, Risk.VARYING)
    hazards: dict[Variable, Hazards] = {}
    for variable in order:
        value = definitions[variable]
        args = value.args if isinstance(value, Term) else (value,)
        known = tuple(
            risks.get(a, Risk.STEADY) if isinstance(a, Variable) else Risk.STEADY for a in args
        )
        if isinstance(value, Term):
            hazards[variable] = _hazards(value.form, known)
        risks[variable] = hazards[variable].risk if isinstance(value, Term) else known[0]

    sheltered: set[Variable] = set()
    for variable in reversed(order):
        value = definitions[variable]
        if variable in sheltered:
            sheltered.update(variables(value))
        elif isinstance(value, Term):
            slots = (node for node in hazards[variable].sheltered if isinstance(node, Slot))
            sheltered.update(v for node in slots for v in variables(value.args[node.number]))
    return hazards, sheltered


def clip_under_roots(
    graph: Graph,
    order: Sequence[Variable],
    hazards: Mapping[Variable, Hazards],
    whole: set[Variable],
) -> None:
    """Have a root or logarithm see a state within its limits, as in a tank that runs empty."""
    inside = {
        state: graph.define(state.derived("within limits"), keep_inside(graph, state))
        for state in graph.bounds
        if state in whole
    }
    for variable in order if inside else ():
        if variable in whole or (variable in hazards and hazards[variable].sheltered):
            graph.definitions[variable] = substitute(graph.definitions[variable], inside)
