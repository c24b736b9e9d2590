"""Systems of python-control and scipy.signal as blocks."""

from typing import Any

import numpy as np

from symsim.blocks.arithmetic import Gain
from symsim.blocks.continuous import StateSpace, TransferFunction
from symsim.blocks.filters import ZeroPoleGain
from symsim.blocks.sampled import DiscreteStateSpace, DiscreteTransferFunction
from symsim.errors import mistake


def as_block(system: Any) -> Any:
    """Anything else is returned as it is. Neither package is imported for that."""
    packages = {base.__module__.partition(".")[0] for base in type(system).__mro__}
    if not packages & {"control", "scipy"} or not hasattr(system, "dt"):
        return system
    if system.dt is True:
        raise mistake("The sampled system has no sampling time", "Give it one with dt=.")
    period = system.dt or None
    if hasattr(system, "A"):
        return _state_space(system.A, system.B, system.C, system.D, period)
    if hasattr(system, "gain"):
        return (
            _from_scipy(system.to_tf())
            if period
            else ZeroPoleGain(system.zeros, system.poles, system.gain)
        )
    if not hasattr(system, "num"):
        return system
    return _from_scipy(system) if "scipy" in packages else _rational(system.num, system.den, period)


def _from_scipy(system: Any) -> Any:
    numerators = np.atleast_2d(system.num)
    return _rational([[num] for num in numerators], [[system.den]] * len(numerators), system.dt)


def _state_space(a: Any, b: Any, c: Any, d: Any, period: float | None) -> Any:
    if not np.size(a):
        if not period:
            return Gain(d)
        a, b, c = 0.0, np.zeros((1, d.shape[1])), np.zeros((len(d), 1))
    return DiscreteStateSpace(a, b, c, d, period) if period else StateSpace(a, b, c, d)


def _rational(num: Any, den: Any, period: float | None) -> Any:
    """From tables of polynomials, by output and input."""
    outputs, inputs = len(num), len(num[0])
    if outputs == inputs == 1:
        if period:
            return DiscreteTransferFunction(num[0][0], den[0][0], period)
        return TransferFunction(num[0][0], den[0][0])
    from scipy import linalg, signal

    places = [(i, j) for i, j in np.ndindex(outputs, inputs) if np.any(num[i][j])]
    for i, j in places:
        _rational([[num[i][j]]], [[den[i][j]]], period)  # Refuses one that is improper.
    parts = [signal.tf2ss(num[i][j], den[i][j]) for i, j in places]
    a, b, c, d = (linalg.block_diag(*matrices) for matrices in zip(*parts, strict=True))
    spread = np.eye(inputs)[[j for _, j in places]]
    collect = np.eye(outputs)[:, [i for i, _ in places]]
    return _state_space(a, b @ spread, collect @ c, collect @ d @ spread, period)
