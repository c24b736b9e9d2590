"""Why tasks cannot be put into the equations."""

from symsim.compiler.tasks.symbolic.job import Effect, Job

_FIX_DATA = "For one case, such as the worst, give that timing a number or a parameter."
_FIX_CHANCE = "For one case, such as the worst, let parameters take away its spread or its chance."
COMMON_PERIOD = "Give the tasks periods with a short common multiple, and time to finish."


class ObstacleError(Exception):
    """`what` is a clause. `task` is the number of the one to blame."""

    def __init__(self, what: str, mend: str = "", task: int | None = None) -> None:
        super().__init__(what)
        self.what, self.mend, self.task = what, mend, task

    @property
    def sentence(self) -> str:
        return f"{self.what[0].upper()}{self.what[1:]}."


def irregular(job: Job, effect: Effect, cause: str) -> ObstacleError:
    """`cause` is "data" or "chance"."""
    reason = "is random" if cause == "chance" else "depends on data"
    call = "step" if effect.kind == "toggle" else effect.kind
    what = f"the timing of task {job.name!r} {reason}, at rt.{call} ({effect.line})"
    return ObstacleError(what, _FIX_CHANCE if cause == "chance" else _FIX_DATA, job.number)
