"""The pages: one file each, which loads nothing and runs no script but its own."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from csg_torch.report import palette, views, wording
from csg_torch.report.complexity_figures import MOST_PAIRS
from csg_torch.report.examples import map_points
from csg_torch.report.grid import severity_curves
from csg_torch.report.mixes import mix_changes
from csg_torch.report.svg import data_address, png_address, repeated
from csg_torch.report.text import printable, shortened

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity
    from csg_torch.report.results import Report


def report_page(report: "Report") -> str:
    heat = views.heat(report)
    rows = json.dumps(views.table_columns(report, heat), separators=(",", ":"))
    return _render(
        "report.html",
        script=files(__package__).joinpath("templates/table.js").read_text("utf-8"),
        report=report,
        run=report.run,
        answer=wording.answer(report),
        totals=views.totals(report),
        heat=heat,
        curves=severity_curves(report.table),
        spread=views.spread(report),
        class_scores=views.class_scores(report),
        mixes=mix_changes(report),
        notes=wording.notes(report),
        failures=wording.failures(report),
        rows=_base64(gzip.compress(rows.encode(), 3, mtime=0)),
    )


def complexity_page(result: "Complexity", figures: Mapping[str, bytes], kind: str) -> str:
    media = {"svg": "image/svg+xml", "png": "image/png"}[kind]
    return _render(
        "complexity.html",
        script="",
        result=result,
        run=result.run,
        answer=wording.complexity_answer(result),
        pairs=wording.overlapping_pairs(result, MOST_PAIRS),
        figures={name: data_address(media, content) for name, content in figures.items()},
        notes=[("The set", note) for note in result.run.reference_notes],
    )


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must not meet the page's."""
    style = "width:100%;height:760px;border:1px solid #dfe3e8;border-radius:6px;resize:vertical"
    return f'<iframe title="csg-torch" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _render(template: str, script: str, **values: Any) -> str:
    digest = _base64(hashlib.sha256(script.encode()).digest())
    return _environment().get_template(template).render(script=Markup(script), script_digest=digest, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": palette, "wording": wording, "map_points": map_points, "zip": zip}
    environment.filters |= {"short": shortened, "png": png_address, "dots": _dots, "number": "{:,}".format}
    environment.filters |= {"score": "{:.2f}".format, "percent": "{:.1%}".format, "tone": _tone}
    return environment


def _tone(csg: float) -> str:
    """The style of a cell with that score."""
    return _style(round(csg, 2))


@cache
def _style(csg: float) -> str:
    return f"background:{palette.shade(csg)};color:{palette.ink_on(csg)}"


def _dots(points: np.ndarray, mark: str) -> str:
    """From the unit square to one of 1,000."""
    return repeated(1000 * points, mark)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
