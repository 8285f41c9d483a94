"""Every recipe on one fixed 6:2:2 split of each set, with schedules short enough for two cores."""

import tomlkit

import bench

EPOCHS = {"dibas8": 2, "smears6": 3}
UNLISTED = {"dibas8": "ensemble1", "smears6": "ensemble1-continued"}
"""On dibas8, ensemble1 gets a second round of training."""


def recipes(data_set):
    """Backbones from timm stand in for those whose weights only torchvision has."""
    second = ["timm/resnet18.a1_in1k", "timm/mobilenetv4_conv_small.e2400_r224_in1k"]
    frozen = ["mobilenetv2_100.ra_in1k", "resnet50.tv_in1k", "inception_v3.tv_in1k"]
    large = {"geometry": {"input_side_px": 224}, "export_patches": 300}
    tuned = {"epochs": EPOCHS[data_set.name], "patience": 0, **large}
    return {
        "compact": {"epochs": 10},
        "ensemble1": {"base": "ensemble1", **tuned},
        "ensemble1-continued": {"base": "ensemble1", "learning_rate": 2e-4, **tuned},
        "distilled": {"epochs": 10},
        "ensemble2": {"base": "ensemble2", "backbones": second, **tuned},
        "deepbact": {
            "base": "deepbact",
            "backbones": [f"timm/{name}" for name in frozen],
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
        if name == "distilled":
            options += ["--teacher", train(data_set, "ensemble1", work)]
        if name == "ensemble1-continued":
            options += ["--from", train(data_set, "ensemble1", work), "--seed", 1]
        bench.gramscope("train", data_set, "--out", run, *options, state=folder)
    return run


def main():
    options = bench.parse_arguments(__doc__)
    print(bench.hardware())
    for data_set in (options.data / name for name in EPOCHS):
        names = [name for name in recipes(data_set) if name != UNLISTED[data_set.name]]
        runs = [train(data_set, name, options.work) for name in names]
        bench.gramscope("compare", *runs, state=runs[0].parent)


if __name__ == "__main__":
    main()
