"""The shapes of vector operations. One element is a scalar, and a scalar fits any shape."""

import math
from collections.abc import Sequence

import sympy as sp

from symsim.compiler import algebra
from symsim.compiler.graph import Shape
from symsim.model import expressions as ex


class ShapeError(Exception):
    """Shapes do not fit. The caller knows where."""


def tidy(shape: Shape) -> Shape:
    return () if math.prod(shape) == 1 else shape


def words(shape: Shape) -> str:
    if len(shape) == 2:
        return f"a {shape[0]} by {shape[1]} matrix"
    return f"a vector of {shape[0]}" if shape else "a scalar"


def broadcast(shapes: Sequence[Shape], strict: bool) -> Shape:
    """While shapes are still being inferred, `strict` is false and the largest wins."""
    distinct = sorted(set(shapes) - {()}, key=lambda shape: (math.prod(shape), shape))
    if strict and len(distinct) > 1:
        raise ShapeError(f"{words(distinct[0])} meets {words(distinct[-1])}")
    return distinct[-1] if distinct else ()


def selected(node: sp.Expr, shape: Shape, strict: bool) -> range:
    """The elements, or the rows of a matrix, that a `Select` takes."""
    everything = range(shape[0] if shape else 1)
    numbers = [None if arg is sp.nan else int(arg) for arg in node.args[1:]]
    if len(numbers) == 3:
        return everything[slice(*numbers)]
    index = int(node.args[1])
    if -len(everything) <= index < len(everything):
        return range(everything[index], everything[index] + 1)
    if strict:
        raise ShapeError(f"element {index} is taken from {words(shape)}")
    return range(1)


def product_sizes(left: Shape, right: Shape, strict: bool) -> tuple[int, int, int]:
    """Rows, inner size and columns of a `Dot`."""
    rows, inner = (1, 1, *left)[-2:]
    other, columns = (*right, 1, 1)[:2]
    if strict and inner != other:
        raise ShapeError(f"{words(left)} is multiplied by {words(right)}")
    return rows, inner, columns


def is_matrix_product(node: sp.Expr, args: Sequence[Shape]) -> bool:
    if isinstance(node, ex.ProductOrScaling):
        return all(args)
    return isinstance(node, ex.Dot) or (isinstance(node, ex.Scale) and len(args[0]) == 2)


def of_call(node: sp.Expr, args: Sequence[Shape], strict: bool) -> Shape:
    if isinstance(node, ex.Algebra):
        if strict and (problem := algebra.problem(node, args)):
            raise ShapeError(f"{problem}, and has {' and '.join(map(words, args))}")
        return tidy(algebra.shape(node, args))
    if isinstance(node, ex.Join):
        if strict and any(len(shape) == 2 for shape in args):
            raise ShapeError("a matrix is joined to a vector")
        return tidy((sum(map(math.prod, args)),))
    if isinstance(node, ex.Stack):
        if strict and any(args):
            raise ShapeError(f"an array holds {words(max(args))} as one element")
        count, columns = len(args) - 1, int(node.args[0])
        return tidy((count // columns, columns) if columns else (count,))
    if isinstance(node, ex.Select):
        count = len(selected(node, args[0], strict))
        return tidy((count, *args[0][1:]) if len(node.args) == 4 else args[0][1:])
    if is_matrix_product(node, args):
        rows, _, columns = product_sizes(args[0], args[1], strict)
        return tidy((rows, columns) if len(args[0]) == len(args[1]) == 2 else (rows * columns,))
    if isinstance(node, ex.Reduce):
        return ()
    return broadcast(args, strict)
