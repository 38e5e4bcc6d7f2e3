"""Reading a folder of JPEGs, against torchvision's ImageFolder and DataLoader.

Both list the folder and give every image as a uint8 tensor with its label, from files in the page cache.
The peer runs with no workers and with one a thread, and the faster counts.
"""

import hashlib
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import PILToTensor

from benchmarks import common
from csg_torch.data.opening import open_source

GOAL = 2
CASES = {  # Width, height, files, and the peer's batch
    "32×32, as CIFAR": (32, 32, 10_000, 256),
    "64×64, as Tiny-ImageNet-C": (64, 64, 6_000, 256),
    "224×224, as ImageNet-C": (224, 224, 3_000, 64),
    "500×375, as ImageNet": (500, 375, 1_000, 32),
    "12 megapixels": (4000, 3000, 12, 1),
}
_DISTINCT = 50


def photographs(width, height, count):
    """Random parts of scikit-learn's two photographs. A larger size is tiled from them, so it keeps their detail."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    for index in range(count):
        photo = photos[index % 2]
        tiled = np.tile(photo, (height // photo.shape[0] + 1, width // photo.shape[1] + 1, 1))
        top, left = rng.integers(tiled.shape[0] - height + 1), rng.integers(tiled.shape[1] - width + 1)
        yield Image.fromarray(tiled[top : top + height, left : left + width])


def write_folder(folder, width, height, count, classes=10):
    """Quality 85, as ImageNet-C's files have."""
    for label in range(classes):
        (folder / f"n{label:04}").mkdir(parents=True)
    paths = [folder / f"n{index % classes:04}" / f"{index:06}.JPEG" for index in range(count)]
    for index, image in enumerate(photographs(width, height, min(count, _DISTINCT))):
        image.save(paths[index], quality=85)
        for path in paths[index + _DISTINCT :: _DISTINCT]:
            path.write_bytes(paths[index].read_bytes())


def ours(folder):
    source = open_source(folder, "the folder")
    for indices, images in source.read(np.arange(source.count)):
        yield images, source.labels.codes[indices]


def theirs(folder, batch, workers):
    return DataLoader(ImageFolder(folder, PILToTensor()), batch, num_workers=workers)


def digest(batches):
    state = hashlib.sha256()
    for images, labels in batches:
        for image, label in zip(images, labels.tolist(), strict=True):
            state.update(image.numpy().tobytes() + bytes([label]))
    return state.hexdigest()


def seconds(batches, repeats):
    """On the clock (median and range), and of CPU in this process and its workers."""
    before = sum(os.times()[:4])
    _, median, spread = common.timed(lambda: sum(len(images) for images, _ in batches()), repeats)
    return median, spread, (sum(os.times()[:4]) - before) / repeats


def measure(name, width, height, count, batch, repeats):
    with tempfile.TemporaryDirectory() as place:
        write_folder(folder := Path(place), width, height, count, min(count, 10))
        if digest(ours(folder)) != digest(theirs(folder, batch, 0)):
            raise SystemExit(f"{name}: the pixels or labels differ from torchvision's.")
        own, spread, own_cpu = seconds(partial(ours, folder), repeats)
        peers = [seconds(partial(theirs, folder, batch, workers), repeats) for workers in (0, torch.get_num_threads())]
    lead = min(peer[0] for peer in peers) / own
    return {
        "images": name,
        "files": count,
        "seconds": own,
        "range": spread,
        "peer, no workers": peers[0][0],
        "peer, workers": peers[1][0],
        "lead": lead,
        f"goal of {GOAL}×": "met" if lead >= GOAL else "missed",
        "lead in CPU time over workers": peers[1][2] / max(own_cpu, 0.01),
    }


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(torch.device("cpu")))
    share, repeats = (50, 1) if options.quick else (1, 3)
    rows = [
        measure(name, width, height, max(count // share, 1), batch, repeats)
        for name, (width, height, count, batch) in CASES.items()
    ]
    common.show("Reading a folder of JPEGs", rows)


if __name__ == "__main__":
    main()
