"""Scores of scores. Higher scores mean more alike, and equal scores share one threshold."""

from collections.abc import Callable

import numpy as np


def _counts(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score from high to low, and the true and the false pairs that reach it."""
    labels = np.asarray(labels, bool)
    if labels.all() or not labels.any():
        raise ValueError("scoring needs both true and false pairs")
    order = np.argsort(scores)[::-1]
    ordered = np.asarray(scores)[order]
    last = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    true = np.cumsum(labels[order])[last]
    return ordered[last], true, last + 1 - true


def precision_recall(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thresholds from high to low, with the precision and the recall at each."""
    thresholds, true, false = _counts(scores, labels)
    return thresholds, true / (true + false), true / true[-1]


def average_precision(scores: np.ndarray, labels: np.ndarray) -> float:
    """Precision summed over the steps of recall, with no interpolation."""
    _, precision, recall = precision_recall(scores, labels)
    return float(np.sum(precision * np.diff(recall, prepend=0)))


def false_positives_at_recall(scores: np.ndarray, labels: np.ndarray, recall: float = 0.95) -> float:
    """The share of false pairs that pass the highest threshold with at least this recall."""
    _, true, false = _counts(scores, labels)
    return float(false[np.argmax(true / true[-1] >= recall)] / false[-1])


def error_auc(errors: np.ndarray, limit: float) -> float:
    """The area under the cumulative curve of errors up to `limit`, as a fraction. A failure is an infinite error."""
    return float(np.mean(np.maximum(0, 1 - np.asarray(errors) / limit)))


def bootstrap_interval(
    values: np.ndarray, statistic: Callable[[np.ndarray], float], seed: int = 0, resamples: int = 1000
) -> tuple[float, float]:
    """The 95% percentile interval of `statistic` over resampled rows of `values`."""
    rows = np.random.default_rng(seed).integers(len(values), size=(resamples, len(values)))
    low, high = np.percentile([statistic(values[chosen]) for chosen in rows], [2.5, 97.5])
    return float(low), float(high)
