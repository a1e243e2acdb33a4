"""A detector with other names for some classes is refused with the whole class map."""

import json
import shlex

import numpy as np
import pytest
from support.mistakes import SEED, generated, write_files

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
VOC = ["person", "aeroplane", "motorbike", "sofa", "tvmonitor", "cat", "dog", "bus"]
COCO = ["person", "airplane", "motorcycle", "couch", "tv", "cat", "dog", "bus"]
GERMAN = ["Mensch", "Flug zeug", "Kraftrad", "Großmutter's Sofa", "TV=1", "Katze", "Hund", "Wagen"]
SCENE = generated(SEED, images=120, classes=8)


def write(folder, names, truth_names=VOC, scene=SCENE, is_listed=True):
    """Write COCO labels or a table of them, and a table of detections with named classes."""
    gt, dt = write_files(scene, folder)
    truth, detections = (json.loads(path.read_text()) for path in (gt, dt))

    def table(name, records, names):
        lines = ["image_id,class,left,top,width,height" + ",score" * ("score" in records[0])]
        for record in records:
            cells = [record["image_id"], names[record["category_id"] - 1], *record["bbox"]]
            lines.append(",".join(map(str, cells + [record.get("score")] * ("score" in record))))
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
        return folder / name

    truth["categories"] = [{"id": n, "name": name} for n, name in enumerate(truth_names, 1)]
    gt.write_text(json.dumps(truth))
    if not is_listed:
        gt = table("gt.csv", truth["annotations"], truth_names)
    return gt, table("dt.csv", detections, names)


def refusal(*paths, **options):
    with pytest.raises(deteval.InputError) as error:
        deteval.evaluate(*paths, **options)
    assert error.value.code == "class-mapping"
    return dict(error.value.hints)


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("names", [COCO, GERMAN, [*VOC[:7], "coach"]], ids=["some", "all", "one"])
def test_the_pasted_class_map_gives_the_true_score(cli, tmp_path, names, is_listed):
    clean = deteval.evaluate(*write(tmp_path, VOC, is_listed=is_listed)).mmap
    paths = write(tmp_path, names, is_listed=is_listed)
    expected = {name: meant for name, meant in zip(names, VOC, strict=True) if name != meant}
    assert refusal(*paths) == {"class_map": expected, "accept": ["class-mapping"]}
    flags = cli("eval", *paths).err.partition(": pass ")[2].partition(". To go on")[0]
    run = cli("eval", *paths, *shlex.split(flags), "--strict", "--json", "-")
    assert run.json["metrics"]["AP"] == pytest.approx(clean, abs=1e-12)


def test_a_partial_class_map_is_completed(tmp_path):
    hints = refusal(*write(tmp_path, COCO), class_map={"airplane": "aeroplane"})
    assert hints["class_map"] == dict(zip(COCO[1:5], VOC[1:5], strict=True))


def test_several_names_for_one_class(tmp_path):
    truth_names = [*VOC[:5], "pet", "pet", "bus"]
    hints = refusal(*write(tmp_path, VOC, truth_names, is_listed=False))
    assert hints["class_map"] == {"cat": "pet", "dog": "pet"}


def test_a_model_that_confuses_two_classes_gets_its_score(tmp_path):
    names = ["dog" if name == "cat" else name for name in VOC]
    assert not deteval.evaluate(*write(tmp_path, names)).warnings


def test_a_class_that_the_model_lacks_is_not_paired_with_one_that_nobody_labelled(tmp_path):
    scene = SCENE.keep(SCENE.dt_label != 8)
    count = 3000
    rng = np.random.default_rng(SEED)
    scene = scene.add(
        dt_image=rng.integers(120, size=count),
        dt_label=np.full(count, 8),
        dt_boxes=rng.uniform([0, 0, 20, 20], [400, 300, 200, 200], (count, 4)),
        score=rng.random(count),
    )
    paths = write(tmp_path, [*VOC[:7], "kite"], scene=scene, is_listed=False)
    assert not deteval.evaluate(*paths).warnings


def test_a_real_detector_with_coco_s_names_on_voc(data):
    folder = data / "voc_100_multiformat"
    paths, voc = (folder / "gt/voc_xml", folder / "dt/abs_xyxy"), folder / "dt/classes.txt"
    coco = dict(zip(VOC[1:5], COCO[1:5], strict=True))
    names = [coco.get(name, name) for name in voc.read_text().split()]
    class_map = refusal(*paths, dt_names=names)["class_map"]
    assert class_map == {name: meant for meant, name in coco.items()}
    mapped = deteval.evaluate(*paths, dt_names=names, class_map=class_map, strict=True)
    assert mapped.mmap == deteval.evaluate(*paths, dt_names=voc).mmap


def test_numbered_classes_that_share_no_name(tmp_path):
    gt = write(tmp_path, VOC)[0]
    dt, names = tmp_path / "dt.json", dict(enumerate(GERMAN, 1))
    clean = deteval.evaluate(gt, dt).mmap
    assert deteval.evaluate(gt, dt, dt_names=names).mmap == clean  # the ids agree
    records = json.loads(dt.read_text())
    dt.write_text(json.dumps([one | {"category_id": 9 - one["category_id"]} for one in records]))
    names = dict(enumerate(GERMAN[::-1], 1))
    class_map = refusal(gt, dt, dt_names=names)["class_map"]
    assert class_map == dict(zip(GERMAN, VOC, strict=True))
    assert deteval.evaluate(gt, dt, dt_names=names, class_map=class_map).mmap == clean


def test_a_model_that_knows_a_class_and_never_gives_it_gets_its_score(tmp_path):
    gt = write(tmp_path, VOC, is_listed=False)[0]
    names = dict(enumerate([*VOC[:7], "truck", "bus"], 1))
    result = deteval.evaluate(gt, tmp_path / "dt.json", dt_names=names)
    assert result.n_detections[result.classes.index["bus"]] == 0
