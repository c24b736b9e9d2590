"""The runs of a sweep. Their parameter values are made a chunk at a time, never all at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symsim.study.options import refusal, whole
from symsim.study.parameters import Parameters


def table_columns(cases: Any) -> Any:
    """A DataFrame, a structured array, a list of dictionaries or a dictionary, as the last."""
    if hasattr(cases, "columns"):
        return {name: np.asarray(cases[name]) for name in cases.columns}
    if isinstance(cases, np.ndarray) and cases.dtype.names:
        return {name: cases[name] for name in cases.dtype.names}
    if isinstance(cases, list | tuple) and cases and all(isinstance(row, Mapping) for row in cases):
        for number, row in enumerate(cases):
            if row.keys() != cases[0].keys():
                what = f"Case {number} names other parameters than case 0"
                raise refusal(what, "Give every case the same ones.")
        return {name: [row[name] for row in cases] for name in cases[0]}
    return cases


@dataclass
class Axis:
    name: str
    rows: list[int]
    values: np.ndarray  # A row for each position along the axis.


class Design:
    def __init__(
        self,
        parameters: Parameters,
        grid: Mapping[str, Any] | None,
        cases: Mapping[str, Any] | None,
        replicas: Any,
        taken: set[str],
    ) -> None:
        if grid is not None and cases is not None:
            raise refusal("Both grid= and cases= are given", "Give one of them.")
        if not (grid or cases) and (replicas is None or grid is not None or cases is not None):
            raise refusal("The sweep has no runs", "Give grid=, cases= or replicas= with values.")
        self.axes: list[Axis] = []
        self.coords: dict[str, Any] = {}
        for name, given in (grid or {}).items():
            self.axes.append(Axis(name, *parameters.checked(name, given, many=True)))
            self.coords[name] = np.array(given if np.ndim(given) == 1 else range(len(given)))
        if cases:
            self._add_table(parameters, cases, taken)
        self.rows = np.array([row for axis in self.axes for row in axis.rows], np.int64)
        if len(set(self.rows)) < len(self.rows):
            raise refusal("A parameter is swept twice", "Give an array or its elements, not both.")
        self.replicas = 1 if replicas is None else whole("replicas", replicas, 1)
        self.dims = [axis.name for axis in self.axes] + ["replica"] * (replicas is not None)
        self.shape = (
            *(len(axis.values) for axis in self.axes),
            *[self.replicas] * (replicas is not None),
        )
        self.count = math.prod(self.shape)

    def _add_table(self, parameters: Parameters, cases: Mapping[str, Any], taken: set[str]) -> None:
        columns = {
            name: parameters.checked(name, given, many=True) for name, given in cases.items()
        }
        lengths = {name: len(values) for name, (_, values) in columns.items()}
        if len(set(lengths.values())) > 1:
            raise refusal(f"The columns of cases= have the lengths {lengths}", "Make them equal.")
        dim = "case"
        while dim in taken or dim in cases:
            dim += "_"
        rows = [row for rows, _ in columns.values() for row in rows]
        self.axes.append(Axis(dim, rows, np.hstack([values for _, values in columns.values()])))
        for name, given in cases.items():
            extra = [f"{name}_axis_{i}" for i in range(1, np.ndim(given))]
            self.coords[name] = ((dim, *extra), np.array(given))

    def chunk(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The values of the swept parameters, and the replica, of some of the runs."""
        if len(self.axes) == 1 and self.replicas == 1:
            return np.ascontiguousarray(self.axes[0].values[start:stop]), np.zeros(stop - start)
        positions = np.unravel_index(
            np.arange(start, stop), (*self.shape[: len(self.axes)], self.replicas)
        )
        columns = [
            axis.values[position] for axis, position in zip(self.axes, positions, strict=False)
        ]
        return np.hstack([np.empty((stop - start, 0)), *columns]), positions[-1].astype(float)
