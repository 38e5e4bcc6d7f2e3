"""A folder of images as one source: with a subfolder a class, or without labels."""

from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np

from csg_torch.data.image_files import OTHER_IMAGES, files_source, list_images, listing
from csg_torch.data.labels import parse_labels
from csg_torch.data.pictures import SUFFIXES, is_image_name
from csg_torch.data.source import Source
from csg_torch.errors import InputError

_PLAIN_NAMES = {"images", "image", "imgs", "img", "jpegimages"}  # As the only subfolder, it is not a class.


def open_image_folder(folder: Path, classes: bool | None = None) -> Source:
    """`classes` says whether subfolders are classes, where that is not to be told from the folder."""
    paths = list_images(folder)
    folders, files = listing(folder)
    if not any(map(is_image_name, paths)):
        raise InputError(f"{folder} holds no images ({' '.join(SUFFIXES)}) and no data files.{_hint(folder)}")
    loose = sum("/" not in path for path in paths)
    tops = [path.partition("/")[0] for path in paths[loose:]]
    overlooked = loose if classes is None else 0
    if classes is None:
        if tops and loose >= len(tops):
            raise InputError(
                f"{folder} has {loose:,} images of its own and {len(tops):,} in subfolders. "
                f"Write {folder}#flat for all as one set without labels, or {folder}#classes for the subfolders alone."
            )
        classes = bool(tops) and not (tops[0] == tops[-1] and tops[0].lower() in _PLAIN_NAMES)
    if not classes:
        source = files_source(str(folder), folder, paths)
        tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))]
        return source.noted(
            *(f"It was read without labels. If {name} has them, pass that file." for name in tables[:1])
        )
    if not tops:
        raise InputError(f"{folder} has no subfolders of images to be its classes.")
    paths, repeats = _without_context_repeats(paths[loose:])
    source = files_source(str(folder), folder, paths)
    source.overlooked = overlooked
    # An empty folder is a class with no images, which keeps its number; a folder of other files is not a class.
    filled = set(tops)
    names = [name for name in folders if name in filled or not any(listing(folder / name))]
    number_of = {name: number for number, name in enumerate(names)}
    numbers = np.array([number_of[path.partition("/")[0]] for path in paths])
    source.labels = parse_labels(f"The classes of {folder}", numbers, len(paths), names)
    return source.noted(
        *[f"Images outside its class folders were left out: {loose:,}."] * bool(loose),
        *[f"Images in several contexts were used once; repeats left out: {repeats:,}."] * bool(repeats),
    )


def is_context(class_name: str, name: str) -> bool:
    """MetaShift's `dog/dog(shelf)`."""
    return name.startswith(f"{class_name}(") and name.endswith(")")


def _without_context_repeats(paths: list[str]) -> tuple[list[str], int]:
    firsts: dict[tuple[str, str], str] = {}
    for path in paths:
        parts = path.split("/")
        if len(parts) != 3 or not is_context(parts[0], parts[1]):
            return paths, 0
        firsts.setdefault((parts[0], parts[2]), path)
    return list(firsts.values()), len(paths) - len(firsts)


def _hint(folder: Path) -> str:
    folders, files = listing(folder)
    names = [*files, *(name for inner in folders[:3] for name in listing(folder / inner).files)]
    for suffix, _ in Counter(PurePosixPath(name).suffix.lower() for name in names).most_common():
        if suffix in OTHER_IMAGES:
            return f" Convert its {suffix} files to PNG."
    return ""
