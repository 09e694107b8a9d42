"""Register two clouds: describe, match, hypothesise, refine, and judge."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.rigid import inverse, rigid
from pointnet_desc.core.search import nearest_both_ways
from pointnet_desc.core.threads import in_threads
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.consensus import distinct, hypotheses
from pointnet_desc.pipeline.evidence import conflicts, weigh
from pointnet_desc.pipeline.icp import refine
from pointnet_desc.pipeline.verdict import Evidence, choose
from pointnet_desc.tasks.described import Described, Describer
from pointnet_desc.voxels.thin import common_size, scale_of

_LEAST_VOXELS = 50
_FEW, _MANY = 500, 2000  # Points for a first look, and for the last.
_COARSE, _FINE = (1, 0.7, 0.5), (0.5,) * 12
_SUSPECT_RATIO, _MOST_RATIO = 2.5, 40  # Of the two clouds' sizes.


@dataclass(frozen=True)
class Look:
    """How much work a search for the pose takes on."""

    share: float
    """Of each cloud's keypoints."""
    matches: int
    hypotheses: int
    finalists: int


_GLANCE, THOROUGH = Look(0.25, 300, 8, 3), Look(1, 1000, 24, 5)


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
class Alignment:
    source: Described
    target: Described
    anchors: tuple[np.ndarray, np.ndarray]
    """The matched points."""
    rough: np.ndarray
    """(4, 4) in voxels."""
    evidence: Evidence

    def refined(self) -> np.ndarray:
        """`target_from_source` in the user's units."""
        source, target = self.source, self.target
        motion = refine(source.surface.evenly(_MANY), target.surface, self.rough, _FINE, self.anchors)
        rotation = motion[:3, :3]
        return rigid(rotation, source.voxel_size * motion[:3, 3] + target.origin - rotation @ source.origin)


def align(
    source: Described, target: Described, rows: np.ndarray, seed: int, look: Look = THOROUGH, in_clutter: bool = False
) -> Alignment:
    """The best pose for matched keypoints (M, 2), surest first."""
    ours, theirs = source.keypoints, target.keypoints
    matched = ours.at.select(rows[:, 0]), theirs.at.select(rows[:, 1])
    anchors = matched[0].points, matched[1].points
    few = source.surface.evenly(_FEW)

    motions = hypotheses(*matched, look.hypotheses, seed)
    scores = weigh(motions, ours, theirs, matched, _FEW).score()
    motions = motions[distinct(motions, scores, few.points, look.finalists)]
    motions = np.array([refine(few, target.surface, motion, _COARSE, anchors) for motion in motions])
    weighed = weigh(motions, ours, theirs, matched, _MANY)
    clashes = None if in_clutter else conflicts(motions, source.surface, target.surface, _FEW)
    best, evidence = choose(motions, weighed, clashes, few.points)
    return Alignment(source, target, anchors, motions[best], evidence)


def _take(look: Look, clouds: tuple[Describer, Describer], seed: int) -> Alignment:
    source, target = in_threads(lambda cloud: cloud.first(math.ceil(look.share * cloud.count)), clouds)
    rows = nearest_both_ways(source.keypoints.descriptors, target.keypoints.descriptors, look.matches)
    return align(source, target, rows, seed, look)


def register_described(source: Describer, target: Describer, seed: int) -> RegisterResult:
    size = source.surface.voxel_size
    if (fewest := min(len(source.whole), len(target.whole))) < _LEAST_VOXELS:
        return RegisterResult(None, f"a cloud fills only {fewest} voxels, and registration needs {_LEAST_VOXELS}", size)
    if len(source.whole) > len(target.whole):  # All of the smaller one can land on the larger.
        result = register_described(target, source, seed)
        return replace(result, best_guess=None if result.best_guess is None else inverse(result.best_guess))

    found = _take(_GLANCE, (source, target), seed)
    if not found.evidence.beyond_doubt():
        found = _take(THOROUGH, (source, target), seed)
    return RegisterResult(found.refined(), found.evidence.objection(), size, found.evidence)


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
    first, second = in_threads(lambda cloud: Describer(model, cloud, size, seed), (source, target))
    result = register_described(first, second, seed)
    return (
        replace(result, reason=f"{result.reason}; {other_units}")
        if result.reason and ratio > _SUSPECT_RATIO
        else result
    )
