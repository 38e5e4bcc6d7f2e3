"""A fitted reference as a safetensors file: tensors, and a JSON description of the rest. Nothing is pickled."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from csg_torch import __version__
from csg_torch.data.form import Form
from csg_torch.data.labels import Labels
from csg_torch.data.values import Values
from csg_torch.embedding.base import Features, Pixels
from csg_torch.embedding.choice import choose_embedding
from csg_torch.engine.reference import Reference
from csg_torch.errors import InputError
from csg_torch.runtime.tensors import bytes_of
from csg_torch.settings import EXPORT_SUFFIX, Settings

FORMAT_VERSION = 1

_MARK = "csg-torch detector"  # The one key of the header's metadata. Its value is "<format version>:<checksum>".
_OF_THE_MACHINE = ("device", "max_memory")
_FREE = (
    *_OF_THE_MACHINE,
    "alpha",
    "balance",
    "deduplicate",
    "k",
    "neighbors",
    "pool_severities",
    "projection",
    "samples",
)
_STATE = "embedding."


class Saved(NamedTuple):
    reference: Reference
    thumbnails: dict[int, np.ndarray] | None


def to_bytes(reference: Reference, settings: Settings, thumbnails: Mapping[int, np.ndarray] | None = None) -> bytes:
    tensors = _tensors(reference, settings)
    if thumbnails:
        tensors["thumbnails"] = torch.from_numpy(np.concatenate([picture.ravel() for picture in thumbnails.values()]))
        tensors["thumbnail_places"] = torch.tensor([(index, *picture.shape) for index, picture in thumbnails.items()])
    return safetensors.torch.save(tensors, {_MARK: f"{FORMAT_VERSION}:{checksum(tensors)}"})


def holds_the_data(reference: Reference) -> bool:
    return isinstance(reference.embedding, Pixels | Features)


def fit_digest(reference: Reference, settings: Settings) -> str:
    return checksum(_tensors(reference, settings))


def checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(bytes_of(tensor))
    return digest.hexdigest()


def lasting_settings(settings: Settings) -> dict[str, Any]:
    """Those that results depend on, as JSON. A user's module stands as None."""
    values = {name: value for name, value in vars(settings).items() if name not in _OF_THE_MACHINE}
    return values | {"embedding": settings.embedding if isinstance(settings.embedding, str) else None}


def is_detector(given: Any) -> bool:
    """By the start of the file, so that it may have any name, and a truncated one is still recognised."""
    if not isinstance(given, str | os.PathLike) or not (path := Path(given).expanduser()).is_file():
        return False
    try:
        with path.open("rb") as file:
            return f'"__metadata__":{{"{_MARK}"'.encode() in file.read(128)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read(path: Path, given: Mapping[str, Any]) -> tuple[Settings, dict[str, Tensor]]:
    """The file's settings with those `given`, and its checked tensors."""
    tensors = checked_tensors(path)
    stored = _description(tensors)["settings"]
    if stored["embedding"] is None and not isinstance(given.get("embedding"), torch.nn.Module):
        raise InputError(f"{path} was fitted with a module of your own. Pass it again: load(path, embedding=module).")
    for name in given.keys() & stored.keys() - set(_FREE):
        value = os.fspath(given[name]) if isinstance(given[name], os.PathLike) else given[name]
        if value != stored[name] and not (name == "embedding" and _may_replace(stored[name], value)):
            raise InputError(
                f"{path} was fitted with {name}={stored[name]!r}, not {value!r}. To change it, fit a new detector."
            )
    return Settings.resolve(**{**stored, **given}), tensors


def restore(tensors: Mapping[str, Tensor], settings: Settings, device: torch.device) -> Saved:
    found = _description(tensors)
    form = Form(**found["form"] | {"shape": tuple(found["form"]["shape"]), "values": Values(**found["form"]["values"])})
    state = {name: _laid_out(tensors[_STATE + name], strides, device) for name, strides in found["strides"].items()}
    features = tensors["features"].to(device)
    reference = Reference(
        name=found["name"],
        count=found["count"],
        form=form,
        notes=found["notes"],
        labels=found["labels"] and Labels(codes=tensors["codes"].numpy(), **found["labels"]),
        class_counts=tensors["class_counts"].numpy(),
        embedding=choose_embedding(form, settings, state),
        trained=found["trained"],
        indices=tensors["indices"].numpy(),
        names=None if found["names"] is None else np.array(found["names"], dtype=object),
        groups=None if found["groups"] is None else np.array(found["groups"], dtype=str),
        features=features,
        fingerprints=tensors["fingerprints"].to(device) if "fingerprints" in tensors else features,
    )
    return Saved(reference, _thumbnails(tensors) if "thumbnails" in tensors else None)


def _laid_out(tensor: Tensor, strides: list[int], device: torch.device) -> Tensor:
    """The file holds weights in row order, and a convolution rounds otherwise when their layout differs."""
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=device).copy_(tensor)


def _tensors(reference: Reference, settings: Settings) -> dict[str, Tensor]:
    labels, state = reference.labels, reference.embedding.state()
    description = {
        "written_by": __version__,
        "settings": lasting_settings(settings),
        "name": reference.name,
        "count": reference.count,
        "form": asdict(reference.form),
        "notes": reference.notes,
        "labels": labels and {name: value for name, value in vars(labels).items() if name != "codes"},
        "trained": reference.trained,
        "strides": {name: part.stride() for name, part in state.items()},
        "names": None if reference.names is None else reference.names.tolist(),
        "groups": None if reference.groups is None else reference.groups.tolist(),
    }
    tensors = {
        "description": torch.frombuffer(bytearray(json.dumps(description).encode()), dtype=torch.uint8),
        "codes": torch.tensor(reference.codes),
        "class_counts": torch.tensor(reference.class_counts),
        "indices": torch.tensor(reference.indices),
        "features": reference.features,
        **{_STATE + name: part.detach().clone() for name, part in state.items()},
    }
    if not reference.form.is_features:
        tensors["fingerprints"] = reference.fingerprints
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def _description(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    return json.loads(tensors["description"].numpy().tobytes())


def checked_tensors(path: Path) -> dict[str, Tensor]:
    if not is_detector(path):
        raise InputError(f"{path} {'is not a saved detector' if path.exists() else 'does not exist'}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            version, _, expected = file.metadata()[_MARK].partition(":")
            if version.isdecimal() and int(version) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and csg-torch {__version__} reads up to {FORMAT_VERSION}. "
                    "Upgrade csg-torch."
                )
            # Copied, because a mapped file could be changed under a detector that is in use.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"The detector {path} is damaged: {error}.") from error
    if checksum(tensors) != expected:
        raise InputError(f"The detector {path} is damaged: its content does not match its checksum.")
    return tensors


def _may_replace(stored: str | None, given: Any) -> bool:
    """A module, or a network's file that has moved. Its weights are checked when the embedding is restored."""
    return stored is None or (stored.endswith(EXPORT_SUFFIX) and str(given).endswith(EXPORT_SUFFIX))


def _thumbnails(tensors: Mapping[str, Tensor]) -> dict[int, np.ndarray]:
    places = tensors["thumbnail_places"]
    parts = tensors["thumbnails"].split(places[:, 1:].prod(1).tolist())
    return {index: part.view(shape).numpy() for (index, *shape), part in zip(places.tolist(), parts, strict=True)}
