"""Noise, defocus and JPEG of middling strength, applied to photographs at 224 pixels and at 12 megapixels.

A photograph that is too small for a size is mirrored to fill it, which keeps its detail. None is on both sides.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn import functional as F
from torch.utils.data import Dataset

import csg_torch as csg
from benchmarks import common
from benchmarks.alterations import resaved


def noisy(image):
    noise = np.random.default_rng(int(image[:, 0].sum())).standard_normal(image.shape, np.float32)
    return torch.from_numpy(noise).mul_(0.08 * 255).add_(image).round_().clamp_(0, 255).byte()


def defocused(image):
    """By a disk with a radius of 3 pixels."""
    disk = (torch.hypot(*torch.meshgrid([torch.arange(-3.0, 4)] * 2, indexing="ij")) <= 3).float()
    padded = F.pad(image[None].float(), [3] * 4, "reflect")
    return F.conv2d(padded, (disk / disk.sum()).expand(3, 1, 7, 7), groups=3)[0].round_().byte()


CHANGES = {"none": torch.clone, "noise": noisy, "defocus": defocused, "JPEG 50": lambda x: resaved(x[None], 50)[0]}


class Photographs(Dataset):
    def __init__(self, paths, size, change):
        self.paths, self.size, self.change = paths, size, change

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        (width, height), photo = self.size, Image.open(self.paths[index]).convert("RGB")
        pixels = np.asarray(ImageOps.fit(photo, self.size) if max(self.size) <= min(photo.size) else photo)
        missing = [(0, max(height - pixels.shape[0], 0)), (0, max(width - pixels.shape[1], 0)), (0, 0)]
        return self.change(torch.from_numpy(np.pad(pixels, missing, "symmetric")[:height, :width]).permute(2, 0, 1))


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--photos", type=Path, required=True, help="a folder of 200 or more JPEG photographs")
    options = parser.parse_args()
    paths = sorted(path for path in options.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    paths, rows = np.random.default_rng(0).permutation(np.array(paths)), []
    for size, count in [((224, 224), 12)] if options.quick else [((224, 224), 100), ((4000, 3000), 40)]:
        count = min(count, len(paths) // 2)
        targets = {name: Photographs(paths[-count:], size, change) for name, change in CHANGES.items()}
        summary = csg.compare(Photographs(paths[:count], size, torch.clone), targets, device=options.device).summary
        found = summary[["target", "csg", "p_value", "shifted", "shift_in"]]
        rows += found.assign(size="{}×{}".format(*size), photographs=count).to_dict("records")
    common.show("Photographs (goal: every change is flagged)", rows)


if __name__ == "__main__":
    main()
