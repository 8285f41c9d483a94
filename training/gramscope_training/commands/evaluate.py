"""`gramscope evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from gramscope.commands.options import ModelPath, RuntimeName, UmPerPixel, VariantOption
from gramscope.commands.terminal import err, out, print_table
from gramscope.model import load
from gramscope.reading.result import Outcome
from gramscope_training.data.samples import list_samples
from gramscope_training.evaluation.bundles import Evaluation, read_samples, summarise


def evaluate(
    model_path: ModelPath,
    data: Annotated[Path, typer.Argument(help="Labelled images, laid out as for train.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    um_per_pixel: UmPerPixel = None,
    runtime: RuntimeName = "auto",
    variant: VariantOption = None,
) -> None:
    """Measure a bundle on labelled images. Exits with 1 if any file could not be read."""
    listing = list_samples(data)
    samples, notes = listing.samples, listing.notes
    if tests := [sample for sample in samples if sample.side == "test"]:
        samples, notes = tests, [*notes, "Using only the test folder."]
    model = load(model_path, runtime=runtime, variant=variant)
    evaluation = summarise(model, read_samples(model, samples, um_per_pixel))
    for line in filter(None, [model.note, *notes]):
        err.print(line, style="yellow")
    if as_json:
        typer.echo(evaluation.model_dump_json())
    else:
        _print(evaluation)
    for path, cause in evaluation.errors.items():
        err.print(f"Skipped {path}: {cause}.", style="red")
    raise typer.Exit(1 if evaluation.errors else 0)


def _print(figures: Evaluation) -> None:
    caveat = "on unseen slides" if figures.unseen_slides else "not on unseen slides"
    out.print(
        f"Top-1 before abstention, {figures.variant} on {figures.runtime} ({caveat})", style="bold"
    )
    if figures.trained_on:
        out.print(
            f"The model was trained or tuned on {figures.trained_on} of these images.",
            style="yellow",
        )
    out.print(
        f"Patches  {figures.patches}\nFrames   {figures.frames}\n"
        f"Macro precision {figures.macro_precision:.2%}, recall {figures.macro_recall:.2%}, "
        f"F-score {figures.macro_f_score:.2%}; MCC {figures.mcc:.4f}\n"
    )
    print_table(
        ["Class", "Patches", "Precision", "Recall", "F-score"],
        [
            [
                f"{n}. {c.label}",
                c.patches,
                *(f"{x:.1%}" for x in (c.precision, c.recall, c.f_score)),
            ]
            for n, c in enumerate(figures.classes, 1)
            if c.patches
        ],
    )
    numbers = range(1, len(figures.classes) + 1)
    out.print("\nConfusion matrix: a row for each true class, a column for each call", style="bold")
    rows = zip(numbers, figures.confusion, strict=True)
    print_table(["", *numbers], [[number, *(n or "." for n in row)] for number, row in rows])
    out.print(
        f"\nWith abstention: {_counts(figures.outcomes)}; {figures.wrong_names} wrongly named."
    )
    for label, outcomes in figures.unknown_classes.items():
        out.print(f"{label} is not one of the model's classes: {_counts(outcomes)}.")


def _counts(outcomes: Mapping[Outcome, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
