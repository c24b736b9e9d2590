"""Library blocks as release 0.1.0 defined them, where that has changed since.

Its runs and stores know their model only by a digest of all its equations. So when the ports or
equations of a block change, its former class goes here, for working out that digest and no more.
"""

from typing import Any

import sympy as sp

from symsim.blocks import continuous, nonlinear
from symsim.model.block import Block, Input, Output, Parameter
from symsim.model.expressions import Expression, Previous, der


class Integrator(continuous.Integrator):
    def equations(self) -> dict[Any, Any]:
        x, u, stops = self.x, self.u, []
        if self.lower is not None:
            stops.append((0, (x <= self.lower) & (u < 0)))
        if self.upper is not None:
            stops.append((0, (x >= self.upper) & (u > 0)))
        rate = sp.Piecewise(*stops, (u, True), evaluate=False) if stops else u
        return super().equations() | {der(x): rate}


class Relay(nonlinear.Relay):
    def equations(self) -> dict[Any, Any]:
        last = Previous(self.y, sp.Piecewise((self.high, self.starts_on > 0), (self.low, True)))
        branches = (self.high, self.u >= self.on), (self.low, self.u <= self.off), (last, True)
        return {self.y: sp.Piecewise(*branches)}


class Friction(Block):
    coulomb = Parameter()
    viscous = Parameter()
    band = Parameter()
    u = Input()
    y = Output()

    def __init__(
        self, coulomb: Expression, viscous: Expression = 0.0, band: Expression = 1e-8
    ) -> None:
        super().__init__(coulomb=coulomb, viscous=viscous, band=band)

    def equations(self) -> dict[Any, Any]:
        dry = self.coulomb * nonlinear.clip(self.u / self.band, -1, 1)
        return {self.y: dry + self.viscous * self.u}

    def requirements(self) -> dict[str, Any]:
        return {"band must be positive": self.band > 0}


FORMER: dict[str, type[Block]] = {kind.__name__: kind for kind in (Integrator, Relay, Friction)}
