"""The paper's claims, on tables of scores that are made to meet or to break them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csg_torch.corruptions import SUITES
from csg_torch.paper.claims import in_order, suite_claims


def as_printed(dataset):
    """Scores [class, corruption] that follow the paper's text."""
    if dataset == "mnist":
        scores = pd.DataFrame(0.02, range(10), ["clean", *SUITES["mnist-c"].recipes])
        scores[["clean", "impulse_noise", "shot_noise", "spatter", "dotted_line"]] = 0.95
        scores[["zigzag", "rotate", "shear", "canny_edges"]] = 0.8, 0.5, 0.5, 0.3
        ends = {"zigzag": (0, 1, 0.94, 0.4), "rotate": (0, 7, 0.7, 0.35), "shear": (4, 3, 0.65, 0.4)}
        for name, (highest, lowest, *values) in {**ends, "canny_edges": (5, 1, 0.44, 0.1)}.items():
            scores.loc[[highest, lowest], name] = values
        return scores
    scores = pd.DataFrame(0.81, range(int(dataset.removeprefix("cifar"))), ["clean", *SUITES["cifar-c"].recipes])
    scores[list(scores.filter(like="blur"))] = 0.9
    scores[list(scores.filter(like="noise"))] = 0.85
    scores[["elastic_transform", "pixelate", "jpeg_compression"]] = 0.88
    scores[["snow", "brightness", "frost"]] = 0.72, 0.7, 0.57
    if dataset == "cifar100":
        scores.loc[[57, 58]] /= 2
    return scores


def failing(dataset, scores):
    claims = suite_claims(dataset, scores)
    return claims.claim[~claims.holds.fillna(False)].tolist()


@pytest.mark.parametrize("dataset", ["mnist", "cifar10", "cifar100"])
def test_the_papers_own_figures_meet_every_claim(dataset):
    assert failing(dataset, as_printed(dataset)) == []


@pytest.mark.parametrize(
    ("dataset", "classes", "corruption", "score", "broken"),
    [
        ("mnist", [6], "spatter", 0.86, []),
        ("mnist", [6], "spatter", 0.84, ["spatter: lowest class"]),
        ("mnist", range(10), "fog", 0.16, ["fog: mean"]),
        ("mnist", [2], "shear", 0.72, ["shear: highest class", "shear: spread between classes"]),
        ("cifar10", [3], "fog", 0.55, ["Largest spread between classes"]),
        ("cifar10", range(10), "frost", 0.78, ["Lowest"]),
        ("cifar100", range(100), "snow", 0.6, ["snow: mean"]),
        ("cifar100", [57], slice(None), 0.85, ["pear: share of the mean"]),
    ],
)
def test_a_changed_score_breaks_the_claims_about_it(dataset, classes, corruption, score, broken):
    scores = as_printed(dataset)
    scores.loc[list(classes), corruption] = score
    assert failing(dataset, scores) == broken


def test_classes_are_found_by_their_usual_names():
    assert failing("mnist", as_printed("mnist").rename(index=lambda digit: f"{digit} - digit")) == []
    named = as_printed("cifar100").rename(index=lambda at: {57: "Pear", 58: "pickup truck"}.get(at, f"class {at}"))
    assert failing("cifar100", named) == []


def test_a_claim_with_no_score_neither_holds_nor_fails():
    claims = suite_claims("mnist", as_printed("mnist").assign(rotate=np.nan))
    of_rotate = claims.claim.str.startswith("rotate")
    assert claims.holds[of_rotate].isna().all()
    assert claims.holds[~of_rotate].all()


@given(values=st.lists(st.floats(0, 1), min_size=3, max_size=6))
def test_the_gap_of_an_order_is_its_worst_inversion(values):
    inversions = [later - values[at] for at in (0, 1) for later in values[at + 1 :]]
    assert in_order("", pd.Series(values), [0], [1]).gap == max(0, *inversions)
