"""A paused run as a file: its options, its state, and what it has reported and logged."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim import codes, documents
from symsim.compiler.elements import element_names
from symsim.compiler.realtime.layout import Realtime
from symsim.documents import as_array, numbers, require
from symsim.host import snapshot
from symsim.host.workspace import Workspace
from symsim.runs.file import solver
from symsim.runs.file.names import Names
from symsim.runs.file.networks import FRAME, NetworkState, station_names
from symsim.runs.file.world import KernelState
from symsim.runs.paused import Moment, Past, Run
from symsim.runtime import status
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel.state import Entry
from symsim.runtime.network.state import Frame
from symsim.runtime.state import Occurrence

if TYPE_CHECKING:
    from symsim.api.simulator import Simulator

_ENTRIES = (
    *("idle", "ready", "running", "blocked", "released", "started", "finished", "killed"),
    *("new deadline", "logged", "node state", "transmit power"),
)


class _Reached(Exception):
    """Leaves the engine once it has asked for the state, so that nothing runs."""


def _with_state(run: Run, moment: Moment, visit: Any) -> None:
    def origin(workspace: Workspace) -> None:
        visit(workspace)
        raise _Reached

    try:
        with run._runner(moment, run._settings(moment.t), np.zeros(0), origin=origin) as (
            runner,
            _,
        ):
            runner.workspace.finish(lambda: None)
    except _Reached:
        runner.workspace.run.cases.loaded = 0
        runner.close()


def save_run(run: Run, path: Any) -> None:
    moment, plan, state = run._moment, run._build.plan, {}

    def describe(workspace: Workspace) -> None:
        assert moment.state
        snapshot.install(moment.state, workspace)
        state.update(solver.describe(plan, workspace.run))
        if realtime := plan.graph.realtime:
            state.update(KernelState(realtime, workspace.run.link.worlds[0]).describe())
            state.update(NetworkState(realtime, workspace.run.link.worlds[0]).describe())

    if moment.state:
        _with_state(run, moment, describe)
    options = {name: value for name, value in run._options.items() if name != "progress"}
    content = {
        "model": plan.graph.name,
        "fingerprint": run._simulator._fingerprint,
        "solver": run._build.solver,
        "options": {name: numbers(value) for name, value in options.items()},
        "named": {name: numbers(np.asarray(value)) for name, value in run._named.items()},
        "params": dict(
            zip((p.name for p in plan.graph.parameters), numbers(moment.values), strict=True)
        ),
        "t": moment.t if moment.has_begun else None,
        "max step": numbers(moment.max_step),
        "changes": moment.changes,
        "state": state,
        "past": _described_past(run, moment.past.joined()) if moment.past else None,
        "still to report": list(moment.pending),
    }
    documents.write(path, documents.text_of("run", content))


def restore_run(simulator: "Simulator", path: Any) -> Run:
    saved = documents.parse(path, "run", documents.read(path))
    with documents.reading(path):
        if saved["fingerprint"] != simulator._fingerprint:
            name = simulator._plain.plan.graph.name
            what = f"is a run of {saved['model']!r}, and this simulator is of {name!r}"
            what += " as it has been changed since" * (saved["model"] == name)
            raise documents.failure(path, what, "Restore it with the very model that saved it.")
        if saved["solver"] != simulator._solver:
            what = f"is a run with the solver {saved['solver']!r}"
            raise documents.failure(path, what, "Compile the model with that one.")
        options: Any = {
            k: float(v) if isinstance(v, str) else v for k, v in saved["options"].items()
        }
        named = {k: _as_given(value) for k, value in saved["named"].items()}
        run = simulator.start(params=named, **options)
        names = Names(parameter.name for parameter in run._build.plan.graph.parameters)
        values = as_array(names.entries(saved["params"]), float)
        require(np.array_equal(values, run._moment.values), "its parameters contradict each other")
        if saved["t"] is not None:
            run._moment = _moment(run, saved)
    return run


def _as_given(value: Any) -> Any:
    try:
        return np.array(value, float)
    except ValueError:
        return value  # The name of a policy.


def _moment(run: Run, saved: Mapping[str, Any]) -> Moment:
    past, plan, found = _past(run, saved["past"]), run._build.plan, []
    pending = tuple(as_array(saved["still to report"], float, (-1,)).tolist())
    moment = Moment(
        run._moment.values,
        float(saved["t"]),
        True,
        None,
        past,
        pending,
        float(saved["max step"]),
        str(saved["changes"]),
    )

    def rebuild(workspace: Workspace) -> None:
        engine = workspace.run
        require(engine.status == status.OK, "its parameters do not suit the model")
        solver.rebuild(saved["state"], workspace)
        require(engine.t <= moment.t, "its state lies after its time")
        if realtime := plan.graph.realtime:
            world = engine.link.worlds[0]
            KernelState(realtime, world).rebuild(saved["state"])
            if realtime.networks:
                NetworkState(realtime, world).rebuild(saved["state"])
            engine.link.times[0] = (
                np.inf if world.wanted == NEVER else world.wanted / world.ticks_per_second
            )
        found.append(snapshot.capture(engine))

    _with_state(run, moment, rebuild)
    return dataclasses.replace(moment, state=found[0])


def _signal_names(run: Run) -> Names:
    """One for each recorded row, which equal signals share."""
    plan, names = run._build.plan, dict[int, str]()
    for name, (_, shape, _) in plan.graph.signals.items():
        for row, element in zip(plan.rows_of(name), element_names(name, shape), strict=True):
            names.setdefault(row, element)
    return Names(names[row] for row in run._selection.rows.tolist())


def _owners(realtime: Realtime, what: int) -> Names:
    if what >= codes.STATION_STATE:
        return station_names(realtime)
    return Names(
        realtime.logs if what == codes.LOGGED else (f"{t.kernel}.{t.name}" for t in realtime.tasks)
    )


def _described_past(run: Run, past: Mapping[str, np.ndarray]) -> dict[str, Any]:
    graph, names = run._build.plan.graph, _signal_names(run)
    jumps, events = (
        past["jumps"].reshape(-1, len(names) + 1).T,
        np.repeat(past["events"], past["events"]["count"]),
    )
    content = {
        "t": numbers(past["t"]),
        "signals": dict(zip(names, numbers(past["traces"]), strict=True)),
        "jumps": dict(zip(["t", *names], numbers(jumps), strict=True)) if jumps.size else None,
        "events": {
            name: numbers(events["t"][events["event"] == k]) for k, name in enumerate(graph.events)
        },
    }
    if realtime := graph.realtime:
        log, messages, stations = past["log"], past["messages"], station_names(realtime)
        content["schedule"] = {}
        for what, kind in enumerate(_ENTRIES):
            places, owners = np.flatnonzero(log["what"] == what), _owners(realtime, what)
            places = places[np.argsort(log["who"][places], kind="stable")]
            groups = np.split(places, np.flatnonzero(np.diff(log["who"][places])) + 1)
            content["schedule"][kind] = {
                owners[log["who"][own[0]]]: {
                    "order": own.tolist(),
                    **{key: numbers(log[key][own]) for key in ("tick", "value")},
                }
                for own in groups
                if len(own)
            }
        content["messages"] = {key: numbers(messages[key]) for key in (*FRAME.split(), "key")}
        content["messages"]["from"] = [stations[at] for at in messages["source"].tolist()]
    return content


def _past(run: Run, saved: Mapping[str, Any]) -> Past:
    graph, names, t = run._build.plan.graph, _signal_names(run), as_array(saved["t"], float, (-1,))
    sides = Names(["t", *names]).entries(saved["jumps"]) if saved["jumps"] else [[]]
    fired = [
        as_array(times, float, (-1,)) for times in Names(graph.events).entries(saved["events"])
    ]
    events = [(time, k, 1) for k, times in enumerate(fired) for time in times.tolist()]
    arrays = {
        "t": t,
        "traces": as_array(names.entries(saved["signals"]), float, (len(names), len(t))),
        "jumps": as_array(sides, float, (len(sides), len(sides[0]) // 2 * 2)).T.ravel(),
        "events": np.array(events, Occurrence.dtype()),
    }
    if realtime := graph.realtime:
        rows = [
            (order, (tick, what, who, float(value)))
            for what, owners in enumerate(Names(_ENTRIES).entries(saved["schedule"]))
            for who, own in zip(
                _owners(realtime, what).each(list(owners)), owners.values(), strict=True
            )
            for order, tick, value in zip(own["order"], own["tick"], own["value"], strict=True)
        ]
        arrays["log"] = np.array([row for _, row in sorted(rows)], Entry.dtype())
        stations, columns = station_names(realtime), saved["messages"]
        messages = arrays["messages"] = np.zeros(len(columns["from"]), Frame.dtype())
        require(realtime.networks or not len(messages), "it has messages and no network")
        messages["source"] = [stations.each([name])[0] for name in columns["from"]]
        for key in (*FRAME.split(), "key"):
            messages[key] = as_array(columns[key], messages[key].dtype, messages.shape)
    return Past(None, arrays, len(t))
