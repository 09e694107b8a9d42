import csv

import numpy as np
import pytest
from conftest import make_cloud, random_motion, save_ply
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.core.metrics import false_positives_at_recall
from pointnet_desc.core.rigid import inverse, move, rigid
from pointnet_desc.evaluation.keypoints import depth_tests
from pointnet_desc.evaluation.registration import Attempt, TruePair, summarise
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.io.threedmatch import BenchmarkScene


@pytest.fixture(autouse=True)
def short_test(monkeypatch):
    monkeypatch.setattr("pointnet_desc.evaluation.keypoints.MATCHES", 400)


def true_pair(scene="a"):
    return TruePair(
        BenchmarkScene("3DMatch", scene, None, None), 0, 2, random_motion(0), np.diag([5, 5, 5, 20, 20, 20])
    )


def test_the_registration_error_by_hand():
    pair, turn = true_pair(), Rotation.from_euler("z", 0.2).as_matrix()
    assert pair.error(pair.target_from_source @ rigid(np.eye(3), np.array([0.3, 0.4, 0]))) == pytest.approx(0.5)
    assert pair.error(pair.target_from_source @ rigid(turn, np.zeros(3))) == pytest.approx(2 * np.sin(0.1))
    assert pair.error(None) == np.inf


def test_recall_is_a_mean_over_scenes_and_precision_pools_the_pairs():
    cases = [("a", True, True, 0.5), ("b", True, False, 0.06), ("b", False, True, 0.04), ("b", False, False, 0.02)]
    summary = summarise(
        [
            Attempt(true_pair(scene), False, random_motion(0 if right else 1), accepted, ratio, 0.05, 0.1)
            for scene, right, accepted, ratio in cases
        ]
    )
    keys = ("recall", "feature_match_recall", "inlier_ratio", "precision", "right_accepted")
    assert [summary[key] for key in keys] == pytest.approx([2 / 3, 2 / 3, 0.27, 0.5, 0.5])


def test_the_keypoint_test_keeps_to_the_published_rules(depth):
    (test,) = depth_tests(read_sequences(depth), 1.0, 0)
    poses = test.scans.world_from_cloud[test.scan_ids]
    places, (first, second) = move(poses, test.positions[:, None])[:, 0], test.pairs.observations.T
    apart, true = np.linalg.norm(places[first] - places[second], axis=1), test.pairs.labels
    assert true.mean() == 0.5 and apart[true].max() < 1e-9 and apart[~true].min() >= 0.1
    assert np.linalg.norm(poses[first, :3, 3] - poses[second, :3, 3], axis=1)[true].min() >= 1


def test_depth_frames_get_the_keypoint_test_with_its_baselines(depth, tmp_path):
    models = pnd.evaluate(depth, tmp_path, title="<b>room")["models"]
    errors = {name: model["patches"]["fpr95"] for name, model in models.items()}
    assert list(errors) == ["scan", "fpfh", "spin", "thermal"] and errors["scan"] < errors["fpfh"] < 0.95
    scores, labels = np.loadtxt(tmp_path / "scores" / "scan.csv", delimiter=",", skiprows=1).T
    assert false_positives_at_recall(scores, labels) == errors["scan"]
    assert "&lt;b&gt;room" in (tmp_path / "report.html").read_text()


def test_unposed_clouds_are_evaluated_by_cloud_models_alone(room, tmp_path, cli, refused):
    save_ply(tmp_path / "clouds" / "a.ply", room[0])
    code, out, _ = cli("evaluate", tmp_path / "clouds", "--out", tmp_path / "out")
    assert code == 0 and "resampled" in out and "fpfh" in out
    assert "describes images" in refused("evaluate", tmp_path / "clouds", "--out", tmp_path / "b", "--model", "sift")


@pytest.mark.parametrize(("truth", "benchmark"), [("room-evaluation", "3DMatch"), ("room/3DLoMatch", "3DLoMatch")])
def test_a_benchmark_is_scored_in_either_layout(truth, benchmark, tmp_path, cli):
    root, motion = tmp_path / "data", random_motion(2)
    clouds = {0: make_cloud(1003, range(5, 12, 2)), 2: move(inverse(motion), make_cloud(1003, range(0, 8, 2)))}
    for index, cloud in (clouds | {3: make_cloud(1006)}).items():
        save_ply(root / "room" / f"cloud_bin_{index}.ply", cloud)
    (root / truth).mkdir()
    for name, matrix in (("gt.log", motion), ("gt.info", np.eye(6))):
        rows = "".join(" ".join(map(str, row)) + "\n" for row in matrix)
        (root / truth / name).write_text("".join(f"0\t{j}\t4\n{rows}" for j in (1, 2, 3)))  # Fragment 3 is unrelated.

    code, out, _ = cli("evaluate", root, "--out", tmp_path / "out", "--baselines")
    assert code == 0 and benchmark in out and out.splitlines()[-2].split() == ["scan", *2 * ["50.0%"], *2 * ["100.0%"]]
    with (tmp_path / "out" / "pairs" / "scan.csv").open() as file:
        rows = [(row["source"], float(row["error"]) < 0.05, row["accepted"]) for row in csv.DictReader(file)]
    assert rows == 2 * [("2", True, "1"), ("3", False, "0")]
