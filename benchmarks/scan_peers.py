"""Registration recall and time beside Open3D's FPFH with RANSAC, and KISS-Matcher if it is installed.

python benchmarks/scan_peers.py DATA [--every N] [--voxel-size METRES]
"""

import argparse
import time
from collections import defaultdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import open3d

import pointnet_desc as pnd
from pointnet_desc.core.progress import progress
from pointnet_desc.core.rigid import rigid
from pointnet_desc.evaluation.registration import ERROR_LIMIT, true_pairs
from pointnet_desc.io.threedmatch import find_scenes

registration = open3d.pipelines.registration
open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)


def open3d_features(points: np.ndarray, size: float) -> tuple[object, object]:
    """As in Open3D's tutorial, with the normals turned to the camera, which helps it."""
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).voxel_down_sample(size)
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(2 * size, 30))
    cloud.orient_normals_towards_camera_location()
    return cloud, registration.compute_fpfh_feature(cloud, open3d.geometry.KDTreeSearchParamHybrid(5 * size, 100))


def by_open3d(source: np.ndarray, target: np.ndarray, size: float) -> np.ndarray:
    clouds, features = zip(open3d_features(source, size), open3d_features(target, size), strict=True)
    checks = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * size),
    ]
    fit, until = (
        registration.TransformationEstimationPointToPoint(),
        registration.RANSACConvergenceCriteria(100_000, 0.999),
    )
    found = registration.registration_ransac_based_on_feature_matching(
        *clouds, *features, True, 1.5 * size, fit, 3, checks, until
    )
    return np.array(found.transformation)


def by_kiss_matcher(source: np.ndarray, target: np.ndarray, size: float) -> np.ndarray:
    import kiss_matcher

    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(size))
    found = matcher.estimate(source.astype(np.float32), target.astype(np.float32))
    return rigid(np.array(found.rotation), np.array(found.translation))


PEERS = {"Open3D": by_open3d} | ({"KISS-Matcher": by_kiss_matcher} if find_spec("kiss_matcher") else {})


def by_ours(source: np.ndarray, target: np.ndarray, model: object) -> np.ndarray | None:
    return pnd.register(source, target, model).best_guess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth pair")
    parser.add_argument("--voxel-size", type=float, nargs="+", default=[0.05], help="for the peers")
    parser.add_argument("--precision", nargs="*", default=["auto"], help="for ours")
    options = parser.parse_args()
    methods = {f"scan, {name}": partial(by_ours, model=pnd.load("scan", "cpu", name)) for name in options.precision}
    for size in options.voxel_size:
        methods |= {f"{name}, {size}": partial(peer, size=size) for name, peer in PEERS.items()}

    right, seconds = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for scene in find_scenes(options.data / "3dmatch"):
        for pair in progress(true_pairs(scene)[:: options.every], scene.name):
            clouds = pair.clouds()
            for name, method in methods.items():  # In turn on each pair, so that all meet the same machine.
                start = time.perf_counter()
                found = method(*clouds)
                seconds[scene.benchmark, name].append(time.perf_counter() - start)
                usable = found is not None and np.isfinite(found).all() and np.linalg.det(found) > 0.5
                right[scene.benchmark, name][scene.name].append(usable and pair.error(found) <= ERROR_LIMIT)
    for (benchmark, name), scenes in right.items():
        recall, times = np.mean([np.mean(own) for own in scenes.values()]), 1000 * np.array(seconds[benchmark, name])
        print(
            f"{benchmark:10} {name:18} recall {recall:6.1%}  median {np.median(times):.0f} ms, mean {times.mean():.0f}"
        )


if __name__ == "__main__":
    main()
