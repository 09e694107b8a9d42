"""Which frames to match densely, and which to check the result against."""

import numpy as np
from scipy.sparse import csr_array

from pointnet_desc.core.frames import inside
from pointnet_desc.core.geometry import project
from pointnet_desc.core.viewpoints import unit
from pointnet_desc.structure.records import Sparse

_BEST_ANGLE = 10.0  # Degrees between two frames' rays. Less gives coarse depths, and more gives unlike windows.
_MOST_ALONG = 0.7  # A baseline that points into the frame cannot be rectified.
_LEAST_SHARED = 15
_ASIDE = (30, 100)  # Degrees.


def neighbours(model: Sparse, count: int) -> dict[int, list[int]]:
    """For each posed frame, the others that see most of its points from a good angle, the best first.

    A point counts less for each frame already chosen that sees it, so that the first few cover all of the frame.
    """
    tracks, chosen = model.tracks, {}
    seen = csr_array((np.ones(len(tracks.view_ids), bool), (tracks.point_ids, tracks.view_ids)))
    for frame in model.posed.tolist():
        ids = tracks.point_ids[tracks.in_view(frame)]
        others = np.flatnonzero(seen[ids].sum(0) >= _LEAST_SHARED)
        others, sights = others[others != frame], unit(model.points[ids] - model.centres[frame])
        cosines = np.sum(unit(model.points[ids] - model.centres[others, None]) * sights, 2)
        ratios = np.degrees(np.arccos(cosines.clip(-1, 1))) / _BEST_ANGLE
        worth = seen[ids][:, others].toarray().T * np.minimum(ratios, 1 / np.sqrt(ratios + 1e-9))
        along = np.abs(unit(model.centres[others] - model.centres[frame]) @ model.poses[frame, 2, :3])
        worth[along > _MOST_ALONG] *= 1e-3
        order: list[int] = []
        for _ in range(min(count, len(others))):
            order.append(best := int(np.argmax(np.where(np.isin(range(len(others)), order), -1, worth.sum(1)))))
            worth *= np.where(worth[best] > 0, 0.5, 1)
        chosen[frame] = others[order].tolist()
    return chosen


def onlookers(model: Sparse, frame: int, count: int) -> list[int]:
    """Frames that see the middle of this one's points from well to the side, where a wrong depth stands out."""
    middle = np.median(model.points[model.tracks.point_ids[model.tracks.in_view(frame)]], 0)
    cosines = unit(middle - model.centres[model.posed]) @ unit(middle - model.centres[frame])
    aside = model.posed[(cosines < np.cos(np.radians(_ASIDE[0]))) & (cosines > np.cos(np.radians(_ASIDE[1])))].tolist()
    aside = [
        other
        for other in aside
        if inside(np.broadcast_to(True, model.views[other].camera.size), project(model.views[other], middle[None]))[0]
    ]
    return aside[:: len(aside) // count + 1]
