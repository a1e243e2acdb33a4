import subprocess
import sys

import pycocotools.coco
import pycocotools.cocoeval
import pytest

import deteval
from deteval import compat
from deteval.compat import _reference as reference

OURS = compat.COCO, compat.COCOeval
THEIRS = reference.COCO, reference.COCOeval


def in_force():
    return pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval


def test_it_is_explicit_idempotent_and_reversible():
    assert in_force() == THEIRS
    try:
        compat.install()
        compat.install()
        assert in_force() == OURS
    finally:
        compat.uninstall()
    assert in_force() == THEIRS
    compat.uninstall()
    assert in_force() == THEIRS


def test_a_block_restores_what_it_found():
    def fail_inside():
        with compat.install():
            with compat.install():
                assert in_force() == OURS
            assert in_force() == OURS
            raise KeyError

    with pytest.raises(KeyError):
        fail_inside()
    assert in_force() == THEIRS


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "import pycocotools.cocoeval"])
def test_in_a_new_process(before, demo):
    program = f"""{before}
import deteval
deteval.compat.install()
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from deteval.compat import _reference as reference
print(*(each.__module__ for each in (COCO, COCOeval, reference.COCO, reference.COCOeval)))

import logging, sys
logging.basicConfig()
logging.getLogger("deteval.compat").setLevel(logging.INFO)
truth = COCO(sys.argv[1])
run = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
run.evaluate()
run.accumulate()
"""
    run = subprocess.run(
        [sys.executable, "-c", program, *demo], capture_output=True, text=True, check=True
    )
    homes = "deteval.compat.coco deteval.compat.cocoeval pycocotools.coco pycocotools.cocoeval"
    assert run.stdout.splitlines()[0] == homes
    assert run.stderr == ""  # a fallback would be logged here


@pytest.mark.parametrize("data_set", [compat.COCO, reference.COCO])
@pytest.mark.parametrize("evaluator", [compat.COCOeval, reference.COCOeval])
def test_classes_of_both_kinds_work_together(data_set, evaluator, both, demo, scored):
    def script(api):
        if api is not compat:
            truth = api.COCO(demo[0])
            return scored(api.COCOeval(truth, truth.loadRes(str(demo[1])), "bbox"))
        with compat.install():
            truth = data_set(demo[0])
            results = compat.COCO.loadRes(truth, str(demo[1]))
            return scored(evaluator(truth, results, "bbox"))

    both(script)


def test_import_after_another_evaluator_took_the_name_of_pycocotools(demo):
    program = f"""
import sys, types
stand_in = types.ModuleType("other")
names = ["pycocotools", *("pycocotools." + name for name in ("coco", "cocoeval", "mask"))]
sys.modules.update(dict.fromkeys(names, stand_in))
from deteval import compat
assert sys.modules["pycocotools"] is stand_in
with compat.install():
    from pycocotools.cocoeval import COCOeval
assert COCOeval is compat.COCOeval and sys.modules["pycocotools"] is stand_in
truth = compat.COCO({str(demo[0])!r})
run = COCOeval(truth, truth.loadRes({str(demo[1])!r}), "bbox")
run.evaluate(); run.accumulate(); run.summarize()
print(run.stats[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert float(printed.split()[-1]) == deteval.evaluate(*demo).mmap
