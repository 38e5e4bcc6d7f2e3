"""A folder of results: what is written, what is cleared away, and what is said when it cannot be read."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csg_torch.errors import InputError
from csg_torch.records import Run
from csg_torch.report.drawing import Drawing
from csg_torch.report.svg import to_svg
from csg_torch.runtime.files import write_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = ("svg", "png")


def figure_files(drawings: Mapping[str, Drawing], kind: str) -> dict[str, bytes]:
    if kind == "svg":
        return {name: to_svg(drawing) for name, drawing in drawings.items()}
    from csg_torch.report.plotting import to_png

    return {name: to_png(drawing) for name, drawing in drawings.items()}


def figure_objects(drawings: Mapping[str, Drawing]) -> dict[str, "Figure"]:
    from csg_torch.report.plotting import to_figure

    return {name: to_figure(drawing) for name, drawing in drawings.items()}


def in_folder(drawn: Mapping[str, bytes], kind: str) -> dict[str, bytes]:
    """Drawn figures, by their paths in a folder of results."""
    return {_figure_path(name, kind): content for name, content in drawn.items()}


def schema(name: str) -> dict[str, Any]:
    return json.loads(resources.files(__package__).joinpath(f"schemas/{name}.schema.json").read_bytes())


def save(
    folder: str | os.PathLike[str], files: Mapping[str, str | bytes], overwrite: bool, page: str, figures: Sequence[str]
) -> Path:
    """The first file identifies the results. When they replace others, no page or figure of those stays."""
    contents = {
        name: content.encode(errors="backslashreplace") if isinstance(content, str) else content
        for name, content in files.items()
    }
    replaces = overwrite and (Path(folder).expanduser() / next(iter(files))).is_file()
    path = write_results(folder, contents, overwrite)
    if replaces:
        for name in {page, *figure_paths(figures)} - set(files):
            if (path / name).is_file():
                (path / name).unlink()
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give the folder of a saved report.") from error
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def read_results(path: Path, name: str, version: int) -> tuple[dict[str, Any], Run]:
    with reading(path):
        content = json.loads(path.read_bytes())
        require_format(path, content, name, version)
        return content, Run(**{field.name: content[field.name] for field in fields(Run)})


def require_format(path: Path, content: Any, name: str, version: int) -> None:
    if not isinstance(content, dict) or content.get("format") != name:
        raise InputError(f"{path} is not a {name}.")
    if content["format_version"] > version:
        raise InputError(
            f"{path} was written by a newer csg-torch, in format {content['format_version']}; "
            f"this one reads up to {version}. Upgrade it."
        )


def figure_paths(names: Sequence[str]) -> list[str]:
    return [_figure_path(name, kind) for name in names for kind in FIGURE_FORMATS]


def _figure_path(name: str, kind: str) -> str:
    return f"figures/{name}.{kind}"
