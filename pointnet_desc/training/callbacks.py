"""What happens around the steps: the progress bar, the sheet of patches, and keeping the last good weights."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from torchvision.utils import make_grid
from tqdm import tqdm

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.io.files import write_bytes

_SHEET_PATCHES = 48
_COLLAPSED = 1e-6  # The spread of codes below which every patch has the same one.


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        data = io.BytesIO()
        torch.save(checkpoint, data)
        write_bytes(Path(path), data.getvalue())


class BudgetBar(Callback):
    """One bar for the whole budget, which may be steps or time."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.score = ""
        self.bar = tqdm(
            desc="training",
            total=1000,
            initial=int(1000 * module.progress),
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not trainer.is_global_zero,
        )

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if (accuracy := trainer.callback_metrics.get("validation/accuracy")) is not None:
            self.score = f", held-out accuracy {accuracy:.1%}"

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self.bar.set_postfix_str(f"step {trainer.global_step}{self.score}", refresh=False)
        self.bar.update(int(1000 * module.progress) - self.bar.n)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.update(self.bar.total - self.bar.n)
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):  # Left open, it would be drawn again after the error's message.
            self.bar.close()


class KeepGoodWeights(Callback):
    """After each epoch: stop if the network has broken, else log a sheet of patches and save."""

    def __init__(self, checkpoint: Path, save_model: Callable[[], None]) -> None:
        self.checkpoint, self.save_model = checkpoint, save_model

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        network = module.network.eval()
        pairs = module.validation_pairs.draw(0, module.device)
        samples = pairs.render(pairs.warps)
        codes = network(samples)
        shown = slice(0, None, max(1, len(samples) // _SHEET_PATCHES))
        rebuilt = network.decode(codes[shown]) if module.settings.reconstruction_weight else None
        network.train()

        finite = all(value.isfinite().all() for value in network.state_dict().values()) and codes.isfinite().all()
        if not finite or codes.std(0).mean() < _COLLAPSED:
            fault = "gave every patch the same code" if finite else "reached numbers that are not finite"
            kept = "the last good weights are kept" if self.checkpoint.exists() else "no weights were saved"
            raise NoAnswer(f"training {fault} by step {trainer.global_step}; {kept}: lower the learning rate")

        if rebuilt is not None and trainer.is_global_zero and isinstance(trainer.logger, TensorBoardLogger):
            beside = torch.cat([samples[shown], rebuilt], -1)[:_SHEET_PATCHES]
            while beside.ndim > 4:  # Of a volume, the middle slice.
                beside = beside[:, :, beside.shape[2] // 2]
            sheet = make_grid(beside, 6, normalize=True, scale_each=True, pad_value=1)
            trainer.logger.experiment.add_image("patches beside reconstructions", sheet, trainer.global_step)
        if trainer.is_global_zero:
            self.save_model()
        trainer.save_checkpoint(self.checkpoint, weights_only=False)
