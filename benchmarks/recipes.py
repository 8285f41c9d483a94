"""Every recipe on one fixed 6:2:2 split of each set, with schedules short enough for two cores."""

import tomlkit

import bench

EPOCHS = {"dibas8": 2, "smears6": 3}
LISTED_ENSEMBLE = {"dibas8": "ensemble1-299", "smears6": "ensemble1"}
STARTS = {"ensemble1-continued": ("ensemble1", 1), "ensemble1-299": ("ensemble1-continued", 2)}
"""On dibas8, ensemble1 gets two more rounds: the run that each starts from, and its seed."""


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
        "ensemble1-299": {
            **tuned,
            "base": "ensemble1",
            "learning_rate": 2e-4,
            "epochs": 3,
            "geometry": {},
        },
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
        if name in STARTS:
            start, seed = STARTS[name]
            options += ["--from", train(data_set, start, work), "--seed", seed]
        bench.gramscope("train", data_set, "--out", run, *options, state=folder)
    return run


def main():
    options = bench.parse_arguments(__doc__)
    print(bench.hardware())
    for data_set in (options.data / name for name in EPOCHS):
        names = ["compact", "distilled", LISTED_ENSEMBLE[data_set.name], "ensemble2", "deepbact"]
        runs = [train(data_set, name, options.work) for name in names]
        bench.gramscope("compare", *runs, state=runs[0].parent)


if __name__ == "__main__":
    main()
