"""A compiled model."""

import functools
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from codegen.printer import comment
from symsim.errors import SimulationError
from symsim.model.definition import Definition
from symsim.study import cluster, options, pickling, replay
from symsim.study.build import Build
from symsim.study.design import Design, check_size, table_columns
from symsim.study.fingerprint import fingerprint
from symsim.study.options import DEFAULT_ATOL, DEFAULT_RTOL, Settings, refusal
from symsim.study.result import Result, Selection
from symsim.study.single import Runner
from symsim.study.sweep import Sweep, thread_count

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
        stop: float,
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
        """Simulate from time 0 up to and including `stop`.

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
            result = runner.run(given, seed, options.whole("replica", replica, 0), progress)
        finally:
            self.interrupted = runner.interrupted
        if runner.is_reusable:
            self._recent["run"] = key, runner
        return result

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
        seed: int = 0,
        rtol: float = DEFAULT_RTOL,
        atol: float = DEFAULT_ATOL,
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
        build = self._build([*given, *swept])
        settings = Settings.checked(build.plan, self._solver, stop, rtol, atol, step, max_step)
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
        sweep = Sweep(build, settings, design, given, reported, selection, seed, bool(logs))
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
            `params` are added to its own.

        Raises
        ------
        SimulationError
            If the run fails, with the message that its status stands for.
        """
        named = self._plain.parameters.named
        run = replay.one_run(study, named(at, "at="))
        given = replay.arguments(run)
        params = given["params"] | named(options.get("params"), "params=")
        is_same = options.keys() <= replay.REPORTING
        try:
            result = self.run(**(given | options | {"params": params}))
        except SimulationError as error:
            if is_same:
                replay.compare(run, error.status, {})
            raise
        if is_same:
            replay.compare(run, "ok", result.metrics)
        return result
