"""The command: its files, its reasons and its resuming."""

import json
import shutil
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from conftest import make_frame, save_png
from PIL import ExifTags, Image

import pointnet_desc as pnd
from pointnet_desc.commands import exports
from pointnet_desc.core.frames import to_bytes
from pointnet_desc.core.geometry import centre, epipolar_errors
from pointnet_desc.core.rigid import orientation_errors
from pointnet_desc.evaluation.clouds import aligned, score_cloud
from pointnet_desc.io.colmap import read_views
from pointnet_desc.io.folders import list_images
from pointnet_desc.io.meshes import import_open3d
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.structure.colmap import pycolmap
from pointnet_desc.synthetic.panels import render_panels
from pointnet_desc.synthetic.surveys import generate_facade
from pointnet_desc.synthetic.yard import generate_yard, yard_panels
from pointnet_desc.tasks import densify, frame_matches, reconstruct

FOCAL = 264
NAMES = ["a/1.png", "b/1.png", "c <b>.png", "d.png", "e.png", "f.png", "vol é/IR 01 (2).png"]


def poses(views):
    return np.array([view.camera_from_world for view in views])


def save_all(folder, images, names=NAMES):
    for name, image in zip(names, images, strict=False):
        save_png(folder / name, image)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory, yard):
    folder = save_all(tmp_path_factory.mktemp("project") / "frames", yard.images)
    save_png(folder / "shutter <i>.png", np.full((192, 240), 8000))
    save_png(folder / "stranger.png", make_frame(5, 160))
    for junk, data in {"._d.png": b"junk", "Thumbs.db": b"junk", "empty.png": b""}.items():
        (folder / junk).write_bytes(data)
    out = folder.parent / "out"
    return pnd.reconstruct(folder, out, focal=FOCAL, mesh=True), out


def test_the_poses_are_right_and_every_other_frame_has_its_reason(project, yard):
    result, out = project
    assert [view.name for view in result.views] == NAMES
    assert orientation_errors(poses(yard.views), poses(result.views)).max() < 0.4
    assert result.summary["reprojection_error"] < 0.3
    reasons = {frame["name"]: frame["why"] for frame in json.loads((out / "summary.json").read_text())["left_out"]}
    assert list(reasons) == ["shutter <i>.png", "stranger.png"]
    assert "blank" in reasons["shutter <i>.png"] and "no other frame" in reasons["stranger.png"]
    page = (out / "report.html").read_text()
    assert "shutter &lt;i&gt;.png" in page and "<i>" not in page and "<b>" not in page and "16-bit counts" in page
    assert [path.name for path in out.rglob(".*")] == [".written"]


def test_colmap_reads_the_model_and_the_database(project):
    result, out = project
    model = pycolmap.Reconstruction(out / "sparse")
    assert sorted(image.name for image in model.images.values()) == NAMES
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() == pytest.approx(result.summary["reprojection_error"], rel=0.25)
    with pycolmap.Database.open(out / "database.db") as database:
        assert database.num_verified_image_pairs() == result.summary["pairs"]["trusted"]
        for image in model.images.values():
            assert database.read_image(image.image_id).name == image.name
            listed = [point.xy for point in image.points2D]
            np.testing.assert_allclose(database.read_keypoints(image.image_id)[:, :2], listed, atol=1e-3)
    views = read_views(out / "sparse")
    np.testing.assert_allclose(poses(views), poses(result.views), atol=1e-9)
    np.testing.assert_allclose(views[0].camera.matrix, [[FOCAL, 0, 119.5], [0, FOCAL, 95.5], [0, 0, 1]])


def test_hloc_matches_fit_the_model(project):
    result, out = project
    with h5py.File(out / "hloc" / "features.h5") as features, h5py.File(out / "hloc" / "matches.h5") as matches:
        first, second = (features[name] for name in NAMES[:2])
        assert first["descriptors"].shape == (128, len(first["scores"])) and list(first["image_size"]) == [240, 192]
        partners = matches["a-1.png/b-1.png/matches0"][:]
        pixels = first["keypoints"][:][partners >= 0], second["keypoints"][:][partners[partners >= 0]]
    assert len(pixels[0]) > 100 and np.median(epipolar_errors(*result.views[:2], *pixels)) < 0.3


def test_the_dense_cloud_covers_the_scene_in_the_frames_units(project, yard):
    result, out = project
    panels = yard_panels(np.random.default_rng(1002))
    points = aligned(pnd.read_cloud(out / "dense.ply"), result.views, yard.views)
    score = score_cloud(points, yard.views, [render_panels(view, panels)[1] for view in yard.views])
    assert score.coverage > 0.75 and score.median_error < 0.005 and score.outliers < 0.03
    open3d = import_open3d()
    values = open3d.t.io.read_point_cloud(str(out / "dense.ply")).point["value"].numpy()
    assert abs(np.median(values) - np.median(yard.images)) < 60
    mesh = open3d.io.read_triangle_mesh(str(out / "mesh.ply"))
    corners = aligned(np.asarray(mesh.vertices), result.views, yard.views)
    assert len(mesh.triangles) > 10_000 and abs(np.quantile(corners[:, 2], 0.8) - 8) < 0.1  # The far wall.


def test_a_reconstruction_feeds_training(project, tmp_path):
    assert pnd.train(project[1], tmp_path, init="thermal", steps=4).scores["tracks"] > 300


def test_unposed_frames_give_a_codebook(yard, tmp_path):
    folder = save_all(tmp_path / "frames", yard.images[::2])
    book = pnd.codebook(folder, tmp_path / "book", views=2, focal=FOCAL)
    found = [pnd.locate(yard.images[index], book).objects[0].camera_from_object for index in (1, 3, 5)]
    assert orientation_errors(poses(yard.views[1::2]), np.array(found)).max() < 1


def test_a_distorting_camera_is_undone_for_splatting(tmp_path):
    scene = generate_facade(1, 5, (192, 240), wall=1, radial=-0.3)
    folder, names = tmp_path / "frames", [f"{index}.png" for index in range(5)]
    (tmp_path / "cameras.txt").write_text(f"1 SIMPLE_RADIAL 240 192 {FOCAL} 120 96 -0.3\n")
    result = pnd.reconstruct(save_all(folder, scene.images, names), tmp_path, camera=tmp_path / "cameras.txt")
    assert orientation_errors(poses(scene.views), poses(result.views)).max() < 0.4
    model = pycolmap.Reconstruction(tmp_path / "undistorted" / "sparse" / "0")
    model.update_point_3d_errors()
    assert model.camera(1).model_name == "PINHOLE" and model.compute_mean_reprojection_error() < 0.3
    image = cv2.imread(str(tmp_path / "undistorted" / "images" / "2.png"), cv2.IMREAD_UNCHANGED)
    assert (image.dtype, image.shape) == (np.uint8, (192, 240, 3))
    seen = [point for point in model.find_image_with_name("2.png").points2D if point.has_point3D()]
    x, y = np.array([point.xy for point in seen]).clip(0, [239, 191]).astype(int).T
    assert np.corrcoef(image[y, x, 0], [model.point3D(point.point3D_id).color[0] for point in seen])[0, 1] > 0.9


def test_exif_gives_the_focal_length_and_metres(cli, yard, tmp_path):
    def sexagesimal(degrees):
        return int(degrees), int(degrees * 60) % 60, degrees * 3600 % 60

    places = np.array([centre(view) for view in yard.views]) @ np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    for index, (image, (east, north, up)) in enumerate(zip(yard.images, places, strict=True)):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 33  # A tenth too short.
        latitude, longitude = sexagesimal(60 - north / 111_412), sexagesimal(10 - east / 55_800)
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: latitude, 3: "W", 4: longitude, 6: 100 + up})
        (tmp_path / "frames").mkdir(exist_ok=True)
        Image.fromarray(to_bytes(image.astype(np.float32))).save(
            tmp_path / "frames" / f"{index}.jpg", exif=exif, quality=97
        )
    code, out, _ = cli("reconstruct", tmp_path / "frames", "--out", tmp_path / "out", "--json")
    summary = json.loads(out)
    assert code == 0 and summary["cameras"][0]["focal"] == pytest.approx(FOCAL, rel=0.03)
    assert summary["gps"]["origin"][:2] == pytest.approx([-60, -10], abs=1e-3) and not summary["gps"]["on_a_line"]
    found = np.array([centre(view) for view in read_views(tmp_path / "out" / "sparse")])
    np.testing.assert_allclose(found - found[0], places - places[0], atol=0.1)


def turning(count=5):
    scene, matrix = make_frame(3, 400), np.array([[FOCAL, 0, 119.5], [0, FOCAL, 95.5], [0, 0, 1]])
    from_scene = np.linalg.inv([[FOCAL, 0, 200], [0, FOCAL, 200], [0, 0, 1]])
    turns = [
        cv2.Rodrigues(np.array([0.03 * (index % 2), 0.06 * (index - 2), 0.02 * index]))[0] for index in range(count)
    ]
    return [cv2.warpPerspective(scene, matrix @ turn @ from_scene, (240, 192)) for turn in turns]


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (turning, ["--focal", FOCAL], "mapping: the camera only turns"),
        (turning, [], "mapping: the camera only turns"),
        (lambda: [make_frame(seed, 160) for seed in range(4)], [], "matching: no 3 of the 4 frames overlap"),
        (lambda: [make_frame(0, 160)] * 3, [], "did not move"),
        (lambda: [np.zeros((64, 64))] * 3, [], "matching"),
        (lambda: [make_frame(0, 160)], [], "reading: a model needs 3"),
    ],
)
def test_frames_that_cannot_be_reconstructed(cli, tmp_path, images, options, cause):
    code, out, err = cli("reconstruct", save_all(tmp_path / "frames", images()), "--out", tmp_path / "out", *options)
    assert (code, out, len(err.splitlines())) == (1, "", 1) and cause in err
    assert not list(tmp_path.glob("out/[!.]*"))


def test_wrong_options_and_earlier_results(refused, project, posed, tmp_path):
    command = ("reconstruct", posed, "--out", tmp_path / "out")
    assert "millimetres" in refused(*command, "--focal", 13)
    assert "millimetres" in refused(*command, "--focal", "nan")
    (tmp_path / "cameras.txt").write_text("1 PINHOLE 640 480 500 500 320 240\n")
    assert "640x480" in refused(*command, "--camera", tmp_path / "cameras.txt")
    assert "not both" in refused(*command, "--camera", posed / "sparse", "--focal", FOCAL)
    assert "scan" in refused(*command, "--model", "scan")
    assert "--overwrite" in refused("reconstruct", posed, "--out", posed)
    assert "--overwrite" in refused("reconstruct", posed, "--out", project[1])
    assert "another --out" in refused("reconstruct", project[1] / "undistorted", "--out", project[1], "--overwrite")


def test_an_interrupted_run_resumes(monkeypatch, yard, tmp_path):
    folder = save_all(tmp_path / "frames", yard.images[:4])
    run = {"images": folder, "out": folder / "model", "focal": FOCAL, "dense": True}

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workspace, "remove", stop)
        pnd.reconstruct(**run)
    first = poses(read_views(folder / "model" / "sparse"))
    for module, name in (
        (frame_matches, "landmarks"),
        (frame_matches, "verified_matches"),
        (reconstruct, "solve"),
        (densify, "depth_map"),
    ):
        monkeypatch.setattr(module, name, stop)
    assert len(list_images(shutil.copytree(folder, tmp_path / "changed"))) == 4
    save_png(tmp_path / "changed" / "d.png", yard.images[4])
    with pytest.raises(KeyboardInterrupt):  # What was kept is of other frames.
        pnd.reconstruct(tmp_path / "changed", tmp_path / "changed" / "model", focal=FOCAL, overwrite=True)
    result = pnd.reconstruct(**run)
    assert result.summary["frames"] == 4 and Path(folder, "model", "dense.ply").exists()
    np.testing.assert_allclose(poses(result.views), first, atol=1e-9)


def test_frames_of_three_sizes_get_a_camera_each(tmp_path):
    scene, sizes = generate_yard(7, 8, (512, 640), noise=0.03), {3: (160, 128), 5: (80, 64)}
    images = [
        cv2.resize(image, sizes.get(index, (640, 512)), interpolation=cv2.INTER_AREA)
        for index, image in enumerate(scene.images[:7])
    ]
    result = pnd.reconstruct(save_all(tmp_path / "frames", images), tmp_path / "out", focal=704)
    focals = {tuple(camera["size"]): camera["focal"] for camera in result.summary["cameras"]}
    assert focals == pytest.approx({(640, 512): 704, (160, 128): 176, (80, 64): 88}, rel=0.1)


def test_a_focal_length_that_the_frames_refute(cli, posed, tmp_path):
    code, _, err = cli("reconstruct", posed, "--out", tmp_path, "--focal", 1.6 * FOCAL)
    assert code == 1 and "0.6 times the focal length" in err


def test_a_failed_write_leaves_the_earlier_model(monkeypatch, project, yard, tmp_path):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    out = shutil.copytree(project[1], tmp_path / "out")
    monkeypatch.setattr(exports, "write_hloc", full_disk)
    with pytest.raises(OSError, match="No space"):
        pnd.reconstruct(save_all(tmp_path / "frames", yard.images[1:4]), out, focal=FOCAL, overwrite=True)
    files = [path.relative_to(project[1]) for path in project[1].rglob("*") if path.is_file()]
    assert all((out / name).read_bytes() == (project[1] / name).read_bytes() for name in files)


def test_overwriting_spares_the_users_own_files(refused, yard, tmp_path):
    project, other = tmp_path / "project", save_all(tmp_path / "other", yard.images[3:6])
    save_all(project / "images", yard.images[:3])
    (project / "mesh.ply").write_text("mine")
    pnd.reconstruct(project, project, focal=FOCAL, overwrite=True)
    assert "another frame" in refused("reconstruct", other, "--out", project, "--overwrite")
    assert "among the frames" in refused("reconstruct", other, "--out", other)
    assert (project / "mesh.ply").read_text() == "mine" and len(list_images(project)) == 3
