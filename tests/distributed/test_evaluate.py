import ipaddress
import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.reference import run_pycocotools, with_nan
from support.samples import flagged, scores_of
from support.scenes import random_scene, with_keypoints, with_masks, write_scene

import deteval
from deteval import InputError
from deteval.distributed import evaluate
from deteval.distributed._cluster import local_cluster
from deteval.protocols import PROTOCOLS

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
frames = pytest.importorskip("dask.dataframe")
psutil = pytest.importorskip("psutil")
pytestmark = [pytest.mark.filterwarnings("ignore::deteval.InputWarning"), pytest.mark.slow]
BY_CHANCE = ["copied-labels", "duplicate-detection"]  # the scenes' boxes lie on a coarse grid


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def table_of(records, name=lambda each: each):
    rows = [
        {key: value for key, value in each.items() if key not in ("bbox", "id")}
        | dict(zip(("left", "top", "width", "height"), map(float, each["bbox"]), strict=True))
        | {"image_id": name(each["image_id"])}
        for each in records
    ]
    return pa.Table.from_pylist(rows)


def write_parts(folder, table, count=3):
    """Rows of one image lie in many parts, and one part is empty."""
    folder.mkdir()
    cuts = [0, *np.linspace(0, len(table), count + 1).astype(int)]
    for at in range(count + 1):
        parquet.write_table(table[cuts[at] : cuts[at + 1]], folder / f"part.{at}.parquet", 20)
    return folder


def write_both(folder, truth, detections, name=lambda each: each):
    return (
        write_parts(folder / "gt", table_of(truth["annotations"], name), 2),
        write_parts(folder / "dt", table_of(detections, name)),
    )


def assert_same(client, gt, dt, partitions=3, **options):
    options["accept"] = BY_CHANCE
    result = evaluate(gt, dt, scheduler=client, partitions=partitions, **options)
    expected = deteval.evaluate(gt, dt, **options)
    assert expected.mmap > 0
    scores = scores_of(expected)
    scores.pop("mmAP_without_cap", None)  # it takes a second matching, which a cluster leaves out
    assert scores_of(result) == scores
    return result, expected


def test_parts_give_the_numbers_of_pycocotools(client, tmp_path):
    truth, detections = random_scene(0, images=40)
    result, _ = assert_same(client, *write_both(tmp_path, truth, detections), partitions=5)
    stats = with_nan(run_pycocotools(truth, detections).stats)
    np.testing.assert_array_equal(list(result.metrics.values()), stats)
    with pytest.raises(InputError, match="no match table"):
        result.curve(result.classes.ids[0])


@pytest.mark.parametrize(
    "options",
    [
        *({"protocol": name} for name in PROTOCOLS),
        {"protocol": "lvis-fixed", "max_dets": [3, 25]},
        {"protocol": "lvis", "max_dets": [8, 12]},
        {"protocol": "ultralytics", "rules": {"max_dets": 2}},
        {"protocol": "openimages", "rules": {"group_weight": 0.25}},
        {"rules": {"class_agnostic": True}, "iou": np.linspace(0.1, 0.9, 40)},
    ],
    ids=lambda options: "-".join(map(str, [options.get("protocol"), *options][:3])),
)
def test_every_protocol_equals_one_process(client, tmp_path, options):
    truth, detections = flagged(random_scene(len(str(options)), images=30), 1)
    truth["categories"].pop(-2)  # which has detections
    gt, _ = write_scene(tmp_path, truth, [])
    dt = write_parts(tmp_path / "dt", table_of(detections))
    assert_same(client, gt, dt, iou_type="bbox", **options)


def scene_with_shapes(iou_type, seed=3):
    scene = random_scene(seed, images=20)
    if iou_type in ("segm", "boundary"):
        return with_masks(scene, seed)
    if iou_type == "keypoints":
        return with_keypoints(scene, seed)
    truth, used = scene[0], {record["image_id"] for record in scene[0]["annotations"]}
    truth["images"] = [image for image in truth["images"] if image["id"] in used]
    scene = truth, [record for record in scene[1] if record["image_id"] in used]
    for record in (*truth["annotations"], *scene[1]):
        x, y, w, h = record["bbox"]
        record["segmentation"] = [[x + 1, y, x + w + 1, y + 1, x + w, y + h + 1, x, y + h]]
        record["box3d"] = [x + w / 2, y + h / 2, 0, w, h, 2, 0.1]
    return scene


def write_shapes(folder, scene, iou_type):
    """The scene as Parquet parts, in which the rows of each image are scattered."""
    paths = []
    for source in write_scene(folder, *scene):
        whole = source.with_suffix(".parquet")
        deteval.write(deteval.read(source, iou_type=iou_type), whole, format="parquet")
        table = parquet.read_table(whole)
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        paths.append(write_parts(folder / source.stem, table))
    return paths


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"protocol": "lvis-fixed", "max_dets": 25, "rules": {"verified_only": False}},
        {"protocol": "ultralytics", "rules": {"max_dets": 2}},
    ],
    ids=lambda options: options.get("protocol"),
)
@pytest.mark.parametrize("iou_type", ["segm", "boundary", "keypoints", "obb", "box3d"])
def test_every_geometry_equals_one_process(client, tmp_path, iou_type, options):
    paths = write_shapes(tmp_path, scene_with_shapes(iou_type), iou_type)
    result, _ = assert_same(client, *paths, iou_type=iou_type, **options)
    assert "in 3 partitions" in result.notes[-1]


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_shapes_give_the_numbers_of_pycocotools(client, tmp_path, iou_type):
    scene = scene_with_shapes(iou_type)
    options = {"iou_type": iou_type, "protocol": "coco"}
    result, _ = assert_same(client, *write_scene(tmp_path, *scene), partitions=20, **options)
    stats = with_nan(run_pycocotools(*scene, iou_type=iou_type).stats)
    np.testing.assert_array_equal(list(result.metrics.values()), stats)


def test_one_detection_without_a_box_sizes_all_by_their_masks(client, tmp_path):
    truth, detections = scene_with_shapes("segm")
    for record in detections:
        record["bbox"] = [0, 0, 96, 96]
    del detections[5]["bbox"]
    paths = write_scene(tmp_path, truth, detections)
    assert_same(client, *paths, iou_type="segm")


def test_shapes_without_boxes_need_their_geometry_named(client, tmp_path):
    truth, detections = scene_with_shapes("segm")
    for record in detections:
        record.pop("bbox", None)
    with pytest.raises(InputError, match=r'shapes without boxes.*iou_type="segm"'):
        evaluate(*write_scene(tmp_path, truth, detections), scheduler=client)


def test_partitions_are_sized_by_bytes(client, tmp_path, monkeypatch):
    scene = scene_with_shapes("keypoints")
    paths = write_shapes(tmp_path, scene, "keypoints")
    monkeypatch.setattr(deteval.distributed, "BYTES_PER_PART", 200 * len(scene[1]))
    notes = [
        evaluate(*paths, iou_type=kind, scheduler=client, accept=BY_CHANCE).notes[-1]
        for kind in ("bbox", "keypoints")
    ]
    assert ["in 1 partition." in note for note in notes] == [True, False]


@pytest.mark.parametrize("merges", [False, True])
def test_chosen_and_merged_classes(client, tmp_path, merges):
    truth, detections = random_scene(4, images=30)
    first, second, third = sorted({each["category_id"] for each in truth["annotations"]})[:3]
    options = {"classes": [first, third], "class_map": {second: first} if merges else None}
    result, _ = assert_same(client, *write_both(tmp_path, truth, detections), **options)
    merged = {first, second} if merges else {first}
    assert result.classes.ids == (first, third)
    assert result.n_detections[0] == sum(each["category_id"] in merged for each in detections)


def test_a_benchmark_with_its_own_scorer(client, tmp_path):
    truth, detections = random_scene(5, classes=1)
    tables = [table_of(records).to_pandas() for records in (truth["annotations"], detections)]
    options = {"protocol": "crowdhuman", "accept": BY_CHANCE}
    result = evaluate(*(frames.from_pandas(one, 2) for one in tables), scheduler=client, **options)
    assert result.headline == deteval.evaluate(*tables, **options).headline
    assert "This process scored" in result.notes[-1]


def test_the_rules_that_the_ground_truth_states(client, tmp_path):
    truth, detections = random_scene(2, images=30)
    objects = [each | {"ignore": int(at % 9 == 8)} for at, each in enumerate(truth["annotations"])]
    paths = write_both(tmp_path, {"annotations": objects}, detections)
    result, expected = assert_same(client, *paths)
    assert result.protocol.ignore_flagged
    assert {note for note in expected.notes if "marked ignore" in note} <= set(result.notes)


def test_text_ids_that_look_like_numbers_in_some_parts(client, tmp_path):
    truth, detections = random_scene(2)
    last = max(each["image_id"] for each in truth["annotations"])
    for records in (truth["annotations"], detections):
        records.sort(key=lambda each: each["image_id"])
        for each in records:
            each["category_id"] = f"kind {each['category_id']}"
    paths = write_both(tmp_path, truth, detections, lambda n: "z" if n == last else f"{n}.0")
    assert_same(client, *paths)


def test_reading_options(client, tmp_path):
    truth, detections = random_scene(3, images=30)
    for each in detections:
        each |= {"category_id": each["category_id"] + 7, "bbox": np.divide(each["bbox"], 256)}
    ids = [each["id"] for each in truth["images"]]
    listed = [each for each in ids if each not in {row["image_id"] for row in detections[:12]}]
    options = {"image_list": listed, "image_sizes": dict.fromkeys(ids, (256, 256))}
    assert_same(client, *write_both(tmp_path, truth, detections), dt_class_offset=7, **options)


def test_normalised_detections_on_images_of_unknown_size(client, tmp_path):
    truth, detections = random_scene(3)
    for each in detections:
        each["bbox"] = np.divide(each["bbox"], 256)
    detections[0]["image_id"] = 5000  # a background image, which has no size
    objects = [each | {"image_width": 256, "image_height": 256} for each in truth["annotations"]]
    result, _ = assert_same(client, *write_both(tmp_path, {"annotations": objects}, detections))
    assert result.undefined["APs"] == "image sizes are unknown"


def test_a_part_of_tiny_boxes_is_not_taken_for_normalised(client, tmp_path):
    truth, detections = random_scene(4)
    for each in (truth["annotations"][0], *detections[: len(detections) // 3]):
        each["bbox"] = [0, 0, 1, 1]
    assert_same(client, *write_both(tmp_path, truth, detections))


def test_dask_frames(client):
    truth, detections = random_scene(5)
    gt = frames.from_pandas(table_of(truth["annotations"]).to_pandas(), 2)
    dt = frames.from_pandas(table_of(detections).to_pandas().set_index("image_id"), 4, sort=False)
    result = evaluate(gt, dt, scheduler=client, partitions=2)
    assert repr(result.metrics) == repr(deteval.evaluate(truth, detections).metrics)


def test_no_detections(client, tmp_path):
    truth, detections = random_scene(5)
    gt, _ = write_scene(tmp_path, truth, [])
    dt = write_parts(tmp_path / "dt", table_of(detections)[:0], 1)
    assert evaluate(gt, dt, scheduler=client, partitions=2).mmap == 0


def spoil(truth, detections):
    """Each step adds a fault that is reported before those so far."""
    detections[-1]["image_id"] = detections[3]["image_id"] = 5000
    yield "unknown-image"
    truth["annotations"][4]["bbox"][2] = -1
    yield "negative-size"
    detections[-1]["score"] = detections[-2]["score"] = detections[60]["score"] = np.nan
    yield "non-finite"
    detections[-5]["score"] = None
    yield "missing-score"


def test_invalid_rows_are_refused_or_dropped_in_the_same_words(client, tmp_path):
    truth, detections = random_scene(6)
    for code in spoil(truth, detections):
        gt, _ = write_scene(tmp_path, truth, [])
        dt = write_parts(tmp_path / code, table_of(detections))
        with pytest.raises(InputError) as local:
            deteval.evaluate(gt, dt)
        with pytest.raises(InputError) as spread:
            evaluate(gt, dt, scheduler=client, partitions=3)
        assert (spread.value.code, str(spread.value)) == (code, str(local.value))
    result, expected = assert_same(client, gt, dt, partitions=None, drop_invalid=True)
    assert result.warnings[:4] == expected.warnings[:4]
    assert [each.count for each in result.warnings[:4]] == [1, 3, 1, 1]
    result, _ = assert_same(client, gt, dt, drop_invalid=True)
    # A partition quotes its own images as examples of the known ones.
    assert {(w.code, w.count, w.message.partition(", [")[0]) for w in result.warnings[:4]} == {
        (w.code, w.count, w.message.partition(", [")[0]) for w in expected.warnings[:4]
    }


def test_an_error_counts_the_invalid_rows_of_all_partitions(client, tmp_path, monkeypatch):
    truth, detections = random_scene(6)
    for record in detections[7:40:3]:
        record["score"] = np.nan
    monkeypatch.setattr(deteval.distributed, "BYTES_PER_PART", 4000)
    with pytest.raises(InputError, match=r"part\.1\.parquet, row 8 .*NaN \(11 detections in all"):
        evaluate(*write_both(tmp_path, truth, detections), scheduler=client)


def test_a_corrupt_mask_is_refused_or_dropped(client, tmp_path):
    truth, detections = scene_with_shapes("segm")
    for record in detections[3:5]:
        record["segmentation"] = record["segmentation"] | {"counts": "0"}
    paths = write_scene(tmp_path, truth, detections)
    with pytest.raises(InputError, match=r"RLE is corrupt.*2 detections in all"):
        evaluate(*paths, iou_type="segm", scheduler=client)
    result, expected = assert_same(client, *paths, iou_type="segm", drop_invalid=True)
    assert result.warnings[0] in expected.warnings


def test_warnings_count_all_partitions_and_name_a_misreading(client, tmp_path):
    truth, detections = random_scene(7, images=150, classes=12)
    known = {each["id"] for each in truth["categories"]}
    for each in detections:
        each["category_id"] += 1
    gt, _ = write_scene(tmp_path, truth, [])
    dt = write_parts(tmp_path / "dt", table_of(detections))
    with pytest.raises(InputError, match="dt_class_offset=1"):
        evaluate(gt, dt, scheduler=client, partitions=2, accept=BY_CHANCE)
    accepting = {"scheduler": client, "accept": ["class-offset", *BY_CHANCE]}
    found = {w.code: w for w in evaluate(gt, dt, partitions=2, **accepting).warnings}
    assert found["unknown-class"].count == sum(d["category_id"] not in known for d in detections)
    assert "dt_class_offset=1" in found["class-offset"].message
    with pytest.raises(InputError, match="strict"):
        evaluate(gt, dt, strict=True, **accepting)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iou_type": "segm"}, "has no outlines"),
        ({"split": "val"}, "image_list"),
        ({"partitions": 0}, "at least 1"),
        ({"protocol": "openimages", "rules": {"group_weight": 0.3}}, "1/1024"),
        ({"class_hierarchy": {"a": ["b"]}}, "class_hierarchy"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(client, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*write_both(tmp_path, *random_scene(1)), scheduler=client, **options)


@pytest.fixture
def configured_keys(client):
    """The cluster's keys in Dask's configuration, where the users of a cluster keep them."""
    keys = client.security
    settings = {
        "ca-file": keys.tls_ca_file,
        "client.cert": keys.tls_client_cert,
        "client.key": keys.tls_client_key,
    }
    with dask.config.set({f"distributed.comm.tls.{name}": key for name, key in settings.items()}):
        yield


@pytest.mark.usefixtures("configured_keys")
def test_the_command_joins_a_scheduler(client, cli, demo, tmp_path):
    paths = tmp_path / "gt.parquet", tmp_path / "dt.parquet"
    for source, target in zip(demo, paths, strict=True):
        assert cli("convert", source, target, "--to", "parquet").status == 0
    address = client.scheduler.address
    expected = cli("eval", *paths, "--json", "-").json
    ours = cli("eval", *paths, "--scheduler", address, "--json", "-").json
    assert "Dask cluster" in ours["notes"][-1]
    assert ours | {"notes": []} == expected | {"notes": []}
    assert cli("eval", *demo, "--scheduler", address, "--json", "-").json["mmAP"] == ours["mmAP"]
    assert "--verify" in cli("eval", *paths, "--scheduler", address, "--verify").err
    paths[1].write_bytes(paths[1].read_bytes()[:100])
    run = cli("eval", *paths, "--scheduler", address)
    assert (run.status, "Cannot read" in run.err) == (2, True)


def test_the_command_starts_a_local_cluster(demo):
    command = ["-m", "deteval", "eval", *demo, "--scheduler", "local", "--threads", "1"]
    run = subprocess.run([sys.executable, *command, "--json", "-"], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout)["mmAP"] == deteval.evaluate(*demo).mmap


def test_a_local_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3
    assert all(ipaddress.ip_address(each).is_loopback for each in listening)


def test_a_local_cluster_admits_no_client_without_its_keys(client):
    address = client.scheduler.address
    assert address.startswith("tls://")
    stranger = distributed.Security.temporary()
    for other, security in ((address, stranger), (address.replace("tls:", "tcp:"), None)):
        with pytest.raises(OSError, match=r"[cC]onnect|TLS|closed"):
            distributed.Client(other, security=security, timeout=1, set_as_default=False)


def test_the_http_ports_of_a_local_cluster_serve_nothing(client):
    of_workers = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    for port in (client.cluster.scheduler.http_server.port, *of_workers):
        for path in ("/health", "/metrics", "/info/main/logs.html", "/json/identity.json"):
            with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
                connection.request("GET", path)
                assert connection.getresponse().status == 404


class Killer(distributed.SchedulerPlugin):
    """Kills the worker that has just finished the first task of a stage."""

    def __init__(self, stage, pids):
        self.stage, self.pids, self.name = stage, pids, "killer"

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if self.pids and finish == "memory" and self.stage in str(key) and worker in self.pids:
            os.kill(self.pids[worker], signal.SIGKILL)
            self.pids = None


@pytest.mark.parametrize("stage", ["split", "match"])
def test_a_worker_killed_midway_changes_nothing(client, tmp_path, stage):
    client.wait_for_workers(2)
    before = client.run(os.getpid)  # the workers of this module's own cluster
    scheduler, killer = client.cluster.scheduler, Killer(stage, before)
    scheduler.add_plugin(killer)
    try:
        assert_same(client, *write_both(tmp_path, *random_scene(8, images=40)), partitions=6)
    finally:
        scheduler.remove_plugin(killer.name)
    client.wait_for_workers(2)
    assert len(set(before.values()) - set(client.run(os.getpid).values())) == 1
