"""Triangulation and robust bundle adjustment."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pointnet_desc.core.geometry import triangulate
from pointnet_desc.pipeline.tracks import confirmed
from pointnet_desc.structure.colmap import pycolmap, quiet, to_reconstruction, with_cameras_of
from pointnet_desc.structure.records import KeypointTracks, Sparse


def triangulated(model: Sparse, tracks: KeypointTracks, tolerance: float) -> Sparse:
    """The model's cameras, with those observations in its posed frames that fit them."""
    tracks = tracks.select(np.isin(tracks.view_ids, model.posed))
    tracks = tracks.select(confirmed(model.views, tracks, 2, tolerance))
    return replace(model, tracks=tracks, points=triangulate(model.views, tracks)[0])


def cost(model: Sparse, scale: float) -> float:
    """The mean of what `adjusted` lowers."""
    return float(np.log1p((model.errors / scale) ** 2).mean())


def adjusted(
    model: Sparse, scale: float, steps: int = 25, focals: Collection[int] = (), distortion: bool = False
) -> Sparse:
    """Errors past `scale` pixels count less and less.

    The lenses in `focals` vary in focal length. With `distortion` they vary in that too, or if there are none, all do
    that were not given whole.
    """
    if not len(model.points):
        return model
    reconstruction, config = to_reconstruction(model), pycolmap.BundleAdjustmentConfig()
    for frame in model.posed.tolist():
        config.add_image(frame + 1)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for index, lens in enumerate(model.lenses):
        if lens.source == "camera" or (focals and index not in focals):
            config.set_constant_cam_intrinsics(index + 1)
    options = pycolmap.BundleAdjustmentOptions(
        refine_focal_length=bool(focals), refine_extra_params=distortion, print_summary=False
    )
    options.ceres.loss_function_type, options.ceres.loss_function_scale = pycolmap.LossFunctionType.CAUCHY, scale
    solver = options.ceres.solver_options
    solver.max_num_iterations, solver.function_tolerance = steps, 1e-5
    with quiet():
        pycolmap.create_default_bundle_adjuster(options, config, reconstruction).solve()
    points = np.array([reconstruction.point3D(index + 1).xyz for index in range(len(model.points))])
    return replace(with_cameras_of(reconstruction, model), points=points)
