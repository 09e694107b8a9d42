import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import make_cloud, random_motion, save_ply
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.core.rigid import inverse, move, rigid, rotation_angle
from pointnet_desc.pipeline.consensus import Oriented, distinct, hypotheses


def misplacement(found, truth, points):
    return np.linalg.norm(move(found, points) - move(truth, points), axis=1).max()


@pytest.fixture(scope="module")
def plain(room, scan):
    return pnd.register(*room[:2], scan)


def test_two_views_of_a_room_register_either_way(room, scan, plain):
    source, target, truth = room
    assert plain.reason is None and misplacement(plain.target_from_source, truth, source) < 0.08
    back = pnd.register(target, source, scan).target_from_source
    assert misplacement(inverse(back), plain.target_from_source, source) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_ransac_finds_the_motion_among_two_percent_of_inliers(seed):
    random, truth = np.random.default_rng(seed), random_motion(seed)
    points, others = random.uniform(-30, 30, (2, 1000, 3))
    normals, wrong = (values / np.linalg.norm(values, axis=1)[:, None] for values in random.normal(size=(2, 1000, 3)))
    right = random.permutation(1000)[:20]
    others[right], wrong[right] = (
        move(truth, points[right]) + random.normal(0, 0.3, (20, 3)),
        -normals[right] @ truth[:3, :3].T,
    )
    assert misplacement(hypotheses(Oriented(points, normals), Oriented(others, wrong), 5, seed)[0], truth, points) < 1


def test_a_far_stray_does_not_make_two_poses_of_one():
    points = np.vstack([np.random.default_rng(0).normal(0, 20, (200, 3)), [2e5, 0, 0]])
    turned = rigid(Rotation.from_euler("z", [[0], [0.01], [1]]).as_matrix(), np.zeros(3))
    assert distinct(turned, np.array([3, 2, 1]), points, 3) == [0, 2]


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_units_change_only_the_translation_and_the_voxel_size(scale, room, scan, plain):
    result = pnd.register(scale * room[0], scale * room[1], scan)
    assert result.voxel_size == pytest.approx(scale * plain.voxel_size)
    np.testing.assert_allclose(result.best_guess[:3] / [1, 1, 1, scale], plain.best_guess[:3], atol=1e-3)


def test_geographic_coordinates_survive_to_the_written_files(room, plain, tmp_path, cli):
    offset = np.array([500000, 5400000, 300])
    files = [save_ply(tmp_path / f"{index}.ply", room[index] + offset) for index in (0, 1)]
    code, out, _ = cli("register", *files, "--out", tmp_path / "out")
    assert code == 0 and f"voxel size of {plain.voxel_size:g}" in out
    wanted, matrix = move(plain.best_guess, room[0]) + offset, np.loadtxt(tmp_path / "out" / "target_from_source.txt")
    np.testing.assert_allclose(move(matrix, room[0] + offset), wanted, rtol=0, atol=1e-3)
    np.testing.assert_allclose(pnd.read_cloud(tmp_path / "out" / "aligned.ply"), wanted, rtol=0, atol=1e-3)
    assert pnd.read_image(tmp_path / "out" / "registration.png").std() > 10
    assert cli("register", *files, "--out", tmp_path / "out")[0] == 2


def test_a_far_outlier_and_the_number_of_threads_do_not_matter(room, scan, plain):
    source, target, truth = room
    assert (
        misplacement(pnd.register(np.vstack([[1e4, 0, 0], source]), target, scan).target_from_source, truth, source)
        < 0.08
    )
    np.testing.assert_array_equal(pnd.register(source, target, scan).best_guess, plain.best_guess)
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        assert misplacement(pnd.register(source, target, scan).best_guess, plain.best_guess, source) < 1e-3
    finally:
        torch.set_num_threads(threads)


def test_an_object_registers_with_resampled_copies_at_any_rotation(scan):
    cloud = make_cloud(1005, range(12), is_object=True)
    errors = []
    for seed in range(20):
        truth, copy = random_motion(seed), cloud[np.random.default_rng(seed).random(len(cloud)) < 0.3]
        found = pnd.register(cloud, move(truth, copy), scan).target_from_source
        errors.append(np.inf if found is None else rotation_angle(found, truth))
    assert np.sum(np.array(errors) < 2) >= 19


def test_unrelated_clouds_give_exit_1_and_no_transform(room, tmp_path, cli):
    files = save_ply(tmp_path / "a.ply", room[0]), save_ply(tmp_path / "b.ply", make_cloud(1006))
    code, out, err = cli("register", *files, "--json", "--out", tmp_path / "out")
    result = json.loads(out)
    assert code == 1 and result["target_from_source"] is None and result["reason"] in err
    assert result["evidence"]["inliers"] < result["evidence"]["matches"] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("shape", ["plane", "cylinder", "sphere", "line", "fog"])
def test_shapes_that_do_not_fix_a_pose_are_refused(shape, noise, scan):
    def sample(seed):
        random = np.random.default_rng(seed)
        u, v, w = random.uniform(-1, 1, (3, 20000))
        ring = np.array([np.cos(np.pi * u), np.sin(np.pi * u)])
        shapes = {
            "plane": (u, v, 0 * u),
            "cylinder": (*ring / 2, v),
            "sphere": (*ring * np.sqrt(1 - v * v), v),
            "line": (u, 0 * u, 0 * u),
            "fog": (u, v, w),
        }
        return np.column_stack(shapes[shape]) + random.normal(0, noise, (20000, 3))

    result = pnd.register(sample(0), move(random_motion(1), sample(1)), scan)
    assert result.target_from_source is None and result.reason


def test_a_shape_that_fits_in_two_places_is_ambiguous(scan):
    part = make_cloud(1005, range(4), is_object=True)
    twice = np.vstack([part, part[::-1] + np.array([5, 0, 0])])
    assert "ambiguous" in pnd.register(part[::2], twice, scan).reason


def test_other_units_few_points_and_wrong_arguments_are_named(room, scan):
    source, target, _ = room
    assert "units" in pnd.register(1000 * source, target, scan).reason
    assert "only 3 points" in pnd.register(source[:3], target, scan).reason
    assert "voxels" in pnd.register(source, target, scan, voxel_size=100).reason
    assert pnd.register(np.ones((99, 3)), np.ones((99, 3)), scan).best_guess is None
    for arguments, cause in [
        ({"model": "sift"}, "images"),
        ({"voxel_size": 0}, "positive"),
        ({"out": "a.ply"}, "folder"),
    ]:
        with pytest.raises(pnd.InputError, match=cause):
            pnd.register(source, target, **arguments)
    with pytest.raises(pnd.InputError, match=r"the source: .*\(N, 3\)"):
        pnd.register(source.T, target)
    with pytest.raises(pnd.InputError, match="describes point clouds"):
        pnd.match(np.eye(64), np.eye(64), scan)
    with pytest.raises(pnd.InputError, match="describes point clouds"):
        pnd.laf_descriptor("scan")


def test_registering_imports_no_heavy_library(room, tmp_path):
    files = [str(save_ply(tmp_path / f"{index}.ply", room[index])) for index in (0, 1)]
    script = f"""
import sys, pointnet_desc as pnd
assert pnd.register(*{files}, out={str(tmp_path)!r}).reason is None
assert not {{"open3d", "lightning", "kornia", "matplotlib"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_an_easy_pair_is_settled_by_a_quarter_of_the_keypoints(room, scan, monkeypatch):
    counts, describe = [], scan._describe
    monkeypatch.setattr(
        scan, "_describe", lambda surface, centres: counts.append(len(centres)) or describe(surface, centres)
    )
    assert (
        rotation_angle(pnd.register(room[1], move(random_motion(5), room[1]), scan).best_guess, random_motion(5)) < 0.2
    )
    assert len(counts) == 2
    assert pnd.register(room[1], make_cloud(1007), scan).reason
    assert sum(counts[4:]) == pytest.approx(3 * sum(counts[2:4]), rel=0.02)
