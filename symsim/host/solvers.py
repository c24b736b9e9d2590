"""Tableaux in the form that the compiled steppers read."""

import functools
from typing import Any

import numpy as np

from codegen.native.memory import Rows
from symsim.runtime import state
from symsim.runtime.solvers.tableaux import EXPLICIT, RODAS5P, Table, Tableau

MOST_STAGES = max(len(tableau.nodes) for tableau in EXPLICIT.values())
LARGEST_DEGREE = 3 + max(len(tableau.corrections) for tableau in EXPLICIT.values())


def explicit(tableau: Tableau, slopes: Rows, width: int) -> state.Method:
    return state.Method(width, slopes=slopes, **_sparse(tableau))


@functools.cache
def _sparse(tableau: Tableau) -> dict[str, Any]:
    dense = tableau.dense_weights()
    dense[:, 0] = 0  # The stepper works with differences from the first stage.
    rows = [*tableau.stages, *tableau.dense_stages, *tableau.errors, *dense]
    entries = [[(stage, value) for stage, value in enumerate(row) if value] for row in rows]
    return {
        "stages": len(tableau.stages) + 1,
        "dense_stages": len(tableau.nodes),
        "estimators": len(tableau.errors),
        "degree": len(dense),
        "stability_limit": tableau.stability_limit,
        "nodes": np.array(tableau.nodes, float),
        "row_starts": np.cumsum([0, *map(len, entries)], dtype=np.int64),
        "weights": np.array([entry for row in entries for entry in row], state.Weight.dtype()),
    }


def stiff(order: np.ndarray, below: int, above: int, width: int) -> state.Stiff:
    n, stages = len(order), len(RODAS5P.nodes)

    def padded(table: Table) -> np.ndarray:
        return np.array([[*row, *[0] * (stages - len(row))] for row in table], float).ravel()

    return state.Stiff(
        width,
        gamma=RODAS5P.gamma,
        nodes=padded([RODAS5P.nodes]),
        time_weights=padded([RODAS5P.time_weights]),
        state_weights=padded(RODAS5P.state_weights),
        increment_weights=padded(RODAS5P.increment_weights),
        dense_weights=padded(RODAS5P.dense_weights),
        below=below,
        above=above,
        order=order,
        matrix=Rows.zeros(n * (2 * below + above + 1), width),
        swaps=Rows.zeros(n * below, width),
        increments=Rows.zeros(n * stages, width),
        **{name: Rows.zeros(n, width) for name in ("drift", "direction", "response", "ordered")},
    )
