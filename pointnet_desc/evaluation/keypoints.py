"""The keypoint test of 3DMatch: does a descriptor tell a place's second view from another place's?"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import transform
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import DepthSequence, MatchedScans
from pointnet_desc.core.rigid import move
from pointnet_desc.evaluation.patches import PatchPairs, Scored, by_distance
from pointnet_desc.evaluation.registration import TruePair
from pointnet_desc.models.base import Model
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.mining import (
    LEAST_SEPARATION,
    OCCLUSION,
    ROOM_VOXEL,
    Frame,
    cut_windows,
    mine_cloud,
    mine_depth,
)
from pointnet_desc.voxels.thin import scale_of

MATCHES = 10_000
"""Each has a non-match too, which makes 30,000 patches."""
_SPACING = 0.007  # Metres between the pixels that are kept, so that every cell of a 1 cm grid has some.
_PIXEL = 0.006  # Metres. On a depth image at this scale, the thermal network's patch reaches as far as FPFH's.
_TRIES = 8
_MOST_SOURCES, _MOST_PAIRS = 8, 40


@dataclass(frozen=True)
class KeypointTest:
    scans: MatchedScans
    scan_ids: np.ndarray
    """(O,) the scan of each patch."""
    positions: np.ndarray
    """(O, 3) in that scan's axes."""
    pairs: PatchPairs
    frames: Sequence[Frame] = ()
    """The depth frame of each scan, where each is made of one."""


def _some[T](items: Sequence[T], count: int) -> list[T]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def draw_test(scans: MatchedScans, count: int, seed: int, frames: Sequence[Frame] = ()) -> KeypointTest:
    """For each of `count` patches: its match, and a patch of the same scene at least two voxels (0.1 m) away."""
    random = np.random.default_rng(seed % 2**64)
    views = np.repeat(list(scans.matches), [len(places) for places in scans.matches.values()], 0)
    places = np.concatenate(list(scans.matches.values()))
    chosen = random.permutation(len(places))[:count]
    others = random.integers(len(places), size=(len(chosen), _TRIES))
    far = (
        np.linalg.norm(places[others] - places[chosen, None], axis=2)
        >= LEAST_SEPARATION / ROOM_VOXEL * scans.voxel_size
    )
    chosen, others = chosen[far.any(1)], others[np.arange(len(chosen)), far.argmax(1)][far.any(1)]
    if not len(chosen):
        raise NoAnswer("nothing to score: the scans overlap in one spot alone")
    scan_ids = np.concatenate([views[chosen, 0], views[chosen, 1], views[others, 1]])
    positions = move(np.linalg.inv(scans.world_from_cloud)[scan_ids], places[[*chosen, *chosen, *others], None])[:, 0]
    observations = np.column_stack([np.tile(np.arange(len(chosen)), 2), np.arange(len(chosen), 3 * len(chosen))])
    return KeypointTest(
        scans, scan_ids, positions, PatchPairs(observations, observations[:, 1] < 2 * len(chosen)), frames
    )


def depth_tests(sequences: Sequence[DepthSequence], baseline: float, seed: int) -> list[KeypointTest]:
    """Mined from single frames, by the published rules. A sequence with no match gives no test."""
    random, tests = np.random.default_rng(seed % 2**64), []
    for sequence in _some(sequences, _MOST_SOURCES):
        windows = cut_windows(range(len(sequence.depths)), (1, 1), random)
        frames = [Frame(sequence, index, _SPACING) for (index,) in progress(windows, "reading")]
        frames = [frame for frame in frames if frame.usable]
        scans = mine_depth([[frame] for frame in frames], ROOM_VOXEL, baseline, random)
        if scans.matches:
            tests.append(draw_test(scans, MATCHES // min(len(sequences), _MOST_SOURCES), seed, frames))
    return tests


def cloud_tests(clouds: Sequence[np.ndarray], seed: int) -> list[KeypointTest]:
    """Between partial, noisy views of each cloud."""
    random = np.random.default_rng(seed % 2**64)
    scenes = [mine_cloud(cloud, scale_of(cloud).size, random) for cloud in clouds]
    return [draw_test(scans, MATCHES // len(clouds), seed) for scans in scenes if scans.matches]


def fragment_tests(pairs: Sequence[TruePair], seed: int) -> list[KeypointTest]:
    """Within the overlaps of some pairs of a registration benchmark."""
    tests = []
    for pair in _some(pairs, _MOST_PAIRS):
        source, target = pair.clouds()
        moved = move(pair.target_from_source, source)
        shared = moved[np.isfinite(KDTree(target).query(moved, distance_upper_bound=OCCLUSION)[0])]
        if len(shared) and np.ptp(shared, axis=0).max() > 2 * LEAST_SEPARATION:
            poses = np.array([pair.target_from_source, np.eye(4)])
            scans = MatchedScans([source, target], poses, {(0, 1): shared}, ROOM_VOXEL)
            tests.append(draw_test(scans, MATCHES // _MOST_PAIRS, seed))
    return tests


def _describe_depth(model: ImageModel, frame: Frame, points: np.ndarray) -> np.ndarray:
    """An image model on depth patches. The frame is resized so that a patch has about one size in metres."""
    holes = (frame.depth == 0).astype(np.uint8)  # Each takes the nearest reading.
    filled = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    depth, pixels = frame.depth[frame.depth > 0][filled - 1], transform(frame.matrix, points[:, :2] / points[:, 2:])
    steps = np.round(3 * np.log2(np.clip(points[:, 2] / frame.matrix[0, 0] / _PIXEL, 0.3, 4)))
    descriptors = np.empty((len(points), model.size), np.float32)
    for step in np.unique(steps):
        zoom = 2 ** (step / 3)
        resized = cv2.resize(depth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
        descriptors[steps == step] = model.describe(resized, (pixels[steps == step] + 0.5) * zoom - 0.5)
    return descriptors


def score_keypoints(model: Model, tests: Sequence[KeypointTest]) -> Scored:
    parts = []
    for test in tests:
        descriptors = np.empty((len(test.scan_ids), model.size), np.float32)
        for index in progress(np.unique(test.scan_ids).tolist(), "describing"):
            rows = test.scan_ids == index
            if isinstance(model, CloudModel):
                descriptors[rows] = model.describe(
                    test.scans.clouds[index], test.positions[rows], test.scans.voxel_size
                )
            elif isinstance(model, ImageModel):
                descriptors[rows] = _describe_depth(model, test.frames[index], test.positions[rows])
        parts.append(by_distance(descriptors, test.pairs))
    return Scored(np.concatenate([part.scores for part in parts]), np.concatenate([part.labels for part in parts]))
