import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import yaml
from conftest import make_frame, save_png
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pointnet_desc as pnd
from pointnet_desc.core.encoder import Encoder, Pairs
from pointnet_desc.io.configs import write_config
from pointnet_desc.io.folders import ImageFiles, list_images
from pointnet_desc.io.shipped import shipped_configs
from pointnet_desc.patches.networks import build_network
from pointnet_desc.training import losses
from pointnet_desc.training.config import FitSettings, FrameConfig, PairSettings, load_config
from pointnet_desc.training.fit import fit
from pointnet_desc.training.frame_pairs import FramePairs
from pointnet_desc.training.frame_store import FrameStore
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.muon import Muon
from pointnet_desc.training.split import split_frames

CPU = torch.device("cpu")


def small_config(folder, **fit):
    path = folder / "small.yaml"
    path.write_text(yaml.safe_dump({"base": "thermal", "pairs": {"frames": 2, "crop": 96, "points": 32}, "fit": fit}))
    return path


def draw(network, images, seed=0):
    return FramePairs(FrameStore(images, CPU), network, PairSettings()).draw(seed, CPU)


@pytest.mark.parametrize("name", [name for name in shipped_configs() if isinstance(load_config(name), FrameConfig)])
def test_every_config_trains_two_steps(name, frames, frame, tmp_path):
    result = pnd.train(frames, tmp_path, config=name, steps=2)
    assert result.scores["steps"] == 2 and result.scores == json.loads((tmp_path / "scores.json").read_text())
    assert load_config(tmp_path / "config.yaml").network == load_config(name).network
    assert np.isfinite(pnd.load(result.model).extract(frame).descriptors).all()
    tags = EventAccumulator(str(tmp_path / "logs")).Reload().Tags()
    assert {"loss/total", "loss/reconstruction", "validation/average_precision"} <= set(tags["scalars"])
    assert tags["images"] == ["patches beside reconstructions"]


def test_the_published_autoencoder_has_its_shapes_and_its_noise_ramp():
    assert [load_config(name).network.code_size for name in ("cae-16", "cae-32", "cae")] == [16, 32, 64]
    network = build_network(load_config("cae-32").network.model_copy(update={"input_noise": 0}))
    patches = torch.rand(500, 1, 28, 28)
    assert [tuple(weight.shape) for weight in network.parameters() if weight.ndim > 1] == [
        (8, 1, 4, 4), (16, 8, 4, 4), (32, 400), (32, 16, 5, 5), (16, 1, 8, 8),
    ]  # fmt: skip
    assert network.decode(network(patches)).shape == patches.shape
    for progress in (0, 0.5, 1):
        noise = network.encode(patches, progress).logit() - network(patches).logit()
        assert noise.std().item() == pytest.approx(0.5 * progress, abs=0.02)


def test_training_learns(frames, tmp_path):
    scores = pnd.train(frames, tmp_path, config=small_config(tmp_path), steps=120).scores
    assert 1 - scores["after"]["average_precision"] < 0.6 * (1 - scores["before"]["average_precision"])


def test_a_stopped_run_resumes_to_the_same_weights(frames, tmp_path, monkeypatch):
    options = {"config": small_config(tmp_path, epoch_steps=3, steps=12), "device": "cpu", "seed": 5}
    whole = pnd.train(frames, tmp_path / "whole", **options)
    step = DescriptorModule.training_step

    def dying_step(module, *arguments):
        if module.global_step == 7:
            raise MemoryError
        return step(module, *arguments)

    with monkeypatch.context() as patched, pytest.raises(MemoryError):
        patched.setattr(DescriptorModule, "training_step", dying_step)
        pnd.train(frames, tmp_path / "broken", **options)
    expected = pnd.load(whole.model).model_id
    assert pnd.load(tmp_path / "broken" / "model.safetensors").model_id != expected
    with pytest.raises(pnd.InputError, match="other settings"):
        pnd.train(frames, tmp_path / "broken", config="cae", resume=True)
    for _ in range(2):  # The second time, the run is already complete.
        resumed = pnd.train(frames, tmp_path / "broken", resume=True, device="cpu")
        assert pnd.load(resumed.model).model_id == expected and resumed.scores["before"] == whole.scores["before"]


def test_a_time_budget_replaces_the_configs_steps(frames, tmp_path):
    scores = pnd.train(frames, tmp_path, config=small_config(tmp_path, steps=10**9), minutes=0.01).scores
    assert scores["seconds"] >= 0.6 and load_config(tmp_path / "config.yaml").fit.steps is None
    assert pnd.train(frames, tmp_path, resume=True).scores["steps"] == scores["steps"]


def test_fine_tuning_starts_from_the_shipped_model(frames, tmp_path, thermal):
    result = pnd.train(frames, tmp_path, init="thermal", steps=3)
    assert min(result.scores[when]["average_precision"] for when in ("before", "after")) > 0.95
    assert pnd.load(result.model).model_id != thermal.model_id


def test_a_run_that_breaks_keeps_its_last_good_weights(frames, tmp_path, monkeypatch):
    loss = DescriptorModule._contrast
    monkeypatch.setattr(
        DescriptorModule, "_contrast", lambda self, *a: loss(self, *a) * (np.nan if self.global_step > 2 else 1)
    )
    with pytest.raises(pnd.NoAnswer, match="not finite"):
        pnd.train(frames, tmp_path, config=small_config(tmp_path, epoch_steps=2), steps=8)
    assert all(weight.isfinite().all() for weight in pnd.load(tmp_path / "model.safetensors").weights.values())


def test_pairs_show_one_point_and_decoys_do_not(thermal):
    network = thermal.build().eval()
    pairs = draw(network, [make_frame(seed) for seed in range(8)])
    scores = losses.pair_scores(network, network(pairs.render(pairs.warps)), pairs)
    assert losses.accuracy(scores, pairs) > 0.7
    assert scores.shape[1] > scores.shape[0] and not pairs.negatives.diagonal().any()


def test_crops_of_one_frame_give_each_other_no_negatives(thermal):
    pairs, points = draw(thermal.build(), [make_frame(0)]), PairSettings().points
    assert pairs.negatives[:points, :points].any() and not pairs.negatives[:points, points : len(pairs.usable)].any()


def test_constant_frames_give_finite_gradients(thermal):
    network = thermal.build()
    pairs = draw(network, [np.zeros((20, 30))])
    for usable in (pairs.usable, torch.zeros_like(pairs.usable)):
        scores = losses.pair_scores(network, network(pairs.render(pairs.warps)), pairs)
        losses.info_nce(scores, replace(pairs, usable=usable), 20).backward()
        assert network.head.grad.isfinite().all()


def test_adversarial_warps_raise_the_loss_within_their_bounds(thermal, frames, tmp_path):
    network = thermal.build().eval()
    pairs = draw(network, [make_frame(seed) for seed in range(8)])

    def loss(warps):
        return losses.info_nce(losses.pair_scores(network, network(pairs.render(warps)), pairs), pairs, 20)

    before = loss(pairs.warps.requires_grad_())
    harder = losses.harder_warps(pairs.warps, before, 0.5)
    assert loss(harder) > 1.2 * before and harder.abs().max() == 1
    runs = [
        pnd.train(frames, tmp_path / str(step), config=small_config(tmp_path, adversarial_step=step), steps=2)
        for step in (0, 0.5)
    ]
    assert pnd.load(runs[0].model).model_id != pnd.load(runs[1].model).model_id


def test_near_duplicates_of_held_out_frames_are_not_trained_on(frames, tmp_path):
    shutil.copytree(frames, tmp_path, dirs_exist_ok=True)
    twin = save_png(tmp_path / "0-twin.png", np.roll(pnd.read_image(frames / "5.png"), 1, 1) * 0.5 + 100)
    shutter = save_png(tmp_path / "3-shutter.png", np.full((64, 64), 9))
    split = split_frames(list_images(tmp_path))
    assert split.held_out == [tmp_path / "5.png"]
    assert len(split.training) == 5 and not {twin, shutter} & set(split.training)


def test_the_frame_cache_is_bounded():
    images = [make_frame(seed, 64) for seed in range(5)]
    bounded, whole = FrameStore(images, CPU, cache_bytes=2 * 64 * 64 * 4), FrameStore(images, CPU)
    assert all(torch.equal(bounded[index], whole[index]) for index in range(5))
    assert len(bounded.cache) == 2


def test_the_module_trains_what_is_not_an_image(tmp_path):
    class Volumes:
        def draw(self, seed, device):
            grids = torch.randn(32, 1, 3, 3, 3, generator=torch.Generator().manual_seed(seed)).repeat(2, 1, 1, 1, 1)
            grids[:, :, 0] = 5 * torch.randn(64, 1, 3, 3)  # A nuisance that the network must learn to ignore.
            others = ~torch.eye(32, dtype=torch.bool)
            return Pairs(
                lambda warps: grids, torch.zeros(64, 1), torch.zeros(64), others, others.any(1), torch.arange(32)
            )

    class Network(Encoder):
        def __init__(self):
            super().__init__()
            self.frequencies, self.linear = None, torch.nn.Linear(27, 16)

        def forward(self, grids):
            return torch.nn.functional.normalize(self.linear(grids.flatten(1)).float())

    settings = FitSettings(
        steps=150, optimizer="adamw", learning_rate=0.02, contrastive_weight=1, reconstruction_weight=0
    )
    module = DescriptorModule(Network(), Volumes(), Volumes(), settings)
    fit(module, CPU, tmp_path / "logs", tmp_path / "checkpoint.ckpt", lambda: None)
    assert module.trainer.callback_metrics["validation/accuracy"] > 0.95


def test_the_smallest_autoencoder_does_not_settle_on_the_mean_patch(frames, frame, tmp_path):
    model = pnd.load(pnd.train(frames, tmp_path, config="cae-16", steps=150).model)
    assert model.extract(frame).descriptors.std(0).mean() > 0.02


def test_a_run_stopped_in_its_first_epoch_does_not_resume_with_the_default_config(frames, tmp_path):
    write_config(tmp_path / "config.yaml", {"base": "cae", "fit": {"steps": 2}})
    with pytest.raises(pnd.InputError, match="other settings"):
        pnd.train(frames, tmp_path, resume=True)
    assert pnd.train(frames, tmp_path, config="cae", resume=True).scores["steps"] == 2


def test_small_frames_of_mixed_sizes_train(tmp_path):
    for index in range(20):
        save_png(tmp_path / f"{index:02}.png", make_frame(index, 160)[: (120, 60)[index % 2], : (160, 80)[index % 2]])
    assert pnd.train(tmp_path, tmp_path / "run", steps=2).scores["training_frames"] == 18


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
@pytest.mark.parametrize("in_bf16", [False, True])
def test_muon_steps_as_pytorchs_does(shape, in_bf16, monkeypatch):
    monkeypatch.setattr("pointnet_desc.training.muon.gains_by_bfloat16", lambda _: in_bf16)
    start, *gradients = torch.randn((4, *shape), generator=torch.Generator().manual_seed(0))
    moves = []
    for kind in (partial(torch.optim.Muon, momentum=0.9, adjust_lr_fn="match_rms_adamw"), Muon):
        weights = torch.nn.Parameter(start.clone())
        optimizer = kind([weights], 0.03, 0.05)
        for weights.grad in gradients:
            optimizer.step()
        moves.append(weights.detach() - start)
    assert (moves[0] - moves[1]).norm() < 0.03 * moves[0].norm()


def test_damaged_scores_stop_a_resumed_run_in_one_line(refused, frames, tmp_path):
    pnd.train(frames, tmp_path, config="cae", steps=2)
    (tmp_path / "scores.json").write_text("[]")
    assert "scores.json" in refused("train", frames, "--out", tmp_path, "--resume")


def test_a_large_folder_does_not_drown_a_small_one(tmp_path):
    paths = [tmp_path / ("flight" if index < 90 else "street") / f"{index}.png" for index in range(100)]
    store, random = FrameStore(ImageFiles(paths), CPU), np.random.default_rng(0)
    assert np.mean([store.choose(1, random) >= 90 for _ in range(2000)]) == pytest.approx(1 / 4, abs=0.03)
