"""Replayed training, on a stand-in for CUDA graphs. As they do, it runs the recorded operations again on the recorded
memory, and no Python: any value that a step took from the host would stay as it was."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from conftest import small_run
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pointnet_desc.training.fit import fit
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.replay import replaying
from pointnet_desc.training.scan_pairs import ScanPairs, stacked

CPU = torch.device("cpu")


def memory(values):
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class Graph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.earlier, self.made = [], {}, set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        for given in memory((arguments, options)):
            if given.data_ptr() not in self.made | self.earlier.keys():
                self.earlier[given.data_ptr()] = given, given.clone()
        result = function(*arguments, **options or {})
        self.made |= {own.data_ptr() for own in memory(result)}
        self.operations.append((function, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for function, arguments, options, recorded in self.operations:
            if not function.is_view:
                for place, new in zip(memory(recorded), memory(function(*arguments, **options)), strict=True):
                    place.copy_(new)

    def register_generator_state(self, generator):
        pass

    def pool(self):
        pass


@contextmanager
def recording(graph, *_, **__):
    """It changes nothing: only a replay does."""
    with torch.random.fork_rng([]), graph:
        yield
    for place, held in graph.earlier.values():
        place.copy_(held)


@pytest.mark.parametrize("name", ["thermal", "cae", "scan"])
def test_replayed_steps_give_the_weights_of_plain_ones(name, frames, depth, tmp_path, monkeypatch):
    stand_ins = {"CUDAGraph": Graph, "graph": recording, "Stream": str, "device": nullcontext}
    for attribute, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, attribute, stand_in)
    monkeypatch.setattr(Graph, "replays", 0)
    if name == "scan":  # A GPU is given its scans stacked.
        choose = ScanPairs.choose
        monkeypatch.setattr(
            ScanPairs, "choose", lambda *given: (own := choose(*given))._replace(clouds=[stacked(own.clouds)])
        )
    weights = []
    for wanted in (False, True):
        monkeypatch.setattr("pointnet_desc.training.fit.replaying", lambda _, wanted=wanted: replaying(wanted))
        network, source, settings = small_run(name, frames, depth, CPU)
        changes = {"steps": 8, "precision": "fp32", "adversarial_step": 0.1 * (name == "cae")}
        module = DescriptorModule(network, source, source, settings.model_copy(update=changes))
        fit(module, CPU, tmp_path / "logs", tmp_path / "checkpoint", lambda: None)
        weights.append(network.state_dict())
    assert Graph.replays >= 8
    torch.testing.assert_close(*weights)
