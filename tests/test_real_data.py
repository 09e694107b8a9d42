"""The shipped model on real frames. The limits leave room for RANSAC's luck; docs/benchmarks.md has the figures."""

from itertools import product

import cv2
import numpy as np
import pytest
from matplotlib import colormaps

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.core.frames import inside, to_bytes
from pointnet_desc.core.geometry import epipolar_errors
from pointnet_desc.evaluation import images
from pointnet_desc.evaluation.outcomes import summarise
from pointnet_desc.evaluation.patches import by_distance
from pointnet_desc.io.folders import list_images, read_posed
from pointnet_desc.io.images import read_colours


@pytest.fixture(scope="module")
def house(data):
    return read_truth(data / "thermal" / "house", None, seed=0)


def test_house_poses_upright_and_rolled(house, thermal):
    features, _ = images.extract_all(thermal, house)
    for rolled, limit in ((False, 0.039), (True, 0.06)):
        summary = summarise(images.match_pairs(thermal, house, features, rolled, seed=0), 10, seed=0)
        assert summary["failure_rate"] <= limit and summary["auc"] > 0.75


def test_house_patches(house, thermal):
    pairs = images.patch_pairs(house, seed=0)
    ours, sift, cae = (
        1 - by_distance(images.describe_tracks(model, house), pairs).summary()["average_precision"]
        for model in (thermal, pnd.load("sift"), pnd.load("cae"))
    )
    assert ours <= 0.5 * min(sift, cae)


@pytest.mark.parametrize("name", ["xfeat", "aliked-n16", "tfeat-liberty"])
def test_peers_match_with_their_published_weights(data, name):
    scene, model = read_posed(data / "thermal" / "house"), pnd.load(data / "peers" / f"{name}.safetensors")
    a, b = model.extract(scene.images[0]), model.extract(scene.images[1])
    errors = epipolar_errors(*scene.views[:2], *model.match(a, b).points(a, b))
    assert np.sum(errors < 2) > 100 and np.mean(errors < 2) > 0.6
    assert np.median(np.sum(model.describe(scene.images[0], a.points) * a.descriptors, 1)) > 0.99


def test_match_follows_the_gnome_and_not_its_sensor_pattern(data, thermal):
    scene = read_posed(data / "thermal" / "gnome", data / "thermal" / "gnome" / "masks")
    for a, b in scene.pairs[::10]:
        result = pnd.match(scene.images[a], scene.images[b], thermal)
        # The turntable, in the lowest rows, turns with the figurine but is not in its mask.
        on_scene = inside(scene.masks[a], result.points0) | (result.points0[:, 1] > 420)
        assert result.reason is None and on_scene.mean() > 0.8
        assert np.linalg.norm(result.points0 - result.points1, axis=1).min() > 1


def test_unrelated_frames_do_not_match(data, thermal):
    aerial, house = list_images(data / "thermal/train/aerial")[::60], list_images(data / "thermal/house")[::12]
    assert all(pnd.match(a, b, thermal).reason for a, b in product(aerial, house))


def test_camera_files_are_read_at_full_depth(data):
    for path in [data / "thermal/house/images/01.tiff", *(data / "files/thermal").glob("raw1*")]:
        image = pnd.read_image(path)
        assert image.dtype == np.uint16 and len(np.unique(image)) > 256


def test_the_three_commands(cli, data, tmp_path):
    model, gnome = tmp_path / "model.safetensors", data / "thermal" / "gnome"
    assert cli("train", data / "thermal" / "train", "--out", tmp_path, "--steps", 60)[0] == 0
    assert cli("codebook", gnome, "--model", model, "--out", tmp_path / "book", "--views", 1)[0] == 0
    points = pnd.load_codebook(tmp_path / "book").points
    # No masks were given, yet the points are the figurine's, and not the pattern's behind it.
    assert len(points) > 300 and np.mean(np.linalg.norm(points - np.median(points, 0), axis=1) < 0.25) > 0.95
    metrics = pnd.evaluate(data / "thermal" / "train" / "street", tmp_path, model, baselines=["sift"])["models"]
    assert metrics["model"]["patches"]["average_precision"] > metrics["sift"]["patches"]["average_precision"]


RAW_PLANES = {
    "dji-m30t.JPG": (512, 640), "dji-m4t.JPG": (512, 640), "dji-xt2.jpg": (512, 640), "workswell.jpg": (512, 640),
    "flir-01.jpg": (120, 120), "flir-03.jpg": (120, 120), "flir-05.jpg": (180, 180), "flir-11.jpg": (240, 320),
    "flir-14.jpg": (240, 320), "flir-17.jpg": (240, 320), "flir-ax8.jpg": (60, 80),
}  # fmt: skip


@pytest.mark.parametrize("name", RAW_PLANES)
def test_a_cameras_radiometric_jpeg_gives_its_raw_plane(data, name):
    plane = pnd.read_image(data / "files" / "thermal" / name)
    assert (plane.dtype, plane.shape) == (np.uint16, RAW_PLANES[name])
    assert np.abs(np.diff(plane.astype(int))).mean() < 0.5 * plane.std()  # In the wrong byte order it would be noise.


def test_real_tables_and_false_colour(data):
    folder = data / "files" / "thermal"
    np.testing.assert_array_equal(*(pnd.read_image(folder / f"workswell.{kind}") for kind in ("jpg", "tiff")))
    table = pnd.read_image(folder / "optris.csv")
    assert table.shape == (288, 382) and (table[0, 0], table[-1, -1]) == pytest.approx((28.8, 26.7))
    # This camera appends the levels that it drew to its picture.
    levels = np.frombuffer((folder / "palette-overlay.bmp").read_bytes(), np.uint8, 320 * 240, 54 + 3 * 320 * 240)
    found = pnd.read_image(folder / "palette-overlay.bmp")
    assert found.dtype == np.uint8 and np.median(np.abs(found.ravel().astype(int) - levels)) < 25
    assert np.corrcoef(found[110:280, :200].flat, levels.reshape(320, 240)[110:280, :200].flat)[0, 1] > 0.95


@pytest.mark.parametrize("name", ["jet", "turbo", "rainbow", "nipy_spectral"])
def test_small_false_colour_jpegs_are_all_read_by_their_palette(data, tmp_path, name):
    for path in sorted((data / "thermal" / "house" / "images").iterdir())[::6]:
        levels = cv2.resize(to_bytes(pnd.read_image(path).astype(np.float32)), (320, 256), interpolation=cv2.INTER_AREA)
        cv2.imwrite(
            str(tmp_path / "a.jpg"), colormaps[name](levels, bytes=True)[..., 2::-1], [cv2.IMWRITE_JPEG_QUALITY, 80]
        )
        assert np.median(np.abs(pnd.read_image(tmp_path / "a.jpg").astype(int) - levels)) <= 5


def test_colour_photographs_are_not_taken_for_false_colour(data):
    assert all(read_colours(path).ndim == 3 for path in sorted((data / "photos" / "temple" / "images").iterdir())[::4])
