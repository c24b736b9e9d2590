"""Spells out the jumps and corners that inverse trigonometric functions hide.

The result has only switches that the next stage knows, and each branch goes on smoothly a little
past its switch, where the solver looks.
"""

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.memo import memoised
from codegen.symbolic.terms import Form, Term, compose, form_of
from symsim.compiler.graph import Graph

_INVERSES = (sp.atan2, sp.atan, sp.asin, sp.acos)


def spell_out_wraps(graph: Graph) -> Graph:
    """A copy of the graph, with the same values."""
    graph = graph.copy()
    for variable, value in graph.definitions.items():
        if isinstance(value, Term) and (form := _spelt_out(value.form)) is not value.form:
            graph.definitions[variable] = compose(form, value.args)
    return graph


@memoised
def _spelt_out(form: Form) -> Form:
    return form_of(_visit(form.expr)) if form.expr.has(*_INVERSES) else form


def _visit(node: sp.Expr) -> sp.Expr:
    args = [_visit(arg) for arg in node.args]
    if node.func is sp.atan2:
        return _bearing(*args)
    inner = args[0].func if args else None
    if (node.func, inner) == (sp.atan, sp.tan):
        return _wrapped(args[0].args[0], sp.pi)
    if (node.func, inner) == (sp.acos, sp.cos):
        return fn.Magnitude(_wrapped(args[0].args[0], 2 * sp.pi))
    if (node.func, inner) == (sp.asin, sp.sin):
        return fn.Magnitude(_wrapped(args[0].args[0] + sp.pi / 2, 2 * sp.pi)) - sp.pi / 2
    if node.func is sp.atan:
        return _slope_angle(args[0])
    return node.func(*args) if args != list(node.args) else node


def _wrapped(angle: sp.Expr, period: sp.Expr) -> sp.Expr:
    return angle - period * fn.Floor(angle / period + sp.S.Half)


def _bearing(y: sp.Expr, x: sp.Expr) -> sp.Expr:
    """The sign of y is looked at only in the left half-plane, since it is no jump in the right."""
    is_left = fn.Less(x, 0)
    half_turn = fn.Where(fn.Less(fn.Where(is_left, y, 1), 0), -sp.pi, sp.pi)
    return fn.Where(is_left, sp.atan2(-y, -x) + half_turn, sp.atan2(y, x))


def _slope_angle(slope: sp.Expr) -> sp.Expr:
    """``atan(y / x)``, and so ``acot(x)``, jumps by half a turn where x changes sign."""
    powers = (factor for factor in sp.Mul.make_args(slope) if factor.is_Pow)
    x = sp.Mul(*(1 / power for power in powers if power.exp.is_negative and power.exp.is_odd))
    if x.is_number:
        return sp.atan(slope)
    y = slope * x
    return fn.Where(fn.Less(x, 0), sp.atan2(-y, -x), sp.atan2(y, x))
