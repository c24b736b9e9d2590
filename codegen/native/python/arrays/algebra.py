"""Stand-ins for products of arrays, and for linear algebra on lists and on integers."""

import inspect

import numpy as np
from numba import types
from numpy.linalg import LinAlgError

from codegen.native.python.arrays.elementwise import returning
from codegen.native.python.arrays.nests import arrayed, dtype_of, for_indices, ndim_of
from codegen.native.python.arrays.tables import (
    Kind,
    helper,
    lines,
    packed,
    refusal,
    require,
    stand_in,
)
from codegen.native.routine import compiled


@stand_in("np.matmul")
def matmul(a: Kind, b: Kind, out: Kind = None) -> str:
    """By plain loops. At a controller's sizes they beat a call to BLAS, and take any dtype."""
    if not {ndim_of(a), ndim_of(b)} <= {1, 2}:
        raise refusal("A matrix product takes vectors and matrices. Use * for a number, or a loop.")
    dtype = dtype_of(a, b)
    rows, columns = ["left.shape[0]"] * (ndim_of(a) - 1), ["right.shape[1]"] * (ndim_of(b) - 1)

    def entry(index: list[str]) -> str:
        left, right = [*index[: len(rows)], "k"], ["k", *index[len(rows) :]]
        term = f"np.{dtype}(left[{packed(left)}]) * np.{dtype}(right[{packed(right)}])"
        return lines(
            f"total = np.{dtype}(0)",
            f"for k in range(len(right)): total = np.{dtype}(total + {term})",
            f"result[{packed(index)}] = total" if index else "result = total",
        )

    return lines(
        f"left, right = {arrayed(a, 'a')}, {arrayed(b, 'b')}",
        require("left.shape[-1] == len(right)", "The shapes in this matrix product do not match."),
        f"result = np.empty({packed(rows + columns)}, np.{dtype})" * bool(rows + columns),
        for_indices(rows + columns, entry),
        returning(out),
    )


@stand_in("np.dot", ".dot")
def dot(a: Kind, b: Kind, out: Kind = None) -> str:
    if ndim_of(a) and ndim_of(b):
        return "return matmul(a, b, out)"
    dtype = dtype_of(a, b)
    product = f"np.multiply({arrayed(a, 'a', dtype)}, {arrayed(b, 'b', dtype)})"
    return lines(f"result = {product}", returning(out))


@stand_in("np.outer")
def outer(a: Kind, b: Kind, out: Kind = None) -> str:
    dtype = dtype_of(a, b)
    return lines(
        "left, right = ravel(a), ravel(b)",
        f"result = np.empty((len(left), len(right)), np.{dtype})",
        "for i in range(len(left)):",
        "    for j in range(len(right)):",
        f"        result[i, j] = np.{dtype}(left[i]) * np.{dtype}(right[j])",
        returning(out),
    )


@stand_in("np.cross")
def cross(a: Kind, b: Kind) -> str:
    dtype = dtype_of(a, b)
    operands = f"u, v = {arrayed(a, 'a', dtype)}, {arrayed(b, 'b', dtype)}"
    if ndim_of(a) != 1 or ndim_of(b) != 1:
        return lines(operands, "return np.cross(u, v)")
    message = "np.cross needs vectors of 3. In the plane, write a[0] * b[1] - a[1] * b[0]."
    return lines(
        operands,
        require("min(len(u), len(v)) >= 2 and max(len(u), len(v)) == 3", message),
        f"u2 = u[2] if len(u) == 3 else np.{dtype}(0)",
        f"v2 = v[2] if len(v) == 3 else np.{dtype}(0)",
        f"result = np.empty(3, np.{dtype})",
        "result[0] = u[1] * v2 - u2 * v[1]",
        "result[1] = u2 * v[0] - u[0] * v2",
        "result[2] = u[0] * v[1] - u[1] * v[0]",
        "return result",
    )


@stand_in("np.kron")
def kron(a: Kind, b: Kind) -> str:
    # numba gives the result the dtype of the first factor.
    dtype = dtype_of(a, b)
    return f"return np.kron(array(a, np.{dtype}), array(b, np.{dtype}))"


@stand_in("np.diag")
def diag(v: Kind, k: Kind = 0) -> str:
    if ndim_of(v) not in (1, 2):
        raise refusal("np.diag takes a vector or a matrix.")
    start = f"source, row, column = {arrayed(v, 'v')}, max(-k, 0), max(k, 0)"
    if ndim_of(v) == 1:
        return lines(
            start,
            f"result = np.zeros((len(source) + abs(k), len(source) + abs(k)), np.{dtype_of(v)})",
            "for i in range(len(source)): result[row + i, column + i] = source[i]",
            "return result",
        )
    # A read-only view, as in numpy, so it follows later changes to the matrix.
    return lines(
        start,
        "corner = source[row:, column:]",
        "step = corner.strides[0] + corner.strides[1]",
        "view = np.lib.stride_tricks.as_strided(corner, (min(corner.shape),), (step,))",
        "return np.broadcast_to(view, view.shape)",
    )


@stand_in("np.trace", ".trace")
def trace(a: Kind, offset: Kind = 0) -> str:
    if ndim_of(a) != 2:
        raise refusal("np.trace takes a matrix.")
    return "return reduce_sum(diag(a, offset))"


@stand_in("np.linalg.matrix_power")
def matrix_power(a: Kind, n: Kind) -> str:
    dtype = dtype_of(a)
    message = "A negative power needs a matrix of floats. Use .astype(float)."
    inverse = "if n < 0: factor = array(linalg_inv(factor))"
    return lines(
        "factor, rest = array(a), abs(n)",
        require("factor.shape[0] == factor.shape[1]", "Only a square matrix has powers."),
        inverse if dtype.kind in "fc" else require("n >= 0", message),
        f"result = identity(len(factor), np.{dtype})",
        "while rest:",
        "    if rest & 1: result = matmul(result, factor)",
        "    factor, rest = matmul(factor, factor), rest >> 1",
        "return result",
    )


@helper
def eliminate(a: np.ndarray, b: np.ndarray) -> None:
    """Turns the matrix `b` into the solution, by Gauss's method with partial pivoting."""
    n, columns = b.shape
    if a.shape[0] != a.shape[1]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if len(a) != n:
        raise ValueError("The matrix and the right-hand side must have equally many rows.")
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(a[i, k]) > abs(a[best, k]) else best
        if a[best, k] == 0:
            raise LinAlgError("Singular matrix")
        for j in range(k, n):
            a[k, j], a[best, j] = a[best, j], a[k, j]
        for j in range(columns):
            b[k, j], b[best, j] = b[best, j], b[k, j]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            _subtract(a[i, k:], factor, a[k, k:])
            _subtract(b[i], factor, b[k])
    for k in range(n - 1, -1, -1):
        for j in range(columns):
            b[k, j] /= a[k, k]
        for i in range(k):
            _subtract(b[i], a[i, k], b[k])


@compiled
def _subtract(row: np.ndarray, factor: float, other: np.ndarray) -> None:
    for j in range(len(row)):
        row[j] -= factor * other[j]


def _inexact(*kinds: Kind) -> np.dtype:
    return np.result_type(*(own if own.kind in "fc" else float for own in map(dtype_of, kinds)))


@stand_in("np.linalg.solve")
def linalg_solve(a: Kind, b: Kind) -> str:
    """By plain loops, as for products. Importing LAPACK alone would take a fifth of a second."""
    if ndim_of(a) != 2 or ndim_of(b) not in (1, 2):
        raise refusal("np.linalg.solve takes a matrix, and a vector or a matrix.")
    return lines(
        f"result = array(b, np.{_inexact(a, b)})",
        f"eliminate(array(a, result.dtype), {'result' if ndim_of(b) == 2 else 'result[:, None]'})",
        "return result",
    )


@stand_in("np.linalg.inv")
def linalg_inv(a: Kind) -> str:
    if ndim_of(a) != 2:
        raise refusal("np.linalg.inv takes a matrix.")
    return lines(
        f"result = identity(len(a), np.{_inexact(a)})",
        "eliminate(array(a, result.dtype), result)",
        "return result",
    )


def _on_floats(name: str, matrices: str, options: str = "") -> None:
    """numba's own function, on contiguous arrays of one inexact dtype, which is all it takes."""
    required, optional = matrices.split(), options.split()

    def write(*kinds: Kind) -> str:
        dtype = _inexact(*kinds[: len(required)])
        given = zip(optional, kinds[len(required) :], strict=True)
        args = [f"array({matrix}, np.{dtype})" for matrix in required]
        args += [option for option, kind in given if kind != types.none]
        return f"return np.linalg.{name}({', '.join(args)})"

    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(matrix, either) for matrix in required]
    parameters += [inspect.Parameter(option, either, default=None) for option in optional]
    write.__dict__["__signature__"] = inspect.Signature(parameters)
    write.__name__ = f"linalg_{name}"
    stand_in(f"np.linalg.{name}")(write)


for _name in ("cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "qr", "slogdet"):
    _on_floats(_name, "a")
_on_floats("cond", "x", "p")
_on_floats("lstsq", "a b", "rcond")
_on_floats("matrix_rank", "A", "tol")
_on_floats("pinv", "a", "rcond")
_on_floats("svd", "a", "full_matrices")
