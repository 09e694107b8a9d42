import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
from conftest import make_cloud, make_frame, save_ply, save_png

import pointnet_desc as pnd
from pointnet_desc.core.frames import turn
from pointnet_desc.core.geometry import project
from pointnet_desc.core.index import LARGE
from pointnet_desc.core.records import Camera, PosedImages, View
from pointnet_desc.core.resizing import resized, resized_camera
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.io.folders import write_posed
from pointnet_desc.synthetic.yard import generate_yard


def build(folder, name, scene, **options):
    write_posed(folder / name, PosedImages(scene.views[::2], scene.images[::2]))
    pnd.codebook(folder / name, folder / f"{name}.safetensors", views=4, **options)
    return folder / f"{name}.safetensors"


def assert_at(found, view, degrees=0.5, metres=0.1):
    assert rotation_angle(found.camera_from_object, view.camera_from_world) < degrees
    assert np.linalg.norm(found.camera_from_object[:3, 3] - view.camera_from_world[:3, 3]) < metres


def rewritten(path, target, change):
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), target, metadata)
    return target


@pytest.fixture(scope="module")
def other_yard():
    return generate_yard(1005, count=7, size=(192, 240))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("locate")


@pytest.fixture(scope="module")
def book(folder, yard):
    return build(folder, "yard", yard)


@pytest.fixture(scope="module")
def other_book(folder, other_yard):
    return build(folder, "other", other_yard)


@pytest.fixture(scope="module")
def cloud_book(folder, room):
    pnd.codebook(save_ply(folder / "room.ply", room[0]), folder / "room.safetensors", views=4)
    return folder / "room.safetensors"


@pytest.fixture(scope="module")
def query(folder, yard):
    return save_png(folder / "query.png", yard.images[3])


def test_each_query_gets_a_line_that_names_its_object(cli, book, other_book, query, yard, other_yard, tmp_path):
    frames = {"other": other_yard.images[1], "none": make_frame(7), "shut": np.full((192, 240), 9)}
    queries = [query, *(save_png(tmp_path / f"{name}.png", frame) for name, frame in frames.items())]
    code, out, _ = cli("locate", *queries, "--codebook", book, other_book, "--json", "--out", tmp_path / "pictures")
    lines = [json.loads(line) for line in out.splitlines()]
    assert code == 0 and [line["query"] for line in lines] == list(map(str, queries))
    assert [[found["name"] for found in line["objects"]] for line in lines] == [["yard"], ["other"], [], []]
    assert [bool(line["reason"]) for line in lines] == [False, False, True, True]
    np.testing.assert_allclose(lines[0]["objects"][0]["camera_from_object"], yard.views[3].camera_from_world, atol=0.05)
    assert lines[0]["objects"][0]["evidence"]["inliers"] > 100 and len(list((tmp_path / "pictures").iterdir())) == 4


def test_finding_nothing_exits_with_1(cli, book, tmp_path):
    code, out, err = cli("locate", save_png(tmp_path / "a.png", make_frame(8)), "--codebook", book)
    assert code == 1 and "no object found" in out and len(err.splitlines()) == 1


def test_two_objects_in_one_frame_are_both_found(book, other_book, yard, other_yard):
    frame = np.hstack([yard.images[3][:, :120], other_yard.images[3][:, 120:]])
    found = {one.name: one for one in pnd.locate(frame, [book, other_book]).objects}
    assert_at(found["yard"], yard.views[3], 1.5, 0.3)
    assert_at(found["other"], other_yard.views[3], 1.5, 0.3)


def test_one_object_under_two_names_is_found_once(book, query, tmp_path):
    copy = shutil.copy(book, tmp_path)
    assert [found.name for found in pnd.locate(query, [book, copy, book]).objects] in ([str(book)], [str(copy)])


@pytest.mark.parametrize("angle", [0.6, np.pi / 2, 3.0])
def test_any_roll_with_the_camera_given(book, yard, angle):
    (frame, turned), view = turn(yard.images[3], angle), yard.views[3]
    roll = rigid(cv2.Rodrigues(np.array([0, 0, angle]))[0], np.zeros(3))
    (found,) = pnd.locate(frame, book, camera=turned @ view.camera.matrix @ roll[:3, :3].T).objects
    assert_at(found, replace(view, camera_from_world=roll @ view.camera_from_world), degrees=0.8)


@pytest.mark.parametrize("zoom", [0.45, 1.3, 6])
def test_at_another_size_the_focal_length_is_estimated(book, yard, zoom):
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    (found,) = pnd.locate(cv2.resize(yard.images[3], None, fx=zoom, fy=zoom, interpolation=how), book).objects
    assert found.evidence.focal == pytest.approx(zoom * 264, 0.08) and found.evidence.focal_uncertainty < 0.1
    assert_at(found, yard.views[3], 1.5, 0.6)
    errors = project(View("", found.camera, found.camera_from_object), found.object_points) - found.query_points
    assert np.median(np.abs(errors)) < max(1, zoom)


def test_the_cameras_file_wins_and_its_distortion_is_heeded(book, yard, tmp_path):
    view, (x, y) = yard.views[3], np.indices((192, 240), np.float32)[::-1]
    lens = Camera(view.camera.matrix, (192, 240), (-0.25, 0, 0, 0))
    sources = cv2.undistortPoints(
        np.dstack([x, y]).reshape(-1, 1, 2), lens.matrix, np.array(lens.distortion), P=lens.matrix
    )
    frame = cv2.remap(
        yard.images[3], sources.reshape(192, 240, 2), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    (tmp_path / "cameras.txt").write_text(
        "# Two sizes\n1 PINHOLE 64 48 9 9 32 24\n2 SIMPLE_RADIAL 240 192 264 120 96 -0.25\n"
    )
    assert_at(pnd.locate(frame, book, camera=tmp_path / "cameras.txt").objects[0], view)


def test_geographic_coordinates_stay_exact(yard, tmp_path):
    shift = rigid(np.eye(3), -np.array([5e5, 5.4e6, 300]))
    views = [replace(view, camera_from_world=view.camera_from_world @ shift) for view in yard.views]
    (found,) = pnd.locate(yard.images[3], build(tmp_path, "far", PosedImages(views, yard.images))).objects
    assert_at(replace(found, camera_from_object=found.camera_from_object @ np.linalg.inv(shift)), yard.views[3])


@pytest.mark.parametrize("model", ["sift", "cae"])
def test_other_models_take_the_same_path(model, yard, tmp_path):
    assert_at(pnd.locate(yard.images[3], build(tmp_path, model, yard, model=model)).objects[0], yard.views[3], 1, 0.2)


def test_a_codebook_with_the_required_tensors_alone_still_locates(book, cloud_book, query, yard, room, tmp_path):
    def bare(tensors):
        return {name: t for name, t in tensors.items() if name not in ("directions", "distance", "camera", "surface")}

    assert_at(pnd.locate(query, rewritten(book, tmp_path / "a", bare)).objects[0], yard.views[3], 1, 0.3)
    (found,) = pnd.locate(room[1], rewritten(cloud_book, tmp_path / "b", bare)).objects
    assert rotation_angle(found.camera_from_object, room[2]) < 1


def test_a_codebook_that_was_added_to_is_searched_by_faiss(book, query, yard, tmp_path):
    random = np.random.default_rng(0)

    def grown(tensors):
        added = {
            "descriptors": (random.normal(size=(LARGE, 128)) / 128**0.5).astype(np.float32),
            "point_ids": len(tensors["points"]) + np.arange(LARGE),
            "points": random.normal(0, 3, (LARGE, 3)),
        }
        return tensors | {name: np.concatenate([tensors[name], rows]) for name, rows in added.items()}

    assert_at(pnd.locate(query, rewritten(book, tmp_path / "grown", grown)).objects[0], yard.views[3])


def test_a_cloud_is_found_in_another_view_and_not_in_another_room(book, cloud_book, room, tmp_path):
    source, target, truth = room
    seen, absent = pnd.locate([target, make_cloud(1010)], [book, cloud_book], out=tmp_path)
    assert np.linalg.norm(move(seen.objects[0].camera_from_object - truth, source), axis=1).max() < 0.05
    assert not absent.objects and len(list(tmp_path.iterdir())) == 2
    assert all("units" in result.reason for result in pnd.locate([target / 1000, target * 1000], cloud_book))


def test_a_bad_query_among_several_does_not_stop_the_others(cli, book, query, tmp_path):
    (tmp_path / "cut.png").write_bytes(query.read_bytes()[:999])
    shutil.copy(query, tmp_path / "whole.png")
    code, out, err = cli("locate", tmp_path, "--codebook", book, "--json")
    assert code == 2 and [len(json.loads(line)["objects"]) for line in out.splitlines()] == [0, 1]
    assert "cut.png" in err and len(err.splitlines()) == 1


def test_bad_input_gets_one_line(refused, book, cloud_book, folder, query, tmp_path):
    assert "is a point cloud, and the codebooks are for images" in refused(
        "locate", folder / "room.ply", "--codebook", book
    )
    assert "codebooks are for point clouds" in refused("locate", query, "--codebook", cloud_book)
    assert "no such file" in refused("locate", query, tmp_path / "absent.png", "--codebook", book)
    for size in (0, 100, book.stat().st_size - 1):
        (tmp_path / "cut").write_bytes(book.read_bytes()[:size])
        assert "cut or damaged" in refused("locate", query, "--codebook", tmp_path / "cut")
    for change, cause in (
        (lambda tensors: tensors | {"points": tensors["points"][:5]}, "do not agree"),
        (lambda tensors: tensors | {"descriptors": tensors["descriptors"] * np.float32("nan")}, "not finite"),
    ):
        assert cause in refused("locate", query, "--codebook", rewritten(book, tmp_path / "odd", change))
    for text, cause in (
        ("1 PINHOLE 640 480 9 9 9 9", "240x192, but the camera is 640x480"),
        ("1 PINHOLE 240 192 9 9 9 9\n2 PINHOLE 240 192 8 8 9 9", "2 different cameras"),
        ("", "no camera"),
    ):
        (tmp_path / "cameras.txt").write_text(text)
        assert cause in refused("locate", query, "--codebook", book, "--camera", tmp_path / "cameras.txt")
    (tmp_path / "query-located.png").write_text("mine")
    assert "--overwrite" in refused("locate", query, "--codebook", book, "--out", tmp_path)


def test_locating_imports_nothing_heavy(book, query):
    heavy = "{'lightning', 'kornia', 'matplotlib', 'open3d', 'trimesh'}"
    script = (
        f"import sys, pointnet_desc as p; assert p.locate(*sys.argv[1:]).objects and not {heavy} & {{*sys.modules}}"
    )
    subprocess.run([sys.executable, "-c", script, query, book], check=True)


def test_a_model_that_describes_a_grid_is_given_corners(yard, tmp_path):
    cae = pnd.load("cae", "cpu")
    model = type(cae)(cae.settings | {"detector": "grid"}, cae.weights, cae.device)
    assert_at(pnd.locate(yard.images[3], build(tmp_path, "grid", yard, model=model)).objects[0], yard.views[3], 1, 0.2)


def test_large_images_are_worked_on_at_a_smaller_size(yard, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet_desc.core.resizing._MOST_PIXELS", 250_000)
    views = [replace(view, camera=resized_camera(view.camera, 4)) for view in yard.views]
    images = [resized(image, 4).astype(np.uint16) for image in yard.images]
    (found,) = pnd.locate(images[3], build(tmp_path, "large", PosedImages(views, images))).objects
    assert found.evidence.focal == 4 * 264 and found.query_points.max() > 900
    assert_at(found, views[3])


@pytest.mark.parametrize("kind", ["black-hot", "stripes"])
def test_a_negative_and_a_striped_frame_are_located(book, yard, kind):
    image = yard.images[3].astype(np.float32)
    stripes = np.random.default_rng(0).normal(0, 2 * image.std(), image.shape[1])
    assert_at(pnd.locate(-image if kind == "black-hot" else image + stripes, book).objects[0], yard.views[3])


def test_a_folder_of_temperature_tables_is_taken_as_frames(book, yard, tmp_path):
    np.savetxt(tmp_path / "a.csv", yard.images[3] / 100 - 60, "%.2f", ";")
    assert_at(pnd.locate(tmp_path, book)[0].objects[0], yard.views[3])
