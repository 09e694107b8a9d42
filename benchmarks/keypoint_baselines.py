"""The keypoint test's classical baselines at several radii, and Open3D's FPFH beside ours. Needs `scan-peers`.

python benchmarks/keypoint_baselines.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import open3d
import torch
from scipy.spatial import KDTree

from pointnet_desc.evaluation.keypoints import depth_tests, score_keypoints
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.models.clouds import Fpfh, SpinImages
from pointnet_desc.voxels.surface import Surface


class Open3dFpfh(Fpfh):
    """On the same thinned points, at the one nearest to each place."""

    def _describe(self, surface: Surface, centres: torch.Tensor) -> torch.Tensor:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(surface.points.double().numpy()))
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamRadius(2.5))
        cloud.orient_normals_towards_camera_location(-surface.origin / surface.voxel_size)
        search = open3d.geometry.KDTreeSearchParamRadius(self.radius)
        features = np.array(open3d.pipelines.registration.compute_fpfh_feature(cloud, search).data).T
        return torch.from_numpy(features[KDTree(surface.points).query(centres)[1]])


def main() -> None:
    tests = depth_tests(read_sequences(Path(sys.argv[1], "rgbd", "test", "kitchen")), 1.0, 0)
    for model in (Fpfh(), Open3dFpfh(), SpinImages()):
        for model.radius in (3, 6, 9, 12, 16):
            error = score_keypoints(model, tests).summary()["fpr95"]
            print(f"{type(model).__name__:11} radius {0.05 * model.radius:.2f} m  FPR95 {error:.1%}", flush=True)


if __name__ == "__main__":
    main()
