"""`demo`."""

import logging
from pathlib import Path
from typing import Any

from pointnet_desc.commands import evaluate, train
from pointnet_desc.commands.codebook import codebook
from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.io.files import claim_outputs
from pointnet_desc.io.folders import write_posed
from pointnet_desc.synthetic.yard import generate_yard

CODEBOOK = "codebook.safetensors"
_TRAINING_YARDS = 8
_STEPS, _MINUTES = 300, 0.6


def demo(
    out: str | Path, *, steps: int = _STEPS, device: str = "auto", seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Train on generated yards, then build a codebook of another and evaluate there. Returns the metrics."""
    out, log = Path(out), logging.getLogger(__name__)
    unlabelled, posed = out / "synthetic" / "train", out / "synthetic" / "test"
    choose_device(device)
    claim_outputs([out / name for name in (*train.FILES, *evaluate.FILES, CODEBOOK)], overwrite)

    log.info("generating synthetic thermal-like views; no real camera took them")
    for index in range(_TRAINING_YARDS):
        write_posed(unlabelled / f"yard-{index}", generate_yard(derive_seed(seed, 0, index), count=3))
    write_posed(posed, generate_yard(derive_seed(seed, 1)))

    shared: dict[str, Any] = {"device": device, "seed": seed, "overwrite": overwrite}
    model = train.train(unlabelled, out, steps=steps, minutes=_MINUTES, **shared).model
    log.info("building the codebook")
    codebook(posed, out / CODEBOOK, model, **shared)
    return evaluate.evaluate(posed, out, model, title="Synthetic thermal-like views", **shared)
