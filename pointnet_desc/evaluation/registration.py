"""The registration test of 3DMatch: its scorer, and one model's run over a benchmark."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.progress import progress
from pointnet_desc.core.rigid import move, rigid
from pointnet_desc.core.search import mutual_nearest
from pointnet_desc.io.clouds import read_cloud
from pointnet_desc.io.threedmatch import BenchmarkScene, read_log
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.tasks.described import Describer
from pointnet_desc.tasks.register import register_clouds, register_described
from pointnet_desc.voxels.thin import Scale, common_size, scale_of

ERROR_LIMIT = 0.2
"""Metres. The published test is that the error's square is at most 0.04."""
_INLIER, _LEAST_INLIER_RATIO = 0.1, 0.05
_CACHED = 256  # Fragments at a voxel size.
_TIMED = 16  # One pair in so many.
CONDITIONS = ("plain", "rotated")
_BY_SCENE = ("inlier_ratio", "feature_match_recall", "recall")


@dataclass(frozen=True)
class TruePair:
    scene: BenchmarkScene
    target: int
    source: int
    target_from_source: np.ndarray
    information: np.ndarray

    def clouds(self) -> tuple[np.ndarray, np.ndarray]:
        """The source and the target."""
        return read_cloud(self.scene.fragment(self.source)), read_cloud(self.scene.fragment(self.target))

    def error(self, found: np.ndarray | None) -> float:
        """About the root-mean-square distance, in metres, by which `found` misplaces the points that overlap."""
        if found is None:
            return np.inf
        difference = np.linalg.inv(self.target_from_source) @ found
        turn = Rotation.from_matrix(difference[:3, :3]).as_quat(canonical=True)[:3]
        vector = np.concatenate([difference[:3, 3], turn])
        return float(np.sqrt(max(0, vector @ self.information @ vector / self.information[0, 0])))


@dataclass(frozen=True)
class Attempt:
    pair: TruePair
    rotated: bool
    best_guess: np.ndarray | None
    """Between the fragments as they are stored."""
    accepted: bool
    inlier_ratio: float
    voxel_size: float
    seconds: float | None
    """From points to pose, if this pair was timed."""

    @cached_property
    def error(self) -> float:
        return self.pair.error(self.best_guess)


def true_pairs(scene: BenchmarkScene) -> list[TruePair]:
    """Consecutive fragments do not count."""
    motions, information = read_log(scene.truth / "gt.log"), read_log(scene.truth / "gt.info", 6)
    counted = [(i, j) for i, j in motions if j - i > 1]
    if not counted or not information.keys() >= set(counted):
        raise InputError(f"{scene.truth}: gt.log needs a pair that is not consecutive, and gt.info each of its pairs")
    if missing := [path for key in counted for path in map(scene.fragment, key) if not path.is_file()]:
        raise InputError(f"{missing[0]} is named in gt.log, but there is no such file")
    return [TruePair(scene, *key, motions[key], information[key]) for key in counted]


def fragment_turn(index: int, rotated: bool, seed: int) -> np.ndarray:
    """A fragment's own rotation, uniform over all, in the rotated test."""
    quaternion = np.random.default_rng(derive_seed(seed, index)).normal(size=4) if rotated else (0, 0, 0, 1)
    return rigid(Rotation.from_quat(quaternion).as_matrix(), np.zeros(3))


def _attempt_scene(model: CloudModel, pairs: Sequence[TruePair], rotated: bool, seed: int) -> list[Attempt]:
    """As `register` does with no options. Each fragment is described once a voxel size, so time is taken apart."""

    @lru_cache(_CACHED)
    def fragment(index: int) -> tuple[np.ndarray, Scale]:
        cloud = move(fragment_turn(index, rotated, seed), read_cloud(pairs[0].scene.fragment(index)))
        return cloud, scale_of(cloud)

    @lru_cache(_CACHED)
    def describer(index: int, voxel_size: float) -> Describer:
        return Describer(model, fragment(index)[0], voxel_size, seed)

    attempts, timed = [], {id(pair) for _, own in groupby(pairs, lambda pair: pair.scene) for pair in [*own][::_TIMED]}
    for pair in progress(pairs, pairs[0].scene.name):
        (first, first_scale), (second, second_scale) = fragment(pair.source), fragment(pair.target)
        voxel_size, seconds = common_size([first_scale, second_scale]), None
        describers = describer(pair.source, voxel_size), describer(pair.target, voxel_size)
        if id(pair) in timed:
            start = time.perf_counter()
            result = register_clouds(model, first, second, None, seed)
            seconds = time.perf_counter() - start
        else:
            result = register_described(*describers, seed)

        source, target = (own.first() for own in describers)
        of_source, of_target = (fragment_turn(index, rotated, seed) for index in (pair.source, pair.target))
        rows = mutual_nearest(source.keypoints.descriptors, target.keypoints.descriptors)[0]
        moved = move(of_target @ pair.target_from_source @ of_source.T, source.positions(rows[:, 0]))
        inlier_ratio = float(np.mean(np.linalg.norm(moved - target.positions(rows[:, 1]), axis=1) < _INLIER))
        guess = None if result.best_guess is None else of_target.T @ result.best_guess @ of_source
        attempts.append(Attempt(pair, rotated, guess, result.reason is None, inlier_ratio, voxel_size, seconds))
    return attempts


@serial_numpy()
def attempt_all(model: CloudModel, pairs: Sequence[TruePair], seed: int) -> list[Attempt]:
    """Every pair, plain and rotated."""
    by_folder = groupby(sorted(pairs, key=lambda pair: pair.scene.fragments), lambda pair: pair.scene.fragments)
    scenes = [list(group) for _, group in by_folder]
    return [
        attempt for rotated in (False, True) for own in scenes for attempt in _attempt_scene(model, own, rotated, seed)
    ]


def select(attempts: Sequence[Attempt], benchmark: str, condition: str) -> list[Attempt]:
    return [
        each for each in attempts if (each.pair.scene.benchmark, CONDITIONS[each.rotated]) == (benchmark, condition)
    ]


def _rates(attempts: Sequence[Attempt]) -> dict[str, Any]:
    right = np.array([attempt.error <= ERROR_LIMIT for attempt in attempts])
    accepted = np.array([attempt.accepted for attempt in attempts])
    ratios = np.array([attempt.inlier_ratio for attempt in attempts])
    return {
        "pairs": len(attempts),
        "inlier_ratio": float(ratios.mean()),
        "feature_match_recall": float(np.mean(ratios > _LEAST_INLIER_RATIO)),
        "recall": float(right.mean()),
        "precision": float(right[accepted].mean()) if accepted.any() else None,
        "right_accepted": float(accepted[right].mean()) if right.any() else None,
    }


def summarise(attempts: Sequence[Attempt]) -> dict[str, Any]:
    """By scene, and overall. The three published figures are means over scenes; the verdict's two pool the pairs."""
    names = dict.fromkeys(attempt.pair.scene.name for attempt in attempts)
    scenes = {name: _rates([attempt for attempt in attempts if attempt.pair.scene.name == name]) for name in names}
    means = {key: float(np.mean([scene[key] for scene in scenes.values()])) for key in _BY_SCENE}
    milliseconds = 1000 * float(np.median([attempt.seconds for attempt in attempts if attempt.seconds]))
    return _rates(attempts) | means | {"pair_ms": milliseconds, "scenes": scenes}
