"""One model against the truth of a set of images."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.frames import turn, warp_mask
from pointnet_desc.core.geometry import transform
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Features
from pointnet_desc.evaluation.outcomes import Outcome, summarise
from pointnet_desc.evaluation.patches import PatchPairs, Scored, by_distance, by_vote, draw_pairs
from pointnet_desc.evaluation.truth import Truth
from pointnet_desc.models.images import ImageModel

LEAST_DISTANCE = 8.0
"""Pixels between a false partner and the true one."""
_UPRIGHT = np.radians(10)  # A frame turned by less is left as it is, since resampling would blur it.


@dataclass(frozen=True)
class Result:
    distance: Scored
    votes: Scored
    upright: list[Outcome]
    rolled: list[Outcome]
    metrics: dict[str, Any]


def patch_pairs(truth: Truth, seed: int) -> PatchPairs:
    pairs = draw_pairs(truth.tracks, truth.pairs, LEAST_DISTANCE, seed)
    if not len(pairs.labels):
        raise NoAnswer(f"nothing to score: the {truth.source} confirm {truth.tracks.point_count} points in three views")
    return pairs


def describe_tracks(model: ImageModel, truth: Truth) -> np.ndarray:
    """One descriptor an observation. Rolled views are turned upright first, alike for every model."""
    descriptors = np.empty((len(truth.tracks.positions), model.size), np.float32)
    for view_id in progress(np.unique(truth.tracks.view_ids).tolist(), "describing"):
        rows = truth.tracks.in_view(view_id)
        image, points = truth.images[view_id], truth.tracks.positions[rows]
        if abs(truth.rolls[view_id]) > _UPRIGHT:
            image, turned_from_image = turn(image, -truth.rolls[view_id])
            points = transform(turned_from_image, points)
        descriptors[rows] = model.describe(image, points)
    return descriptors


def pair_rolls(truth: Truth, seed: int) -> np.ndarray:
    return np.random.default_rng(seed % 2**64).uniform(-np.pi, np.pi, len(truth.pairs))


def extract_all(model: ImageModel, truth: Truth) -> tuple[list[Features], float]:
    """Every view's features, and the median seconds that one took."""
    features, seconds = [], []
    for index in progress(range(len(truth.images)), "extracting"):
        image, mask = truth.images[index], None if truth.masks is None else truth.masks[index]
        start = time.perf_counter()
        features.append(model.extract(image, mask))
        seconds.append(time.perf_counter() - start)
    return features, float(np.median(seconds))


def match_pairs(model: ImageModel, truth: Truth, features: list[Features], rolled: bool, seed: int) -> list[Outcome]:
    """Match and judge every pair. With `rolled`, each pair's second frame is turned by its own random angle."""
    matched = []
    for (a, b), angle in progress(list(zip(truth.pairs, pair_rolls(truth, seed), strict=True)), "matching"):
        other, turned_from_image = features[b], np.eye(3)
        if rolled:
            image = truth.images[b]
            turned, turned_from_image = turn(image, angle)
            mask = np.ones(image.shape, bool) if truth.masks is None else truth.masks[b]
            other = model.extract(turned, warp_mask(mask, turned_from_image, turned.shape))
        first, second = model.match(features[a], other).points(features[a], other)
        matched.append((a, b, first, transform(np.linalg.inv(turned_from_image), second)))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        errors = list(
            progress(pool.map(partial(truth.error, seed=seed), *zip(*matched, strict=True)), "fitting", len(matched))
        )
    return [Outcome(*pair[2:], truth.correct(*pair), error) for pair, error in zip(matched, errors, strict=True)]


def evaluate_model(model: ImageModel, truth: Truth, pairs: PatchPairs, seed: int) -> Result:
    descriptors = describe_tracks(model, truth)
    distance, votes = by_distance(descriptors, pairs), by_vote(descriptors, truth.tracks, pairs)
    features, seconds = extract_all(model, truth)
    upright, rolled = (match_pairs(model, truth, features, roll, seed) for roll in (False, True))
    metrics = {
        "model_id": model.model_id,
        "patches": distance.summary(),
        "votes": votes.summary(),
        "upright": summarise(upright, truth.error_limit, seed),
        "rolled": summarise(rolled, truth.error_limit, seed),
        "features": float(np.mean([len(found) for found in features])),
        "extract_ms": 1000 * seconds,
    }
    return Result(distance, votes, upright, rolled, metrics)
