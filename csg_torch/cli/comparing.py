"""`csg compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import csg_torch
from csg_torch.cli.gates import Gates
from csg_torch.cli.options import Json, Out, Overwrite, Quiet, print_json, with_settings
from csg_torch.errors import InputError

if TYPE_CHECKING:
    from csg_torch.report.results import Report

Page = Annotated[bool, typer.Option(help="Write report.html and the figures to --out, beside the tables.")]


@with_settings
def compare(
    reference: Annotated[Path, typer.Argument(help="The images to compare with, or a detector from csg fit.")],
    targets: Annotated[list[Path] | None, typer.Argument(help="Sets to check, or whole suites.")] = None,
    *,
    out: Out = None,
    corrupt: Annotated[
        list[str] | None, typer.Option(help="Also score corrupted copies: cifar-c, mnist-c, or names with commas.")
    ] = None,
    severities: Annotated[str | None, typer.Option(help="Severities for --corrupt, such as 1,3,5.")] = None,
    frost_photos: Annotated[Path | None, typer.Option(help="Photographs for the frost corruption.")] = None,
    fail_on_shift: Annotated[
        bool, typer.Option("--fail-on-shift", help="Exit with 1 if anything has shifted.")
    ] = False,
    fail_below: Annotated[
        float | None, typer.Option(help="Exit with 1 if a class has shifted, and scores below this.", metavar="CSG")
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(
            help="Spread the targets over a Ray cluster: HOST:PORT, auto, or else one started here.",
            metavar="[ADDRESS]",
        ),
    ] = None,
    page: Page = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
    quiet: Quiet = False,
    settings: dict[str, Any],
) -> None:
    """Score each class of each target against the reference.

    With --out, the same command resumes after an interruption.
    """
    gates = Gates(fail_on_shift, fail_below)
    report = csg_torch.compare(
        reference,
        targets or None,
        corrupt=[name.strip() for names in corrupt for name in names.split(",")] if corrupt else None,
        severities=None if severities is None else _numbers(severities),
        frost_photos=frost_photos,
        out=out,
        overwrite=overwrite,
        page=page,
        ray=ray,
        progress=not quiet,
        **settings,
    )
    deliver(report, out, as_json)
    gates.apply(report)


def deliver(report: "Report", out: Path | None, as_json: bool) -> None:
    from csg_torch.cli import display

    if as_json:
        print_json(report.to_dict())
    else:
        display.show_report(report)
    if out is not None:
        display.show_saved(out)
    if failed := [result for result in report.results if result.error]:
        raise InputError(f"{len(failed)} of {len(report.results)} targets failed. The first: {failed[0].error}")


def _numbers(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise InputError(f"--severities must be numbers with commas between, such as 1,3,5, not {text!r}.")
    return [int(part) for part in text.split(",")]
