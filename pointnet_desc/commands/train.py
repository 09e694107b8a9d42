"""`train`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.evaluation.images import describe_tracks, patch_pairs
from pointnet_desc.evaluation.patches import PatchPairs, by_distance
from pointnet_desc.evaluation.truth import WarpedTruth
from pointnet_desc.io.configs import write_config
from pointnet_desc.io.files import claim_outputs, read_text, write_json
from pointnet_desc.io.folders import ImageFiles, list_images
from pointnet_desc.models import ModelLike, load_learned, save
from pointnet_desc.models.base import ImageModel
from pointnet_desc.models.classical import Sift
from pointnet_desc.models.learned import LearnedModel
from pointnet_desc.patches.augment import PatchSettings
from pointnet_desc.patches.networks import build_network
from pointnet_desc.training.config import Config, PairSettings, load_config
from pointnet_desc.training.fit import check_checkpoint, fit
from pointnet_desc.training.frame_pairs import FramePairs
from pointnet_desc.training.frame_store import FrameStore
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.split import split_frames

FILES = MODEL, CONFIG, SCORES, CHECKPOINT = "model.safetensors", "config.yaml", "scores.json", "checkpoint.ckpt"
_LOGS = "logs"
_FINE_TUNING = 0.1  # Of the learning rate: the full rate would undo what the model has learned.


@dataclass(frozen=True)
class TrainResult:
    model: Path
    scores: dict[str, Any]
    """As in scores.json: patch-level scores on held-out frames, `before` and `after`, and of `sift`."""


def _resolve(config: str | Path | None, start: LearnedModel | None, minutes: float | None, steps: int | None) -> Config:
    default = "cae" if start and start.settings["kind"] == "cae" else "thermal"
    values = load_config(config or default).model_dump(mode="json")
    if start:
        if config and values["network"] != start.settings:
            raise InputError(f"the network of config {config} is not that of the model to start from")
        values["network"] = start.settings
        values["fit"]["learning_rate"] *= _FINE_TUNING
    if minutes is not None or steps is not None:
        values["fit"] |= {"minutes": minutes, "steps": steps}
    return Config.parse(values, "the options")


def _check_same_run(asked: Config, saved: Config, out: Path) -> None:
    length = {"fit": {"steps", "minutes"}}
    if asked.model_dump(exclude=length) != saved.model_dump(exclude=length):
        raise InputError(f"cannot resume {out} with other settings than those in its {CONFIG}")


def _split(data: Path) -> tuple[list[Path], list[str], WarpedTruth, PatchPairs]:
    """The frames to train on; and the names of those held out, with the test that is made of them."""
    split = split_frames(list_images(data))
    if not split.training:
        raise InputError(f"{data}: too little data: training needs two or more frames that show different things")
    names = [str(path.relative_to(data)) for path in split.held_out]
    truth = WarpedTruth(ImageFiles(split.held_out), names, None, seed=0)
    try:
        return split.training, names, truth, patch_pairs(truth, seed=0)
    except NoAnswer:
        raise InputError(f"{data}: too little data: frames such as {names[0]} are too small or too plain") from None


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
    """Train a descriptor on a folder of unlabelled frames. `minutes` and `steps` replace the config's length."""
    data, out, chosen = Path(data), Path(out), choose_device(device)
    start = load_learned(init, "fine-tuning") if init else None
    settings = _resolve(config, start, minutes, steps)
    if resuming := resume and (out / CHECKPOINT).exists():
        check_checkpoint(out / CHECKPOINT)
    if resuming or (resume and (out / CONFIG).exists()):
        saved = _resolve(out / CONFIG, None, minutes, steps)
        if config or init or not resuming:
            _check_same_run(settings, saved, out)
        settings = saved
    # A run that was stopped in its first epoch has left nothing to lose.
    claim_outputs([out / name for name in FILES], overwrite or resuming or (resume and not (out / MODEL).exists()))

    paths, names, truth, pairs = _split(data)

    def score(model: ImageModel) -> dict[str, float]:
        return by_distance(describe_tracks(model, truth), pairs).summary()

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derive_seed(seed))
        network = start.build() if start else build_network(settings.network)

    def current() -> LearnedModel:
        return LearnedModel(settings.network.model_dump(mode="json"), network.state_dict(), chosen)

    if resuming:
        scores = json.loads(read_text(out / SCORES))
        if (scores["training_frames"], scores["held_out"]) != (len(paths), names):
            raise InputError(f"cannot resume {out}: {data} does not hold the frames that it was trained on")
    else:
        scores = {"seed": seed, "training_frames": len(paths), "held_out": names}
        scores |= {"sift": score(Sift()), "before": score(current())}
        (out / CHECKPOINT).unlink(missing_ok=True)
        for events in (out / _LOGS).glob("events.out.tfevents.*"):
            events.unlink()
        write_json(out / SCORES, scores)
    write_config(out / CONFIG, settings.model_dump(mode="json"))

    training = FramePairs(FrameStore(ImageFiles(paths), chosen), network, settings.pairs)
    # The default augmentation whatever the config, so that runs compare; but no roll that the run is not taught.
    standard = PairSettings(patches=PatchSettings(roll=settings.pairs.patches.roll))
    validation = FramePairs(FrameStore(truth.frames, chosen), network, standard)
    module = DescriptorModule(network, training, validation, settings.fit, scores["seed"])

    def save_model() -> None:
        notes = {"config": settings.model_dump(mode="json"), "steps": module.global_step, "seed": module.seed}
        save(current(), out / MODEL, notes)

    fit(module, chosen, out / _LOGS, out / CHECKPOINT, save_model)
    scores |= {"after": score(current()), "steps": module.global_step, "seconds": module.seconds}
    write_json(out / SCORES, scores)
    return TrainResult(out / MODEL, scores)
