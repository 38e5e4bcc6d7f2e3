"""Reports for the tests of tables, figures, pages and the terminal."""

from functools import cache

import numpy as np
from PIL import Image

import csg_torch as csg
from csg_torch.records import Row, Run, TargetResult
from tests.samples import blobs, digit_halves, noisy

# Each would mean something to HTML, XML, Jinja, matplotlib, TeX, Rich, a terminal or a spreadsheet.
AWKWARD = [
    "<img src=x onerror=alert(1)>",
    "<script>alert(1)<!--",
    "\"'><b>&amp; {{ 7*7 }}",
    r"$\frac{a$ $x^2$ 5%_#",
    "[bold]a[link=x] :smile:",
    "=1+1",
    "@SUM(A1,B1)",
    "猫 é",
]
CONTROLS = {
    "\x1b[2Jgone": r"\x1b[2Jgone",
    "a\x00b\n": r"a\x00b\n",
    "\u202egnp": r"\u202egnp",
    "caf\udce9": r"caf\udce9",
}


@cache
def suite():
    """Real digits: 4 classes, clean and with two corruptions at three severities."""
    options = {"corrupt": ["gaussian_noise", "contrast"], "severities": [1, 3, 5], "max_per_set": 30}
    return csg.compare(*digit_halves(), embedding="pixels", **options)


@cache
def one_row():
    (reference, _), (target, _) = digit_halves()
    return csg.compare(reference[:40], noisy(target[:40], 120), embedding="pixels")


@cache
def named(*names):
    """The names are those of both the classes and the targets, whose mix of classes has changed."""
    sizes = [[30] * len(names), [150] + [20] * (len(names) - 1)]
    (ours, our_codes), (theirs, their_codes) = blobs(sizes[0], 0), blobs(sizes[1], 1, shift=4)
    reference, target = (ours, [names[c] for c in our_codes]), (theirs, [names[c] for c in their_codes])
    return csg.compare(reference, dict.fromkeys(names, target), projection="none")


@cache
def complexity(*names):
    """Of four classes or more. The first two overlap most, the third lies near them, and the rest are far away."""
    codes = np.repeat(np.arange(len(names)), 40)
    centres = np.array([0, 0.5, 3, *(20 * np.arange(1, len(names) - 2))])
    points = np.random.default_rng(0).normal(size=(len(codes), 3))
    points[:, 0] += centres[codes]
    return csg.complexity((points, [names[code] for code in codes]))


def from_folders(root, names):
    """One class, in which the target's files with these names are the furthest from the reference."""
    (ours, _), (theirs, _) = digit_halves()
    files = {f"reference/{at}": image for at, image in enumerate(ours[:24])}
    files |= {f"target/{at}": image for at, image in enumerate(theirs[:16])}
    files |= {f"target/{name}": image for name, image in zip(names, noisy(255 - theirs[-len(names) :]), strict=True)}
    for name, image in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image[0].numpy()).save(root / f"{name}.png")
    return csg.compare(root / "reference", root / "target", embedding="pixels")


def by_hand(**targets):
    """Each target is {label: (csg, p-value)}, or the error that it failed with."""

    def result(name, rows):
        if isinstance(rows, str):
            return TargetResult(name, None, error=rows, unchecked_share=1.0)
        return TargetResult(name, None, [row(label, *scores) for label, scores in rows.items()])

    def row(label, score, p_value):
        notes = ["too few images"] if score is None else []
        return Row(label, 50, 40, notes, 20, score, None if p_value is None else 0.02, p_value)

    run = Run("train", [], one_row().settings, "CPU", {"csg-torch": csg.__version__})
    return csg.Report(run, [result(*pair) for pair in targets.items()])


def troubled():
    """Every way of having no answer."""
    return by_hand(
        partly={"cat": (0.3, 1e-9), "dog": (None, None)},
        untested={"cat": (0.5, None), "dog": (0.6, None)},
        broken="broken.npz is damaged.",
    )


ALL_KINDS = {
    "one row": one_row,
    "suite": suite,
    "troubled": troubled,
    "all failed": lambda: by_hand(broken="broken.npz is damaged."),
    "nothing scored": lambda: by_hand(tiny={"cat": (None, None), "dog": (None, None)}),
    "awkward names": lambda: named(*AWKWARD),
    "control characters": lambda: named(*CONTROLS),
}
