"""One run at a time, with all its signals and logs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symsim.errors import SimulationError
from symsim.host import failures
from symsim.host.build import Build
from symsim.host.options import Settings, stream_key
from symsim.host.progress import Progress
from symsim.results.result import Result, Selection
from symsim.results.schedule import Schedule
from symsim.runtime import status
from symsim.runtime.state import Run

MOST_VALUES_KEPT = 100_000


class Runner:
    """Runs that differ only in parameter values and seed. Setting one up costs more than a short
    run does, so a simulator keeps the last one for the next call.

    Attributes
    ----------
    interrupted
        What had been computed when an exception ended the latest run.
    """

    def __init__(
        self,
        build: Build,
        settings: Settings,
        times: np.ndarray,
        selection: Selection,
        jumps: bool,
        logs: bool,
    ) -> None:
        self._build, self._settings, self._times = build, settings, times
        self._selection, self._jumps = selection, jumps
        self._seeds, self._statuses = np.zeros(1), np.zeros(1, np.int64)
        self._metrics = np.empty(len(build.plan.graph.metrics))
        self.traces = np.empty((len(selection.rows), len(times)))
        self.is_reusable = self.traces.size <= MOST_VALUES_KEPT
        self.interrupted: Result | None = None
        self.workspace = workspace = build.borrow(1, logs=True)
        # With a log, a `Result` works out the count of misses by itself. A dataset does not.
        workspace.prepare(
            settings, build.parameters.defaults, times, selection.rows, logs, infers_misses=logs
        )
        results = self._statuses, self._metrics, self.traces
        workspace.load(np.zeros(0, np.int64), np.zeros(0), self._seeds, results)
        workspace.keep_logs(jumps)

    def close(self) -> None:
        self._build.give_back(self.workspace, logs=True)

    def run(self, params: Mapping[str, Any], seed: int, replica: int, progress: bool) -> Result:
        self.begin(self._build.parameters.values(params), seed, replica)
        self.work(progress)
        return self.result()

    def begin(self, values: np.ndarray, seed: int, replica: int) -> None:
        self._values, self._seed, self._seeds[0] = values, seed, stream_key(seed) + replica
        self._statuses[0] = status.OK
        self.workspace.restart(values)

    def work(self, progress: bool) -> None:
        """Until the run ends or pauses."""
        build, workspace, run = self._build, self.workspace, self.workspace.run
        bar = Progress(build.plan.graph.name, self._settings.stop, "s", progress)
        try:
            workspace.finish(lambda: bar.reach(float(run.t)))
        except BaseException:
            if run.cases.loaded:
                self._metrics[:] = np.nan
                self.interrupted = self.result()
            raise
        finally:
            bar.close()
        if code := self._statuses[0]:
            message, when = failures.explain(build.plan, run), failures.failure_time(run)
            raise SimulationError(message, status.NAMES[code], when, self.result())

    def result(self) -> Result:
        run, plan = self.workspace.run, self._build.plan
        t, traces, realtime = self._times, self.traces, plan.graph.realtime
        if self._jumps or run.t < self._settings.stop or self._statuses[0] or run.cases.loaded:
            t, traces = _samples(run, t, traces)
        return Result(
            plan,
            self._selection,
            t.copy(),
            traces.copy() if self.is_reusable else traces,
            self._metrics.tolist(),
            _event_times(run, len(plan.graph.events)) if plan.graph.events else [],
            self._values,
            self._build.solver_name(self._settings, run.is_stiff),
            int(run.steps),
            self._seed,
            Schedule(realtime, run.link.worlds[0], float(run.t)) if realtime else None,
        )


def _samples(run: Run, times: np.ndarray, traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    output = run.output
    reported = output.reported[0]
    t, columns = times[:reported], traces[:, :reported]
    was_stopped = run.status == status.OK and run.cases.first and run.t < run.stop
    if was_stopped and not (reported and np.isclose(t[-1], run.t, rtol=1e-14, atol=0)):
        last = output.signals.values[output.selected]
        t, columns = np.append(t, run.t), np.hstack([columns, last])
    if not output.jumps_used:
        return t, columns
    sides = output.jumps[: output.jumps_used].reshape(-1, 2, len(columns) + 1)
    # An instant in which nothing that is recorded moved is no jump.
    before, after = sides[:, 0, 1:], sides[:, 1, 1:]
    sides = sides[
        ~np.isclose(before, after, rtol=1e-12, atol=10 * run.frame.atol, equal_nan=True).all(axis=1)
    ]
    rows, slack = sides.reshape(-1, len(columns) + 1), np.maximum(1e-14 * t, run.timeline.slack)
    apart = np.searchsorted(rows[:, 0], t - slack) == np.searchsorted(
        rows[:, 0], t + slack, "right"
    )
    t, columns = np.append(t[apart], rows[:, 0]), np.hstack([columns[:, apart], rows[:, 1:].T])
    order = np.argsort(t, kind="stable")
    return t[order], columns[:, order]


def _event_times(run: Run, count: int) -> list[np.ndarray]:
    log = np.asarray(run.output.events)[: run.output.events_used]
    log = np.repeat(log, log["count"])
    log = log[np.argsort(log["event"], kind="stable")]
    return np.split(log["t"].copy(), np.searchsorted(log["event"], np.arange(1, count)))
