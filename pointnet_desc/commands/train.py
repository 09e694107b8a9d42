"""`train`."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pointnet_desc.commands import material
from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.encoder import Encoder
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.io.configs import write_config
from pointnet_desc.io.files import claim_outputs, read_text, write_json
from pointnet_desc.io.kinds import kind_of
from pointnet_desc.io.meshes import is_mesh
from pointnet_desc.models import LEARNED, ModelLike, load, load_learned, save
from pointnet_desc.models.trained import Trained
from pointnet_desc.patches import networks as patch_networks
from pointnet_desc.training.config import Config, ScanConfig, load_config, parse_config
from pointnet_desc.training.fit import check_checkpoint, fit
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.processes import Processes
from pointnet_desc.voxels import networks as voxel_networks

FILES = MODEL, CONFIG, SCORES, CHECKPOINT = "model.safetensors", "config.yaml", "scores.json", "checkpoint.ckpt"
_LOGS = "logs"
_CONFIG_OF_KIND = {"polar": "thermal", "cylinder": "scan"}
_FINE_TUNING = 0.1  # Of the learning rate: the full rate would undo what the model has learned.


@dataclass(frozen=True)
class TrainResult:
    model: Path
    scores: dict[str, Any]
    """As in scores.json: patch-level scores on held-out data, `before` and `after`, and of `sift` or `fpfh`."""


def _resolve(config: str | Path | None, start: Trained[Any] | None, minutes: float | None, steps: int | None) -> Config:
    kind = start.settings["kind"] if start else ""
    values = load_config(config or _CONFIG_OF_KIND.get(kind, kind)).model_dump(mode="json")
    if start:
        if values["network"]["kind"] != kind:
            raise InputError(f"the network of config {config} is not that of the model to start from")
        if config and values["network"] != start.settings:
            logging.getLogger(__name__).warning("fine-tuning keeps the model's network, not that of config %s", config)
        values["network"] = start.settings
        values["fit"]["learning_rate"] *= _FINE_TUNING
    if minutes is not None or steps is not None:
        values["fit"] |= {"minutes": minutes, "steps": steps}
    return parse_config(values, "the options")


def _check_same_run(asked: Config, saved: Config, out: Path) -> None:
    length = {"fit": {"steps", "minutes"}}
    if asked.model_dump(exclude=length) != saved.model_dump(exclude=length):
        raise InputError(f"cannot resume {out} with other settings than those in its {CONFIG}")


def _saved_scores(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        scores = json.loads(text)
        return scores | {
            "seed": int(scores["seed"]),
            **{key: scores[key] for key in ("training_frames", "held_out", "before")},
        }
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path}: not the scores of a run, or cut or damaged ones") from None


def prepare(
    data: Path, settings: Config, start: Trained[Any] | None, device: torch.device, seed: int
) -> tuple[Encoder, material.Material]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derive_seed(seed))
        if isinstance(settings, ScanConfig):
            of_voxels = start.build() if start else voxel_networks.build_network(settings.network)
            return of_voxels, material.of_scans(data, of_voxels, settings.pairs, device, seed)
        of_patches = start.build() if start else patch_networks.build_network(settings.network)
        return of_patches, material.of_frames(data, of_patches, settings.pairs, device, seed)


def train(
    data: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    init: ModelLike | None = None,
    resume: bool = False,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> TrainResult:
    """Train on a folder of frames or scans, or a textured mesh. `minutes` and `steps` replace the config's length."""
    data, out, chosen, processes = Path(data), Path(out), choose_device(device), Processes.here()
    if processes.count > 1 and chosen.type == "cuda":
        chosen = choose_device(f"cuda:{processes.cluster.local_rank()}")
    start = load_learned(init, "fine-tuning") if init else None
    default = None if start else "thermal" if is_mesh(data) or kind_of(data) == "images" else "scan"
    settings = _resolve(config or default, start, minutes, steps)
    if resuming := resume and (out / CHECKPOINT).exists():
        check_checkpoint(out / CHECKPOINT)
    if resuming or (resume and (out / CONFIG).exists()):
        saved = _resolve(out / CONFIG, None, minutes, steps)
        if config or init or not resuming:
            _check_same_run(settings, saved, out)
        settings = saved
    # A run that was stopped in its first epoch has left nothing to lose.
    if processes.writes:
        claim_outputs([out / name for name in FILES], overwrite or resuming or (resume and not (out / MODEL).exists()))

    scores = _saved_scores(out / SCORES) if resuming else {"seed": seed}
    network, made = prepare(data, settings, start, chosen, scores["seed"])

    def current() -> Trained[Any]:
        return LEARNED[settings.network.kind](settings.network.model_dump(mode="json"), network.state_dict(), chosen)

    if not resuming:
        scores |= {"training_frames": made.count, "tracks": made.tracks, "held_out": made.held_out}
        for name, model in {made.baseline: load(made.baseline), "before": current()}.items():
            scores[name] = made.score(model).summary()
    elif (scores["training_frames"], scores["held_out"]) != (made.count, made.held_out):
        raise InputError(f"cannot resume {out}: {data} does not hold the frames that it was trained on")
    if processes.writes:
        for earlier in () if resuming else (out / CHECKPOINT, *(out / _LOGS).glob("events.out.tfevents.*")):
            earlier.unlink(missing_ok=True)
        write_json(out / SCORES, scores)
        write_config(out / CONFIG, settings.model_dump(mode="json"))
    module = DescriptorModule(network, made.training, made.validation, settings.fit, scores["seed"])

    def save_model() -> None:
        notes = {"config": settings.model_dump(mode="json"), "steps": module.global_step, "seed": module.seed}
        save(current(), out / MODEL, notes)

    fit(module, chosen, out / _LOGS, out / CHECKPOINT, save_model, resuming)
    scores |= {"after": made.score(current()).summary(), "steps": module.global_step, "seconds": module.seconds}
    if processes.writes:
        write_json(out / SCORES, scores)
    return TrainResult(out / MODEL, scores)
