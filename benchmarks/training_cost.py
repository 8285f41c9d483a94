"""Time and peak memory of `train` and `export` on dibas8, with default settings and cold caches."""

import os
import resource
import tempfile
import time
from pathlib import Path

import bench


def main():
    options = bench.parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["GRAMSCOPE_CACHE_DIR"] = str(folder / "cache")
        for command in (
            ("train", options.data / "dibas8", "--out", folder / "run"),
            ("export", folder / "run", "--out", options.work / "dibas8.gsm"),
        ):
            start = time.monotonic()
            bench.gramscope(*command, state=folder)
            print(f"{command[0]}: {time.monotonic() - start:.0f} s")
    peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"Peak memory: {peak_kb / 1e6:.2f} GB; {bench.hardware()}")


if __name__ == "__main__":
    main()
