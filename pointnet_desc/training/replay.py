"""CUDA graphs. A training step is hundreds of small kernels, which a GPU runs sooner than Python can launch them."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only, tree_structure

from pointnet_desc.core.chance import Chance, derive_seed

_PLAIN_CALLS = 2  # Before a recording. They load the kernels, and spare rare shapes the cost of one.
_MOST_GRAPHS = 16
_REPLAYING = ContextVar("replaying", default=False)
replaying = _REPLAYING.set
"""For a `with` block. Outside `replaying(True)`, a `Replayed` function is a plain one."""


class _Recording:
    def __init__(self, function: Callable[..., Any], device: torch.device, arguments: Any, pool: Any) -> None:
        self.graph, self.chance = torch.cuda.CUDAGraph(), Chance(0, device)
        self.graph.register_generator_state(self.chance.generator)
        arguments = tree_map_only(Tensor, torch.clone, arguments)
        self.inputs = tree_leaves(arguments)
        gc.collect()  # A graph that is collected during a recording spoils it.
        with torch.cuda.graph(self.graph, pool, torch.cuda.Stream(device), capture_error_mode="thread_local"):
            self.outputs = function(self.chance, *arguments)

    def play(self, seed: int, inputs: list[Any]) -> Any:
        for place, values in zip(self.inputs, inputs, strict=True):
            if isinstance(place, Tensor):
                place.copy_(values)
        self.chance.generator.manual_seed(derive_seed(seed))
        self.graph.replay()
        return tree_map_only(Tensor, torch.clone, self.outputs)


class Replayed[Result]:
    """`function(chance, *arguments)`, which while `replaying` is recorded once for each shape of its arguments.

    Arguments and results are nests of tensors. The function must exchange nothing with the host, and any other tensor
    that it uses must stay where it is.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.calls: Counter[Hashable] = Counter()
        self.recordings: dict[Hashable, _Recording] = {}

    def __call__(self, seed: int, device: torch.device, *arguments: Any) -> Result:
        if _REPLAYING.get() and not torch.is_inference_mode_enabled():
            inputs = tree_leaves(arguments)
            key = tree_structure(arguments), *(getattr(value, "shape", value) for value in inputs)
            if key not in self.recordings and len(self.recordings) < _MOST_GRAPHS:
                self.calls[key] += 1
                if self.calls[key] > _PLAIN_CALLS:
                    pool = next((earlier.graph.pool() for earlier in self.recordings.values()), None)
                    with torch.cuda.device(device):
                        self.recordings[key] = _Recording(self.function, device, arguments, pool)
            if recording := self.recordings.get(key):
                return recording.play(seed, inputs)
        return self.function(Chance(seed, device), *arguments)
