"""Memory and time on a suite of CIFAR-100-C's size, and the wait before a tree of ImageNet-C's shape is scored.

The images are synthetic, and take up to 3.1 GB of a temporary folder. Each suite is compared with the default settings
in a process of its own, and its report is saved.
"""

import os
import pickle
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image

import csg_torch as csg
from benchmarks import common
from csg_torch.corruptions.suites import SUITES
from csg_torch.errors import Cancelled

GOAL_MEGABYTES = 3000
NAMES = list(SUITES["cifar-c"].recipes)
SEVERITIES = range(1, 6)


def blotches(labels, seed):
    """uint8 [N,32,32,3] in 16 to 208: a pattern for each class, plus one for each image."""
    patterns = np.random.default_rng(0).integers(16, 112, (labels.max() + 1, 4, 4, 3), np.uint8)
    own = np.random.default_rng(seed).integers(0, 96, (len(labels), 8, 8, 3), np.uint8)
    return (patterns[labels].repeat(2, 1).repeat(2, 2) + own).repeat(4, 1).repeat(4, 2)


def write_cifar_c(folder, classes, files, each=100):
    """The reference, a suite that links to a tenth of the files, and the suite. A severity has `each` of a class."""
    labels = np.arange(5 * each * classes) % classes
    np.savez(folder / "train.npz", images=blotches(labels, 1), labels=labels)
    clean, rng = blotches(labels[: each * classes], 2), np.random.default_rng(3)
    np.savez(folder / "test.npz", images=clean, labels=labels[: len(clean)])
    suite, tenth = folder / "suite-C", folder / "tenth-C"
    suite.mkdir()
    tenth.mkdir()
    np.save(suite / "labels.npy", labels)
    for name in NAMES[:files]:
        noisy = [clean + rng.integers(0, 4 * severity, clean.shape, np.uint8) for severity in SEVERITIES]
        np.save(suite / f"{name}.npy", np.concatenate(noisy))
    for name in ["labels", *NAMES[: -(-files // 10)]]:
        os.link(suite / f"{name}.npy", tenth / f"{name}.npy")
    return folder / "train.npz", [tenth, suite]


def compare_suite(reference, suite, device, threads):
    torch.set_num_threads(threads)
    detector = csg.Detector(device=device).fit(reference)
    detector.compare(f"{suite}#{NAMES[0]}/1", page=False)  # Compiles or loads the kernels
    start, start_cpu, resident = time.perf_counter(), time.process_time(), [0]
    detector.progress = lambda _: resident.append(psutil.Process().memory_info().rss)
    report = detector.compare(suite, out=suite.with_name(f"{suite.name}-out"))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    peak = common.peak_megabytes(torch.device("cpu"))
    if report.table.csg.isna().any():
        raise SystemExit("Some rows were not scored.")
    return {
        "targets": len(report.results),
        "rows": len(report.table),
        "GB on disk": sum(path.stat().st_size for path in suite.iterdir()) / 1e9,
        "seconds": seconds,
        "a target": seconds / len(report.results),
        "CPU, a target": cpu_seconds / len(report.results),
        "MB while scoring": max(resident) / 1e6,
        "MB of results": len(pickle.dumps(report.results)) / 1e6,
        "peak MB": peak,
        f"goal of {GOAL_MEGABYTES} MB": "met" if peak <= GOAL_MEGABYTES else "missed",
    }


def write_imagenet_c(folder, classes):
    """50 images a class on each side. The 95 sets are links to one, whose classes link to the same files."""
    labels = np.arange(50 * (classes + 1)) // 50
    homes = [*(folder / "clean" / f"n{label:08}" for label in range(classes)), folder / "spare"]
    for index, (label, image) in enumerate(zip(labels, blotches(labels, 1), strict=True)):
        homes[label].mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((224, 224), Image.NEAREST).save(homes[label] / f"{index:08}.JPEG", quality=85)
    for home in homes[:-1]:
        shutil.copytree(homes[-1], folder / "corrupted" / home.name, copy_function=os.link)
    for name in NAMES:
        (folder / "ImageNet-C" / name).mkdir(parents=True)
        for severity in SEVERITIES:
            (folder / "ImageNet-C" / name / str(severity)).symlink_to(folder / "corrupted")
    return folder / "clean", folder / "ImageNet-C"


def wait_until(what, stage, call):
    """`call` is given a progress callback, which cancels it once the stage has done some work."""
    start, start_cpu = time.perf_counter(), time.process_time()
    with suppress(Cancelled):
        call(lambda state: not (state.stage == stage and state.done > 0))
        raise SystemExit(f"The stage {stage} never began.")
    return {"until": what, "seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - start_cpu}


def waits(reference, suite, device):
    def compare(progress):
        csg.compare(reference, suite, device=device, progress=progress, out=suite.with_name("first"))

    def compare_fitted(progress):
        detector.progress = progress
        detector.compare(suite, out=suite.with_name("second"))

    first = wait_until("training begins", "Training", compare)
    # Ten images a class are the fewest that are scored, and the wait does not depend on how many more there are.
    detector = csg.Detector(device=device, max_per_set=10).fit(reference)
    return [first, wait_until("a fitted detector embeds the first target's images", "Comparing", compare_fitted)]


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--files", type=int, default=len(NAMES), choices=range(1, 20), help="of 5 targets each")
    parser.add_argument("--only", choices=["memory", "start"])
    options = parser.parse_args()
    print(common.machine(options.device))
    if options.only != "start":
        # A new process starts with its parent's peak, so this one never holds the images either.
        fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as place, fresh:
            sizes = (2, 1) if options.quick else (100, options.files)
            reference, suites = fresh.submit(write_cifar_c, Path(place), *sizes).result()
            rows = [
                fresh.submit(compare_suite, reference, suite, str(options.device), torch.get_num_threads()).result()
                for suite in suites[options.quick :]
            ]
        common.show("A suite of CIFAR-100-C's shape", rows)
    if options.only != "memory":
        with tempfile.TemporaryDirectory() as place:
            classes = 2 if options.quick else 1000
            rows = waits(*write_imagenet_c(Path(place), classes), str(options.device))
        common.show(f"A tree of ImageNet-C's shape: 95 sets of {classes:,} classes, 50 images each", rows)


if __name__ == "__main__":
    main()
