"""Every recipe on one fixed 6:2:2 split of each set, with schedules short enough for two cores."""

import bench

# Only timm's weights were within reach, so ensemble2 starts from scratch, and in deepbact
# MobileNetV2 stands in for VGG19.
STAND_INS = "timm/mobilenetv2_100.ra_in1k,timm/resnet50.tv_in1k,timm/inception_v3.tv_in1k"
EPOCHS = {"dibas8": (2, 4), "smears6": (4, 8)}
"""For ensemble1 and ensemble2."""


def schedules(name, folder):
    first, second = EPOCHS[name]
    return {
        "compact": (),
        "ensemble1": ("--recipe", "ensemble1", "--epochs", first),
        "distilled": ("--teacher", folder / "ensemble1"),
        "ensemble2": ("--recipe", "ensemble2", "--epochs", second, "--strategy", "scratch"),
        "deepbact": ("--recipe", "deepbact", "--backbones", STAND_INS),
    }


def train(data_set, recipe, work):
    folder = work / f"{data_set.name}-recipes"
    run, options = folder / recipe, schedules(data_set.name, folder)[recipe]
    if not (run / "run.json").exists():
        bench.gramscope("train", data_set, "--out", run, "--split", "6:2:2", *options, state=folder)
    return run


def main():
    options = bench.parse_arguments(__doc__)
    print(bench.hardware())
    for name in EPOCHS:
        recipes = schedules(name, options.work)
        runs = [train(options.data / name, recipe, options.work) for recipe in recipes]
        bench.gramscope("compare", *runs, state=runs[0].parent)


if __name__ == "__main__":
    main()
