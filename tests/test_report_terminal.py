"""The answer in words, and the summary in a terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import csg_torch as csg
from benchmarks.report import suite_report
from csg_torch.cli import display
from csg_torch.report import wording
from csg_torch.report.text import printable, shortened
from tests import reports
from tests.reports import AWKWARD, CONTROLS, by_hand
from tests.samples import blobs

STEADY = {"cat": (0.99, 0.6), "dog": (0.97, 0.4)}
ONE_MOVED = {"cat": (0.99, 0.6), "dog": (0.55, 1e-9)}
BOTH_MOVED = {"cat": (0.1, 1e-9), "dog": (0.3, 1e-9)}


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Reads what an 80-column terminal was sent, without our own bold."""
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    return lambda: re.sub(r"\x1b\[[01]m", "", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("targets", "title", "detail"),
    [
        ({"day": STEADY}, "No shift was found.", "The mean CSG is 0.98."),
        ({"night": ONE_MOVED}, "night has shifted.", "The shift is large, and in 1 of 2 classes: dog (0.55)."),
        (
            {"fog": BOTH_MOVED},
            "fog has shifted.",
            "very large in the worst. CSG is lowest in cat (0.10) and dog (0.30)",
        ),
        ({"day": STEADY, "night": ONE_MOVED}, "1 of 2 targets has shifted: night.", "No shift was found in day."),
        ({"night": ONE_MOVED, "fog": BOTH_MOVED}, "2 of 2 targets have shifted.", "in fog (0.20) and night (0.77)."),
        (
            {"day": STEADY, "lost": "gone"},
            "There is no verdict for 1 of 2 targets.",
            "Failed, and so not checked: lost",
        ),
        ({"day": {"cat": (0.2, None)}}, "There is no verdict for day.", "The CSG is 0.20."),
        ({"day": {"cat": (None, None)}}, "Nothing could be scored.", "1 class could not be scored: cat."),
        ({"a": {"cat": (0.9, 0.04)}, "b": STEADY}, "No shift was found.", "by chance among 2 targets: a."),
    ],
)
def test_the_answer_says_what_shifted_how_much_and_where(targets, title, detail):
    answer = wording.answer(by_hand(**targets))
    assert answer.title == title
    assert detail in " ".join(answer.details + answer.cautions)


def test_one_target_gets_a_line_for_each_class(terminal):
    display.show_report(by_hand(night=ONE_MOVED | {"eel": (None, None)}))
    lines = [" ".join(line.split()) for line in terminal().splitlines()]
    assert "cat 50 / 40 0.990 0.95 to 1.00 0.6 no" in lines
    assert "dog 50 / 40 0.550 0.51 to 0.59 1e-09 yes" in lines
    assert "For eel: too few images" in lines
    assert "night has shifted." in lines
    assert lines[-2].startswith("Low CSG means a large shift")


@pytest.mark.parametrize("kind", reports.ALL_KINDS)
def test_every_summary_fits_a_screen(terminal, kind):
    report = reports.ALL_KINDS[kind]()
    display.show_report(report)
    lines = terminal().splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 50
    assert wording.answer(report).title in lines
    assert all(map(str.isprintable, lines + repr(report).splitlines()))


def test_complexity_lists_only_the_pairs_that_overlap(terminal):
    display.show_complexity(reports.complexity("cat", "lynx", "dog", "ship"))
    printed = terminal()
    assert re.search(r"cat +lynx +0\.\d{3}", printed)
    assert "ship" not in printed
    apart = csg.complexity(blobs([20, 20], 0), k=3)
    display.show_complexity(apart)
    assert "No two classes overlap." in terminal()
    assert "Most confused" not in apart.to_html()


def test_a_whole_suite_gets_a_line_for_each_corruption(terminal):
    report = suite_report(30, images=2)
    display.show_report(report)
    lines = [line.replace("*", "").split() for line in terminal().splitlines()]
    assert len(lines) < 50
    assert ["fog", *map("{:.3f}".format, report.summary.query("target == 'fog'").csg)] in lines


@pytest.mark.parametrize("names", [dict(zip(AWKWARD, AWKWARD, strict=True)), CONTROLS], ids=["markup", "controls"])
def test_names_stay_text(capsys, names):
    display.show_report(reports.named(*names))
    printed = capsys.readouterr().out
    assert all(shortened(name, 22) in printed for name in names.values())
    display.show_complexity(reports.complexity(*names))
    printed += capsys.readouterr().out
    assert all(map(str.isprintable, printed.split("\n")))
    for name, shown in names.items():
        display.say(name)
        assert capsys.readouterr().out == f"{shown}\n"


@given(st.text(st.characters()), st.integers(3, 40))
def test_any_name_becomes_short_and_printable(name, most):
    assert len(shortened(name, most)) <= most
    assert shortened(name, most).isprintable()
    assert (printable(name) == name) == name.isprintable()
