"""Frames whose poses cannot be trusted. Two views fit almost any poses, so it takes tracks through three to tell."""

from dataclasses import replace

import numpy as np

from pointnet_desc.core.geometry import undistort
from pointnet_desc.pipeline.pose import Correspondences, uncertainty
from pointnet_desc.structure.records import KeypointTracks, Sparse

_LEAST_SHARE, _BELOW_OTHERS = 0.5, 0.25
_LEAST_OBSERVATIONS = 15
_MOST_UNCERTAINTY = 1.5  # Degrees.


def fitting_shares(model: Sparse, tracks: KeypointTracks) -> np.ndarray:
    """(F,) of a frame's observations in tracks through three posed frames, the share that the model keeps so."""
    tracks = tracks.select(np.isin(tracks.view_ids, model.posed))
    offered, kept = (
        np.bincount(own.view_ids[own.seen_in(3)], minlength=len(model.poses)) for own in (tracks, model.tracks)
    )
    return np.where(kept >= _LEAST_OBSERVATIONS, kept / np.maximum(offered, 1), 0)


def _is_loose(model: Sparse, frame: int, chained: np.ndarray) -> bool:
    rows, view = model.tracks.in_view(frame), model.views[frame]
    rows = rows[chained[rows]]
    seen = Correspondences(
        undistort(view.camera, model.tracks.positions[rows]),
        model.points[model.tracks.point_ids[rows]],
    )
    return uncertainty(replace(view, camera=replace(view.camera, distortion=())), seen, False)[0] > _MOST_UNCERTAINTY


def pruned(model: Sparse, tracks: KeypointTracks, strictly: bool = False) -> Sparse:
    """Less the frames of whose `tracks` too few fit; and `strictly`, less those that their points fix only loosely."""
    while len(model.posed):
        shares, chained = fitting_shares(model, tracks)[model.posed], model.tracks.seen_in(3)
        if shares.min() < max(_LEAST_SHARE, np.median(shares) - _BELOW_OTHERS):
            worst = model.posed[shares == shares.min()].tolist()
        elif not (worst := [frame for frame in model.posed if strictly and _is_loose(model, frame, chained)]):
            break
        model = model.select(~np.isin(model.tracks.view_ids, worst))
        model = model.select(model.tracks.seen_in(2))
    return model
