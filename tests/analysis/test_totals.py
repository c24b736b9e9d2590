"""An equilibrium keeps what the model conserves."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.linalg import expm

import symsim as ss
from symsim import analysis, blocks


def model(rates, *starts, block=blocks.Integrator):
    m = ss.Model()
    states = [m.add(f"x{k}", block(x0=start)) for k, start in enumerate(starts)]
    for state, rate in zip(states, rates(*states), strict=True):
        m.connect(rate, state)
    return m


def rest(m, **options):
    found = analysis.equilibrium(m, **options)
    return [found[name] for name in sorted({name.partition(".")[0] for name in found.states})]


def exchange(a, b):
    return b - a, (a - b) / 9


def test_two_bodies_share_their_heat():
    assert rest(model(exchange, 80, 20)) == approx([26, 26])
    assert rest(model(exchange, 80, 20), guess={"x0": 30}) == approx([21, 21])
    assert rest(model(exchange, 80, 20), where={"x0": 30}) == approx([30, 30])


def test_a_value_that_is_asked_for_leaves_the_other_totals():
    m = model(lambda a, b, c, d: exchange(a, b) + exchange(c, d), 80, 20, 10, 0)
    assert rest(m, where={"x0": 30}) == approx([30, 30, 1, 1])


def test_a_slow_leak_is_no_total():
    m = model(lambda a, b, c: (b - a, (a - b) / 9 - 1e-9 * (b - 1), 0 * c), 80, 20, 3)
    assert rest(m) == approx([1, 1, 3], rel=1e-5)


def test_tanks_with_limits_and_nonlinear_pipes():
    def rates(a, b, c):
        first, second = sp.tanh(a - b), sp.sqrt(b + 1) - sp.sqrt(c + 1)
        return -first / 2, (first - second) / 3, second / 5

    m = model(rates, 4, 1, 0, block=lambda x0: blocks.Integrator(x0, lower=0))
    assert rest(m) == approx([1.1] * 3)


def test_reactions_keep_each_element():
    m = model(lambda a, b, c: (c - 2 * a * b, c - 2 * a * b, 2 * a * b - c), 1, 2, 0)
    c = (7 - np.sqrt(17)) / 4
    assert rest(m) == approx([1 - c, 2 - c, c])
    m = model(lambda a, b, c: (-a * b, -a * b, a * b), 1, 3, 0)
    assert rest(m) == approx([0, 2, 1], abs=1e-9)


def test_sampled_states_keep_their_total():
    m = model(exchange, 80, 20, block=lambda x0: blocks.DiscreteIntegrator(0.1, x0))
    assert rest(m) == approx([26, 26])


def test_random_compartments_end_where_their_runs_do():
    for seed in range(10):
        random = np.random.default_rng(seed)
        groups, volumes = random.integers(3, size=6), 10 ** random.uniform(-1, 1, 6)
        flows = random.uniform(0.5, 2, (6, 6)) * (groups[:, None] == groups)
        a, start = (flows - np.diag(flows.sum(axis=0))) / volumes[:, None], random.random(6)
        m = ss.Model()
        x = m.add("x", blocks.Integrator(start))
        m.connect(a @ x, x)
        assert analysis.equilibrium(m)[x] == approx(expm(1000 * a) @ start, rel=1e-8)


def test_a_total_that_allows_no_rest_is_warned_of():
    with pytest.warns(UserWarning, match="conserves a total of 'x1'"):
        assert rest(model(lambda x, v: (v, 0 * v), 0, 1))[1] == approx(0)
