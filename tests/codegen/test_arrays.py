"""Each case is run twice: by numpy, and compiled with the stand-ins in place of its calls."""

import ast
import re

import numba
import numpy as np
import pytest
from numba.core.cgutils import unpack_tuple
from numba.core.errors import TypingError
from numba.core.funcdesc import ExternalFunctionDescriptor
from numba.extending import intrinsic

from codegen.native import assembler, library
from codegen.native.backend import frontend, units
from codegen.native.module import compiled_source
from codegen.native.python.arrays import FUNCTIONS, METHODS
from codegen.native.routine import general
from codegen.native.target import this_machine

VALUES = {
    "v": np.array([1.5, -2.5, 0.5, 4.0]),
    "gaps": np.array([1.0, np.nan, 3.0, np.nan]),
    "k": np.array([3, -1, 2, 7]),
    "u": np.array([200, 100, 3, 0], np.uint8),
    "f": np.array([1.5, 2.25, -3.0, 0.1], np.float32),
    "mask": np.array([True, False, True, True]),
    "M": np.array([[4.0, 1.0, 2.0], [0.5, 3.0, 1.0]]),
    "K": np.array([[1, 2], [3, 5]]),
    "two": 2,
    "big": 10**9,
}
STAND_INS = {name.replace(".", "_"): function for name, function in (FUNCTIONS | METHODS).items()}


class WithStandIns(ast.NodeTransformer):
    def call(self, name, *args, keywords=()):
        function = ast.Name(name.replace(".", "_"), ast.Load())
        return ast.Call(function, list(args), list(keywords))

    def visit_List(self, node):
        return ast.Tuple(self.generic_visit(node).elts, ast.Load())

    def visit_Call(self, node):
        spelling = ast.unparse(self.generic_visit(node).func)
        if spelling in FUNCTIONS:
            return self.call(spelling, *node.args, keywords=node.keywords)
        if not spelling.startswith("np.") and getattr(node.func, "attr", None) in METHODS:
            return self.call(node.func.attr, node.func.value, *node.args, keywords=node.keywords)
        return node

    def visit_BinOp(self, node):
        is_product = isinstance(self.generic_visit(node).op, ast.MatMult)
        return self.call("np.matmul", node.left, node.right) if is_product else node

    def visit_Slice(self, node):
        ends = (node.lower, node.upper, node.step)
        return self.call("slice", *(end or ast.Constant(None) for end in ends[: 2 + bool(ends[2])]))

    def visit_Subscript(self, node):
        base = ast.unparse(self.generic_visit(node).value)
        is_read = isinstance(node.ctx, ast.Load)
        if base in FUNCTIONS:
            return self.call(base, node.slice)
        if base.endswith(".flat"):
            return self.call("flat_get" if is_read else "flat_set", node.value.value, node.slice)
        return self.call("getitem" if is_read else "setitem", node.value, node.slice)

    def visit_Assign(self, node):
        (target,) = self.generic_visit(node).targets
        if isinstance(target, ast.Name):
            return node
        return ast.Expr(ast.Call(target.func, [*target.args, node.value], []))


def callable_from_python(routine):
    """numba boxes the arguments and the result, and the back end compiles all the rest."""

    @intrinsic
    def call(typing, args):
        unit = frontend.lower(routine, tuple(args))

        def emit(context, builder, _, values):
            module, name = units.joined(unit), f"entry_{unit.descriptor.mangled_name}"
            module.get_function(unit.descriptor.mangled_name).name = name
            assembler.SHARED[name] = assembler.finished(module, 1, this_machine())
            library.provide([name])
            callee = ExternalFunctionDescriptor(name, unit.descriptor.restype, tuple(args))
            given = unpack_tuple(builder, values[0])
            return context.call_internal(builder, callee, callee.restype(*args), given)

        return unit.descriptor.restype(args), emit

    return numba.njit(lambda *args: call(args))


def run(case, *, compiled):
    """The last of the statements in a case is its result."""
    names = [name for name in VALUES if re.search(rf"\b{name}\b", case)]
    *steps, result = case.split("; ")
    tree = ast.parse(f"def case({', '.join(names)}): {'; '.join([*steps, f'return {result}'])}")
    scope = {"np": np}
    if compiled:
        tree, scope = WithStandIns().visit(tree), scope | STAND_INS
    exec(compiled_source(ast.unparse(ast.fix_missing_locations(tree))), scope)
    function = callable_from_python(general(scope["case"])) if compiled else scope["case"]
    return function(*(np.copy(VALUES[n]) if np.ndim(VALUES[n]) else VALUES[n] for n in names))


@pytest.mark.parametrize(
    "case",
    [
        "np.concatenate([M, K], axis=two - 3), np.hstack([1, f, [2, 3.5]]), np.r_[1.0, f]",
        "rows = list((v, v * 2)); np.vstack(rows), np.concatenate(rows, axis=None)",
        "np.block(list((list((v, v)), list((v * 2, v))))), np.c_[K, [7, 8]]",
        "np.block([[K, M], [1, 2, v[:3]]]), np.append(M, 1), np.stack([v, k], axis=1)",
        "np.array([[1, 2.5], v[:2]]), np.array([1.7, two], dtype=int), np.ones((two, 1), bool)",
        "np.arange(1.0, 0, -0.3), np.linspace(0, 1, 4, endpoint=False), np.eye(2, 3, 1)",
        "np.clip(gaps, None, 2), f.clip(min=0.5), np.clip(u, -1, 150), np.clip(two, 0, 1.5)",
        "top = 1.0 if two > 3 else None; np.clip(M, [0, 2, 3], top)",
        "np.where(mask, f, 0.0), np.where(two > 1, 1, 2.5), np.polyval([1, 2, 3], v)",
        "np.fmod(k, -2), np.left_shift(k, 70), np.power(k, 22), np.round(v)",
        "K @ K, M.T @ v[::-2], np.outer([1, 2], f), np.cross([1, 0, 2], v[:3])",
        "d = np.diag(M); M[1, 1] = 9; d, np.diag([1, 2.0], -1), np.trace(K)",
        "np.linalg.det([[1, 2], [3, 5]])",
        "np.linalg.norm(v[::-1]), np.linalg.norm(gaps, np.inf), np.linalg.norm(K, axis=1)",
        "M.max(axis=0), np.mean(K, 1), np.std(v, ddof=1), np.roll(M, -1, axis=1)",
        "M.T.flat[-2] = 7; k[:2] = [1.9, -2.9]; M, k, M.flat[4], (v * 100).astype(np.uint8)",
        "np.linalg.inv([[0, 2, 1], [3, 0, 1], [1, 1, 9]]), np.linalg.solve(K * 1j + 1, v[:2])",
        "v[1:] = v[:-1]; k[::-1] = k; M[:] = M[:1, ::-1]; K[0] = K[1:]; v, k, M, K",
        "M[M > 1] = 0; M",
        "column = M[:, 1].reshape(-1, 1); column[1, 0] = 9; M, M.T.reshape(6)",
        "whole = M[:, :].ravel(); whole[0] = 9; M",
    ],
)
def test_compiled_code_gives_what_numpy_gives(case):
    found, expected = run(case, compiled=True), run(case, compiled=False)
    if not isinstance(expected, tuple):
        found, expected = (found,), (expected,)
    for one, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(one), wanted, rtol=1e-12, strict=True)
        assert wanted.dtype.kind in "fc" or np.array_equal(one, wanted)


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("M.flat[big]", IndexError),
        ("M.flat[-7] = 0; M", IndexError),
        ("v[big]", IndexError),
        ("v[mask[:3]]", IndexError),
        ("np.put(v, big, 1)", IndexError),
        ("np.vstack([M, v])", ValueError),
        ("np.array([[1, 2], v])", ValueError),
        ("np.concatenate([M, M], axis=two)", ValueError),
        ("np.clip(v, k[:3], 5)", ValueError),
        ("M @ v", ValueError),
        ("v[:2] = v[1:]; v", ValueError),
        ("np.linalg.solve(M, v[:2])", np.linalg.LinAlgError),
        ("np.linalg.inv([[1, 2], [2, 4]])", np.linalg.LinAlgError),
        ("k[0] = np.nan; k", ValueError),
        ("u[0] = 300; u", OverflowError),
        ("np.power(two, -1)", ValueError),
    ],
)
def test_compiled_code_fails_where_numpy_fails(case, error):
    for compiled in (False, True):
        with pytest.raises(error):
            run(case, compiled=compiled)


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("np.array([1.0, v])", "np.hstack"),
        ("np.r_[0:3, 1]", "np.arange"),
        ("np.zeros(two / 1)", "int"),
        ("v[two / 1]", "int"),
    ],
)
def test_a_refusal_gives_a_way_round(case, advice):
    with pytest.raises(TypingError, match=f"symsim: .*{advice}"):
        run(case, compiled=True)
