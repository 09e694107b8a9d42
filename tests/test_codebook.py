from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
import torch
from conftest import make_frame

import pointnet_desc as pnd
from pointnet_desc.core.frames import inside, read_at, turn
from pointnet_desc.core.geometry import project, projection, transform
from pointnet_desc.core.records import PosedImages
from pointnet_desc.core.rigid import rotation_angle
from pointnet_desc.io.folders import write_posed
from pointnet_desc.pipeline.enrich import degraded, warp_by_surface
from pointnet_desc.tasks.codebook_images import build_codebook, triangulate_scene

CPU = torch.device("cpu")
HELD_OUT = 3


def without_held_out(yard):
    return PosedImages(
        *([item for index, item in enumerate(items) if index != HELD_OUT] for items in (yard.views, yard.images))
    )


def named_rightly(book, yard, angle=0.0):
    """How many of the held-out view's features are given a point that projects onto them."""
    image, turned_from_image = turn(yard.images[HELD_OUT], angle)
    features = book.model.extract(image)
    seen = transform(turned_from_image @ projection(yard.views[HELD_OUT]), book.points[book.vote(features).point_ids])
    return np.sum(np.linalg.norm(seen - features.points, axis=1) < 3)


@pytest.fixture(scope="module")
def path(tmp_path_factory, yard):
    folder = tmp_path_factory.mktemp("codebook")
    write_posed(folder, without_held_out(yard))
    pnd.codebook(folder, folder / "book.safetensors", centres=4)
    return folder / "book.safetensors"


def test_the_file_opens_with_safetensors_alone(path):
    tensors = safetensors.numpy.load_file(path)
    descriptors, point_ids, points = (tensors[name] for name in ("descriptors", "point_ids", "points"))
    assert descriptors.shape == (len(point_ids), 128) and points.shape == (point_ids.max() + 1, 3)
    assert (descriptors.dtype, point_ids.dtype, points.dtype) == (np.float32, np.int64, np.float64)
    assert set(np.bincount(point_ids)) <= {2, 3, 4}
    assert np.mean(np.abs(points[:, 2] - 8) < 0.3) > 0.3  # The yard's back wall.


@pytest.mark.parametrize("angle", [0.0, 2.0])
def test_votes_name_the_points_of_a_new_view_at_any_roll(path, yard, angle):
    assert named_rightly(pnd.load_codebook(path), yard, angle) > 120


def test_views_at_different_rolls_make_one_codebook(yard, thermal, path):
    scene, views, images = without_held_out(yard), [], []
    for index, (view, image) in enumerate(zip(scene.views, scene.images, strict=True)):
        flip = np.diag([-1.0, -1, 1, 1]) if index % 2 else np.eye(4)
        views.append(replace(view, camera_from_world=flip @ view.camera_from_world))
        images.append(image[::-1, ::-1] if index % 2 else image)
    book = build_codebook(PosedImages(views, images), thermal, 8, 4, 0, CPU)
    assert named_rightly(book, yard) > 0.85 * named_rightly(pnd.load_codebook(path), yard)


def test_enrichment_adds_descriptors_to_the_same_points(yard, thermal):
    plain, enriched = (build_codebook(without_held_out(yard), thermal, views, 1000, 0, CPU) for views in (0, 4))
    np.testing.assert_array_equal(plain.points, enriched.points)
    assert len(enriched.descriptors) > 2 * len(plain.descriptors)
    assert named_rightly(enriched, yard) >= named_rightly(plain, yard)


def test_a_codebook_takes_only_its_own_models_descriptors(posed, path, frame, tmp_path):
    pnd.codebook(posed, tmp_path / "sift.safetensors", "sift", views=1)
    book, features = pnd.load_codebook(tmp_path / "sift.safetensors"), pnd.load("sift").extract(frame)
    assert book.vote(features).probabilities.shape == (len(features),)
    with pytest.raises(pnd.InputError, match="sift"):
        pnd.load_codebook(path).vote(features)
    with pytest.raises(pnd.InputError, match="is a codebook"):
        pnd.load(path)


def test_a_pattern_that_stays_on_its_pixels_gives_no_points_and_no_pose(yard, thermal):
    pattern = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 150, yard.images[0].shape), (0, 0), 1.5) + 8000
    shows_scene = np.arange(pattern.shape[1]) >= 110
    scene = PosedImages(yard.views, [np.where(shows_scene, image, pattern) for image in yard.images])
    found = triangulate_scene(without_held_out(scene), thermal)
    assert np.mean(found.tracks.positions[:, 0] < 95) < 0.005
    book = build_codebook(without_held_out(scene), thermal, 4, None, 0, CPU)
    (seen,) = pnd.locate(scene.images[HELD_OUT], book).objects
    assert rotation_angle(seen.camera_from_object, yard.views[HELD_OUT].camera_from_world) < 1
    assert not pnd.locate(pattern, book).objects


def test_views_35_degrees_apart_make_a_codebook(yard, thermal):
    book = build_codebook(PosedImages(yard.views[::3], yard.images[::3]), thermal, 4, None, 0, CPU)
    (seen,) = pnd.locate(yard.images[4], book).objects
    assert rotation_angle(seen.camera_from_object, yard.views[4].camera_from_world) < 0.5


def test_one_wrong_pose_leaves_its_image_out_by_name(yard, thermal, caplog):
    images = [make_frame(5, 240)[:192] if index == 2 else image for index, image in enumerate(yard.images)]
    assert not len(triangulate_scene(PosedImages(yard.views, images), thermal).tracks.in_view(2))
    assert "left out 02.png" in caplog.text


def test_a_synthetic_view_of_a_plane_is_its_true_homography(yard):
    view, virtual = yard.views[2], yard.views[4]
    wall = np.column_stack([np.random.default_rng(0).uniform(-9, 9, (3000, 2)), np.full(3000, 8)])
    pixels = project(virtual, wall)
    shown = inside(np.ones(virtual.camera.size, bool), pixels) & (pixels > 0).all(1)
    errors = read_at(warp_by_surface(view, virtual, wall), pixels[shown]) - project(view, wall[shown])
    assert shown.sum() > 200 and np.quantile(np.abs(errors), 0.95) < 0.3


def test_lightness_of_colour_changes_in_hsl():
    """Pure red and pure green have one lightness, so at any gain they stay in step, where luminance would not."""
    image = np.zeros((32, 64, 3), np.float32)
    image[:, :32, 0] = image[:, 32:, 1] = 1
    for seed in range(8):
        frame = degraded(image, np.random.default_rng(seed))
        red, green = np.median(frame[:, :16]), np.median(frame[:, 48:])
        lifted, dimmed = (1 - green) / (1 - red) - 0.413 / 0.701, green / red - 0.587 / 0.299
        assert min(abs(lifted), abs(dimmed)) < 0.01


def test_images_that_do_not_fit_their_poses_give_no_codebook(yard, tmp_path, cli):
    write_posed(tmp_path, PosedImages(yard.views, [yard.images[index] for index in (4, 1, 6, 0, 3, 5, 2)]))
    code, _, err = cli("codebook", tmp_path, "--out", tmp_path / "book")
    assert code == 1 and "poses" in err and not (tmp_path / "book").exists()
