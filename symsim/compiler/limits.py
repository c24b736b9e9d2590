"""The equations of a state that stops at its limits, and of dry friction."""

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.terms import Value, Variable, difference, formula, is_number, resolved
from symsim.compiler.graph import Bounds, Graph, Grip

CREEP = 1e-8  # The speed within which analyses take dry friction for very viscous.


_inside = formula(lambda x, lower, upper: fn.Smaller(fn.Larger(x, lower), upper))


@formula
def _stopped(
    u: sp.Expr, x: sp.Expr, lower: sp.Expr, upper: sp.Expr, sinks: sp.Expr, climbs: sp.Expr
) -> sp.Expr:
    above = fn.Where(fn.Both(fn.LessEqual(upper, x), fn.Less(climbs, u)), climbs, u)
    return fn.Where(fn.Both(fn.LessEqual(x, lower), fn.Less(u, sinks)), sinks, above)


@formula
def _creeping(speed: sp.Expr, coulomb: sp.Expr, excess: sp.Expr, band: sp.Expr) -> sp.Expr:
    share = speed / band
    is_stuck = fn.Both(fn.Less(-1, share), fn.Less(share, 1))
    return coulomb * fn.Smaller(fn.Larger(share, -1), 1) + excess * fn.Where(is_stuck, share, 0)


def bounded_rate(graph: Graph, rate: Variable, *args: Value) -> Value:
    """Define `rate` as the free one, or as that of the limit that the state is pushed against."""
    free, state, *limits = args
    assert isinstance(state, Variable)
    lower, upper = (graph.define(rate.derived("limit"), limit) for limit in limits)
    bounds = Bounds(rate, graph.define(rate.derived("free"), free), lower, upper)
    moves: list[Value] = []
    for limit in (lower, upper):
        value = graph.definitions[limit]
        if is_number(value) or value in graph.parameters:
            moves.append(0.0)
        else:
            moves.append(move := limit.derived("rate"))
            graph.rates[move] = limit
    graph.bounds[state] = bounds
    return graph.define(rate, _stopped(bounds.free, state, lower, upper, *moves))


def keep_inside(graph: Graph, state: Variable) -> Value:
    """The state, where the solver has not just looked past a limit."""
    bounds = graph.bounds[state]
    return _inside(state, *(resolved(v, graph.definitions) for v in (bounds.lower, bounds.upper)))


def dry_friction(graph: Graph, force: Variable, *args: Value) -> Value:
    """Define `force` by a steep line through zero. A run puts exact sticking in its place."""
    names = ("speed", "coulomb", "static")
    grip = Grip(*(graph.define(force.derived(k), v) for k, v in zip(names, args, strict=True)))
    excess = graph.define(force.derived("excess"), difference(grip.static, grip.coulomb))
    graph.grips[force] = grip
    return graph.define(force, _creeping(grip.speed, grip.coulomb, excess, CREEP))
