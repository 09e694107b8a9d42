import csv
import json
import re
import shutil

import numpy as np
import pytest
from conftest import save_png

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.core.metrics import average_precision, false_positives_at_recall
from pointnet_desc.core.records import Tracks
from pointnet_desc.evaluation.images import patch_pairs
from pointnet_desc.evaluation.patches import by_vote, draw_pairs
from pointnet_desc.training.split import split_frames


@pytest.fixture(scope="module")
def out(tmp_path_factory, posed):
    folder = tmp_path_factory.mktemp("evaluation")
    pnd.evaluate(posed, folder, baselines=["sift", "harris"], title="<b>yard</b>")
    return folder


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", ["posed", "frames"])
def test_the_pairs_follow_the_protocol(kind, request):
    truth = read_truth(request.getfixturevalue(kind), None, seed=0)
    tracks, pairs = truth.tracks, patch_pairs(truth, seed=0)
    assert np.bincount(tracks.point_ids).min() >= 3
    np.testing.assert_array_equal(np.equal(*tracks.point_ids[pairs.observations].T), pairs.labels)
    groups = pairs.observations.reshape(-1, 11, 2)
    assert len(groups) > 200 and pairs.labels.reshape(-1, 11).tolist() == [[True] + [False] * 10] * len(groups)
    assert (tracks.view_ids[groups] == tracks.view_ids[groups[:, :1]]).all()
    assert np.linalg.norm(tracks.positions[groups[:, 1:, 1]] - tracks.positions[groups[:, :1, 1]], axis=2).min() >= 8


def test_a_view_does_not_vote_on_itself():
    random = np.random.default_rng(0)
    tracks = Tracks(np.tile(np.arange(200), 3), np.arange(3).repeat(200), random.uniform(0, 500, (600, 3)))
    pairs = draw_pairs(tracks, [(0, 1), (1, 2), (0, 2)], 8, seed=0)
    noise, signal = random.normal(size=(600, 32)), np.tile(random.normal(size=(200, 32)), (3, 1))
    assert by_vote(signal, tracks, pairs).summary()["average_precision"] > 0.9
    # Were its own view in the codebook, even noise would give each patch a vote for the right point.
    assert by_vote(noise, tracks, pairs).summary()["average_precision"] < 0.15


def test_the_metrics_can_be_recomputed_from_the_tables(out):
    models = json.loads((out / "metrics.json").read_text())["models"]
    assert list(models) == ["thermal", "sift", "harris"]
    for name, model in models.items():
        rows = table(out / "scores" / f"{name}.csv")
        scores, labels, votes = (np.array([float(row[key]) for row in rows]) for key in ("score", "label", "vote"))
        assert average_precision(scores, labels) == pytest.approx(model["patches"]["average_precision"])
        assert false_positives_at_recall(scores, labels) == pytest.approx(model["patches"]["fpr95"])
        assert average_precision(votes, labels) == pytest.approx(model["votes"]["average_precision"])
        errors = [float(row["error"]) for row in table(out / "pairs" / f"{name}.csv") if row["rolled"] == "1"]
        assert np.mean(np.array(errors) > 10) == pytest.approx(model["rolled"]["failure_rate"])
        assert float(table(out / "curves" / f"{name}.csv")[-1]["recall"]) == 1


def test_rolling_tells_the_models_apart(out):
    models = json.loads((out / "metrics.json").read_text())["models"]
    kept = {
        name: model["rolled"]["correct_matches"] / model["upright"]["correct_matches"] for name, model in models.items()
    }
    assert kept["thermal"] > 0.7 and kept["harris"] < 0.3
    low, high = models["thermal"]["upright"]["auc_interval"]
    assert low < models["thermal"]["upright"]["auc"] < high


def test_the_report_is_one_file_and_names_stay_text(out):
    page = (out / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="(.{10})', page)
    assert len(sources) == 4 + 3 * 3 and set(sources) == {"data:image"}
    assert "&lt;b&gt;yard" in page and "<b>" not in page


def test_an_unposed_folder_is_judged_on_the_frames_that_training_holds_out(frames, tmp_path):
    metrics = pnd.evaluate(frames, tmp_path, baselines=[])
    assert "warps" in metrics["data"]["truth"] and metrics["models"]["thermal"]["upright"]["failure_rate"] < 0.4
    (held_out,) = split_frames(sorted(frames.iterdir())).held_out
    assert {row["first"].split(",")[0] for row in table(tmp_path / "pairs" / "thermal.csv")} == {held_out.name}


def test_a_match_outside_the_masks_is_wrong(posed, yard, tmp_path):
    shutil.copytree(posed, tmp_path, dirs_exist_ok=True)
    for view in yard.views:
        save_png(tmp_path / "masks" / view.name, 255 * (np.indices(view.camera.size)[1] < 120))
    plain, masked = read_truth(posed, None, 0), read_truth(tmp_path, None, 0)
    assert masked.tracks.positions[:, 0].max() < 121 and masked.masks is None
    rows = plain.tracks.in_view(0), plain.tracks.in_view(1)
    _, *shared = np.intersect1d(*(plain.tracks.point_ids[own] for own in rows), return_indices=True)
    first, second = (plain.tracks.positions[own[common]] for own, common in zip(rows, shared, strict=True))
    outside = first[:, 0] > 120
    assert (
        plain.correct(0, 1, first, second)[outside].mean() > 0.9
        and not masked.correct(0, 1, first, second)[outside].any()
    )
