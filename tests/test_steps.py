"""What a training step must be to suit a GPU, as far as that shows without one."""

from dataclasses import fields, is_dataclass, replace
from functools import partial

import pytest
import torch
from conftest import small_run

from pointnet_desc.training.fit import fit
from pointnet_desc.training.module import DescriptorModule

CPU, META = torch.device("cpu"), torch.device("meta")


def moved(value, device):
    if is_dataclass(value):
        return replace(value, **{field.name: moved(getattr(value, field.name), device) for field in fields(value)})
    if isinstance(value, list | tuple):
        return type(value)(moved(part, device) for part in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("name", ["thermal", "scan", "3dmatch"])
def test_a_step_stays_on_its_device_and_reads_nothing_back(name, frames, depth, monkeypatch):
    """Tensors on the meta device have no values to read, and do not mix with the CPU's."""
    network, source, settings = small_run(name, frames, depth, CPU)
    if name == "thermal":
        source.frames.device = META
    else:
        source = moved(source, META)
    monkeypatch.setattr(torch, "Generator", lambda device, make=torch.Generator: make())
    monkeypatch.setattr(DescriptorModule, "mixed_precision", lambda _: torch.enable_grad())
    module = DescriptorModule(network.to(META), source, source, settings)
    pairs = source.draw(0, META)
    module.loss_terms(pairs, pairs.warps)["total"].backward()
    assert all(weights.grad.is_meta for weights in network.parameters())


@pytest.mark.parametrize("name", ["scan", "3dmatch"])
def test_grids_from_all_pairs_equal_those_from_sifted_ones(name, frames, depth, monkeypatch):
    pairs = small_run(name, frames, depth, CPU)[1].draw(0, CPU)
    sifted = pairs.render(pairs.warps)
    monkeypatch.setattr("pointnet_desc.voxels.neighbours.sifts", lambda *_: False)
    assert sifted.std() > 0.01 and ((pairs.render(pairs.warps) - sifted).abs() < 1e-3).float().mean() > 0.9999


def test_a_compiled_run_is_whole_graphs_and_takes_the_same_steps(frames, depth, tmp_path, monkeypatch):
    graphs, heads = [], []

    def backend(graph, inputs, **_):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    for compiled in (False, True):
        network, source, settings = small_run("thermal", frames, depth, CPU)
        module = DescriptorModule(
            network, source, source, settings.model_copy(update={"steps": 4, "compile": compiled})
        )
        fit(module, CPU, tmp_path / "logs", tmp_path / "checkpoint", lambda: None)
        heads.append(network.head.detach())
    assert len(graphs) == 2
    torch.testing.assert_close(*heads, atol=1e-3, rtol=0)


def test_views_serve_several_steps_with_other_points_and_a_seed_alone_decides(frames, depth):
    used, fresh = (small_run("thermal", frames, depth, CPU)[1] for _ in range(2))
    batches = [used.draw(seed, CPU) for seed in range(80)]
    assert used.shoots.cache_info().misses == 16
    first, again, alone = (own.render(own.warps) for own in (batches[3], batches[19], fresh.draw(19, CPU)))
    assert torch.equal(again, alone) and (first - again).abs().mean() > 0.3
