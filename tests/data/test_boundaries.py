import json

import numpy as np
import pytest
from pycocotools import mask as codec
from support.label_maps import patches, plain_rim

import deteval
from deteval._data.shapes.masks import Masks

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.mark.parametrize("ratio", [0, 0.02, 0.05, 0.11, 1])
def test_rims_equal_those_of_an_erosion(ratio):
    rng = np.random.default_rng(0)
    masks = [patches(rng, [at % 2, 1, 1, 0], (at % 45 + 1, 50)) == 1 for at in range(150)]
    masks += [np.ones((30, 30), bool), np.zeros((30, 30), bool)]
    rims = Masks.from_user(masks).rims(ratio)
    for row, mask in enumerate(masks):
        assert (codec.decode(rims.coco_fields(row)["segmentation"]) == plain_rim(mask, ratio)).all()


def test_runs_of_no_length_do_not_split_a_mask():
    split = Masks.from_user([{"size": [10, 10], "counts": [0, 45, 0, 55]}])
    assert split.rims(0).areas().tolist() == [100 - 8 * 8]


def test_the_overlap_is_the_smaller_of_two_and_a_crowd_keeps_its_own():
    wanted, found = np.zeros((2, 60, 80), bool)  # the diagonal is 100, so a rim is 2 deep
    wanted[10:50, 10:50], found[10:50, 11:51] = True, True
    rims = [plain_rim(mask, 0.02) for mask in (wanted, found)]
    for crowd, expected in (
        (0, (rims[0] & rims[1]).sum() / (rims[0] | rims[1]).sum()),
        (1, 39 / 40),
    ):
        evaluator = deteval.Evaluator(iou_type="boundary")
        target = {"masks": [wanted], "labels": [1], "iscrowd": [crowd]}
        evaluator.update([{"masks": [found], "labels": [1], "scores": [1]}], [target])
        assert evaluator.compute().matches.at(0.5).overlap.tolist() == [expected]


@pytest.mark.parametrize("ratio", [0.02, 0.005])
def test_the_public_sample(data, cli, ratio):
    expected = json.loads((data / "boundary_coco_val2014_100" / "expected.json").read_text())
    paths = (data / "coco_val2014_100" / name for name in ("gt.json", "dt_segm.json"))
    flags = ["--rule", f"boundary_ratio={ratio}"] * (ratio != 0.02)
    shown = cli("eval", *paths, "--iou-type", "boundary", *flags, "--json", "-").json
    ours = shown["metrics"] | {f"class/{row['id']}/AP": row["AP"] for row in shown["classes"]}
    prefix = f"ratio={ratio}/"
    wanted = {
        k.removeprefix(prefix): v for k, v in expected["metrics"].items() if k.startswith(prefix)
    }
    assert {key: ours[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)
    assert len(wanted) >= 12
