"""Schedules and control traces against those that TrueTime 2.0 gave."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symsim as ss
from symsim import blocks
from tests import REFERENCE

STEPS = ["execute", "sleep", "set_speed", "mark", "take", "give", "post", "fetch", "enter", "exit"]
STEPS += ["create_job", "kill"]
LONGEST = 16


def interpreter(rt, steps, numbers, objects):
    """One function for every scenario, so that it is compiled once."""
    for step, number, item in zip(steps, numbers, objects):  # noqa: B905
        if step == 0:
            yield rt.execute(number)
        elif step == 1:
            yield rt.sleep(number)
        elif step == 2:
            rt.set_speed(number)
        elif step == 3:
            rt.log(item)
        elif step == 4:
            yield rt.take(item)
        elif step == 5:
            rt.give(item)
        elif step == 6:
            yield rt.post(item, 1.0)
        elif step == 7:
            yield rt.fetch(item)
        elif step == 8:
            yield rt.enter(item)
        elif step == 9:
            rt.exit(item)
        elif step == 10:
            rt.create_job(item)
        elif step == 11:
            rt.kill(item)


def build(case):
    m, clock = ss.Model(), case.get("clock", {})
    options = {"cpus": case.get("cpus", 1), "speed": case.get("speed", 1)}
    kernel = ss.Kernel(
        case["policy"], drift=clock.get("drift", 0), clock_offset=clock.get("offset", 0), **options
    )
    k = m.add("k", kernel)
    things = {name: k.log(name) for name in [*case["expected"]["marks"], "unused"]}
    things |= {
        s["name"]: k.semaphore(s["name"], s["initial"], s["max"])
        for s in case.get("semaphores", [])
    }
    things |= {each["name"]: k.mailbox(**each) for each in case.get("mailboxes", [])}
    things |= {each["name"]: k.monitor(**each) for each in case.get("monitors", [])}
    things |= {each["name"]: k.server(**each) for each in case.get("servers", [])}

    def arguments(program):
        program = program + [[None, 0]] * (LONGEST - len(program))
        return {
            "steps": [STEPS.index(step) if step else -1 for step, _ in program],
            "numbers": [0.0 if isinstance(value, str) else float(value) for _, value in program],
            "objects": [
                things[value if isinstance(value, str) else "unused"] for _, value in program
            ],
        }

    # A task that another creates is declared before it.
    for task in sorted(case["tasks"], key=lambda task: task["period"] is not None):
        things[task["name"]] = k.task(
            **{key: task[key] for key in ("name", "period", "deadline")},
            offset=task["offset"] or 0,
            priority=task["priority"] or 0,
            releases=task.get("releases", ()),
            server=things.get(task.get("server")),
            preemptible=task.get("preemptible", True),
            cpu=task.get("cpu", 0),
            budget=task.get("wcet"),
            on_miss=task.get("on_deadline_miss"),
            on_overrun=task.get("on_wcet_overrun"),
            args=arguments(task["program"]),
        )(interpreter)
    for each in case.get("handlers", []):
        k.handler(name=each["name"], priority=each["priority"], args=arguments(each["program"]))(
            interpreter
        )
    for timer in case.get("timers", []):
        k.timer(timer["name"], timer["handler"], at=timer["time"], period=timer["period"])
    return m


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(
    "path", sorted(REFERENCE.glob("kernel/*.json")), ids=lambda path: path.stem
)
def test_schedule_matches(path, jit):
    case = json.loads(path.read_text())
    r, expected = build(case).compile(jit=jit).run(case["stop"], times=[0]), case["expected"]
    for name, jobs in (expected["jobs"] | expected.get("handler_runs", {})).items():
        ours = r.jobs[r.jobs.task == name]
        assert_allclose(
            ours[["release", "start", "finish"]],
            np.array(jobs, float),
            rtol=0,
            atol=1e-9,
            err_msg=name,
        )
        killed = np.reshape(expected.get("killed", {}).get(name, []), (-1, 2))
        assert_allclose(
            ours.killed.reset_index(drop=True).dropna().reset_index(), killed, rtol=0, atol=1e-9
        )
    for name, times in expected["marks"].items():
        assert_allclose(r.logs[f"k.{name}"].index, times, rtol=0, atol=1e-9)


def three_servos():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel(m.param("policy", "dm")))
    K, Ti, Td, beta, N = 0.96, 0.12, 0.049, 0.5, 10
    for number, h in enumerate([0.006, 0.005, 0.004], 1):
        servo, u = (
            m.add(f"y{number}", blocks.TransferFunction([1000], [1, 1, 0])),
            cpu.output(f"u{number}"),
        )
        m.connect(u, servo)

        @cpu.task(name=f"pid{number}", period=h, state={"I": 0, "D": 0, "y_old": 0})
        def pid(rt, s, h=h, servo=servo, u=u):
            y = rt.read(servo)
            s.D = Td / (N * h + Td) * (s.D + N * K * (s.y_old - y))
            out = K * (beta - y) + s.I + s.D
            s.I += K * h / Ti * (1 - y)
            s.y_old = y
            yield rt.execute(0.002)
            rt.write(u, out)

    return m


def test_three_servos_match_under_both_policies_in_one_sweep():
    sim, names = three_servos().compile(), ["y1", "y2", "y3"]
    ds = sim.sweep(0.5, grid={"policy": ["dm", "edf", "rm", "fp"]}, record=names, every=0.0025)
    assert ds.attrs["path"] == "lanes" and sim.source.count("def task(") == 1
    for policy in ("dm", "edf"):
        expected = json.loads((REFERENCE / f"control/three_servos_{policy}.json").read_text())[
            "expected"
        ]
        r = sim.run(0.5, every=0.0025, params={"policy": policy})
        assert r.params == {"policy": policy}
        for name in names:
            assert_allclose(r[name], expected[name], rtol=0, atol=1e-6 * np.ptp(expected[name]))
            assert (ds[name].sel(policy=policy) == r[name]).all()
