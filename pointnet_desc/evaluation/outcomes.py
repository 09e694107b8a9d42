"""What became of each pair of views, and the figures that sum it up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_desc.core.metrics import bootstrap_interval, error_auc


@dataclass(frozen=True)
class Outcome:
    first: np.ndarray
    """(M, d) matched points."""
    second: np.ndarray
    correct: np.ndarray
    """(M,)"""
    error: float
    """Of the geometry that was fitted to all M matches."""


def summarise(outcomes: list[Outcome], error_limit: float, seed: int) -> dict[str, Any]:
    """Means over the pairs, each with its 95% bootstrap interval. A pair with no match has precision 0."""
    columns = {
        "precision": [outcome.correct.sum() / max(1, len(outcome.correct)) for outcome in outcomes],
        "correct_matches": [outcome.correct.sum() for outcome in outcomes],
        "auc": [error_auc(np.array([outcome.error]), error_limit) for outcome in outcomes],
        "failure_rate": [outcome.error > error_limit for outcome in outcomes],
    }
    summary: dict[str, Any] = {}
    for name, values in columns.items():
        summary[name] = float(np.mean(values))
        summary[f"{name}_interval"] = bootstrap_interval(np.array(values, float), np.mean, seed % 2**64)
    return summary
