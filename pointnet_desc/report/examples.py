"""The pictures of single pairs that a report shows."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.frames import turn
from pointnet_desc.core.geometry import transform
from pointnet_desc.evaluation.images import Result, pair_rolls
from pointnet_desc.evaluation.registration import Attempt
from pointnet_desc.evaluation.truth import Truth
from pointnet_desc.report.cloud_pictures import draw_registration
from pointnet_desc.report.pictures import draw_matches


@dataclass(frozen=True)
class Example:
    title: str
    pictures: dict[str, np.ndarray]
    """By caption, one a model."""


def match_examples(truth: Truth, results: dict[str, Result], seed: int) -> list[Example]:
    """Pairs chosen by rank, not by eye: by the correct matches of all the models together."""
    totals = np.sum([[outcome.correct.sum() for outcome in result.upright] for result in results.values()], 0)
    order, examples = np.argsort(totals, kind="stable"), []
    for kind, rank, rolled in (("The median pair", 0.5, False), ("A hard pair", 0.1, False), ("Rolled", 0.5, True)):
        index = order[int(rank * len(order))]
        a, b = truth.pairs[index]
        second, turned_from_image = turn(truth.images[b], pair_rolls(truth, seed)[index] if rolled else 0)
        pictures = {}
        for name, result in results.items():
            outcome = (result.rolled if rolled else result.upright)[index]
            fitted = f"error {outcome.error:.1f} {truth.error_unit}" if np.isfinite(outcome.error) else "no geometry"
            caption = f"{name}: {outcome.correct.sum()} of {len(outcome.correct)} correct, {fitted}"
            ends = transform(turned_from_image, outcome.second)
            pictures[caption] = draw_matches(truth.images[a], second, outcome.first, ends, outcome.correct)
        examples.append(Example(f"{kind}: {truth.names[a]} and {truth.names[b]}", pictures))
    return examples


def registration_examples(attempts: dict[str, list[Attempt]]) -> list[Example]:
    """Pairs chosen by rank, not by eye: by the first model's inlier ratio."""
    if not attempts:
        return []
    first = next(iter(attempts.values()))
    order, examples = np.argsort([attempt.inlier_ratio for attempt in first], kind="stable"), []
    for kind, rank in (("The median pair", 0.5), ("A hard pair", 0.1)):
        index = order[int(rank * len(order))]
        pair, pictures = first[index].pair, {}
        source, target = pair.clouds()
        for name, own in attempts.items():
            if (guess := own[index].best_guess) is not None:
                caption = f"{name}: error {own[index].error:.2f} m, {'accepted' if own[index].accepted else 'refused'}"
                pictures[caption] = draw_registration(source, target, guess)
        examples.append(Example(f"{kind}: {pair.scene.name}, fragment {pair.source} onto {pair.target}", pictures))
    return examples
