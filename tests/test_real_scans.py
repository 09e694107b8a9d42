"""Known answers and error limits on the development scans."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.core.metrics import false_positives_at_recall
from pointnet_desc.core.rigid import rigid, rotation_angle
from pointnet_desc.evaluation.keypoints import depth_tests, score_keypoints
from pointnet_desc.evaluation.registration import ERROR_LIMIT, true_pairs
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.io.threedmatch import find_scenes, read_log

COUNTS = {
    "horse.ply": 48485,
    "lamppost.pcd": 1771,
    "milk.pcd": 12575,
    "milk_cartoon_all_small_clorox.pcd": 241407,
    "multisensor_lidar.xyz": 33656,
    "object_template_0.pcd": 1397,
    "parasaurolophus_6700.ply": 6700,
    "point_cloud_sample1.pts": 10,
    "room_scan1.pcd": 112586,
    "samp11-utm.pcd": 38010,
    "simple.laz": 1065,
    "vegetation_1_3.las": 10683,
}


@pytest.fixture(scope="module")
def scenes(data):
    return find_scenes(data / "3dmatch")


def test_real_files_give_their_points(data):
    assert {name: len(pnd.read_cloud(data / "files" / "clouds" / name)) for name in COUNTS} == COUNTS


def test_the_scorer_gives_the_published_recalls(scenes):
    recalls = []
    for scene in scenes[:4]:
        found = read_log(scene.truth / "published.log")
        right = [pair.error(found.get((pair.target, pair.source))) <= ERROR_LIMIT for pair in true_pairs(scene)]
        recalls.append(round(100 * np.mean(right), 1))
    assert recalls == [85.3, 78.3, 57.7, 51.1]


def test_the_scorer_gives_the_published_keypoint_error(data):
    folder = data / "3dmatch" / "keypoint-logs"
    distances, labels = (np.loadtxt(folder / name, skiprows=1) for name in ("3dmatch.log", "validation-set-gt.log"))
    assert 35.1 <= round(100 * false_positives_at_recall(-distances, labels), 1) <= 35.2


def test_the_keypoint_error_is_under_half_of_fpfhs(data, scan):
    tests = depth_tests(read_sequences(data / "rgbd" / "test" / "kitchen"), 1.0, 0)
    ours, theirs = (score_keypoints(model, tests).summary()["fpr95"] for model in (scan, pnd.load("fpfh")))
    assert ours < theirs / 2 and theirs < 0.7


@pytest.mark.parametrize(("benchmark", "least"), [("3DMatch", 0.9), ("3DLoMatch", 0.68)])
def test_a_sample_of_the_benchmark_registers(benchmark, least, scenes, scan):
    pairs = [pair for scene in scenes if scene.benchmark == benchmark for pair in true_pairs(scene)][::16]
    results = [pnd.register(*pair.clouds(), scan) for pair in pairs]
    right = (
        np.array([pair.error(result.best_guess) for pair, result in zip(pairs, results, strict=True)]) <= ERROR_LIMIT
    )
    assert right.mean() >= least and right[[result.reason is None for result in results]].mean() >= 0.9


def test_different_rooms_are_refused(scenes, scan):
    for index in range(12):
        first, second = scenes[index % 4].fragment(3 * index), scenes[(index + 1) % 4].fragment(2 * index)
        assert pnd.register(first, second, scan).target_from_source is None


def test_an_object_a_street_and_a_hall_register_with_no_option(data):
    bunny, lidar, files = data / "scans" / "bunny", data / "scans" / "lidar", data / "files" / "clouds"
    pose = np.array((bunny / "bun.conf").read_text().splitlines()[2].split()[2:], float)
    cases = [
        (
            bunny / "bun045.ply",
            bunny / "bun000.ply",
            rigid(Rotation.from_quat(pose[3:]).as_matrix().T, pose[:3]),
            0.0005,
        ),
        (lidar / "source.ply", lidar / "target.ply", np.loadtxt(lidar / "T_target_source.txt"), 0.05),
    ]
    for source, target, truth, limit in cases:
        found = pnd.register(source, target).target_from_source
        assert rotation_angle(found, truth) < 0.4 and np.linalg.norm((found - truth)[:3, 3]) < limit
    # PCL's tutorial on these scans starts from a turn of 40 degrees and a step of 1.9 m.
    found = pnd.register(files / "room_scan2.pcd", files / "room_scan1.pcd").target_from_source
    assert abs(rotation_angle(found, np.eye(4)) - 40) < 2 and abs(np.linalg.norm(found[:3, 3]) - 1.9) < 0.2
