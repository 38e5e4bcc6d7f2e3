"""The commands, and their exit codes."""

import atexit
import gc
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import wraps
from itertools import zip_longest
from typing import Annotated, Any, NoReturn

import typer

from csg_torch import __version__
from csg_torch.cli import comparing, others, paper
from csg_torch.cli.gates import ShiftFound
from csg_torch.errors import InputError

SHIFT, BAD_INPUT, FAILURE, INTERRUPTED = 1, 2, 3, 130

_RAY_ADDRESS = re.compile(r"auto|local|[^-].*:\d+")


def _with_exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Within Typer, because it and Rich end some failures, such as a closed pipe, with the code that means shift."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except ShiftFound as error:
            _fail(str(error), SHIFT)
        except InputError as error:
            _fail(str(error), BAD_INPUT)
        except KeyboardInterrupt:
            _fail("Interrupted.", INTERRUPTED)
        except (Exception, SystemExit) as error:
            if os.environ.get("CSG_TRACEBACK"):
                traceback.print_exc()
            if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it ends.
                _fail("The output was closed before all of it was written.", FAILURE)
            if isinstance(error, OSError) and error.filename:
                _fail(f"{error.filename}: {error.strerror}.", FAILURE)
            _fail(f"{type(error).__name__}: {error} (set CSG_TRACEBACK=1 to see where)", FAILURE)

    return run


app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (others.demo, comparing.compare, others.fit, others.complexity, paper.paper, others.info):
    app.command()(_with_exit_codes(command))


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """How far image data has shifted from a reference, class by class. CSG is 1 for no shift and 0 for disjoint sets.

    Exit codes: 0 success, 1 a gate found shift, 2 bad input, 3 any other failure, 130 Ctrl-C.
    """
    if version:
        print(f"csg-torch {__version__}")


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
        app(with_ray_address(sys.argv[1:]), prog_name="csg")


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --ray is given one."""
    return [
        "--ray=local" if argument == "--ray" and not _RAY_ADDRESS.fullmatch(following) else argument
        for argument, following in zip_longest(arguments, arguments[1:], fillvalue="")
    ]


def _fail(message: str, code: int) -> NoReturn:
    _tell(message)
    sys.exit(code)


def _tell(message: str) -> None:
    from csg_torch.report.text import printable

    print(f"csg: {printable(message)}", file=sys.stderr)
