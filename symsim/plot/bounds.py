"""Bounds on response times, beside observed ones and deadlines."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from symsim.plot.axes import axes, plain

MOST_NAMES = 60


def plot_bounds(tasks: pd.DataFrame, frames: pd.DataFrame, title: str, ax: Axes | None) -> Axes:
    names = [".".join(key) for key in tasks.index] + [": ".join(key) for key in frames.index]
    table = pd.concat([each for each in (tasks, frames) if len(each)] or [tasks])
    table = table.reindex(columns=["bound", "observed", "deadline"]).astype(float)
    height = 1.5 + 0.3 * min(len(names), MOST_NAMES)
    ax = axes(ax, figsize=(8, height))
    rows, shown = np.arange(len(names)), table.where(np.isfinite(table))
    bars: dict[str, Any] = {"bound": (0.7, "lightsteelblue"), "observed": (0.3, "tab:blue")}
    for name, (thickness, colour) in bars.items():
        if shown[name].notna().any():
            ax.barh(rows, shown[name].fillna(0), thickness, color=colour, label=name)
    if shown["deadline"].notna().any():
        ax.plot(shown["deadline"], rows, "k|", markersize=14, markeredgewidth=2, label="deadline")
    if (open_rows := rows[np.isinf(table["bound"])]).size:
        style: dict[str, Any] = {"color": "mistyrose", "hatch": "//", "edgecolor": "white"}
        ax.set_xlim(ax.get_xlim())
        ax.barh(open_rows, ax.get_xlim()[1], 0.7, label="no bound", zorder=0, **style)
    every = len(names) // MOST_NAMES + 1
    ax.set_yticks(rows[::every], [plain(name) for name in names[::every]])
    ax.set(xlabel="response time [s]", xlim=(0, None), ylim=(len(names) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=6)
    ax.set_title(plain(title), loc="left")
    if names:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
