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
    assert lines_of(["class", "AP"], ["x" * 110, "0.5000"], ["cat", "1.0000"]) == [
        "class".ljust(92) + "      AP",
        "x" * 92 + "  0.5000",
        "x" * 18,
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


def test_other_columns_give_way_to_a_file_name():
    name, words = "n" * 56 + ".jpg", " ".join(["word"] * 10)
    assert lines_of([name, words], left=(0, 1)) == [
        f"{name}  {' '.join(['word'] * 7)}",
        " " * 62 + "word word word",
    ]


def test_a_row_goes_on_below_a_file_name_that_no_column_can_hold():
    name = "n" * 90 + ".jpg"
    assert lines_of(["id", "image", "objects"], ["1", name, "12"], left=(1,)) == [
        "id  image  objects",
        f" 1  {name}",
        "                12",
    ]


def test_a_remark_follows_the_cells_of_a_row_whose_name_is_folded():
    numbers = ["0.000000"] * 8
    lines = lines_of(["cat", *numbers], ["divided cell_in_two_parts", "none", "no true positive"])
    assert lines[1:] == ["divided".ljust(20) + "      none  no true positive", "cell_in_two_parts"]


def test_numbers_move_closer_to_keep_a_table_in_one_piece():
    numbers = ["0.000000"] * 9
    assert lines_of(["baseball glove", *numbers]) == ["baseball glove  " + " ".join(numbers)]


@given(st.lists(st.lists(CELLS, min_size=4, max_size=4), min_size=1, max_size=4))
def test_a_word_that_a_line_can_hold_is_never_broken(rows):
    words = Counter(word for row in rows for cell in row for word in cell.split())
    text = "\n".join(lines_of(*rows, left=range(4)))
    assert max(map(cell_len, text.split("\n"))) <= 100
    if all(cell_len(word) <= 100 for word in words):
        assert words <= Counter(text.split())
