"""The state of the equations and their solver, by the names of the model's variables."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from symsim.compiler.plan import Plan
from symsim.documents import as_array, numbers, require
from symsim.host.snapshot import LANES, part_of
from symsim.host.workspace import Workspace
from symsim.runs.file.names import Names, fields, set_fields
from symsim.runtime import status
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.events.history import PIECE_ROWS
from symsim.runtime.state import Run

CLOCK = "period period_fraction offset offset_fraction count next"


def _tables(plan: Plan, run: Run) -> Iterator[tuple[str, Names, dict[str, np.ndarray]]]:
    """Each with a row for each name."""
    graph, frame, watch = plan.graph, run.frame, run.watch
    guards = {
        name: getattr(watch, name)
        for name in ("origin", "pending", "crossed", "excursion", "stalls")
    }
    tables: dict[str, tuple[Any, dict[str, Any]]] = {
        "states": (plan.states, {"value": run.x, "rate": run.f, "noise": frame.noise}),
        "held": (plan.held, {"value": frame.held}),
        "memories": (graph.memories, {"value": frame.memory}),
        "peaks": (graph.peaks, {"value": frame.peaks}),
        "guards": (
            [guard.value for guard in plan.hybrid.guards],
            {"side": frame.arrived, **guards},
        ),
        "watched": (plan.watched, {"before": frame.before, "after": watch.left}),
    }
    for table, (variables, columns) in tables.items():
        names, shape = Names(v.name for v in variables), (3,) * (table == "watched")
        size = len(names) * (3 if shape else 1)
        yield (
            table,
            names,
            {k: rows.values[:size, 0].reshape(len(names), *shape) for k, rows in columns.items()},
        )


def _clock_names(plan: Plan) -> Names:
    return Names(clock.period.source.block for clock in plan.clocks)


def _pieces(run: Run, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ring = run.history
    places = (ring.oldest[0] + np.arange(count)) % ring.capacity
    return (
        places,
        ring.spans.values.reshape(-1, 2),
        ring.pieces.values.reshape(ring.capacity, -1, PIECE_ROWS),
    )


def describe(plan: Plan, run: Run) -> dict[str, Any]:
    solver = {
        name or "step": fields(part_of(run, name), " ".join(kept)) for name, kept in LANES.items()
    }
    content: dict[str, Any] = {
        "solver": solver | {"running": bool(run.running), "resumes": run.resumes}
    }
    for table, names, columns in _tables(plan, run):
        rows = [
            {key: numbers(column[i]) for key, column in columns.items()} for i in range(len(names))
        ]
        content[table] = dict(
            zip(names, (row if len(row) > 1 else row["value"] for row in rows), strict=True)
        )
    content["clocks"] = {
        name: fields(run.timeline.clocks[c], CLOCK) for c, name in enumerate(_clock_names(plan))
    }
    if (ring := run.history).delays:
        oldest = int(ring.oldest[0])
        places, spans, pieces = _pieces(run, ring.newest[0] - oldest + 1)
        delays = {
            name: {
                key: int(getattr(ring.taps[k], key)) - oldest
                for key in ("cursor", "passed", "searched")
            }
            | {"pieces": numbers(pieces[places, k])}
            for k, name in enumerate(Names(delay.name for delay in plan.graph.delays))
        }
        first = int(ring.step_start[0]) - oldest
        content["history"] = {
            "spans": numbers(spans[places]),
            "step start": first,
            "delays": delays,
        }
    return content


def rebuild(saved: Mapping[str, Any], workspace: Workspace) -> None:
    plan, run, solver = workspace.plan, workspace.run, saved["solver"]
    for name, kept in LANES.items():
        set_fields(part_of(run, name), " ".join(kept), solver[name or "step"])
    require(
        solver["resumes"] in (0, status.CONTINUE_WORLD * bool(run.link.worlds)),
        "it resumes wrongly",
    )
    require(
        plan.has_instants or not (run.due or run.next_instant < np.inf), "it has an instant to come"
    )
    require(len(run.x) or not run.is_stiff, "it has no states to be stiff")
    require(0 <= run.t < np.inf and run.h >= 0, "its time or step is none")
    run.running, run.resumes = bool(solver["running"]), solver["resumes"]
    for table, names, columns in _tables(plan, run):
        rows = names.entries(saved[table])
        for key, column in columns.items():
            column[:] = as_array(
                [row[key] if len(columns) > 1 else row for row in rows], float, column.shape
            )
    timeline = run.timeline
    for c, clock in enumerate(_clock_names(plan).entries(saved["clocks"])):
        set_fields(timeline.clocks[c], CLOCK, clock)
        require(timeline.clocks[c].period > 0, "a clock has no period")
    tick = timeline.next_tick[0] = np.asarray(timeline.clocks)["next"].min(initial=NEVER)
    timeline.tick_time[0] = np.inf if tick == NEVER else tick / timeline.ticks_per_second
    if run.history.delays:
        _rebuild_history(saved["history"], workspace)


def _rebuild_history(saved: Mapping[str, Any], workspace: Workspace) -> None:
    ring, given = workspace.run.history, as_array(saved["spans"], float, (-1, 2))
    require(0 <= saved["step start"] < len(given), "the delays' history has no start")
    while ring.capacity < len(given):
        workspace.lengthen_history()
    ring.oldest[0], ring.newest[0], ring.step_start[0] = 0, len(given) - 1, saved["step start"]
    places, spans, pieces = _pieces(workspace.run, len(given))
    spans[places] = given
    for k, delay in enumerate(
        Names(each.name for each in workspace.plan.graph.delays).entries(saved["delays"])
    ):
        pieces[places, k] = as_array(delay["pieces"], float, (len(given), PIECE_ROWS))
        set_fields(ring.taps[k], "cursor passed searched", delay)
