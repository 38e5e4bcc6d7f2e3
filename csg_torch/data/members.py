"""Which of a file's named arrays are images, and which their labels: `x_train`, `test_images`, `y`, and so on."""

import re
from collections.abc import Callable, Collection
from functools import partial

from csg_torch.data.array_files import Members
from csg_torch.data.arrays import array_source
from csg_torch.data.source import Source
from csg_torch.errors import InputError

_PICTURES = ("images", "image", "imgs", "img", "pixel_values")
ROLES = {
    "classes": ("classes", "class_names", "classnames", "label_names", "target_names"),
    "groups": ("groups", "group"),
    "labels": ("labels", "label", "y", "targets", "target", "class", "fine_labels", "fine_label", "arr_1"),
    "data": (*_PICTURES, "x", "data", "features", "embeddings", "embedding", "arr_0"),
}


def role_of(key: str) -> tuple[str | None, str]:
    """The role that a key names, and the rest of the key, which names its set."""
    for role, words in ROLES.items():
        if key.lower() in words:
            return role, ""
    for role, words in ROLES.items():
        word = "|".join(words)
        if match := re.fullmatch(rf"(?:{word})[-_. ](.+)|(.+?)[-_. ](?:{word})", key, re.IGNORECASE):
            return role, match[1] or match[2]
    return None, key


def sets_of(name: str, members: Members) -> dict[str, Callable[[], Source]]:
    """By the name of each set, such as "train", or "" for a file's only one."""
    roles = {key: role_of(key) for key in members}
    labelled = {rest for role, rest in roles.values() if role == "labels"}
    keys = [key for key, (role, rest) in roles.items() if role == "data" or (role is None and rest in labelled)]
    keys = keys or [key for key, (role, _) in roles.items() if role is None]
    if not keys:
        raise InputError(f"{name} has no array of images or features; it holds: {', '.join(members) or 'nothing'}.")
    rests = [roles[key][1] for key in keys]
    return {
        rest if rests.count(rest) == 1 else key: partial(open_member, name, members, key)
        for key, rest in zip(keys, rests, strict=True)
    }


def companion(name: str, members: Collection[str], key: str, role: str) -> str | None:
    """The key of the labels, groups or class names that go with an array."""
    own_role, own_set = role_of(key)
    for wanted in (own_set, "") if role == "classes" or own_role is None else (own_set,):
        found = [other for other in members if role_of(other) == (role, wanted) and other != key]
        if len(found) > 1:
            raise InputError(f"{name} has both {found[0]!r} and {found[1]!r}, and either could be its {role}.")
        if found:
            return found[0]
    return None


def open_member(name: str, members: Members, key: str) -> Source:
    keys = [companion(name, members, key, role) for role in ("labels", "groups", "classes")]
    labels, groups, classes = (None if other is None else members[other]() for other in keys)
    if labels is None and classes is not None:
        raise InputError(f"{name} has {keys[2]!r}, which names classes, but no labels. Call the labels 'labels'.")
    own_set = role_of(key)[1]
    source = array_source(f"{name}#{own_set}" if own_set else name, members[key](), labels, groups, classes)
    unused = [other for other in members if other != key and role_of(other)[0] is None]
    if labels is None and unused:
        return source.noted(
            f"It has no array called 'labels', so it has no classes. Not used: {', '.join(unused[:5])}."
        )
    return source
