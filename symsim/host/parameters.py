"""From users' names and values to rows of the parameter array."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from symsim.checks import has_masked, in_seconds
from symsim.codes import POLICIES
from symsim.compiler.graph import Graph, Shape
from symsim.errors import refusal, unknown
from symsim.model.expressions import element_names
from symsim.model.handles import Handle, path_of
from symsim.patterns import matching, may_be_pattern, spread


class Setting(NamedTuple):
    rows: list[int] | None  # None while it is compiled in.
    shape: Shape
    dtype: type


class Parameters:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._rows = {parameter: row for row, parameter in enumerate(graph.parameters)}
        self._own = {parameter.name for parameter in graph.parameters}
        self.find, self.names_of = functools.cache(self._find), functools.cache(self._names_of)
        self.defaults = np.array(list(graph.parameters.values()), float)

    def named(self, given: Any, what: str) -> dict[str, Any]:
        """A user's dictionary, with names for its keys."""
        keyed = self.keyed(given, what)
        return spread(keyed, self.names_of) if any(map(may_be_pattern, keyed)) else keyed

    def _names_of(self, key: Any) -> list[Any]:
        return matching(key, "parameter", self._graph.settings) if may_be_pattern(key) else [key]

    def keyed(self, given: Any, what: str) -> dict[str, Any]:
        """The same with its patterns as they are."""
        if given is None:
            return {}
        if type(given) is not dict and not isinstance(given, Mapping):
            raise refusal(f"{what} is {given!r:.60}", "Give a dictionary by name.")
        owner = self._graph.owner
        return {path_of(k, owner) if isinstance(k, Handle) else k: v for k, v in given.items()}

    def _find(self, name: str) -> Setting:
        settings = self._graph.settings
        path = name.partition("[")[0] if isinstance(name, str) else name
        if path in settings:
            values, shape, dtype = settings[path]
            names = element_names(path, shape)
            if name == path or name in names:
                chosen = range(len(names)) if name == path else [names.index(name)]
                is_open = all(names[i] in self._own for i in chosen)
                rows = [self._rows[values[i]] for i in chosen] if is_open else None  # type: ignore[index]
                return Setting(rows, shape if name == path else (), dtype)
        raise unknown("parameter", name, (each for each in settings if ". " not in each))

    def compiled_in(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(name for name in names if self.find(name).rows is None)

    def checked(self, name: str, given: Any, many: bool) -> tuple[list[int], np.ndarray]:
        """The rows, and their values: with `many`, a row of values for each run."""
        rows, shape, dtype = self.find(name)
        assert rows is not None, "the simulator has made it a parameter"
        if dtype is str:
            names = np.asarray(given, object)
            if wrong := [each for each in names.flat if each not in POLICIES]:
                raise unknown("policy", wrong[0], POLICIES)
            given, dtype = (
                np.reshape([POLICIES.index(each) for each in names.flat], names.shape),
                float,
            )
        if has_masked(given):
            raise refusal(f"Parameter {name!r} has a masked value", "Fill it in, or leave it out.")
        given = in_seconds(given, f"Parameter {name!r}", refusal)
        try:
            values = np.asarray(given)
            values = (
                values.astype(float, copy=False) if values.dtype.kind in "biufO" else np.empty(0)
            )
        except OverflowError:
            what = f"Parameter {name!r} is too large for a float"
            raise refusal(what, "Give a smaller number, or np.inf.") from None
        except (TypeError, ValueError):
            values = np.empty(0)
        if not values.size or values.ndim < many or values.shape[many:] not in ((), shape):
            expected = f"an array of shape {shape}" if shape else "a number"
            mend = f"Give a list with {expected} for each run." if many else f"Give {expected}."
            raise refusal(f"Parameter {name!r} is given as {given!r:.60}", mend)
        if np.isnan(values).any():
            raise refusal(f"Parameter {name!r} is given as NaN", "Give a real number.")
        allowed = (
            {int: np.floor(values), bool: values != 0}.get(dtype) if dtype is not float else values
        )
        if dtype is not float and np.any(values != allowed):
            raise refusal(
                f"Parameter {name!r} is given as {given!r:.60}", f"Its dtype is {dtype.__name__}."
            )
        columns = values.reshape(len(values) if many else 1, -1)
        return rows, np.broadcast_to(columns, (len(columns), len(rows)))

    def values(self, params: Mapping[str, Any], others: np.ndarray | None = None) -> np.ndarray:
        values = (self.defaults if others is None else others).copy()
        for name, given in params.items():
            rows, shape, dtype = self.find(name)
            if (
                rows
                and not shape
                and dtype is float
                and isinstance(given, float)
                and given == given
            ):
                values[rows[0]] = given
            else:
                rows, new = self.checked(name, given, many=False)
                values[rows] = new[0]
        return values
