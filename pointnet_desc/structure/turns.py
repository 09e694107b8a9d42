"""Pairs of frames between which the camera only turned. A mapper can make a scene of their noise."""

from collections.abc import Sequence

import numpy as np

from pointnet_desc.core.geometry import homogeneous, undistort
from pointnet_desc.core.records import Lens
from pointnet_desc.core.rigid import fit_rigid
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.records import Pair

_TURN_TOLERANCE, _TURNED_SHARE = 2.5, 0.8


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
