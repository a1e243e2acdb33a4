import io
import pickle

import pytest

from deteval import Evaluator, InputError


@pytest.fixture(params=[1, 2, 3])
def stored(fixtures, request):
    """Written by make_evaluators.py, beside it."""
    return pickle.loads((fixtures / "stored" / f"evaluators-{request.param}.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore:.area-from-box")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_each_version_opens(stored, iou_type):
    evaluator = Evaluator(iou_type=iou_type, sigmas=[0.1, 0.1]).merge(stored[iou_type])
    # Precision 1/2 up to recall 1/2, which 51 of the 101 recalls reach.
    assert evaluator.compute().to_flat_dict()["AP/cat"] == pytest.approx(25.5 / 101)
    with pytest.raises(InputError, match=r"never arrived: \[9\]"):
        stored[iou_type].compute()
    assert stored[iou_type].compute(partial=True).mmap == pytest.approx(25.5 / 101)


def test_the_state_names_no_inner_class(stored):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(stored))).load()
    assert named == {"deteval.evaluator.Evaluator"}


def test_version_3_keeps_what_was_accepted(fixtures):
    evaluator = pickle.loads((fixtures / "stored" / "evaluators-3.pickle").read_bytes())[
        "accepting"
    ]
    with pytest.warns(UserWarning, match="missing-images"):
        result = evaluator.compute()
    assert result.mmap == pytest.approx(1)
    assert any("padding: 1 row" in note for note in result.notes)


def test_a_later_version_is_refused():
    evaluator = Evaluator()
    with pytest.raises(InputError, match=r"version 4.*Upgrade"):
        evaluator.__setstate__(evaluator.__getstate__() | {"schema": 4})
