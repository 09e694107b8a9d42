"""`export`."""

import importlib.util
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.io.files import claim_outputs, write_bytes
from pointnet_desc.models import ModelLike, load_learned
from pointnet_desc.models.learned import LearnedModel
from pointnet_desc.synthetic.yard import generate_yard

TOLERANCE = 1e-3
_CHECKED_SIZES = ((512, 640), (241, 323), (60, 80))


class _Describer(nn.Module):
    def __init__(self, model: LearnedModel) -> None:
        super().__init__()
        self.network = model.build().freeze()

    def forward(self, frame: Tensor, keypoints: Tensor) -> Tensor:
        return self.network.describe(self.network.prepare(frame[None, None]), keypoints[None])


def _to_onnx(model: LearnedModel) -> bytes:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # The exporter's own deprecations.
            program = torch.onnx.export(
                _Describer(model).eval(),
                (torch.zeros(250, 330), torch.zeros(7, 2)),
                input_names=["frame", "keypoints"],
                output_names=["descriptors"],
                dynamic_shapes=({0: "height", 1: "width"}, {0: "count"}),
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


def largest_difference(model: LearnedModel, graph: bytes) -> float:
    """Between any number from `extract` and the same from ONNX Runtime, on raw frames of several sizes."""
    import onnxruntime

    session, differences = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]), []
    for size in _CHECKED_SIZES:
        frame = generate_yard(0, 1, size).images[0].astype(np.float32)
        features = model.extract(frame)
        (descriptors,) = session.run(None, {"frame": frame, "keypoints": features.points.astype(np.float32)})
        differences.append(np.abs(descriptors - features.descriptors).max())
    return float(np.max(differences))


def export(model: ModelLike, onnx: str | Path, *, overwrite: bool = False) -> float:
    """Write ONNX that maps a frame and its keypoints to descriptors. Returns the largest difference in its check."""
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
