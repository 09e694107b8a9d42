"""Each match hints at where the camera stands and how it is rolled. Right matches agree on both."""

import numpy as np

from pointnet_desc.core.viewpoints import unit
from pointnet_desc.pipeline.match import Pairing

_PROPOSERS = 96
_DIRECTION_SLACK, _ROLL_SLACK = np.radians([35, 30])


def consistent(
    pairing: Pairing, points: np.ndarray, directions: np.ndarray | None, distance: float | None
) -> list[np.ndarray]:
    """Which matches agree with the likeliest viewpoint; then with the likeliest of those that it leaves out.

    `points` and `directions` are (M, 3), of the matches' centres. The matches come surest first.
    """
    agree = np.cos(pairing.rolls[:_PROPOSERS, None] - pairing.rolls) >= np.cos(_ROLL_SLACK)
    if directions is not None and distance is not None:
        # Directions spread evenly over a cone of half-angle a have a mean of length (1 + cos a) / 2.
        cones = np.arccos((2 * np.linalg.norm(directions, axis=1) - 1).clip(-1, 1))
        middles = unit(directions)
        cameras = points[:_PROPOSERS] + distance * middles[:_PROPOSERS]
        cosines = np.einsum("pmc,mc->pm", unit(cameras[:, None] - points), middles)
        agree &= cosines >= np.cos(np.minimum(cones + _DIRECTION_SLACK, np.pi))
    weights = pairing.scores**2
    first = agree[(agree @ weights).argmax()]
    return [first, agree[(agree @ (weights * ~first)).argmax()]]
