"""The kernel that writes rows of text, against `repr`, `json` and `csv`."""

import csv
import json

import numpy as np
import pytest

import deteval
from deteval._io.writers.lines import Coded, join_columns


def test_numbers_are_written_as_by_repr():
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-8, 20)
    numbers = np.concatenate(
        [
            rng.integers(0, 2**64, 5000, np.uint64).view(np.float64),
            rng.random(5000, np.float32) * 640,
            (rng.random(5000) * 640).round(2),
            -(10 ** rng.uniform(-6, 17, 5000)),
            *(np.nextafter(powers, towards) for towards in (0, powers, np.inf)),
            [0.0, -0.0, 7.0, 2.0**53, 5e-324, -2.2250738585072014e-308, np.inf, np.nan],
        ]
    )
    lines = b"".join(join_columns([numbers, "\n"], len(numbers))).decode().splitlines()
    assert lines == [repr(number).replace("nan", "") for number in numbers.tolist()]


@pytest.mark.parametrize("count", [0, 1, 20_000])
def test_rows_equal_a_plain_join(count):
    rng, names = np.random.default_rng(count), ["", "é\n", "a" * 100]
    codes, numbers = rng.integers(0, 3, count, np.int32), rng.random(count)
    text = b"".join(join_columns(["<", Coded(names, codes), numbers, ">"], count))
    rows = zip(codes, numbers.tolist(), strict=True)
    assert text.decode() == "".join(f"<{names[code]}{number!r}>" for code, number in rows)


def test_results_are_written_as_by_the_json_and_csv_modules(tmp_path):
    records = [
        {"image_id": image, "category_id": 3, "bbox": [0.1, 2.0, 1e-7, 40.25], "score": score}
        for image, score in [(7, 1.0), ('a "b", c', 1e-05), (7, 0.30000001192092896)]
    ]
    rows = deteval.read(records)
    deteval.write(rows, tmp_path / "dt.json", "coco")
    assert (tmp_path / "dt.json").read_text() == json.dumps(records)
    deteval.write(rows, tmp_path / "dt.csv", "csv")
    with open(tmp_path / "dt.csv", newline="") as file:
        assert list(csv.reader(file))[1:] == [
            list(map(str, [one["image_id"], 3, *one["bbox"], one["score"]])) for one in records
        ]
