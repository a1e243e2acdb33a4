"""The answers of vision-language models."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.inputs import codes

import deteval
from deteval import InputError
from deteval._io.formats.vlm import input_sizes
from deteval._io.formats.vlm.syntax import parse_items
from deteval._utils.errors import Log

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
MODELS = ("qwen2-vl", "qwen3-vl", "gemini", "paligemma", "florence-2", "deepseek-vl2", "moondream")
TRUTH = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 1000, "height": 500}],
    "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "traffic light"}],
    "annotations": [
        {"id": 1, "image_id": 7, "category_id": 1, "bbox": [100, 50, 200, 100]},
        {"id": 2, "image_id": 7, "category_id": 2, "bbox": [500, 250, 200, 100]},
    ],
}
DOG, LIGHT = [100, 100, 300, 300], [500, 500, 700, 700]


def items(*labelled):
    return json.dumps([{"bbox_2d": box, "label": label} for label, box in labelled])


def scored(answers, **options):
    records = [{"image_id": 7, "answer": answer} for answer in answers]
    return deteval.evaluate(TRUTH, records, **{"dt_format": "qwen3-vl"} | options)


def counts(result):
    return {finding.code: finding.count for finding in result.warnings}


def test_each_recorded_answer_gives_the_oracles_boxes(data, files):
    expected = json.loads((data / "vlm_answers" / "expected.json").read_text())["parsed"]
    # The oracle finds nothing in an item that has no list round it.
    expected["qwen_3_vl/bare_object"] |= {
        "labels": ["dog"],
        "boxes": [[303.36, 4.697, 452.48, 379.176]],
    }
    for line in (data / "vlm_answers" / "answers.jsonl").read_text().splitlines():
        record = json.loads(line)
        wanted = expected.pop(record["id"])
        files({"answers.jsonl": line})
        rows = deteval.read("answers.jsonl", re.sub(r"(?<=gemini).*", "", record["model"]))
        corners = np.hstack([rows.boxes[:, :2], rows.boxes[:, :2] + rows.boxes[:, 2:]])
        corners *= [640, 427] * 2 if rows.normalised else 1
        if wanted["oracle"] == "transformers":  # which cuts the fractions off
            corners = np.floor(corners)
        np.testing.assert_allclose(
            corners, np.reshape(wanted["boxes"], (-1, 4)), atol=1e-4, err_msg=line
        )
        assert [rows.classes.names[n] for n in rows.label] == (
            wanted["labels"] or ["object"] * len(rows)
        )
        assert rows.score.tolist() == (wanted["scores"] or [1] * len(rows))
        found = {finding.code for finding in rows.metadata.findings}
        assert ("cut-off-answers" in found) == ("cut_off" in record["id"]), line
        assert ("unreadable-answers" in found) == ("refusal" in record["id"]), line
        is_spoilt = any(
            word in record["id"] for word in ("bad_items", "short_group", "five_tokens")
        )
        assert ("unreadable-boxes" in found) == is_spoilt, line
    assert not expected


def test_qwens_resize_equals_that_of_transformers(data):
    metrics = json.loads((data / "vlm_answers" / "expected.json").read_text())["metrics"]
    cases = {key.rpartition("/")[0] for key in metrics if key.startswith("resize/")}
    assert cases
    for case in cases:
        _, size, most = case.split("/")
        sizes = np.array([size.split("x")], float)
        resized = input_sizes(sizes, Log([], []), max_pixels=int(most.removeprefix("max=")))
        assert resized.tolist() == [[metrics[f"{case}/width"], metrics[f"{case}/height"]]]


def test_answers_without_scores_on_coco(data, cli):
    folder = data / "vlm_scoreless_coco_val2014_100"
    expected = json.loads((folder / "expected.json").read_text())["metrics"]
    words = (
        "eval",
        data / "coco_val2014_100" / "gt.json",
        folder / "answers.jsonl",
        "--dt-format",
        "qwen3-vl",
    )
    result = cli(*words, "--json", "-").json
    assert result["metrics"] == pytest.approx(
        {n: expected[f"score=1/{n}"] for n in result["metrics"]}, abs=1e-12
    )
    names = {
        "tp": "TP",
        "fp": "FP",
        "fn": "FN",
        "precision": "micro/precision",
        "recall": "micro/recall",
        "f1": "micro/F1",
    }
    assert result["unranked"] == pytest.approx(
        {key: expected[f"{name}@0.5"] for key, name in names.items()}
    )
    assert [warning["code"] for warning in result["warnings"]] == ["no-scores"]
    assert cli(*words).out.split()[:2] == ["F1", "0.8312"]


def test_labels_join_as_words_and_the_rest_are_false_positives():
    result = scored(
        [items(("The Dog.", DOG), ("a traffic-light", LIGHT), ("A cat", DOG), ("cat", LIGHT))]
    )
    assert result.unranked == pytest.approx(
        {"tp": 2, "fp": 2, "fn": 0, "precision": 0.5, "recall": 1, "f1": 2 / 3}
    )
    assert counts(result) == {"no-scores": 4, "unknown-labels": 2}
    assert "'cat' (2)" in result.warnings[1].message
    assert result.mmap == pytest.approx(1)


def test_every_loss_is_counted():
    whole = items(("dog", DOG), ("traffic light", LIGHT))
    result = scored(
        ["I cannot help.", None, "[]", whole[:-20], items(("dog", [1, 2, 3]), ("", DOG))]
    )
    assert counts(result) == {
        "no-scores": 1,
        "unreadable-answers": 2,
        "cut-off-answers": 1,
        "unreadable-boxes": 2,
    }
    assert (result.unranked["tp"], result.unranked["fn"]) == (1, 1)


def test_a_draft_in_the_models_thoughts_is_no_answer():
    result = scored([f"<think>{items(('dog', LIGHT))}</think>{items(('dog', DOG))}"])
    assert (result.unranked["tp"], result.unranked["fp"]) == (1, 0)


def test_f1_is_at_an_iou_of_a_half_under_any_thresholds():
    assert scored([items(("dog", [100, 100, 300, 230]))], iou=0.9).unranked["tp"] == 1  # IoU 0.65


def test_scores_that_rank_give_no_f1(demo):
    result = deteval.evaluate(*demo)
    assert result.unranked is None
    assert "unranked" not in result.to_dict()


def test_qwen_2_5_is_scaled_back_from_its_input(files, cli):
    # 1000 by 500 becomes 1008 by 504 or, within 100,352 pixels, 448 by 224.
    def record(width, height, /, **fields):
        box = [width / 10, height / 10, width * 0.3, height * 0.3]
        return json.dumps({"image": "a.jpg", "answer": items(("dog", box)), **fields})

    for line, options in [
        (record(1008, 504), {}),
        (record(448, 224, max_pixels=100_352), {}),
        (record(448, 224, input_width=448, input_height=224), {}),
        (record(448, 224, width=1000, height=500), {"dt_input_size": (448, 224)}),
    ]:
        files({"dt.jsonl": line})
        result = deteval.evaluate(TRUTH, "dt.jsonl", dt_format="qwen2.5-vl", **options)
        np.testing.assert_allclose(result.matches.detections.boxes, [[100, 50, 200, 100]])
        assert codes(result) == ["no-scores"]
    files({"dt.jsonl": record(1008, 504)})
    assert (
        "size of the image"
        in cli("convert", "dt.jsonl", "a.csv", "--to", "csv", "--dt-format", "qwen2.5-vl").err
    )
    large = TRUTH | {"images": [TRUTH["images"][0] | {"width": 4000, "height": 3000}]}
    assert "assumed-input-size" in codes(
        deteval.evaluate(large, "dt.jsonl", dt_format="qwen2.5-vl")
    )


@pytest.mark.parametrize(
    "contents",
    [
        {"dt/a.txt": "Here:\n```json\n{}\n```", "dt/prompt.txt": "Find 2 things."},
        {"dt/a.jpg.json": "{}"},
        {"dt/a.json": {"response": "{}"}},
        {"dt/all.json": {"a.jpg": "{}"}},
        {"dt/all.json": [{"file_name": "val/a.jpg", "output": ["{}"]}]},
    ],
)
def test_the_ways_in_which_answers_are_saved(files, contents):
    answer = '[{"box_2d": [100, 100, 300, 300], "label": "dog"}]'
    files({
        name: content.replace("{}", answer) if isinstance(content, str)
        else json.dumps(content).replace('"{}"', json.dumps(answer))
        for name, content in contents.items()
    })  # fmt: skip
    result = deteval.evaluate(TRUTH, "dt")
    assert (result.unranked["tp"], codes(result)) == (1, ["no-scores"])


def test_two_models_in_one_file_are_refused():
    records = [{"image_id": 7, "model": name, "answer": items(("dog", DOG))} for name in "ab"]
    with pytest.raises(InputError, match="both 'a' and 'b' answer"):
        deteval.evaluate(TRUTH, records, dt_format="qwen3-vl")


PIECES = [
    *'[]{},:"() ;', "'", "bbox_2d", "box_2d", '"label"', "12", "1e999", "NaN", "null", "dog",
    "<loc0012>", "<loc_5>", "<|ref|>", "<|/ref|>", "<|box_end|>", "(1,2),(3,4)", "[1,2,3,4]",
    '{"bbox_2d":', '{"objects":', '{"bboxes":', '{"box_2d":[1,2,3,4],"label":',
]  # fmt: skip
VALUES = st.recursive(
    st.none() | st.integers(-5, 5) | st.floats() | st.lists(st.sampled_from(PIECES)).map("".join),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["bbox_2d", "box_2d", "label", "score", "bboxes", "labels", "objects"]),
            inner,
        )
    ),
    max_leaves=8,
)


@given(VALUES)
def test_no_answer_is_an_error(answer):
    for model in MODELS:
        rows = deteval.read([{"image_id": 7, "answer": answer}], model)
        assert np.isfinite(rows.boxes).all()


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (r"'a\dog'", ["a\\dog"]),
        (r"'it\'s\tin\\d \x41\101'", ["it's\tin\\d AA"]),
        (r"'\777'", ["\\777"]),
        ("'12in pizza', # it's round\n 'seen': True, 'size': -1.5e3", ["12in pizza"]),
        ("1if 1 else 2", []),
        (r"b'\u0041'", []),
    ],
)
def test_an_item_in_pythons_syntax_is_read_without_a_warning(written, labels, recwarn):
    parsed = parse_items(f"[{{'bbox_2d': (1, 2, 3, 4), 'label': {written}}}]", "bbox_2d")
    assert (parsed.labels, parsed.n_dropped) == (labels, 1 - len(labels))
    assert not recwarn.list
