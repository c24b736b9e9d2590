import itertools
import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx

import symsim as ss
from symsim import blocks
from tests.models import bouncing_ball, driven, end, feedback, feedback_solution, ode


def test_first_example_reads_as_its_equation():
    m = ss.Model("feedback")
    a = m.param("a", -0.1)
    f = m.add("f", blocks.Source(sp.sin(ss.t)))
    y = m.add("y", blocks.Integrator(x0=0.0))
    m.connect(f + a * y, y)
    m.metric("energy", ss.integral(y**2))
    eqs = m.equations()
    assert eqs.derivatives["y"] == eqs.derivatives[y] == eqs["y.u"] == a * y + sp.sin(ss.t)
    assert eqs.derivatives["y"].subs(a, 2).diff(y) == 2
    assert (list(eqs.states), eqs.parameters, dict(eqs.initial)) == (["y"], {"a": -0.1}, {"y": 0})
    assert dict(eqs.outputs) == {"f": sp.sin(ss.t)}
    assert eqs.jacobian == sp.Matrix([[a]])
    assert str(eqs) == "y' = a*y + f\nf = sin(t)"
    assert r"y' &= a\,y + f" in eqs.latex()
    assert eqs.latex() in eqs._repr_latex_()
    block, kind, line = eqs.origin("y")
    assert (block, kind, line.file) == ("y", "Integrator", __file__)


def test_order_of_adding_and_connecting_changes_nothing():
    parts = {
        "f": blocks.Source(sp.sin(ss.t)),
        "gain": blocks.Gain(-0.1),
        "sum": blocks.Sum(),
        "y": blocks.Integrator(),
    }
    wires = [("f", "sum", "u1"), ("gain", "sum", "u2"), ("sum", "y", "u"), ("y", "gain", "u")]
    models = []
    for adding, wiring in zip(
        itertools.permutations(parts), itertools.permutations(wires), strict=True
    ):
        m = ss.Model()
        handles = {name: m.add(name, parts[name]) for name in adding}
        for source, target, port in wiring:
            m.connect(handles[source], handles[target][port])
        models.append(m)
    assert len({m.compile().source for m in models}) == 1
    assert all(m.equations() == models[0].equations() != feedback().equations() for m in models)
    assert str(m.equations().derivatives["y"]) == str(-0.1 * sp.Symbol("y") + sp.sin(ss.t))
    r = m.compile().run(20.0, rtol=1e-9)
    assert_allclose(r["gain"], -0.1 * feedback_solution(r.t, -0.1), atol=1e-7)


def test_updates_and_events_are_shown_with_their_triggers():
    m = ss.Model()
    late = m.add("late", blocks.UnitDelay(m.param("h", 0.1)))
    m.connect(1 + late / 2, late)
    eqs = m.equations()
    assert dict(eqs.updates) == {"late": late.x + 0, "late.x": 1 + late / 2}
    assert str(eqs) == "every h:\n    late[k] = late[k - 1]/2 + 1,  starting at 0"
    assert str(bouncing_ball().equations()).endswith(
        "bounce, when ball.height falls through 0:\n    ball.speed+ = -e*ball.speed"
    )


def test_switches_delays_and_loops_are_shown_in_familiar_form():
    m = ss.Model()
    x, limit = m.add("x", blocks.Integrator()), m.add("limit", blocks.Saturation(-1, 2))
    late, root = m.add("late", blocks.Delay(0.5)), m.add("root", blocks.Gain(1))
    m.connect(x, limit)
    m.connect(2 * x, late)
    m.connect(x - root**3, root)
    m.connect(m.add("step", blocks.Step(1)) + late + root, x)
    eqs = m.equations()
    assert eqs["limit"] == sp.Min(2, sp.Max(-1, x))
    assert eqs["step"] == sp.Piecewise((0, ss.t < 1), (1, True))
    assert "late = late.u(t - 0.5)\nlate.u = 2*x" in str(eqs)
    assert str(eqs.intermediates["late"]) == "delay(2*x, 0.5)"
    (slope,) = eqs.jacobian
    assert slope.subs(*slope.free_symbols, 2) == sp.Rational(1, 13)
    assert eqs.intermediates["root"] == x - root**3


def test_nested_blocks_keep_their_names_and_the_jacobian_sees_through_them():
    m = ss.Model()
    signal = x = m.add("x", blocks.Integrator(0.3))
    for k in range(40):
        stage = m.add(f"s{k}", blocks.Function(lambda u: sp.sin(u) * u + sp.tanh(u) / (2 + u**2)))
        m.connect(signal, stage)
        signal = stage
    m.connect(signal, x)
    eqs, sim = m.equations(), m.compile()
    assert len(str(eqs)) < 12_000 and len(sim.source) < 20_000 and len(repr(eqs).splitlines()) <= 61

    m = ode(lambda m, x: m.output("big", sum(sp.sin(k * x) for k in range(1, 9)) ** 2) * x, x=0.3)
    eqs, symbol = m.equations(), sp.Symbol("x")
    by_name = {name: sp.Symbol(name) for name in ("x", "big")}
    plain = lambda expr: expr.xreplace({s: by_name[s.name] for s in expr.free_symbols})  # noqa: E731
    big = plain(eqs.intermediates["big"])
    slope = plain(eqs.jacobian[0]).subs("big", big)
    assert float(slope.subs(symbol, 0.3)) == approx(
        float((big * symbol).diff(symbol).subs(symbol, 0.3))
    )


def test_deep_simplification_is_on_request():
    eqs = ode(lambda m, x: sp.sin(x) ** 2 + sp.cos(x) ** 2, x=0).equations()
    assert eqs.derivatives["x"] != 1 and eqs.simplify().derivatives["x"] == 1


def test_source_folds_constants_drops_dead_code_and_shares_subexpressions():
    m = ss.Model()
    x, gain = m.add("x", blocks.Integrator()), m.add("gain", blocks.Gain(3))
    m.connect(2, gain)
    m.output("unused", sp.tanh(x))
    m.connect(gain * sp.exp(x + 1.5) / (2 + sp.exp(x + 1.5)), x)
    derivatives = m.compile().source.split("def derivatives")[1].split("@compiled")[0]
    assert "tanh" not in derivatives and derivatives.count("exp(") == 1
    assert "gain" not in derivatives and "# x: Integrator" in derivatives


NAMES = ["E", "I", "S", "N", "e", "pi", "lambda", "x0", "θ", "motor speed", "x", "m", "sin", "out"]
NAMES += [
    "1st",
    "a\nimport os",
    '\'"""',
    r"\frac{",
    "$_^%&#~",
    "ﬁ",
    "fi",
    "<b>",
    "None",
    "__debug__",
]


@pytest.mark.parametrize("as_blocks", [False, True])
def test_any_text_is_an_ordinary_name(as_blocks):
    m = ss.Model("a model\n'''\"\"\"$")
    total = sp.exp(1)
    for k, name in enumerate(NAMES):
        if as_blocks:
            handle = m.add(name, blocks.Integrator(k))
            m.connect(0, handle)
        else:
            handle = m.param(name, k)
        total += sp.sqrt(k + 2) * handle
    m.output("total", total)
    r = m.compile().run(1.0)
    assert r["total"][-1] == approx(math.e + sum(k * math.sqrt(k + 2) for k in range(len(NAMES))))
    r.plot().figure.canvas.draw()
    latex = m.equations().latex()
    assert r"\frac" not in latex and "<b>" not in latex
    assert latex.replace(r"\{", "").count("{") == latex.replace(r"\}", "").count("}")
    assert r"\mathrm{motor\ speed}" in latex and r"\$\_\hat{}\%\&\#{\sim}" in latex


def test_parameter_named_e_is_not_the_constant():
    m = ss.Model()
    m.output("y", m.param("e", 1) + sp.exp(1))
    assert end(m, 0.0, "y") == 3.718281828459045


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize("kind", ["parameter", "state", "time"])
def test_dead_branch_neither_raises_nor_leaks(kind, jit):
    m = ss.Model()
    x = ss.t if kind == "time" else m.param("x", 0)
    if kind == "state":
        m.connect(1, x := m.add("s", blocks.Integrator()))
    m.output("y", sp.Piecewise((sp.sin(1 / x) + 1 / x, x > 0), (0, True)))
    values = m.compile(jit=jit).run(1.0, every=1)["y"]
    assert values.tolist() == [0, 0 if kind == "parameter" else approx(math.sin(1) + 1)]


def test_constants_are_exact_to_the_bit():
    rng = np.random.default_rng(0)
    values = [
        1e20,
        10**20,
        1 - 2**-53,
        5e-324,
        *rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300),
    ]
    m = ss.Model()
    one = m.param("one", 1)
    for k, value in enumerate(values):
        m.output(f"rolled{k}", value * one)
    for k, value in enumerate(values[:5]):
        m.output(f"alone{k}", value * one ** (k + 2))
    m.output("inverse", m.param("x", 1) ** -2)
    r = m.compile().run(0.0, params={"x": 2})
    assert [r[f"rolled{k}"][0] for k in range(len(values))] == values
    assert [r[f"alone{k}"][0] for k in range(5)] == values[:5]
    assert r["inverse"][0] == 0.25


def test_printed_expressions_agree_with_sympy():
    m = ss.Model()
    a, b = m.param("a", 0.7), m.param("b", 1.9)
    exprs = [
        a - (b - a) * (a + b), -(a**2), (-a) ** 3 / b / 3, a ** -b, 2 ** (-a), (a / b) ** -1.5,
        1 / (a * b) - 1 / sp.sqrt(a + b), sp.atan2(a, -b), sp.erf(a) * sp.erfc(b), sp.sinc(a),
        sp.sec(a) + sp.cot(b) + sp.coth(a), sp.asinh(b) - sp.acos(a), sp.Mod(-b, a), sp.frac(-b),
        sp.Piecewise((a, (a > b) | ~((b > 1) & (a < 1))), (b, sp.Ne(a, b)), (0, True)),
        sp.log(b, 10),
        abs(sp.sqrt(a) - b) * sp.pi, a - 1e-5 * b, sp.Heaviside(a - 0.7), -2.5 / (a - b) ** 2,
    ]  # fmt: skip
    for k, expr in enumerate(exprs):
        m.output(f"y{k}", expr)
    r = m.compile().run(0.0)
    for k, expr in enumerate(exprs):
        assert r[f"y{k}"][0] == approx(float(expr.subs({a: 0.7, b: 1.9})), rel=1e-14), expr


def test_transfer_function_with_an_initial_output():
    assert end(driven(blocks.TransferFunction([2], [20, 1], y0=5), 0), 20.0, "y") == approx(
        1.83939720585721
    )
    r = driven(blocks.TransferFunction([1], [1, 3, 2], y0=1), 0).compile().run(3.0)
    assert_allclose(r["y"], 2 * np.exp(-r.t) - np.exp(-2 * r.t))


def test_constant_transfer_function_is_a_plain_gain():
    eqs = driven(blocks.TransferFunction([3], [2]), ss.t).equations()
    assert not eqs.states and eqs["y"].subs(ss.t, 2) == approx(3)


def test_improper_transfer_function_proposes_a_filter():
    with pytest.raises(ss.ModelError, match=r"improper.*test_equations.py:\d+.*derivative filter"):
        blocks.TransferFunction([1.5 * 0.035, 1.5], [1])


def test_an_infinite_limit_has_no_event():
    def lines(capacity):
        m = ss.Model()
        m.add("cell", blocks.Battery(100, capacity))
        return str(m.equations())

    assert lines(np.inf).count("rises") == 1
    assert lines(200).count("rises") == 2
