"""Hyper-parameter search with Optuna, judged on validation loss."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from gramscope.errors import GramscopeError
from gramscope_training.learning.loop import Trainer
from gramscope_training.learning.machines import on_main
from gramscope_training.networks.interface import Exportable
from gramscope_training.recipes.recipe import Recipe

_DIVERGED_LOSS = 1e6


def search(
    trainer: Trainer,
    build: Callable[[Recipe], Exportable],
    journal: Path,
    say: Callable[[str], None],
) -> Recipe:
    """The trainer's recipe with the best settings found. Finished trials survive a kill."""
    base, accelerator = trainer.recipe, trainer.accelerator
    space: dict[str, BaseDistribution] = {
        "learning_rate": FloatDistribution(
            base.learning_rate / 10, min(base.learning_rate * 10, 1), log=True
        ),
        "batch_size": IntDistribution(max(base.batch_size // 2, 2), base.batch_size * 2, log=True),
        "weight_decay": FloatDistribution(0, max(base.weight_decay, 0.3)),
        "dropout": FloatDistribution(0, max(base.dropout, 0.6)),
    }
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    stored = (
        JournalStorage(JournalFileBackend(str(journal))) if accelerator.is_main_process else None
    )
    study = optuna.create_study(storage=stored, study_name="search", load_if_exists=True)
    finished = on_main(accelerator, lambda: len(study.get_trials(states=[TrialState.COMPLETE])))
    for number in range(finished, base.search_trials):
        if number == 0:
            study.enqueue_trial({name: getattr(base, name) for name in space})
        study.sampler = optuna.samplers.TPESampler(seed=trainer.seed + number, n_startup_trials=5)
        trial = study.ask(space)
        settings = on_main(accelerator, trial.params.copy)
        recipe = base.changed(settings)
        network = build(recipe)
        try:
            history = replace(trainer, recipe=recipe).fit(network, None, lambda _: None)
            loss = min(epoch.val_loss for epoch in history[0 if recipe.patience else -1 :])
        except GramscopeError:
            loss = _DIVERGED_LOSS
        study.tell(trial, loss)
        shown = ", ".join(f"{name} {value:.3g}" for name, value in settings.items())
        say(f"Trial {number + 1}/{base.search_trials}: validation loss {loss:.4f} with {shown}")
    return base.changed(on_main(accelerator, lambda: study.best_params))
