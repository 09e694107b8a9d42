"""`locate` on the development data, with default settings and no masks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import random_motion
from scipy.spatial import KDTree

import pointnet_desc as pnd
from pointnet_desc.core.records import Camera, PosedImages
from pointnet_desc.core.resizing import resized, resized_camera
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.io.folders import list_images, read_posed
from pointnet_desc.tasks.codebook_images import VIEWS, build_codebook

QUARTER_TURN = rigid(np.array([[0, 1.0, 0], [-1, 0, 0], [0, 0, 1]]), np.zeros(3))


def every_third(scene, offset, model, views=VIEWS):
    rows = range(offset, len(scene.views), 3)
    part = PosedImages([scene.views[row] for row in rows], [scene.images[row] for row in rows])
    return build_codebook(part, model, views, None, 0, torch.device("cpu"))


def is_within_2_degrees(result, truth):
    return len(result.objects) == 1 and rotation_angle(result.objects[0].camera_from_object, truth) < 2


@pytest.fixture(scope="module")
def gnome(data):
    return read_posed(data / "thermal" / "gnome")


@pytest.fixture(scope="module")
def gnomes(gnome, thermal):
    return [every_third(gnome, offset, thermal) for offset in range(3)]


def test_the_gnome_is_located_from_every_third_view_upright_and_rolled(gnome, gnomes):
    upright, rolled = [], []
    for offset, library in enumerate(map(pnd.load_library, gnomes)):
        for row in (row for row in range(len(gnome.views)) if row % 3 != offset):
            frame, view = gnome.images[row], gnome.views[row]
            (fx, _, cx), (_, fy, cy), _ = view.camera.matrix
            turned = Camera(np.array([[fy, 0, cy], [0, fx, 639 - cx], [0, 0, 1]]), (640, 480))
            upright.append(is_within_2_degrees(pnd.locate(frame, library), view.camera_from_world))
            result = pnd.locate(np.rot90(frame), library, camera=turned)
            rolled.append(is_within_2_degrees(result, QUARTER_TURN @ view.camera_from_world))
    assert np.mean(upright) >= 0.91 and np.mean(rolled) >= 0.91


def test_the_gnome_is_located_at_160_by_120(gnome, thermal):
    views = [replace(view, camera=resized_camera(view.camera, 0.25)) for view in gnome.views]
    small = PosedImages(views, [resized(image, 0.25) for image in gnome.images])
    library, rows = pnd.load_library(every_third(small, 0, thermal)), range(1, 31, 3)
    assert (
        sum(is_within_2_degrees(pnd.locate(small.images[row], library), views[row].camera_from_world) for row in rows)
        >= 8
    )


def test_each_object_is_named_and_neither_is_found_elsewhere(data, gnome, gnomes, thermal):
    temple = read_posed(data / "photos" / "temple", colour=True)
    library = pnd.load_library({"gnome": gnomes[0], "temple": every_third(temple, 0, thermal, 2)})
    for name, folder in (("gnome", "thermal/gnome"), ("temple", "photos/temple")):
        results = pnd.locate(list_images(data / folder)[1::6], library)
        assert {tuple(found.name for found in result.objects) for result in results} == {(name,)}
    background = np.where(np.arange(640) < 200, gnome.images[1], np.median(gnome.images[1]))
    background[330:] = np.median(background)
    unrelated = [background, *list_images(data / "thermal" / "train")[::14], data / "thermal" / "sensor-noise"]
    assert not any(result.objects for result in pnd.locate(unrelated, library))


def test_a_turntables_shuffled_images_are_refused(gnome, thermal):
    """All its pairs share their epipolar lines, so only three views at a time can tell."""
    order = [0, 3, 1, 2, 7, 4, 6, 5, 11, 8, 10, 9]
    shuffled = PosedImages(gnome.views[:12], [gnome.images[row] for row in order])
    with pytest.raises(pnd.NoAnswer, match="do not fit their poses"):
        build_codebook(shuffled, thermal, 0, None, 0, torch.device("cpu"))


def test_the_milk_carton_is_found_in_its_scene_after_a_random_rotation(data, tmp_path):
    clouds = data / "files" / "clouds"
    carton, scene = (pnd.read_cloud(clouds / name) for name in ("milk.pcd", "milk_cartoon_all_small_clorox.pcd"))
    library, scene = (
        pnd.load_library(pnd.codebook(clouds / "milk.pcd", tmp_path / "milk")),
        move(random_motion(3), scene),
    )
    (found,) = pnd.locate(scene, library).objects
    placed = KDTree(move(found.camera_from_object, carton))
    assert np.quantile(KDTree(scene).query(placed.data)[0], 0.95) < 0.001
    assert not pnd.locate(scene[placed.query(scene, distance_upper_bound=0.02)[0] == np.inf], library).objects
