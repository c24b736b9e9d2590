"""The transport delay."""

from typing import Any

from symsim.model.block import Block, Input, Output, Parameter
from symsim.model.expressions import Delayed, Expression


class Delay(Block):
    """The transport delay ``y(t) = u(t - tau)``, and ``y = history`` before `tau`.

    Jumps and corners come out as such. It may close a loop, and be far shorter than a step.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.Delay(1.5, history=-1))
    >>> m.connect(ss.t, y)
    >>> m.compile().run(3, every=1)[y]
    array([-1. , -1. ,  0.5,  1.5])
    """

    tau = Parameter()
    history = Parameter()
    u = Input()
    y = Output()

    def __init__(self, tau: Expression, history: Expression = 0.0) -> None:
        super().__init__(tau=tau, history=history)

    def equations(self) -> dict[Any, Any]:
        return {self.y: Delayed(self.u, self.tau, self.history)}

    def requirements(self) -> dict[str, Any]:
        return {"delay tau must not be negative": self.tau >= 0}
