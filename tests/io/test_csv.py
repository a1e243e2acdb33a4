import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deteval import InputError, evaluate
from deteval._io.tables.csv import read_table
from deteval._utils import blocks
from deteval._utils.arrays import is_missing

HEADERS = ("image", "score")


def table_of(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, HEADERS)


@pytest.mark.parametrize(
    "content",
    [
        "image,score\n000123,0.5\né b,1234.25\n",
        "\ufeffimage,score\r\n000123,0.5\r\n\r\n,\r\né b,1234.25",
        "image,score\r000123,.5\ré b,+1.23425e3\r",
        " IMAGE \t Score\n000123\t 0.5 \né b\t1234.25\t\t\n",
        "sep=;\nimage;score\n000123;0,5\né b;1.234,25\n",
        'image,score\n"000123","0,5"\n"é b","1234,25"\n',
        'image,score\n="000123",50%\né b,"1,234.25"\n',
        "Image score report, May\nimage\n\nimage|score\n000123|0.5\né b|1 234.25\n# end\n",
        ",image,score\n0,000123,0.5\n1,é b,1234.25\n",
        'image   score\n000123  0.5\n"é b"  1234.25\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    table = table_of(tmp_path, content)
    assert table.keys == HEADERS
    assert table.text("image") == ["000123", "é b"]
    assert table.numbers("score").tolist() == [0.5, 1234.25]
    assert table.matrix([1, 1]).tolist() == [[0.5, 0.5], [1234.25, 1234.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('image,score\na,"1,234"\n', "line 2: score is '1,234', whose comma may mark"),
        ('title\nimage,score\n"a\nb",1\n\nc,high\n', "line 6: score is 'high'"),
        ("image,score\na,0,5\n", "line 2 has 3 cells"),
        ("image;score\na;0,5\nb;0.25\n", "line 3: .* another decimal mark"),
        ('image,score\n"a,1\n', "line 2: a quote opens"),
        ("image,score,Score\n", "two columns named"),
        ("image,other\n", "no column named score"),
        ("\n", "is empty"),
        ("image,score\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, content).numbers("score")


def test_absent_cells_are_missing(tmp_path):
    table = table_of(tmp_path, "image,score\na\nb,\nc,NA\nd,nan\n")
    assert is_missing(table.matrix(["score"])).ravel().tolist() == [True, True, True, False]


@given(
    rows=st.lists(st.tuples(st.text('ab1 ,;"\né'), st.floats(allow_nan=False)), max_size=30),
    separator=st.sampled_from(",;\t|"),
)
def test_it_reads_what_the_csv_module_writes_wherever_it_is_cut(tmp_path, rows, separator):
    path = tmp_path / "table.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([HEADERS, *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 32)
        patch.setattr(blocks, "_OVERHANG", 24)
        table = read_table(path, HEADERS)
        assert table.text(1) == [repr(number) for _, number in rows]
    assert table.text(0) == [text.strip() for text, _ in rows]
    np.testing.assert_array_equal(table.numbers(1), [number for _, number in rows])


@given(order=st.permutations(range(5)), cut=st.integers(0, 5), asked=st.permutations(range(5)))
def test_columns_that_are_kept_apart_read_the_same(tmp_path, order, cut, asked):
    expected = np.arange(100.0).reshape(20, 5) / 4
    rows = [f"{n},{a},{b * 100}%,{c},{d},{e}\n" for n, (a, b, c, d, e) in enumerate(expected)]
    (path := tmp_path / "table.csv").write_text("".join([",a,b,c,d,e\n", *rows]))
    groups = [order[:cut], order[cut : cut + 1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 64)
        table = read_table(path, "abcde", lambda _: groups)
    for columns in (*groups, asked, asked[:2]):
        np.testing.assert_array_equal(table.matrix(columns), expected[:, columns])


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n", "a;b\n1;2\n", 'A "title\n"x\n"\na,b\n1,2', "title\n\na,b\n1,2"]
)
def test_the_header_is_found_under_any_title(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    assert read_table(path, ["a", "b"]).matrix(["a", "b"]).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "cells",
    [
        ["7", "-3", "0", "7"],
        ["1.1", "1.10", "1e3", "1000", "-0", "0", "NaN"],
        ["12345678901234567890", "12345678901234567891", "9007199254740993"],
        ["7", "", "seven", "007", "7"],
    ],
)
def test_numbers_that_serve_as_names_keep_their_spelling(tmp_path, cells):
    table = table_of(tmp_path, "image,score,x\n" + "".join(f"{c},{c},0.50\n" for c in cells))
    assert table.text("image") == table.text("score") == cells
    assert table.text("x") == ["0.50"] * len(cells)


def test_a_point_marks_thousands_in_a_column_with_decimal_commas(tmp_path):
    table = table_of(tmp_path, "image;score\na;1.234\nb;0,5\nc;12\nd;NA\n")
    assert table.numbers("score")[:3].tolist() == [1234, 0.5, 12]


def test_lines_are_counted_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    rows = "image,score\r\n" + '"a\nb",1\r\n\r\n' * 40
    assert table_of(tmp_path, rows).location(39).endswith("line 119")
    with pytest.raises(InputError, match="line 122 has 3 cells"):
        table_of(tmp_path, rows + "a,1,2\n")


def test_a_file_that_changes_between_two_readings_is_refused(tmp_path):
    table = table_of(tmp_path, "image,score\n" + "1.5,1\n" * 5000)
    with open(tmp_path / "table.csv", "r+") as file:
        file.write("image,score\n\n\n\n\n\n\n")
    with pytest.raises(InputError, match="changed while it was read"):
        table.text("image")


def test_short_rows_under_a_vast_header_are_refused_before_they_fill_memory(tmp_path):
    header = ",".join(["image", "score", *(f"c{each}" for each in range(20_000))])
    with pytest.raises(InputError, match="so much shorter than the header"):
        table_of(tmp_path, header + "\n" + "a,1\n" * 1_000_000)


@pytest.mark.parametrize(("header", "cell"), [("class", ""), ("class_id,class_name", "1,")])
def test_an_accent_is_the_same_however_it_is_composed(tmp_path, header, cell):
    whole, parted = "caf\u00e9", "cafe\u0301"
    gt, dt = tmp_path / "gt.csv", tmp_path / "dt.csv"
    for path, second in ((gt, parted), (dt, whole)):
        path.write_text(
            f"image,{header},xmin,ymin,xmax,ymax,score\n{whole}.jpg,{cell}{whole},0,0,10,10,0.9\n"
            f"{second}.jpg,{cell}{second},20,20,40,40,0.8\n",
            encoding="utf-8",
        )
    result = evaluate(gt, dt)
    assert (result.mmap, result.n_images, len(result.classes)) == (pytest.approx(1), 1, 1)


@pytest.mark.parametrize(
    ("header", "truth", "detection"),
    [
        ("xmin,xmax,ymin,ymax", "10,30,50,60", "10,30,50,58"),
        ("cx,cy,w,h", "20,55,20,10", "20,54,20,8"),
    ],
)
def test_a_header_is_obeyed_whatever_it_calls_the_images(tmp_path, header, truth, detection):
    (tmp_path / "gt.csv").write_text(f"Photo,class,{header}\na.JPG,cat,{truth}\n")
    (tmp_path / "dt.csv").write_text(f"class,score,Shot,{header}\ncat,0.9,a.JPG,{detection}\n")
    result = evaluate(tmp_path / "gt.csv", tmp_path / "dt.csv")
    assert result.matches.at(0.5).overlap.tolist() == [20 * 8 / (20 * 10)]
