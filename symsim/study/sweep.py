"""Many runs, on lanes and threads, into a labelled dataset."""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.native import cpu
from symsim.runtime import status
from symsim.study.build import Build
from symsim.study.design import Design
from symsim.study.options import Settings, check_memory, refusal, stream_key, whole
from symsim.study.progress import Progress
from symsim.study.result import Selection
from symsim.study.schedule import Schedule
from symsim.study.workspace import Workspace, rows_per_lane

if TYPE_CHECKING:
    import xarray

FEWEST_RUNS_ON_LANES = 4
MOST_ROWS_ON_LANES = 400_000  # Beyond this a batch no longer fits any cache.
LARGEST_CHUNK = 16_384
MOST_THREADS = 1024
JOB_TABLE = "job_table"
NOT_RUN = len(status.NAMES)
STATUS_NAMES = np.array([*status.NAMES, "not run"], object)


class _CancelledError(Exception):
    pass


def choose_path(build: Build, runs: int, logs: bool) -> tuple[int, str]:
    """The number of lanes, and the reason for it."""
    if not build.code.jit:
        return 1, "the model was compiled with jit=False"
    if logs:
        return 1, "each run keeps its log"
    if runs < FEWEST_RUNS_ON_LANES:
        return 1, "there are too few runs to fill the lanes"
    if rows_per_lane(build.plan, build.program) > MOST_ROWS_ON_LANES:
        return 1, "the model is too large for several runs of it to share a CPU's cache"
    reason = "every run has a lane, with its own time and step size"
    if build.program.lane_by_lane:
        reason += f"; {', '.join(build.program.lane_by_lane)} must be computed lane by lane"
    return cpu.sweep_width(), reason


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sweep:
    def __init__(
        self,
        build: Build,
        settings: Settings,
        design: Design,
        params: Mapping[str, Any],
        times: np.ndarray,
        selection: Selection,
        seed: int,
        threads: Any,
        logs: bool,
    ) -> None:
        self._build, self._settings, self._design = build, settings, design
        self._times, self._selection, self._seed = times, selection, seed
        self._values, self._key = build.parameters.values(params), stream_key(seed)
        metrics, count = build.plan.graph.metrics, design.count
        if clash := (set(selection.names) & {*metrics, *design.dims, *design.coords, "status"}):
            what = f"{min(clash)!r} is a recorded signal, and also a metric, parameter or status"
            raise refusal(what, "Record it by its full path, as in 'block.port'.")
        if logs and (not build.plan.graph.realtime or JOB_TABLE in {*metrics, *design.coords}):
            raise refusal(
                "logs=True is of no use here", f"It needs a kernel, and the name {JOB_TABLE!r}."
            )
        per_run = 2 + len(metrics) + len(selection.rows) * len(times)
        check_memory(count * per_run, "Sweep fewer values, or record less.", f"{count:,} runs")
        self._width, self._reason = choose_path(build, count, logs)
        batches = -(-count // self._width)
        self._threads = min(
            _cores() if threads is None else whole("threads", threads, 1), batches, MOST_THREADS
        )

        self._statuses = np.full(count, NOT_RUN, np.int64)
        self._metrics = np.full((count, len(metrics)), np.nan)
        self._traces = np.full((count, len(selection.rows), len(times)), np.nan)
        self._jobs = np.empty(count if logs else 0, object)
        self._lock, self._cancelled = threading.Lock(), False
        self._handed_out = self._stiff_runs = 0
        self._done: dict[Workspace, int] = {}

    def compute(self, progress: bool) -> None:
        """The calling thread works too, and looks after the progress bar and Ctrl-C."""
        build, settings = self._build, self._settings
        # Compiling happens here, where Ctrl-C is heard, and before the bar's clock starts.
        own, *others = [build.borrow(self._width, logs=False) for _ in range(self._threads)]
        for workspace in (own, *others):
            workspace.prepare(
                settings,
                self._values,
                self._times,
                self._selection.rows,
                len(self._jobs) > 0,
                infers_misses=False,
            )
        bar = Progress(build.plan.graph.name, self._design.count, " runs", progress)

        def show() -> None:
            bar.reach(sum(list(self._done.values())))

        with contextlib.closing(bar), ThreadPoolExecutor(self._threads) as pool:
            try:
                helpers = [pool.submit(self._work, workspace, lambda: None) for workspace in others]
                self._work(own, show)
                for helper in helpers:
                    while not _settled(helper):
                        show()
            finally:
                self._cancelled = True

    def _next_chunk(self) -> slice | None:
        """Chunks shrink towards the end, so that the threads finish together."""
        count, width = self._design.count, self._width
        with self._lock:
            start = self._handed_out
            share = (count - start) // (1 if self._threads == 1 else 2 * self._threads)
            size = min(max(share, count // (8 * self._threads), 1), LARGEST_CHUNK)
            size = 1 if len(self._jobs) else size
            self._handed_out = min(count, start + -(-size // width) * width)
            return slice(start, self._handed_out) if start < count else None

    def _work(self, workspace: Workspace, show: Callable[[], None]) -> None:
        cases, finished = workspace.run.cases, 0

        def pause() -> None:
            if self._cancelled:
                raise _CancelledError
            self._done[workspace] = finished + min(cases.first, cases.count)
            show()

        while chunk := self._next_chunk():
            values, replicas = self._design.chunk(chunk.start, chunk.stop)
            results = self._statuses[chunk], self._metrics[chunk], self._traces[chunk]
            workspace.load(self._design.rows, values, replicas + self._key, results)
            workspace.finish(pause)
            if len(self._jobs) and (realtime := self._build.plan.graph.realtime):
                run = workspace.run
                self._jobs[chunk.start] = Schedule(realtime, run.link.worlds[0], float(run.t)).jobs
            pause()
            finished += cases.count
            with self._lock:
                self._stiff_runs += cases.stiff_count
        self._build.give_back(workspace, logs=False)

    def dataset(self) -> "xarray.Dataset":
        import xarray

        design, graph, dims = self._design, self._build.plan.graph, self._design.dims
        variables: dict[str, Any] = {
            name: (dims, self._metrics[:, k].reshape(design.shape))
            for k, name in enumerate(graph.metrics)
        }
        coords = dict(design.coords)
        if "replica" in dims:
            coords["replica"] = np.arange(design.replicas)
        for name in self._selection.names:
            values = self._selection.take(self._traces, name)
            axes = [f"{name}_axis_{i}" for i in range(1, values.ndim - 1)]
            variables[name] = (
                [*dims, "t", *axes],
                values.reshape(*design.shape, *values.shape[1:]),
            )
            coords["t"] = ("t", self._times, {"units": "s"})
        if len(self._jobs):
            variables[JOB_TABLE] = xarray.Variable(
                dims, self._jobs.reshape(design.shape), fastpath=True
            )
        # As a Variable, or xarray would have pandas look at every string.
        names = STATUS_NAMES[self._statuses].reshape(design.shape)
        variables["status"] = xarray.Variable(dims, names, fastpath=True)
        attrs = {
            "model": graph.name,
            "solver": self._build.solver_name(self._settings, self._stiff_runs > 0),
            "stiff_runs": self._stiff_runs,
            "seed": self._seed,
            "path": "lanes" if self._width > 1 else "threads",
            "path_reason": self._reason,
            "lanes": self._width,
            "threads": self._threads,
        }
        return xarray.Dataset(variables, coords, attrs)


def _settled(helper: Any) -> bool:
    try:
        helper.result(timeout=0.1)
    except TimeoutError:
        return False
    return True
