"""Videos and stacks, wherever a folder of frames is taken."""

import cv2
import numpy as np
import pytest
import tifffile
from conftest import make_frame
from test_camera_files import fff

import pointnet_desc as pnd
from pointnet_desc.core.frames import to_bytes
from pointnet_desc.io.folders import list_images
from pointnet_desc.io.survey import read_survey


def save_sequence(path, frames):
    if path.suffix == ".tif":
        tifffile.imwrite(
            path,
            np.array(frames),
            photometric="minisblack",
            imagej="imagej" in path.name,
            truncate="imagej" in path.name,
        )
    elif path.suffix == ".seq":
        path.write_bytes(b"".join(map(fff, frames)))
    else:
        codec = cv2.VideoWriter.fourcc(*{".mkv": "FFV1", ".avi": "MJPG", ".mp4": "mp4v"}[path.suffix])
        deep = path.suffix == ".mkv"
        options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U if deep else cv2.CV_8U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 25, frames[0].shape[::-1], options)
        for frame in frames:
            writer.write(frame if deep else to_bytes(frame.astype(np.float32)))
        writer.release()
    return path


@pytest.fixture(scope="module")
def pan():
    scene = make_frame(41, 200).round().astype(np.uint16)
    return [np.ascontiguousarray(scene[:64, start : start + 80]) for start in range(120)]


@pytest.mark.parametrize("name", ["stack.tif", "imagej.tif", "flir.seq", "deep é.mkv", "a.avi", "a.mp4"])
def test_each_frame_is_read_in_any_order(pan, tmp_path, name):
    paths = list_images(save_sequence(tmp_path / name, pan))
    assert len(paths) == len(pan) and paths == list_images(tmp_path)
    for index in (0, 1, 100, 7, 119, 37):
        found = pnd.read_image(paths[index])
        if name.startswith("a."):
            assert np.argmax([np.corrcoef(found.flat, frame.flat)[0, 1] for frame in pan]) == index
        else:
            np.testing.assert_array_equal(found, pan[index])


@pytest.mark.parametrize("name", ["stack.tif", "imagej.tif", "flir.seq", "deep.mkv", "a.avi", "a.mp4"])
def test_a_cut_sequence_gets_one_line(refused, pan, tmp_path, name):
    path = save_sequence(tmp_path / name, pan)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 61 // 100])
    assert name in refused("train", path, "--out", tmp_path / "out")


def test_a_long_video_is_thinned_for_reconstruction(pan, tmp_path):
    labelled = [cv2.rectangle(frame.copy(), (4, 4), (30, 12), 9000, -1) for frame in pan]
    names = read_survey(save_sequence(tmp_path / "a.mkv", labelled), None, None, None).names
    assert 10 < len(names) < 70 and (names[0], names[-1]) == ("00000.tiff", "00119.tiff")


def test_every_command_takes_a_stack_with_a_closed_shutter_in_it(refused, yard, tmp_path):
    stack = save_sequence(tmp_path / "yard.tif", [yard.images[0], 0 * yard.images[0], *yard.images[1:5]])
    result = pnd.reconstruct(stack, tmp_path / "model", focal=264)
    assert [frame["name"] for frame in result.summary["left_out"]] == ["00001.tiff"]
    np.testing.assert_array_equal(pnd.read_image(tmp_path / "model" / "images" / "00002.tiff"), yard.images[1])
    book = pnd.codebook(stack, tmp_path / "book", views=0, focal=264)
    assert [bool(found.objects) for found in pnd.locate(stack, book)] == [True, False, True, True, True, True]
    assert pnd.train(stack, tmp_path / "run", config="cae", steps=2).scores["held_out"] == ["00005.tiff"]
    assert pnd.evaluate(stack, tmp_path / "report", "sift", baselines=[])["data"]["view_pairs"]
    assert pnd.match(stack / "00000.tiff", stack / "00002.tiff").reason is None
    assert "6 frames" in refused("match", stack, stack)
