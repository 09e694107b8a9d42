"""The report's plots, as PNG."""

import io
from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from pointnet_desc.core.metrics import precision_recall
from pointnet_desc.evaluation.patches import Scored

_STYLES = ("-", "--", "-.", ":")
Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def _plot(
    curves: Curves, title: str, labels: tuple[str, str], right: float, legend: Literal["lower left", "best"]
) -> bytes:
    figure = Figure((5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(*curve, linestyle=_STYLES[index % len(_STYLES)], linewidth=1.5 if index else 2.5)[0]
        for index, curve in enumerate(curves.values())
    ]
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(0, right), ylim=(0, 1.01))
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, list(curves), loc=legend, fontsize="small").get_texts():
        text.set_parse_math(False)
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=130)
    return data.getvalue()


def precision_recall_plot(scored: dict[str, Scored], title: str) -> bytes:
    curves = {}
    for name, pairs in scored.items():
        _, precision, recall = precision_recall(pairs.scores, pairs.labels)
        # As steps, so that the area under a curve is its average precision even where many scores are equal.
        curves[name] = np.append(0, recall.repeat(2)[:-1]), precision.repeat(2)
    return _plot(curves, title, ("Recall", "Precision"), 1.005, "lower left")


def error_plot(errors: dict[str, list[float]], title: str, label: str, limit: float) -> bytes:
    limits = np.linspace(0, limit, 200)
    curves = {name: (limits, np.mean(np.array(values)[:, None] <= limits, 0)) for name, values in errors.items()}
    return _plot(curves, title, (label, "Share of pairs within it"), limit, "best")
