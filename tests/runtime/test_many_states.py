"""A single run works along its states, and keeps the bits of a run in a sweep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import solve_ivp

import symsim as ss
from symsim import blocks

RANDOM = np.random.default_rng(3)
ROOMS, CARS, MODES = 43, 19, 37
WALLS = sparse.diags_array([0.4, -1.0, 0.5], offsets=[-1, 0, 6], shape=(ROOMS, ROOMS))
WEATHER = RANDOM.normal(size=(MODES, MODES)) / np.sqrt(MODES) - 1.2 * np.eye(MODES)
EXPOSURE = RANDOM.normal(size=(ROOMS, MODES)) / MODES
START = RANDOM.uniform(1, 2, ROOMS)


class Car(ss.Block):
    ahead = ss.Input()
    place = ss.State()
    speed = ss.State(0.0)

    def equations(self):
        wish = np.tanh(self.ahead - self.place)
        return {ss.der(self.place): self.speed, ss.der(self.speed): 2 * (wish - self.speed)}


@pytest.fixture(scope="module")
def sim():
    """Rooms that lose heat, under linear weather; a platoon; and a chain in which order counts."""
    m = ss.Model()
    weather = m.add("weather", blocks.StateSpace(WEATHER, np.ones(MODES), EXPOSURE))
    heat = m.add("heat", blocks.Integrator(START))
    sun = np.cos(m.param("day", 1.0) * ss.t)
    m.connect(ss.t, weather)
    m.connect(WALLS @ heat + weather + sun - 0.1 * heat**3, heat)
    ahead, chain = ss.t, heat[0]
    for k in range(CARS):
        car = m.add(f"car{k}", Car(place=-k))
        m.connect(ahead, car)
        ahead, chain = car.place, m.output(f"link{k}", np.sin(chain) + car.speed)
    return m.compile()


def rates(t, x):
    weather, heat, places, speeds = np.split(x, np.cumsum([MODES, ROOMS, CARS]))
    warming = WALLS @ heat + EXPOSURE @ weather + np.cos(t) - 0.1 * heat**3
    wishes = np.tanh(np.r_[t, places[:-1]] - places)
    return np.concatenate([WEATHER @ weather + t, warming, speeds, 2 * (wishes - speeds)])


def test_it_agrees_with_scipy(sim):
    r = sim.run(5, every=0.5, rtol=1e-10, atol=1e-10)
    start = np.concatenate([np.zeros(MODES), START, -np.arange(CARS), np.zeros(CARS)])
    exact = solve_ivp(rates, (0, 5), start, "DOP853", r.t, rtol=1e-12, atol=1e-12).y
    chain = exact[MODES]
    for speed in exact[-CARS:]:
        chain = np.sin(chain) + speed
    assert r.solver == "exact and dop853"
    assert_allclose(r["heat"], exact[MODES : MODES + ROOMS].T, atol=1e-8)
    assert_allclose(r[f"link{CARS - 1}"], chain, atol=1e-8)


@pytest.mark.parametrize("rtol", [1e-5, 1e-10])
def test_a_run_of_a_sweep_has_the_same_bits(sim, rtol):
    names, days = ["heat", "weather", "car7.speed", f"link{CARS - 1}"], [0.5, 1.0, 7.0]
    options = {"every": 0.37, "record": names, "rtol": rtol}
    swept = sim.sweep(5, grid={"day": np.resize(days, 32)}, threads=1, **options)
    for k, day in enumerate(days):
        r = sim.run(5, params={"day": day}, **options)
        for name in names:
            assert_array_equal(swept[name].values[k], r[name])


@pytest.mark.parametrize(("count", "solver"), [(15, "taylor"), (16, "dop853")])
def test_auto_leaves_the_series_to_models_with_few_states(count, solver):
    m = ss.Model()
    x = m.add("x", blocks.Integrator(np.ones(count)))
    m.connect(-(x**2), x)
    assert m.compile(jit=False).run(0.01, times=[0.01], rtol=1e-9).solver == solver


def test_like_statements_go_in_strips_and_what_they_share_is_computed_once(sim):
    lines = sim.source.partition("def derivatives")[2].partition("@compiled")[0].splitlines()
    drives = {line.partition(" = ")[2] for line in lines if "cos(" in line}
    assert drives == {"cos(m.parameters[0] * m.t)"}
    (line,) = (number for number, line in enumerate(lines) if "tanh(x[" in line and " i" in line)
    assert "in short_strips" in lines[line - 1]
