import warnings

import pytest

from deteval import InputError
from deteval.plots._style import (
    distinct_labels,
    finish,
    label_text,
    new_axes,
    save_figure,
    series_style,
)

NAMES = ["$5 to $10", r"$\frac$", "_background", "кошка", "猫", "bell\a", "x" * 500]


@pytest.mark.slow
def test_any_name_is_drawn_and_reaches_the_legend(tmp_path):
    ax = new_axes()
    for index, name in enumerate(NAMES):
        ax.plot([0, index], label=label_text(name), **series_style(index))
    assert len(ax.legend().get_texts()) == len(NAMES)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a missing glyph is a warning
        save_figure(finish(ax).figure, tmp_path / "chart.PNG")
    assert (tmp_path / "chart.PNG").read_bytes().startswith(b"\x89PNG")


def test_long_names_keep_both_ends():
    assert label_text("abcdefghijklmnop", 7) == "abc…nop"


def test_lines_differ_after_the_colours_run_out():
    assert len({tuple(series_style(index).values()) for index in range(28)}) == 28


def test_an_unknown_format_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        save_figure(new_axes().figure, tmp_path / "chart.doc")
    assert not list(tmp_path.iterdir())


def test_names_that_would_be_cut_alike_show_where_they_differ():
    names = [f"a very long beginning {word} and a very long ending" for word in ("red", "blue")]
    red, blue, *twins = distinct_labels([*names, "twin", "twin"], 24)
    assert "red" in red
    assert "blue" in blue
    assert twins == ["twin #3", "twin #4"]
