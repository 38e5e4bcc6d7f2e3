"""Image files as a source, and the listing of a folder's files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csg_torch.data.ahead import reading_ahead
from csg_torch.data.digests import digest_of, file_stamp
from csg_torch.data.items import item_source
from csg_torch.data.pictures import is_image_name, read_picture
from csg_torch.data.source import Source, require_count
from csg_torch.errors import InputError
from csg_torch.runtime.files import JOURNAL

_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_MARKS_OF_RESULTS = (JOURNAL, "records.npz", "layout.npz")
OTHER_IMAGES = (".heic", ".heif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr")


class Listing(NamedTuple):
    """Sorted names, without what is hidden or left by an operating system, and without folders of results."""

    folders: list[str]
    files: list[str]


def files_source(name: str, root: str | os.PathLike[str], paths: Sequence[str]) -> Source:
    """`paths` are absolute or start from `root`, and are the images' ids."""
    names = np.array(paths, dtype=object)
    start = str(Path(root).absolute())  # The working folder may change before the files are read.

    def place(index: int) -> str:
        return os.path.join(start, names[index])  # noqa: PTH118 (a Path for each of a million files is slow)

    source = item_source(name, len(names), reading_ahead(lambda index: read_picture(place(index))), names)
    source.content_digest = lambda: digest_of(file_stamp(place(index)) for index in range(len(names)))
    return source


def paths_source(name: str, paths: Sequence[str | os.PathLike[str]]) -> Source:
    return files_source(name, ".", [Path(path).expanduser().as_posix() for path in paths])


def listing(folder: str | Path) -> Listing:
    found = Listing([], [])
    for entry in _entries(folder):
        if not entry.is_dir():
            found.files.append(entry.name)
        elif not any(os.path.exists(f"{entry.path}/{mark}") for mark in _MARKS_OF_RESULTS):  # noqa: PTH110
            found.folders.append(entry.name)
    return Listing(sorted(found.folders), sorted(found.files))


def holds_images(folder: Path) -> bool:
    """Directly. It stops at the first."""
    return any(is_image_name(entry.name) and not entry.is_dir() for entry in _entries(folder))


def list_images(folder: str | Path) -> list[str]:
    """Paths from the folder, at any depth, in the order of torchvision's `ImageFolder`. Links are followed."""
    found: list[str] = []

    def walk(inner: str, above: frozenset[str]) -> None:
        place = f"{folder}/{inner}"
        real = os.path.realpath(place)
        if real in above:  # A link back up the tree
            return
        folders, files = listing(place)
        found.extend(inner + name for name in _images_among(files))
        if found:
            require_count(str(folder), len(found))
        for name in folders:
            walk(f"{inner}{name}/", above | {real})

    walk("", frozenset())
    return found


def _images_among(files: list[str]) -> list[str]:
    """Formats that cannot be read are listed too, so that they are counted, unless one that can lies beside them."""
    images = list(filter(is_image_name, files))
    if len(images) == len(files):
        return images
    stems = {name.rpartition(".")[0] for name in images}
    others = [name for name in files if name.lower().endswith(OTHER_IMAGES) and name.rpartition(".")[0] not in stems]
    return sorted(images + others)


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _LITTER)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be read: {error.strerror}.") from error
