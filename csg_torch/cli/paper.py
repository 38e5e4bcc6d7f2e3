"""`csg paper`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from csg_torch.cli.options import Json, Out, Overwrite, Quiet, print_json, with_settings

if TYPE_CHECKING:
    from csg_torch.paper.results import Reproduction

# Short enough for 80 columns
_HEADINGS = {
    "mean_csg": "Mean",
    "lowest_csg": "Lowest",
    "lowest_class": "Class",
    "highest_csg": "Highest",
    "highest_class": "Class",
    "metashift_distance": "Distance",
    "paper_csg": "Paper CSG",
    "csg": "CSG",
    "paper_seconds": "Paper s",
}


@with_settings
def paper(
    dataset: Annotated[str, typer.Argument(help="mnist, cifar10, cifar100 or metashift.")],
    *,
    data: Annotated[
        Path | None, typer.Option(help="Folder of the datasets. Missing ones are downloaded to it.", metavar="DIR")
    ] = None,
    out: Out = None,
    generate: Annotated[
        bool, typer.Option("--generate", help="Corrupt the test set here, in place of the official archive.")
    ] = False,
    train: Annotated[Path | None, typer.Option(help="The clean training set, in any form that compare reads.")] = None,
    test: Annotated[Path | None, typer.Option(help="The clean test set, likewise.")] = None,
    frost_photos: Annotated[Path | None, typer.Option(help="Photographs for the frost of --generate.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    quiet: Quiet = False,
    settings: dict[str, Any],
) -> None:
    """Run the paper's validations, and set each of its claims beside the value found. The preset is `paper`."""
    from csg_torch.cli import display
    from csg_torch.paper import reproduce

    result = reproduce(
        dataset,
        data,
        out=out,
        generate=generate,
        train=train,
        test=test,
        frost_photos=frost_photos,
        overwrite=overwrite,
        progress=not quiet,
        **settings,
    )
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)
    if out is not None:
        display.show_saved(out)


def _show(result: "Reproduction") -> None:
    from csg_torch.cli import display

    content = result.to_dict()
    for records in (content["table"], content["claims"]):
        headings = [_HEADINGS.get(name, name.capitalize()) for name in records[0]]
        display.show_table(headings, ([_cell(value) for value in record.values()] for record in records))
    for note in result.notes:
        display.say(note)
    display.say(result.headline, "bold")
    display.say(f"Preset {result.report.settings['preset']}, on {result.report.run.device}.")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else value
