"""The LightningModule that trains every encoder."""

import time
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.encoder import Encoder, Pairs, PairSource
from pointnet_desc.core.hardware import gains_by_bfloat16
from pointnet_desc.core.metrics import average_precision, false_positives_at_recall
from pointnet_desc.training import losses
from pointnet_desc.training.config import FitSettings
from pointnet_desc.training.muon import SinglePrecisionMuon

_WARM_UP = 0.03


class DescriptorModule(lightning.LightningModule):
    """Trains `network` on pairs that are made on the training device. The loaders only count batches."""

    def __init__(
        self, network: Encoder, training: PairSource, validation: PairSource, settings: FitSettings, seed: int = 0
    ) -> None:
        super().__init__()
        self.network, self.settings, self.seed = network, settings, seed
        self.training_pairs, self.validation_pairs = training, validation
        self.seconds = 0.0
        self._clock = time.monotonic()

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent, in steps or in time, whichever is larger."""
        by_steps = self.global_step / self.settings.steps if self.settings.steps else 0.0
        by_time = self.seconds / (60 * self.settings.minutes) if self.settings.minutes else 0.0
        return min(1.0, max(by_steps, by_time))

    def mixed_precision(self) -> torch.autocast:
        """For the network alone: in bf16, pixel coordinates and scores would be off by whole pixels and ranks."""
        wanted = self.settings.precision
        enabled = gains_by_bfloat16(self.device) if wanted == "auto" else wanted == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def _losses(self, pairs: Pairs, warps: Tensor) -> dict[str, Tensor]:
        settings, samples = self.settings, pairs.render(warps)
        with self.mixed_precision():
            codes = self.network.encode(samples, self.progress)
        terms, total = {}, codes.new_zeros(())
        if settings.contrastive_weight:
            scores = losses.pair_scores(self.network, codes, pairs)
            if settings.contrastive_loss == "margin":
                terms["contrastive"] = losses.margin_loss(scores, pairs)
            else:
                terms["contrastive"] = losses.info_nce(scores, pairs, settings.contrastive_scale)
            total = total + settings.contrastive_weight * terms["contrastive"]
        if settings.reconstruction_weight:
            every = round(1 / settings.reconstruction_share)
            with self.mixed_precision():
                rebuilt = self.network.decode(codes[::every])
            terms["reconstruction"] = self.network.reconstruction_loss(rebuilt, samples[::every].detach())
            total = total + settings.reconstruction_weight * terms["reconstruction"]
        return terms | {"total": total}

    def training_step(self, batch: int, batch_index: int) -> Tensor:
        seed = derive_seed(self.seed, self.global_step, self.global_rank)
        torch.manual_seed(seed)
        pairs = self.training_pairs.draw(seed, self.device)
        warps = pairs.warps
        if self.settings.adversarial_step:
            loss = self._losses(pairs, warps.requires_grad_())["total"]
            warps = losses.harder_warps(warps, loss, self.settings.adversarial_step)
        terms = self._losses(pairs, warps)
        self.log_dict({f"loss/{name}": value for name, value in terms.items()}, batch_size=1)
        return terms["total"]

    def validation_step(self, batch: int, batch_index: int) -> None:
        pairs = self.validation_pairs.draw(batch, self.device)
        samples = pairs.render(pairs.warps)
        with self.mixed_precision():
            codes = self.network(samples)
        scores = losses.pair_scores(self.network, codes, pairs)
        true, false = scores.diagonal()[pairs.usable], scores[pairs.negatives & pairs.usable[:, None]]
        if not len(true) or not len(false):
            return
        false = false[:: max(1, len(false) // (10 * len(true)))]
        values = torch.cat([true, false]).cpu().numpy()
        labels = (torch.arange(len(values)) < len(true)).numpy()
        results = {
            "validation/accuracy": losses.accuracy(scores, pairs).item(),
            "validation/average_precision": average_precision(values, labels),
            "validation/fpr95": false_positives_at_recall(values, labels),
        }
        self.log_dict(results, batch_size=len(true), sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        if self.settings.optimizer == "muon":
            muon = torch.optim.Muon if gains_by_bfloat16(self.device) else SinglePrecisionMuon
            return muon(self.parameters(), rate, decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay)

    def on_train_start(self) -> None:
        self._clock = time.monotonic()
        self.trainer.should_stop = self.progress >= 1  # A resumed run may be complete already.

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Warm-up and linear decay follow the budget, so that a run cut to a time still ends at a low rate.
        factor = min(0.1 + self.progress / _WARM_UP, 1 - self.progress)
        for group in optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * factor

    def on_train_batch_end(self, *_: Any) -> None:
        now = time.monotonic()
        # One clock for all processes, which must take the same steps at the same rate.
        self.seconds, self._clock = self.trainer.strategy.broadcast(self.seconds + now - self._clock), now
        if self.progress >= 1:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["seconds"] = self.seconds

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.seconds = checkpoint["seconds"]
