"""How much of a system's accuracy is left in the coefficients of its polynomials."""

import math

import numpy as np

EPSILON = float(np.finfo(float).eps)
BESIDE = 1e-4  # How far from the edge of stability responses are read, since a pole may be on it.


@np.errstate(all="ignore")
def root_uncertainties(polynomial: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """How far rounding of the coefficients may move each root, be it simple or repeated."""
    noise = EPSILON * np.polyval(np.abs(polynomial), np.abs(roots))
    least, taylor = np.full(len(roots), math.inf), polynomial
    for k in range(1, len(polynomial)):
        taylor = np.polyder(taylor) / k
        least = np.fmin(least, (noise / np.abs(np.polyval(taylor, roots))) ** (1 / k))
    return least


@np.errstate(all="ignore")
def rounding_error(den: np.ndarray, is_sampled: bool) -> float:
    """The share by which rounding of a denominator's coefficients may change the response."""
    sizes = np.abs(den)
    if is_sampled:
        # Poles at 1 are integrators, whose response has no size to compare with.
        while len(den) > 1 and abs(math.fsum(den)) <= EPSILON * sizes.sum():
            den = np.cumsum(den)[:-1]
        points = (1 + BESIDE) * np.exp(1j * np.angle(np.roots(den)))
    else:
        roots = np.roots(den)
        points = (BESIDE + 1j) * np.abs(roots[roots != 0])
    errors = EPSILON * np.polyval(sizes, np.abs(points)) / np.abs(np.polyval(den, points))
    return float(np.fmax.reduce(errors, initial=0.0))
