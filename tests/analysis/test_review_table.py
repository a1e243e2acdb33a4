"""`audit` reads the explorer's table of verdicts, also after a spreadsheet has saved it."""

import csv
import io

import numpy as np
import pytest
from support.cats_and_dogs import BOX, CAT, DOG, detection, label, truth_of
from support.scenes import write_scene

import deteval
from deteval._analysis.audit.review_table import box_keys, image_key

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
OBJECTS = [label(CAT), label(DOG), label(CAT, [1, 2, 30, 40], image=2)]
LABEL = f"{image_key(1)}:{box_keys(np.array([BOX], float))[0]}"
ROWS = [
    ["verdict", "image", "class", "x", "key", "data_set"],
    ["wrong label", "é 007", "dog", "12.5", f"label:{LABEL}:dog:wrong_class", f"pixels:{LABEL}"],
    ["wrong model", "é 007", "cat", "12.5", f"label:{LABEL}:cat:spurious", f"pixels:{LABEL}"],
    [
        "wrong label",
        "2",
        "a b",
        "5",
        f"detection:{image_key(2)}:5_6.5_7_8:a%20b:missing",
        f"pixels:{LABEL}",
    ],
]
MARKED = [("wrong_class", 1, 2, "dog", BOX), ("missing", 2, None, "a b", [5, 6.5, 7, 8])]


def as_text(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.fixture
def marked(tmp_path):
    def read(text, objects=OBJECTS, encoding="utf-8-sig"):
        (tmp_path / "review.csv").write_bytes(text.encode(encoding))
        result = deteval.evaluate(truth_of(objects), [detection(CAT, 0.9)])
        records = deteval.audit(result, review=tmp_path / "review.csv").to_dict()["marked"]
        keys = ("kind", "image_id", "id", "class", "bbox")
        return [tuple(record[key] for key in keys) for record in records]

    return read


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-8")]
)
def test_a_spreadsheet_may_rewrite_names_and_numbers(marked, separator, encoding):
    rows = [ROWS[0], *([row[0].title(), "é", "7", "12. Mai", *row[4:]] for row in ROWS[1:])]
    assert marked(as_text([*rows, [""] * 6], separator), encoding=encoding) == MARKED


def test_a_spreadsheet_may_hold_each_row_in_one_cell(marked):
    rows = [ROWS[0], [ROWS[1][0], "a, b", *ROWS[1][2:]], *ROWS[2:]]
    assert marked(as_text([[line] for line in as_text(rows).splitlines()], ";")) == MARKED


def test_a_verdict_may_be_changed_or_removed(marked):
    rows = [ROWS[0], ["", *ROWS[1][1:]], ["wrong_label", *ROWS[2][1:]], ROWS[3], ROWS[3]]
    assert marked(as_text(rows)) == [("spurious", 1, 1, "cat", BOX), MARKED[1]]
    assert marked(as_text(ROWS[:1])) == []


@pytest.mark.parametrize("row", [1, 2, 3])
def test_a_table_of_another_set_is_refused(marked, row):
    others = [label(CAT, [101, 100, 100, 100]), OBJECTS[2]]
    with pytest.raises(
        deteval.InputError, match=r"review.csv, line 2: this row is of other labels"
    ):
        marked(as_text([ROWS[0], ROWS[row]]), others)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["image", "x"], ["a.jpg", "1"]], "is not a table of the explorer"),
        ([ROWS[0], ["maybe", *ROWS[1][1:]]], "line 2: the verdict is 'maybe'"),
        ([ROWS[0], [*ROWS[1][:4], "7", ROWS[1][5]]], "line 2: '7' is not a key"),
        ([ROWS[0], [*ROWS[1][:5], ""]], "line 2: '' is not a data_set"),
    ],
)
def test_a_faulty_table_is_named_with_its_line(marked, rows, message):
    with pytest.raises(deteval.InputError, match=message):
        marked(as_text(rows))


def test_an_image_that_only_the_detections_name_needs_them(marked):
    with pytest.raises(deteval.InputError, match=r"line 4: .* Pass the detections too"):
        marked(as_text(ROWS), OBJECTS[:2])


def test_no_output_replaces_the_table(cli, tmp_path):
    truth, _ = write_scene(tmp_path, truth_of(OBJECTS), [])
    table = tmp_path / "review.csv"
    table.write_text(as_text(ROWS), "utf-8", newline="")
    assert cli("audit", truth, "--review", table, "--export", table, "--overwrite").status == 2
    with pytest.raises(deteval.InputError, match="input"):
        deteval.audit(deteval.read(truth), review=table).export(table, overwrite=True)
    assert table.read_bytes() == as_text(ROWS).encode()


def test_a_task_for_label_studio_draws_no_warning_of_classes_elsewhere(cli, tmp_path):
    truth, _ = write_scene(tmp_path, truth_of(OBJECTS), [])
    (table := tmp_path / "review.csv").write_text(as_text([ROWS[0], ROWS[3]]), "utf-8", newline="")
    run = cli("audit", truth, "--review", table, "--export", tmp_path / "task.json")
    assert (run.status, run.err) == (0, "")
    assert "CHECK missing" in (tmp_path / "task.json").read_text("utf-8")
