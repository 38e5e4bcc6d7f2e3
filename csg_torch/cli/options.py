"""Options that several commands share, declared once."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from csg_torch.errors import InputError

Out = Annotated[Path | None, typer.Option(help="Folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace other results that are there.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]

_COUNT_OR_ALL = ("samples", "max_per_set")
_SETTINGS: dict[str, tuple[type, str]] = {
    "preset": (str, "default, paper or paper-text."),
    "embedding": (str, "autoencoder, pixels, a torchvision model, timm/NAME, or a .pt2 file from torch.export."),
    "layer": (str, "The network's layer whose output is compared, such as layer3."),
    "input_size": (int, "Side in pixels of the images that the network gets. Smaller is faster."),
    "residual": (bool, "Add the residual spectrum, which sees noise and blur, to the autoencoder's code."),
    "projection": (str, "tsne, none, or another library's t-SNE: sklearn or tsnecuda."),
    "neighbors": (str, "auto, torch or faiss. All find the same neighbours."),
    "balance": (bool, "Use equal numbers of images a side."),
    "deduplicate": (bool, "Score one image of each group of repeats."),
    "pool_severities": (bool, "Score a target's severities as one set."),
    "score_all": (bool, "Give every image a culprit score, not only those drawn."),
    "k": (int, "Neighbours of each query: 20, or fewer for small classes, unless set."),
    "samples": (str, "Queries a side and class, or 'all'."),
    "max_per_set": (str, "Most images a side and class, or 'all'."),
    "alpha": (float, "The false discovery rate of the verdicts."),
    "seed": (int, "Seed of every random draw."),
    "device": (str, "auto, cpu, cuda or cuda:N."),
    "max_memory": (str, "Memory for batches, such as 4GB. By default, what is free."),
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each setting. It receives those that were used, as `settings`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _SETTINGS if (value := arguments.pop(name)) is not None}
        given |= {name: _count_or_all(name, given[name]) for name in _COUNT_OR_ALL if name in given}
        command(**arguments, settings=given)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "settings"]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(help=text, show_default=False)],
        )
        for name, (kind, text) in _SETTINGS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return run


def _count_or_all(name: str, text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise InputError(f"--{name.replace('_', '-')} must be a number or 'all', not {text!r}.")
    return None if text == "all" else int(text)


def print_json(content: object) -> None:
    print(json.dumps(content), flush=True)  # A closed pipe must fail here, where it gets its exit code.
