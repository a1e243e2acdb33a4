"""A table fits a line of 100 columns, and loses nothing by it."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from deteval._utils.display import Table, as_lines

CELLS = st.text("ab /犬", max_size=8) | st.text("ab /犬", min_size=30, max_size=130)


def lines_of(*rows, left=(0,)):
    return list(as_lines([Table(rows, left)]))


def test_a_long_name_goes_on_in_the_next_line():
    assert lines_of(["class", "AP"], ["x" * 100, "0.5000"], ["cat", "1.0000"]) == [
        "class".ljust(92) + "      AP",
        "x" * 92 + "  0.5000",
        "x" * 8,
        "cat".ljust(92) + "  1.0000",
    ]


def test_too_many_columns_go_on_below_with_the_names_of_the_rows():
    numbers = [f"0.{column:06}" for column in range(12)]
    lines = lines_of(["7", "cat", *numbers], left=(1,))
    assert list(map(str.split, lines)) == [
        ["7", "cat", *numbers[:9]],
        [],
        ["7", "cat", *numbers[9:]],
    ]


@given(st.lists(CELLS | st.lists(CELLS, min_size=2, max_size=7), min_size=1, max_size=4))
def test_any_table_fits_and_keeps_all_its_text(rows):
    lines = lines_of(["a", "b"], *rows)
    assert max(map(cell_len, lines)) <= 100
    written = Counter("".join("".join(row) for row in rows).replace(" ", ""))
    assert written <= Counter("".join(lines))
