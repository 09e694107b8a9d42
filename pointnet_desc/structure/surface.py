"""A mesh from a dense cloud, by Open3D's Poisson reconstruction."""

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.io.meshes import import_open3d
from pointnet_desc.structure.fusion import Dense

_MOST_POINTS, _DEPTH = 500_000, 9
_REACH = 3.0  # Gaps between points. Poisson closes every surface, and what lies farther out is its invention.


def mesh_of(cloud: Dense) -> tuple[Dense, np.ndarray]:
    """The vertices, each with the normal and the value of its nearest point, and the faces (M, 3)."""
    open3d = import_open3d()
    low, high = np.quantile(cloud.points, [0.005, 0.995], axis=0)
    margin = 0.2 * (high - low)  # A few far points would take most of the octree.
    rows = np.flatnonzero(((cloud.points >= low - margin) & (cloud.points <= high + margin)).all(1))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_POINTS]
    points, given = cloud.points[rows].astype(np.float64), open3d.geometry.PointCloud()
    given.points, given.normals = map(open3d.utility.Vector3dVector, (points, cloud.normals[rows].astype(np.float64)))
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(given, _DEPTH)
    tree = KDTree(points)
    gaps = np.maximum(tree.query(points, [4], workers=-1)[0][:, 0], np.ptp(points, axis=0).max() / 2 ** (_DEPTH + 1))
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    distances, nearest = tree.query(vertices, workers=-1)
    kept, faces = np.unique(
        faces[(distances < _REACH * np.minimum(gaps, 3 * np.median(gaps))[nearest])[faces].all(1)], return_inverse=True
    )
    at = rows[nearest[kept]]
    return Dense(vertices[kept].astype(np.float32), cloud.normals[at], cloud.values[at]), faces.reshape(-1, 3)
