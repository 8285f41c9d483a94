"""Every interface against its target, in one run. Run it on a quiet machine."""

import tempfile
from pathlib import Path

import array_speed
import bench
import daemon_speed
import file_speed
import recipes
from gramscope.commands.terminal import print_table


def time_ensemble(bundle, options, images):
    run = recipes.train(options.data / "dibas8", recipes.LISTED_ENSEMBLE["dibas8"], options.work)
    if not (run / "compared.gsm").exists():
        bench.gramscope("compare", run, state=run.parent)
    return array_speed.time_ensemble(bundle, run, images)


PARTS = {
    "arrays": array_speed.time_compact,
    "files": file_speed.time_files,
    "stream": daemon_speed.time_stream,
    "idle": daemon_speed.time_idle_folder,
    "backlog": daemon_speed.time_backlog,
}


def main():
    parser = bench.build_parser(__doc__)
    parser.add_argument("--only", action="append", choices=[*PARTS, "ensemble"])
    options = parser.parse_args()
    data_set = options.data / "dibas8"
    bundle, images = bench.fold_model(data_set, 0, options.work), bench.held_out(data_set, 0)
    rows = []
    for part in options.only or [*PARTS, "ensemble"]:
        with tempfile.TemporaryDirectory() as folder:
            if part == "ensemble":
                rows += time_ensemble(bundle, options, images)
            else:
                rows += PARTS[part](bundle, Path(folder), images)
    print(bench.hardware() + "\n")
    print_table(["Work", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
