"""Large and broken situations. What must not blow up runs in a process with capped resources."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.capped import ONLY_ON_LINUX, capped, resource
from support.reference import run_pycocotools
from support.scenes import random_scene, write_scene

import deteval
import deteval._utils.parallel

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::deteval.InputWarning"),
    ONLY_ON_LINUX,
]
PROGRAM = [sys.executable, "-m", "deteval"]


def test_one_image_with_20000_objects_and_as_many_detections():
    # A dense table of their overlaps alone would take 3.2 GB. Each overlap is 0.72.
    printed = capped("""
        n = 20_000
        corner = np.c_[np.arange(n) % 200, np.arange(n) // 200] * 30.0
        ones = np.ones(n, int)
        truth = GroundTruth.from_arrays(ones, ones, np.c_[corner, corner + 25])
        boxes = np.c_[corner, corner + [25, 18]]
        found = Detections.from_arrays(ones, ones, boxes, np.linspace(0, 1, n))
        result = deteval.evaluate(truth, found, max_dets=n)
        print(result.mmap, deteval.evaluate(truth, found, "voc12").mmap)
        print(deteval.evaluate(truth, found, "dota", iou=0.7).mmap)
        deteval.diagnose(result), deteval.thresholds(result)
    """)
    assert list(map(float, printed)) == pytest.approx([0.5, 1, 1])


def test_100000_classes():
    printed = capped("""
        n = 100_000
        label, boxes = np.arange(n), np.tile([0.0, 0, 10, 10], (n, 1))
        truth = GroundTruth.from_arrays(label // 5, label, boxes)
        astray = 50 * (label % 4 == 0)[:, None]
        found = Detections.from_arrays(label // 5, label, boxes + astray, label / n)
        result = deteval.evaluate(truth, found)
        print(result.mmap, len(result.to_dict()["classes"]))
        print(deteval.evaluate(truth, found, "ultralytics", rules={"summary": "map"}).mmap / 0.995)
    """)
    assert list(map(float, printed)) == pytest.approx([0.75, 100_000, 0.75])


def test_past_the_limit_on_pairs_it_refuses():
    printed = capped("""
        ones, boxes = np.ones(20_000, int), np.tile([0.0, 0, 10, 10], (20_000, 1))
        truth = GroundTruth.from_arrays(ones, ones, boxes)
        found = Detections.from_arrays(ones, ones, boxes, ones)
        print(deteval.evaluate(truth, found).matches.at(0.5).true_positive.sum())
        try:
            deteval.evaluate(truth, found, "voc12")
        except InputError as error:
            print(error.code)
    """)
    assert printed == ["100", "too-many-pairs"]


def test_the_largest_masks_need_no_bitmap():
    printed = capped("""
        side = 65_535
        def square(size): return {"image_id": 1, "category_id": 1, "score": 1,
                                  "segmentation": [[0, 0, side, 0, side, size, 0, size]]}
        def scene(height): return {"images": [{"id": 1, "width": side, "height": height}],
                                   "annotations": [square(side)]}
        result = deteval.evaluate(scene(side), [square(side * 0.6)], iou_type="segm")
        print(result.matches.at(0.5).overlap[0])
        try:
            deteval.evaluate(scene(70_000), [], iou_type="segm")
        except InputError as error:
            print(error.code)
    """)
    assert printed == ["0.6", "mask-size"]


def test_ctrl_c_stops_work_that_would_never_end(demo, tmp_path):
    os.mkfifo(pipe := tmp_path / "dt.json")
    output = tmp_path / "result.json"
    output.write_text("earlier")
    command = [*PROGRAM, "eval", demo[0], pipe, "--json", output, "--overwrite"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(pipe, "w"):  # opens once the program is reading
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
    assert output.read_text() == "earlier"


def test_an_interrupt_abandons_the_tasks_that_wait():
    started, release = [], threading.Event()

    def task(item):
        started.append(item)
        if item:
            release.wait()

    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with deteval._utils.parallel.using(2, interrupt), pytest.raises(KeyboardInterrupt):
        deteval._utils.parallel.map_all(task, range(1000), "stage")
    release.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(started) <= 3


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_a_full_disk_leaves_the_earlier_output_whole(demo, tmp_path, flag):
    output = tmp_path / "result"
    output.write_text("earlier")
    run = subprocess.run(
        [*PROGRAM, "eval", *demo, flag, output, "--overwrite"], capture_output=True, text=True,
        check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )  # fmt: skip
    assert (run.returncode, run.stderr) == (2, f"error: Cannot write {output}: File too large.\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_or_a_full_standard_output_prints_no_traceback(demo, unbuffered):
    def run(stdout):
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(
            [*PROGRAM, "eval", *demo],
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=environment,
            check=False,
        )
        return done.returncode, done.stderr.decode()

    reader, writer = os.pipe()
    os.close(reader)
    assert run(writer) == (141, "")
    os.close(writer)
    with open("/dev/full", "w") as full:
        message = "error: Cannot write to standard output: No space left on device.\n"
        assert run(full) == (2, message)


def test_input_may_come_through_a_pipe(demo):
    run = subprocess.run(
        [*PROGRAM, "eval", demo[0], "/dev/stdin", "--json", "-"],
        input=demo[1].read_bytes(), capture_output=True, check=True,
    )  # fmt: skip
    expected = run_pycocotools(*(json.loads(path.read_text()) for path in demo)).stats[0]
    assert json.loads(run.stdout)["mmAP"] == expected


def score(paths):
    return deteval.evaluate(*paths, threads=3).mmap


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_get_their_own_results(tmp_path):
    scenes = [random_scene(seed) for seed in range(4)]
    expected = [run_pycocotools(*scene).stats[0] for scene in scenes]
    paths = []
    for number, scene in enumerate(scenes):
        (tmp_path / str(number)).mkdir()
        paths.append(write_scene(tmp_path / str(number), *scene))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(score, paths * 8)) == expected * 8

    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(list(map(score, paths))))
    child.start()
    assert results.get(timeout=60) == expected
    child.join()


def test_a_pyarrow_that_does_not_load_gets_one_line(fixtures):
    program = "import sys; sys.modules['pyarrow'] = None; from deteval.cli import run; run()"
    paths = (fixtures / "stored" / f"{side}-1.parquet" for side in ("gt", "dt"))
    run = subprocess.run(
        [sys.executable, "-c", program, "eval", *paths], capture_output=True, text=True, check=False
    )
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "Parquet needs pyarrow" in run.stderr


def test_deep_labelme_json_names_the_limit(cli, tmp_path):
    (tmp_path / "a.json").write_text('{"shapes": ' + "[" * 1_000_000)
    run = cli("convert", tmp_path / "a.json", tmp_path / "a.csv", "--to", "csv")
    assert (run.status, "more than 200 levels" in run.err) == (2, True)
