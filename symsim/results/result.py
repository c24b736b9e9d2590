"""The result of one run."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from symsim.codes import POLICIES
from symsim.compiler.elements import element_names
from symsim.compiler.plan import Plan
from symsim.documents import versions
from symsim.errors import listing, unknown
from symsim.host.options import number, refusal
from symsim.model.diagram import Handle, path_of
from symsim.results.schedule import Radios, Schedule

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from symsim.plot.radios import Animation

V = TypeVar("V")


class ByName(dict[str, V]):
    """A dictionary that suggests the nearest name."""

    def __init__(self, kind: str, items: Any) -> None:
        super().__init__(items)
        self._kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._kind, dict(self))

    def __missing__(self, name: str) -> V:
        raise unknown(self._kind, name, self)


class Selection:
    """The signals that are recorded, and the column of each of their elements."""

    def __init__(self, plan: Plan, record: Any) -> None:
        self._plan, graph = plan, plan.graph
        self._columns: dict[str, tuple[list[int], tuple[int, ...], type]] = {}
        self.is_everything = record is None
        if record is None:
            self.names: Any = graph.signals
            self.rows = np.arange(len(plan.signal_rows), dtype=np.int64)
            return
        listed = [record] if isinstance(record, str | Handle) else record
        if not isinstance(listed, Sequence | set):
            raise refusal(f"record= is {record!r:.60}", "Give a list of signals' names.")
        self.names = dict.fromkeys(map(self.name_of, listed))
        rows = [row for name in self.names for row in self._locate(name)[0]]
        self.rows = np.unique(np.array(rows, np.int64))

    def name_of(self, key: Any) -> str:
        if isinstance(key, Handle):
            return path_of(key, self._plan.graph.owner, as_signal=True)
        if not isinstance(key, str):
            raise refusal(
                f"{key!r:.60} is not a signal's name", "Name an expression with m.output."
            )
        return key

    def _locate(self, name: str) -> tuple[list[int], tuple[int, ...], type]:
        signals, path = self._plan.graph.signals, name.partition("[")[0]
        if path in signals:
            _, shape, dtype = signals[path]
            rows, names = self._plan.rows_of(path), element_names(path, shape)
            if name == path:
                return rows, shape, dtype
            if name in names:
                return [rows[names.index(name)]], (), dtype
        if inside := [each for each in signals if each.startswith(f"{name}.")]:
            raise unknown("signal", name, inside)
        raise unknown("signal", name, signals)

    def _find_columns(self, name: str) -> tuple[list[int], tuple[int, ...], type]:
        rows, shape, dtype = self._locate(name)
        if not self.is_everything and not np.isin(rows, self.rows).all():
            raise refusal(f"{name!r} was not recorded", "Add it to record=.")
        return np.searchsorted(self.rows, rows).tolist(), shape, dtype

    def take(self, traces: np.ndarray, name: str) -> np.ndarray:
        """From an array by column and time, a signal by time and element. Earlier axes stay."""
        if name not in self._columns:
            self._columns[name] = self._find_columns(name)
        columns, shape, dtype = self._columns[name]
        if shape:
            values = np.moveaxis(traces[..., columns, :], -2, -1)
            values = values.reshape(*values.shape[:-1], *shape)
        else:
            values = traces[..., columns[0], :]
        return values.astype(dtype) if dtype is not float and np.isfinite(values).all() else values


class Result:
    """What `Simulator.run` returns. ``r["name"]`` or ``r[handle]`` is a signal, time first.

    Attributes
    ----------
    t : numpy.ndarray
        The times of the values.
    metrics : dict
        A float for each metric.
    events : dict
        The times at which each event fired.
    params : dict
        The value of every parameter.
    solver : str
        What ran, such as ``"dopri5"`` or ``"exact, then rodas5p"``.
    steps : int
        The number of accepted steps.
    seed : int
    name : str
        The model's.
    versions : dict
        Those of symsim and of what it ran on.
    """

    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        t: np.ndarray,
        traces: np.ndarray,
        metrics: Sequence[float],
        events: Sequence[np.ndarray],
        params: np.ndarray,
        solver: str,
        steps: int,
        seed: int,
        schedule: Schedule | None,
    ) -> None:
        self._kept_schedule = schedule
        self._plan, self._selection, self._traces = plan, selection, traces
        self._metrics, self._events, self._params = metrics, events, params
        self.t, self.solver, self.steps, self.seed = t, solver, steps, seed
        self.name = plan.graph.name

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        return versions()

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write all that it holds to a file, which is also numpy's ``.npz``."""
        from symsim.results.file import save_result

        save_result(self, path)

    @staticmethod
    def load(path: "str | os.PathLike[str]") -> "Result":
        """What `save` wrote. It needs no model, and has its signals by name."""
        from symsim.results.file import SavedResult

        return SavedResult(path)

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        return ByName("metric", zip(self._plan.graph.metrics, self._metrics, strict=True))

    @functools.cached_property
    def events(self) -> dict[str, np.ndarray]:
        return ByName("event", zip(self._plan.graph.events, self._events, strict=True))

    @functools.cached_property
    def params(self) -> dict[str, float]:
        graph = self._plan.graph
        values: dict[str, Any] = {
            p.name: v for p, v in zip(graph.parameters, self._params.tolist(), strict=True)
        }
        names = [
            name for name in values if name in graph.settings and graph.settings[name].dtype is str
        ]
        return ByName("parameter", values | {name: POLICIES[int(values[name])] for name in names})

    @property
    def _schedule(self) -> Schedule:
        if self._kept_schedule is None:
            raise refusal("This model has no kernel or network", "Add an ss.Kernel.")
        return self._kept_schedule

    @property
    def jobs(self) -> "pd.DataFrame":
        """A row for each job: kernel, task, release, start, finish, deadline, missed and killed.

        All times are the model's, not a kernel's local ones. NaN means that it did not happen.
        """
        return self._schedule.jobs

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each task, with the figures that metrics can use too."""
        return self._schedule.summary

    @property
    def logs(self) -> dict[str, "pd.Series"]:
        """What tasks wrote with ``rt.log``, by ``"kernel.log"`` and time."""
        return ByName("log", self._schedule.logs)

    @property
    def messages(self) -> "pd.DataFrame":
        """A row for each message, and for each receiver of a broadcast that was carried.

        The columns are network, src, dst, bits, sent, arrived, status (delivered, lost, dropped
        or queued), reason, message (the number of the send), priority, started and tries.
        With radios there is also strength, at the receiver, in dBm.
        """
        return self._schedule.messages.table

    @property
    def traffic(self) -> "pd.DataFrame":
        """A row for each network, with its counts, loss, load and latency."""
        return self._schedule.messages.summary

    def plot_schedule(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw when each task was running, ready and blocked, and each node sending or waiting."""
        from symsim.plot.schedule import plot_schedule

        return plot_schedule(self._schedule, ax)

    def plot_radios(
        self,
        t: float,
        network: Any = None,
        *,
        route: tuple[int, int] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a wireless network's nodes at a time, their reach, and AODV's route between two."""
        from symsim.plot.radios import Scene

        scene = Scene(self, self._radios(network), route, ax)
        scene.show(number("t", t, may_equal=True))
        return scene.ax

    def animate(
        self, network: Any = None, *, route: tuple[int, int] | None = None, frames: int = 80
    ) -> "Animation":
        """`plot_radios` over the whole run. It plays in a notebook, and its `save` writes a GIF."""
        from symsim.plot.radios import Animation, Scene

        return Animation(
            Scene(self, self._radios(network), route, None), self.t[0], self.t[-1], frames
        )

    def _radios(self, network: Any) -> Radios:
        known = ByName[Radios]("wireless network", self._schedule.radios)
        return known[next(iter(known), "") if network is None else str(network)]

    def __getitem__(self, key: Any) -> np.ndarray:
        name = key if isinstance(key, str) else self._selection.name_of(key)
        schedule = self._kept_schedule
        if (
            schedule
            and not schedule.timed_misses
            and name.removesuffix(".misses") in schedule.realtime.kernels
            and name in self
        ):
            return schedule.misses(name.removesuffix(".misses"), self.t)
        # A copy, since signals that are equal share their column.
        return self._selection.take(self._traces, name).copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._selection.names)

    def keys(self) -> list[str]:
        """The names of the recorded signals. So ``dict(result)`` has them all."""
        return list(self)

    def __contains__(self, name: object) -> bool:
        return name in self._selection.names

    def __repr__(self) -> str:
        end = f" to t = {self.t[-1]:g}" if len(self.t) else ""
        lines = [f"Result of {self.name!r}: {len(self.t)} times{end}, by {self.solver}"]
        lines.append(f"  signals: {listing(self._principal())}")
        lines += [f"  {name} = {value:.8g}" for name, value in list(self.metrics.items())[:20]]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from symsim.plot.result import result_html

        return result_html(self)

    def _name_of(self, key: Any) -> str:
        return self._selection.name_of(key)

    def _is_held(self, name: str) -> bool:
        return self._plan.is_held(name)

    def _principal(self) -> list[str]:
        """The recorded signals that are likeliest to be of interest."""
        if not self._selection.is_everything:
            return list(self)
        graph = self._plan.graph
        shown = [*graph.outputs, *(v for v in graph.derivatives if v not in graph.integrals)]
        top = [name for name in graph.signals if "." not in name]
        others = [
            name for v in shown if (name := v.name.partition("[")[0]).split(".")[0] not in top
        ]
        return list(dict.fromkeys([*top, *others])) or list(self)

    def plot(self, *signals: Any, ax: "Axes | None" = None) -> "Axes":
        """Draw signals over time: those given by name or handle, or else the blocks' outputs."""
        from symsim.plot.signals import plot_signals

        if len(signals) == 1 and isinstance(signals[0], list | tuple):
            signals = tuple(signals[0])
        names = [self._name_of(key) for key in signals] or self._principal()[:12]
        curves = {name: self[name] for name in names}
        held = {name for name in names if self._is_held(name.partition("[")[0])}
        return plot_signals(self.t, curves, held, self.name, ax)
