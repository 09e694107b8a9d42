"""The stages of a reconstruction, and scenes that mislead."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import random_motion
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.core.geometry import centre, centred_camera, project, roll_between
from pointnet_desc.core.records import Lens, Matches, View
from pointnet_desc.core.rigid import move, orientation_errors, rigid
from pointnet_desc.core.viewpoints import looking_at
from pointnet_desc.io.exif import Exif, read_exif
from pointnet_desc.io.folders import write_posed
from pointnet_desc.io.survey import read_survey
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.structure.bundle import adjusted
from pointnet_desc.structure.closure import check_joints
from pointnet_desc.structure.loops import TrackGraph
from pointnet_desc.structure.placing import georeferenced, local_metres
from pointnet_desc.structure.records import Keypoints, KeypointTracks, Sparse
from pointnet_desc.structure.twins import twin, without_twin
from pointnet_desc.synthetic.surveys import generate_facade, generate_flight, generate_turntable
from pointnet_desc.tasks.reconstruct import recover

seeds = st.integers(0, 10**6)
DOWN = np.array([0, 0, -1.0])


def exact_model(positions, targets, focal, seed=0, noise=0.0, down=DOWN):
    """Cameras that all see 60 points about the origin."""
    random, camera = np.random.default_rng(seed), centred_camera((480, 640), focal)
    points = random.uniform(-1, 1, (60, 3))
    poses = np.array([looking_at(at, target, down) for at, target in zip(positions, targets, strict=True)])
    pixels = np.vstack([project(View("", camera, pose), points) for pose in poses])
    view_ids, point_ids = np.divmod(np.arange(len(pixels)), 60)
    tracks = KeypointTracks(point_ids, view_ids, random.normal(pixels, noise), np.arange(len(pixels)))
    return Sparse([Lens(camera, "camera")], np.zeros(len(poses), int), poses, tracks, points)


def arc(distance, seed=0, noise=0.0):
    angles = np.linspace(0, 1, 6)
    positions = distance * np.column_stack([np.cos(angles), np.sin(angles), 0.2 + 0 * angles])
    return exact_model(positions, np.zeros((6, 3)), 150 * distance, seed, noise)


@given(seeds)
def test_projection_agrees_with_opencv(seed):
    random = np.random.default_rng(seed)
    camera = replace(centred_camera((480, 640), 500), distortion=tuple(random.normal(0, 0.05, random.choice([4, 8]))))
    points = random.uniform([-1, -1, 2], [1, 1, 4], (20, 3))
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0][:, 0]
    np.testing.assert_allclose(project(View("", camera, np.eye(4)), points), expected, atol=1e-8)


@given(seeds, st.floats(-3, 3), st.floats(0, 1.2))
def test_a_roll_is_told_from_a_change_of_direction(seed, roll, swing):
    first, heading = random_motion(seed), seed % 7
    turn = Rotation.from_rotvec([0, 0, roll]) * Rotation.from_rotvec(
        swing * np.array([np.cos(heading), np.sin(heading), 0])
    )
    views = View("", None, first), View("", None, rigid(turn.as_matrix(), np.ones(3)) @ first)
    assert roll_between(*views) == pytest.approx(roll, abs=1e-6)


@given(seeds)
def test_orientation_errors_ignore_the_worlds_axes(seed):
    true = np.array([random_motion(seed + index) for index in range(8)])
    found = true @ random_motion(seed + 9)
    assert orientation_errors(true, found).max() < 1e-4
    found[0] = rigid(Rotation.from_rotvec([0, 0, np.radians(8)]).as_matrix(), np.zeros(3)) @ found[0]
    np.testing.assert_allclose(orientation_errors(true, found), [7] + [1] * 7, atol=0.02)


@given(seeds)
def test_a_twin_looks_the_same_from_afar_and_is_its_own_inverse(seed):
    model = arc(10_000, seed)
    assert twin(model).errors.max() < 0.2 and orientation_errors(model.poses, twin(model).poses).max() > 30
    np.testing.assert_allclose(twin(twin(model)).poses, model.poses, atol=1e-6)


def test_the_better_twin_is_taken_unless_neither_is():
    model = arc(30, noise=0.3)
    assert orientation_errors(model.poses, without_twin(adjusted(twin(model), 2), 0.5).poses).max() < 1
    with pytest.raises(pnd.NoAnswer, match="twin"):
        without_twin(adjusted(arc(10_000, noise=0.3), 0.5), 0.5)


def test_a_pair_on_the_wrong_window_is_not_trusted():
    def matches(count, shift=0):
        return Matches(np.column_stack([np.arange(count), np.arange(count) + shift]), np.full(count, 0.5))

    grid = 20.0 * np.argwhere(np.ones((10, 10)))
    matched = {
        (0, 1): matches(100),
        (1, 2): matches(100),
        (2, 3): matches(100),
        (0, 2): matches(60),
        (1, 3): matches(70, 30),
    }
    graph = TrackGraph(Keypoints.joined([grid] * 4), matched)
    graph.grow()
    graph.widen()
    assert graph.doubted == [(1, 3)] and np.bincount(graph.tracks(np.arange(4)).point_ids).tolist() == [4] * 100


def test_metres_from_degrees():
    metres = local_metres(np.array([[45.001, 7, 0], [45, 7.001, 0], [45, 7, 5]]), np.array([45, 7, 0]))
    np.testing.assert_allclose(metres, [[0, 111.132, 0], [78.847, 0, 0], [0, 0, 5]], atol=0.003)


@given(seeds, st.booleans())
def test_gps_gives_metres_despite_a_bad_fix(seed, on_a_line):
    random = np.random.default_rng(seed)
    positions = np.column_stack(
        [random.uniform(-20, 20, 12) * (not on_a_line), np.linspace(-30, 30, 12), np.full(12, 40)]
    )
    true = exact_model(positions, positions + DOWN, 500, down=np.array([0, -1.0, 0]))
    places = np.array([45, 7, 0]) + positions[:, [1, 0, 2]] / [111_132, 78_847, 1]
    places[3, 0], places[5] = 45.01, np.nan
    motion = random_motion(seed)
    poses = rigid(true.poses[:, :3, :3], 0.01 * true.poses[:, :3, 3]) @ np.linalg.inv(motion)
    model, placing = georeferenced(replace(true, poses=poses, points=move(motion, 0.01 * true.points)), places)
    assert placing.on_a_line == on_a_line and placing.residual < 0.02
    np.testing.assert_allclose(model.points - model.centres[0], true.points - positions[0], atol=0.05)
    assert georeferenced(true, np.tile(places[0], (12, 1))) is None


@given(st.binary(max_size=64), st.sampled_from([b"", b"II*\0", b"MM\0*\0\0\0\x08", b"\xff\xd8\xff\xe1"]))
def test_damaged_exif_counts_as_absent(data, start):
    assert read_exif(start + data, (48, 64)) == Exif()


def recovered(scene, folder, thermal, give_focal=True):
    write_posed(folder, scene)
    survey = read_survey(folder, None, scene.views[0].camera.matrix[0, 0] if give_focal else None, None)
    found = recover(survey, thermal, 0, Workspace())
    true = np.array([view.camera_from_world for view in scene.views])
    return found, orientation_errors(true[found.model.posed], found.model.poses[found.model.posed])


@pytest.mark.parametrize(
    "generate",
    [
        lambda: generate_facade(0, 10),
        lambda: generate_turntable(0, 18, alike=True),
        lambda: generate_flight(1, 1, 6, rows=2),
    ],
    ids=["identical windows", "a long lens on halves that are alike", "crop rows"],
)
def test_repeats_do_not_fold_a_model(generate, thermal, tmp_path):
    found, errors = recovered(generate(), tmp_path, thermal)
    assert not found.left_out and errors.max() < 1.5


def two_strips(joint):
    return {(frame, frame + 1): 80.0 for frame in (*range(5), *range(6, 11))} | {joint: 12.0}


def test_strips_whose_other_pairs_contradict_their_joint_are_refused():
    with pytest.raises(pnd.NoAnswer, match="more than one way"):
        check_joints(two_strips((2, 8)), {(3, 9): 10.0, (1, 8): 6.0})


@pytest.mark.parametrize(
    ("held", "refuted"),
    [
        (two_strips((2, 8)), {(3, 9): 5.0, (1, 8): 5.0, (1, 7): 5.0}),
        (two_strips((2, 8)) | {(1, 7): 11.0, (4, 10): 11.0}, {(3, 9): 10.0}),
        (two_strips((5, 6)), {(0, 11): 80.0}),
        (two_strips((2, 8)) | {(11, 12): 6.0}, {(10, 12): 6.0}),
    ],
    ids=["weak rivals", "an outvoted rival", "the ends of a loop that has drifted", "a stray frame"],
)
def test_other_refuted_pairs_leave_a_model_standing(held, refuted):
    check_joints(held, refuted)
    with pytest.raises(pnd.NoAnswer):
        check_joints(held, refuted | {(4, 8): 40.0})


def test_a_nadir_flight_cannot_fix_the_focal_length(thermal, tmp_path):
    with pytest.raises(pnd.NoAnswer, match="give --focal"):
        recovered(generate_flight(0, 1, 6), tmp_path, thermal, give_focal=False)


def test_an_overlay_is_not_matched(yard, thermal, tmp_path):
    stamp = cv2.putText(np.zeros((192, 240), np.uint8), "FLIR 21.5C", (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2) > 0
    found, errors = recovered(
        replace(yard, images=[np.where(stamp, 8400, image).astype(np.uint16) for image in yard.images]),
        tmp_path,
        thermal,
    )
    x, y = found.in_own_pixels.tracks.positions.round().astype(int).clip(0, [239, 191]).T
    assert not found.left_out and errors.max() < 0.5 and stamp[y, x].mean() < 0.002


def test_windows_with_little_between_them_give_no_folded_model(thermal, tmp_path):
    scene = generate_facade(3, 16, wall=0.1)
    try:
        model = recovered(scene, tmp_path, thermal)[0].model
    except pnd.NoAnswer as reason:
        assert str(reason).startswith("mapping")
    else:
        along = [centre(scene.views[frame])[0] for frame in model.posed]
        assert abs(np.corrcoef(model.centres[model.posed, 0], along)[0, 1]) > 0.995
