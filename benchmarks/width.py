"""Everyday jobs through Python and the command line, with default settings and the report saved.

The command line's time is that of a new process, with kernels cached; Python's is that of a call in a warm one.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import csg_torch as csg
from benchmarks import common
from benchmarks.folders import photographs
from benchmarks.scale import blotches

_COMMAND = "import sys, atexit; from csg_torch.cli.app import main; atexit.register(lambda: print({})); main()"
_PEAK = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0] if sys.platform == 'linux' else 'nan'"


def saved(path, images, labels=None):
    np.savez(path, images=images, **({} if labels is None else {"labels": labels}))
    return path.with_suffix(".npz")


def jpeg_folders(folder, width, height, count, classes):
    for index, image in enumerate(photographs(width, height, count)):
        (home := folder / str(index // 2 % 2) / str(index // 4 % classes)).mkdir(parents=True, exist_ok=True)
        image.save(home / f"{index}.jpg", quality=85)
    return folder / "0", folder / "1"


def jobs(folder, options):
    """Name, command, paths and settings."""
    rng = np.random.default_rng(0)
    train, test = (common.load(options.data, "cifar10", split) for split in ("train", "test"))
    pair = saved(folder / "a", train[0][:200]), saved(folder / "b", test[0][:200])
    yield "One pair of 200 images", "compare", pair, {}
    detector = csg.Detector(device=options.device).fit(train).save(folder / "detector")
    yield (
        "500 images against a saved detector",
        "compare",
        (detector, saved(folder / "c", *(x[:500] for x in test))),
        {},
    )
    if options.quick:
        return
    labels = [np.arange(1000).repeat(rng.integers(15, 100, 1000)) for _ in range(2)]
    sides = [saved(folder / f"classes{side}", blotches(y, side), y) for side, y in enumerate(labels)]
    yield "1,000 classes of 15 to 100 images", "compare", sides, {}
    yield "5,000 JPEGs of 500×375", "compare", jpeg_folders(folder / "small", 500, 375, 5000, 10), {}
    yield "200 JPEGs of 12 megapixels", "compare", jpeg_folders(folder / "large", 4000, 3000, 200, 1), {}
    mixing, labels = rng.normal(size=(64, 2048)), np.arange(5000) % 10
    sides = [saved(folder / name, np.float32(rng.normal(size=(5000, 64)) @ mixing), labels) for name in "de"]
    yield "5,000 features a side, 2,048 wide", "compare", sides, {}
    yield "The pair of 200, by ResNet-18 at 224 pixels", "compare", pair, {"embedding": "timm/resnet18.a1_in1k"}
    whole = common.load(options.data, "mnist", "train")
    yield f"Complexity of {len(whole[1]):,} images", "complexity", [saved(folder / "f", *whole)], {}


def by_command(arguments, **environment):
    command = [sys.executable, "-c", _COMMAND.format(_PEAK), *map(str, arguments)]
    output, seconds, _ = common.timed(lambda: subprocess.check_output(command, env=os.environ | environment, text=True))
    return seconds, float(output.split()[-1]) / 1000


def measure(name, command, paths, settings, folder, device):
    settings = settings | {"device": device}
    flags = [command, *paths, "--quiet", *(f"--{key}={value}" for key, value in settings.items())]
    seconds, peak = by_command([*flags, "--out", folder / "command"])
    python = common.timed(lambda: getattr(csg, command)(*paths, **settings).save(folder / "python"))[1]
    for path in (folder / "python").glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(folder / "command" / path.name))
    return {"job": name, "Python s": python, "command line s": seconds, "its peak MB": peak}


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    csg.compare(*(common.load(None, "", split) for split in ("train", "test")), device=options.device)
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        rows = [measure(*job, folder / f"out{at}", options.device) for at, job in enumerate(jobs(folder, options))]
        starts = {"csg --help": (["--help"], {})}
        if not options.quick:
            empty = dict.fromkeys(("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"), str(folder / "cache"))
            starts |= {"csg demo": (["demo", "-q"], {}), "csg demo, compiling its kernels": (["demo", "-q"], empty)}
        for name, (arguments, environment) in starts.items():
            seconds, peak = by_command(arguments, **environment)
            rows.append({"job": name, "command line s": seconds, "its peak MB": peak})
    common.show("Everyday jobs", rows)


if __name__ == "__main__":
    main()
