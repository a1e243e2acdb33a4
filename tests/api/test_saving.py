"""A saved result is the result that was saved, for Python and for every command."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import benchmark_scenes
from support.reference import assert_same_arrays, run_pycocotools
from support.samples import flagged
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval import InputError
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
CARS = {"classes": ["Car"], "accept": "reversed-scores"}  # in the samples, misses score highest


def reloaded(result, folder):
    result.save(folder / "run.deteval")
    return deteval.load(folder / "run.deteval")


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_loaded_result_has_the_arrays_of_pycocotools(iou_type, seed, tmp_path):
    add = {"bbox": lambda scene, _: scene, "segm": with_masks, "keypoints": with_keypoints}
    scene = add[iou_type](random_scene(seed), seed)
    options = {"iou_type": iou_type, "accept": "copied-labels"}  # a scene has exact hits
    loaded = reloaded(deteval.evaluate(*scene, **options), tmp_path)
    oracle = run_pycocotools(*scene, iou_type)
    assert_same_arrays(loaded, oracle)
    path = tmp_path / "run.deteval"
    assert_same_arrays(deteval.evaluate(path, path, **options), oracle)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_it_diagnoses_compares_and_reports_as_a_fresh_one(protocol, tmp_path):
    truth, detections = flagged(random_scene(3), 3)
    for at, each in enumerate(truth["annotations"]):
        each["attributes"] = {"occluded": bool(at % 2), "note": None if at % 3 else "blurred"}
    fresh = deteval.evaluate(truth, detections, protocol)
    loaded = reloaded(fresh, tmp_path)
    assert (loaded.protocol, loaded.warnings) == (fresh.protocol, fresh.warnings)
    assert loaded.to_dict() == fresh.to_dict()
    assert loaded.to_pandas("objects").equals(fresh.to_pandas("objects"))
    pages = [deteval.write_report(None, one, slice_by="occluded").html for one in (fresh, loaded)]
    assert pages[0] == pages[1]
    assert deteval.compare(fresh, loaded, resamples=100).delta == 0


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_every_version_opens(fixtures, iou_type, version):
    """make_evaluators.py wrote them. Precision is 1/2 up to recall 1/2: 51 of the 101 recalls."""
    result = deteval.load(fixtures / "stored" / f"{iou_type}-{version}.deteval")
    assert result.to_flat_dict()["AP/cat"] == pytest.approx(25.5 / 101)
    assert result.protocol.iou_type == iou_type
    if version == 1:
        assert result.warnings[0].code == "missing-images"
    else:
        assert "Only 2 of 3 expected images arrived." in result.notes
    assert result.matches.truth.attributes["pose"].tolist() == ["sits", "sits"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("benchmark", ["visdrone", "kitti"])
def test_every_version_of_a_benchmark_opens(fixtures, benchmark, version):
    """make_benchmarks.py wrote them. Each car is found, and the benchmark ignores the rest."""
    path = fixtures / "stored" / f"{benchmark}-{version}.deteval"
    assert deteval.load(path).headline.value == 1
    assert deteval.evaluate(path, path, benchmark, strict=True).headline.value == 1


def test_version_2_stands_for_the_files_of_a_benchmark(fixtures):
    """Each car has a false detection above it, unless a rule ignores that."""
    kitti, visdrone = (fixtures / "stored" / f"{name}-2.deteval" for name in ("kitti", "visdrone"))
    assert deteval.evaluate(kitti, kitti, "voc12", **CARS).mmap == 0.5
    assert deteval.evaluate(visdrone, deteval.read(visdrone), "visdrone").headline.value == 1
    assert len(deteval.read(visdrone, scored=True)) == 2 * 45


def test_version_1_of_a_benchmark_refuses_what_needs_its_other_rows(fixtures, tmp_path):
    def sample(name):
        return fixtures / "stored" / f"{name}.deteval"

    deteval.load(sample("visdrone-1")).save(tmp_path / "again.deteval")
    for gt, dt, protocol in [
        (sample("visdrone-1"), sample("visdrone-2"), "visdrone"),
        (tmp_path / "again.deteval", sample("visdrone-2"), "visdrone"),
        (sample("visdrone-2"), sample("visdrone-1"), "coco"),
        (sample("kitti-1"), sample("kitti-1"), "voc12"),
    ]:
        with pytest.raises(InputError, match="Give those files") as refusal:
            deteval.evaluate(gt, dt, protocol)
        assert refusal.value.code == "not-for-benchmark"
    # KITTI leaves the detections as they are, and its prepared objects serve for any detections.
    old, new = sample("kitti-1"), sample("kitti-2")
    assert deteval.evaluate(old, new, "kitti-loose").headline.value == 1
    assert deteval.evaluate(new, old, "voc12", **CARS).mmap == 0.5


@pytest.mark.parametrize("benchmark", ["kitti", "widerface", "visdrone", "citypersons"])
def test_a_benchmark_scores_as_its_files_under_other_protocols(benchmark, tmp_path):
    paths, path = getattr(benchmark_scenes, f"write_{benchmark}")(tmp_path, 0), tmp_path / "run"
    deteval.evaluate(*paths, benchmark).save(path, attributes=False)
    for protocol in (benchmark, "coco", "voc12"):
        expected = pytest.approx(deteval.evaluate(*paths, protocol).metrics, nan_ok=True)
        for dt in (path, paths[1]):
            assert deteval.evaluate(path, dt, protocol).metrics == expected


def test_a_benchmark_keeps_its_chosen_classes_and_images(cli, tmp_path):
    paths = benchmark_scenes.write_kitti(tmp_path, 0)
    whole = deteval.evaluate(*paths, "kitti")
    images = whole.matches.truth.images.ids[:9]
    expected = deteval.evaluate(*paths, "kitti", classes=["Car"], image_list=images).metrics
    assert reloaded(whole.subset(images, ["Car"]), tmp_path).metrics == expected
    assert (
        cli("eval", tmp_path / "run.deteval", "--iou", 0.5, "--json", "-").json["metrics"]
        == expected
    )


def test_masks_that_were_scored_as_boxes_keep_their_sizes(tmp_path):
    """A diagonal of 50 pixels is small, though its box is of medium size."""
    from pycocotools.mask import encode

    rle = encode(np.asfortranarray(np.eye(50, dtype=np.uint8)))
    record = {
        "image_id": 1,
        "category_id": 1,
        "segmentation": rle | {"counts": rle["counts"].decode()},
    }
    small = {"image_id": 1, "category_id": 1, "bbox": [60, 60, 9, 9]}
    result = deteval.evaluate({"annotations": [small]}, [record | {"score": 0.9}], "coco", "bbox")
    path = tmp_path / "run.deteval"
    for one in (result, reloaded(result, tmp_path), deteval.evaluate(path, path, "coco")):
        assert one.matches.at(0.5, "small").false_positive.tolist() == [True]


@pytest.mark.parametrize("flags", [("--classes", "dog"), ("--class-map", "dog=cat")])
def test_a_model_that_was_saved_on_other_objects_is_not_compared(flags, cli, demo, tmp_path):
    assert cli("eval", *demo, *flags, "--save", tmp_path / "old").status == 0
    words = "compare", demo[0], tmp_path / "old", demo[1], "--resamples", 100
    run = cli(*words)
    assert (run.status, "was scored on other objects" in run.err) == (2, True)
    assert cli(*words, *flags, "--json", "-").json["headline"]["delta"] == 0


@pytest.fixture(scope="module")
def saved(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for name in ("dt", "dt_b"):
        result = deteval.evaluate(demo[0], demo[1].with_stem(name), "voc12")
        result.save(folder / f"{name}.deteval")
    return folder / "dt.deteval", folder / "dt_b.deteval"


@pytest.mark.parametrize("command", ["eval", "diagnose", "thresholds", "explain"])
@pytest.mark.parametrize(
    "flags", [(), ("--protocol", "coco"), ("--classes", "dog"), ("--iou", 0.7)]
)
def test_a_command_takes_it_in_place_of_both_inputs(command, flags, cli, demo, saved):
    ours = cli(command, saved[0], *flags, "--json", "-").json
    expected = cli(command, *demo, "--protocol", "voc12", *flags, "--json", "-").json
    if flags or command == "explain":  # it is then read as an input, which the notes say
        del ours["notes"], expected["notes"]
    assert ours == expected


def test_two_models_are_compared_and_reported(cli, demo, saved, tmp_path):
    other = demo[1].with_stem("dt_b")
    expected = cli("compare", *demo, other, "--protocol", "voc12", "--json", "-").json["classes"]
    for inputs in (saved, (saved[0], other), (demo[0], *saved, "--protocol", "voc12")):
        assert cli("compare", *inputs, "--json", "-").json["classes"] == expected
    report = cli("report", *saved, "-o", tmp_path / "a.html", "--json", "-").json
    assert report["compare"]["classes"] == expected
    assert cli("report", saved[0], "-o", tmp_path / "b.html").status == 0


def test_eval_saves_and_flags_may_stand_between_the_paths(cli, demo, tmp_path):
    assert cli("eval", demo[0], "--save", tmp_path / "run", demo[1]).status == 0
    oracle = run_pycocotools(*(json.loads(path.read_text()) for path in demo))
    assert cli("eval", tmp_path / "run", "--json", "-").json["mmAP"] == oracle.stats[0]
    assert cli("eval", tmp_path / "run", "--verify").status == 0


@pytest.mark.parametrize("words", [("eval",), ("report",), ("compare", "other.json")])
def test_another_file_alone_is_refused(words, cli, demo):
    run = cli(words[0], demo[0], *words[1:])
    assert (run.status, "is required" in run.err, "no saved result" in run.err) == (2, True, True)


def test_an_input_is_not_overwritten(demo, tmp_path):
    gt = shutil.copy(demo[0], tmp_path)
    result = deteval.evaluate(gt, demo[1])
    with pytest.raises(InputError, match="is an input"):
        result.save(gt)


@pytest.mark.parametrize("extra", [{"track_id": 7}, {}])
def test_attributes_are_not_lost_when_the_next_epoch_rewrites_the_file(extra, files, recwarn):
    record = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    files({"dt.json": [record | {"bbox": [0, 0, 9, 8], "score": 0.5} | extra]})
    result = deteval.evaluate(deteval.GroundTruth.from_arrays([1], [1], [[0, 0, 9, 9]]), "dt.json")
    files({"dt.json": []})
    if extra:
        with pytest.raises(InputError, match="attributes=False") as refusal:
            result.save("run.deteval")
        assert (refusal.value.code, os.path.exists("run.deteval")) == ("attributes-lost", False)
        result.save("run.deteval", attributes=False)
    else:
        result.save("run.deteval")
    assert deteval.load("run.deteval").mmap == pytest.approx(0.8)  # an IoU of 8/9
    assert not [warning for warning in recwarn if "attributes" in str(warning.message)]


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for at, name in enumerate(old.namelist()):
            new.writestr(name, change(at, old.read(name)))
    return target


def test_a_newer_or_foreign_file_is_refused(saved, demo, tmp_path):
    def newer(at, content):
        return content if at else json.dumps(json.loads(content) | {"schema": 99})

    cut = tmp_path / "cut"
    cut.write_bytes(saved[0].read_bytes()[:2000])
    for path, code in [
        (rewritten(saved[0], tmp_path / "newer", newer), "unknown-version"),
        (cut, "damaged-result"),
        (demo[0], "unknown-format"),
        (tmp_path / "absent", "file"),
    ]:
        with pytest.raises(InputError, match=path.name) as caught:
            deteval.load(path)
        assert caught.value.code == code


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random bytes are huge numbers
@settings(max_examples=300)
@given(st.sampled_from(["bbox", "segm", "keypoints", "obb"]), st.integers(0, 2**32))
def test_damage_gives_an_error_or_a_usable_result(fixtures, tmp_path_factory, iou_type, seed):
    rng = np.random.default_rng(seed)
    array = int(rng.integers(-20, 30))

    def damaged(at, content):
        if at == array > 0:
            return rng.bytes(len(content) + int(rng.random() < 0.2))
        if at or array > 0:
            return content
        every = list(places(state := json.loads(content)))
        holder, key = every[rng.integers(len(every))]
        holder[key] = [None, -1, 10**30, "text", [], {}, [[1]], 0.5][rng.integers(8)]
        return json.dumps(state)

    source = fixtures / "stored" / f"{iou_type}-1.deteval"
    path = rewritten(source, tmp_path_factory.getbasetemp() / "damaged", damaged)
    try:
        result = deteval.load(path)
    except InputError as error:
        assert error.code in ("damaged-result", "unknown-version")  # noqa: PT017
    else:
        assert "mmAP" in str(result)
