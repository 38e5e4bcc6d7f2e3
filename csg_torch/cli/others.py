"""`csg demo`, `csg fit`, `csg complexity` and `csg info`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import csg_torch
from csg_torch.cli.comparing import Page, deliver
from csg_torch.cli.options import Json, Out, Overwrite, Quiet, print_json, with_settings
from csg_torch.runtime.files import held, writable_file

_DEMO_CORRUPTIONS = ["gaussian_noise", "gaussian_blur", "contrast", "jpeg_compression"]


def demo_digits() -> list[tuple[Any, Any]]:
    """Two random halves, as (images, labels)."""
    import numpy as np
    import torch
    from sklearn.datasets import load_digits

    from csg_torch.data.form import resized
    from csg_torch.seeds import host_generator

    digits = load_digits()
    # The corruptions are made for 32 pixels and 255 levels; the digits have 8 and 16.
    images = resized(torch.from_numpy(digits.images[:, None] * (255 / 16)).round().byte(), 32, 32)
    halves = np.array_split(host_generator(0, "demo").permutation(len(images)), 2)
    return [(images[half], digits.target[half]) for half in halves]


@with_settings
def demo(
    *,
    out: Out = None,
    page: Page = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
    quiet: Quiet = False,
    settings: dict[str, Any],
) -> None:
    """Compare two halves of some digits, clean and corrupted."""
    reference, target = demo_digits()
    report = csg_torch.compare(
        reference,
        target,
        corrupt=_DEMO_CORRUPTIONS,
        severities=[1, 3, 5],
        out=out,
        overwrite=overwrite,
        page=page,
        progress=not quiet,
        **settings,
    )
    deliver(report, out, as_json)


@with_settings
def fit(
    reference: Annotated[Path, typer.Argument(help="The images that later sets will be compared with.")],
    *,
    out: Annotated[Path, typer.Option(help="The detector's file.", metavar="FILE")],
    for_target: Annotated[
        Path | None,
        typer.Option("--for", help="A suite, such as ImageNet-C, whose resize and crop to apply.", metavar="TARGET"),
    ] = None,
    thumbnails: Annotated[
        bool, typer.Option("--thumbnails", help="Keep some small reference pictures, for reports to show.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it is there.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
    settings: dict[str, Any],
) -> None:
    """Save a fitted reference, for compare to take in its place."""
    from csg_torch.cli import display

    writable_file(out, overwrite)  # Before the training
    detector = csg_torch.Detector(progress=not quiet, **settings).fit(reference, for_target=for_target)
    path = detector.save(out, thumbnails=thumbnails, overwrite=overwrite)
    fitted = detector.to_dict()
    if as_json:
        print_json(fitted)
    else:
        classes = f"{len(fitted['classes']):,} classes" if fitted["classes"] else "no labels"
        for line in (*fitted["reference_notes"], f"Fitted {reference}: {fitted['count']:,} items, {classes}."):
            display.say(line)
    display.show_saved(path)


@with_settings
def complexity(
    dataset: Annotated[Path, typer.Argument(help="A labelled set.")],
    *,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    quiet: Quiet = False,
    settings: dict[str, Any],
) -> None:
    """Measure how much the classes of one set overlap."""
    from csg_torch.cli import display

    with nullcontext() if out is None else held(out):
        result = csg_torch.complexity(dataset, progress=not quiet, **settings)
        if as_json:
            print_json(result.to_dict())
        else:
            display.show_complexity(result)
        if out is not None:
            result.save(out, overwrite=overwrite)
            display.show_saved(out)


def info(as_json: Json = False) -> None:
    """List devices and back ends, and say why one is unavailable."""
    from csg_torch.cli import display
    from csg_torch.cli.machine import describe_machine

    machine = describe_machine()
    if as_json:
        print_json(machine)
    else:
        display.show_machine(machine)
