"""Time and peak memory of `train` and `export` on dibas8, with cold caches."""

import os
import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import bench
from gramscope.images.finding import find_images


def enlarged(data_set, times, folder):
    """Copies that are turned and rolled round, so that none counts as a duplicate."""
    random = np.random.default_rng(0)
    for image in find_images(data_set):
        frame = cv2.imread(image)
        (folder / image.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            rolled = np.roll(frame[:: (-1) ** copy], random.integers(frame.shape[:2]), (0, 1))
            cv2.imwrite(folder / image.parent.name / f"{image.stem}-{copy}.jpg", rolled)
    return folder


def main():
    parser = bench.build_parser(__doc__)
    parser.add_argument("--times", type=int, default=1, help="multiply the data; for timing only")
    parser.add_argument("--epochs", help="by default the recipe's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, data_set = Path(name), options.data / "dibas8"
        if options.times > 1:
            data_set = enlarged(data_set, options.times, folder / "data")
        os.environ["GRAMSCOPE_CACHE_DIR"] = str(folder / "cache")
        epochs = ("--epochs", options.epochs) if options.epochs else ()
        for command in (
            ("train", data_set, "--out", folder / "run", *epochs),
            ("export", folder / "run", "--out", folder / "model.gsm"),
        ):
            start = time.monotonic()
            bench.gramscope(*command, state=folder)
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(
                f"{command[0]}: {time.monotonic() - start:.0f} s; so far "
                f"{used.ru_utime + used.ru_stime:.0f} s of CPU and {used.ru_maxrss / 1e6:.2f} GB"
            )
        print(f"Bundle: {(folder / 'model.gsm').stat().st_size / 1e6:.1f} MB; {bench.hardware()}")


if __name__ == "__main__":
    main()
