import numpy as np
import pytest
from conftest import random_motion
from hypothesis import given
from hypothesis import strategies as st

from pointnet_desc.core.geometry import centred_camera, project, unproject
from pointnet_desc.core.records import Camera, View
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.core.viewpoints import looking_at
from pointnet_desc.pipeline import pose

SIZE = (480, 640)
seeds = st.integers(0, 2**32 - 1)


def seen(seed, focal=700, flat=False, outliers=0):
    random = np.random.default_rng(seed)
    view = View("", centred_camera(SIZE, focal), rigid(random_motion(seed)[:3, :3], np.array([0, 0, focal / 130])))
    points = random.uniform(-1, 1, (120, 3)) * [1, 1, not flat]
    pixels = project(view, points) + random.normal(0, 0.3, (120, 2))
    pixels[:outliers] = random.uniform(0, 480, (outliers, 2))
    return view, pose.Correspondences(pixels, points)


@given(seeds)
def test_unprojecting_undoes_projecting_through_a_distorting_lens(seed):
    view, pairs = seen(seed)
    view = View("", Camera(view.camera.matrix, SIZE, (-0.1, 0.02, 0.001, 0)), view.camera_from_world)
    depths = move(view.camera_from_world, pairs.points)[:, 2]
    np.testing.assert_allclose(unproject(view, project(view, pairs.points), depths), pairs.points, atol=1e-4)


@given(seeds, st.booleans())
def test_a_camera_looks_at_its_target(seed, along_down):
    position, target, down = np.random.default_rng(seed).normal(size=(3, 3))
    matrix = looking_at(position, target, target - position if along_down else down)
    np.testing.assert_allclose(move(matrix, target[None])[0], [0, 0, np.linalg.norm(target - position)], atol=1e-9)
    assert np.linalg.det(matrix) == pytest.approx(1) and (along_down or (matrix[:3, :3] @ down)[1] > 0)


@given(seeds, st.booleans())
def test_pose_and_focal_length_survive_half_the_matches_being_wrong(seed, free):
    view, pairs = seen(seed, outliers=60)
    found = pose.polished(pose.estimate(pairs, SIZE, None if free else view.camera, 0)[0], pairs, free)
    assert rotation_angle(found.camera_from_world, view.camera_from_world) < 0.5
    assert found.camera.matrix[0, 0] == pytest.approx(700, 0.06)


def test_a_long_lens_leaves_the_focal_length_uncertain():
    near, far = (pose.uncertainty(*seen(0, focal), True)[1] for focal in (700, 9000))
    assert near < 0.02 and far > 5 * near


def test_the_twin_of_a_plane_under_a_long_lens_is_another_pose_that_fits():
    view, pairs = seen(1, 100_000, flat=True)
    twin = pose.twin(view, pairs.points)
    assert rotation_angle(twin.camera_from_world, view.camera_from_world) > 30 and pairs.errors(twin).max() < 2


def test_points_on_a_line_give_no_pose():
    view, _ = seen(0)
    points = np.linspace(-1, 1, 50)[:, None] * np.ones(3)
    assert pose.estimate(pose.Correspondences(project(view, points), points), SIZE, view.camera, 0)[0] is None
