"""Every setting, its check, and the presets."""

import math
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from csg_torch.errors import InputError, require_choice
from csg_torch.extras import require_back_ends

DEFAULT_K = 20
LEAST_IMAGES = 10  # On each side, for a class to be scored
MOST_UNCHECKED = 0.1  # The share of a target past which the report warns, and a gate cannot pass
ONE_CLASS = "all"  # The label of the one row where a side has no labels

EVERY_IMAGE = {"residual": False, "balance": False, "deduplicate": False, "max_per_set": None}
_AS_PUBLISHED = {**EVERY_IMAGE, "samples": 250, "pool_severities": True}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {**_AS_PUBLISHED, "embedding": "pixels", "projection": "none"},
    "paper-text": _AS_PUBLISHED,
}
BUILT_IN_EMBEDDINGS = ("autoencoder", "pixels")
TIMM_PREFIX = "timm/"
EXPORT_SUFFIX = ".pt2"
_LARGEST_INPUT_SIZE = 4096
PROJECTIONS = ("tsne", "none", "sklearn", "tsnecuda")
NEIGHBOR_SEARCHES = ("auto", "torch", "faiss")


@dataclass(frozen=True)
class Settings:
    """The values of the `default` preset. docs/settings.md describes each."""

    preset: str = "default"
    embedding: Any = "autoencoder"
    layer: str | None = None
    input_size: int | None = None
    residual: bool = True
    projection: str = "tsne"
    neighbors: str = "auto"
    balance: bool = True
    deduplicate: bool = True
    pool_severities: bool = False
    score_all: bool = False
    k: int | None = None
    samples: int | None = None
    max_per_set: int | None = 1000
    alpha: float = 0.05
    seed: int = 0
    device: str = "auto"
    max_memory: int | None = None

    @classmethod
    def resolve(cls, **given: Any) -> "Settings":
        """The preset's values, replaced by those given, and checked."""
        for name in given:
            require_choice("setting", name, [field.name for field in fields(cls)])
        require_choice("preset", preset := given.get("preset", "default"), PRESETS)
        values = {**vars(cls()), **PRESETS[preset], **given}
        values["embedding"] = _checked_embedding(values["embedding"])
        for name in ("layer", "input_size"):
            if values[name] is not None and values["embedding"] in BUILT_IN_EMBEDDINGS:
                raise InputError(f"{name} needs a network as the embedding, not {values['embedding']!r}.")
        if (layer := values["layer"]) is not None and not (isinstance(layer, str) and layer):
            raise InputError(f"layer must be a name from named_modules(), such as 'layer3', not {layer!r}.")
        require_choice("projection", values["projection"], PROJECTIONS)
        require_choice("neighbors", values["neighbors"], NEIGHBOR_SEARCHES)
        for name in ("residual", "balance", "deduplicate", "pool_severities", "score_all"):
            if not isinstance(values[name], Hashable) or values[name] not in (True, False):
                raise InputError(f"{name} must be True or False, not {values[name]!r}.")
            values[name] = bool(values[name])
        if values["embedding"] != "autoencoder":
            if given.get("residual"):
                raise InputError("residual needs the autoencoder embedding.")
            values["residual"] = False
        for name, least in (("k", 1), ("samples", 1), ("max_per_set", LEAST_IMAGES), ("input_size", 1)):
            if values[name] is not None:
                values[name] = checked_integer(name, values[name], least)
        if (values["input_size"] or 0) > _LARGEST_INPUT_SIZE:
            raise InputError(f"input_size must be {_LARGEST_INPUT_SIZE} or less, not {values['input_size']}.")
        if not isinstance(alpha := values["alpha"], Real) or not 0 < float(alpha) < 1:
            raise InputError(f"alpha must be between 0 and 1, not {alpha!r}.")
        values["alpha"] = float(alpha)
        values["seed"] = checked_integer("seed", values["seed"])
        values["device"] = str(values["device"])
        values["max_memory"] = checked_bytes(values["max_memory"])
        require_back_ends(values["projection"], values["neighbors"], values["device"])
        return cls(**values)


def _checked_embedding(value: Any) -> Any:
    """A name, a module, or the absolute path of an exported model."""
    if isinstance(value, str | os.PathLike):
        value = os.fspath(value)
        if value.endswith(EXPORT_SUFFIX):
            return str(Path(value).expanduser().absolute())
        if value in BUILT_IN_EMBEDDINGS or value.startswith(TIMM_PREFIX):
            return value
        from torchvision import models

        if value in (names := models.list_models(models)):
            return value
        close = get_close_matches(value, [*BUILT_IN_EMBEDDINGS, *names], n=1)
        problem = f"Unknown embedding {value!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    else:
        from torch import nn

        if isinstance(value, nn.Module):
            return value
        problem = f"embedding cannot be a {type(value).__name__}."
    raise InputError(
        f"{problem} Choose autoencoder, pixels, a torchvision classifier such as resnet18, {TIMM_PREFIX}NAME, "
        f"a {EXPORT_SUFFIX} file from torch.export.save or, in Python, an nn.Module."
    )


def checked_integer(name: str, value: object, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or (least is not None and int(value) < least):
        raise InputError(f"{name} must be an integer{'' if least is None else f' of {least} or more'}, not {value!r}.")
    return int(value)


def checked_bytes(value: object) -> int | None:
    """max_memory, from a number of bytes or text such as '2GB' or '512 MiB'."""
    if value is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if match is not None:
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        if 1 <= (size := float(match[1]) * (1024 if match[3] else 1000) ** power) < math.inf:
            return round(size)
    raise InputError(f"max_memory must be a positive number of bytes or a size such as '2GB', not {value!r}.")
