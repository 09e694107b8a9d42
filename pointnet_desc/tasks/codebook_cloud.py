"""A codebook from a cloud: pick points, describe them again in partial views, cluster."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.progress import progress
from pointnet_desc.core.rigid import inverse, move
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.cluster import Sightings, cluster_stream
from pointnet_desc.pipeline.codebook import LEAST_POINTS, Codebook
from pointnet_desc.voxels.partial import from_one_side
from pointnet_desc.voxels.resample import resample
from pointnet_desc.voxels.thin import choose_voxel_size, thin

VIEWS = 32


@serial_numpy()
def build_codebook(
    cloud: np.ndarray, model: CloudModel, voxel_size: float | None, synthetic_views: int, centres: int | None, seed: int
) -> Codebook:
    size = choose_voxel_size(cloud) if voxel_size is None else voxel_size
    features, random = model.extract(cloud, size, seed=seed), np.random.default_rng(derive_seed(seed))
    if len(features) < LEAST_POINTS:
        raise NoAnswer(f"the cloud fills only {len(features)} voxels of {size:g}, and a codebook needs {LEAST_POINTS}")
    points, fine = features.points, thin(cloud, size / 4)[0]

    def seen() -> Iterator[Sightings]:
        yield Sightings.of(features.descriptors, np.arange(len(points)))
        for index in progress(range(synthetic_views), "enriching"):
            part = from_one_side(fine, size, random) if index % 4 else fine
            ids = np.flatnonzero(KDTree(part).query(points, distance_upper_bound=size)[0] < np.inf)
            if len(ids) >= LEAST_POINTS:
                view = resample(part, points[ids], size, random)
                ids = ids[view.shown]
                yield Sightings.of(
                    model.describe(view.cloud, move(inverse(view.cloud_from_view), points[ids]), size), ids
                )

    found = cluster_stream(seen(), centres, seed, model.device)
    return Codebook(found.descriptors, found.point_ids, points, np.zeros(3), model, size, surface=thin(cloud, size)[0])
