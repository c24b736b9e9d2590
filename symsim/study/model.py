"""The model as users meet it: a diagram that can also be read and compiled."""

from typing import Any

from symsim.blocks.foreign import as_block
from symsim.compiler import pipeline
from symsim.compiler.equations import Equations
from symsim.model.definition import Definition
from symsim.model.model import Diagram
from symsim.study.simulator import Simulator


class Model(Diagram):
    """A graph of blocks. The order of adding and connecting changes nothing.

    Parameters
    ----------
    resolution
        The length of the ticks that clocks count, in seconds. There is room for 9.2e18 of them.
        A subsystem uses that of the outermost model.
    """

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {len(self._definition.children)} blocks)"

    def equations(self) -> Equations:
        """The simplified equations."""
        with pipeline.running():
            return Equations(pipeline.derive(self._snapshot(), self.resolution))

    def compile(self, solver: str = "auto", *, jit: bool = True) -> Simulator:
        """Check the model and generate its code. Machine code is made when it is first used.

        Parameters
        ----------
        solver
            ``"auto"`` advances linear parts exactly and the rest adaptively, and changes to the
            stiff solver when that pays. Or name one: ``"dopri5"``, ``"dop853"``, the stiff
            ``"rodas5p"``, or the fixed-step ``"euler"`` and ``"rk4"``.
        jit
            False runs the same code as plain Python, for a debugger.
        """
        return Simulator(self._snapshot(), self.resolution, solver, jit)

    def _describe(self, block: Any, name: str) -> Definition:
        return super()._describe(as_block(block), name)
