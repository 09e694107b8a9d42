import json

import cv2
import numpy as np
import pytest
from conftest import make_frame, save_png

import pointnet_desc as pnd
from pointnet_desc.core.frames import turn
from pointnet_desc.core.geometry import epipolar_errors, transform

CORNERS = np.array([[0.0, 0], [255, 0], [255, 255], [0, 255]])


def corner_error(result, second_from_first):
    assert result.geometry == "homography", result.reason
    return np.linalg.norm(transform(result.matrix, CORNERS) - transform(second_from_first, CORNERS), axis=1).mean()


def shift(x):
    return np.array([[1, 0, x], [0, 1, 0], [0, 0, 1.0]])


def noisy(image, seed):
    return image + np.random.default_rng(seed).normal(0, 3, image.shape)


def overlaid(image):
    ink = np.zeros(image.shape, np.uint8)
    for row, text in ((30, "ACME IR 36.6 C"), (135, "     -+-"), (240, "2027-01-02 12:00")):
        cv2.putText(ink, text, (8, row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    return np.where(ink > 0, 8400, image)


@pytest.mark.parametrize("degrees", [30, 90, 180])
def test_a_turned_frame(thermal, frame, degrees):
    turned, matrix = turn(frame, np.radians(degrees))
    assert corner_error(pnd.match(frame, turned, thermal), matrix) < 1


@pytest.mark.parametrize("sign", [1, -1])
def test_matches_are_sharper_than_the_detected_points(thermal, frame, sign):
    turned, matrix = turn(frame, 0.7)
    frames = noisy(frame, 0), noisy(turned, 1)
    a, b = thermal.extract_many(frames)
    result = pnd.match(frames[0], sign * frames[1], thermal)
    detected, sharpened = (
        np.median(np.linalg.norm(transform(matrix, first) - second, axis=1))
        for first, second in (thermal.match(a, b).points(a, b), (result.points0, result.points1))
    )
    assert sharpened < 0.5 * detected


def test_blank_surroundings_do_not_change_descriptors(thermal, frame):
    points = thermal.extract(frame[60:-60, 60:-60]).points[:200] + 60
    padded = np.pad(frame, 160, constant_values=np.median(frame))
    likeness = np.sum(thermal.describe(frame, points) * thermal.describe(padded, points + 160), 1)
    assert np.median(likeness) > 0.99


def test_a_frame_zoomed_twofold(thermal):
    image = make_frame(7, 512)
    result = pnd.match(cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA), image, thermal)
    assert corner_error(result, np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])) < 2


def test_a_scene_with_depth_gives_a_fundamental_matrix(thermal, yard):
    result = pnd.match(yard.images[2], yard.images[4], thermal)
    assert result.geometry == "fundamental" and len(result.points0) > 100
    assert np.mean(epipolar_errors(yard.views[2], yard.views[4], result.points0, result.points1) < 2) > 0.95


def test_a_tripod_pair_gives_the_identity(thermal, frame):
    assert corner_error(pnd.match(noisy(frame, 0), noisy(frame, 1), thermal), np.eye(3)) < 0.5


def test_an_overlay_is_not_taken_for_the_scene(thermal, frame):
    first, second = overlaid(frame[:256, 25:281]), overlaid(frame[:256, :256])
    assert corner_error(pnd.match(first, second, thermal), shift(25)) < 1
    assert pnd.match(first, overlaid(make_frame(8)), thermal).reason


def test_a_shared_sensor_pattern_is_not_a_match(thermal, frame):
    pattern = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 60, (256, 256)), (0, 0), 1)
    assert corner_error(pnd.match(frame[:256, 25:281] + pattern, frame[:256, :256] + pattern, thermal), shift(25)) < 1
    result = pnd.match(make_frame(8) + 2 * pattern, make_frame(9) + 2 * pattern, thermal)
    assert result.matrix is None and "sensor pattern" in result.reason


def test_the_command_prints_json_alone_and_draws(cli, frame, tmp_path):
    a, b = save_png(tmp_path / "a.png", frame[:, 10:]), save_png(tmp_path / "b.png", frame[:, :-10])
    code, out, _ = cli("match", a, b, "--json", "--out", tmp_path / "picture.png")
    result = json.loads(out)
    assert code == 0 and result["reason"] is None
    np.testing.assert_allclose(np.median(np.subtract(result["points1"], result["points0"]), 0), [10, 0], atol=0.1)
    picture = cv2.imread(str(tmp_path / "picture.png")).astype(int)
    assert np.mean(picture[..., 0] - picture[..., 2] > 100) > 0.01


@pytest.mark.parametrize("other", [make_frame(8), np.zeros((64, 64))], ids=["unrelated", "constant"])
def test_no_answer_is_exit_1_with_a_reason(cli, frame, tmp_path, other):
    code, out, err = cli("match", save_png(tmp_path / "a.png", frame), save_png(tmp_path / "b.png", other), "--json")
    result = json.loads(out)
    assert (code, result["points0"], result["matrix"]) == (1, [], None) and result["reason"] in err


@pytest.mark.parametrize("strength", [0.5, 1, 2])
@pytest.mark.parametrize("shape", [(1, 256), (256, 1)], ids=["columns", "rows"])
def test_shared_stripes_do_not_hide_a_shift(thermal, frame, strength, shape):
    stripes = np.random.default_rng(1).normal(0, strength * frame.std(), shape)
    first, second = noisy(frame[:256, 25:281] + stripes, 0), noisy(frame[:256, :256] + stripes, 1)
    assert corner_error(pnd.match(first, second, thermal), shift(25)) < 0.5
    assert pnd.match(first, make_frame(8) + stripes, thermal).reason


def with_hot_object(image):
    return cv2.circle(image.copy(), (80, 150), 28, 30_000, -1)


@pytest.mark.parametrize("change", [lambda image: 0.4 * image + 900, with_hot_object, lambda image: 16_383 - image])
def test_gain_a_hot_object_and_black_hot_leave_the_transform(thermal, frame, change):
    first, second = noisy(frame[:256, 25:281], 0), change(noisy(frame[:256, :256], 1))
    result = pnd.match(first, second, thermal)
    assert corner_error(result, shift(25)) < 0.5
    assert result.inverted == (np.corrcoef(second[:, 150:].flat, frame[:256, 150:256].flat)[0, 1] < 0)


def test_dead_pixels_and_a_cold_sky_cost_few_inliers(thermal):
    wall, random = make_frame(9, 400), np.random.default_rng(0)

    def inliers(sky, dead):
        scene = np.where(np.arange(400)[:, None] < 80, sky, wall)
        pair = [noisy(scene[:, start : start + 375], start) for start in (25, 0)]
        for image in pair:
            image.flat[random.choice(image.size, dead)] = np.resize([0, 65535, np.nan], dead)
        return np.sum(pnd.match(*pair, thermal).points0[:, 1] > 130)

    clean = inliers(8000, 0)
    assert inliers(8000, 12) > 0.9 * clean and inliers(3000, 12) > 0.9 * clean


@pytest.mark.parametrize("offset", [7, 25, 57])
@pytest.mark.parametrize("pitch", [32, 50])
def test_a_periodic_grid_of_panels_has_no_answer(thermal, pitch, offset):
    grid = np.tile(np.pad(make_frame(4, pitch - 6), 3, constant_values=7800), (12, 12))
    assert pnd.match(noisy(grid[:256, offset : offset + 256], 0), noisy(grid[:256, :256], 1), thermal).reason


def test_a_frame_of_one_blob_has_no_answer(thermal):
    blob = cv2.GaussianBlur(cv2.circle(np.zeros((128, 128), np.float32), (60, 60), 4, 100, -1), (0, 0), 2)
    result = pnd.match(blob, np.roll(blob, 9, 1), thermal)
    assert result.reason and result.points0.shape == (0, 2)
