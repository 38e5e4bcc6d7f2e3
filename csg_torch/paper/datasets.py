"""The paper's three datasets: where they are published, and how they are found in a folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchvision.datasets import CIFAR10, CIFAR100, MNIST

from csg_torch.corruptions.suites import SUITES
from csg_torch.data.opening import find_targets, open_source
from csg_torch.data.source import Source
from csg_torch.errors import InputError
from csg_torch.paper.downloads import Download, fetched, unpacked
from csg_torch.runtime.progress import Callback

SPLITS = ("train", "test")


@dataclass(frozen=True)
class Dataset:
    name: str
    sizes: tuple[int, int]  # Of its splits
    classes: int
    side: int  # Of its images, in pixels
    clean_folder: str
    clean_files: tuple[Download, ...]  # One archive of that folder, or the files in it
    suite: str
    suite_folder: str
    suite_archive: Download
    figures: tuple[str, str]  # Scores by class, and their spread


def _zenodo(record: int, name: str, sha256: str) -> Download:
    return Download(f"https://zenodo.org/record/{record}/files/{name}", "sha256", sha256)


DATASETS = {
    "mnist": Dataset(
        "mnist",
        (60_000, 10_000),
        10,
        28,
        "MNIST/raw",
        tuple(Download(MNIST.mirrors[0] + name, "md5", md5) for name, md5 in MNIST.resources),
        "mnist-c",
        "mnist_c",
        _zenodo(3239543, "mnist_c.zip", "af9ee8c6a815870c7fdde5af84c7bf8db0bcfa1f41056db83871037fba70e493"),
        ("figure_5a", "figure_5b"),
    ),
    "cifar10": Dataset(
        "cifar10",
        (50_000, 10_000),
        10,
        32,
        CIFAR10.base_folder,
        (Download(CIFAR10.url, "md5", CIFAR10.tgz_md5),),
        "cifar-c",
        "CIFAR-10-C",
        _zenodo(2535967, "CIFAR-10-C.tar", "c72763e101c723b7c507b96205f7e938912a5d587376173b825850cf3cb876a7"),
        ("figure_6a", "figure_6b"),
    ),
    "cifar100": Dataset(
        "cifar100",
        (50_000, 10_000),
        100,
        32,
        CIFAR100.base_folder,
        (Download(CIFAR100.url, "md5", CIFAR100.tgz_md5),),
        "cifar-c",
        "CIFAR-100-C",
        _zenodo(3555552, "CIFAR-100-C.tar", "30ee6543a1bfd049fa33834b7c1ada301e7064b7fbe8fc38340eb8b62ced4b33"),
        ("figure_7", "figure_8"),
    ),
}


def open_splits(dataset: Dataset, given: Sequence[Any]) -> list[Source]:
    """Checked, because another dataset's images would get this one's claims."""
    splits = [open_source(source, f"the {split} set") for source, split in zip(given, SPLITS, strict=True)]
    for source in splits:
        classes = 0 if source.labels is None else len(source.labels.classes)
        if classes != dataset.classes or source.shape[1:] != (dataset.side, dataset.side):
            raise InputError(
                f"{source.name} is not {dataset.name}, which has {dataset.classes} classes of {dataset.side}-pixel "
                f"images: it has {classes} classes, and items of shape {list(source.shape)}."
            )
    return splits


def official_suite(dataset: Dataset, data: Path, progress: Callback) -> dict[str, Any]:
    """Its corruptions, as targets of `compare`."""
    folder = unpacked(dataset.suite_archive, data / dataset.suite_folder, progress)
    found: dict[str, dict[int | None, Source]] = {}
    for target in find_targets(folder):
        if target.name in SUITES[dataset.suite].recipes:
            found.setdefault(target.name, {})[target.severity] = target.open()
    if missing := [name for name in SUITES[dataset.suite].recipes if name not in found]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. Remove the folder, and it is unpacked again.")
    return {name: found[name].get(None, found[name]) for name in SUITES[dataset.suite].recipes}


def clean_paths(dataset: Dataset, data: Path, generate: bool, progress: Callback) -> list[str | Path]:
    """Names that say which dataset they hold come first, because one folder may serve all three."""
    identity = data / dataset.suite_folder / "identity"
    if dataset.suite == "mnist-c" and not generate:
        unpacked(dataset.suite_archive, identity.parent, progress)
    for pair in ([data / f"{dataset.name}_{split}{suffix}" for split in SPLITS] for suffix in (".npz", "")):
        if all(map(os.path.exists, pair)):
            return [*pair]
    folder = data / dataset.clean_folder
    if identity.is_dir():
        return [f"{identity}#{split}" for split in SPLITS]
    if not folder.is_dir():
        for pair in ([data / f"{split}{suffix}" for split in SPLITS] for suffix in (".npz", "")):
            if all(map(os.path.exists, pair)):
                return [*pair]
    if len(dataset.clean_files) == 1:
        unpacked(dataset.clean_files[0], folder, progress)
    else:
        for download in dataset.clean_files:
            if not (folder / download.name).with_suffix("").exists():
                fetched(download, folder, progress)
    return [f"{folder}#{split}" for split in SPLITS]
