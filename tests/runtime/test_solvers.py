import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import symsim as ss
from symsim import blocks
from symsim.runtime.solvers.tableaux import EXPLICIT, RODAS5P, Tableau
from tests.models import driven, end, feedback, feedback_solution, ode

ORDERS = {name: tableau.order for name, tableau in EXPLICIT.items()} | {"rodas5p": RODAS5P.order}


@pytest.mark.parametrize(("solver", "order"), ORDERS.items())
def test_steps_and_dense_output_converge_at_the_stated_order(solver, order):
    # A circle that is run through at a speed which depends on time, and on the state.
    def rates(m, x, y):
        speed = (2 + sp.cos(ss.t)) * (x**2 + y**2)
        return [-speed * y, speed * x]

    sim = ode(rates, x=1, y=0).compile(solver)
    counts = np.array([8, 16] if order == 8 else [128, 256] if order > 1 else [512, 1024])
    at_ends, between = [], []
    for count in counts:
        r = sim.run(2.0, step=2 / count, times=np.linspace(0, 2, 3 * count + 1))
        errors = np.abs(r["x"] + 1j * r["y"] - np.exp(1j * (2 * r.t + np.sin(r.t))))
        at_ends.append(errors[::3].max())
        between.append(errors.max())
    for coarse, fine in (at_ends, between):
        assert order - 0.35 < math.log2(coarse / fine) < order + 1.1


def test_tableau_checks_itself():
    with pytest.raises(ValueError, match="should sum to"):
        Tableau(order=2, nodes=(0, 0.5, 1), stages=[(0.4,), (0, 1)])


@pytest.mark.parametrize("solver", ["auto", "dopri5", "dop853", "rodas5p", "bdf"])
def test_defaults_are_accurate(solver):
    r = feedback().compile(solver).run(20.0)
    assert r["y"][-1] == approx(-0.17965569653863, rel=1e-6)
    assert_allclose(r["y"], feedback_solution(r.t, -0.1), atol=2e-6)


def test_reporting_never_changes_the_solution():
    sim = feedback().compile("dop853")
    runs = [sim.run(20.0, every=0.001), sim.run(20.0, times=[20]), sim.run(20.0, record=[])]
    assert len({(r.metrics["end"], r.metrics["energy"], r.steps) for r in runs}) == 1


@pytest.mark.parametrize("solver", ["auto", "dop853", "rodas5p", "bdf"])
def test_nothing_is_evaluated_past_the_stop_time(solver):
    m = ode(lambda m, x: sp.sqrt(1e-4 - ss.t), x=0)
    assert end(m, 1e-4, solver=solver) == approx(2e-6 / 3, rel=1e-4)
    assert end(m, 1e-4, solver=solver, atol=1e-18) == approx(2e-6 / 3, rel=1e-5)


def test_blow_up_names_the_state_and_the_time_and_keeps_the_past():
    m = ode(lambda m, calm, x: [-calm, x**2], calm=1, x=1)
    with pytest.raises(ss.SimulationError, match=r"diverged at t = (1|0.9999)\S*: 'x'") as caught:
        m.compile().run(2.0, every=0.1)
    past = caught.value.result
    assert_allclose(past["x"][:10], 1 / (1 - past.t[:10]), rtol=1e-5)


@pytest.mark.parametrize(("solver", "options"), [("auto", {}), ("rk4", {"step": 0.01})])
def test_root_of_a_negative_number_is_named(solver, options):
    m = ode(lambda m, c, x: [-1, sp.sqrt(c)], c=1, x=0)
    with pytest.raises(ss.SimulationError, match=r"'x'.*gives no number at t = (1|0.99)"):
        m.compile(solver).run(2.0, **options)


def test_exponential_growth_ends_as_diverged():
    with pytest.raises(ss.SimulationError, match=r"diverged at t = 7.*'x'"):
        ode(lambda m, x: 100 * x, x=1).compile().run(10.0)


def rober():
    def rates(m, y1, y2, y3):
        first, third = -0.04 * y1 + 1e4 * y2 * y3, 3e7 * y2**2
        return [first, -first - third, third]

    return ode(rates, y1=1, y2=0, y3=0)


def van_der_pol():
    return ode(lambda m, y1, y2: [y2, m.param("mu", 1000) * (1 - y1**2) * y2 - y1], y1=2, y2=0)


@pytest.mark.parametrize("solver", ["auto", "rodas5p", "bdf"])
def test_rober(solver):
    expected = [2.083340149701255e-8, 8.333360770334713e-14, 0.9999999791665050]
    sim = rober().compile(solver)
    r = sim.run(1e11)
    assert_allclose([r[name][-1] for name in ("y1", "y2", "y3")], expected, rtol=1e-6, atol=1e-11)
    assert r.solver.endswith(solver.replace("auto", "rodas5p"))
    r = sim.run(1e11, atol=1e-22)
    assert_allclose([r[name][-1] for name in ("y1", "y2", "y3")], expected, rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "rodas5p", "bdf"])
def test_van_der_pol(solver):
    r = van_der_pol().compile(solver).run(2000.0)
    assert [r["y1"][-1], r["y2"][-1]] == approx(
        [1.706167732170469, -8.928097010248125e-4], rel=1e-6
    )
    assert r.steps < 3000


def test_each_run_of_a_sweep_turns_stiff_by_itself():
    sim, mus = van_der_pol().compile(), np.geomspace(0.1, 1000, 20)
    ds = sim.sweep(50.0, grid={"mu": mus}, record=["y1"], every=10)
    runs = [sim.run(50.0, params={"mu": mu}, every=10) for mu in mus]
    assert_array_equal(ds["y1"], [r["y1"] for r in runs])
    assert 0 < ds.attrs["stiff_runs"] == sum("rodas5p" in r.solver for r in runs) < 20


def test_stiff_solver_is_right_between_its_steps():
    r = ode(lambda m, x: -1e6 * (x - sp.sin(ss.t)) + sp.cos(ss.t), x=0).compile().run(10.0)
    assert_allclose(r["x"], np.sin(r.t), atol=1e-6)
    assert r.solver == "taylor, then rodas5p"


def test_large_stiff_model_takes_few_steps():
    n, m = 400, ss.Model()
    grid = np.arange(1, n + 1) / (n + 1)
    u = m.add("u", blocks.Integrator(np.sin(np.pi * grid)))
    left, right = m.output("left", [0, u[:-1]]), m.output("right", [u[1:], 0])
    m.connect((n + 1) ** 2 * (left - 2 * u + right), u)
    r = m.compile().run(0.5, every=0.5)
    rate = 2 * (n + 1) ** 2 * (1 - np.cos(np.pi / (n + 1)))
    assert_allclose(r["u"][-1], np.exp(-rate / 2) * np.sin(np.pi * grid), rtol=1e-6)
    assert r.steps < 1000


@pytest.mark.parametrize("seed", range(3))
def test_linear_systems_with_held_inputs_advance_exactly(seed):
    rng = np.random.default_rng(seed)
    a, b, x0 = rng.normal(size=(4, 4)) - np.eye(4), rng.normal(size=(4, 1)), rng.normal(size=4)
    r = (
        driven(blocks.StateSpace(a, b, np.eye(4), x0=x0), 1)
        .compile()
        .run(5.0, every=0.37, rtol=1e-2)
    )
    augmented = np.block([[a, b], [np.zeros((1, 5))]])
    exact = [(expm(augmented * t) @ [*x0, 1])[:4] for t in r.t]
    assert_allclose(r["y"], exact, rtol=1e-12, atol=1e-13)
    assert r.solver == "exact"


def test_linear_part_stays_exact_beside_a_nonlinear_one():
    m = ode(lambda m, x, v, z: [v, -x, x - z**3], x=1, v=0, z=0)
    r = m.compile().run(20.0)
    assert_allclose(r["x"], np.cos(r.t), atol=1e-13)
    exact = solve_ivp(
        lambda t, z: np.cos(t) - z**3, (0, 20), [0], t_eval=r.t, rtol=1e-11, atol=1e-13
    )
    assert_allclose(r["z"], exact.y[0], atol=2e-6)
    assert r.solver == "exact and taylor"


def test_stiff_linear_plant_is_handled():
    r = driven(blocks.TransferFunction([1e8], [1, 1e8 + 1, 1e8]), 1).compile().run(10.0)
    assert_allclose(r["y"], 1 - (1e8 * np.exp(-r.t) - np.exp(-1e8 * r.t)) / (1e8 - 1), atol=1e-6)
    assert r.steps < 1000


def test_uncompiled_run_equals_the_compiled_one():
    m = feedback()
    plain, compiled = (m.compile(jit=jit).run(5.0, every=0.5) for jit in (False, True))
    assert_allclose(plain["y"], compiled["y"], atol=1e-13)
    assert plain.steps == compiled.steps
