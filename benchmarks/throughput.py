"""Training: samples a second beside a plain loop and the network's own limit, and the time to SIFT's accuracy."""

import copy
import gc
import os
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from timing import print_heading, print_row
from torch.utils.data import DataLoader, Dataset

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.commands.train import prepare
from pointnet_desc.core.chance import Chance
from pointnet_desc.core.encoder import Encoder, Pairs, PairSource, StagedSource
from pointnet_desc.core.hardware import choose_device, gains_by_bfloat16
from pointnet_desc.evaluation.images import extract_all, match_pairs
from pointnet_desc.evaluation.outcomes import summarise
from pointnet_desc.training.config import Config, FitSettings, load_config, parse_config
from pointnet_desc.training.fit import fit
from pointnet_desc.training.module import DescriptorModule

CPU = torch.device("cpu")
CONFIGS = {"thermal": "thermal/train", "scan": "rgbd/train/office", "3dmatch": "rgbd/train/office"}
# To warm up, and to time. The timed ones are whole rounds of the cached views, so that those are paid for in full.
STEPS = {"cpu": (5, 80), "cuda": (80, 160)}


@dataclass
class Rendered(Dataset):
    """Batches as plain tensors, made on the CPU."""

    source: PairSource

    def __getitem__(self, seed: int) -> dict[str, torch.Tensor]:
        pairs = self.source.draw(seed, CPU)
        return vars(pairs) | {"render": pairs.render(pairs.warps)}


class Loaded:
    """The usual way to train: a DataLoader, whose workers feed a GPU."""

    def __init__(self, source: PairSource, device: torch.device) -> None:
        workers = 0 if device == CPU else max(1, (os.cpu_count() or 1) - 2)
        seeds = range(1000)
        gc.collect()  # A forked worker must not be the one to free a GPU's garbage.
        options = {"num_workers": workers, "pin_memory": True, "multiprocessing_context": "fork"} if workers else {}
        self.batches = iter(DataLoader(Rendered(source), None, sampler=seeds, **options))

    def draw(self, seed: int, device: torch.device) -> Pairs:
        batch = {name: values.to(device, non_blocking=True) for name, values in next(self.batches).items()}
        return Pairs(**batch | {"render": lambda _: batch["render"]})


class Fixed(StagedSource):
    """One batch, which costs nothing more."""

    def __init__(self, pairs: Pairs) -> None:
        samples = pairs.render(pairs.warps)
        self.pairs = replace(pairs, render=lambda _: samples)

    def choose(self, seed: int, device: torch.device) -> None:
        return None

    def build(self, chance: Chance, chosen: None) -> Pairs:
        return self.pairs


class Timed(DescriptorModule):
    """Times the last steps of a run."""

    elapsed = 0.0

    def on_train_batch_end(self, *arguments: Any) -> None:
        super().on_train_batch_end(*arguments)
        if self.global_step in (STEPS[self.device.type][0], self.settings.steps):
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            self.elapsed = time.perf_counter() - self.elapsed


class Plain(Timed):
    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        if not gains_by_bfloat16(self.device):  # There, PyTorch's would be slow for no fault of the loop.
            return super().configure_optimizers()
        return torch.optim.Muon(self.parameters(), rate, decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")


def steps_a_second(network: Encoder, source: PairSource, settings: FitSettings, device: torch.device) -> float:
    steps, kind = sum(STEPS[device.type]), Plain if isinstance(source, Loaded) else Timed
    settings = settings.model_copy(update={"steps": steps, "epoch_steps": steps})
    module = kind(copy.deepcopy(network), source, Fixed(source.draw(0, device)), settings)
    with tempfile.TemporaryDirectory() as out:
        fit(module, device, Path(out, "logs"), Path(out, "checkpoint"), lambda: None)
    return STEPS[device.type][1] / module.elapsed


def configured(name: str, device: torch.device, batches: int) -> Config:
    values = load_config(name).model_dump(mode="json")
    values["pairs"]["frames" if name == "thermal" else "overlaps"] *= batches
    values["pairs"] |= {} if name == "thermal" else {"scans": 40, "generated_scenes": 0}
    values["network"] |= {"width": 0.125} if name == "3dmatch" and device == CPU else {}
    return parse_config(values, name)


def compare(data: Path, name: str, device: torch.device, batches: int) -> None:
    config = configured(name, device, batches)
    network, made = prepare(data / CONFIGS[name], config, None, device, 0)
    network, fixed = network.to(device), Fixed(made.training.draw(0, device))
    fresh = config.model_copy(update={"pairs": config.pairs.model_copy(update={"reuse": 1})})
    on_cpu = prepare(data / CONFIGS[name], fresh, None, CPU, 0)[1].training
    for source in (made.training, on_cpu) if name == "thermal" else ():
        list(source.frames)  # A run reads each frame once, however long it is.
    plain = steps_a_second(network, Loaded(on_cpu, device), config.fit.model_copy(update={"precision": "fp32"}), device)
    for keys in [()] if device == CPU else [(), ("cuda_graphs",), ("cuda_graphs", "compile")]:
        settings, count = config.fit.model_copy(update=dict.fromkeys(keys, True)), len(fixed.pairs.warps)
        turns = [steps_a_second(network, source, settings, device) for source in (made.training, fixed) * 2]
        ours, limit = max(turns[::2]), max(turns[1::2])
        label = ", ".join(f"`{word}`" for word in (name, *keys))
        label += ", width 0.125" * (name == "3dmatch" and device == CPU)
        rates = (f"{count * rate:,.0f}" for rate in (ours, plain, limit))
        print_row(label, f"{count:,}", *rates, f"{ours / plain:.1f}x", f"{1 - ours / limit:.0%}")


def time_to_sift(data: Path, device: str) -> None:
    truth = read_truth(data / "thermal" / "house", None, seed=0)

    def auc(name: str | Path) -> str:
        model = pnd.load(name, device)
        outcomes = match_pairs(model, truth, extract_all(model, truth)[0], False, 0)
        return f"{100 * summarise(outcomes, truth.error_limit, 0)['auc']:.1f}"

    with tempfile.TemporaryDirectory() as out:
        start, result = time.perf_counter(), pnd.train(data / "thermal" / "train", out, minutes=0.1, device=device)
        whole, scores = time.perf_counter() - start, result.scores
        print(
            f"\nFrom scratch, {scores['steps']} steps in {scores['seconds']:.0f} s ({whole:.0f} s with reading and "
            f"scoring) give a pose AUC of {auc(result.model)} on the house. SIFT has {auc('sift')}."
        )


def report(data: Path, device: str) -> None:
    chosen = choose_device(device)
    print_heading("Config", "Batch", "Ours", "Plain loop", "Network's limit", "Over the plain loop", "Data's share")
    for name in CONFIGS:
        for batches in (1,) if chosen == CPU or name == "3dmatch" else (1, 8):
            compare(data, name, chosen, batches)
    time_to_sift(data, device)
