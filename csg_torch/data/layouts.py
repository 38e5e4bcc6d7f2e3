"""Recognising what a file or folder holds, from names alone where that is possible."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from csg_torch.data import suites
from csg_torch.data.array_files import ARCHIVES, Members, load_single_array, single_array_key
from csg_torch.data.cifar import cifar_sets
from csg_torch.data.image_files import files_source, holds_images, listing
from csg_torch.data.image_folders import is_context, open_image_folder
from csg_torch.data.members import companion, open_member, role_of, sets_of
from csg_torch.data.parts import TARGET_SPLITS, Layout, Target, are_splits
from csg_torch.data.pictures import is_image_name
from csg_torch.data.source import Source
from csg_torch.errors import InputError
from csg_torch.settings import LEAST_IMAGES

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_DEEPEST = 6
_PACKED = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z")


def split_path(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """`path#part`, unless a file has that whole name."""
    text = os.path.expanduser(given)  # noqa: PTH111 (a Path would take "" for ".")
    if os.path.exists(text):  # noqa: PTH110
        return Path(text), None
    for at in reversed([at for at, character in enumerate(text) if character == "#"]):
        if os.path.exists(text[:at]):  # noqa: PTH110
            return Path(text[:at]), text[at + 1 :]
    raise InputError(f"{text} does not exist." if text else "The path is empty.")


def path_layout(path: Path, part: str | None, as_target: bool) -> Layout:
    if path.is_dir() and part in ("flat", "classes"):
        return Layout.single(partial(open_image_folder, path, classes=part == "classes"))
    if path.is_dir() and part == "sets":
        folders, files = listing(path)
        return _suite(path, {name: _lazy(path / name) for name in [*folders, *filter(_is_data_name, files)]})
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        from csg_torch.data.tables import table_layout

        return table_layout(path, part)
    if not path.is_dir():
        layout = _file_layout(path, part)
    else:
        layout = _folder_layout(path, 0) or Layout.single(partial(open_image_folder, path))
        if as_target and part is None and layout.are_splits:
            splits = [split.name for split in layout.parts if (path / split.name).is_dir()]
            layout = Layout(contexts) if (contexts := suites.contexts(path, splits)) else layout
    return layout if part is None else layout.chosen(path, part)


def _file_layout(path: Path, part: str | None) -> Layout:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} is neither a plain file nor a folder.")
    if suffix in ARCHIVES:
        members = ARCHIVES[suffix](path)
        if part is not None and part in members:
            return Layout.named({part: partial(open_member, str(path), members, part)})
        sets = sets_of(str(path), members)
        if len(sets) > 1 and not are_splits(sets) and all(role_of(key)[0] is None for key in members):
            raise InputError(
                f"{path} has no array called 'images' or 'x'; it holds: {', '.join(members)}. "
                f"Call them 'images' and 'labels', or choose one: {path}#{next(iter(members))}"
            )
        return Layout.named(sets)
    if (key := single_array_key(path.name)) is not None:
        members = _arrays_in(path.parent, listing(path.parent).files) | {key: partial(load_single_array, path)}
        stacked = suites.stacked_severities(path.parent, members, [key] * (role_of(key)[0] is None))
        if stacked:
            return Layout([replace(target, name="") for target in stacked])
        return Layout.single(partial(_open_with_neighbours, path, members, key))
    if is_image_name(path.name):
        return Layout.single(partial(files_source, str(path), path.parent, [path.name]))
    kinds = " ".join([".npy", *ARCHIVES, *TABLE_SUFFIXES])
    advice = "Unpack it first." if suffix in _PACKED else f"Pass a folder, an IDX file, or one of: {kinds}"
    raise InputError(f"{path} is not of a kind that can be read. {advice}")


def _open_with_neighbours(path: Path, members: Members, key: str) -> Source:
    """A file of one array takes its labels from a file beside it."""
    labels = companion(str(path.parent), members, key, "labels")
    # Next to any file there may be a labels.npy that belongs to another.
    if labels is None or (
        role_of(labels)[1] != role_of(key)[1] and members[labels]().shape[:1] != members[key]().shape[:1]
    ):
        source = open_member(str(path), {"images": members[key]}, "images")
        return source.noted(*[f"{labels!r} beside it has another length, so it has no labels."] * bool(labels))
    found = {role: companion(str(path.parent), members, key, role) for role in ("labels", "groups", "classes")}
    arrays = {"images": members[key]} | {role: members[other] for role, other in found.items() if other is not None}
    return open_member(str(path), arrays, "images").noted(f"Its labels are {labels!r}, from the file beside it.")


def _arrays_in(folder: Path, files: list[str]) -> dict:
    """Of a file and its gzipped twin, the first."""
    keys = {name: single_array_key(name) for name in reversed(files)}
    return dict(sorted({key: partial(load_single_array, folder / name) for name, key in keys.items() if key}.items()))


def _is_data_name(name: str) -> bool:
    return Path(name).suffix.lower() in (*ARCHIVES, *TABLE_SUFFIXES) or single_array_key(name) is not None


def _folder_layout(folder: Path, depth: int) -> Layout | None:
    """None for a folder that is at most a tree of images, whose subfolders are then classes."""
    folders, files = listing(folder)
    if sets := cifar_sets(folder, files):
        return Layout.named(sets)
    has_splits = are_splits(folders) and (len(folders) > 1 or not holds_images(folder / folders[0]))
    if has_splits and not _arrays_in(folder, files):
        return Layout.named({name: partial(_open_one, folder / name) for name in folders})
    if depth > _DEEPEST or any(holds_images(folder / name) for name in folders):
        return None
    below = {name: listing(folder / name) for name in folders}
    inner = {name: _folder_layout(folder / name, depth + 1) for name in folders}
    trees = [name for name in folders if inner[name] is None and _has_images(folder / name)]
    found = {name: layout for name, layout in inner.items() if layout is not None}
    # A few pictures beside data files are previews, but a set of them is the data.
    if sum(map(is_image_name, files)) >= (LEAST_IMAGES if found else 1) and not trees:
        return None
    # Manifests and notes lie beside images and arrays, so tables count only where there is nothing else.
    others = [name for name in files if Path(name).suffix.lower() in ARCHIVES]
    own = _own_arrays(folder, files)
    if not (trees or found or others or own):
        others = [name for name in files if Path(name).suffix.lower() in TABLE_SUFFIXES]
    if own and not (trees or found or others):
        return own
    if trees and not _are_sets({name: below[name].folders for name in trees}):
        graded = any(part.severity is not None for layout in found.values() for part in layout.parts)
        if not graded and (len(trees) > 1 or not (others or found)):
            return None
    members = found | {name: Layout.single(partial(_open_set, folder, name, len(trees) > 1)) for name in trees}
    members = dict(sorted((members | {name: _lazy(folder / name) for name in others}).items()))
    if len(members) == 1 and not own and not suites.are_severities(members):
        (layout,) = members.values()
        if not any(part.severity is not None for part in layout.parts):
            return layout  # A wrapper, such as MNIST around raw
    if not members:
        return None
    if not own and others and are_splits(stems := {Path(name).stem: name for name in members}):
        return Layout.named({stem: partial(_open_one, folder / name) for stem, name in stems.items()})
    return Layout([*(own.parts if own else ()), *_suite(folder, members).parts])


def _has_images(folder: Path, depth: int = 0) -> bool:
    if holds_images(folder):
        return True
    return depth < _DEEPEST and any(_has_images(folder / name, depth + 1) for name in listing(folder).folders)


def _are_sets(subfolders: dict[str, list[str]]) -> bool:
    """Sets share the names of their classes. Classes with subfolders (a patient, a context) mostly do not."""
    if any(is_context(name, inner) for name, inners in subfolders.items() for inner in inners):
        return False
    if len(subfolders) == 1:
        return [name.lower() for name in next(iter(subfolders.values()))] != ["images"]
    times = Counter(name for names in subfolders.values() for name in names)
    shared = [name for name, count in times.items() if count > 1]
    if suites.are_severities(subfolders) and len(shared) == len(times):
        return shared != ["images"]
    return len(shared) > 1 and 2 * len(shared) > len(times)


def _own_arrays(folder: Path, files: list[str]) -> Layout | None:
    members = _arrays_in(folder, files)
    keys = [key for key in members if role_of(key)[0] in (None, "data")]
    if stacked := suites.stacked_severities(folder, members, keys):
        return Layout(stacked)
    paths = {single_array_key(name): folder / name for name in reversed(files)}
    rests = [role_of(key)[1] for key in keys]
    names = [
        rest if rests.count(rest) == 1 and (rest or len(keys) == 1) else k for k, rest in zip(keys, rests, strict=True)
    ]
    openers = {name: partial(_open_in_folder, paths[key], members, key) for name, key in zip(names, keys, strict=True)}
    if suites.are_severities(openers):
        return Layout([Target("", int(name), opener, True) for name, opener in openers.items()])
    return Layout.named(openers) if keys else None


def _open_in_folder(path: Path, members: Members, key: str) -> Source:
    source = _open_with_neighbours(path, members, key)
    return source if source.labels is None else replace(source, notes=())  # The whole folder was asked for.


def _open_set(folder: Path, name: str, among_others: bool) -> Source:
    source = open_image_folder(folder / name)
    if among_others and not suites.are_severities([name]):
        return source.noted(f"It was taken as one set of a suite. If {name} is a class, write {folder}#classes.")
    return source


def _lazy(path: Path) -> Layout:
    """A member of a suite, which fails alone if it cannot be read."""
    return Layout.single(partial(_open_one, path))


def _open_one(path: Path) -> Source:
    return path_layout(path, None, as_target=False).one(path, TARGET_SPLITS).open()


def _suite(folder: Path, members: dict[str, Layout]) -> Layout:
    if not members:
        raise InputError(f"{folder} holds no subfolders or data files to be its sets.")
    stems = {name: name if (folder / name).is_dir() else Path(name).stem for name in members}
    repeats, parts = Counter(stems.values()), []
    graded = suites.are_severities(list(repeats)) and len(repeats) == len(members)
    for name, layout in members.items():
        for part in [layout.one(folder / name, TARGET_SPLITS)] if layout.are_splits else layout.parts:
            if graded and not layout.is_suite:
                adapt = partial(suites.like_imagenet_c, part.open) if (folder / name).is_dir() else None
                parts.append(replace(part, name="", severity=int(stems[name]), adapt_reference=adapt))
            else:
                parts.append(part.under(stems[name] if repeats[stems[name]] == 1 else name))
    return Layout(parts)
