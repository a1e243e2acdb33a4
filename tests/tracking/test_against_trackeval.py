"""Every field that TrackEval gives for generated edge cases and for public data."""

import gzip
import json
import tarfile

import numpy as np
import pytest

from deteval import evaluate, tracking

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder


def assert_equal_to(result, expected):
    assert set(result.class_names) == {name for name in expected if name.islower()} - {
        "cls_comb_cls_av",
        "cls_comb_det_av",
    }
    for name, sequences in expected.items():
        for sequence, fields in sequences.items():
            place = (
                None if name.startswith("cls_comb") else name,
                None if sequence == "COMBINED_SEQ" else sequence,
            )
            ours, curves = result.metrics_of(*place), result.per_alpha(*place)
            if name == "cls_comb_cls_av":
                ours, of_classes = result.class_average, map(result.per_alpha, result.class_names)
                table = np.array([list(one.values()) for one in of_classes])
                curves = {
                    key: table[:, at].sum(0) if key.startswith("HOTA_") else table[:, at].mean(0)
                    for at, key in enumerate(curves)
                }
            theirs = {key: value for key, value in fields.items() if key != "per_alpha"}
            assert ours == pytest.approx(theirs, rel=0, abs=1e-9), (name, sequence)
            for key, curve in fields["per_alpha"].items():
                assert curves[key] == pytest.approx(curve, rel=0, abs=1e-9), (name, sequence, key)


@pytest.mark.parametrize("run", range(5), ids=["mot17", "mot20", "mot15", "ties", "kitti"])
def test_edge_cases(run, fixtures, tmp_path):
    stored = fixtures / "tracking" / "edges_expected.json.gz"
    run = json.loads(gzip.decompress(stored.read_bytes()))["runs"][run]
    folder = unpack(fixtures / "tracking" / "edges.tar.gz", tmp_path)
    result = tracking.evaluate(folder / run["gt"], folder / run["dt"], run["rules"])
    assert_equal_to(result, run["results"])


@pytest.mark.parametrize("name", ["mot15_tud", "mot17_val_half", "kitti", "bdd100k"])
def test_public_data_with_the_rules_that_its_files_state(name, data, tmp_path):
    (run,) = json.loads((data / f"tracking_{name}" / "expected.json").read_text("utf-8"))["runs"]
    folder = unpack(data / f"tracking_{name}" / "inputs.tar.gz", tmp_path)
    result = tracking.evaluate(folder / run["gt"], folder / run["dt"], strict=True)
    assert result.protocol == run["rules"].lower()
    assert_equal_to(result, run["results"])


@pytest.mark.parametrize("name", ["kitti", "bdd100k"])
def test_a_saved_result_keeps_the_rules_of_its_files(name, data, tmp_path):
    (run,) = json.loads((data / f"tracking_{name}" / "expected.json").read_text("utf-8"))["runs"]
    folder = unpack(data / f"tracking_{name}" / "inputs.tar.gz", tmp_path)
    evaluate(folder / run["gt"], folder / run["dt"]).save(saved := tmp_path / "a.deteval")
    result = tracking.evaluate(saved, saved)
    assert result.protocol == name
    assert_equal_to(result, run["results"])
