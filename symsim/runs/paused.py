"""A run that is advanced piece by piece, and can be copied and saved.

A pause must not change the solution. So what is kept is the last state on which the time of the
pause has had no effect, from which the run goes on as if it had never paused. The state at that
time itself is worked out from there when it is needed: for a result, or a change of parameters.
"""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim.host import options, snapshot, worlds
from symsim.host.build import Build
from symsim.host.options import Settings, refusal
from symsim.host.snapshot import Snapshot
from symsim.host.workspace import Workspace
from symsim.results.messages import copied
from symsim.results.result import Result, Selection
from symsim.runs.single import Runner
from symsim.runtime import status

if TYPE_CHECKING:
    from symsim.api.simulator import Simulator


@dataclass(frozen=True, eq=False, repr=False)
class Past:
    """What was reported and logged up to a state. Copies of a run share it."""

    earlier: "Past | None"
    arrays: dict[str, np.ndarray]  # Time is the last axis of each.
    reported: int  # With the earlier ones.

    def joined(self) -> dict[str, np.ndarray]:
        chain = [self]
        while earlier := chain[-1].earlier:
            chain.append(earlier)
        pieces = [each.arrays for each in reversed(chain)]
        return {name: np.concatenate([piece[name] for piece in pieces], -1) for name in self.arrays}


@dataclass(frozen=True)
class Moment:
    values: np.ndarray
    t: float = 0.0
    has_begun: bool = False  # Time 0 itself has been run.
    state: Snapshot | None = None  # None at the very start.
    past: Past | None = None
    pending: tuple[float, ...] = ()  # Times up to `t` that are reported after the state.
    max_step: float = 0.0
    changes: str = ""  # A digest of the times at which parameters changed, and their values before.


class Run:
    """What `Simulator.start` and `Simulator.restore` return.

    However it is advanced, saved and restored, its result is that of one `Simulator.run`, to the
    bit. If an advance fails or is interrupted, the run stays where it was before.
    """

    def __init__(
        self, simulator: "Simulator", given: dict[str, Any], options: dict[str, Any]
    ) -> None:
        self._simulator, self._named, self._options = simulator, copy.deepcopy(given), options
        self._build: Build = simulator._build(given)
        self._selection = Selection(self._build.plan, options["record"])
        self._moment = Moment(self._build.parameters.values(given))

    def __repr__(self) -> str:
        return f"Run of {self._build.plan.graph.name!r}, at t = {self.t:g}"

    @property
    def t(self) -> float:
        """The time that it has been advanced to."""
        return self._moment.t

    def advance(self, stop: float, *, params: Mapping[Any, Any] | None = None) -> None:
        """Go on up to and including the time `stop`, with these parameters from now on.

        A changed period counts from the tick that is already planned.
        """
        if options.number("The stop time", stop, may_equal=True) < self.t:
            raise refusal(f"The run is at t = {self.t:g}, past {stop:g}", "Give a later time.")
        moment, given = self._moment, self._build.parameters.named(params, "params=")
        self._check_open(given)
        values = self._build.parameters.values(given, moment.values)
        settings = self._settings(stop)
        if changed := np.flatnonzero(values != moment.values).tolist():
            if moment.has_begun:
                self._check_changes(changed)
                moment = dataclasses.replace(self._landed(), changes=self._history())
            moment = dataclasses.replace(moment, values=values)
        elif settings.max_step != moment.max_step and moment.past and not moment.changes:
            again = (*moment.past.joined()["t"].tolist(), *moment.pending)
            moment = dataclasses.replace(moment, state=None, past=None, pending=again)
        with self._runner(moment, settings, self._times(moment, settings.stop)) as (runner, times):
            kept = self._paused(runner, moment, times, status.EARLY)
            self._work(runner, status.AT_STOP)
        self._named = self._named | copy.deepcopy(given)
        self._moment = dataclasses.replace(
            kept, t=settings.stop, has_begun=True, max_step=settings.max_step
        )

    def result(self) -> Result:
        """All that has been reported and logged so far, and the metrics were it to end here."""
        moment = self._moment
        past = moment.past.joined() if moment.past else {"t": np.zeros(0)}
        times = np.append(past["t"], self._times(moment, moment.t))
        with self._runner(moment, self._settings(moment.t), times, past) as (runner, _):
            self._work(runner, status.AT_STOP)
            runner.workspace.silence(-1)
            self._work(runner, 0)
            return runner.result()

    def copy(self) -> "Run":
        """Another run with the same past, which goes its own way."""
        twin = object.__new__(Run)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: Any) -> "Run":
        return self.copy()

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write its whole state and its past as JSON, for `Simulator.restore`."""
        from symsim.runs.file.document import save_run

        save_run(self, path)

    def _branch(self, stop: float, params: Mapping[str, Any], **changed: Any) -> Result:
        """As a run of a sweep goes on from it."""
        if changed.keys() - {"seed", "replica", "rtol", "atol", "step", "max_step"}:
            raise refusal("A replay from a paused run reports as that does", "Give start= alone.")
        twin = self.copy()
        if self._moment.has_begun:
            twin._moment = dataclasses.replace(self._landed(), changes=self._history())
        values = self._build.parameters.values(params, twin._moment.values)
        twin._options = self._options | changed
        twin._moment = dataclasses.replace(twin._moment, values=values)
        twin.advance(stop)
        return twin.result()

    def _settings(self, stop: float) -> Settings:
        tolerances = (self._options[name] for name in ("rtol", "atol", "step", "max_step"))
        return Settings.checked(self._build.plan, self._build.solver, stop, *tolerances)

    def _history(self) -> str:
        moment, own = self._moment, self._options
        solving = [own[name] for name in ("seed", "replica", "rtol", "atol", "step", "max_step")]
        text = json.dumps(
            [moment.changes, moment.t, moment.values.tolist(), solving], default=float
        )
        return hashlib.sha256(text.encode()).hexdigest()

    def _check_open(self, names: Mapping[str, Any]) -> None:
        if closed := self._build.parameters.compiled_in(names):
            mend = "Name it in the params= of start, or make it an m.param."
            raise refusal(f"{min(closed)!r} is compiled into this run", mend)

    def _check_changes(self, rows: list[int]) -> None:
        plan = self._build.plan
        names = [parameter.name for parameter in plan.graph.parameters]
        if rigid := set(rows).intersection(plan.rigid_rows):
            why = "It sets a delay, an offset, a kernel's clock, or the layout of a network."
            raise refusal(f"{names[min(rigid)]!r} cannot change once a run has begun", why)
        if idle := set(rows).difference(plan.live_rows):
            what = f"{names[min(idle)]!r} only says how a run starts, and this one has begun"
            raise refusal(what, "Start another.")

    def _times(self, moment: Moment, stop: float) -> np.ndarray:
        """Those that are still to be reported, up to `stop`."""
        every, listed = self._options["every"], self._options["times"]
        done, size = moment.past.reported if moment.past else 0, len(self._selection.rows) + 2
        if listed is not None:
            return np.asarray(listed[done : np.searchsorted(listed, stop * (1 + 4e-15), "right")])
        if every is not None:
            return options.report_times(stop, every, None, size, done)
        later = moment.t + options.report_times(stop - moment.t, None, None, size)
        later[-1] = stop
        return np.append(moment.pending, later[moment.has_begun :])

    @contextlib.contextmanager
    def _runner(
        self,
        moment: Moment,
        settings: Settings,
        times: np.ndarray,
        past: Mapping[str, np.ndarray] | None = None,
        origin: Callable[[Workspace], None] | None = None,
    ) -> Iterator[tuple[Runner, np.ndarray]]:
        own = self._options
        runner = Runner(self._build, settings, times, self._selection, own["jumps"], own["logs"])
        runner.is_reusable = True
        runner.workspace.go_on_from(origin or functools.partial(_load, moment, runner, past))
        runner.begin(moment.values, own["seed"], own["replica"])
        runner.workspace.silence(_tick(runner.workspace, moment.t) if moment.has_begun else -1)
        yield runner, times
        runner.close()

    def _work(self, runner: Runner, pauses: int) -> None:
        runner.workspace.run.pauses = pauses
        runner.work(self._options["progress"])

    def _paused(self, runner: Runner, moment: Moment, times: np.ndarray, pauses: int) -> Moment:
        self._work(runner, pauses)
        run = runner.workspace.run
        count, earlier = int(run.output.reported[0]), moment.past
        arrays = {
            "t": times[:count],
            "traces": runner.traces[:, :count].copy(),
            **logs_of(runner.workspace),
        }
        past = Past(earlier, arrays, count + (earlier.reported if earlier else 0))
        pending = tuple(times[count:].tolist())
        return dataclasses.replace(moment, state=snapshot.capture(run), past=past, pending=pending)

    def _landed(self) -> Moment:
        """With the state at its very time, ready for other parameters."""
        moment = self._moment
        with self._runner(moment, self._settings(moment.t), self._times(moment, moment.t)) as (
            runner,
            times,
        ):
            moment = self._paused(runner, moment, times, status.AT_STOP)
        assert moment.state
        return dataclasses.replace(moment, state=snapshot.retuned(moment.state))


def _tick(workspace: Workspace, t: float) -> int:
    return (
        int(t * workspace.run.timeline.ticks_per_second + 0.5) if workspace.run.link.worlds else -1
    )


def logs_of(workspace: Workspace) -> dict[str, np.ndarray]:
    output = workspace.run.output
    logs = {
        "events": copied(output.events, output.events_used),
        "jumps": output.jumps[: output.jumps_used].copy(),
    }
    for world in workspace.run.link.worlds:
        logs["log"] = copied(world.log, world.log_used * world.keeps_log)
        logs["messages"] = copied(world.messages, world.messages_used)
    return logs


def _load(
    moment: Moment, runner: Runner, past: Mapping[str, np.ndarray] | None, workspace: Workspace
) -> None:
    if moment.state is None:
        return
    snapshot.install(moment.state, workspace)
    output, lanes = workspace.run.output, workspace.run.link.worlds
    for world in lanes:
        world.log_used = 0
    if past:
        count = output.reported[0] = len(past["t"])
        runner.traces[:, :count] = past["traces"]
        output.next_time[0] = output.times[count] if count < len(output.times) else np.inf
        output.events, output.events_used = past["events"].copy(), len(past["events"])
        output.jumps, output.jumps_used = past["jumps"].copy(), len(past["jumps"])
        for world, name in ((world, name) for world in lanes for name in ("log", "messages")):
            worlds.reserve(lanes, name, len(past[name]))
            getattr(world, name)[: len(past[name])] = past[name]
            setattr(world, f"{name}_used", len(past[name]))
    workspace.silence(_tick(workspace, moment.t))


@dataclass(frozen=True, eq=False)
class Origin:
    """What the runs of a sweep go on from."""

    t: float
    state: Snapshot | None
    counts_misses: bool
    history: str  # All that led to it, for a store to know it by.

    @classmethod
    def of(cls, run: Any, simulator: "Simulator", names: list[str], stop: Any) -> "Origin":
        if not isinstance(run, Run) or run._simulator is not simulator:
            mend = "Give what start or restore of this simulator returned."
            raise refusal(f"start= is {run!r:.60}", mend)
        if options.number("The stop time", stop, may_equal=True) < run.t:
            raise refusal(f"The run is at t = {run.t:g}, past {stop:g}", "Give a later time.")
        run._check_open(dict.fromkeys(names))
        if not run._moment.has_begun:
            return cls(0.0, None, False, run._history())
        run._check_changes(
            [row for name in names for row in run._build.parameters.find(name).rows or ()]
        )
        plan = run._build.plan
        is_recorded = (
            not run._options["logs"] and np.isin(plan.miss_rows, run._selection.rows).any()
        )
        return cls(
            run.t, run._landed().state, bool(is_recorded or plan.reads_misses), run._history()
        )

    def __call__(self, workspace: Workspace) -> None:
        if self.state:
            snapshot.install(self.state, workspace)
        for world in workspace.run.link.worlds:
            if world.times_misses and not self.counts_misses and self.state:
                mend = "Use the task's misses in a metric, or start the run with logs=False."
                raise refusal("A kernel's misses cannot be recorded from this run on", mend)
            world.times_misses |= self.counts_misses
