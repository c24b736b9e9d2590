"""Jobs that release 0.1.0 saved in mid-course go on as CPython would."""

import functools
import types
from pathlib import Path

import numpy as np
import pytest

import symsim as ss
from tests.releases.suspended import tasks
from tests.taskcode.python_oracle import Context


@functools.cache
def simulator(name):
    return tasks.model(name).compile(jit=False)


def restored(name, pause=0.5):
    return simulator(name).restore(Path(tasks.__file__).parent / f"{name} at {pause}.json")


def in_python(task):
    rt = Context()
    rt.read = lambda signal: rt.now
    rt.random = types.SimpleNamespace(uniform=lambda low, high: float(low))
    with np.errstate(over="ignore"):
        rt.finish(task(rt, None, None))
    return rt.values


@pytest.mark.parametrize(
    ("name", "pause"), [(name, t) for name in ("whole", "plain") for t in tasks.PAUSES[name]]
)
def test_a_job_goes_on_with_its_locals(name, pause):
    run = restored(name, pause)
    run.advance(9.0)
    for task in tasks.TASKS[name]:
        found = list(run.result().logs[f"{task.__name__}.out"].items())
        np.testing.assert_allclose(found, in_python(task), rtol=1e-9, err_msg=task.__name__)


def test_a_class_that_the_file_does_not_tell_is_warned_of():
    with pytest.warns(UserWarning, match="whether 7 in 'count' of .* is int or np.uint8"):
        run = restored("doubtful")
    run.advance(2.0)
    assert run.result().logs["doubtful.out"].tolist() == [7]


@pytest.mark.parametrize(("name", "local"), [("lost", "k"), ("rounded", "rounded 2: kept")])
def test_a_local_that_the_file_lacks_is_refused_by_name(name, local):
    with pytest.raises(ss.FileError, match=f"'{name}' needs its local '{local}', .*tasks.py"):
        restored(name)


def test_an_infinite_budget_stays_infinite():
    m = ss.Model.load(Path(tasks.__file__).parent / "without a budget.json", tasks)
    assert m.compile(jit=False).run(1.75).logs["cpu.out"].empty
