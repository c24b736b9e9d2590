"""The transport delay."""

from typing import Any

from symsim.model.block import Block, Input, Output, Parameter
from symsim.model.expressions import Delayed, Expression


class Delay(Block):
    """The transport delay ``y(t) = u(t - tau)``, and ``y = history`` before `tau`.

    Jumps and corners come out as such. It may close a loop, and be far shorter than a step.

    `tau` may be any signal, down to 0. All of the past is then kept, unless `longest` says how
    long `tau` can be; a longer or a negative one ends the run. In a `history`, ``ss.t`` is the
    time before the start at which `u` is read, and a state or a held value is as at the start.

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

    def __init__(
        self, tau: Expression, history: Expression = 0.0, longest: Expression = None
    ) -> None:
        super().__init__(tau=tau, history=history)
        self.longest = None if longest is None else Parameter(longest)

    def equations(self) -> dict[Any, Any]:
        bound = [] if self.longest is None else [self.longest]
        return {self.y: Delayed(self.u, self.tau, self.history, *bound)}

    def requirements(self) -> dict[str, Any]:
        requirements = {"delay tau must not be negative": self.tau >= 0}
        if self.longest is not None:
            requirements["delay tau must not be above longest"] = self.tau <= self.longest
        return requirements
