"""What the default recipe's bundle says about real frames, altered, mixed or foreign to it."""

from collections import Counter, defaultdict

import bench
import gramscope
from gramscope.commands.terminal import print_table
from gramscope.images.finding import find_images
from gramscope.slides import report_slide
from scenes import scenes

CONFIDENCE_BANDS = (0.999, 0.99, 0.9, 0)


def judged(reading, truth):
    """The outcome of a field or a slide, saying whether any name in it is wrong or missing."""
    named = {organism.label for organism in reading.organisms}
    if named - truth:
        return f"wrongly {reading.outcome}"
    return "only one of two" if named and named != truth else reading.outcome


def read_folds(data, work, rows, calibration):
    slides = defaultdict(list)
    for fold in bench.FOLDS:
        model = gramscope.load(bench.fold_model(data / "dibas8", fold, work))
        for kind, truth, frame in scenes(bench.held_out(data / "dibas8", fold), seed=fold):
            result = model.classify(frame)
            rows[kind][judged(result, truth)] += 1
            if kind == "ordinary" or kind.startswith("blur"):
                slides["as it is" if kind == "ordinary" else kind, truth].append(result)
            for patch in result.patches if kind == "ordinary" else ():
                if patch.label:
                    band = next(least for least in CONFIDENCE_BANDS if patch.confidence >= least)
                    calibration[band].append((patch.confidence, patch.label in truth))
    for (kind, truth), results in slides.items():
        rows[f"a species as a slide, {kind}"][judged(report_slide("", results, ""), truth)] += 1


def read_strangers(data, work, rows):
    for fold in bench.FOLDS:
        model = gramscope.load(bench.fold_model(data / "dibas8", fold, work))
        for result in model.classify_files(find_images(data / "strangers")):
            rows["strangers, by each fold's model"][judged(result, set())] += 1


def read_left_out_species(data_set, chosen, work, rows):
    images = list(find_images(data_set))
    for species in chosen or sorted({image.parent.name for image in images}):
        others = [image for image in images if image.parent.name != species]
        model = gramscope.load(bench.build_model(others, work / f"dibas8-without-{species}"))
        for result in model.classify_files(find_images(data_set / species)):
            rows[f"{species}, left out"][judged(result, set())] += 1


def read_smears(data_set, work, rows):
    for fold in bench.FOLDS:
        model = gramscope.load(bench.fold_model(data_set, fold, work))
        images = bench.held_out(data_set, fold)
        for image, result in zip(images, model.classify_files(images), strict=True):
            kind = "Background" if image.parent.name == "Background" else "organisms"
            rows[f"smears6, {kind}"][judged(result, {image.parent.name})] += 1


def main():
    parser = bench.build_parser(__doc__)
    parser.add_argument("--leave-out", action="append", help="only this species, not each in turn")
    parser.add_argument("--strangers", action="store_true", help="only once settings are frozen")
    options = parser.parse_args()
    rows, calibration = defaultdict(Counter), defaultdict(list)
    read_folds(options.data, options.work, rows, calibration)
    read_left_out_species(options.data / "dibas8", options.leave_out, options.work, rows)
    read_smears(options.data / "smears6", options.work, rows)
    if options.strangers:
        read_strangers(options.data, options.work, rows)
    print(f"{bench.hardware()}; not on unseen slides\n")
    print_table(
        ["Input", "Count", "Outcomes"],
        [
            [kind, counts.total(), ", ".join(f"{n} {what}" for what, n in counts.most_common())]
            for kind, counts in rows.items()
        ],
    )
    print()
    print_table(
        ["Named patches with confidence from", "Count", "Mean confidence", "Right"],
        [
            [
                band,
                len(calls),
                *(f"{sum(each) / len(calls):.2%}" for each in zip(*calls, strict=True)),
            ]
            for band, calls in sorted(calibration.items())
        ],
    )


if __name__ == "__main__":
    main()
