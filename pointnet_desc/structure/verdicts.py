"""What can be wrong with a model that has a low reprojection error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointnet_desc.core.geometry import homogeneous, undistort
from pointnet_desc.core.records import Lens
from pointnet_desc.core.rigid import fit_rigid
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.bundle import adjusted, cost
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.records import Pair, Sparse

_TURN_TOLERANCE, _TURNED_SHARE = 2.5, 0.8
_FOCAL_STEP = 1.25


def _turn_errors(pixels: np.ndarray, lenses: Sequence[Lens]) -> np.ndarray:
    """By how many pixels matches (M, 2, 2) miss the rotation that fits them best."""
    first, second = (
        unit(homogeneous(undistort(lens.camera, pixels[:, side])) @ np.linalg.inv(lens.camera.matrix).T)
        for side, lens in enumerate(lenses)
    )
    weights = np.ones(len(pixels))
    for _ in range(4):
        # With their opposites, the rays have their mean at the origin, and the fit has no translation.
        rotation = fit_rigid(np.vstack([first, -first]), np.vstack([second, -second]), np.tile(weights, 2))[:3, :3]
        errors = np.linalg.norm(first @ rotation.T - second, axis=1) * lenses[1].focal
        weights = 1 / (1 + (errors / _TURN_TOLERANCE) ** 2)
    return errors


def only_turns(graph: TrackGraph, pair: Pair, lenses: Sequence[Lens]) -> bool:
    """Whether a rotation explains the matches of a pair with these two lenses, so that it shows no depth."""
    edges = graph.edges[pair]
    pixels = graph.keypoints.positions[edges[:: len(edges) // 100 + 1]]
    zooms = [1.0] if all(lens.source in ("camera", "focal") for lens in lenses) else np.geomspace(0.35, 8, 24)
    tried = ([lens.with_focal(zoom * lens.focal) for lens in lenses] for zoom in zooms)
    return any(np.mean(_turn_errors(pixels, own) < _TURN_TOLERANCE) > _TURNED_SHARE for own in tried)


def focal_firmness(model: Sparse, lens_id: int, scale: float) -> float:
    """By what share the cost rises, at least, when a lens is held a quarter longer or shorter than it was found."""
    costs = []
    for zoom in (_FOCAL_STEP, 1 / _FOCAL_STEP):
        lenses = list(model.lenses)
        lenses[lens_id] = lenses[lens_id].with_focal(zoom * lenses[lens_id].focal)
        # Standing back as far as the lens is longer leaves the picture nearly as it was.
        poses = model.poses.copy()
        for frame in model.posed[model.lens_ids[model.posed] == lens_id]:
            points = model.points[model.tracks.point_ids[model.tracks.in_view(frame)]]
            poses[frame, 2, 3] += (zoom - 1) * np.median(points @ poses[frame, 2, :3] + poses[frame, 2, 3])
        costs.append(cost(adjusted(adjusted(replace(model, lenses=lenses, poses=poses), 10 * scale, 10), scale), scale))
    return min(costs) / cost(model, scale) - 1
