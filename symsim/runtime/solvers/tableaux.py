"""The solvers, as tables of coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from symsim.runtime.solvers import dop853

Table: TypeAlias = Sequence[Sequence[float]]


@dataclass(frozen=True, eq=False)
class Tableau:
    """An explicit Runge-Kutta method whose last stage is the derivative at the step's end.

    Its dense output is the cubic through the values and slopes at both ends, plus
    `corrections`: weights of the stages for the polynomials s²(1-s)², s³(1-s)², s³(1-s)³, ...
    """

    order: int
    nodes: Sequence[float]
    stages: Table  # From the second stage on. The last row is the solution.
    errors: Table = ()
    error_order: int = 1  # The power of the step size that the error estimate goes with.
    dense_stages: Table = ()
    corrections: Table = ()
    stability_limit: float = math.inf  # Of |h λ|, a little inside the stable region.

    def __post_init__(self) -> None:
        rows = [*self.stages, *self.dense_stages, *self.errors, *self.corrections]
        sums = [*self.nodes[1:], *[0] * (len(self.errors) + len(self.corrections))]
        for row, expected in zip(rows, sums, strict=True):
            if abs(math.fsum(row) - expected) > 1e-15 * sum(map(abs, row)):
                raise ValueError(f"the row {row} of a tableau should sum to {expected}")

    def dense_weights(self) -> np.ndarray:
        """Weights of the stages for each power of the fraction of the step, from the first."""
        unit = np.eye(len(self.nodes))
        first, last, mean = unit[0], unit[len(self.stages)], self._padded(self.stages[-1])
        if self.order == 1:
            return mean[None]
        rows = [mean, first - mean, 2 * mean - first - last, *map(self._padded, self.corrections)]
        weights, basis = np.zeros((len(rows) + 1, len(self.nodes))), np.ones(1)
        for k, row in enumerate(rows):
            basis = np.convolve(basis, (1, -1) if k % 2 else (0, 1))
            weights[: len(basis)] += np.outer(basis, row)
        return weights[1:]

    def _padded(self, row: Sequence[float]) -> np.ndarray:
        return np.array([*row, *[0] * (len(self.nodes) - len(row))], float)


@dataclass(frozen=True)
class RosenbrockTableau:
    """A stiffly accurate Rosenbrock method: the last increment is the error estimate."""

    order: int
    gamma: float
    nodes: Sequence[float]
    time_weights: Sequence[float]
    state_weights: Table
    increment_weights: Table
    dense_weights: Table  # For the polynomials s(1-s), s²(1-s) and s³(1-s).


# fmt: off
EXPLICIT = {
    "euler": Tableau(order=1, nodes=(0, 1), stages=[(1,)]),
    "rk4": Tableau(
        order=4,
        nodes=(0, 1/2, 1/2, 1, 1),
        stages=[(1/2,), (0, 1/2), (0, 0, 1), (1/6, 1/3, 1/3, 1/6)],
    ),
    # Dormand and Prince (1980), with the dense output of Shampine (1986).
    "dopri5": Tableau(
        order=5,
        nodes=(0, 1/5, 3/10, 4/5, 8/9, 1, 1),
        stages=[
            (1/5,),
            (3/40, 9/40),
            (44/45, -56/15, 32/9),
            (19372/6561, -25360/2187, 64448/6561, -212/729),
            (9017/3168, -355/33, 46732/5247, 49/176, -5103/18656),
            (35/384, 0, 500/1113, 125/192, -2187/6784, 11/84),
        ],
        errors=[(71/57600, 0, -71/16695, 71/1920, -17253/339200, 22/525, -1/40)],
        error_order=5,
        corrections=[(
            -12715105075/11282082432, 0, 87487479700/32700410799, -10690763975/1880347072,
            701980252875/199316789632, -1453857185/822651844, 69997945/29380423,
        )],
        stability_limit=2.0,
    ),
    "dop853": Tableau(
        order=8,
        nodes=dop853.NODES,
        stages=dop853.STAGES,
        errors=dop853.ERRORS,
        error_order=8,
        dense_stages=dop853.DENSE_STAGES,
        corrections=dop853.CORRECTIONS,
        stability_limit=3.0,
    ),
}

_SIXTH = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
          0.030198172008377946)

# Steinebach (2023).
RODAS5P = RosenbrockTableau(
    order=5,
    gamma=0.21193756319429014,
    nodes=(0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664,
           1, 1, 1),
    time_weights=(0.21193756319429014, -0.42387512638858027, -0.3384627126235924,
                  1.8046452872882734, 2.325825639765069, 0, 0, 0),
    state_weights=[
        (),
        (3.0,),
        (2.849394379747939, 0.45842242204463923),
        (-6.954028509809101, 2.489845061869568, -10.358996098473584),
        (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
        _SIXTH,
        (*_SIXTH, 1),
        (*_SIXTH, 1, 1),
    ],
    increment_weights=[
        (),
        (-14.155112264123755,),
        (-17.97296035885952, -2.859693295451294),
        (147.12150275711716, -1.41221402718213, 71.68940251302358),
        (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
        (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
         -0.6610691825249471),
        (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
         -19.097331116725623, -28.087943162872662),
        (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
         -40.06618937091002, -54.66780262877968, -9.48861652309627),
    ],
    dense_weights=[
        (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
        (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
         20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
        (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
         -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
    ],
)
# fmt: on
