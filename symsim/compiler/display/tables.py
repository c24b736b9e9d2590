"""Finds the points of a table again in the arithmetic that interpolates it."""

import numpy as np
import sympy as sp

from symsim.compiler.display import forms
from symsim.model import expressions as ex


def as_lookup(expr: sp.Basic) -> forms.Lookup | None:
    """None unless the expression is one that `symsim.blocks.tables` makes."""
    if isinstance(expr, ex.Join):
        return _curves(expr.args)
    return _surface(expr) if expr.is_Add and len(expr.args) == 3 else None


def note_on(table: forms.Lookup) -> forms.Words:
    if len(table.args) == 5:
        return forms.words("with rows at {}, columns at {} and the values {}", *table.args[:3])
    template = "in steps from {}" if isinstance(table, forms.Steps) else "through {}"
    return forms.words(template, forms.Points(*table.args[:2]))


def _entries(expr: sp.Basic) -> list[ex.Entry]:
    return [arg for arg in expr.args if isinstance(arg, ex.Entry)]


def _curves(columns: tuple[sp.Expr, ...]) -> forms.Lookup | None:
    holds = all(isinstance(column, ex.Entry) for column in columns)
    if not holds and not all(c.is_Add and len(c.args) == 2 and _entries(c) for c in columns):
        return None
    starts = columns if holds else [_entries(column)[0] for column in columns]
    cell = starts[0].args[1]
    if not isinstance(cell, ex.Cell) or any(start.args[1] != cell for start in starts):
        return None
    points = cell.args[0].values[1:-1]
    values = np.array([start.args[0].values for start in starts]).T
    leaving, arriving = values[1:], np.concatenate([values[:1], values[2:]])
    if not holds:
        lines = [next(arg for arg in column.args if arg.is_Mul) for column in columns]
        slopes = np.array([_entries(line)[0].args[0].values[1:-1] for line in lines]).T
        arriving[1:] = leaving[:-1] + slopes * np.diff(points)[:, None]
    # A jump is a point that is there twice.
    jumps = (abs(arriving - leaving) > 1e-14 * (abs(leaving) + abs(values[:-1]))).any(axis=1)
    kept = np.column_stack([jumps, np.ones_like(jumps)])
    rows = np.stack([arriving, leaving], axis=1)[kept]
    return (forms.Steps if holds else forms.Lookup)(
        ex.Numbers(np.repeat(points, 1 + jumps)),
        ex.Numbers(rows if len(columns) > 1 else rows[:, 0]),
        cell.args[1],
    )


def _surface(expr: sp.Expr) -> forms.Lookup | None:
    starts = _entries(expr)
    if len(starts) != 1 or not starts[0].args[1].is_Add:
        return None
    table, index = starts[0].args
    column, row = (term.as_coeff_Mul()[1] for term in sorted(index.args, key=lambda t: t.is_Mul))
    rows, columns = (cell.args[0].values[1:-1] for cell in (row, column))
    values = table.values.reshape(len(rows) + 1, -1)[1:, 1:]
    return forms.Lookup(*map(ex.Numbers, (rows, columns, values)), row.args[1], column.args[1])
