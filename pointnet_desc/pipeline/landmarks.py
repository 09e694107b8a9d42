"""The features that a codebook's points are made of, and are sought among."""

import numpy as np

from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.records import Features
from pointnet_desc.models.classical import harris_corners
from pointnet_desc.models.images import MAX_POINTS, ImageModel


def landmarks(
    model: ImageModel, image: np.ndarray, mask: np.ndarray | None = None, count: int = MAX_POINTS
) -> Features:
    """The model's own features. A grid's points do not move with an object, so such a model gets Harris corners."""
    if not model.on_grid:
        return model.extract(image, mask, count)
    points = harris_corners(as_frame(image), mask, count).astype(np.float64)
    return Features(points, model.describe(image, points), model.model_id)
