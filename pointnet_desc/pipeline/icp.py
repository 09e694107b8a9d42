"""Point-to-plane ICP, and how firmly the surfaces that it joins hold a pose. Lengths are in voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointnet_desc.core.rigid import move, rigid
from pointnet_desc.pipeline.consensus import Oriented

REACH = 2.0
_ALIGNED = 0.8  # The least cosine between the normals of two points of one surface.
_SETTLED = 0.005
_DAMPING = 1e-3


@dataclass(frozen=True)
class Contacts:
    """Points of the source that lie on the target's surface."""

    points: np.ndarray
    normals: np.ndarray
    gaps: np.ndarray
    """Along the normals."""

    def jacobian(self) -> tuple[np.ndarray, np.ndarray, float]:
        """(N, 6) of the gaps by a turn and a shift; the turn's pivot; and the radius at which it is measured."""
        pivot = self.points.mean(0)
        arms = self.points - pivot
        radius = max(1.0, float(np.sqrt(np.sum(arms**2) / len(arms))))
        return np.hstack([np.cross(arms / radius, self.normals), self.normals]), pivot, radius

    def firmness(self) -> float:
        """By how much the gaps open when the source moves one voxel in the way that opens them least."""
        if len(self.points) < 6:
            return 0.0
        jacobian = self.jacobian()[0]
        return float(np.sqrt(max(0, np.linalg.eigvalsh(jacobian.T @ jacobian / len(jacobian))[0])))


@dataclass(frozen=True)
class Target:
    surface: Oriented

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.surface.points, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the points have one of the target's within reach, and its row."""
        distances, rows = self.tree.query(points, distance_upper_bound=REACH)
        found = np.flatnonzero(np.isfinite(distances))
        return found, rows[found]

    def contacts(self, source: Oriented, motion: np.ndarray) -> Contacts:
        points = move(motion, source.points)
        found, rows = self.nearest(points)
        own, other = source.normals[found] @ motion[:3, :3].T, self.surface.normals[rows]
        cosines = np.einsum("ij,ij->i", own, other)
        # Along the mean of the two normals, the gap between points of one curved surface is zero.
        normals, kept = (own * np.sign(cosines)[:, None] + other) / 2, np.abs(cosines) > _ALIGNED
        gaps = np.einsum("ij,ij->i", points[found] - self.surface.points[rows], normals)
        return Contacts(points[found][kept], normals[kept], gaps[kept])


def refine(source: Oriented, target: Target, motion: np.ndarray, widths: tuple[float, ...]) -> np.ndarray:
    """One step for each of `widths`, the gap at which a point stops counting. The last ends early when it settles."""
    for width in widths:
        contacts = target.contacts(source, motion)
        if len(contacts.gaps) < 6:
            break
        jacobian, pivot, radius = contacts.jacobian()
        weights = 1 / (1 + (contacts.gaps / width) ** 2) ** 2
        weighted = jacobian.T * weights
        step = np.linalg.solve(weighted @ jacobian + _DAMPING * weights.sum() * np.eye(6), -weighted @ contacts.gaps)
        turn = Rotation.from_rotvec(step[:3] / radius).as_matrix()
        motion = rigid(turn, pivot - turn @ pivot + step[3:]) @ motion
        if width == widths[-1] and np.linalg.norm(step) < _SETTLED:
            break
    return motion
