"""Gradient training: epochs, validation, early stopping and a checkpoint after each epoch."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from gramscope.commands.terminal import with_progress
from gramscope.errors import GramscopeError
from gramscope.reading.familiarity import Floats
from gramscope.reading.morphotypes import is_background
from gramscope.runtimes.selection import usable_cores
from gramscope.storage import atomic_write
from gramscope_training.data.dataset import Dataset
from gramscope_training.learning.batches import Batches, class_odds
from gramscope_training.learning.examples import Composer
from gramscope_training.learning.machines import on_main
from gramscope_training.learning.optimizers import build_optimizer
from gramscope_training.learning.prediction import predict
from gramscope_training.networks.interface import PatchNetwork
from gramscope_training.recipes.recipe import Recipe
from gramscope_training.runs.record import Epoch

_WARM_UP_STEPS = 50
_MAX_LOADERS = 12
_FAR_BELOW = 1e4


@dataclass(frozen=True)
class Trainer:
    accelerator: Accelerator
    dataset: Dataset
    recipe: Recipe
    seed: int
    shares: Floats | None = None
    """The softmax to aim for on each training patch, where a teacher has softened it."""

    def fit(
        self, network: PatchNetwork, checkpoint: Path | None, report: Callable[[Epoch], None]
    ) -> list[Epoch]:
        """Train `network` in place, continuing from `checkpoint` if that exists."""
        accelerator, recipe = self.accelerator, self.recipe
        network.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        model, optimizer = accelerator.prepare(network, build_optimizer(network, recipe))
        history: list[Epoch] = []
        best = None
        if saved := on_main(accelerator, lambda: _read_checkpoint(checkpoint)):
            network.load_state_dict(saved["network"])
            optimizer.load_state_dict(saved["optimizer"])
            history, best = [Epoch(**epoch) for epoch in saved["history"]], saved["best"]
        while len(history) < recipe.epochs and not self._has_stalled(history):
            train_loss, class_losses = self._train_epoch(model, optimizer, network, history)
            loss, accuracy = self._validate(network)
            if not math.isfinite(train_loss + loss):
                raise GramscopeError("training diverged; lower --learning-rate")
            if recipe.patience and all(loss < epoch.val_loss for epoch in history):
                best = copy.deepcopy(network.state_dict())
            history.append(
                Epoch(
                    number=len(history) + 1,
                    train_loss=train_loss,
                    val_loss=loss,
                    val_accuracy=accuracy,
                    class_losses=class_losses,
                )
            )
            if checkpoint and accelerator.is_main_process:
                state = {
                    "network": network.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "history": [epoch.model_dump() for epoch in history],
                    "best": best,
                }
                with atomic_write(checkpoint) as file:
                    torch.save(state, file)
            report(history[-1])
        if best:
            network.load_state_dict(best)
        accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        accelerator.free_memory()
        return history

    def _has_stalled(self, history: list[Epoch]) -> bool:
        if not history or not self.recipe.patience:
            return False
        best = min(history, key=lambda epoch: epoch.val_loss)
        return len(history) - best.number >= self.recipe.patience

    def _train_epoch(
        self, model: nn.Module, optimizer: Any, network: PatchNetwork, history: list[Epoch]
    ) -> tuple[float, list[float]]:
        """The mean loss, and each class's."""
        accelerator, device = self.accelerator, self.accelerator.device
        loader = self._loader(history)
        steps = len(loader) * self.recipe.epochs
        warm_up = min(_WARM_UP_STEPS, steps // 8 + 1)
        totals = torch.zeros(2, len(self.dataset.labels), device=device)
        total_loss = torch.zeros((), device=device)
        shown = len(loader) * accelerator.is_main_process
        batches = with_progress(loader, f"Epoch {len(history) + 1}", shown)
        model.train()
        for step, batch in enumerate(batches, start=len(history) * len(loader)):
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * min((step + 1) / warm_up, 1 - step / steps)
            stain, present, shares = (part.to(device, non_blocking=True) for part in batch)
            logits = model(stain)[0]
            losses = _cross_entropy(logits, present, shares)
            loss = losses.mean()
            if network.sees_mixtures:
                presence = functional.binary_cross_entropy_with_logits(logits, present)
                loss = (loss + presence * logits.shape[1]) / 2
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            alone = present * (present.sum(1, keepdim=True) == 1)
            # Less what a teacher's soft targets would cost even a perfect pupil.
            excess = losses.detach() - torch.special.entr(shares).sum(1)
            totals += torch.stack([excess @ alone, alone.sum(0)])
            total_loss += loss.detach()
        totals = accelerator.reduce(totals, "sum")
        class_losses = (totals[0] / totals[1].clamp(min=1)).clamp(min=0).tolist()
        return float(accelerator.reduce(total_loss, "mean")) / len(loader), class_losses

    def _loader(self, history: list[Epoch]) -> DataLoader[list[Tensor]]:
        accelerator, recipe, labels = self.accelerator, self.recipe, self.dataset.labels
        patches = self.dataset.patches("train")
        seed = self.seed, len(history), accelerator.process_index
        torch.manual_seed(int(np.random.default_rng(seed).integers(2**31)))
        odds = class_odds(
            recipe, labels, patches.targets, history[-1].class_losses if history else ()
        )
        composer = Composer(
            patches, recipe, np.array(list(map(is_background, labels))), self.shares
        )
        per_step = recipe.batch_size * accelerator.num_processes
        steps = math.ceil(max(len(patches), recipe.min_epoch_patches) / per_step)
        # On a CPU, loaders would only take cores from the network.
        on_gpu = accelerator.device.type == "cuda"
        loaders = min(usable_cores() // torch.cuda.device_count(), _MAX_LOADERS) if on_gpu else 0
        batches = Batches(composer, odds, seed, steps)
        return DataLoader(batches, batch_size=None, num_workers=loaders, pin_memory=on_gpu)

    def _validate(self, network: PatchNetwork) -> tuple[float, float]:
        """Loss and accuracy on the validation patches, which the processes share out."""
        accelerator, patches = self.accelerator, self.dataset.patches("val")
        own = patches.take(
            np.arange(accelerator.process_index, len(patches), accelerator.num_processes)
        )
        totals = torch.zeros(2)
        if len(own):
            logits, targets = torch.from_numpy(predict(network, own)), torch.from_numpy(own.targets)
            totals[0] = functional.cross_entropy(logits, targets, reduction="sum")
            totals[1] = (logits.argmax(1) == targets).sum()
        loss, right = accelerator.reduce(totals.to(accelerator.device), "sum").tolist()
        return loss / len(patches), right / len(patches)


def _cross_entropy(logits: Tensor, present: Tensor, shares: Tensor) -> Tensor:
    """For each example. Two classes that are both in view compete with the absent ones alone:
    made to share a softmax, they would hold each other's logits down."""
    absent = logits.masked_fill(present > 0, -_FAR_BELOW).logsumexp(1, keepdim=True)
    apart = (functional.softplus(absent - logits) * present).sum(1) / present.sum(1).clamp(min=1)
    alone = functional.cross_entropy(logits, shares, reduction="none")
    return torch.where(present.sum(1) > 1, apart, alone)


def _read_checkpoint(path: Path | None) -> dict[str, Any] | None:
    return torch.load(path, "cpu") if path and path.exists() else None
