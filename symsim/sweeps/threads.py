"""A sweep's chunks on the threads of this process."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from codegen.native.target import usable_cores
from symsim.checks import whole
from symsim.host.build import Build
from symsim.host.workspace import Workspace
from symsim.sweeps.backlog import Backlog
from symsim.sweeps.work import Work

MOST_THREADS = 1024


class _CancelledError(Exception):
    pass


def thread_count(threads: Any) -> int:
    if threads is not None:
        return min(whole("threads", threads, 1), MOST_THREADS)
    return usable_cores()


class Team:
    """A thread for each workspace. The calling one works too, and minds the bar and Ctrl-C."""

    def __init__(
        self, work: Work, build: Build, backlog: Backlog, workspaces: list[Workspace]
    ) -> None:
        self._work, self._build, self._backlog = work, build, backlog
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
                    self._take_chunks(own, show)
                for helper in helpers:
                    while not _settled(helper):
                        show()
            finally:
                self._cancelled = True

    def _help(self, workspace: Workspace) -> None:
        try:
            self._take_chunks(workspace, lambda: None)
        except _CancelledError:
            pass
        except BaseException:
            self._cancelled = True
            raise

    def _next_chunk(self, width: int) -> range | None:
        """Chunks shrink towards the end, so that the threads finish together."""
        backlog, threads = self._backlog, len(self._done)
        share = backlog.left // (1 if threads == 1 else 2 * threads)
        size = min(max(share, backlog.total // (8 * threads)), self._work.sink.largest_chunk)
        return backlog.take(1 if self._work.job.logs else size, width)

    def _take_chunks(self, workspace: Workspace, show: Callable[[], None]) -> None:
        cases, sink, finished = workspace.run.cases, self._work.sink, 0
        spent = workspace.specialiser.spent

        def pause() -> None:
            if self._cancelled:
                raise _CancelledError
            done = self._done[workspace] = finished + min(cases.first, cases.count)
            if done:
                left = self._backlog.total - sum(self._done.values())
                workspace.specialiser.foresee(left * (workspace.specialiser.spent - spent) / done)
            show()

        while chunk := self._next_chunk(workspace.width):
            inputs, outcome = self._work.inputs(chunk), sink.room(chunk)
            tally = self._work.job.compute(self._build, workspace, *inputs, outcome, pause)
            with self._lock:
                self._work.keep(chunk, outcome, tally)
            pause()
            finished += len(chunk)


def _settled(helper: Any) -> bool:
    try:
        helper.result(timeout=0.1)
    except TimeoutError:
        return False
    return True
