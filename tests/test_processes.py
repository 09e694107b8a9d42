"""Training on two processes, and memory on large inputs. Each runs in processes of its own."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT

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
        sources = torch.arange(101)
        return Pairs(lambda warps: samples, torch.zeros(202, 1), torch.zeros(202), others, others.any(1), sources)

class Network(Encoder):
    def __init__(self):
        super().__init__()
        self.frequencies, self.scales = None, torch.nn.Parameter(torch.ones(8))

    def forward(self, samples):
        return torch.nn.functional.normalize(samples * self.scales)

out, rank, saves = Path(sys.argv[1]), os.environ.get("RANK", "alone"), []
settings = FitSettings(steps=3, optimizer="adamw", learning_rate=1e-9, contrastive_weight=1, reconstruction_weight=0)
module = DescriptorModule(Network(), Points(), Points(), settings)
fit(module, torch.device("cpu"), out / "logs", out / "checkpoint.ckpt", lambda: saves.append(rank))
metrics = {name: float(value) for name, value in module.trainer.callback_metrics.items() if "validation" in name}
found = {"metrics": metrics, "seeds": module.training_pairs.seeds, "saves": saves}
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


def test_two_processes_share_their_metrics_and_one_writes(frames, tmp_path):
    (script := tmp_path / "ranks.py").write_text(RANKS)
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    for launcher, out in (([], tmp_path / "one"), (torchrun, tmp_path / "two")):
        subprocess.run([sys.executable, *launcher, script, out, frames], check=True, timeout=240)
    alone, first, second = (
        json.loads((tmp_path / name).read_text()) for name in ("one/alone.json", "two/0.json", "two/1.json")
    )
    assert len(alone["metrics"]) == 3 and first["metrics"] == second["metrics"] == pytest.approx(alone["metrics"])
    assert len({*first["seeds"], *second["seeds"]}) == 6 and (first["saves"], second["saves"]) == (["0"], [])
    assert first["after"] == second["after"] == json.loads((tmp_path / "two/run/scores.json").read_text())["after"]
    assert len(list((tmp_path / "two/run/logs").glob("events*"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_two_million_points_and_50_000_descriptors_fit_in_2_gb():
    assert int(subprocess.check_output([sys.executable, "-c", LARGE, ROOT / "tests"])) * 1024 < 2e9
