"""What can be saved in a loop over like statements."""

import itertools
from collections.abc import Callable, Collection, Sequence

import sympy as sp

from codegen.native.memory import LONGEST_STRIDE
from codegen.symbolic import functions as fn
from codegen.symbolic.schedule import Place, Statement
from codegen.symbolic.terms import Form, Term, Variable, memoised

FEWEST_IN_STRIPS = 12  # Turns.
STRIP = 8  # Rows. The source is the same for every machine, so this is a usual one's.
FUNCTION = 25  # Operations in a sine, an exponential or the like.
GATHER = 6  # What it costs to gather a row, in operations.


def _is_costly(node: sp.Expr) -> bool:
    return node.func in fn.SMOOTH or (node.is_Pow and not node.exp.is_Integer)


@memoised
def count_operations(form: Form) -> int:
    nodes = (node for node in set(sp.preorder_traversal(form.expr)) if node.args)
    return sum(FUNCTION if _is_costly(node) else max(len(node.args) - 1, 1) for node in nodes)


def costly_constants(expr: sp.Expr, changing: Collection[sp.Expr]) -> list[sp.Expr]:
    """The calls that are the same in every turn. Taking them out changes the order of no sum."""
    found, nodes = [], sp.preorder_traversal(expr)
    for node in nodes:
        is_divisor = node.is_Pow and node.exp.is_Number and node.exp.is_negative
        is_call = (_is_costly(node) and not is_divisor) or isinstance(node, fn.Cell | fn.Uniform)
        if is_call and node.free_symbols and node.free_symbols.isdisjoint(changing):
            found.append(node)
            nodes.skip()
    return list(dict.fromkeys(found))


def suits_strips(turns: Sequence[Statement], place: Callable[[Variable | Place], Place]) -> bool:
    """Whether the turns are independent, and their rows lie so that doing several at once pays."""
    value = turns[0].value
    form = value.form if isinstance(value, Term) else None
    if len(turns) < FEWEST_IN_STRIPS or (form and form.expr.has(fn.Routine, fn.Solution, fn.Cell)):
        return False
    columns = zip(*([turn.target, *turn.args] for turn in turns), strict=True)
    targets, *operands = (
        [*map(place, column)] for column in columns if isinstance(column[0], Variable | Place)
    )
    writers = {target: turn for turn, target in enumerate(targets)}
    if any(writers.get(at, turn) != turn for column in operands for turn, at in enumerate(column)):
        return False
    gathered = sum(_scattered([at.row or 0 for at in column]) for column in (targets, *operands))
    return GATHER * gathered < (count_operations(form) if form else 0) + 1 + len(operands)


def _scattered(rows: list[int]) -> float:
    """The share of the strips whose rows have to be gathered."""
    strides = [b - a for a, b in itertools.pairwise(rows)]
    if len(set(strides)) == 1:
        return float(not 0 <= strides[0] <= LONGEST_STRIDE)
    starts = range(0, len(rows), STRIP)
    return sum(bool(set(strides[at : at + STRIP - 1]) - {1}) for at in starts) / len(starts)
