"""What an evaluation writes: figures, a page, and tables for each model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_desc.core.metrics import precision_recall
from pointnet_desc.evaluation.patches import Scored

_CURVE_ROWS = 1000


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Iterable[Sequence[object]]


@dataclass(frozen=True)
class Findings:
    metrics: dict[str, Any]
    page: str
    tables: dict[str, dict[str, Table]]
    """By model, then by folder."""


def patch_tables(distance: Scored, votes: Scored | None = None) -> dict[str, Table]:
    """Every pair's score, and the precision-recall curves."""
    columns, methods = (
        {"score": distance.scores.astype(float), "label": distance.labels.astype(int)},
        {"distance": distance},
    )
    if votes:
        columns["vote"], methods["vote"] = votes.scores.round(6), votes
    rows = []
    for method, scored in methods.items():
        curve = np.column_stack(precision_recall(scored.scores, scored.labels))
        kept = np.unique([*np.searchsorted(curve[:, 2], np.linspace(0, 1, _CURVE_ROWS)), len(curve) - 1])
        rows += [[method, *row] for row in curve[kept].tolist()]
    return {
        "scores": Table(list(columns), zip(*(column.tolist() for column in columns.values()), strict=True)),
        "curves": Table(["method", "threshold", "precision", "recall"], rows),
    }
