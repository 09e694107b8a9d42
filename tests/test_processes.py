"""Training on two processes, and memory on large inputs. Each runs in processes of its own."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from conftest import ROOT

from pointnet_desc.core.encoder import Pairs
from pointnet_desc.training.losses import info_nce

RANKS = """
import json, os, sys, torch
from pathlib import Path
import pointnet_desc as pnd
from pointnet_desc.core.encoder import Encoder, Pairs
from pointnet_desc.training.config import FitSettings
from pointnet_desc.training.fit import fit
from pointnet_desc.training.module import DescriptorModule

class Points:
    def __init__(self):
        self.seeds = []

    def draw(self, seed, device):
        self.seeds.append(seed)
        values = torch.randn(3, 101, 8, generator=torch.Generator().manual_seed(seed))
        others, samples = ~torch.eye(101, dtype=torch.bool), (values[0] + 0.5 * values[1:]).flatten(0, 1)
        sources = torch.arange(101) // 2  # So each point is kin to two of the other process.
        return Pairs(lambda warps: samples, torch.zeros(202, 1), torch.zeros(202), others, others.any(1), sources)

class Network(Encoder):
    def __init__(self):
        super().__init__()
        self.frequencies, self.scales = None, torch.nn.Parameter(torch.ones(8))

    def forward(self, samples):
        return torch.nn.functional.normalize(samples * self.scales)

class Module(DescriptorModule):
    def on_before_optimizer_step(self, optimizer):
        gradients.append(self.network.scales.grad.tolist())
        super().on_before_optimizer_step(optimizer)

out, saves, gradients = Path(sys.argv[1]), [], []
rank = os.environ.get("RANK", os.environ.get("SLURM_PROCID", "alone"))
settings = FitSettings(steps=3, optimizer="adamw", learning_rate=1e-9, contrastive_weight=1, reconstruction_weight=0)
module = Module(Network(), Points(), Points(), settings)
fit(module, torch.device("cpu"), out / "logs", out / "checkpoint.ckpt", lambda: saves.append(rank))
metrics = {name: float(value) for name, value in module.trainer.callback_metrics.items() if "validation" in name}
found = {"metrics": metrics, "seeds": module.training_pairs.seeds, "saves": saves, "gradient": gradients[0]}
if rank != "alone":
    found["after"] = pnd.train(sys.argv[2], out / "run", config="cae", steps=3).scores["after"]
(out / f"{rank}.json").write_text(json.dumps(found))
"""

LARGE = """
import re, sys, numpy as np
sys.path.insert(0, sys.argv[1])
from conftest import make_cloud, random_motion
import pointnet_desc as pnd
from pointnet_desc.core.rigid import move, rotation_angle

random, cloud, motion = np.random.default_rng(0), make_cloud(1003), random_motion(0)
dense = np.vstack([random.normal(random.choice(cloud, 2_000_000), 0.004), [1e4, 0, 0]])
assert rotation_angle(pnd.register(dense, move(motion, cloud)).target_from_source, motion) < 1
features = pnd.Features(np.zeros((50_000, 2)), random.standard_normal((50_000, 33), np.float32))
assert len(pnd.load("fpfh").match(features, features)) == 50_000
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def under_torchrun(*command):
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *local]
    subprocess.run([*launcher, *command], check=True, timeout=240)


def under_srun(*command):
    """As two nodes of one task each, with the variables that srun sets."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = os.environ | {"MASTER_PORT": str(free.getsockname()[1])}
    job = {"JOB_ID": 1, "JOB_NAME": "a", "NODELIST": "127.0.0.1", "NNODES": 2, "NTASKS": 2, "STEP_NUM_TASKS": 2}
    tasks = [job | {"NTASKS_PER_NODE": 1, "PROCID": rank, "NODEID": rank, "LOCALID": 0} for rank in (0, 1)]
    variables = [shared | {f"SLURM_{name}": str(value) for name, value in task.items()} for task in tasks]
    processes = [subprocess.Popen([sys.executable, *command], env=own) for own in variables]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


def gradient_of_both(seeds):
    """Of the two processes' mean loss, when each has the other's second views among its negatives."""
    scales, kin, total = torch.ones(8, requires_grad=True), torch.arange(101) // 2, 0
    values = [torch.randn(3, 101, 8, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
    codes = [torch.nn.functional.normalize((own[0] + 0.5 * own[1:]) * scales, dim=2) for own in values]
    negatives = torch.cat([~torch.eye(101, dtype=torch.bool), kin[:, None] != kin], 1)
    pairs = Pairs(None, None, None, negatives, torch.ones(101), None)
    for (first, second), (_, others) in (codes, codes[::-1]):
        total += info_nce(first @ torch.cat([second, others]).T, pairs, 20) / 2
    return torch.autograd.grad(total, scales)[0].tolist()


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    subprocess.run([sys.executable, "-c", RANKS, out := tmp_path_factory.mktemp("one")], check=True, timeout=240)
    return json.loads((out / "alone.json").read_text())


@pytest.mark.parametrize("launch", [under_torchrun, under_srun])
def test_two_processes_share_negatives_and_metrics_and_one_writes(launch, alone, frames, tmp_path):
    (script := tmp_path / "ranks.py").write_text(RANKS)
    launch(script, tmp_path / "two", frames)
    first, second = (json.loads((tmp_path / "two" / f"{rank}.json").read_text()) for rank in (0, 1))
    assert len(alone["metrics"]) == 3 and first["metrics"] == second["metrics"] == pytest.approx(alone["metrics"])
    assert len({*first["seeds"], *second["seeds"]}) == 6 and (first["saves"], second["saves"]) == (["0"], [])
    expected = gradient_of_both([first["seeds"][0], second["seeds"][0]])
    assert first["gradient"] == second["gradient"] == pytest.approx(expected, abs=1e-4)
    assert first["after"] == second["after"] == json.loads((tmp_path / "two/run/scores.json").read_text())["after"]
    assert len(list((tmp_path / "two/run/logs").glob("events*"))) == 1


def test_srun_needs_its_tasks_a_node(refused, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "--ntasks-per-node" in refused("train", frames, "--out", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_two_million_points_and_50_000_descriptors_fit_in_2_gb():
    assert int(subprocess.check_output([sys.executable, "-c", LARGE, ROOT / "tests"])) * 1024 < 2e9
