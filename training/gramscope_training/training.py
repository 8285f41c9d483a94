"""One training run, from labelled images to a finished run folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from gramscope.errors import GramscopeError
from gramscope.reading.morphotypes import name_key
from gramscope_training.data.dataset import Dataset, build_dataset
from gramscope_training.data.inventory import describe_dataset
from gramscope_training.data.samples import Side, list_samples
from gramscope_training.evaluation.metrics import Predictions, measure
from gramscope_training.evaluation.report import render_report
from gramscope_training.learning.distillation import softened_targets
from gramscope_training.learning.loop import Trainer
from gramscope_training.learning.machines import describe_hardware, on_main
from gramscope_training.learning.prediction import predict
from gramscope_training.learning.search import search
from gramscope_training.learning.svm_fitting import fit_svm
from gramscope_training.networks.backbones import Pretrained
from gramscope_training.networks.building import build_backbones, build_network
from gramscope_training.networks.compact import Compact
from gramscope_training.networks.interface import PatchNetwork
from gramscope_training.recipes.recipe import Recipe
from gramscope_training.runs import folder
from gramscope_training.runs.folder import Run
from gramscope_training.runs.record import Epoch, Image, Plan, RunRecord, SvmFit, encode_path

_WHITENING_PATCHES = 200
_HELD_OUT: tuple[Side, ...] = ("val", "test")


@dataclass(frozen=True)
class Job:
    data: Path
    out: Path
    recipe: Recipe
    seed: int
    accelerator: Accelerator
    say: Callable[[str], None]
    um_per_pixel: float | None = None
    weights_folder: Path | None = None
    earlier: Run | None = None
    teacher: Run | None = None
    overwrite: bool = False

    def run(self) -> Run | None:
        """Train, or resume. Only the first process gets the run."""
        started = time.monotonic()
        self._check()
        dataset = self._dataset()
        self.say(describe_dataset(dataset))
        plan = self._plan(dataset)
        claim = partial(folder.claim, self.out, plan, overwrite=self.overwrite)
        if on_main(self.accelerator, claim):
            self.say(f"{self.out} already holds this run, finished.")
        else:
            recipe, network, history, svm = self._fit(dataset)
            if self.accelerator.is_main_process:
                predictions = _predict_held_out(network, dataset)
                record = RunRecord(
                    **{**dict(plan), "recipe": recipe},
                    data=encode_path(dataset.root.absolute()),
                    hardware=describe_hardware(self.accelerator),
                    duration_s=round(time.monotonic() - started, 1),
                    history=history,
                    svm=svm,
                    metrics={
                        side: measure(
                            seen, plan.labels, unseen_slides=dataset.on_unseen_slides(side)
                        )
                        for side, seen in predictions.items()
                    },
                )
                report = render_report(record, dataset, predictions)
                folder.finish(self.out, record, network, report)
        return folder.read_run(self.out) if self.accelerator.is_main_process else None

    @property
    def _ancestors(self) -> list[RunRecord]:
        return [run.record for run in (self.teacher, self.earlier) if run]

    @property
    def _pretrained(self) -> Pretrained | None:
        wanted = self.recipe.pretrained and not self.earlier
        return Pretrained(self.weights_folder) if wanted else None

    def _check(self) -> None:
        recipe = self.recipe
        if any(
            run.folder.resolve() == self.out.resolve()
            for run in (self.teacher, self.earlier)
            if run
        ):
            raise GramscopeError("--out is the run being learnt from; choose a new folder")
        if recipe.network == "svm" and (self.earlier or self.accelerator.num_processes > 1):
            raise GramscopeError("an SVM is fitted afresh in one process; drop --from and torchrun")
        if self.teacher:
            taught = self.teacher.record.recipe.geometry
            if recipe.network != "compact":
                raise GramscopeError("only compact learns from a teacher; leave out --recipe")
            if taught.boxes(4096, 4096) != recipe.geometry.boxes(4096, 4096):
                raise GramscopeError(
                    "the teacher has another patch size; use its size in the recipe"
                )
        if self.earlier:
            before = self.earlier.record.recipe
            if (before.network, before.backbones) != (recipe.network, recipe.backbones):
                raise GramscopeError(
                    f"{self.earlier.folder} is another network ({before.name}); "
                    "leave out --recipe and --backbones, or use it as --teacher"
                )

    def _dataset(self) -> Dataset:
        def build(pinned: dict[str, Side]) -> Dataset:
            return build_dataset(
                list_samples(self.data),
                self.recipe.geometry,
                self.recipe.split,
                um_per_pixel=self.um_per_pixel,
                pinned=pinned,
            )

        # What an ancestor trained on must never be held out here, whichever ancestor it was.
        images = [image for record in self._ancestors for image in record.images]
        pinned = {image.id: image.side for image in sorted(images, key=lambda i: i.side == "train")}
        if self.accelerator.num_processes > 1:
            # Other machines remember other splits.
            pinned = on_main(
                self.accelerator, lambda: {f.image.id: f.side for f in build(pinned).frames}
            )
        return build(pinned)

    def _plan(self, dataset: Dataset) -> Plan:
        recipe = self.recipe
        start = "ImageNet" if recipe.pretrained else "from scratch"
        weights = [f"{name}: {start}" for name in recipe.backbones] or ["from scratch"]
        if self.earlier:
            continued = f"continued from run {self.earlier.folder.resolve().name}"
            weights = [*self.earlier.record.starting_weights, continued]
        if self.teacher:
            weights.append(f"taught by {self.teacher.record.recipe.name}")
        return Plan(
            recipe=recipe,
            seed=self.seed,
            labels=dataset.labels,
            um_per_pixel=dataset.um_per_pixel,
            images=[Image.of(frame, dataset.root) for frame in dataset.frames],
            starting_weights=weights,
            inherited_images=sorted({i for record in self._ancestors for i in record.trained_on}),
            inherited_slides=sorted(
                {s for record in self._ancestors for s in record.trained_slides}
            ),
        )

    def _fit(self, dataset: Dataset) -> tuple[Recipe, PatchNetwork, list[Epoch], SvmFit | None]:
        recipe, device = self.recipe, self.accelerator.device
        self.say(f"Training {recipe.name} on {describe_hardware(self.accelerator)}.")
        if recipe.network == "svm":
            backbones = [each.to(device) for each in build_backbones(recipe, self._pretrained)]
            machine, svm = fit_svm(backbones, dataset, recipe, self.seed)
            self.say(f"Cross-validation chose {svm.chosen}.")
            return recipe, machine.to(device), [], svm
        shares = softened_targets(self.teacher, dataset, device) if self.teacher else None
        trainer = Trainer(self.accelerator, dataset, recipe, self.seed, shares)
        build = partial(self._starting_network, dataset)
        if recipe.search_trials:
            recipe = search(trainer, build, self.out / folder.SEARCH, self.say)
            trainer = Trainer(self.accelerator, dataset, recipe, self.seed, shares)
        if (self.out / folder.CHECKPOINT).exists():
            self.say("Resuming from the last finished epoch.")
        network = build(recipe)
        return (
            recipe,
            network,
            trainer.fit(network, self.out / folder.CHECKPOINT, self._report),
            None,
        )

    def _starting_network(self, dataset: Dataset, recipe: Recipe) -> PatchNetwork:
        torch.manual_seed(self.seed)
        network = build_network(recipe, len(dataset.labels), self._pretrained)
        if self.earlier:
            _inherit(network, dataset.labels, self.earlier)
        elif isinstance(network, Compact):
            patches = dataset.patches("train")
            rows = np.linspace(0, len(patches) - 1, _WHITENING_PATCHES).astype(int)
            network.whiten_input(torch.from_numpy(patches.stain(row)) for row in rows)
        return network

    def _report(self, epoch: Epoch) -> None:
        self.say(
            f"Epoch {epoch.number}/{self.recipe.epochs}: training loss {epoch.train_loss:.3f}, "
            f"validation loss {epoch.val_loss:.3f}"
        )


def _inherit(network: PatchNetwork, labels: list[str], earlier: Run) -> None:
    """Take an earlier run's weights, matching the head's rows to classes by name."""
    state, fresh = earlier.network().state_dict(), network.state_dict()
    old_rows = {name_key(label): row for row, label in enumerate(earlier.record.labels)}
    for name in ("head.weight", "head.bias"):
        for row, label in enumerate(labels):
            if name_key(label) in old_rows:
                fresh[name][row] = state[name][old_rows[name_key(label)]]
        state[name] = fresh[name]
    network.load_state_dict(state)


def _predict_held_out(network: PatchNetwork, dataset: Dataset) -> dict[Side, Predictions]:
    return {
        side: Predictions(
            predict(network, patches), patches.targets, patches.frame_of, patches.coverage
        )
        for side in _HELD_OUT
        if len(patches := dataset.patches(side))
    }
