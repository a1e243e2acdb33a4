import io
import pickle

import pytest

from deteval import Evaluator, InputError, InputWarning


@pytest.fixture(params=[1, 2])
def stored(fixtures, request):
    """Written by make_evaluators.py, beside it."""
    return pickle.loads((fixtures / "stored" / f"evaluators-{request.param}.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore:.area-from-box")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_each_version_opens(stored, iou_type):
    evaluator = Evaluator(iou_type=iou_type, sigmas=[0.1, 0.1]).merge(stored[iou_type])
    # Precision 1/2 up to recall 1/2, which 51 of the 101 recalls reach.
    assert evaluator.compute().to_flat_dict()["AP/cat"] == pytest.approx(25.5 / 101)
    with pytest.warns(InputWarning, match=r"never arrived: \[9\]"):
        stored[iou_type].compute()


def test_the_state_names_no_inner_class(stored):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(stored))).load()
    assert named == {"deteval.evaluator.Evaluator"}


def test_a_later_version_is_refused():
    evaluator = Evaluator()
    with pytest.raises(InputError, match=r"version 3.*Upgrade"):
        evaluator.__setstate__(evaluator.__getstate__() | {"schema": 3})
