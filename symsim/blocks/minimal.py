"""A state-space form of a transfer matrix with as few states as it has poles.

The poles are put in groups of neighbours, so that no root has to be called simple or repeated, and
a slow pole is never compared with a fast one. The moments of each group make a Hankel matrix, whose
rank is the group's order (Ho and Kalman), leaving out what rounding of the coefficients explains.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from symsim.blocks.conditioning import EPSILON, root_uncertainties, rounding_error

# Numerator and denominator, by output and input. An entry that is zero is left out.
Entries = Mapping[tuple[int, int], tuple[np.ndarray, np.ndarray]]

NEAR = 0.05  # Of the distance from the edge of stability.
ROUNDING = 64 * EPSILON  # Coefficients are mostly the results of other arithmetic.
LARGEST_ERROR = 1e-8  # Of an entry's peak.


class Realisation(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


class _Entry(NamedTuple):
    num: np.ndarray  # Over a monic denominator.
    poles: np.ndarray
    groups: np.ndarray  # The number of each pole's group.


def minimal_realisation(entries: Entries, shape: tuple[int, int], is_sampled: bool) -> Realisation:
    roots = [np.roots(den).astype(complex) for _, den in entries.values()]
    poles = np.concatenate([np.zeros(0, complex), *roots])
    doubts = np.concatenate([[], *map(root_uncertainties, (e[1] for e in entries.values()), roots)])
    margins = np.abs(np.abs(poles) - 1 if is_sampled else poles.real)
    reaches = np.maximum(NEAR * margins, 1e3 * doubts)
    is_near = np.abs(poles[:, None] - poles) <= np.maximum(reaches[:, None], reaches)
    count, groups = connected_components(is_near) if len(poles) else (0, np.zeros(0, int))

    def factored(num: np.ndarray, den: np.ndarray) -> _Entry:
        own = np.roots(den).astype(complex)
        nearest = [np.abs(poles - pole).argmin() for pole in own]
        return _Entry(num / den[0], own, groups[np.array(nearest, int)])

    random = np.random.default_rng(0)
    versions = [
        {
            place: factored(*(p * (1 + error * random.uniform(-1, 1, len(p))) for p in pair))
            for place, pair in entries.items()
        }
        for error in (0, ROUNDING, ROUNDING, ROUNDING)
    ]
    parts = [(np.zeros((0, 0)), np.zeros((0, shape[1])), np.zeros((shape[0], 0)))]
    for group in range(count):
        own, others = poles[groups == group], poles[groups != group]
        if own.imag.max() < 0:
            continue  # Its mirror image stands for both.
        is_real = own.imag.min() <= 0
        centre = own.mean().real if is_real else own.mean()
        # On the edge of stability a pole has no time scale but that of the other poles.
        is_on_edge = margins[groups == group].min() <= 1e3 * doubts[groups == group].max()
        spacing = np.abs(others - centre).min() / 2 if len(others) else 1.0
        margin = spacing if is_on_edge else margins[groups == group].min()
        radius = max(margin, np.abs(own - centre).max())
        moments = np.array([_moments(v, shape, group, centre, radius) for v in versions])
        a, b, c = _from_moments(moments.real if is_real else moments)
        a = centre * np.eye(len(a)) + radius * a
        if not is_real:
            a = np.block([[a.real, -a.imag], [a.imag, a.real]])
            b, c = np.vstack([2 * b.real, 2 * b.imag]), np.hstack([c.real, -c.imag])
        parts.append((a, b, c))
    d = np.zeros(shape)
    for place, (num, den) in entries.items():
        d[place] = num[0] / den[0] if len(num) == len(den) else 0.0
    a_parts, b_parts, c_parts = zip(*parts, strict=True)
    return Realisation(linalg.block_diag(*a_parts), np.vstack(b_parts), np.hstack(c_parts), d)


@np.errstate(all="ignore")
def is_faithful(system: Realisation, entries: Entries, is_sampled: bool) -> bool:
    """Whether each entry has its response, near the frequency of each of its poles."""
    for (i, j), (num, den) in entries.items():
        roots = np.roots(den).astype(complex)
        roots = np.log(roots[roots != 0]) if is_sampled else roots
        points = (0.0123 + 1j) * np.unique([*np.abs(roots[np.abs(roots) > 1e-9]), 1.0])
        points = np.exp(points) if is_sampled else points
        pencils = points[:, None, None] * np.eye(len(system.a)) - system.a
        found = np.linalg.solve(pencils, system.b[:, j]) @ system.c[i] + system.d[i, j]
        expected = np.polyval(num, points) / np.polyval(den, points)
        allowed = LARGEST_ERROR + 1e3 * rounding_error(den, is_sampled)
        if not np.abs(found - expected).max() <= allowed * np.abs(expected).max():
            return False
    return True


def _moments(
    entries: Mapping[tuple[int, int], _Entry],
    shape: tuple[int, int],
    group: int,
    centre: complex,
    radius: float,
) -> np.ndarray:
    """For each k, the sum over a group's poles of the residues of G ((s - centre) / radius)^k."""
    most = max(np.count_nonzero(entry.groups == group) for entry in entries.values())
    moments = np.zeros((2 * most * max(shape) + 1, *shape), complex)
    for (i, j), (num, poles, groups) in entries.items():
        if not len(own := poles[groups == group]):
            continue
        # A function of this matrix holds its divided differences, however close the poles are.
        one = np.eye(len(own))
        s = np.diag(own) + radius * np.eye(len(own), k=1)
        column = np.zeros(len(own), complex)
        for coefficient in num:
            column = s @ column + coefficient * one[-1]
        for pole in poles[groups != group]:
            column = linalg.solve_triangular(s - pole * one, column)
        for k in range(len(moments)):
            moments[k, i, j] = column[0] / radius ** (len(own) - 1)
            column = (s - centre * one) @ column / radius
    return moments


def _from_moments(versions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first version of the moments is as given, and the others have other rounding."""
    moments, (count, outputs, inputs) = versions[0], versions.shape[1:]
    noise = np.abs(versions[1:] - moments).max(axis=(0, 1))
    sizes = np.abs(moments).max(axis=0)
    is_there = sizes > 4 * noise  # Otherwise a zero cancels the pole.
    noise = np.where(is_there, np.maximum(noise, ROUNDING * sizes), 0.0)
    # Each output and input is measured against its own noise, so units do not matter.
    rows, columns = np.ones((outputs, 1)), np.ones(inputs)
    for _ in range(20):
        scaled = noise / rows / columns
        rows *= np.sqrt(np.where(is_there.any(axis=1), scaled.max(axis=1), 1))[:, None]
        columns *= np.sqrt(np.where(is_there.any(axis=0), scaled.max(axis=0), 1))
    moments, side = moments * is_there / rows / columns, range(count // 2)
    hankel, shifted = (
        np.block([[moments[i + j + shift] for j in side] for i in side]) for shift in (0, 1)
    )
    left, values, right = np.linalg.svd(hankel)
    order = np.count_nonzero(values > 4 * np.sqrt(hankel.size) ** 0.5)
    left, values, right = left[:, :order], values[:order], right[:order]
    a = left.conj().T @ shifted @ right.conj().T / values
    b, c = values[:, None] * right[:, :inputs] * columns, rows * left[:outputs]
    b, c = b * is_there.any(axis=0), c * is_there.any(axis=1)[:, None]
    # States of the size of the outputs are not lost below the tolerance.
    size = np.abs(c).max(initial=0.0) or 1.0
    return a, b * size, c / size
