"""Every recipe on one fixed 6:2:2 split of each set, with schedules short enough for two cores."""

import tomlkit

import bench

EPOCHS = {"dibas8": (2, 2), "smears6": (3, 5)}
"""For ensemble1 and ensemble2."""


def recipes(data_set):
    """Only timm's weights were within reach, so ensemble2 starts from scratch, and in deepbact
    MobileNetV2 stands in for VGG19."""
    first, second = EPOCHS[data_set.name]
    stand_ins = ["mobilenetv2_100.ra_in1k", "resnet50.tv_in1k", "inception_v3.tv_in1k"]
    large = {"geometry": {"input_side_px": 224}, "export_patches": 300}
    return {
        "compact": {"epochs": 12},
        "ensemble1": {"base": "ensemble1", "epochs": first, "patience": 0, **large},
        "distilled": {"epochs": 12},
        "ensemble2": {"base": "ensemble2", "epochs": second, "pretrained": False, **large},
        "deepbact": {
            "base": "deepbact",
            "backbones": [f"timm/{name}" for name in stand_ins],
            "max_fitted_patches": 800,
            **large,
        },
    }


def train(data_set, name, work):
    folder = work / f"{data_set.name}-recipes"
    run, recipe = folder / name, folder / f"{name}.toml"
    if not (run / "run.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        recipe.write_text(tomlkit.dumps(recipes(data_set)[name]))
        options = ["--recipe", recipe, "--split", "6:2:2"]
        options += ["--teacher", folder / "ensemble1"] * (name == "distilled")
        bench.gramscope("train", data_set, "--out", run, *options, state=folder)
    return run


def main():
    options = bench.parse_arguments(__doc__)
    print(bench.hardware())
    for data_set in (options.data / name for name in EPOCHS):
        runs = [train(data_set, name, options.work) for name in recipes(data_set)]
        bench.gramscope("compare", *runs, state=runs[0].parent)


if __name__ == "__main__":
    main()
