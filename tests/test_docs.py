"""The docs' examples run, page by page, and their links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

import csg_torch as csg
from tests.samples import digit_halves

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)))
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"csg": csg, "np": np, "torch": torch}
    for name, (images, labels) in zip(("train", "test"), digit_halves(), strict=True):
        names[name] = images[:, 0].numpy().copy(), labels.copy()
        np.savez(f"{name}.npz", images=names[name][0], labels=labels)
    for code in examples(page):
        exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / name if name else PAGES[page]
        assert path.exists(), name
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
