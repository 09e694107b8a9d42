import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pointnet_desc.core import geometry
from pointnet_desc.core.frames import turn
from pointnet_desc.core.records import Camera, Features, Matches, Tracks, View
from pointnet_desc.pipeline import verify
from pointnet_desc.pipeline.tracks import build_tracks, overlapping_pairs

MATRIX = np.array([[500.0, 0, 320], [0, 510, 250], [0, 0, 1]])
seeds = st.integers(0, 2**32 - 1)


def scene(seed, count=4, distortion=(), origin=(0, 0, 0)):
    random, views = np.random.default_rng(seed), []
    points = random.uniform(-1, 1, (40, 3)) + np.add(origin, [0, 0, 6])
    for index in range(count):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(random.normal(0, 0.05, 3)).as_matrix()
        pose[:3, 3] = -pose[:3, :3] @ (random.normal([index - 1.5, 0, 0], 0.2) + origin)
        views.append(View(str(index), Camera(MATRIX, (500, 640), distortion), pose))
    zero, terms = np.zeros(3), np.array(distortion or [0.0] * 4)
    local = [geometry.transform(view.camera_from_world, points) for view in views]
    return views, points, [cv2.projectPoints(xyz, zero, zero, MATRIX, terms)[0][:, 0] for xyz in local]


def all_tracks(pixels):
    views, points = len(pixels), len(pixels[0])
    return Tracks(np.tile(np.arange(points), views), np.arange(views).repeat(points), np.concatenate(pixels))


@given(seeds, st.sampled_from([(), (-0.1, 0.02, 0.001, 0.0)]), st.sampled_from([(0, 0, 0), (5e5, 5.4e6, 300)]))
def test_triangulation_recovers_points(seed, distortion, origin):
    views, points, pixels = scene(seed, distortion=distortion, origin=origin)
    found, errors, parallax = geometry.triangulate(views, all_tracks(pixels))
    np.testing.assert_allclose(found, points, atol=1e-4, rtol=0)
    assert errors.max() < 0.01 and parallax.min() > 5
    assert geometry.epipolar_errors(views[0], views[2], pixels[0], pixels[2]).max() < 0.01
    assert geometry.epipolar_errors(views[0], views[2], pixels[0], pixels[2] + [0, 10]).min() > 3


@given(st.floats(0, 170), st.floats(0, 170))
def test_pose_error_is_the_larger_angle(rotation, direction):
    true, found = np.eye(4), np.eye(4)
    true[:3, 3] = 1, 0, 0
    found[:3, :3] = Rotation.from_euler("y", rotation, degrees=True).as_matrix()
    found[:3, 3] = Rotation.from_euler("z", direction, degrees=True).apply([7, 0, 0])
    assert geometry.pose_error(true, found) == pytest.approx(max(rotation, direction), abs=1e-4)


@given(st.floats(-3.1, 3.1))
def test_a_views_roll_is_the_angle_that_turns_its_image(angle):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("z", angle).as_matrix()
    view = View("", Camera(MATRIX, (40, 60)), pose)
    assert geometry.roll_against(view, np.array([0, 1, 0])) == pytest.approx(angle, abs=1e-9)

    image = np.zeros((40, 60), np.float32)
    image[12, 45] = 1
    turned, matrix = turn(cv2.GaussianBlur(image, (0, 0), 2), angle)
    np.testing.assert_allclose(matrix[:2, :2], pose[:2, :2], atol=1e-9)
    centroid = (np.indices(turned.shape)[::-1] * turned).sum((1, 2)) / turned.sum()
    np.testing.assert_allclose(centroid, geometry.transform(matrix, np.array([[45.0, 12]]))[0], atol=0.1)


def same_rows(a, b):
    return Matches(np.column_stack([np.arange(len(a))] * 2), np.ones(len(a)))


def test_tracks_keep_only_what_the_poses_confirm():
    views, points, pixels = scene(3)
    # Sliding along an epipolar line satisfies the two views, and only a third can tell.
    along_ray = geometry.centre(views[0]) + 1.4 * (points[:1] - geometry.centre(views[0]))
    pixels[3][0] = geometry.transform(geometry.projection(views[3]), along_ray)[0]
    for view_pixels in pixels:
        view_pixels[1] = 50, 60
    features = [Features(view_pixels, np.zeros((40, 1))) for view_pixels in pixels]
    tracks, agreement = build_tracks(
        views, features, {(a, b): same_rows(features[a], features[b]) for a, b in overlapping_pairs(views)}
    )
    assert tracks.point_count >= 35 and agreement > 0.8
    for wrong in (pixels[3][0], [50, 60]):
        assert np.linalg.norm(tracks.positions - wrong, axis=1).min() > 0.01
    found = geometry.triangulate(views, tracks)[0]
    assert np.linalg.norm(found[:, None] - points, axis=2).min(1).max() < 1e-6


def test_relative_pose_survives_outliers():
    views, _, pixels = scene(5)
    pixels[2][:10] = pixels[2][:10][::-1].copy()
    fit = verify.fit_relative_pose(pixels[0], pixels[2], (views[0].camera, views[2].camera))
    assert geometry.pose_error(geometry.relative_pose(views[0], views[2]), fit.matrix) < 0.5
    assert fit.inliers[10:].all()


@pytest.mark.parametrize("fit", [verify.fit_homography, verify.fit_fundamental])
def test_degenerate_matches_are_refused(fit):
    spread = np.random.default_rng(0).uniform(0, 500, (30, 2))
    line = np.linspace([0, 0], [400, 300], 30)
    assert fit(line, line + 5) is None
    assert fit(spread, np.full((30, 2), 9.0)) is None
    assert fit(spread[:3], spread[:3]) is None
    with pytest.raises(ValueError, match="as many"):
        fit(spread, spread[:20])
