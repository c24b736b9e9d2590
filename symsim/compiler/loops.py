"""Algebraic loops: torn to a few unknowns, then solved in closed form or left to Newton."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.calculus import Dependence, directional, expr_dependence
from codegen.symbolic.terms import (
    Value,
    Variable,
    compose,
    form_of,
    memoised,
    slot,
    to_sympy,
    variables,
)
from symsim.compiler.graph import Graph, Requirement
from symsim.errors import ModelError, mistake

LARGEST_SUBSTITUTION = 300
MOST_SYMBOLIC_UNKNOWNS = 4
MOST_UNKNOWNS = 60


class Outcome(NamedTuple):
    """Slots are the loop's variables, then its inputs, then a guess for each unknown."""

    solutions: dict[int, sp.Expr]
    determinant: sp.Expr | None  # None if Newton's method is needed.


def solve_loop(
    graph: Graph, group: list[Variable], definitions: Mapping[Variable, Value]
) -> list[Variable]:
    """Redefine enough of the group to open the loop. Returns the variables that this adds."""
    held = {graph.samples[v].new: graph.samples[v] for v in group if v in graph.samples}
    parts = list(
        dict.fromkeys([*group, *(v for each in group for v in variables(definitions[each]))])
    )
    slots = {variable: slot(i) for i, variable in enumerate(parts)}
    equations = tuple(to_sympy(definitions[variable], slots.__getitem__) for variable in group)
    # A loop through samples must be opened at them: the rest also holds between instants.
    candidates = frozenset(i for i, variable in enumerate(group) if not held or variable in held)
    # Unknowns that are blocks' outputs read best.
    named = frozenset(i for i, variable in enumerate(group) if "." not in variable.name)
    outcome = _solved(equations, candidates, named, len(parts))
    if outcome is None:
        mend = f"It has more than {MOST_UNKNOWNS} unknowns. Put a state or a delay in the loop."
        raise _loop_error("that is too large", group, definitions, mend)
    if outcome.determinant == 0:
        mend = "Put a state or a delay in the loop."
        raise _loop_error("with no solution, or with many", group, definitions, mend)

    added, guesses = [], []
    unknowns = [group[i] for i in outcome.solutions if i in candidates]
    for unknown in (group[i] for i in outcome.solutions) if outcome.determinant is None else ():
        guesses.append(held[unknown].old if unknown in held else unknown.derived("guess"))
        added.append(graph.define(unknown.derived("loop"), definitions[unknown]))
        graph.implicit[unknown] = added[-1]
        if not held:
            graph.memories[guesses[-1]] = unknown
            graph.initial[guesses[-1]] = graph.define(unknown.derived("first guess"), 0.0)
    if outcome.determinant is not None and not outcome.determinant.is_number:
        regular = form_of(fn.Negation(fn.Equal(outcome.determinant, 0)))
        added.append(graph.define(unknowns[0].derived("solvable"), compose(regular, parts)))
        message = f"The algebraic loop {_route(group, definitions)} must have a single solution."
        graph.requirements.append(Requirement(added[-1], message))
    for i, solution in outcome.solutions.items():
        graph.definitions[group[i]] = compose(form_of(solution), [*parts, *guesses])
    return added


def _route(group: list[Variable], definitions: Mapping[Variable, Value]) -> str:
    members, path = set(group), {group[0]: 0}
    step = group[0]
    while (step := next(v for v in variables(definitions[step]) if v in members)) not in path:
        path[step] = len(path)
    names = list(dict.fromkeys(v.source.block for v in reversed(list(path)[path[step] :])))
    return " -> ".join([*names[:12], *["..."] * (len(names) > 12), names[0]])


def _loop_error(
    kind: str, group: list[Variable], definitions: Mapping[Variable, Value], mend: str
) -> ModelError:
    return mistake(
        f"Algebraic loop {kind}: {_route(group, definitions)}", mend, group[0].source.line
    )


@memoised
def _solved(
    equations: tuple[sp.Expr, ...], candidates: frozenset[int], named: frozenset[int], count: int
) -> Outcome | None:
    remaining = _torn(equations, candidates, named)
    if len(remaining) > MOST_UNKNOWNS:
        return None
    unknowns = [slot(i) for i in remaining]
    residuals = [slot(i) - expr for i, expr in remaining.items()]

    def role(symbol: sp.Expr) -> Dependence:
        return Dependence.LINEAR if symbol in unknowns else Dependence.HELD

    if all(expr_dependence(residual, role) <= Dependence.LINEAR for residual in residuals):
        matrix = sp.Matrix([[directional(r, {u: sp.S.One}) for u in unknowns] for r in residuals])
        rest = -sp.Matrix(residuals).xreplace(dict.fromkeys(unknowns, sp.S.Zero))
        if linear := _linear(matrix, rest):
            return Outcome(dict(zip(remaining, linear[0], strict=True)), linear[1])
    used = set().union(*(residual.free_symbols for residual in residuals))
    inputs = [slot(i) for i in range(count) if slot(i) in used and i not in remaining]
    local = {symbol: sp.Symbol(f"z{i}") for i, symbol in enumerate(unknowns)}
    local |= {symbol: sp.Symbol(f"p{i}") for i, symbol in enumerate(inputs)}
    loop = fn.Loop(
        [local[u] for u in unknowns],
        [local[p] for p in inputs],
        [r.xreplace(local) for r in residuals],
    )
    solution = fn.Solution(loop, *(slot(count + i) for i in range(len(unknowns))), *inputs)
    return Outcome({i: fn.Component(solution, k) for k, i in enumerate(remaining)}, None)


def _linear(matrix: sp.Matrix, rest: sp.Matrix) -> tuple[list[sp.Expr], sp.Expr] | None:
    if all(entry.is_Number for entry in matrix):
        numbers = np.array(matrix, float)
        scaled = numbers / np.maximum(np.abs(numbers).max(axis=1, keepdims=True), 1)
        if np.linalg.svd(scaled, compute_uv=False)[-1] < 1e-15:
            return list(rest), sp.S.Zero
        if matrix.rows > MOST_SYMBOLIC_UNKNOWNS:
            return list(sp.Matrix(np.linalg.inv(numbers)) * rest), sp.S.One
    if matrix.rows > MOST_SYMBOLIC_UNKNOWNS:
        return None
    # Cramer's rule divides by nothing that can vanish while the loop is solvable.
    determinant, n = _determinant(matrix), matrix.rows
    swapped = [sp.Matrix.hstack(matrix[:, :i], rest, matrix[:, i + 1 :]) for i in range(n)]
    return [_determinant(each) / determinant for each in swapped], determinant


def _determinant(matrix: sp.Matrix) -> sp.Expr:
    """By minors, since sympy's own methods simplify as they go."""
    if matrix.rows == 1:
        return matrix[0, 0]
    minors = (_determinant(matrix.minor_submatrix(0, j)) for j in range(matrix.cols))
    return sp.Add(*((-1) ** j * matrix[0, j] * minor for j, minor in enumerate(minors)))


def size(expr: sp.Expr) -> int:
    return sum(1 for _ in sp.preorder_traversal(expr))


def _torn(
    equations: tuple[sp.Expr, ...], candidates: frozenset[int], named: frozenset[int]
) -> dict[int, sp.Expr]:
    """Substitute explicit equations into the others while they stay small."""
    left = dict(enumerate(equations))
    numbers = {slot(i): i for i in left}
    users: dict[int, set[int]] = {i: set() for i in left}

    def needs(i: int) -> list[int]:
        return [numbers[symbol] for symbol in left[i].free_symbols if symbol in numbers]

    def cost(i: int) -> tuple[bool, bool, int, int]:
        return i in candidates, i in named, len(users[i]) * size(left[i]), i

    for i in left:
        for other in needs(i):
            users[other].add(i)
    queue = sorted(map(cost, left))
    while queue:
        entry = heapq.heappop(queue)
        i = entry[-1]
        if cost(i) > entry:
            heapq.heappush(queue, cost(i))
        elif i not in users[i] and (i not in candidates or size(left[i]) <= LARGEST_SUBSTITUTION):
            for other in needs(i):
                users[other] = users[other] - {i} | users[i]
            expr = left.pop(i)
            for user in users.pop(i) & left.keys():
                left[user] = left[user].xreplace({slot(i): expr})
    return left
