import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deteval import InputError, parallel
from deteval.arrays import is_missing
from deteval.formats import splitting
from deteval.formats.table import read_table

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
        patch.setattr("deteval.formats.splitting._PIECE", 32)
        table = read_table(path, HEADERS)
    assert table.text(0) == [text.strip() for text, _ in rows]
    np.testing.assert_array_equal(table.numbers(1), [number for _, number in rows])


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n", "a;b\n1;2\n", 'A "title\n"x\n"\na,b\n1,2', "title\n\na,b\n1,2"]
)
def test_splitting_ahead_changes_nothing(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    with parallel.using(2):
        splitting.split_ahead(str(path))
    assert str(path) in splitting._ahead
    assert read_table(path, ["a", "b"]).matrix(["a", "b"]).tolist() == [[1, 2]]
    assert splitting._ahead == {}
