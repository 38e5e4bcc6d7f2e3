"""Whole suites against the goals for an H100: warm, from files in the page cache, with no page or figures.

The images are synthetic, in the numbers and layouts of MNIST-C, CIFAR-10-C and CIFAR-100-C, and take 6.3 GB of a
temporary folder. A CPU takes a sample: one corruption of each suite.
"""

import tempfile
from pathlib import Path

import numpy as np

import csg_torch as csg
from benchmarks import common
from benchmarks.scale import NAMES, blotches, write_cifar_c
from benchmarks.width import by_command
from csg_torch.corruptions import SUITES

COMMAND_LINE_GOAL = 6  # Seconds more, for each command


def write_mnist_c(folder, classes, files, each):
    """The reference, and the suite with its clean set."""
    rng = np.random.default_rng(0)
    labels = {"train": np.arange(6 * each * classes) % classes, "test": np.arange(each * classes) % classes}
    images = {split: blotches(y, len(y))[:, 2:30, 2:30, :1] for split, y in labels.items()}
    for at, name in enumerate(["identity", *list(SUITES["mnist-c"].recipes)[:files]]):
        (home := folder / "mnist_c" / name).mkdir(parents=True)
        for split in ("test",) if at else labels:
            np.save(
                home / f"{split}_images.npy", images[split] + rng.integers(0, 1 + 2 * at, images[split].shape, "u1")
            )
            np.save(home / f"{split}_labels.npy", labels[split])
    return folder / "mnist_c" / "identity", {"suite": folder / "mnist_c"}


def write_cifar(folder, classes, files, each):
    folder.mkdir()
    reference, (_, suite) = write_cifar_c(folder, classes, files, each)
    return reference, {"suite": suite, "clean": folder / "test.npz"}


def measure(name, preset, goal, suites, device):
    def job():
        return [csg.compare(reference, targets, preset=preset, device=device).table for reference, targets in suites]

    job()
    common.forget_peak(device)
    tables, seconds, spread = common.timed(job, 3 if device.type == "cuda" else 1)
    if any(table.csg.isna().any() for table in tables):
        raise SystemExit(f"{name}: some rows were not scored.")
    flags = f"--preset={preset}", f"--device={device}", "--quiet"
    commands = [by_command(["compare", reference, *targets.values(), *flags])[0] for reference, targets in suites]
    row = {"job": name, "preset": preset, "rows": sum(map(len, tables)), "seconds": seconds, "range": spread}
    row |= {"peak MB": common.peak_megabytes(device), "a command, s more": (sum(commands) - seconds) / len(commands)}
    return row | ({"goal": goal, "its goal": COMMAND_LINE_GOAL} if device.type == "cuda" else {})


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    files = len(NAMES) if options.device.type == "cuda" and not options.quick else 1
    sizes = [(2, 20)] * 3 if options.quick else [(10, 1000), (10, 1000), (100, 100)]
    with tempfile.TemporaryDirectory() as place:
        suites = [
            write(Path(place) / str(at), classes, files, each)
            for at, (write, (classes, each)) in enumerate(zip([write_mnist_c, *[write_cifar] * 2], sizes, strict=True))
        ]
        reference, targets = suites[-1]
        jobs = [
            ("The paper's validations", "paper", 3, suites[:2] if options.quick else suites),
            ("The paper's validations", "paper-text", 15, suites),
            ("CIFAR-100-C", "default", 4, [(reference, {"suite": targets["suite"]})]),
        ]
        rows = [measure(*job, options.device) for job in jobs[: 1 if options.quick else None]]
    common.show(f"Whole suites, with {files} of up to {len(NAMES)} corruptions", rows)


if __name__ == "__main__":
    main()
