"""Arrays of the state under two names: as in CPython, or refused."""

import inspect
import types

import numpy as np
import pytest

import symsim as ss
from symsim.compiler.tasks import programs
from tests.taskcode.test_task_code import Pretend

JOBS = 3


def state():
    return {"x": np.array([1.0, 2]), "y": np.array([3.0, 5]), "P": np.array([[1.0, 2], [3, 4]])}


def in_python(task):
    rt, s = Pretend(), types.SimpleNamespace(**state())
    for job in range(JOBS):
        rt.now = 10.0 * job
        list(task(rt, s, None) or ())
    return [value for _, value in rt.entries]


def in_symsim(task):
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(period=10, state=state(), args={"out": cpu.log("out")})(task)
    return m.compile(jit=False).run(10 * JOBS - 1).logs["cpu.out"].tolist()


def changes_what_it_stored(rt, s, out):
    a = np.zeros(2)
    s.x = a
    a[0] = 1
    rt.log(out, s.x[0])  # here


def changes_the_state_behind_a_name(rt, s, out):
    a = s.x
    s.x[0] = 7
    rt.log(out, a[0])  # here
    s.x = s.y + 1


def changes_a_name_for_the_state(rt, s, out):
    rt.log(out, s.x[0])  # here
    a = s.x
    a += 1
    if rt.now > 100:
        s.x = s.y + 1


def shares_into_the_next_job(rt, s, out):
    s.y += 1
    rt.log(out, s.x[0])  # here
    s.x = s.y


def keeps_a_view(rt, s, out):
    a = s.P.reshape(4)[1:]
    s.P = s.P + 1
    rt.log(out, a[0])  # here


def keeps_a_choice(rt, s, out):
    pair = (np.asarray(s.x) if rt.now < 100 else s.y), 2
    s.x = s.x + 1
    a, _ = pair
    rt.log(out, a.sum())  # here


def keeps_a_list(rt, s, out):
    history = []
    history.append(s.x)
    s.x = s.x + 1
    rt.log(out, history[0][0])  # here


def replaces_what_it_loops_over(rt, s, out):
    for _, row in enumerate(s.P):
        s.P = s.P + 1
        rt.log(out, row[0])
    for value in reversed(s.x):
        yield rt.execute(1)
        s.x = s.x + s.y
        rt.log(out, value)


def changes_and_replaces_what_it_loops_over(rt, s, out):
    for value in s.x:
        s.x[1] += 1
        s.x = s.x + 1
        rt.log(out, value)


def advance(rt, s, out, old):
    s.x = old + 1
    rt.log(out, old[0])  # here


def lends_the_state(rt, s, out):
    advance(rt, s, out, s.x)


def clear(rt, a):
    yield rt.execute(1)
    np.multiply(a, 0, out=a)


def changes_in_a_helper(rt, s, out):
    a = s.y + 1
    s.x = a
    yield from clear(rt, a)
    rt.log(out, s.x[0])  # here


@pytest.mark.parametrize(
    "task",
    [
        changes_what_it_stored,
        changes_the_state_behind_a_name,
        changes_a_name_for_the_state,
        shares_into_the_next_job,
        keeps_a_view,
        keeps_a_choice,
        keeps_a_list,
        lends_the_state,
        changes_in_a_helper,
    ],
)
def test_name_that_would_part_from_python_is_refused(task, monkeypatch):
    lines, first = inspect.getsourcelines(advance if task is lends_the_state else task)
    line = next(number for number, text in enumerate(lines, first) if "# here" in text)
    with pytest.raises(ss.ModelError, match=rf"\(test_aliases.py:{line}\).*\.copy\(\)"):
        in_symsim(task)
    monkeypatch.setattr(programs, "check_aliases", lambda code, slots: code.functions)
    assert in_symsim(task) != in_python(task)


def updates(rt, s, out):
    x = s.P @ s.x
    x += s.y
    first = x[0]
    s.x = x
    s.x[0] += 1
    y = s.y
    y *= 2
    s.y = y
    s.P += s.P.T
    rt.log(out, first + s.x.sum() + s.y.sum() + s.P.sum())


def remembers(rt, s, out):
    s.y = s.x
    s.x = s.x * 2
    s.x += 1
    before, first = s.x, s.x[0]
    s.x = s.x + s.y
    s.x, s.y = s.y, s.x
    s.x[0] = first
    for value in s.y.copy():
        s.y = s.y + value
    rt.log(out, (s.x - before).sum() + s.y[1] + first)


def predicted(x, P):
    return P @ x, P / 2


def step(s, x):
    s.x = x + 1
    return s.x[0]


def unpacks(rt, s, out):
    s.x, s.P = predicted(s.x, s.P)
    s.x += 1
    s.P *= 2
    rt.log(out, step(s, s.x) + step(s, s.x))
    top = s.P[0]
    s.P[1] = top + 1
    s.x, s.y = s.P + 1
    s.x[0] = 0
    rt.log(out, top.sum() + s.y.sum() + s.x.sum())


def copies(rt, s, out):
    a = s.x.copy()
    s.x[0] += 1
    s.y = a.copy()
    a[0] = 9
    s.x = s.x + a
    s.y = np.asarray(s.y)
    chosen = s.x if rt.now > 5 else s.x / 2
    s.x = chosen
    rt.log(out, chosen[0])
    rt.log(out, s.x[0] + s.y[0])


@pytest.mark.parametrize("task", [updates, remembers, unpacks, copies, replaces_what_it_loops_over])
def test_everyday_code_is_as_in_python(task):
    assert in_symsim(task) == in_python(task)


def test_a_loop_that_would_miss_a_change_of_its_array_is_refused():
    with pytest.raises(ss.ModelError, match=r"uses s\.x after .*\.copy\(\)"):
        in_symsim(changes_and_replaces_what_it_loops_over)


def shares_until_its_end(rt, s, out):
    s.x += 1
    rt.log(out, s.y[0])
    s.y = s.x
    yield rt.execute(1)
    s.y = s.x * 2


def kills(rt):
    rt.kill("victim")


def test_a_job_that_can_be_killed_may_end_at_any_yield():
    assert in_symsim(shares_until_its_end) == in_python(shares_until_its_end)
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    args = {"out": cpu.log("out")}
    cpu.task(name="victim", period=10, state=state(), args=args)(shares_until_its_end)
    cpu.task(period=10, offset=0.5, priority=0)(kills)
    with pytest.raises(ss.ModelError, match=r"uses s\.y after .*\.copy\(\)"):
        m.compile(jit=False)


def test_hooks_are_followed_into_each_other():
    class Filter(ss.Component):
        x, old = ss.State(np.zeros(2)), ss.State(np.zeros(2))

        def on_start(self, ctx):
            self.old = self.x

        def on_step(self, ctx):
            self.x += 1

    m = ss.Model()
    m.add("filter", Filter(), period=1)
    with pytest.raises(ss.ModelError, match=r"uses self.old after.*test_aliases.py"):
        m.compile(jit=False)
