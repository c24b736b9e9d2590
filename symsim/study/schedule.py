"""What the kernels of one run did, as tables."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim.compiler.kernels import Realtime
from symsim.runtime.clocks import LAST_TICK
from symsim.runtime.kernel import codes
from symsim.runtime.kernel.state import World
from symsim.study.options import refusal

if TYPE_CHECKING:
    import pandas as pd


class Schedule:
    def __init__(self, realtime: Realtime, world: World, end: float) -> None:
        self.realtime, self.end, self._rate = realtime, end, world.ticks_per_second
        log = np.asarray(world.log)[: world.log_used]
        # A world that is ahead of a plant that failed has logged what never happened.
        self._entries = (
            log[log["tick"] <= end * self._rate * (1 + 1e-15) + 0.5] if world.keeps_log else None
        )
        self.timed_misses = bool(world.times_misses)
        self._tasks = np.array(world.tasks)

    @property
    def _log(self) -> np.ndarray:
        if self._entries is None:
            raise refusal("This run kept no log", "Leave logs= out.")
        return self._entries

    def _by_task(self, *kinds: int) -> list[np.ndarray]:
        entries = self._log[np.isin(self._log["what"], kinds)]
        entries = entries[np.argsort(entries["who"], kind="stable")]
        return np.split(entries, np.searchsorted(entries["who"], np.arange(1, len(self._tasks))))

    @functools.cached_property
    def jobs(self) -> "pd.DataFrame":
        import pandas as pd

        kinds = (
            codes.RELEASED,
            codes.STARTED,
            codes.FINISHED,
            codes.KILLED,
            codes.NEW_DEADLINE,
        )
        tables = [self._jobs_of(entries) for entries in self._by_task(*kinds)]
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        owners = np.repeat(np.arange(len(tables)), [len(table["release"]) for table in tables])
        names = np.array([info[:2] for info in self.realtime.tasks], object).reshape(-1, 2)[owners]
        frame = pd.DataFrame({"kernel": names[:, 0], "task": names[:, 1], **columns})
        return frame.sort_values("release", kind="stable", ignore_index=True)

    def _jobs_of(self, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Jobs end in order, so the number that have ended says which one an entry is for."""
        what, times = entries["what"], entries["tick"] / self._rate
        is_end = (what == codes.FINISHED) | (what == codes.KILLED)
        job, released = np.cumsum(is_end) - is_end, what == codes.RELEASED

        def column(kind: int, values: np.ndarray, start: Any = np.nan) -> np.ndarray:
            result = np.array(np.broadcast_to(start, released.sum()), float)
            result[job[what == kind]] = values[what == kind]
            return result

        ticks = column(codes.NEW_DEADLINE, entries["value"], entries["value"][released])
        deadlines = np.where(ticks < LAST_TICK, ticks / self._rate, np.inf)
        missed = deadlines <= self.end
        missed[job[is_end]] = entries["value"][is_end] > 0
        return {
            "release": times[released],
            "start": column(codes.STARTED, times),
            "finish": column(codes.FINISHED, times),
            "deadline": deadlines,
            "missed": missed,
            "killed": column(codes.KILLED, times),
        }

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        tasks = self._tasks
        finished = np.where(tasks["finished"] > 0, tasks["finished"], np.nan)
        shortest, longest = (
            tasks[name] * (finished / finished) / self._rate
            for name in ("min_response", "max_response")
        )
        figures = (
            tasks["finished"],
            tasks["misses"],
            tasks["total_response"] / finished / self._rate,
        )
        spans = shortest, longest, longest - shortest, tasks["busy"] / max(self.end * self._rate, 1)
        names = [[getattr(info, key) for info in self.realtime.tasks] for key in ("kernel", "name")]
        index = pd.MultiIndex.from_arrays(names, names=["kernel", "task"])
        return pd.DataFrame(dict(zip(codes.FIGURES, (*figures, *spans), strict=True)), index)

    @functools.cached_property
    def logs(self) -> dict[str, "pd.Series"]:
        import pandas as pd

        entries, series = self._log[self._log["what"] == codes.LOGGED], {}
        for number, name in enumerate(self.realtime.logs):
            own = entries[entries["who"] == number]
            series[name] = pd.Series(
                own["value"], pd.Index(own["tick"] / self._rate, name="t"), name=name
            )
        return series

    def misses(self, kernel: str, t: np.ndarray) -> np.ndarray:
        jobs = self.jobs[(self.jobs["kernel"] == kernel) & self.jobs["missed"]]
        return np.searchsorted(np.sort(jobs["deadline"]), t + 0.5 / self._rate).astype(float)

    def states(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each task: when its state changed, then the end; and the states between."""
        changes = self._by_task(codes.IDLE, codes.READY, codes.RUNNING, codes.BLOCKED)
        return [(np.append(each["tick"] / self._rate, self.end), each["what"]) for each in changes]
