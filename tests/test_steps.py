"""What a training step must be to suit a GPU, as far as that shows without one."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from conftest import small_run
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from pointnet_desc.core.chance import Chance
from pointnet_desc.training.fit import fit
from pointnet_desc.training.frame_pairs import FramePairs
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.scan_pairs import stacked

CPU, META = torch.device("cpu"), torch.device("meta")


class NoHostData(TorchDispatchMode):
    """A CUDA graph would keep whatever the host's memory held when it was recorded."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        tensors = [value for value in tree_leaves((arguments, options, result)) if isinstance(value, torch.Tensor)]
        assert all(value.is_meta for value in tensors), function
        return result


@pytest.mark.parametrize("name", ["thermal", "cae", "scan", "3dmatch"])
def test_the_replayed_part_of_a_step_exchanges_nothing_with_the_host(name, frames, depth, monkeypatch):
    """Tensors on the meta device have no values to read."""
    network, source, settings = small_run(name, frames, depth, CPU)
    monkeypatch.setattr(torch, "Generator", lambda device, make=torch.Generator: make())
    monkeypatch.setattr(DescriptorModule, "mixed_precision", lambda _: torch.enable_grad())
    module = DescriptorModule(network.to(META), source, source, settings)
    if isinstance(source, FramePairs):
        tiles, sources = torch.empty(2, 1, 144, 144, device=META), torch.arange(2, device=META)
        with NoHostData():
            chosen = source.shoots.__wrapped__._shoot(Chance(0, META), tiles, sources)
    else:
        chosen = tree_map(lambda values: values.to(META), source.choose(0, META))
    with NoHostData():
        pairs = source.build(Chance(0, META), chosen)
        module.loss_terms(pairs, pairs.warps, pairs.rolls[0])["total"].backward()
    assert all(weights.grad.is_meta for weights in network.parameters())


@pytest.mark.parametrize("name", ["scan", "3dmatch"])
@pytest.mark.parametrize("held", [2**24, 2**15])
def test_grids_from_stacked_scans_equal_those_from_sifted_ones(name, held, frames, depth, monkeypatch):
    monkeypatch.setattr("pointnet_desc.voxels.neighbours._UNSIFTED_PAIRS", held)
    source = small_run(name, frames, depth, CPU)[1]
    still = source.settings.grids.model_copy(update={"noise": 0})
    source = replace(source, settings=source.settings.model_copy(update={"grids": still}))
    chosen = source.choose(0, CPU)
    both = (source.build(Chance(0), own) for own in (chosen, chosen._replace(clouds=[stacked(chosen.clouds)])))
    sifted, whole = (pairs.render(pairs.warps) for pairs in both)
    assert sifted.std() > 0.01 and ((whole - sifted).abs() < 1e-3).float().mean() > 0.9999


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
