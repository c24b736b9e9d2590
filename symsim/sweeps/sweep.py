"""Many runs, on lanes and threads or on a cluster, into a labelled dataset."""

import contextlib
import hashlib
import os
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.garbage import uncollected
from symsim.host.build import Build
from symsim.host.options import Settings, refusal, stream_key, whole
from symsim.host.progress import Progress
from symsim.host.workspace import Workspace
from symsim.results.result import Selection
from symsim.runs.paused import Origin
from symsim.runtime import status
from symsim.sweeps import cluster, replay
from symsim.sweeps.backlog import Backlog
from symsim.sweeps.design import Design
from symsim.sweeps.job import STATUS_NAMES, Job
from symsim.sweeps.memory import JOB_TABLE, Layout, MemorySink
from symsim.sweeps.store import Store

if TYPE_CHECKING:
    import xarray

MOST_THREADS = 1024


class _CancelledError(Exception):
    pass


def thread_count(threads: Any) -> int:
    if threads is not None:
        return min(whole("threads", threads, 1), MOST_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sweep:
    """Call `keep_in_memory` or `keep_in_store`, then `on_threads` or `on_cluster`."""

    keeper: MemorySink | Store

    def __init__(
        self,
        build: Build,
        settings: Settings,
        design: Design,
        params: Mapping[str, Any],
        times: np.ndarray,
        selection: Selection,
        seed: int,
        logs: bool,
        origin: Origin | None,
        first_replica: int,
    ) -> None:
        self._build, self._design, self._key = build, design, stream_key(seed) + first_replica
        if origin and logs:
            raise refusal(
                "Both start= and logs=True are given", "Replay the runs whose logs you need."
            )
        graph, values = build.plan.graph, build.parameters.values(params)
        metrics = list(graph.metrics)
        if clash := (set(selection.names) & {*metrics, *design.dims, *design.coords, "status"}):
            what = f"{min(clash)!r} is a recorded signal, and also a metric, parameter or status"
            raise refusal(what, "Record it by its full path, as in 'block.port'.")
        if logs and (not graph.realtime or JOB_TABLE in {*metrics, *design.coords}):
            raise refusal(
                "logs=True is of no use here", f"It needs a kernel, and the name {JOB_TABLE!r}."
            )
        self._job = job = Job(
            settings,
            values,
            design.rows,
            times,
            selection.rows,
            len(metrics),
            logs,
            design.count,
            origin,
        )
        self._layout, self._names = Layout(job, metrics, selection), (*params, *design.swept)
        self._attrs = {"model": graph.name, **replay.attributes(settings, params, design, seed)}
        self._attrs |= {"start": origin.history, "first_replica": first_replica} if origin else {}
        self.path, self.threads = job.path(build), 0

    def keep_in_memory(self) -> None:
        self.keeper = MemorySink(self._layout)

    def keep_in_store(self, path: Any, fingerprint: str) -> None:
        recorded = repr(sorted(self._layout.signals)).encode() + self._job.times.tobytes()
        identity = {
            "fingerprint": fingerprint,
            "design": self._design.digest(),
            "record": hashlib.sha256(recorded).hexdigest(),
        }
        self.keeper = Store(path, self._layout, self._design, self._attrs | identity)

    def inputs(self, chunk: range) -> tuple[np.ndarray, np.ndarray]:
        """The swept parameters' values, and the seeds."""
        values, replicas = self._design.chunk(chunk.start, chunk.stop)
        return values, replicas + self._key

    def on_threads(self, threads: int, progress: bool) -> None:
        backlog, width = Backlog(self.keeper.missing), self.path[0]
        self.threads = min(threads, -(-backlog.total // width))
        if self.threads:
            # Compiling happens here, where Ctrl-C is heard, and before the bar's clock starts.
            workspaces = [self._job.workspace(self._build, width) for _ in range(self.threads)]
            with self._bar(progress) as show:
                _Team(self, self._job, backlog, workspaces).compute(show)
            for workspace in workspaces:
                self._build.give_back(workspace, logs=False)

    def on_cluster(self, client: Any, simulator: bytes, progress: bool) -> None:
        if self.keeper.missing:
            order = cluster.Order(simulator, self._names, self._job)
            with self._bar(progress) as show:
                cluster.Dispatcher(self, client, order).compute(show)

    @contextlib.contextmanager
    def _bar(self, shown: bool) -> Any:
        count = self._design.count
        earlier = count - sum(map(len, self.keeper.missing))
        with contextlib.closing(Progress(self._attrs["model"], count, " runs", shown)) as bar:
            yield lambda done: bar.reach(earlier + done)

    def dataset(self) -> "xarray.Dataset":
        with uncollected():
            import xarray

        design, layout, columns = self._design, self._layout, self.keeper.columns()
        columns["status"] = STATUS_NAMES[columns["status"]]
        for name, values in columns.items():
            if isinstance(values, np.ndarray):
                dims, shape = [*design.dims, *layout.own_dims(name)], values.shape[1:]
                # With fastpath, or xarray would have pandas look at every string.
                values = values.reshape(*design.shape, *shape)
                columns[name] = xarray.Variable(dims, values, fastpath=True)
        coords: dict[str, Any] = dict(design.coords)
        if layout.signals:
            coords["t"] = ("t", self._job.times, {"units": "s"})
        (width, reason), stiff_runs = self.path, self.keeper.stiff_runs
        attrs = self._attrs | {
            "solver": self._build.solver_name(self._job.settings, stiff_runs > 0),
            **({"stiff_runs": stiff_runs} if isinstance(self.keeper, MemorySink) else {}),
            "path": "lanes" if width > 1 else "threads",
            "path_reason": reason,
            "lanes": width,
            "threads": self.threads,
        }
        return xarray.Dataset(columns, coords, attrs)

    def warn_of_partial_failures(self) -> None:
        """Where only some replicas fail, xarray's mean would look sound and be biased."""
        if self._design.replicas > 1:
            failed = self.keeper.statuses.reshape(-1, self._design.replicas) != status.OK
            if (failed.any(axis=1) & ~failed.all(axis=1)).any():
                warnings.warn(
                    f"{failed.sum():,} of {failed.size:,} runs failed, and have NaN for their "
                    "metrics. xarray's mean leaves them out without a word; ss.summarise counts "
                    "them.",
                    stacklevel=3,
                )


class _Team:
    """A thread for each workspace. The calling one works too, and minds the bar and Ctrl-C."""

    def __init__(
        self, sweep: Sweep, job: Job, backlog: Backlog, workspaces: list[Workspace]
    ) -> None:
        self._sweep, self._job, self._backlog = sweep, job, backlog
        self._done = dict.fromkeys(workspaces, 0)
        self._lock, self._cancelled = threading.Lock(), False

    def compute(self, reach: Callable[[int], None]) -> None:
        def show() -> None:
            reach(sum(self._done.values()))

        own, *others = self._done
        with ThreadPoolExecutor(len(self._done)) as pool:
            try:
                helpers = [pool.submit(self._help, workspace) for workspace in others]
                with contextlib.suppress(_CancelledError):
                    self._work(own, show)
                for helper in helpers:
                    while not _settled(helper):
                        show()
            finally:
                self._cancelled = True

    def _help(self, workspace: Workspace) -> None:
        try:
            self._work(workspace, lambda: None)
        except _CancelledError:
            pass
        except BaseException:
            self._cancelled = True
            raise

    def _next_chunk(self, width: int) -> range | None:
        """Chunks shrink towards the end, so that the threads finish together."""
        backlog, threads = self._backlog, len(self._done)
        share = backlog.left // (1 if threads == 1 else 2 * threads)
        size = min(max(share, backlog.total // (8 * threads)), self._sweep.keeper.largest_chunk)
        return backlog.take(1 if self._job.logs else size, width)

    def _work(self, workspace: Workspace, show: Callable[[], None]) -> None:
        cases, keeper, finished = workspace.run.cases, self._sweep.keeper, 0

        def pause() -> None:
            if self._cancelled:
                raise _CancelledError
            self._done[workspace] = finished + min(cases.first, cases.count)
            show()

        while chunk := self._next_chunk(workspace.width):
            outcome = keeper.room(chunk)
            stiff_runs = self._job.compute(workspace, *self._sweep.inputs(chunk), outcome, pause)
            with self._lock:
                keeper.keep(chunk, outcome, stiff_runs)
            pause()
            finished += len(chunk)


def _settled(helper: Any) -> bool:
    try:
        helper.result(timeout=0.1)
    except TimeoutError:
        return False
    return True
