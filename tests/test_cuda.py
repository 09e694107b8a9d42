"""Agreement of the CUDA path with the CPU's. `make test-cuda` runs these alone."""

import numpy as np
import pytest
import torch
from conftest import make_frame, save_ply, small_run
from scipy.spatial import KDTree

import pointnet_desc as pnd
from pointnet_desc.core.rigid import orientation_errors, rotation_angle
from pointnet_desc.training.fit import fit
from pointnet_desc.training.module import DescriptorModule

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]


@pytest.mark.parametrize("name", ["thermal", "cae"])
def test_extraction_agrees_with_the_cpu(name, frame):
    expected, model = pnd.load(name, "cpu", "fp32").extract(frame), pnd.load(name, "cuda")
    assert np.mean(KDTree(model.extract(frame).points).query(expected.points)[0] < 0.05) > 0.98
    np.testing.assert_allclose(model.describe(frame, expected.points), expected.descriptors, atol=0.02)


@pytest.mark.parametrize("config", ["thermal", "cae"])
def test_training_learns_and_resumes(config, frames, tmp_path):
    pnd.train(frames, tmp_path, config=config, steps=100, device="cuda")
    result = pnd.train(frames, tmp_path, steps=300, resume=True, device="cuda")
    assert result.scores["steps"] == 300
    assert result.scores["after"]["average_precision"] > result.scores["before"]["average_precision"]
    assert pnd.load(result.model, "cpu").size > 0


def test_codebooks_agree_with_the_cpu(posed, tmp_path):
    cpu, cuda = (pnd.codebook(posed, tmp_path / device, device=device) for device in ("cpu", "cuda"))
    assert np.mean(KDTree(cuda.points).query(cpu.points)[0] < 0.05) > 0.85


def test_scan_descriptors_and_registration_agree_with_the_cpu(room):
    source, target, truth = room
    expected, model = pnd.load("scan", "cpu", "fp32").extract(source, 0.05), pnd.load("scan", "cuda")
    assert np.mean(np.sum(model.describe(source, expected.points, 0.05) * expected.descriptors, 1) > 0.99) > 0.98
    assert rotation_angle(pnd.register(source, target, model).target_from_source, truth) < 1


@pytest.mark.parametrize("config", ["scan", "3dmatch", "3dmatch-deep"])
def test_training_on_scans_learns(config, depth, tmp_path):
    (path := tmp_path / "few.yaml").write_text(
        f"{{base: {config}, pairs: {{scans: 30, generated_scenes: 2, baseline: 0}}}}"
    )
    scores = pnd.train(depth, tmp_path / "run", config=path, steps=500, device="cuda").scores
    assert scores["after"]["average_precision"] > scores["before"]["average_precision"]


def test_locating_agrees_with_the_cpu(posed, yard, tmp_path):
    pnd.codebook(posed, tmp_path / "book", device="cuda")
    cpu, cuda = (pnd.locate(yard.images[3], tmp_path / "book", device=device).objects[0] for device in ("cpu", "cuda"))
    assert rotation_angle(cpu.camera_from_object, cuda.camera_from_object) < 0.2


def test_an_object_is_found_in_a_cloud(room, tmp_path):
    source, target, truth = room
    book = pnd.codebook(save_ply(tmp_path / "a.ply", source), tmp_path / "book", views=4, device="cuda")
    assert rotation_angle(pnd.locate(target, book, device="cuda").objects[0].camera_from_object, truth) < 1


def test_training_on_real_tracks_learns(posed, tmp_path):
    scores = pnd.train(posed, tmp_path, steps=100, device="cuda").scores
    assert scores["tracks"] and scores["after"]["average_precision"] > scores["before"]["average_precision"]


def test_reconstruction_agrees_with_the_truth(posed, yard, tmp_path):
    pytest.importorskip("pycolmap")
    views = pnd.reconstruct(posed, tmp_path, camera=yard.views[0].camera, device="cuda").views
    assert (
        orientation_errors(*(np.array([view.camera_from_world for view in own]) for own in (yard.views, views))).max()
        < 0.5
    )


def test_a_batch_of_frames_agrees_with_the_cpu():
    frames = [make_frame(seed) for seed in range(5)]
    cpu, cuda = (pnd.load("thermal", device).extract_many(frames) for device in ("cpu", "cuda"))
    for expected, found in zip(cpu, cuda, strict=True):
        gaps, rows = KDTree(found.points).query(expected.points)
        assert np.mean((gaps < 0.05) & (np.sum(found.descriptors[rows] * expected.descriptors, 1) > 0.99)) > 0.98


class Watched(DescriptorModule):
    """Keeps each step's gradients. Steps that neither record a graph nor log must not wait for the GPU."""

    def on_train_batch_start(self, *_):
        torch.cuda.set_sync_debug_mode("error" if self.global_step == 8 else "default")

    def on_before_optimizer_step(self, optimizer):
        super().on_before_optimizer_step(optimizer)
        self.seen.append(torch.cat([weights.grad.flatten() for weights in self.parameters()]))
        self.graphs = len(self.replayed.recordings)


@pytest.mark.parametrize("name", ["thermal", "cae", "scan", "3dmatch"])
def test_replayed_steps_equal_plain_ones_and_do_not_wait_for_the_gpu(name, frames, depth, tmp_path, monkeypatch):
    device, modules = torch.device("cuda", 0), []
    monkeypatch.setattr("pointnet_desc.training.replay._PLAIN_CALLS", 1)
    monkeypatch.setattr("pointnet_desc.training.replay._MOST_GRAPHS", 1)
    for graphs in (True, False):
        network, source, settings = small_run(name, frames, depth, device)
        slow = {"steps": 12, "precision": "fp32", "learning_rate": 1e-6, "adversarial_step": 0.1 * (name == "cae")}
        modules.append(Watched(network, source, source, settings.model_copy(update=slow | {"cuda_graphs": graphs})))
        modules[-1].seen = []
        try:
            fit(modules[-1], device, tmp_path / "logs", tmp_path / "checkpoint", lambda: None)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    replayed, plain = (torch.stack(module.seen) for module in modules)
    assert [module.graphs for module in modules] == [1, 0]
    assert torch.cosine_similarity(replayed, plain).min() > 0.98 > torch.cosine_similarity(plain[1:], plain[:-1]).min()


def test_a_compiled_run_learns(frames, tmp_path):
    (config := tmp_path / "compiled.yaml").write_text("{base: thermal, fit: {compile: true, cuda_graphs: true}}")
    scores = pnd.train(frames, tmp_path / "run", config=config, steps=200, device="cuda").scores
    assert scores["after"]["average_precision"] > scores["before"]["average_precision"]
