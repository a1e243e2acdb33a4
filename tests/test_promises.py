"""Programs written against a release keep working, and what they stored still opens."""

import json
import pickle

import pytest
from support.reference import run_pycocotools
from support.surface import surface

import deteval


def test_the_public_surface_is_the_promised_one(fixtures):
    # Only ever add to a line of this file, or add lines: see docs/contributing.md.
    assert surface() == (fixtures / "stored" / "surface.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def demo_ap(demo):
    return run_pycocotools(*(json.loads(path.read_text()) for path in demo)).stats[0]


def test_stored_parquet_opens(fixtures, demo_ap):
    paths = (fixtures / "stored" / f"{side}-1.parquet" for side in ("gt", "dt"))
    result = deteval.evaluate(*paths, strict=True)
    assert result.mmap == demo_ap
    assert (result.n_images, result.classes.names[4]) == (60, "traffic light")


def test_stored_parquet_with_shapes_opens(fixtures):
    """Each file has a polygon or a mask of 8 by 4 pixels, and a mask of 4 by 4."""
    gt, dt = (fixtures / "stored" / f"{side}-2.parquet" for side in ("gt", "dt"))
    result = deteval.evaluate(gt, dt, iou_type="segm", strict=True)
    assert result.matches.truth.area.tolist() == [32, 16]
    assert result.matches.at(0.5).overlap.tolist() == [24 / 40, 1]
    poses = deteval.read(fixtures / "stored" / "poses-2.parquet", iou_type="keypoints")
    assert poses.shapes.points.tolist() == [[[1, 2, 2], [3, 4, 1]]]
    assert poses.classes.fields[0]["keypoints"] == ["head", "tail"]


def test_stored_results_open(fixtures, demo, demo_ap, cli, tmp_path):
    stored = {
        name: fixtures / "stored" / f"{name}-1.json" for name in ("eval", "classify", "profile")
    }
    results = {name: json.loads(path.read_text()) for name, path in stored.items()}
    assert deteval.evaluate(*demo, deteval.Protocol(**results["eval"]["protocol"])).mmap == demo_ap

    (tmp_path / "models.csv").write_text(
        f"model,eval,profile\nold,{stored['eval']},{stored['profile']}\n"
    )
    (model,) = cli("tradeoff", tmp_path / "models.csv", "--json", "-").json["models"]
    assert (model["accuracy"], model["flops"]) == (demo_ap, results["profile"]["flops"])

    (tmp_path / "models.csv").write_text(f"model,classify,gflops\nold,{stored['classify']},1\n")
    (model,) = cli("tradeoff", tmp_path / "models.csv", "--json", "-").json["models"]
    assert model["accuracy"] == results["classify"]["metrics"]["accuracy"]


@pytest.mark.parametrize("name", deteval.protocols.PROTOCOLS)
def test_a_protocol_survives_its_json(name):
    protocol = deteval.protocols.PROTOCOLS[name]
    assert deteval.Protocol(**json.loads(json.dumps(protocol.to_dict()))) == protocol


def test_stored_evaluators_of_segmentation_open(fixtures):
    """Each has seen the strip of fixtures/segmentation, whose two IoUs are 4 / 5 and 3 / 4."""
    for name, metric in (("panoptic", "PQ"), ("semantic", "mIoU")):
        evaluator = pickle.loads((fixtures / "stored" / f"{name}-evaluator-1.pickle").read_bytes())
        assert evaluator.compute().metrics[metric] == pytest.approx((4 / 5 + 3 / 4) / 2)
