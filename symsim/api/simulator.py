"""A compiled model."""

import contextlib
import dataclasses
import functools
import math
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from codegen.symbolic.printer import comment
from symsim.api import pickling
from symsim.api.file.writing import fingerprint
from symsim.errors import SimulationError
from symsim.host import options
from symsim.host.build import Build
from symsim.host.options import DEFAULT_ATOL, DEFAULT_RTOL, Settings, refusal
from symsim.model.definition import Definition
from symsim.results.result import Result, Selection
from symsim.runs.file.document import restore_run
from symsim.runs.paused import Origin, Run
from symsim.runs.single import Runner
from symsim.runtime.events.clocks import LAST_TICK, NEVER
from symsim.sweeps import cluster, replay
from symsim.sweeps.design import Design, check_size, table_columns
from symsim.sweeps.sweep import Sweep, thread_count

if TYPE_CHECKING:
    import xarray


def _comparable(times: ArrayLike) -> object:
    try:
        array = np.asarray(times, float)
    except (TypeError, ValueError):
        return object()
    return array.shape, array.tobytes()


def _same(key: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    try:
        return key == other
    except (ValueError, TypeError):  # An option is an array or a handle, and will be refused.
        return False


def _unpickled(model: bytes, resolution: float, solver: str, jit: bool) -> "Simulator":
    return Simulator(pickling.unpack(model), resolution, solver, jit)


class Simulator:
    """What `Model.compile` returns. Later changes to the model do not affect it.

    A pickle of it holds the model, which is compiled again where it is loaded.

    Attributes
    ----------
    interrupted : Result, xarray.Dataset or None
        What the latest run or sweep had computed, if Ctrl-C or a lack of memory ended it.
    """

    def __init__(self, model: Definition, resolution: float, solver: str, jit: bool) -> None:
        self._solver = options.check_solver(solver)
        self._model, self._resolution = model, resolution
        self._variant = functools.lru_cache(maxsize=32)(
            functools.partial(Build, model, resolution, solver=solver, jit=bool(jit))
        )
        self._plain = Build(model, resolution, frozenset(), solver, bool(jit))
        self._recent: dict[str, tuple[Any, Runner | None]] = {}
        self.interrupted: Result | xarray.Dataset | None = None

    def __repr__(self) -> str:
        return f"Simulator({self._plain.plan.graph.name!r}, solver={self._solver!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._packed, self._resolution, self._solver, self._plain.code.jit)

    @functools.cached_property
    def _packed(self) -> bytes:
        return pickling.pack(self._model)

    @functools.cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._model, self._resolution)

    @property
    def source(self) -> str:
        """The generated numba module, and then the code of each task as it goes to be lowered."""
        realtime = self._plain.plan.graph.realtime
        programs = realtime.programs if realtime else ()
        tasks = (f"\n\n{comment(each.code.whose)}\n{each.text}\n" for each in programs)
        return self._plain.program.source + "".join(tasks)

    def _build(self, names: Iterable[str]) -> Build:
        """The variant in which all these are parameters."""
        constants = self._plain.parameters.compiled_in(names)
        return self._variant(constants) if constants else self._plain

    def run(
        self,
        stop: float | None = None,
        *,
        every: float | None = None,
        times: ArrayLike | None = None,
        params: Mapping[Any, Any] | None = None,
        record: Sequence[Any] | None = None,
        jumps: bool = False,
        logs: bool = True,
        seed: int = 0,
        replica: int = 0,
        rtol: float = DEFAULT_RTOL,
        atol: float = DEFAULT_ATOL,
        step: float | None = None,
        max_step: float | None = None,
        progress: bool = True,
    ) -> Result:
        """Simulate from time 0 up to and including `stop`, or else until no event is left.

        Parameters
        ----------
        every, times
            Where signals are reported; by default at 1,001 evenly spaced times. `every` always
            includes `stop`. They never change the solution. At a jump the later value is given.
        params
            Values by name. A block's constant, such as ``"y.x0"``, costs one compilation.
        record
            The signals to keep; by default all.
        jumps
            Also report both sides of every jump, as two values with the same time.
        logs
            Keep the jobs, states and logs of the kernels, which grow with the stop time.
        seed, replica
            Choose the random streams. They give the run of that replica in a sweep.
        rtol, atol
            Each step's error in each state stays below ``atol + rtol * abs(state)``.
        step
            Take fixed steps, with no error control.
        max_step
            The longest adaptive step.
        progress
            Show a bar if the run takes more than a second.

        Raises
        ------
        SimulationError
            If the run fails. Its `result` holds what was computed until then.
        """
        given = self._plain.parameters.named(params, "params=")
        replica = options.whole("replica", replica, 0)
        if stop is None:
            stop = self._last_event(given, seed, replica, progress, rtol, atol, step, max_step)
        listed = None if times is None else _comparable(times)
        kept = None if record is None else repr(record)
        key = (stop, every, listed, kept, jumps, logs, rtol, atol, step, max_step, *given)
        # Taken out while it runs, so that threads never share it and a failure discards it.
        last_key, runner = self._recent.pop("run", (None, None))
        if runner is None or not _same(key, last_key):
            if runner:
                runner.close()
            build = self._build(given)
            settings = Settings.checked(build.plan, self._solver, stop, rtol, atol, step, max_step)
            selection = Selection(build.plan, record)
            reported = options.report_times(settings.stop, every, times, len(selection.rows) + 2)
            runner = Runner(build, settings, reported, selection, bool(jumps), bool(logs))
        try:
            result = runner.run(given, seed, replica, progress)
        finally:
            self.interrupted = runner.interrupted
        if runner.is_reusable:
            self._recent["run"] = key, runner
        return result

    def start(
        self,
        *,
        every: float | None = None,
        times: ArrayLike | None = None,
        params: Mapping[Any, Any] | None = None,
        record: Sequence[Any] | None = None,
        jumps: bool = False,
        logs: bool = True,
        seed: int = 0,
        replica: int = 0,
        rtol: float = DEFAULT_RTOL,
        atol: float = DEFAULT_ATOL,
        step: float | None = None,
        max_step: float | None = None,
        progress: bool = True,
    ) -> Run:
        """A run at time 0, to be advanced piece by piece. The options are those of `run`.

        With neither `every` nor `times`, each advance reports at 1,000 evenly spaced times.
        """
        given = self._plain.parameters.named(params, "params=")
        selection = Selection(self._build(given).plan, record)
        listed = options.report_times(math.inf if times is not None else 0.0, every, times, 1)
        kept = {
            "every": None if every is None else float(every),
            "times": None if times is None else listed,
            "record": None if record is None else list(selection.names),
            "seed": options.whole("seed", seed, 0),
            "replica": options.whole("replica", replica, 0),
            "jumps": bool(jumps),
            "logs": bool(logs),
            "progress": bool(progress),
            "rtol": rtol,
            "atol": atol,
            "step": step,
            "max_step": max_step,
        }
        run = Run(self, given, kept)
        run._settings(0.0)
        return run

    def restore(self, path: "str | os.PathLike[str]") -> Run:
        """The run that `Run.save` wrote. It must be of this model and solver."""
        return restore_run(self, path)

    def _last_event(
        self, given: Mapping[str, Any], seed: int, replica: int, progress: bool, *tolerances: Any
    ) -> float:
        """When a run with no stop time ends. It is done once for this, with nothing reported."""
        build = self._build(given)
        graph = build.plan.graph
        if not (graph.realtime and graph.realtime.may_end) and graph.stopped is None:
            mend = "Give a stop time. Without one it needs components or tasks that come to an end."
            raise refusal("This run would never end", mend)
        longest = 0.999 * LAST_TICK * graph.resolution
        settings = Settings.checked(build.plan, self._solver, 0.0, *tolerances)
        settings = dataclasses.replace(settings, stop=longest)
        runner = Runner(build, settings, np.zeros(0), Selection(build.plan, ()), False, False)
        for world in runner.workspace.run.link.worlds:
            world.halts_when_idle = 1
        runner.workspace.silence(NEVER)
        runner.begin(build.parameters.values(given), seed, replica)
        # The run itself then fails in the same way, with all that it has reported.
        with contextlib.suppress(SimulationError):
            runner.work(progress)
        end, lanes = float(runner.workspace.run.t), runner.workspace.run.link.worlds
        if end >= longest or any(world.is_cut_short for world in lanes):
            what = f"Events are left beyond the {longest:.3g} s that clocks can count"
            raise refusal(what, "Give a stop time, or longer ticks with Model(resolution=...).")
        return end

    def sweep(
        self,
        stop: float,
        *,
        grid: Mapping[Any, ArrayLike] | None = None,
        cases: Any = None,
        replicas: int | None = None,
        params: Mapping[Any, Any] | None = None,
        record: Sequence[Any] = (),
        every: float | None = None,
        times: ArrayLike | None = None,
        seed: int | None = None,
        start: Run | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        step: float | None = None,
        max_step: float | None = None,
        logs: bool = False,
        threads: int | None = None,
        store: "str | os.PathLike[str] | None" = None,
        executor: Any = None,
        progress: bool = True,
    ) -> "xarray.Dataset":
        """Do many runs on all SIMD lanes and cores. The other options are those of `run`.

        Parameters
        ----------
        grid
            Values for each parameter. Every combination is run, and each is a dimension.
        cases
            A DataFrame, a dictionary of columns or a list of dictionaries: one run a row.
            Also ``(names, array)``, and SALib's ``(problem, samples)`` or ``ProblemSpec``.
        replicas
            Repeat each run with independent random streams, along the dimension ``replica``.
        record
            Signals to keep, at the times that `every` or `times` gives.
        start
            A paused run, from which all go on, with its parameters, tolerances and random
            streams, unless others are given. Signals are kept from its time on.
        logs
            Keep each run's table of jobs, in the variable ``job_table``.
        threads
            By default one for each core. The results do not depend on it.
        store
            A folder that the results go to as they come, which ``xarray.open_zarr`` reads. The
            same call does only what is missing there. Signals above 100 MB stay on disk.
        executor
            A ``dask.distributed.Client``, whose workers do the runs.

        Returns
        -------
        xarray.Dataset
            The metrics, the recorded signals and each run's ``status``. A failed run has NaN
            for its metrics. The attributes say which solver and which path ran, and why.
        """
        named = self._plain.parameters.named
        given = named(params, "params=")
        axes = None if grid is None else named(grid, "grid=")
        table = None if cases is None else named(table_columns(cases), "cases=")
        swept = [*(axes or ()), *(table or ())]
        if twice := given.keys() & swept:
            raise refusal(f"{min(twice)!r} is swept and also in params=", "Remove one of them.")
        if executor is not None:
            cluster.check_executor(executor)
            if threads is not None:
                mend = "Leave threads= out: the cluster's workers have their own."
                raise refusal("Both threads= and executor= are given", mend)
        threads = thread_count(threads)
        check_size(axes, table, replicas)
        origin = None if start is None else Origin.of(start, self, [*given, *swept], stop)
        given = {k: v for k, v in (start._named if start else {}).items() if k not in swept} | given
        build = self._build([*given, *swept])
        usual = start._options if start else {"rtol": DEFAULT_RTOL, "atol": DEFAULT_ATOL}
        asked = {"rtol": rtol, "atol": atol, "step": step, "max_step": max_step}
        solving = {k: usual.get(k) if v is None else v for k, v in asked.items()}
        settings = Settings.checked(build.plan, self._solver, stop, **solving)
        selection = Selection(build.plan, () if record is None else record)
        design = Design(
            build.parameters, axes, table, replicas, {*build.plan.graph.metrics, *selection.names}
        )
        if bool(selection.names) != (every is not None or times is not None):
            raise refusal(
                "A sweep keeps signals only with both record= and every=", "Give both, or neither."
            )
        reported = np.zeros(0)
        if selection.names:
            reported = options.report_times(settings.stop, every, times, len(selection.rows) + 2)
        first_replica = start._options["replica"] if start and seed is None else 0
        seed = seed if seed is not None else start._options["seed"] if start else 0
        if start:
            reported = reported[reported >= start.t * (1 - 4e-15)]
        sweep = Sweep(
            build,
            settings,
            design,
            given,
            reported,
            selection,
            seed,
            bool(logs),
            origin,
            first_replica,
        )
        if store is None:
            sweep.keep_in_memory()
        else:
            sweep.keep_in_store(store, self._fingerprint)
        self.interrupted = None
        try:
            if executor is None:
                sweep.on_threads(threads, progress)
            else:
                sweep.on_cluster(executor, pickle.dumps(self), progress)
        except BaseException:
            self.interrupted = sweep.dataset()
            raise
        sweep.warn_of_partial_failures()
        return sweep.dataset()

    def replay(
        self, study: "xarray.Dataset", at: Mapping[Any, Any] | None = None, **options: Any
    ) -> Result:
        """Repeat one run of a sweep, with all its signals and logs, to the same result.

        Parameters
        ----------
        study
            What `sweep` returned or stored, or a selection from it.
        at
            A value for each dimension that is left, as in ``{"K": 1.5, "replica": 3}``.
        **options
            Those of `run`, such as `every`. Any that the sweep had replace the sweep's, and
            `params` are added to its own. For a sweep from a paused run, give `start` alone.

        Raises
        ------
        SimulationError
            If the run fails, with the message that its status stands for.
        """
        named = self._plain.parameters.named
        run = replay.one_run(study, named(at, "at="))
        given = replay.arguments(run)
        params = given["params"] | named(options.get("params"), "params=")
        is_same, start = options.keys() <= {"start", *replay.REPORTING}, options.pop("start", None)
        if run.attrs.get("start") != (start._history() if isinstance(start, Run) else start):
            mend = (
                "Give start= the paused run that the sweep was given, and nothing for one without."
            )
            raise refusal("The sweep did not start from that", mend)
        try:
            if start:
                given["replica"] += int(run.attrs["first_replica"])
                result = start._branch(**(given | options | {"params": params}))
            else:
                result = self.run(**(given | options | {"params": params}))
        except SimulationError as error:
            if is_same:
                replay.compare(run, error.status, {})
            raise
        if is_same:
            replay.compare(run, "ok", result.metrics)
        return result
