"""Equilibria: where no state moves, and no tick changes anything."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from codegen.symbolic import functions as fn
from codegen.symbolic.terms import Term, Value, Variable, resolved
from symsim.analysis.display import Table, Tabulated
from symsim.analysis.errors import no_answer
from symsim.analysis.points import Point
from symsim.analysis.subject import Subject, elements
from symsim.analysis.system import System
from symsim.checks import has_masked
from symsim.errors import ByName, listing, refusal, warn
from symsim.model.expressions import is_real

MOST_TRIES, MOST_EVALUATIONS, MOST_NEWTON_STEPS = 6, 100, 60
SAMPLES = 5  # Points at which a total must be conserved.


class Equilibrium(Tabulated):
    """What `equilibrium` returns. ``e["name"]`` or ``e[handle]`` is the value of any signal.

    Attributes
    ----------
    states, params : dict
        By name. `params` has those that were given or found.
    t : float
        When the sources were read.
    """

    def __init__(
        self, system: System, point: Point, states: Sequence[Variable], params: dict[str, Any]
    ) -> None:
        self._system, self._point = system, point
        self.params: dict[str, Any] = ByName("parameter", params)
        self.states: dict[str, float] = ByName(
            "state", ((v.name, float(point.leaves[v]) + 0.0) for v in states)
        )
        self.t = float(point.leaves[system.graph.time])

    def __getitem__(self, key: Any) -> Any:
        name = self._system.subject.name(key)
        values = self._point.values(list(self._system.signal(name).values()))
        shape = () if "[" in name else self._system.graph.signals[name].shape
        return values.reshape(shape) if shape else float(values[0])

    def _table(self) -> Table:
        rows = [[k, v] for k, v in (self.states | self.params).items() if is_real(v)]
        return Table(f"Equilibrium of {self._system.graph.name!r}", ["name", "value"], rows)


def numbers(name: str, given: Any, count: int) -> np.ndarray:
    """A user's value for each element of a signal."""
    try:
        values = np.broadcast_to(np.asarray(given).astype(float, casting="same_kind").flat, count)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all() or has_masked(given):
        expected = f"{count} finite numbers" if count > 1 else "a finite number"
        raise refusal(f"{name!r} is given as {given!r:.60}", f"Give {expected}.")
    return values


def time_of_sources(t: Any) -> np.float64:
    if not is_real(t) or not 0 <= t <= math.inf:
        raise refusal(f"t is {t!r:.60}", "Give the time at which the sources are read.")
    return np.float64(t)


class _Balance:
    """The equations of an equilibrium, as a function of its unknowns."""

    def __init__(
        self,
        system: System,
        leaves: dict[Variable, Any],
        unknowns: list[Variable],
        wanted: Mapping[str, tuple[Value, float]],
    ) -> None:
        self._system, self._leaves, self.unknowns = system, leaves, unknowns
        self._rows: list[Value] = [system.graph.derivatives[v] for v in system.continuous]
        self._rows += [value for value, _ in wanted.values()]
        self._goals = np.array([0.0] * len(system.continuous) + [g for _, g in wanted.values()])
        self.names = [f"the rate of {v.name!r}" for v in system.continuous]
        self.names += [f"the error in {name!r}" for name in wanted]
        self.names += [f"the change of {v.name!r} at a tick" for v in system.clocked]
        self._columns = [unknowns.index(v) for v in system.clocked]
        self._totals, self._origin = np.zeros((0, len(unknowns))), np.zeros(len(unknowns))
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    def point(self, z: np.ndarray) -> Point:
        leaves = self._leaves | dict(zip(self.unknowns, z, strict=True))
        return Point(self._system.graph.definitions, leaves, self.unknowns)

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their Jacobian."""
        if not self._last or self._last[0] != z.tobytes():
            flow = self.point(z)
            changes, slopes = self._tick(z, self._system.graph.clocks)
            drifts = self._totals @ (z - self._origin)
            residuals = np.concatenate([flow.values(self._rows) - self._goals, changes, drifts])
            jacobian = np.vstack([flow.jacobian(self._rows), slopes, self._totals])
            self._last = z.tobytes(), residuals, np.where(np.isfinite(jacobian), jacobian, 0.0)
        return self._last[1:]

    def _tick(self, z: np.ndarray, clocks: Iterable[Variable]) -> tuple[np.ndarray, np.ndarray]:
        """The changes of the clocked states, and their Jacobian."""
        system = self._system
        tick = system.at_tick(Point, self.point(z).leaves, clocks, self.unknowns)
        following = system.following(system.clocked)
        slopes = tick.jacobian(following)
        slopes[range(len(following)), self._columns] -= 1
        return tick.values(following) - z[self._columns], slopes

    def motions(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """How the unknowns change, with its Jacobian: in the flow, and at each kind of tick."""
        flow, count = self.point(z), len(self._system.continuous)
        together: dict[tuple[float, ...], list[Variable]] = {}
        for tick, clock in self._system.graph.clocks.items():
            together.setdefault(tuple(flow.values(clock)), []).append(tick)
        rates = self._rows[:count]
        found = [(list(range(count)), flow.values(rates), flow.jacobian(rates))]
        found += [(self._columns, *self._tick(z, ticks)) for ticks in together.values()]
        moving = len({*range(count), *self._columns})
        for rows, own_changes, own_slopes in found:
            changes, slopes = np.zeros(moving), np.zeros((moving, len(z)))
            changes[rows], slopes[rows] = own_changes, own_slopes
            if np.isfinite(changes).all() and np.isfinite(slopes).all():
                yield z, changes, slopes

    def keeping(self, totals: np.ndarray, origin: np.ndarray) -> "_Balance":
        """With the further equations that these sums of the unknowns are as at `origin`."""
        new = copy.copy(self)
        new._totals, new._origin, new._last = totals, origin, None
        return new

    def misses(self, z: np.ndarray) -> np.ndarray:
        """Each residual over what a change in the ninth digit of the unknowns would do to it."""
        residuals, jacobian = self(z)
        allowed = 1e-9 * np.abs(jacobian) @ (np.abs(z) + 1e-6) + 1e-300
        return np.nan_to_num(np.abs(residuals) / allowed, nan=np.inf, posinf=np.inf)

    def polish(self, z: np.ndarray) -> np.ndarray | None:
        """Newton's steps, which leave alone what the equations do not settle."""
        for _ in range(MOST_NEWTON_STEPS):
            residuals, jacobian = self(z)
            if not np.isfinite(residuals).all():
                return None
            scale = np.abs(jacobian).max(axis=1, initial=1e-300)
            step = np.linalg.lstsq(
                jacobian / scale[:, None], np.clip(residuals / scale, -1e300, 1e300)
            )[0]
            if np.all(np.abs(step) <= 1e-12 * np.abs(z) + 1e-14 * np.abs(z).max(initial=1e-2)):
                nearer = z - step
                return next((each for each in (nearer, z) if self.misses(each).max() <= 1), None)
            z = z - step
        is_found = self.misses(z).max() <= 1 and np.all(np.abs(step) <= 1e-6 * (np.abs(z) + 1e-3))
        return z if is_found else None

    def within_limits(self, z: np.ndarray) -> np.ndarray:
        """A state that an event holds at a limit has no rate beyond it either."""
        graph, flow = self._system.graph, self.point(z)
        passed = [
            fired
            for fired, edge in graph.edges.items()
            if edge.kind == "rises"
            and isinstance(term := graph.definitions[edge.guard], Term)
            and isinstance(term.form.expr, fn.Less)
            and flow.values([edge.guard])[0]
        ]
        z = z.copy()
        for j, state in enumerate(self._system.continuous):
            for fired, value in graph.updates.get(state, ()):
                if resolved(fired, graph.definitions) in passed and fired.source.kind != "event":
                    z[j] = flow.values([value])[0]
        return z


def _starts(guess: np.ndarray) -> Iterator[np.ndarray]:
    """The guess may lie where a slope is zero or infinite, so others near it follow."""
    yield guess
    size, random = np.abs(guess) + 1, np.random.default_rng(0)
    yield guess + 0.1 * size
    for spread in itertools.count():
        yield guess + 3.0**spread * size * random.uniform(-1, 1, len(guess))


@np.errstate(all="ignore")
def _search(balance: _Balance, guess: np.ndarray) -> tuple[np.ndarray, bool]:
    from scipy.optimize import least_squares

    best, least = guess, np.inf
    for start in itertools.islice(_starts(guess), MOST_TRIES if len(guess) < 200 else 2):
        residuals, jacobian = balance(start)
        if not np.isfinite(residuals).all():
            continue
        z = start
        # One step settles linear equations. The others get a trust region first.
        if balance.misses(start - np.linalg.lstsq(jacobian, residuals)[0]).max() > 1:
            z = least_squares(
                lambda z: balance(z)[0], z, lambda z: balance(z)[1], max_nfev=MOST_EVALUATIONS
            ).x
        found = balance.polish(z)
        if found is not None:
            found = balance.polish(balance.within_limits(found))
        if found is not None and np.array_equal(found, balance.within_limits(found)):
            tidy = np.where(np.abs(found) < 1e-15 * np.abs(found).max(), 0.0, found)
            return (tidy if balance.misses(tidy).max() <= 1 else found), True
        if (miss := np.abs(balance(z)[0]).max()) < least:
            best, least = z, miss
    return best, False


@np.errstate(all="ignore")
def _with_totals(balance: _Balance, start: np.ndarray, found: np.ndarray, pins: bool) -> np.ndarray:
    """Of a family of equilibria, the one that has the conserved totals of the start.

    With `pins`, the user has set some values, and they come before the totals.
    """
    from symsim.analysis.totals import conserved, rank

    jacobian = balance(found)[1]
    if np.array_equal(start, found) or rank(jacobian) == len(found):
        return found
    # Points on the way, where the roots and limits of the model are likely to allow them.
    shares = np.random.default_rng(0).uniform(0.05, 0.95, (SAMPLES, len(start)))
    spans = np.where(found == start, 1e-3 * np.where(start, -start, 1), found - start)
    points = [balance.within_limits(start + share * spans) for share in shares]
    motions = [motion for z in (start, *points) for motion in balance.motions(z)]
    if not motions or not len(motions[0][1]):
        return found
    totals = np.zeros((0, len(start)))
    for weights in conserved(motions):
        more = np.vstack([totals, np.pad(weights, (0, len(start) - len(weights)))])
        if not pins or rank(np.vstack([jacobian, more])) > rank(np.vstack([jacobian, totals])):
            totals = more
    is_changed = np.abs(totals @ (found - start)) > 1e-12 * np.abs(totals) @ np.abs(start)
    if not is_changed.any():
        return found
    kept, is_found = _search(balance.keeping(totals, start), start)
    if not is_found:
        names = [balance.unknowns[j].name for j in np.flatnonzero(totals[is_changed].any(axis=0))]
        what = f"The model conserves a total of {listing(names)}, and the equilibrium has another"
        warn(what, "None was found with that of the start, so a run may never come to rest.")
    return kept if is_found else found


def equilibrium(
    model: Any,
    guess: Mapping[Any, Any] | None = None,
    *,
    where: Mapping[Any, Any] | None = None,
    free: Any = (),
    params: Mapping[Any, Any] | None = None,
    t: float = 0.0,
) -> Equilibrium:
    """Find values at which all states rest, sampled ones included.

    A weighted sum of states that the equations conserve keeps the value that it has at the start.

    Parameters
    ----------
    guess
        Where to start the search, for states by name. By default at their initial values.
    where, free
        Values that signals must have, and the parameters that may change to give them.
    t
        The time at which sources are read. Noise is taken at its centre.

    Raises
    ------
    AnalysisError
        If the search does not converge.

    Examples
    --------
    >>> m = ss.Model("tank")
    >>> level = m.add("level", blocks.Integrator(x0=1))
    >>> m.connect(m.param("inflow", 3) - sp.sqrt(level), level)
    >>> round(ss.analysis.equilibrium(m)["level"], 9)
    9.0
    >>> round(ss.analysis.equilibrium(m, where={level: 4}, free="inflow").params["inflow"], 9)
    2.0
    """
    subject = Subject.of(model)
    given, freed = subject.by_name(params, "params="), subject.names(free)
    system = System(subject, {*given, *freed})
    graph, states = system.graph, [*system.continuous, *system.clocked]
    leaves = system.leaves(Point, system.parameters(given) | {graph.time: time_of_sources(t)})
    for name, value in subject.by_name(guess, "guess=").items():
        chosen = system.state(name)
        leaves |= zip(chosen, numbers(name, value, len(chosen)), strict=True)
    wanted: dict[str, tuple[Value, float]] = {}
    for name, value in subject.by_name(where, "where=").items():
        parts = system.signal(name)
        goals = zip(parts.values(), numbers(name, value, len(parts)), strict=True)
        wanted |= zip(parts, goals, strict=True)
    written = system.written_by_tasks(value for value, _ in wanted.values())
    system.refuse_tasks(states, written, "Give the value at rest, as in where={{{}: 0}}.")
    states = list(dict.fromkeys([*states, *written]))
    varied = {
        k: v for name in freed for k, v in elements(graph.settings, name, "parameter").items()
    }

    balance = _Balance(system, leaves, [*states, *varied.values()], wanted)
    z, is_found = np.array([leaves[v] for v in balance.unknowns], float), True
    if balance.names and not z.size:
        is_found = not balance(z)[0].any()
    elif balance.names:
        start, (z, is_found) = z, _search(balance, z)
        z = _with_totals(balance, start, z, bool(wanted)) if is_found else z
    given |= zip(varied, z[len(states) :].tolist(), strict=True)
    result = Equilibrium(system, balance.point(z), states, given)
    if not is_found:
        residuals = balance(z)[0]
        worst = int(np.argmax(np.nan_to_num(np.abs(residuals), nan=np.inf)))
        what = "The search for an equilibrium did not converge: at its best point, "
        what += f"{balance.names[worst]} is still {residuals[worst]:.3g}"
        mend = "There may be none. If there is one, give a guess near it."
        if len(wanted) > len(varied) + len(written):
            mend = "Name a parameter in free= for each value in where=."
        raise no_answer(what, mend, result)
    return result
