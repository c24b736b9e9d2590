"""Which task ran, was ready or was blocked, over time."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from symsim.plot.signals import plain
from symsim.runtime.kernel import codes
from symsim.study.schedule import Schedule

# A name, a colour and a height for each state, so that it reads in grey too.
_STYLES = {
    codes.RUNNING: ("running", "tab:blue", 0.8),
    codes.READY: ("ready", "tab:orange", 0.4),
    codes.BLOCKED: ("blocked", "tab:gray", 0.15),
}


def plot_schedule(schedule: Schedule, ax: Axes | None) -> Axes:
    tasks, has_one_kernel = schedule.realtime.tasks, len(schedule.realtime.kernels) == 1
    ax = ax or plt.subplots(figsize=(8, min(1.5 + 0.4 * len(tasks), 20)), layout="constrained")[1]
    for row, (times, states) in enumerate(schedule.states()):
        spans = np.column_stack([times[:-1], np.diff(times)])
        for state, (_, colour, height) in _STYLES.items():
            shown = spans[(states == state) & (spans[:, 1] > 0)]
            ax.broken_barh(
                shown.tolist(), (row + 0.4 - height, height), facecolor=colour, linewidth=0
            )
    labels = [
        plain(task.name if has_one_kernel else f"{task.kernel}.{task.name}") for task in tasks
    ]
    ax.set_yticks(range(len(tasks)), labels)
    ax.set(xlabel="time [s]", ylim=(len(tasks) - 0.4, -0.6))
    keys = [Patch(facecolor=colour, label=name) for name, colour, _ in _STYLES.values()]
    ax.legend(
        handles=keys,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
    )
    return ax
