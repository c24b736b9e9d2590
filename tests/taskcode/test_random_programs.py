"""Random tasks and components against CPython. `random_programs.py` runs more of them by hand."""

import math

import pytest

from tests.taskcode.python_oracle import Outcome, reliable_outcome
from tests.taskcode.random_programs import REFUSED, SAME, SAME_ERROR, WRONG, trial, verdict


@pytest.mark.parametrize(("jit", "seeds"), [(True, range(25)), (False, range(40, 100))])
def test_random_programs_give_what_python_gives(jit, seeds, tmp_path):
    trials = [trial(seed, tmp_path, jit) for seed in seeds]
    wrong, refused = (
        [str(each) for each in trials if each.verdict == name] for name in (WRONG, REFUSED)
    )
    assert not wrong, "\n".join(wrong)
    assert len(refused) <= 0.15 * len(trials), "\n".join(refused)
    assert not [text for text in refused if "numba" in text]


ONE, TWO = [(0.0, 1.0)], [(0.0, 1.0), (0.5, math.nan)]
FAILS = Outcome(ONE, "ValueError", (7,))


@pytest.mark.parametrize(
    ("python", "symsim", "expected"),
    [
        (Outcome(TWO), Outcome(TWO), SAME),
        (Outcome(TWO), Outcome(ONE), WRONG),
        (Outcome(ONE), Outcome([(0.0, 1 + 1e-10)]), WRONG),
        (Outcome(ONE), Outcome([(0.5, 1.0)]), WRONG),
        (Outcome(ONE), Outcome([], "ModelError", (7,)), REFUSED),
        (Outcome(ONE), Outcome([], "ModelError with no line"), WRONG),
        (FAILS, Outcome(ONE), WRONG),
        (FAILS, Outcome(ONE, "SimulationError", (7,)), SAME_ERROR),
        (FAILS, Outcome(ONE, "SimulationError", (8,)), WRONG),
        (FAILS, Outcome(TWO, "SimulationError", (7,)), WRONG),
    ],
)
def test_verdicts(python, symsim, expected):
    assert verdict(python, symsim) == expected


@pytest.mark.parametrize(
    ("expression", "is_kept"),
    [("math.sin(1.0)", True), ("math.sin(1.0) - 0.84147", False), ("3**40 % 7", False)],
)
def test_the_oracle_discards_what_symsim_does_not_promise(expression, is_kept):
    source = f"import math\nstate = dict\ndef task(rt, s, out): rt.log(out, {expression})"
    assert (reliable_outcome(source) is not None) == is_kept
