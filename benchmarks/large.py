"""One run of a large model, against compiled DOP853 codes and the first release."""

import numpy as np

import symsim as ss

COUNT, STOP = 50, 1000.0
DAMPING, COUPLING, DRIVE, FREQUENCY = 0.5, 0.3, 0.6, 0.7
START = np.concatenate([np.linspace(-1, 1, COUNT), np.zeros(COUNT)])


def _pendulums():
    m = ss.Model("pendulums")
    angle, speed = (
        m.add("angle", ss.blocks.Integrator(START[:COUNT])),
        m.add("speed", ss.blocks.Integrator(START[COUNT:])),
    )
    left, right = np.hstack([angle[-1], angle[:-1]]), np.hstack([angle[1:], angle[0]])
    drive = DRIVE * np.sin(m.param("frequency", FREQUENCY) * ss.t)
    m.connect(speed, angle)
    m.connect(
        COUPLING * (left - 2 * angle + right) - DAMPING * speed - np.sin(angle) + drive, speed
    )
    return m
