"""One run, with all its signals and logs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symsim.errors import SimulationError
from symsim.runtime import status
from symsim.runtime.state import Run
from symsim.study import failures
from symsim.study.build import Build
from symsim.study.options import Settings, stream_key
from symsim.study.progress import Progress
from symsim.study.result import Result, Selection

_NO_ROWS = np.zeros(0, np.int64)


def run_once(
    build: Build,
    settings: Settings,
    params: Mapping[str, Any],
    times: np.ndarray,
    selection: Selection,
    seed: int,
    replica: int,
    jumps: bool,
    progress: bool,
    keep: Callable[[Result], None],
) -> Result:
    """`keep` is given what has been computed if the run is interrupted."""
    plan, graph, values = build.plan, build.plan.graph, build.parameters.values(params)
    seeds = np.array([stream_key(seed) + replica], float)
    statuses, metrics = np.zeros(1, np.int64), np.full(len(graph.metrics), np.nan)
    traces = np.empty((len(selection.rows), len(times)))

    def result(run: Run) -> Result:
        t, columns = _samples(run, times, traces)
        return Result(
            plan,
            selection,
            t,
            columns,
            metrics=dict(zip(graph.metrics, metrics.tolist(), strict=True)),
            events=_event_times(run, list(graph.events)),
            params={
                p.name: value for p, value in zip(graph.parameters, values.tolist(), strict=True)
            },
            solver=build.solver_name(settings, bool(run.is_stiff)),
            steps=int(run.steps),
            seed=seed,
        )

    with build.workspace(1, logs=True) as workspace:
        run = workspace.run
        workspace.prepare(settings, values, times, selection.rows)
        workspace.load(_NO_ROWS, values[:0], seeds, (statuses, metrics, traces))
        workspace.keep_logs(jumps)
        try:
            with Progress(graph.name, settings.stop, "s", progress) as bar:
                workspace.finish(lambda: bar.reach(float(run.t)))
        except BaseException:
            if run.cases.loaded or run.cases.first:
                keep(result(run))
            raise
        if statuses[0] == status.OK:
            return result(run)
        message, when = failures.explain(plan, run), failures.failure_time(run)
        error = SimulationError(message, status.NAMES[statuses[0]], when, result(run))
    raise error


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


def _event_times(run: Run, names: list[str]) -> dict[str, np.ndarray]:
    if not names:
        return {}
    log = np.asarray(run.output.events)[: run.output.events_used]
    log = np.repeat(log, log["count"])
    log = log[np.argsort(log["event"], kind="stable")]
    borders = np.searchsorted(log["event"], np.arange(1, len(names)))
    return dict(zip(names, np.split(log["t"].copy(), borders), strict=True))
