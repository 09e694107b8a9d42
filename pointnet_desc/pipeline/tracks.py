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


def _link(edges: np.ndarray, view_ids: np.ndarray) -> np.ndarray:
    """Each node's component, joining along `edges` in their order unless a view would then be in it twice."""
    parent = list(range(len(view_ids)))
    seen_in: dict[int, set[int]] = {node: {int(view_ids[node])} for node in np.unique(edges).tolist()}

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = node = parent[parent[node]]
        return node

    for first, second in edges.tolist():
        first, second = root(first), root(second)
        if seen_in[first].isdisjoint(seen_in[second]):
            parent[second] = first
            seen_in[first] |= seen_in.pop(second)
    return np.array([root(node) for node in range(len(parent))], np.int64)


def _confirmed(views: Sequence[View], tracks: Tracks, least_views: int) -> np.ndarray:
    """The observations that the poses confirm, found by dropping each track's worst until the rest agree."""
    kept = np.flatnonzero(tracks.seen_in(least_views))
    while len(kept):
        current = tracks.select(kept)
        _, errors, parallax = triangulate(views, current)
        worst = np.zeros(current.point_count)
        np.maximum.at(worst, current.point_ids, errors)
        if worst.max() <= TOLERANCE:
            return kept[parallax[current.point_ids] >= _LEAST_PARALLAX]
        kept = kept[(errors <= TOLERANCE) | (errors < worst[current.point_ids])]
        kept = kept[tracks.select(kept).seen_in(least_views)]
    return kept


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
    components = _link(ranked[np.concatenate(obeys)[order]], view_ids)
    linked = Tracks(components, view_ids, np.concatenate([found.points for found in features]))
    kept = _confirmed(views, linked, least_views)

    # Poses of other images confirm some tracks by chance, but few of the surest matches are then among them.
    confirmed = linked.select(kept)
    chained = ranked[linked.seen_in(3)[ranked].all(1)]
    surest = chained[: max(_LEAST_CHAINED, len(chained) // 10)]
    agreeing = np.isin(surest, kept[confirmed.seen_in(3)]).all(1) & np.equal(*components[surest].T)
    agreement = float(agreeing.mean()) if len(surest) >= _LEAST_CHAINED else None
    return confirmed.select(distinct(confirmed)), agreement
