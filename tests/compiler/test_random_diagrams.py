"""Random diagrams against SciPy, which is given the same system in plain numpy."""

import itertools

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import symsim as ss
from symsim import blocks

STATIC = [
    (lambda: blocks.Gain(-0.7), lambda u: -0.7 * u),
    (lambda: blocks.Saturation(-0.3, 0.4), lambda u: min(max(u, -0.3), 0.4)),
    (lambda: blocks.DeadZone(-0.1, 0.2), lambda u: u - min(max(u, -0.1), 0.2)),
    (lambda: blocks.Function(sp.sin), np.sin),
    (lambda: blocks.Function(lambda u: abs(u) / (1 + u**2)), lambda u: abs(u) / (1 + u**2)),
    (
        lambda: blocks.Lookup([-1, 0, 0.5], [1, -0.2, 0.6]),
        lambda u: np.interp(u, [-1, 0, 0.5], [1, -0.2, 0.6]),
    ),
]
STATES, STOP = 3, 3.0


class Diagram:
    """Signals are a sine, a step, lags, and then stages that each mix two earlier signals."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.rng, self.start, self.step = rng, rng.normal(size=STATES), rng.uniform(0.5, 2.5)
        self.stages = []
        for k in range(6):
            period = rng.choice([0.25, 0.375]) if rng.random() < 0.3 else None
            mix = rng.choice(2 + STATES + k, 2, replace=False), rng.normal(size=2)
            self.stages.append((mix, period, STATIC[rng.integers(len(STATIC))]))
        count = 2 + STATES + len(self.stages)
        self.drives = [
            (rng.choice(count, 3, replace=False), rng.normal(size=3)) for _ in range(STATES)
        ]

    def model(self):
        m = ss.Model()
        parts = [
            blocks.Sine(frequency=0.4),
            blocks.Step(self.step),
            *map(blocks.Integrator, self.start),
        ]
        parts += [
            blocks.SampleHold(period) if period else make() for _, period, (make, _) in self.stages
        ]
        signals = {k: m.add(f"b{k}", parts[k]) for k in self.rng.permutation(len(parts))}
        leak = m.param("leak", 1.0)
        for k, (sources, weights) in enumerate(
            [*self.drives, *(mix for mix, _, _ in self.stages)], 2
        ):
            total = sum(
                weight * signals[source] for source, weight in zip(sources, weights, strict=True)
            )
            m.connect(total - leak * signals[k] if k < 2 + STATES else total, signals[k])
        return m

    def signals(self, t, x, is_stepped, held, is_instant=False):
        values = [np.sin(0.8 * np.pi * t), float(is_stepped), *x]
        for k, ((sources, weights), period, (_, function)) in enumerate(self.stages):
            u = weights @ [values[source] for source in sources]
            if period and is_instant and t % period == 0:
                held[k] = u
            values.append(held[k] if period else function(u))
        return values

    def solve(self):
        stops, x, held = sorted({*np.arange(0, STOP + 0.01, 0.125), self.step}), self.start, {}
        for start, end in itertools.pairwise(stops):
            self.signals(start, x, start >= self.step, held, is_instant=True)

            def rates(t, x, start=start):
                values = np.array(self.signals(t, x, start >= self.step, held))
                return np.array([weights @ values[sources] for sources, weights in self.drives]) - x

            x = solve_ivp(rates, (start, end), x, rtol=1e-11, atol=1e-13).y[:, -1]
        return x


NAMES = [f"b{k}" for k in range(2, 2 + STATES)]


@pytest.mark.parametrize("seed", range(12))
def test_random_diagram_matches_scipy(seed):
    diagram = Diagram(seed)
    r = diagram.model().compile(["auto", "auto", "dop853", "rodas5p"][seed % 4]).run(STOP)
    assert_allclose([r[name][-1] for name in NAMES], diagram.solve(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("seed", range(100, 104))
def test_run_of_a_sweep_equals_the_single_run_and_the_uncompiled_one(seed):
    m, leaks = Diagram(seed).model(), np.geomspace(0.2, 20, 19)
    sim = m.compile()
    ds = sim.sweep(STOP, grid={"leak": leaks}, record=NAMES, every=0.5)
    for k in (0, 7, 18):
        r = sim.run(STOP, params={"leak": leaks[k]}, every=0.5)
        assert_array_equal([ds[name][k] for name in NAMES], [r[name] for name in NAMES])
    plain = m.compile(jit=False).run(STOP, params={"leak": leaks[0]}, every=0.5)
    assert_allclose([ds[name][0] for name in NAMES], [plain[name] for name in NAMES], atol=1e-9)
