"""Register two clouds: describe, match, hypothesise, refine, and judge."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.rigid import inverse, rigid
from pointnet_desc.core.search import nearest_both_ways
from pointnet_desc.models.clouds import MOST_KEYPOINTS, CloudModel, keypoint_count
from pointnet_desc.pipeline.consensus import distinct, hypotheses
from pointnet_desc.pipeline.evidence import Keypoints, conflicts, weigh
from pointnet_desc.pipeline.icp import Target, refine
from pointnet_desc.pipeline.verdict import Evidence, choose
from pointnet_desc.voxels.thin import common_size, scale_of

MATCHES = 1000
_LEAST_VOXELS = 50
_HYPOTHESES, _FINALISTS = 24, 5
_FEW, _MANY = 500, 2000  # Points for a first look, and for the last.
_COARSE, _FINE = (1, 0.7, 0.5), (0.5,) * 12
_SUSPECT_RATIO, _MOST_RATIO = 2.5, 40  # Of the two clouds' sizes.


@dataclass(frozen=True)
class RegisterResult:
    best_guess: np.ndarray | None
    """(4, 4) the top hypothesis, even when it is refused."""
    reason: str | None
    """Why there is no answer."""
    voxel_size: float | None = None
    evidence: Evidence | None = None

    @property
    def target_from_source(self) -> np.ndarray | None:
        return None if self.reason else self.best_guess

    def as_json(self) -> dict[str, Any]:
        matrix = self.target_from_source
        return {
            "target_from_source": None if matrix is None else matrix.tolist(),
            "voxel_size": self.voxel_size,
            "evidence": self.evidence and asdict(self.evidence),
            "reason": self.reason,
        }

    def as_text(self) -> str:
        """The matrix with every digit, which geographic coordinates need."""
        return "".join(
            " ".join(f"{value!r:>23}" for value in row) + "\n" for row in self.as_json()["target_from_source"]
        )


@dataclass(frozen=True)
class Described:
    """A cloud, in voxels from its `origin`."""

    origin: np.ndarray
    voxel_size: float
    surface: Target
    keypoints: Keypoints

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Of keypoints, in the user's units."""
        return self.keypoints.at.points[rows] * self.voxel_size + self.origin


def describe_cloud(
    model: CloudModel, cloud: np.ndarray, voxel_size: float, seed: int, most: int = MOST_KEYPOINTS
) -> Described:
    surface = model.surface(cloud, voxel_size)
    rows, descriptors = model.keypoints(surface, keypoint_count(surface, most), seed)
    points, normals = (values.cpu().double().numpy() for values in (surface.points, surface.normals))
    keypoints = Keypoints(Target(points[rows], normals[rows]), descriptors)
    return Described(surface.origin, voxel_size, Target(points, normals), keypoints)


def align(
    source: Described, target: Described, rows: np.ndarray, seed: int, in_clutter: bool = False
) -> tuple[np.ndarray, Evidence]:
    """`target_from_source` in the user's units, from matched keypoints (M, 2), surest first."""
    ours, theirs = source.keypoints, target.keypoints
    matched = ours.at.select(rows[:, 0]), theirs.at.select(rows[:, 1])
    anchors = matched[0].points, matched[1].points
    few = source.surface.evenly(_FEW)

    motions = hypotheses(*matched, _HYPOTHESES, seed)
    motions = motions[distinct(motions, weigh(motions, ours, theirs, matched, _FEW).score(), few.points, _FINALISTS)]
    motions = np.array([refine(few, target.surface, motion, _COARSE, anchors) for motion in motions])
    weighed = weigh(motions, ours, theirs, matched, _MANY)
    clashes = None if in_clutter else conflicts(motions, source.surface, target.surface, _FEW)
    best, evidence = choose(motions, weighed, clashes, few.points)
    motion = refine(source.surface.evenly(_MANY), target.surface, motions[best], _FINE, anchors)

    rotation = motion[:3, :3]
    return rigid(rotation, source.voxel_size * motion[:3, 3] + target.origin - rotation @ source.origin), evidence


def register_described(source: Described, target: Described, seed: int) -> RegisterResult:
    size = source.voxel_size
    if (fewest := min(len(source.surface), len(target.surface))) < _LEAST_VOXELS:
        return RegisterResult(None, f"a cloud fills only {fewest} voxels, and registration needs {_LEAST_VOXELS}", size)
    if len(source.surface) > len(target.surface):  # All of the smaller one can land on the larger.
        result = register_described(target, source, seed)
        return replace(result, best_guess=None if result.best_guess is None else inverse(result.best_guess))

    rows = nearest_both_ways(source.keypoints.descriptors, target.keypoints.descriptors, MATCHES)
    guess, evidence = align(source, target, rows, seed)
    return RegisterResult(guess, evidence.objection(), size, evidence)


@serial_numpy()
def register_clouds(
    model: CloudModel, source: np.ndarray, target: np.ndarray, voxel_size: float | None, seed: int
) -> RegisterResult:
    if (fewest := min(len(source), len(target))) < _LEAST_VOXELS:
        return RegisterResult(None, f"a cloud has only {fewest} points, and registration needs {_LEAST_VOXELS}")
    scales = [scale_of(source), scale_of(target)]
    ratio = max(scale.size for scale in scales) / min(scale.size for scale in scales)
    other_units = f"one cloud's scale is about {ratio:.0f} times the other's: they may be in different units"
    if ratio > _MOST_RATIO and voxel_size is None:
        return RegisterResult(None, f"{other_units}; if they are not, give a voxel size")
    size = voxel_size or common_size(scales)
    logging.getLogger(__name__).info("voxel size: %g", size)
    first, second = (describe_cloud(model, cloud, size, seed) for cloud in (source, target))
    result = register_described(first, second, seed)
    return (
        replace(result, reason=f"{result.reason}; {other_units}")
        if result.reason and ratio > _SUSPECT_RATIO
        else result
    )
