"""Users' sympy expressions as templates: a form, and what goes into its slots."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.memo import memoised
from codegen.symbolic.terms import Form, Number, form_of, slot
from symsim.model import expressions as ex

LONGEST_SUM = 8
LONGEST_CHAIN = 16  # A longer one is halved, since sympy recurses into what is nested.


class UnsupportedError(Exception):
    """An expression holds something that cannot be compiled. The caller knows where."""


class Call(NamedTuple):
    """An operation that is not elementwise, or that brings variables of its own."""

    node: sp.Expr
    args: tuple["Template", ...]


Leaf: TypeAlias = sp.Symbol | Number | Call


class Template(NamedTuple):
    form: Form
    leaves: tuple[Leaf, ...]


def _truth(value: sp.Expr) -> sp.Expr:
    return value if isinstance(value, fn.Condition) else fn.Negation(fn.Equal(value, 0))


def _differ(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return fn.Negation(fn.Equal(a, b))


def _piecewise(*branches: sp.Tuple) -> sp.Expr:
    if len(branches) > LONGEST_CHAIN:
        first, rest = branches[: len(branches) // 2], branches[len(branches) // 2 :]
        is_in_first = _chain(fn.Either, _truth)(*(condition for _, condition in first))
        return fn.Where(is_in_first, _piecewise(*first), _piecewise(*rest))
    result = sp.nan
    for value, condition in reversed(branches):
        is_plain_condition = (value, result) == (1, 0)
        result = (
            _truth(condition) if is_plain_condition else fn.Where(_truth(condition), value, result)
        )
    return result


def _chain(operation: Any, prepare: Any = lambda arg: arg) -> Callable[..., sp.Expr]:
    def chained(*args: sp.Expr) -> sp.Expr:
        if len(args) > LONGEST_CHAIN:
            return operation(chained(*args[: len(args) // 2]), chained(*args[len(args) // 2 :]))
        return functools.reduce(operation, map(prepare, args))

    return chained


_EQUIVALENTS: dict[Any, Callable[..., sp.Expr]] = {
    **{function: function for function in (sp.Add, sp.Mul, sp.Pow, *fn.SMOOTH)},
    sp.Piecewise: _piecewise,
    sp.functions.elementary.piecewise.ExprCondPair: sp.Tuple,
    sp.ITE: lambda condition, a, b: _truth(fn.Where(_truth(condition), a, b)),
    sp.Lt: fn.Less,
    sp.Le: fn.LessEqual,
    sp.Gt: lambda a, b: fn.Less(b, a),
    sp.Ge: lambda a, b: fn.LessEqual(b, a),
    sp.Eq: fn.Equal,
    sp.Ne: _differ,
    sp.And: _chain(fn.Both, _truth),
    sp.Or: _chain(fn.Either, _truth),
    sp.Xor: _chain(_differ, _truth),
    sp.Not: lambda a: fn.Negation(_truth(a)),
    sp.Min: _chain(fn.Smaller),
    sp.Max: _chain(fn.Larger),
    sp.Abs: fn.Magnitude,
    sp.sign: fn.Sign,
    sp.floor: fn.Floor,
    sp.ceiling: lambda x: -fn.Floor(-x),
    sp.frac: lambda x: x - fn.Floor(x),
    sp.Mod: lambda a, b: a - b * fn.Floor(a / b),
    sp.Heaviside: lambda x, at_zero: fn.Where(
        fn.Less(0, x), 1, fn.Where(fn.Less(x, 0), 0, at_zero)
    ),
    sp.sinc: lambda x: fn.Where(fn.Equal(x, 0), 1, sp.sin(x) / x),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.cot: lambda x: sp.cos(x) / sp.sin(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.csch: lambda x: 1 / sp.sinh(x),
    sp.coth: lambda x: 1 / sp.tanh(x),
    sp.acot: lambda x: sp.atan(1 / x),
    # Sympy brings these in where it cannot tell that a root or a quotient is real.
    sp.re: lambda x: x,
    sp.conjugate: lambda x: x,
    sp.im: lambda x: sp.S.Zero,
    sp.UnevaluatedExpr: lambda x: x,
}
_TABLES = {ex.Entry: fn.Entry, ex.Cell: fn.Cell}


@memoised
def translate(expr: sp.Basic) -> Template:
    leaves: list[Leaf] = []

    def leaf(content: Leaf) -> sp.Expr:
        leaves.append(content)
        return slot(len(leaves) - 1)

    @functools.cache
    def convert(node: Any) -> sp.Expr:
        if node is sp.true or node is sp.false:
            return sp.Integer(bool(node))
        if node.is_Symbol:
            return leaf(node)
        if node.is_Number and node.is_finite:
            if float(node) in (0, 1, -1):
                return sp.Integer(int(float(node)))
            return leaf(Fraction(node.p, node.q) if _is_small_ratio(node) else float(node))
        if node.is_Number or node.is_NumberSymbol:
            return node
        if node.func in _TABLES:
            return _TABLES[node.func](fn.Column(node.args[0].values), convert(node.args[1]))
        if node.is_Add and len(node.args) > LONGEST_SUM:
            return leaf(Call(node, tuple(map(translate, node.args))))
        if isinstance(node, ex.Opaque):
            return leaf(Call(node, tuple(map(translate, node.args))))
        if node.is_Pow and node.exp.is_Number:
            return convert(node.base) ** fn.as_number(
                node.exp if node.exp.is_Rational else float(node.exp)
            )
        if node.func not in _EQUIVALENTS:
            what = "a complex number or a division by zero" if node.is_Atom else f"{node.func}"
            raise UnsupportedError(what)
        return _EQUIVALENTS[node.func](*map(convert, node.args))

    return Template(form_of(convert(expr)), tuple(leaves))


def _is_small_ratio(number: sp.Number) -> bool:
    return bool(number.is_Rational and 1 < number.q < 2**53 and abs(number.p) < 2**53)
