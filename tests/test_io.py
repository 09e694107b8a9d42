import io
import os
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import pointnet_desc as pnd
from pointnet_desc.io import colmap, files, folders
from pointnet_desc.io.images import encode_picture


def tiff(image, **options):
    data = io.BytesIO()
    tifffile.imwrite(data, image, **options)
    return data.getvalue()


FORMS = {
    "png8": (np.uint8, lambda image: encode_picture(image, ".png")),
    "png16": (np.uint16, lambda image: encode_picture(image, ".png")),
    "big-endian": (np.uint16, lambda image: tiff(image, byteorder=">")),
    "lzw": (np.uint16, lambda image: tiff(image, compression="lzw")),
    "signed": (np.int16, tiff),
    "float": (np.float32, tiff),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "IR é 01 (2).TIF"


@given(st.sampled_from(sorted(FORMS)), st.integers(16, 50), st.integers(16, 50))
def test_images_are_read_at_full_depth(scratch, form, height, width):
    dtype, encode = FORMS[form]
    image = np.random.default_rng(height).integers(-30000, 30000, (height, width)).astype(dtype)
    scratch.write_bytes(encode(image))
    np.testing.assert_array_equal(pnd.read_image(scratch), image, strict=True)


@given(st.sampled_from([*sorted(FORMS), "jpeg"]), st.floats(0, 0.9))
def test_a_cut_image_is_refused_by_name(scratch, form, share):
    dtype, encode = FORMS.get(form, (np.uint8, lambda image: encode_picture(image, ".jpg")))
    data = encode(np.random.default_rng(0).integers(0, 250, (64, 64)).astype(dtype))
    scratch.write_bytes(data[: int(share * len(data))])
    with pytest.raises(pnd.InputError, match="IR é 01"):
        pnd.read_image(scratch)


def test_colour_gives_one_luminance_in_every_container(scratch):
    rgb = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    planar = tiff(rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for data in (encode_picture(rgb, ".png"), tiff(rgb), planar):
        scratch.write_bytes(data)
        np.testing.assert_allclose(pnd.read_image(scratch), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), atol=0.6)


def test_a_stack_is_not_taken_for_its_first_frame(scratch):
    scratch.write_bytes(tiff(np.zeros((5, 20, 20), np.uint16)))
    with pytest.raises(pnd.InputError, match="5 frames"):
        pnd.read_image(scratch)


def test_listing_skips_junk(tmp_path):
    for name in ("a/1.png", "b/1.PNG", "._1.png", "Thumbs.db", "masks/1.png", ".cache/2.png"):
        files.write_bytes(tmp_path / name, b"x")
    (tmp_path / "empty.png").touch()
    assert folders.list_images(tmp_path) == [tmp_path / "a/1.png", tmp_path / "b/1.PNG"]


def test_posed_images_round_trip(posed, yard):
    scene = folders.read_posed(posed)
    for read, written in zip(scene.views, yard.views, strict=True):
        np.testing.assert_allclose(read.camera_from_world, written.camera_from_world, atol=1e-12)
        np.testing.assert_allclose(read.camera.matrix, written.camera.matrix)
    np.testing.assert_array_equal(scene.images[3], yard.images[3])


@pytest.mark.parametrize("points", ["", "\r\n", "1.5 2.5 -1 3 4 7 5 6 -1 7 8 9\r\n"])
def test_colmap_text_as_tools_and_people_write_it(tmp_path, points):
    (tmp_path / "cameras.txt").write_text("\ufeff# comment\n4 SIMPLE_RADIAL 640 512 700 320 256 -0.1\n")
    (tmp_path / "images.txt").write_text(f"2 0 1 0 0 1 2 3 4 b 1.png\r\n{points}1 1 0 0 0 0 0 0 4 a.png\r\n{points}")
    first, second = colmap.read_views(tmp_path)
    assert (first.name, second.name, first.camera.size) == ("a.png", "b 1.png", (512, 640))
    assert first.camera.matrix.tolist() == [[700, 0, 319.5], [0, 700, 255.5], [0, 0, 1]]
    assert first.camera.distortion[:2] == (-0.1, 0)
    assert second.camera_from_world[:3].tolist() == [[1, 0, 0, 1], [0, -1, 0, 2], [0, 0, -1, 3]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("sparse/cameras.txt", "1 FISHEYE 240 192 1 2 3", "FISHEYE"),
        ("sparse/cameras.txt", "1 PINHOLE 240 192 1 2 nan 4", "line 1"),
        ("sparse/images.txt", "1 1 0 0 0 0 0 0 99 00.png", "camera 99"),
        ("sparse/images.txt", "1 1 0 0 0 0 0 0 1 00.png\n2 1 0 0 0 1 0 0 1 gone.png", "gone.png"),
        ("pairs.txt", "00.png 01.png\n00.png other.png", "line 2"),
    ],
)
def test_a_faulty_model_is_refused(tmp_path, posed, name, text, cause):
    shutil.copytree(posed, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(pnd.InputError, match=cause):
        folders.read_posed(tmp_path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    files.write_text(tmp_path / "result", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(pnd.InputError, match="No space"):
        files.write_text(tmp_path / "result", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_in_a_csv_is_not_a_formula(tmp_path):
    files.write_csv(tmp_path / "table.csv", ["name", "value"], [["=1+1", -2], ["a,b", 3]])
    assert (tmp_path / "table.csv").read_text() == 'name,value\n\'=1+1,-2\n"a,b",3\n'
