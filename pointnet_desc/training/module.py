"""The LightningModule that trains every encoder."""

import time
from dataclasses import replace
from typing import Any, cast

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from pointnet_desc.core.chance import Chance, derive_seed
from pointnet_desc.core.encoder import Encoder, Pairs, PairSource, StagedSource
from pointnet_desc.core.hardware import gains_by_bfloat16
from pointnet_desc.core.metrics import average_precision, false_positives_at_recall
from pointnet_desc.training import losses
from pointnet_desc.training.config import FitSettings
from pointnet_desc.training.muon import Muon
from pointnet_desc.training.replay import Replayed

_WARM_UP = 0.03
_CLOCK_STEPS = 10
Terms = dict[str, Tensor]
Gradients = tuple[Tensor | None, ...]


class DescriptorModule(lightning.LightningModule):
    """Trains `network` on pairs that are made on the training device. The loaders only count batches."""

    def __init__(
        self, network: Encoder, training: PairSource, validation: PairSource, settings: FitSettings, seed: int = 0
    ) -> None:
        super().__init__()
        self.network, self.settings, self.seed = network, settings, seed
        self.training_pairs, self.validation_pairs = training, validation
        self._decoded = slice(None, None, round(1 / settings.reconstruction_share))
        self.log_steps = min(10, settings.epoch_steps, settings.steps or 10)
        self.seconds = 0.0
        self._clock = time.monotonic()
        self.replayed: Replayed[tuple[Terms, Gradients]] | None = None
        self._gradients: Gradients = ()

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

    def setup(self, stage: str) -> None:
        if self.settings.compile:
            for name in ("_encode", "_contrast"):  # These two hold nearly all the gradients of a step.
                setattr(self, name, torch.compile(getattr(self, name)))

    def _encode(self, samples: Tensor, progress: Tensor) -> tuple[Tensor, Tensor | None]:
        """The codes, and what the decoder makes of a share of them."""
        codes = self.network.encode(samples, progress)
        return codes, self.network.decode(codes[self._decoded]) if self.settings.reconstruction_weight else None

    def _contrast(self, codes: Tensor, pairs: Pairs) -> Tensor:
        scores = losses.pair_scores(self.network, codes, pairs)
        if self.settings.contrastive_loss == "margin":
            return losses.margin_loss(scores, pairs)
        return losses.info_nce(scores, pairs, self.settings.contrastive_scale)

    def _with_other_ranks(self, codes: Tensor, pairs: Pairs) -> tuple[Tensor, Pairs]:
        """The second views of the other processes join the decoys, and send their gradients back."""

        def of_others(values: Tensor) -> Tensor:
            gathered = cast(Tensor, self.all_gather(values, sync_grads=values.requires_grad))
            return gathered.roll(-self.global_rank, 0)[1:].flatten(0, 1)

        second = slice(len(pairs.usable), 2 * len(pairs.usable))
        distinct = (pairs.sources[:, None] != of_others(pairs.sources)) & of_others(pairs.usable)
        rolls, negatives = [pairs.rolls, of_others(pairs.rolls[second])], [pairs.negatives, distinct]
        joined = replace(pairs, rolls=torch.cat(rolls), negatives=torch.cat(negatives, 1))
        return torch.cat([codes, of_others(codes[second])]), joined

    def loss_terms(self, pairs: Pairs, warps: Tensor, progress: Tensor, gathered: bool = False) -> Terms:
        samples, terms = pairs.render(warps), {}
        with self.mixed_precision():
            codes, rebuilt = self._encode(samples, progress)
        if rebuilt is not None:
            terms["reconstruction"] = self.network.reconstruction_loss(rebuilt, samples[self._decoded].detach())
        if self.settings.contrastive_weight:
            compared = self._with_other_ranks(codes, pairs) if gathered else (codes, pairs)
            terms["contrastive"] = self._contrast(*compared)
        weighted = [getattr(self.settings, f"{name}_weight") * value for name, value in terms.items()]
        return terms | {"total": torch.stack(weighted).sum()}

    def _step_terms(self, pairs: Pairs, progress: Tensor) -> Terms:
        warps = pairs.warps
        if self.settings.adversarial_step:
            loss = self.loss_terms(pairs, warps.requires_grad_(), progress)["total"]
            warps = losses.harder_warps(warps, loss, self.settings.adversarial_step)
        return self.loss_terms(pairs, warps, progress, gathered=self.trainer.world_size > 1)

    def _with_gradients(self, chance: Chance, chosen: Any, progress: Tensor) -> tuple[Terms, Gradients]:
        terms = self._step_terms(cast(StagedSource, self.training_pairs).build(chance, chosen), progress)
        gradients = torch.autograd.grad(terms["total"], list(self.parameters()), allow_unused=True)
        return {name: value.detach() for name, value in terms.items()}, gradients

    def training_step(self, batch: int, batch_index: int) -> Tensor:
        seed, device = (derive_seed(self.seed, self.global_rank) << 31) + self.global_step, self.device
        noise = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        noise.manual_seed(derive_seed(seed))
        progress = torch.full((), self.progress, device=device)
        if self.replayed:
            chosen = cast(StagedSource, self.training_pairs).choose(seed, device)
            terms, self._gradients = self.replayed(seed, device, chosen, progress)
        else:
            terms = self._step_terms(self.training_pairs.draw(seed, device), progress)
        if (self.global_step + 1) % self.log_steps == 0:
            self.log_dict({f"loss/{name}": value for name, value in terms.items()}, batch_size=1)
        return terms["total"]

    def backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        if not self.replayed:
            return super().backward(loss, *arguments, **options)
        for weights, gradient in zip(self.parameters(), self._gradients, strict=True):
            weights.grad = gradient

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
            return Muon(self.parameters(), rate, decay)
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay)

    def on_train_start(self) -> None:
        self._clock = time.monotonic()
        self.trainer.should_stop = self.progress >= 1  # A resumed run may be complete already.
        # DDP shares gradients as the backward pass makes them, which a replay would bypass.
        if self.trainer.world_size == 1 and isinstance(self.training_pairs, StagedSource):
            self.replayed = Replayed(self._with_gradients)

    def on_train_end(self) -> None:
        self.replayed = None

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Warm-up and linear decay follow the budget, so that a run cut to a time still ends at a low rate.
        factor = min(0.1 + self.progress / _WARM_UP, 1 - self.progress)
        for group in optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * factor

    def on_train_batch_end(self, *_: Any) -> None:
        # One clock for all processes, which must take the same steps at the same rate. Sharing it stalls a GPU.
        if self.trainer.world_size == 1 or self.global_step % _CLOCK_STEPS == 0:
            now = time.monotonic()
            self.seconds, self._clock = self.trainer.strategy.broadcast(self.seconds + now - self._clock), now
        if self.progress >= 1:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["seconds"] = self.seconds

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.seconds = checkpoint["seconds"]
