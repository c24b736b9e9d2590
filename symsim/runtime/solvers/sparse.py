"""The linear systems of the stiff solvers, (I - gamma J) x = b, a different one in each lane.

The order of the pivots is fixed, so every lane runs the same instructions. That needs no exchange
of rows, since the matrix tends to I as the step gets shorter: a step that meets a small pivot is
taken again. See `compiler/jacobian.py` for the hubs, and `compiler/elimination.py` for the pattern.
"""

from codegen.native.lanes import Lanes, Mask, inf, maximum, multiply_add, spread, sqrt, where
from codegen.native.memory import Ints, Record, Records, Rows, block, section, strips
from codegen.native.routine import compiled
from symsim.runtime.common import set_time, tolerance
from symsim.runtime.state import Run, Solver

# Those of a model that only dissipates are 1 or more. One this small has cost six digits.
SMALLEST_PIVOT = 1e-6


class Link(Record):
    """One use of the chain rule."""

    target: int
    factor: float
    left: int
    right: int
    share: float
    addend: int


class Entry(Record):
    """Of the Jacobian. It is `factor` times the row `source` of the slopes."""

    factor: float
    source: int
    row: int
    column: int
    place: int  # In the factors.


class Pivot(Record):
    unknown: int
    first: int  # Its entries, in either factor.
    end: int
    first_update: int
    end_update: int


class Update(Record):
    """What an earlier pivot takes from a later one: its entries from that one's to its last."""

    first: int
    end: int


class Sparse(Solver):
    outputs: Ints  # The row of `slopes` for each that the model gives.
    links: Records[Link]
    entries: Records[Entry]  # Those of the hubs come first.
    hub_entries: int
    pivots: Records[Pivot]
    updates: Records[Update]
    unknowns: Ints  # For each entry of a factor, the unknown that it links its pivot to.
    given: Rows  # By the model: the rates' derivatives by time, and then the slopes.
    slopes: Rows
    factors: Rows  # 1 over each pivot, then the upper factor by rows and the lower by columns.
    across: Rows  # What is to be taken from a pivot's row and its column. Zero between pivots.
    down: Rows
    vectors: Rows


@compiled
def finite(value: Lanes) -> Lanes:
    """An infinite slope, as of a root at zero, is left to the error control."""
    return where(abs(value) < inf, value, 0.0)


@compiled
def linearise(run: Run, system: Sparse, t: Lanes, x: Rows, lanes: Mask, jacobian: Rows) -> None:
    slopes, given, n = system.slopes, system.given, len(x)
    set_time(run, t)
    run.model.slopes(run.frame, x, given)
    for k in range(len(system.outputs)):
        slopes[system.outputs[k]] = finite(given[n + k])
    for k in range(len(system.links)):
        link = system.links[k]
        product = link.factor * slopes[link.left] * slopes[link.right]
        slopes[link.target] = finite(multiply_add(link.share, slopes[link.addend], product))
    for k in range(len(jacobian)):
        entry = system.entries[k]
        jacobian[k] = where(lanes, entry.factor * slopes[entry.source], jacobian[k])


@compiled
def _magnify(system: Sparse, jacobian: Rows, v: Rows, product: Rows, n: int) -> None:
    """Multiply by the sizes of the entries."""
    for i in strips(n):
        product[i] = 0.0
    for i in range(n, len(v)):
        v[i] = 0.0
    for k in range(len(jacobian)):
        entry = system.entries[k]
        target = v if k < system.hub_entries else product
        target[entry.row] = multiply_add(abs(jacobian[k]), v[entry.column], target[entry.row])


@compiled
def fastest_mode(run: Run, system: Sparse, jacobian: Rows) -> Lanes:
    """Roughly the largest eigenvalue, by the power method. Weights take the units out of it."""
    n, size = len(run.x), len(system.pivots)
    weights, odd = block(system.vectors, 0, size), block(system.vectors, 1, size)
    even = block(system.vectors, 2, size)
    for i in strips(n):
        weights[i] = tolerance(run, run.x[i], run.f[i] * run.dt)
    _magnify(system, jacobian, weights, odd, n)
    first = third = spread(0.0, run.t)
    for i in strips(n):
        first = maximum(first, odd[i] / weights[i])
    _magnify(system, jacobian, odd, even, n)
    _magnify(system, jacobian, even, odd, n)
    for i in strips(n):
        third = maximum(third, odd[i] / weights[i])
    return where(first > 0.0, sqrt(third / first), 0.0)


@compiled
def _assemble(system: Sparse, jacobian: Rows, gamma: Lanes) -> None:
    factors = system.factors
    for k in strips(len(factors)):
        factors[k] = 0.0
    for k in range(system.hub_entries):
        factors[system.entries[k].place] = -jacobian[k]
    for k in range(system.hub_entries, len(jacobian)):
        factors[system.entries[k].place] = -gamma * jacobian[k]


@compiled
def factorise(system: Sparse, jacobian: Rows, gamma: Lanes) -> Mask:
    """Says in which lanes all pivots are sound."""
    _assemble(system, jacobian, gamma)
    size, unknowns, across, down = len(system.pivots), system.unknowns, system.across, system.down
    upper = section(system.factors, size, len(unknowns))
    lower = section(system.factors, size + len(unknowns), len(unknowns))
    smallest = spread(1.0, gamma)
    for k in range(size):
        pivot, diagonal = system.pivots[k], system.factors[k] + 1.0
        for number in range(pivot.first_update, pivot.end_update):
            update = system.updates[number]
            left, above = lower[update.first], upper[update.first]
            diagonal = multiply_add(-left, above, diagonal)
            for p in range(update.first + 1, update.end):
                i = unknowns[p]
                across[i] = multiply_add(left, upper[p], across[i])
                down[i] = multiply_add(above, lower[p], down[i])
        smallest = where(abs(diagonal) < smallest, abs(diagonal), smallest)
        inverse = system.factors[k] = 1.0 / diagonal
        for p in range(pivot.first, pivot.end):
            i = unknowns[p]
            upper[p], lower[p] = upper[p] - across[i], (lower[p] - down[i]) * inverse
            across[i] = down[i] = 0.0
    return smallest > SMALLEST_PIVOT


@compiled
def solve(system: Sparse, x: Rows, n: int) -> None:
    """Replace a right-hand side for `n` states by the solution. `x` has room for the hubs too."""
    size, unknowns = len(system.pivots), system.unknowns
    upper = section(system.factors, size, len(unknowns))
    lower = section(system.factors, size + len(unknowns), len(unknowns))
    for i in range(n, size):
        x[i] = 0.0
    for k in range(size):
        pivot = system.pivots[k]
        known = -x[pivot.unknown]
        for p in range(pivot.first, pivot.end):
            x[unknowns[p]] = multiply_add(lower[p], known, x[unknowns[p]])
    for k in range(size - 1, -1, -1):
        pivot = system.pivots[k]
        total = x[pivot.unknown]
        for p in range(pivot.end - 1, pivot.first - 1, -1):
            total = multiply_add(-upper[p], x[unknowns[p]], total)
        x[pivot.unknown] = total * system.factors[k]
