"""The commands, and their exit codes."""

import os
import sys
import traceback
from typing import Annotated

import typer

from csg_torch import __version__
from csg_torch.cli import comparing, others, paper
from csg_torch.errors import InputError

BAD_INPUT, FAILURE = 2, 3

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (others.demo, comparing.compare, others.complexity, paper.paper, others.info):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """How far image data has shifted from a reference, class by class. CSG is 1 for no shift and 0 for disjoint sets.

    Exit codes: 0 success, 1 a gate found shift, 2 bad input, 3 any other failure.
    """
    if version:
        print(f"csg-torch {__version__}")


def main() -> None:
    try:
        app(prog_name="csg")
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except Exception as error:
        if os.environ.get("CSG_TRACEBACK"):
            traceback.print_exc()
        _fail(f"{type(error).__name__}: {error} (set CSG_TRACEBACK=1 to see where)", FAILURE)


def _fail(message: str, code: int) -> None:
    from csg_torch.cli.display import printable

    print(f"csg: {printable(message)}", file=sys.stderr)
    sys.exit(code)
