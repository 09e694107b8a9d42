"""`export`."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.io.files import claim_outputs, write_bytes
from pointnet_desc.models import ModelLike, load_learned
from pointnet_desc.models.clouds import LearnedCloudModel
from pointnet_desc.models.learned import LearnedModel
from pointnet_desc.models.trained import Trained
from pointnet_desc.pipeline.mining import ROOM_VOXEL, Frame
from pointnet_desc.synthetic.rooms import generate_scans
from pointnet_desc.synthetic.yard import generate_yard
from pointnet_desc.voxels.thin import sample_rows

TOLERANCE = 1e-3
_CHECKED_SIZES = ((512, 640), (241, 323), (60, 80))


class _Describer(nn.Module):
    def __init__(self, model: LearnedModel) -> None:
        super().__init__()
        self.network = model.build().freeze()

    def forward(self, frame: Tensor, keypoints: Tensor) -> Tensor:
        return self.network.describe(self.network.prepare(frame[None, None]), keypoints[None])


def _trials(model: Trained[Any]) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
    """The graph's inputs, of several sizes, and the descriptors that the model itself gives for them."""
    if isinstance(model, LearnedCloudModel):
        cloud = Frame(generate_scans(0, 1, 320), 0, 0).points()
        for count in (7, 20):
            points = sample_rows(cloud, count)
            yield {"grids": model.grids(cloud, points, ROOM_VOXEL)}, model.describe(cloud, points, ROOM_VOXEL)
        return
    for size in _CHECKED_SIZES:
        frame = generate_yard(0, 1, size).images[0].astype(np.float32)
        features = model.extract(frame)
        yield {"frame": frame, "keypoints": features.points.astype(np.float32)}, features.descriptors


def _to_onnx(model: Trained[Any]) -> bytes:
    inputs: dict[str, tuple[Tensor, dict[int, str]]]
    if isinstance(model, LearnedModel):
        module: nn.Module = _Describer(model)
        inputs = {
            "frame": (torch.zeros(250, 330), {0: "height", 1: "width"}),
            "keypoints": (torch.zeros(7, 2), {0: "count"}),
        }
    else:
        module, inputs = (
            model.build().freeze(),
            {"grids": (torch.from_numpy(next(_trials(model))[0]["grids"]), {0: "count"})},
        )
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # The exporter's own deprecations.
            program = torch.onnx.export(
                module.eval(),
                tuple(example for example, _ in inputs.values()),
                input_names=list(inputs),
                output_names=["descriptors"],
                dynamic_shapes=tuple(sizes for _, sizes in inputs.values()),
                opset_version=20,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        node.ClearField("metadata_props")  # Stack traces, which hold the paths of the machine that exported.
    return graph.SerializeToString()


def largest_difference(model: Trained[Any], graph: bytes) -> float:
    """Between any number from the model and the same from ONNX Runtime."""
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return float(np.max([np.abs(session.run(None, inputs)[0] - wanted).max() for inputs, wanted in _trials(model)]))


def export(model: ModelLike, onnx: str | Path, *, overwrite: bool = False) -> float:
    """Write ONNX from a frame and keypoints, or from voxel grids, to descriptors. Returns the largest error."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("export needs the 'onnx' extra: pip install onnx onnxscript onnxruntime")
    learned = load_learned(model, "export")
    claim_outputs([Path(onnx)], overwrite)
    graph = _to_onnx(learned)
    difference = largest_difference(learned, graph)
    if not difference <= TOLERANCE:
        raise NoAnswer(
            f"the ONNX graph's descriptors differ from the model's by {difference:.2g}, so it was not written"
        )
    write_bytes(Path(onnx), graph)
    return difference
