"""Sampled linear loops, which go from tick to tick by stored matrices."""

import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from scipy.linalg import expm

import symsim as ss
from symsim import blocks
from symsim.api.simulator import compiled_of
from symsim.host import special, workspace
from tests.mixed import assert_same

SIZE = 3
STEP_TIME = Fraction(433, 1000)


@functools.cache
def loop():
    """x' = A x + b u + d, where a limited feedback is sampled, and held again on a second clock."""
    m = ss.Model("loop")
    a = [[m.param(f"a{i}{j}", -float(i == j)) for j in range(SIZE)] for i in range(SIZE)]
    x = [m.add(f"x{i}", blocks.Integrator(1.0 - i)) for i in range(SIZE)]
    sample = m.add("sample", blocks.SampleHold(m.param("h", 0.01)))
    u = m.add("u", blocks.SampleHold(m.param("h2", 0.01), offset=m.param("late", 0.003)))
    wanted = m.add("wanted", blocks.Step(float(STEP_TIME)))
    m.connect(sp.Max(-0.8, m.param("K", 1.0) * (wanted - x[0])), sample)
    m.connect(sample, u)
    for i in range(SIZE):
        m.connect(sum(a[i][j] * x[j] for j in range(SIZE)) + (i + 1) * u + 0.5, x[i])
        m.metric(f"end{i}", ss.final(x[i]))
    m.metric("cost", ss.integral((wanted - x[0]) ** 2 + 3 * x[1] * x[2] + u * x[1] + u**2))
    return m.compile()


def random_case(seed):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.uniform(-2, 2, SIZE) if seed % 2 else np.ones(SIZE)
    a = rng.normal(0, 4, (SIZE, SIZE)) * scales[:, None] / scales - 3 * np.eye(SIZE)
    case = {f"a{i}{j}": a[i, j] for i in range(SIZE) for j in range(SIZE)}
    h, ratio = rng.choice([0.004, 0.01, 0.025]), rng.choice([1, 2, 1.5])
    return case | {"h": h, "h2": h * ratio, "late": rng.choice([0.001, 0.003]), "K": rng.random()}


def by_exponentials(case, stop):
    """On the state z = (x, u, wanted, 1). The products of its elements are linear too."""
    h, h2, late = (Fraction(case[name]).limit_denominator(10**4) for name in ("h", "h2", "late"))
    rates, cost = np.zeros((2, 6, 6))
    rates[:3, :3] = [[case[f"a{i}{j}"] for j in range(SIZE)] for i in range(SIZE)]
    rates[:3, 3], rates[:3, 5] = (1, 2, 3), 0.5
    cost[0, 0], cost[0, 4], cost[4, 4], cost[1, 2], cost[1, 3], cost[3, 3] = 1, -2, 1, 3, 1, 1
    lifted = np.zeros((37, 37))
    lifted[:-1, :-1], lifted[-1, :-1] = (
        np.kron(rates, np.eye(6)) + np.kron(np.eye(6), rates),
        cost.flat,
    )
    samples = {k * h for k in range(int(stop / h) + 1)}
    holds = {late + k * h2 for k in range(int((stop - late) / h2) + 1)}
    instants = sorted({*samples, *holds, STEP_TIME, stop})
    z, total, sample = np.array([1.0, 0, -1, 0, 0, 1]), 0.0, 0.0
    for start, end in itertools.pairwise(instants):
        z[4] = start >= STEP_TIME
        sample = max(-0.8, case["K"] * (z[4] - z[0])) if start in samples else sample
        z[3] = sample if start in holds else z[3]
        both = expm(lifted * float(end - start))
        total += both[-1, :-1] @ np.kron(z, z)
        z = expm(rates * float(end - start)) @ z
    return [*z[:3], total]


def table(cases):
    return {name: [case[name] for case in cases] for name in cases[0]}


METRICS = ["end0", "end1", "end2", "cost"]


def test_random_loops_agree_with_matrix_exponentials_to_rounding():
    cases = [random_case(seed) for seed in range(24)]
    ds = loop().sweep(1.0, cases=table(cases), rtol=1e-13)
    for k, case in enumerate(cases):
        found = [ds[name].values[k] for name in METRICS]
        np.testing.assert_allclose(found, by_exponentials(case, Fraction(1)), rtol=2e-11)


def test_a_quadratic_metric_needs_no_tolerance_once_the_intervals_repeat():
    case = random_case(0) | {"h": 0.1, "h2": 0.1, "late": 0.05}
    case |= {f"a{i}{j}": 20.0 * (j - i) * (i + j == 1) - (i == j == 2) for i, j in np.ndindex(3, 3)}
    costs = [loop().run(stop, params=case, rtol=1e-3).metrics["cost"] for stop in (2.0, 4.0)]
    exact = [by_exponentials(case, Fraction(stop))[-1] for stop in (2, 4)]
    assert costs[0] != pytest.approx(exact[0], rel=1e-9)
    assert costs[1] - costs[0] == pytest.approx(exact[1] - exact[0], rel=1e-12)


@pytest.mark.parametrize("clocks", ["equal", "unequal", "equal for a time"])
def test_a_run_of_a_sweep_has_the_bits_of_the_single_run(clocks):
    cases = [random_case(seed) for seed in range(37)]
    if clocks != "unequal":
        cases = [case | {"h": 0.01, "h2": 0.02, "late": 0.003} for case in cases]
    if clocks == "equal for a time":
        # One lane overflows, and one is too fast for a matrix.
        cases[0]["a00"], cases[5]["a11"] = 900.0, -700.0
    ds = loop().sweep(1.0, cases=table(cases))
    assert (ds["status"].values[0] == "diverged") == (clocks == "equal for a time")
    for k in range(1, 37, 4):
        alone = loop().run(1.0, params=cases[k], times=[1.0]).metrics
        assert [ds[name].values[k] for name in METRICS] == [alone[name] for name in METRICS]


def test_reports_between_the_ticks_are_exact_and_change_nothing():
    case, times = random_case(2), [0.5, 0.6502, 0.6507, 0.99]
    r = loop().run(1.0, params=case, times=times)
    exact = [by_exponentials(case, Fraction(t).limit_denominator(10**4))[1] for t in times]
    np.testing.assert_allclose(r["x1"], exact, rtol=1e-12)
    assert r.metrics == loop().run(1.0, params=case, times=[1.0]).metrics


@pytest.mark.parametrize("seed", range(4))
def test_pauses_and_files_change_no_bit(seed, tmp_path):
    case = stiff_case(seed) if seed > 1 else random_case(seed)
    sim, options = loop(), {"params": case, "every": 0.11}
    run = sim.start(**options)
    for stop in sorted([0.2, 0.5, *np.random.default_rng(seed).uniform(0, 0.9, 12)]):
        run.advance(stop)
        run.save(tmp_path / "run")
        run = sim.restore(tmp_path / "run")
    run.advance(1.0)
    assert_same(run.result(), sim.run(1.0, **options))


def test_the_matrices_follow_a_parameter_that_changes_in_a_pause():
    m = ss.Model()
    x, u = m.add("x", blocks.Integrator()), m.add("u", blocks.SampleHold(0.01))
    m.connect(1.0, u)
    m.connect(u - m.param("a", 1.0) * x, x)
    run = m.compile(jit=False).start(times=[2.0])
    run.advance(1.0)
    run.advance(2.0, params={"a": 2.0})
    exact = 0.5 + (0.5 - np.exp(-1)) * np.exp(-2)
    assert run.result()["x"][-1] == pytest.approx(exact, rel=1e-14)


@pytest.mark.parametrize(
    ("rate", "integrand", "leaps"),
    [
        (lambda x, u, p: u - p * x, lambda x, u, p: p * (x - u) ** 2 + sp.sin(u) * x, True),
        (lambda x, u, p: sp.exp(u) - x / p, lambda x, u, p: u**4, True),
        (lambda x, u, p: 1 - u * x, lambda x, u, p: x, False),
        (lambda x, u, p: u - x + ss.t, lambda x, u, p: x, False),
        (lambda x, u, p: u - sp.Piecewise((x, u > 0), (2 * x, True)), lambda x, u, p: x, False),
        (lambda x, u, p: u - x, lambda x, u, p: u * x**2, False),
        (lambda x, u, p: u - x, lambda x, u, p: ss.t * x**2, False),
        (lambda x, u, p: u - x, lambda x, u, p: x**3, False),
    ],
)
def test_only_coefficients_that_last_for_a_whole_run_are_stored(rate, integrand, leaps):
    m = ss.Model()
    x, u, p = m.add("x", blocks.Integrator()), m.add("u", blocks.SampleHold(0.1)), m.param("p", 2)
    m.connect(1 - x, u)
    m.connect(rate(x, u, p), x)
    m.metric("cost", ss.integral(integrand(x, u, p)))
    assert compiled_of(m.compile(jit=False)).plain.plan.can_leap == leaps


def test_the_end_of_a_long_chain_keeps_its_relative_accuracy():
    m, count = ss.Model(), 14
    last = m.add("u", blocks.SampleHold(0.01))
    m.connect(sp.Piecewise((1, ss.t > 0.495), (0, True)), last)
    for k in range(count):
        x = m.add(f"x{k}", blocks.Integrator())
        m.connect(last - x, x)
        last = x
    exact = float(sp.lowergamma(count, sp.Rational(1, 50)).evalf(60) / sp.gamma(count))
    assert m.compile().run(0.52, times=[0.52])[last][0] == pytest.approx(exact, rel=1e-12, abs=0)


def stiff_case(seed):
    """A slow pair of modes, and a fast one that the input drives."""
    fast = 10.0 ** (3 + seed % 5)
    own = {"a22": -fast, "a20": 0.7 * fast, "a21": 0.0, "h2": 0.025, "h": 0.025}
    return random_case(2 * seed) | own


def test_a_stiff_loop_is_exact_too_and_needs_no_stiff_solver():
    cases = [stiff_case(seed) for seed in range(10)]
    ds = loop().sweep(1.0, cases=table(cases), rtol=1e-11, record=["x2"], times=[0.72801, 0.9123])
    assert ds.attrs["stiff_runs"] == 0
    for k, case in enumerate(cases):
        found = [ds[name].values[k] for name in METRICS]
        np.testing.assert_allclose(found, by_exponentials(case, Fraction(1)), rtol=1e-9)
        times = [Fraction(72801, 10**5), Fraction(9123, 10**4)]
        exact = [by_exponentials(case, t)[2] for t in times]
        np.testing.assert_allclose(ds["x2"].values[k], exact, rtol=1e-9)
        assert found == [loop().run(1.0, params=case, rtol=1e-11).metrics[name] for name in METRICS]


def test_a_stiff_plant_is_exact_between_the_writes_of_a_task_with_jitter():
    m, rate = ss.Model(), 3e7
    fast, slow = m.add("fast", blocks.Integrator()), m.add("slow", blocks.Integrator())
    cpu = m.add("cpu", ss.Kernel())
    m.connect(rate * ((u := cpu.output("u")) - fast), fast)
    m.connect(fast, slow)

    @cpu.task(period=0.01, state={"level": 0.0})
    def alternate(rt, s):
        yield rt.execute(rt.random.uniform(0.001, 0.009))
        s.level = 1.0 - s.level
        rt.write(u, s.level)

    r = m.compile(jit=False).run(0.2, times=[0.2])
    ends = r.jobs["finish"].dropna().to_numpy()
    assert (r.solver, len(ends)) == ("exact", 20)
    assert r["slow"][0] == pytest.approx((ends[1::2] - ends[::2]).sum(), rel=1e-12)


@pytest.mark.parametrize("has_cost", [False, True])
def test_a_slow_mode_that_is_a_difference_of_fast_rates_keeps_its_digits(has_cost):
    m = ss.Model()
    k, u = m.param("k", 1.0), m.add("u", blocks.SampleHold(0.1))
    y = m.add("y", blocks.StateSpace([[-k, k], [k / 3, -k / 3 - 1]], [[k], [-k / 3]], [[0, 1]]))
    m.connect(m.add("step", blocks.Step(1.95)), u)
    m.connect(u, y)
    m.metric("cost", ss.integral(y**2) if has_cost else ss.final(y))
    sim = m.compile(jit=False)
    for rate in (3e2, 3e6, 3e8):
        r, trace = sim.run(2.1, params={"k": rate}, times=[2.1]), -(4 * rate / 3 + 1)
        fast = (trace - np.sqrt(trace**2 - 4 * rate)) / 2
        slow = rate / fast
        size = -rate / 3 / (slow - fast)
        cost = size**2 * (np.expm1(0.2 * slow) / (2 * slow) + 2 / trace - 1 / (2 * fast))
        assert r[y][0] == pytest.approx(size * np.exp(0.1 * slow), rel=1e-7)
        assert not has_cost or r.metrics["cost"] == pytest.approx(cost, rel=1e-7)


def test_a_matrix_does_not_depend_on_how_many_terms_its_neighbours_need():
    case, rates = random_case(0) | {"h": 0.01, "h2": 0.01, "late": 0.0}, -np.linspace(30, 110, 96)
    case |= {f"a{i}{j}": 0.0 for i, j in np.ndindex(3, 3)}
    del case["a00"]
    rates = np.random.default_rng(0).permutation(rates)
    swept = loop().sweep(0.45, grid={"a00": rates}, params=case)["end0"].values
    alone = [
        loop().run(0.45, params=case | {"a00": a}, times=[0.45]).metrics["end0"] for a in rates
    ]
    assert swept.tolist() == alone


def test_a_long_run_stays_exact():
    case = random_case(0) | {"h": 0.01, "h2": 0.01, "late": 0.0}
    case |= {f"a{i}{j}": 20.0 * (j - i) * (i + j == 1) - (i == j == 2) for i, j in np.ndindex(3, 3)}
    r = loop().run(3e4, params=case | {"K": 0.0}, times=[3e4], rtol=1e-3)
    # With u = 0, the first two states circle about (1/40, -1/40).
    exact = 1 / 40 + (39 / 40) * np.cos(6e5) + np.sin(6e5) / 40
    assert r["x0"][0] == pytest.approx(exact, abs=1e-9)


def test_a_loop_that_reports_at_each_tick_still_comes_back_to_python(monkeypatch):
    m, calls = ss.Model(), []
    x, u = m.add("x", blocks.Integrator()), m.add("u", blocks.SampleHold(0.01))
    m.connect(1 - x, u)
    m.connect(u, x)
    monkeypatch.setattr(workspace, "CALL_SECONDS", 0.0)
    monkeypatch.setattr(special.Specialiser, "spend", lambda self, seconds: calls.append(seconds))
    m.compile(jit=False).run(4.0, every=0.01, progress=False)
    assert len(calls) > 100
