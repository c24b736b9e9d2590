"""Fits parameters to measurements by least squares."""

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symsim.analysis.data import Measured, read
from symsim.analysis.derivatives.gradients import Response
from symsim.analysis.display import Table, Tabulated
from symsim.analysis.errors import no_answer
from symsim.analysis.search import Search, with_starts
from symsim.analysis.subject import Subject
from symsim.checks import whole
from symsim.errors import ByName, listing, refusal, unknown
from symsim.host.options import DEFAULT_RTOL
from symsim.plot.axes import axes
from symsim.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A combination of parameters with less effect than this, beside the strongest, is lost in the
# solver's error.
WEAKEST = {"equations": 1e-7, "differences": 1e-5}
HUGE = 1e100
_OUT_OF_STEPS = 5  # As MINPACK reports it.


class Fit(Tabulated):
    """What `fit` returns.

    Attributes
    ----------
    params, errors : dict
        The value of each free parameter, and its standard error: NaN if it rests on a bound.
    covariance : numpy.ndarray
        In the order of `params`.
    residuals : dict
        For each signal, the data less the model.
    runs : int
    method : str
        Where the derivatives came from: ``"equations"`` or ``"differences"``.
    """

    def __init__(self, problem: "_Problem", u: np.ndarray, covariance: np.ndarray) -> None:
        self._response = response = problem.search.response
        self._data, self._point, self.covariance = problem.data, problem.search.point(u), covariance
        self.params: dict[str, float] = ByName(
            "parameter", zip(response.names, self._point.tolist(), strict=True)
        )
        errors = np.sqrt(np.diag(covariance)).tolist()
        self.errors: dict[str, float] = ByName(
            "parameter", zip(response.names, errors, strict=True)
        )
        self.residuals: dict[str, np.ndarray] = ByName("signal", problem.by_signal(u))
        self.runs, self.method = response.runs, problem.search.method

    @functools.cached_property
    def result(self) -> Result:
        """A run with the fitted values."""
        result: Result = self._response.run(self._point)
        return result

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the data as dots, and the fitted model as lines."""
        ax = axes(ax)
        first = len(ax.lines)
        self.result.plot(list(self._data), ax=ax)
        columns = [
            (t, c) for t, values in self._data.values() for c in values.reshape(len(t), -1).T
        ]
        for line, (times, values) in zip(list(ax.lines)[first:], columns, strict=True):
            ax.plot(times, values, ".", color=line.get_color(), alpha=0.4, zorder=1)
        ax.set_title("Fitted model (lines) and data (dots)")
        return ax

    def _table(self) -> Table:
        sizes = [f"{np.sqrt(np.nanmean(r**2)):.3g} in {k!r}" for k, r in self.residuals.items()]
        title = f"Fit after {self.runs} runs, with an RMS error of {', '.join(sizes[:4])}"
        errors = {k: "at bound" if math.isnan(e) else f"{e:.3g}" for k, e in self.errors.items()}
        rows = [[name, value, errors[name]] for name, value in self.params.items()]
        return Table(title, ["parameter", "value", "standard error"], rows)


class _Problem:
    """The weighted residuals, as one vector."""

    def __init__(self, search: Search, data: dict[str, Measured], sigma: Mapping[str, Any]) -> None:
        self.search, self.data, response = search, data, search.response
        places, rows, weights = response.split(np.arange(response.size))[0], [], []
        for name, (times, values) in data.items():
            if values.size != len(times) * math.prod(response.shapes[name]):
                what = f"The values of {name!r} have the shape {values.shape}"
                raise refusal(what, f"The signal needs {(len(times), *response.shapes[name])}.")
            rows.append(places[name][np.searchsorted(response.times, times)].ravel())
            weights.append(1 / _spread(name, sigma.get(name, 1.0), values.shape).ravel())
        measured = np.concatenate([each.values.ravel() for each in data.values()])
        self._all_rows, is_known = rows, ~np.isnan(measured)
        self.groups = np.repeat(np.arange(len(rows)), [len(each) for each in rows])[is_known]
        self._rows, self._measured = np.concatenate(rows)[is_known], measured[is_known]
        self._weights = np.concatenate(weights)[is_known]
        # SciPy's tolerances suit residuals of about 1.
        self.unit = float(np.linalg.norm(self._weights * self._measured)) or 1.0
        self._weights /= self.unit

    def residuals(self, u: np.ndarray) -> np.ndarray:
        """Where a run fails they are huge, so that the search takes a shorter step."""
        values = self.search.values(u)
        if values is None:
            return np.full(len(self._rows), HUGE)
        return np.fmax(np.fmin((values[self._rows] - self._measured) * self._weights, HUGE), -HUGE)

    def jacobian(self, u: np.ndarray) -> np.ndarray:
        slopes = self.search.jacobian(u)[self._rows] * self._weights[:, None]
        return np.where(np.isfinite(slopes), slopes, 0.0)

    @np.errstate(all="ignore")
    def solve(self, tolerance: float, steps: int) -> tuple[np.ndarray, bool]:
        """The best point, and whether the steps sufficed."""
        from scipy.optimize import least_squares, leastsq

        search, tight = self.search, {"ftol": tolerance, "xtol": 1e-8, "gtol": 1e-13}
        start, bounds = search.origin, (search.lower, search.upper)
        if np.isfinite(bounds).any():
            found = least_squares(
                self.residuals, start, self.jacobian, bounds, max_nfev=steps, **tight
            )
            return found.x, found.status != 0
        # The Python around `least_squares` costs more than a compiled run. MINPACK's does not.
        u, *_, code = leastsq(
            self.residuals,
            start,
            (),
            self.jacobian,
            True,
            maxfev=steps,
            factor=1,
            diag=start,
            **tight,
        )
        return u, code != _OUT_OF_STEPS

    def by_signal(self, u: np.ndarray) -> dict[str, np.ndarray]:
        values = self.search.values(u)
        assert values is not None, "the search only keeps points that ran"
        pairs = zip(self.data.items(), self._all_rows, strict=True)
        return {name: y - values[rows].reshape(y.shape) for (name, (_, y)), rows in pairs}


def _spread(name: str, sigma: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        spread = np.broadcast_to(np.asarray(sigma, float), shape)
    except (OverflowError, TypeError, ValueError):
        spread = np.zeros(1)
    if not np.all((spread > 0) & (spread < np.inf)):
        mend = "Give a positive number, or one for each value."
        raise refusal(f"sigma of {name!r} is {sigma!r:.60}", mend)
    return spread


def _confusion(jacobian: np.ndarray, names: list[str], method: str) -> str:
    """In words, which parameters the data leaves open. Columns are for changes of their size."""
    sizes = np.linalg.norm(jacobian, axis=0)
    if idle := [n for n, size in zip(names, sizes, strict=True) if size <= 1e-3 * WEAKEST[method]]:
        return f"The data says nothing about {listing(idle)}: a small change has no effect on it"
    _, strengths, directions = np.linalg.svd(jacobian / sizes, full_matrices=False)
    weak = directions[strengths < WEAKEST[method] * strengths.max(initial=0)]
    if not len(weak):
        return ""
    shares = np.linalg.norm(weak, axis=0)
    mixed = [name for name, share in zip(names, shares, strict=True) if share > 0.01]
    return f"The data cannot tell {listing(mixed)} apart: a change of one is made up by the others"


def _covariance(problem: _Problem, inverse: np.ndarray, misses: np.ndarray, is_known: bool) -> Any:
    """Unless it is known, each signal's noise is taken from its own residuals."""
    if is_known:
        return inverse @ inverse.T / problem.unit**2
    groups = problem.groups
    variances = np.bincount(groups, misses**2) / np.bincount(groups)
    return inverse * variances[groups] @ inverse.T * len(misses) / (len(misses) - len(inverse))


def fit(
    model: Any,
    free: Any,
    data: Any,
    *,
    times: ArrayLike | None = None,
    signals: Any = None,
    bounds: Mapping[Any, Any] | None = None,
    sigma: Any = None,
    params: Mapping[Any, Any] | None = None,
    method: str | None = None,
    max_iterations: int = 200,
    **options: Any,
) -> Fit:
    """Find the parameters with which signals best match measurements, by SciPy's least squares.

    Parameters
    ----------
    free
        The parameters to find, or a dictionary of the values that they start from.
    data
        A DataFrame or Series indexed by time in seconds; a dictionary by signal of arrays, Series
        or pairs ``(times, values)``; or an array with a column for each signal. NaN is a gap.
    times
        For arrays that have none.
    signals
        The signals of an array's columns, the columns of a table to use, or a dictionary from
        signals to those.
    bounds
        ``(lower, upper)`` by parameter.
    sigma
        The standard deviation of the measurements, or a dictionary of it by signal. Without it
        all values weigh the same, and the noise is estimated from the residuals.
    method, options
        As in `sensitivities`. By default the equations, and differences where those do not serve.

    Raises
    ------
    AnalysisError
        If the search does not converge, or the data cannot tell the parameters apart. Its
        `result` is the best fit that was found.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.Integrator(x0=1))
    >>> m.connect(m.param("a", 0.0) * y, y)
    >>> found = ss.analysis.fit(m, "a", {"y": [0.5, 0.25, 0.125]}, times=[1, 2, 3])
    >>> round(found.params["a"], 6)
    -0.693147
    """
    subject = Subject.of(model)
    measured = read(subject, data, times, signals)
    spreads = dict.fromkeys(measured if sigma is not None else (), sigma)
    if isinstance(sigma, Mapping):
        spreads = subject.by_name(sigma, "sigma=")
        for name in spreads.keys() - measured.keys():
            raise unknown("measured signal", name, measured)
        for name in measured.keys() - spreads.keys():
            raise refusal(f"sigma= has nothing for {name!r}", "Give it for every signal.")
    grid = np.unique(np.concatenate([each.times for each in measured.values()]))
    given = with_starts(subject, free, params)
    response = Response(
        subject, free, given, [*measured], [], float(grid[-1]), grid, method, options
    )
    search = Search(subject, response, bounds)
    problem = _Problem(search, measured, spreads)
    if len(problem.groups) < len(response.names) + (sigma is None):
        what = f"{len(problem.groups)} values are too few for {len(response.names)} parameters"
        raise refusal(what, "Measure more, or free fewer.")
    if np.abs(problem.residuals(search.origin)).max() == HUGE:
        what = "At the values that the fit starts from, the model has no value for some of the data"
        raise no_answer(what, "Does an event stop the run before the data ends?")
    tolerance = max(1e-3 * options.get("rtol", DEFAULT_RTOL), 1e-15)
    u, has_ended = problem.solve(tolerance, whole("max_iterations", max_iterations, 1))
    return _judged(problem, u, "" if has_ended else f"in {max_iterations} steps", sigma is not None)


def _judged(problem: _Problem, u: np.ndarray, why: str, knows_noise: bool) -> Fit:
    search, response, misses = problem.search, problem.search.response, problem.residuals(u)
    inside = ~search.at_bounds(u)
    names = [name for name, is_inside in zip(response.names, inside, strict=True) if is_inside]
    jacobian, covariance = problem.jacobian(u)[:, inside], np.full((len(u), len(u)), np.nan)
    sizes = np.maximum(np.abs(search.point(u)) / search.scale, 1)[inside]
    confusion = _confusion(jacobian * sizes, names, search.method)
    lengths = np.linalg.norm(jacobian, axis=0) + 1e-300
    inverse = np.linalg.pinv(jacobian / lengths, rcond=WEAKEST[search.method]) / lengths[:, None]
    block = _covariance(problem, inverse, misses, knows_noise) + (np.inf if confusion else 0)
    covariance[np.ix_(inside, inside)] = block
    result = Fit(problem, u, covariance * np.outer(search.scale, search.scale))
    # What one more step would remove, were the model linear in its parameters.
    left = np.linalg.norm(jacobian @ (inverse @ misses))
    if confusion:
        mend = "Fix one with params=, measure another signal, or start from other values."
        raise no_answer(confusion, mend, result)
    if why or left > 0.1 * np.linalg.norm(misses) + 1e-5:
        why = why or "where runs fail or the model jumps"
        values = ", ".join(f"{k} = {v:.6g}" for k, v in list(result.params.items())[:8])
        mend = "Start nearer the answer, give bounds, or raise max_iterations."
        raise no_answer(f"The fit did not converge {why}. It got to {values}", mend, result)
    return result
