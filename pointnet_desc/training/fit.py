"""Running a DescriptorModule under Lightning."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import denormals_flushed
from pointnet_desc.training.callbacks import AtomicCheckpoints, BudgetBar, KeepGoodWeights
from pointnet_desc.training.module import DescriptorModule
from pointnet_desc.training.processes import Processes
from pointnet_desc.training.replay import replaying

_VALIDATION_BATCHES = 4


@contextmanager
def _without_banners() -> Iterator[None]:
    """Lightning's notes on unused hardware and loader workers do not apply to pairs that are made on the device."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
            yield
    finally:
        logger.setLevel(level)


def check_checkpoint(path: Path) -> None:
    try:
        torch.load(path, "cpu", weights_only=True)["seconds"]
    except Exception as error:  # Damage surfaces as an error of zip, pickle or torch.
        raise InputError(f"{path}: not a checkpoint of pointnet-desc, or a cut or damaged one") from error


def fit(
    module: DescriptorModule,
    device: torch.device,
    logs: Path,
    checkpoint: Path,
    save_model: Callable[[], None],
    resume: bool = False,
) -> None:
    """Train to the end of the budget, or `resume` from `checkpoint`. It and the model are saved after each epoch."""
    processes = Processes.here()
    several = processes.count > 1
    with _without_banners(), denormals_flushed(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        trainer = Trainer(
            accelerator=device.type,
            devices=processes.local_count if several or device.type == "cpu" else [device.index],
            num_nodes=processes.count // processes.local_count,
            strategy=DDPStrategy(find_unused_parameters=not module.settings.reconstruction_weight)
            if several
            else "auto",
            use_distributed_sampler=False,
            max_epochs=-1,
            max_steps=module.settings.steps or -1,
            logger=TensorBoardLogger(logs.parent, logs.name, version="", default_hp_metric=False),
            log_every_n_steps=module.log_steps,
            callbacks=[BudgetBar(), KeepGoodWeights(checkpoint, save_model)],
            plugins=[AtomicCheckpoints(), processes.cluster],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        )
        batches = range(module.settings.epoch_steps), range(_VALIDATION_BATCHES)
        with replaying(module.settings.cuda_graphs and device.type == "cuda"):
            trainer.fit(module, *batches, ckpt_path=checkpoint if resume else None, weights_only=True)
