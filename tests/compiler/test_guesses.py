"""Most loops here are y = y² + y - 4, whose roots are ±2. From 0 the search finds 2."""

import json
import math
import warnings

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import symsim as ss
from symsim import analysis, blocks


def two_roots(m, name="y", block=None, square=4):
    y = m.add(name, block or blocks.Gain(1.0))
    m.connect(y**2 + y - square, y)
    return y


def run(m, stop=0.0, **options):
    return m.compile(jit=False).run(stop, **options)


def test_a_guess_chooses_the_root_and_a_later_one_replaces_it():
    m = ss.Model()
    y = two_roots(m)
    assert run(m)[y] == approx(2)
    m.guess(y, -1.0)
    assert run(m, 1.0, times=[0, 1])[y] == approx(-2)
    m.guess(y.u, 1.0)
    assert run(m)[y] == approx(2)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("inner_loop", [False, True])
@pytest.mark.parametrize("name", ["y", "y.u", "far", "far.u", "alias"])
def test_any_signal_of_the_loop_takes_the_guess(name, inner_loop, sampled):
    """`far` is 100 - 10 y, so a guess for it is no guess for y."""
    for root in (-2, 2):
        m = ss.Model()
        y = m.add("y", blocks.SampleHold(1, offset=0.5) if sampled else blocks.Gain(1.0))
        far = m.add("far", blocks.Gain(10.0))
        m.connect(10 - y, far)
        again = 10 - far / 10
        m.connect((y**2 if inner_loop else again**2) + again - 4, y)
        m.output("alias", far)
        near = {"y": 0.9 * root, "far.u": 10 - 0.9 * root}
        m.guess(m[name], near.get(name.replace("y.u", "y"), 100 - 9 * root))
        r = run(m, 2.0, times=[0, 1, 2], max_step=1.0)
        assert r[y] == approx([0 if sampled else root, root, root])
        assert r[far] == approx(100 - 10 * r[y])


@pytest.mark.parametrize("block", [blocks.Gain(1.0), blocks.SampleHold(0.1)])
def test_later_searches_follow_the_root_and_not_the_guess(block):
    m = ss.Model()
    y = m.add("y", block)
    m.connect(y + (y - ss.t) ** 2 - 1, y)
    m.guess(y, 1.5)
    r = run(m, 4.0, times=[0, 2, 4], max_step=0.1)
    assert r[y] == approx(r.t + 1)


def test_a_sampled_loop_around_a_continuous_one():
    """The inner loop gives y = -√(u + 1), and the outer one is u = 5 + y."""
    m = ss.Model()
    u = m.add("u", blocks.SampleHold(1))
    y = two_roots(m, square=u + 1)
    m.connect(5 + y, u)
    m.guess(y, -1)
    m.guess(u, 2)
    r = run(m, 1.0, times=[1.0], max_step=1.0)
    assert (r[u][0], r[y][0]) == approx((3, -2))


def test_vectors_take_a_number_a_list_or_a_guess_for_some_elements():
    m = ss.Model()
    squares = m.add("squares", blocks.Constant([1, 4, 9]))
    a, b, c = (two_roots(m, name, square=squares) for name in "abc")
    m.guess(a, -1)
    m.guess(b, [-1, 1, -1])
    m.guess(c[1:], [1, -1])
    m.guess(c[0], -3)
    r = run(m)
    assert np.array([r[v][0] for v in (a, b, c)]) == approx(
        np.array([[-1, -2, -3], [-1, 2, -3], [-1, 2, -3]])
    )


def nested():
    inner = ss.Model()
    inner.guess(two_roots(inner), inner.param("start", 1.0))
    m = ss.Model()
    m.add("a", inner, params={"start": -m.param("p", 1.0)})
    m.add("b", inner)
    m.guess(m.add("c", inner).y, -1)
    m.guess(two_roots(m, "v", square=m.add("k", blocks.Constant([1, 9])))[1], -1)
    return m


def test_guesses_in_subsystems_are_saved_and_the_outer_one_counts(tmp_path):
    nested().save(tmp_path / "m.json")
    for m in (nested(), ss.Model.load(tmp_path / "m.json")):
        r = run(m)
        assert [r[name][0] for name in ("a.y", "b.y", "c.y")] == approx([-2, 2, -2])
        assert r["v"][0] == approx([1, -3])


def test_a_file_without_guesses_does_not_mention_them(tmp_path):
    m = ss.Model()
    two_roots(m)
    m.save(tmp_path / "m.json")
    assert "guesses" not in json.loads((tmp_path / "m.json").read_text())["model"]


def test_a_guess_is_swept_and_each_run_equals_the_single_one():
    m = ss.Model()
    y = m.add("y", blocks.Gain(1.0))
    m.connect(y + sp.sin(y) - 0.1 * ss.t, y)
    m.guess(y, m.param("start", 0.0))
    m.metric("end", ss.final(y))
    sim, turns = m.compile(), np.arange(-3, 4)
    ends = sim.sweep(1.0, grid={"start": 3.0 * turns}, progress=False)["end"].values
    assert ends == approx(np.pi * turns + (-1.0) ** turns * math.asin(0.1), abs=1e-14)
    assert ends[0] == sim.run(1.0, params={"start": -9.0}).metrics["end"]


@pytest.mark.parametrize("side", [-1, 1])
def test_analyses_stand_on_the_root_that_was_guessed(side):
    """x' = 3 ± √x - x."""
    m = ss.Model()
    x = m.add("x", blocks.Integrator(2.0))
    y = two_roots(m, square=x)
    m.connect(3 + y - x, x)
    m.guess(y, side)
    root = (side * math.sqrt(13) + 1) / 2
    rest = analysis.equilibrium(m)
    assert rest["x"] == approx(root**2)
    assert analysis.linearise(m, at=rest).A[0, 0] == approx(0.5 / root - 1)


def test_a_guess_outside_any_loop_is_reported_at_its_line():
    m = ss.Model()
    y = two_roots(m)
    m.guess(m.output("twice", 2 * y), -1)
    with pytest.warns(UserWarning, match=r"'twice'.*in no algebraic loop \(test_guesses.py:\d+"):
        m.equations()


def test_a_guess_in_a_linear_loop_is_harmless():
    m = ss.Model()
    y = m.add("y", blocks.Gain(1.0))
    m.connect(1 - 3 * y, y)
    m.guess(y, 5)
    with warnings.catch_warnings(action="error"):
        assert m.equations()["y"] == approx(0.25)


@pytest.mark.parametrize(
    ("words", "guess"),
    [
        ("not a signal", lambda m, y: m.guess(2 * y, 1)),
        ("not a signal", lambda m, y: m.guess(1, y)),
        ("finite", lambda m, y: m.guess(y, math.inf)),
        ("'y' changes with time", lambda m, y: m.guess(y, ss.t)),
        ("'y' changes with time", lambda m, y: m.guess(y, y)),
        ("Shapes do not match in 'the guess for y'", lambda m, y: m.guess(y, [1, 2])),
        ("another model", lambda m, y: m.guess(two_roots(ss.Model()), 1)),
    ],
)
def test_a_bad_guess_is_refused(words, guess):
    m = ss.Model()
    y = two_roots(m)
    with pytest.raises(ss.ModelError, match=words):
        guess(m, y)
        m.equations()
