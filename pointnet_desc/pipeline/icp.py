"""Point-to-plane ICP. Lengths are in voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointnet_desc.core.rigid import move, rigid
from pointnet_desc.pipeline.consensus import Oriented

REACH = 2.0
ALIGNED = 0.8
"""The least cosine between the normals of two points of one surface."""
_SETTLED = 0.003
_DAMPING = 1e-3
_ANCHOR_WEIGHT, _ANCHOR_REACH = 0.03, 3.0


@dataclass(frozen=True)
class Target(Oriented):
    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of the points (..., 3) has one of the target's within reach, and its row if so."""
        rows = self.tree.query(points, distance_upper_bound=REACH)[1]
        return rows < len(self), rows % len(self)


def jacobian(arms: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """(..., 6) how gaps along `normals` grow with a turn about the point that `arms` start from, and with a shift."""
    return np.concatenate([np.cross(arms, normals), normals], -1)


def refine(
    source: Oriented,
    target: Target,
    motion: np.ndarray,
    widths: tuple[float, ...],
    anchors: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """One step for each of `widths`, the gap at which a point stops counting, or fewer once the motion has settled.

    `anchors` are matched points. They pull lightly, which matters only along walls, where the surfaces could slide.
    """
    for width in widths:
        points, matched = move(motion, source.points), move(motion, anchors[0])
        found, rows = target.nearest(points)
        own, other = source.normals @ motion[:3, :3].T, target.normals[rows]
        cosines = np.einsum("ij,ij->i", own, other)
        if (kept := found & (np.abs(cosines) > ALIGNED)).sum() < 6:
            break
        # Along the mean of the two normals, the gap between points of one curved surface is zero.
        points, normals = points[kept], (own * np.sign(cosines)[:, None] + other)[kept] / 2
        gaps = np.einsum("ij,ij->i", points - target.points[rows[kept]], normals)
        weights, pivot = 1 / (1 + (gaps / width) ** 2) ** 2, points.mean(0)
        radius = max(1.0, float(np.sqrt(points.var(0).sum())))

        errors = matched - anchors[1]
        pulls = 1 - np.einsum("ij,ij->i", errors, errors) / _ANCHOR_REACH**2
        near = np.flatnonzero(pulls > 0)
        points, normals = (
            np.vstack([points, matched[near].repeat(3, 0)]),
            np.vstack([normals, np.tile(np.eye(3), (len(near), 1))]),
        )
        weights = np.append(weights / weights.sum(), (_ANCHOR_WEIGHT * pulls[near] / pulls[near].sum()).repeat(3))

        rates = jacobian((points - pivot) / radius, normals)
        weighted = rates.T * weights
        step = np.linalg.solve(weighted @ rates + _DAMPING * np.eye(6), -weighted @ np.append(gaps, errors[near]))
        turn = Rotation.from_rotvec(step[:3] / radius).as_matrix()
        motion = rigid(turn, pivot - turn @ pivot + step[3:]) @ motion
        if width == widths[-1] and np.linalg.norm(step) < _SETTLED:
            break
    return motion
