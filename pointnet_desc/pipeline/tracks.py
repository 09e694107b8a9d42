"""From posed images to 3D points and their observations."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.geometry import centre, epipolar_errors, triangulate
from pointnet_desc.core.records import Features, Matches, Tracks, View

TOLERANCE = 2.0
"""Pixels by which an observation may disagree with the poses."""
_LEAST_PARALLAX = 1.0  # Degrees.
_STILL = 1.0  # Pixels. Between views that differ, a match that has not moved is the sensor matching itself.
_SAME_POINT = 2.0  # Pixels.
_LEAST_CHAINED = 30


def overlapping_pairs(views: Sequence[View], neighbours: int = 8) -> list[tuple[int, int]]:
    """Each view with the nearest others that stand elsewhere and look within 60 degrees of its direction."""
    centres = np.array([centre(view) for view in views])
    directions = np.array([view.camera_from_world[2, :3] for view in views])
    least = 1e-6 * np.ptp(centres, axis=0).max()
    pairs = set()
    for index in range(len(views)):
        distances = np.linalg.norm(centres - centres[index], axis=1)
        candidates = np.flatnonzero((directions @ directions[index] > 0.5) & (distances > least))
        for other in candidates[np.argsort(distances[candidates], kind="stable")[:neighbours]].tolist():
            pairs.add((min(index, other), max(index, other)))
    return sorted(pairs)


class Linker:
    """Joins features into tracks, but never so that a view is in one twice."""

    def __init__(self, view_ids: np.ndarray) -> None:
        self.roots = np.arange(len(view_ids))
        bits = [1 << view for view in range(int(view_ids.max(initial=0)) + 1)]
        self.seen_in = [bits[view] for view in view_ids.tolist()]
        """For each root, a bit for each of its track's views."""

    def _roots_of(self, nodes: np.ndarray) -> np.ndarray:
        roots = self.roots[nodes]
        while ((above := self.roots[roots]) != roots).any():
            roots = above
        self.roots[nodes] = roots
        return roots

    def _open(self, edges: np.ndarray) -> list[list[int]]:
        roots = self._roots_of(edges)
        return roots[roots[:, 0] != roots[:, 1]].tolist()

    def compare(self, edges: np.ndarray) -> tuple[int, int]:
        """How many of the edges (M, 2) lie within a track already, and how many would put a view in one twice."""
        apart = self._open(edges)
        return len(edges) - len(apart), sum(bool(self.seen_in[a] & self.seen_in[b]) for a, b in apart)

    def join(self, edges: np.ndarray) -> None:
        """In the edges' order."""
        roots, seen_in = self.roots.data, self.seen_in
        for first, second in self._open(edges):
            while roots[first] != first:
                first = roots[first]
            while roots[second] != second:
                second = roots[second]
            if not seen_in[first] & seen_in[second]:
                roots[second], seen_in[first], seen_in[second] = first, seen_in[first] | seen_in[second], 0

    def components(self) -> np.ndarray:
        return self._roots_of(np.arange(len(self.roots)))


def confirmed(views: Sequence[View], tracks: Tracks, least_views: int, tolerance: float = TOLERANCE) -> np.ndarray:
    """The observations that the poses confirm, found by dropping each track's worst until the rest agree."""
    rows, kept = np.flatnonzero(tracks.seen_in(least_views)), [np.empty(0, np.int64)]
    while len(rows):
        current = tracks.select(rows)
        _, errors, parallax = triangulate(views, current)
        worst = np.zeros(current.point_count)
        np.maximum.at(worst, current.point_ids, errors)
        settled = worst[current.point_ids] <= tolerance
        kept.append(rows[settled & (parallax[current.point_ids] >= _LEAST_PARALLAX)])
        rows = rows[~settled & (errors < worst[current.point_ids])]
        rows = rows[tracks.select(rows).seen_in(least_views)]
    return np.sort(np.concatenate(kept))


def distinct(tracks: Tracks, radius: float = _SAME_POINT) -> np.ndarray:
    """Which observations remain when, of two tracks that come within `radius` in a view, the shorter is dropped."""
    lengths, dropped = np.bincount(tracks.point_ids), np.zeros(tracks.point_count, bool)
    for view_id in np.unique(tracks.view_ids):
        rows = tracks.in_view(view_id)
        close = KDTree(tracks.positions[rows]).query_pairs(radius, output_type="ndarray")
        earlier, later = np.sort(tracks.point_ids[rows][close], 1).T
        dropped[np.where(lengths[earlier] < lengths[later], earlier, later)] = True
    return ~dropped[tracks.point_ids]


def build_tracks(
    views: Sequence[View],
    features: Sequence[Features],
    matched: Mapping[tuple[int, int], Matches],
    least_views: int = 3,
) -> tuple[Tracks, float | None]:
    """Matches that obey the poses, linked surest first into tracks that triangulate.

    Also returns, of the surest matches that link into three views or more, the share that still does once the poses
    have had their say. Two views cannot tell: on a turntable, every pair has the same epipolar lines.
    """
    counts = [len(found) for found in features]
    starts, view_ids = np.cumsum([0, *counts]), np.repeat(np.arange(len(views)), counts)
    edges, scores, obeys = [np.empty((0, 2), np.int64)], [np.empty(0)], [np.empty(0, bool)]
    for (a, b), matches in matched.items():
        first, second = matches.points(features[a], features[b])
        moved = np.linalg.norm(first - second, axis=1) > _STILL
        edges.append(matches.indices[moved] + starts[[a, b]])
        scores.append(matches.scores[moved])
        obeys.append(epipolar_errors(views[a], views[b], first[moved], second[moved]) <= TOLERANCE)
    order = np.argsort(-np.concatenate(scores), kind="stable")
    ranked = np.concatenate(edges)[order]
    linker = Linker(view_ids)
    linker.join(ranked[np.concatenate(obeys)[order]])
    components = linker.components()
    linked = Tracks(components, view_ids, np.concatenate([found.points for found in features]))
    kept = confirmed(views, linked, least_views)

    # Poses of other images confirm some tracks by chance, but few of the surest matches are then among them.
    sound = linked.select(kept)
    chained = ranked[linked.seen_in(3)[ranked].all(1)]
    surest = chained[: max(_LEAST_CHAINED, len(chained) // 10)]
    agreeing = np.isin(surest, kept[sound.seen_in(3)]).all(1) & np.equal(*components[surest].T)
    agreement = float(agreeing.mean()) if len(surest) >= _LEAST_CHAINED else None
    return sound.select(distinct(sound)), agreement
