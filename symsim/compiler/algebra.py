"""Operations on whole vectors and small matrices: their shapes, and their elements."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import sympy as sp

from codegen.symbolic.terms import Value, difference, formula, product, total
from symsim.compiler.graph import Shape
from symsim.model import expressions as ex

LARGEST_INVERSE = 4  # Cofactors need no pivots, and so no switches, but lose accuracy with size.

_quotient = formula(lambda a, b: a / b)


def problem(node: sp.Expr, args: Sequence[Shape]) -> str:
    """What an operation needs, if the shapes are not that."""
    rows, columns = (*args[0], 1, 1)[:2]
    if isinstance(node, ex.Cross) and set(args) != {(3,)}:
        return "a cross product needs two vectors of 3"
    if isinstance(node, ex.Inverse | ex.Determinant) and not rows == columns <= LARGEST_INVERSE:
        return f"inv, solve and det need a square matrix of up to {LARGEST_INVERSE} rows"
    if isinstance(node, ex.Trace) and rows != columns:
        return "a trace needs a square matrix"
    return ""


def shape(node: sp.Expr, args: Sequence[Shape]) -> Shape:
    match node:
        case ex.Cross():
            return (3,)
        case ex.Outer():
            return math.prod(args[0]), math.prod(args[1])
        case ex.Inverse() | ex.Transposed():
            return args[0][::-1]
        case ex.Diagonal():
            return (min(args[0]),) if len(args[0]) == 2 else args[0] * 2
    return ()


def elements(
    node: sp.Expr,
    args: Sequence[Sequence[Value]],
    first: Shape,
    named: Callable[[Value], Value],
    summed: Callable[[Sequence[Value]], Value],
) -> list[Value]:
    """By rows. `first` is the shape of the first operand, and `named` makes a value a variable."""
    a, b = ([named(value) for value in arg] for arg in (*args, ())[:2])
    rows, columns = (*first, 1, 1)[:2]
    diagonal = a[:: columns + 1][: min(rows, columns)]
    match node:
        case ex.Cross():
            pairs = (1, 2), (2, 0), (0, 1)
            return [difference(product(a[i], b[j]), product(a[j], b[i])) for i, j in pairs]
        case ex.Outer():
            return [product(x, y) for x in a for y in b]
        case ex.Transposed():
            return [value for j in range(columns) for value in a[j::columns]]
        case ex.Average():
            return [product(Fraction(1, len(a)), summed(a))]
        case ex.Trace():
            return [summed(diagonal)]
        case ex.Diagonal() if len(first) == 2:
            return diagonal
        case ex.Diagonal():
            return [a[i] if i == j else 0.0 for i in range(rows) for j in range(rows)]

    @functools.cache
    def minor(down: tuple[int, ...], across: tuple[int, ...]) -> Value:
        terms = (
            product((-1.0) ** k, a[down[0] * rows + j], minor(down[1:], _without(across, j)))
            for k, j in enumerate(across)
        )
        return named(total(*terms)) if down else 1.0

    every = tuple(range(rows))
    determinant = minor(every, every)
    if isinstance(node, ex.Determinant):
        return [determinant]
    return [
        _quotient(
            product((-1.0) ** (i + j), minor(_without(every, j), _without(every, i))), determinant
        )
        for i in every
        for j in every
    ]


def _without(indices: tuple[int, ...], index: int) -> tuple[int, ...]:
    return tuple(each for each in indices if each != index)
