from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

import pointnet_desc as pnd
from pointnet_desc.core.frames import turn
from pointnet_desc.core.geometry import projection, transform
from pointnet_desc.core.records import PosedImages
from pointnet_desc.io.folders import write_posed
from pointnet_desc.tasks.codebook import build_codebook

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
    assert set(np.bincount(point_ids)) <= {3, 4}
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


def test_images_that_do_not_fit_their_poses_give_no_codebook(yard, tmp_path, cli):
    write_posed(tmp_path, PosedImages(yard.views, [yard.images[index] for index in (4, 1, 6, 0, 3, 5, 2)]))
    code, _, err = cli("codebook", tmp_path, "--out", tmp_path / "book")
    assert code == 1 and "poses" in err and not (tmp_path / "book").exists()
