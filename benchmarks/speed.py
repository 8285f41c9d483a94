"""`classify` beside the peer, in one run. Run it on a quiet machine."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bench
import gramscope
import peer
from gramscope.commands.terminal import print_table
from gramscope_training.evaluation.comparison import tiled_frame

SIZES = (2048, 1536), (640, 480), (1937, 1219), (4056, 3040)
ROUNDS, CALLS_A_ROUND = 5, 20


def medians_ms(calls, rounds=ROUNDS, calls_a_round=CALLS_A_ROUND):
    """The calls take turns, so that a drift in the machine's speed affects them alike."""
    durations = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.2)  # Lets the last runtime's threads go to sleep.
            call()
            for _ in range(calls_a_round):
                start = time.perf_counter()
                call()
                durations[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(each) for name, each in durations.items()}


def time_arrays(bundle, image, folder):
    model = gramscope.load(bundle)
    frames = {size: tiled_frame(image, *size) for size in SIZES}
    peers = peer.bare_int8_networks(frames[SIZES[0]], folder)
    portable = gramscope.load(bundle, runtime="onnxruntime")
    times = medians_ms(
        {
            **peers,
            **{size: lambda frame=frame: model.classify(frame) for size, frame in frames.items()},
            "portable": lambda: portable.classify(frames[SIZES[0]]),
        }
    )
    best_peer, usual = min(times[name] for name in peers), times[SIZES[0]]
    rows = [[f"The peer's bare INT8 network, {name}", times[name], ""] for name in peers]
    for ours, key in ((model, SIZES[0]), (portable, "portable")):
        name = f"model.classify, 2048×1536, {ours.choice.variant} on {ours.choice.runtime}"
        rows.append([name, times[key], f"{best_peer / times[key]:.1f}× the faster peer"])
    for width, height in SIZES[1:]:
        per_pixel = times[width, height] / (width * height) / (usual / (2048 * 1536))
        rows.append(
            [f"{width}×{height}", times[width, height], f"{per_pixel:.2f}× the time a pixel"]
        )
    return rows


def time_command(bundle, images, folder):
    (folder / "images").mkdir()
    for number, image in enumerate(images):
        shutil.copy(image, folder / "images" / f"{number}{image.suffix}")

    def classify(path):
        command = [sys.executable, "-m", "gramscope", "classify", bundle, path, "--json"]
        return lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    times = medians_ms({"one": classify(images[0]), "all": classify(folder / "images")}, 1, 3)
    each_ms = (times["all"] - times["one"]) / (len(images) - 1)
    return [
        ["gramscope classify, one JPEG, whole process", times["one"], ""],
        [f"The same, {len(images)} JPEGs", times["all"], f"{each_ms:.1f} ms for each further file"],
    ]


def main():
    options = bench.parse_arguments(__doc__)
    data_set = options.data / "dibas8"
    bundle, images = bench.fold_model(data_set, 0, options.work), bench.held_out(data_set, 0)
    with tempfile.TemporaryDirectory() as folder:
        rows = time_arrays(bundle, images[0], Path(folder))
        rows += time_command(bundle, images * 5, Path(folder))
    print(bench.hardware() + "\n")
    print_table(["Work", "ms", "Ratio"], [[name, f"{ms:.1f}", ratio] for name, ms, ratio in rows])


if __name__ == "__main__":
    main()
