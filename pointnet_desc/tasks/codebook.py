"""A codebook from posed images or from a cloud: find points, enrich, cluster."""

import numpy as np
import torch

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.geometry import common_axis, roll_against, triangulate
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import Features, PosedImages, Tracks
from pointnet_desc.core.rigid import inverse, move
from pointnet_desc.models.base import ImageModel
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.cluster import cluster
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.pipeline.enrich import enrich, found_again
from pointnet_desc.pipeline.tracks import build_tracks, overlapping_pairs
from pointnet_desc.voxels.resample import resample
from pointnet_desc.voxels.thin import choose_voxel_size

_LEAST_POINTS = 20
_LEAST_AGREEMENT = 0.25


def track_features(scene: PosedImages, model: ImageModel, least_views: int = 3) -> tuple[list[Features], Tracks, float]:
    """Every view's features, the tracks that the poses confirm, and the share of sure matches that they hold."""
    features = [
        model.extract(scene.images[index], None if scene.masks is None else scene.masks[index])
        for index in progress(range(len(scene.views)), "extracting")
    ]
    pairs = progress(scene.pairs or overlapping_pairs(scene.views), "matching")
    return features, *build_tracks(scene.views, features, pairs, model.match, least_views)


def build_codebook(
    scene: PosedImages, model: ImageModel, synthetic_views: int, centres: int, seed: int, device: torch.device
) -> Codebook:
    features, tracks, agreement = track_features(scene, model, least_views=min(3, len(scene.views)))
    if tracks.point_count < _LEAST_POINTS:
        raise NoAnswer(
            f"only {tracks.point_count} points triangulate: the views do not overlap, or do not fit the poses"
        )
    if agreement < _LEAST_AGREEMENT:
        raise NoAnswer(f"only {agreement:.0%} of the surest matches triangulate: the images do not fit the poses")

    axis, descriptors, point_ids = common_axis(scene.views), [], []
    for index in progress(np.unique(tracks.view_ids).tolist(), "enriching"):
        rows = tracks.in_view(index)
        points, roll = tracks.positions[rows], roll_against(scene.views[index], axis)
        synthetic = enrich(model, scene.images[index], points, synthetic_views, derive_seed(seed, index), device)
        for found, described in [found_again(features[index], points), *synthetic]:
            # At different rolls, one point's steerable descriptors would average each other away.
            descriptors.append(described if model.frequencies is None else model.steer(described, -roll))
            point_ids.append(tracks.point_ids[rows[found]])

    codes, code_ids = cluster(np.concatenate(descriptors), np.concatenate(point_ids), centres, seed, device)
    return Codebook(codes, code_ids, triangulate(scene.views, tracks)[0], axis, model)


def build_cloud_codebook(
    cloud: np.ndarray, model: CloudModel, voxel_size: float | None, synthetic_views: int, centres: int, seed: int
) -> Codebook:
    size = choose_voxel_size(cloud) if voxel_size is None else voxel_size
    features, random = model.extract(cloud, size, seed=seed), np.random.default_rng(derive_seed(seed))
    if len(features) < _LEAST_POINTS:
        raise NoAnswer(f"the cloud fills only {len(features)} voxels of {size:g}, and a codebook needs {_LEAST_POINTS}")
    descriptors, point_ids = [features.descriptors], [np.arange(len(features))]
    for _ in progress(range(synthetic_views), "enriching"):
        view = resample(cloud, features.points, size, random)
        descriptors.append(
            model.describe(view.cloud, move(inverse(view.cloud_from_view), features.points[view.shown]), size)
        )
        point_ids.append(np.flatnonzero(view.shown))
    codes, code_ids = cluster(np.concatenate(descriptors), np.concatenate(point_ids), centres, seed, model.device)
    return Codebook(codes, code_ids, features.points, np.zeros(3), model, size)
