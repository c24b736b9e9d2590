"""Signals over time."""

from collections.abc import Collection, Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from symsim.model.expressions import element_names

MOST_IN_LEGEND = 12


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def plot_signals(
    t: np.ndarray,
    curves: Mapping[str, np.ndarray],
    held: Collection[str],
    title: str,
    ax: Axes | None,
) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    lines, labels = [], []
    for name, values in curves.items():
        style = "steps-post" if name in held else "default"
        for label, column in zip(
            element_names(name, values.shape[1:]), values.reshape(len(t), -1).T, strict=True
        ):
            lines += ax.plot(t, column, drawstyle=style, label=plain(label))
            labels.append(plain(label))
    ax.set(xlabel="time [s]", ylabel=labels[0] if len(labels) == 1 else "value", title=plain(title))
    if len(ax.lines) > 1:
        earlier = [line for line in ax.get_legend_handles_labels()[0] if line not in lines]
        shown = [*earlier, *lines][:MOST_IN_LEGEND]
        ax.legend(shown, [str(line.get_label()) for line in shown])
    ax.grid(True, alpha=0.3)
    return ax
