import numpy as np
import pytest
import torch
import yaml
from conftest import make_cloud, save_depth, save_ply
from scipy.spatial import KDTree

import pointnet_desc as pnd
from pointnet_desc.commands.material import of_scans
from pointnet_desc.core.encoder import Pairs
from pointnet_desc.core.records import DepthSequence
from pointnet_desc.core.rigid import move, rigid
from pointnet_desc.io.shipped import shipped_configs
from pointnet_desc.pipeline.mining import Frame, mine_depth
from pointnet_desc.synthetic.rooms import generate_scans
from pointnet_desc.training.config import ScanConfig, load_config
from pointnet_desc.training.losses import margin_loss
from pointnet_desc.voxels.networks import build_network


def small(folder, base="scan", **changes):
    """A shipped config on little data."""
    values = {"base": base, "pairs": {"scans": 6, "generated_scenes": 0, "points": 8}} | changes
    if base.startswith("3dmatch"):
        values["network"] = {"width": 1 / 16}
    (folder / "small.yaml").write_text(yaml.safe_dump(values))
    return folder / "small.yaml"


@pytest.fixture(autouse=True)
def short_test(monkeypatch):
    monkeypatch.setattr("pointnet_desc.commands.material._TEST_MATCHES", 100)


@pytest.mark.parametrize("name", [name for name in shipped_configs() if isinstance(load_config(name), ScanConfig)])
def test_every_scan_config_trains_two_steps_and_exports(name, depth, room, tmp_path):
    result = pnd.train(depth, tmp_path, config=small(tmp_path, name), steps=2)
    assert result.scores["steps"] == 2 and {"before", "after", "fpfh"} <= result.scores.keys()
    assert np.isfinite(pnd.load(result.model).extract(room[0], max_points=20).descriptors).all()
    if name in ("scan", "3dmatch"):
        assert pnd.export(result.model, tmp_path / "model.onnx") < 1e-3


def test_unposed_clouds_train_a_model_that_learns(tmp_path):
    for index in range(3):
        save_ply(tmp_path / "clouds" / f"{index}.ply", 1000 * make_cloud(1010 + index))
    config = small(tmp_path, pairs={"scans": 12, "generated_scenes": 1, "points": 32})
    scores = pnd.train(tmp_path / "clouds", tmp_path / "run", config=config, steps=60).scores
    assert scores["held_out"] == ["2.ply"] and scores["training_frames"] == 2
    assert scores["after"]["average_precision"] > scores["before"]["average_precision"] + 0.02


def test_a_resumed_run_repeats_an_unbroken_one(depth, tmp_path, monkeypatch):
    config = small(tmp_path, fit={"steps": 4, "epoch_steps": 2, "adversarial_step": 0.2})
    whole = pnd.train(depth, tmp_path / "whole", config=config, device="cpu", seed=3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        hook = "pointnet_desc.training.module.DescriptorModule.on_train_epoch_start"
        patch.setattr(hook, lambda module: 1 / (1 - module.current_epoch))
        pnd.train(depth, tmp_path / "broken", config=config, device="cpu", seed=3)
    resumed = pnd.train(depth, tmp_path / "broken", resume=True, device="cpu")
    assert pnd.load(resumed.model).model_id == pnd.load(whole.model).model_id


def test_too_little_data_and_the_wrong_kind_are_named(frames, tmp_path, refused):
    save_ply(tmp_path / "one" / "a.ply", make_cloud(1010))
    assert "two or more clouds" in refused("train", tmp_path / "one", "--out", tmp_path / "run")
    assert "two or more clouds" in refused("train", frames, "--out", tmp_path / "run", "--init", "scan")
    still = generate_scans(1004, 8)
    still.world_from_camera[:, :3, 3] *= 0.01
    save_depth(tmp_path / "still", still)
    assert "too little data" in refused("train", tmp_path / "still", "--out", tmp_path / "run", "--config", "3dmatch")
    assert not (tmp_path / "run").exists()


def test_mining_keeps_to_the_published_rules():
    matrix, walls = np.array([[100.0, 0, 60], [0, 100, 45], [0, 0, 1]]), np.full((3, 90, 120), 3, np.float32)
    walls[2, :45] = 2.95  # Something hides the wall's upper half from the last camera.
    poses = rigid(np.tile(np.eye(3), (3, 1, 1)), np.array([[0, 0, 0], [0.5, 0, 0], [1.2, 0, 0]]))
    frames = [[Frame(DepthSequence("wall", matrix, poses, walls), index, 0)] for index in range(3)]
    matches = mine_depth(frames, 0.05, 1.0, np.random.default_rng(0)).matches
    assert list(matches) == [(0, 2)]
    np.testing.assert_allclose(matches[0, 2].min(0), [-0.6, 0, 3], atol=0.02)


def test_a_batch_pairs_one_place_and_never_makes_it_its_own_negative(depth, scan):
    config = load_config("scan")
    settings = config.pairs.model_copy(update={"scans": 6, "generated_scenes": 0})
    pairs = of_scans(depth, build_network(config.network), settings, torch.device("cpu"), 0).training.draw(
        0, torch.device("cpu")
    )
    warps = pairs.warps.requires_grad_()
    first, second = scan.build().eval()(pairs.render(warps)).chunk(2)
    scores = first @ second.T
    assert not pairs.negatives.diagonal().any() and pairs.negatives.float().mean() > 0.9
    assert scores.diagonal().mean() > scores[pairs.negatives].mean() + 0.3
    (gradient,) = torch.autograd.grad(scores.diagonal().sum(), warps)
    assert gradient.isfinite().all() and gradient.abs().mean(0).min() > 0


def test_the_margin_loss_by_hand():
    distances = torch.tensor([[0.2, 0.5], [1.5, 0.4]])
    pairs = Pairs(None, None, None, ~torch.eye(2, dtype=torch.bool), torch.ones(2, dtype=torch.bool), None)
    assert margin_loss(1 - distances**2 / 2, pairs) == pytest.approx((0.04 + 0.16 + 0.25 + 0) / 2 / 4)


def test_a_clouds_codebook_names_the_points_of_another_view(room, tmp_path, cli):
    source, target, truth = room
    code, out, _ = cli("codebook", save_ply(tmp_path / "a.ply", target), "--out", tmp_path / "book", "--centres", 3)
    book = pnd.load_codebook(tmp_path / "book")
    assert code == 0 and f"voxel size {book.voxel_size:g}" in out and np.bincount(book.point_ids).max() == 3
    features = book.model.extract(source, book.voxel_size)
    truly = move(truth, features.points)
    shown = KDTree(book.points).query(truly)[0] < book.voxel_size
    assert np.mean(np.linalg.norm(book.points[book.vote(features).point_ids] - truly, axis=1)[shown] < 0.15) > 0.4
