"""Image ids, ranks and stored states, for both evaluators of label maps."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from deteval import InputError, InputWarning, panoptic, semantic
from deteval._utils import ranks

LEFT, RIGHT = np.array([[0, 0, 1, 1]]), np.array([[1, 1, 0, 0]])
# One image is right and the other wrong. Each class has an IoU of 2 / 6, and a PQ of 1 / 2.
TASKS = {
    "semantic": (semantic.Evaluator, np.asarray, "mIoU", 1 / 3),
    "panoptic": (
        lambda **options: panoptic.Evaluator({0: True, 1: False}, **options),
        lambda labels: np.dstack([labels, 0 * labels]),
        "PQ",
        1 / 2,
    ),
}


@pytest.fixture(params=TASKS)
def task(request):
    build, image, metric, expected = TASKS[request.param]
    return SimpleNamespace(
        name=request.param,
        build=build,
        image=image,
        left=image(LEFT),
        right=image(RIGHT),
        score=lambda evaluator, **options: evaluator.compute(**options).metrics[metric],
        expected=pytest.approx(expected),
    )


def join_ranks(monkeypatch, other):
    """Make this process rank 0 of two, beside a rank that has the evaluator `other`."""

    def all_gather_object(items, item, group):
        items[:] = pickle.loads(pickle.dumps([item, other._arrivals]))

    job = SimpleNamespace(
        get_world_size=lambda group=None: 2, get_rank=lambda: 0, all_gather_object=all_gather_object
    )
    monkeypatch.setattr(ranks, "distributed_ranks", lambda: job)


def test_a_named_image_counts_once(task):
    evaluator = task.build()
    evaluator.update({"a": task.left, "b": task.right}, {"b": task.left, "a": task.left})
    evaluator.update({"a": task.left}, {"a": task.left.astype(np.uint8)})
    evaluator.update([task.left] * 2, [task.left] * 2, image_ids=["a", "a"])
    assert (task.score(evaluator), evaluator.compute().n_images) == (task.expected, 2)


def test_ranks_and_merges_count_a_padded_image_once(task, monkeypatch):
    first, second = task.build(), task.build()
    first.update(task.left, task.left, image_ids=7)
    second.update([task.right, task.left], [task.left] * 2, image_ids=np.array([8, 7]))
    join_ranks(monkeypatch, second)
    assert task.score(first, gather=True) == task.expected
    assert task.score(first, gather=False) == 1
    first.merge(pickle.loads(pickle.dumps(second)))
    assert task.score(first, gather=False) == task.expected


def test_one_rank_alone_is_refused(task, monkeypatch):
    join_ranks(monkeypatch, task.build())
    with pytest.raises(InputError, match="gather=True") as refusal:
        task.build().compute()
    assert refusal.value.code == "one-rank"
    with pytest.warns(InputWarning, match="one-rank"):
        task.build(accept="one-rank").compute()


def test_an_id_with_another_target_is_refused_and_adds_nothing(task, monkeypatch):
    first, second = task.build(), task.build()
    first.update([task.left], [task.left], image_ids=[0])
    second.update([task.left], [task.right], image_ids=[0])
    join_ranks(monkeypatch, second)
    for mistake in (
        lambda: first.update([task.left] * 2, [task.right] * 2, image_ids=[1, 0]),
        lambda: first.update([task.left] * 2, [task.left, task.right], image_ids=[1, 1]),
        lambda: first.merge(second),
        lambda: first.compute(gather=True),
    ):
        with pytest.raises(InputError, match="came again with other targets"):
            mistake()
    assert first.compute(gather=False).n_images == 1


def test_a_second_epoch_without_a_reset_is_refused(task):
    evaluator = task.build()
    for prediction in (task.right, task.left):
        evaluator.update([prediction], [task.left], image_ids=[0])
    with pytest.raises(InputError, match=r"reset\(\)"):
        pickle.loads(pickle.dumps(evaluator)).compute()
    evaluator.reset()
    evaluator.update([task.left], [task.left], image_ids=[0])
    assert task.score(evaluator) == 1


@pytest.mark.parametrize("image_ids", [[0], [0, 1, 2]])
def test_each_image_needs_one_id(task, image_ids):
    with pytest.raises(InputError, match="one id for each image"):
        task.build().update([task.left] * 2, [task.left] * 2, image_ids=image_ids)


@pytest.mark.parametrize(("version", "n_images"), [(1, 2), (2, 1)])
def test_a_stored_state_opens_and_goes_on(task, fixtures, version, n_images):
    """Each has seen a strip whose IoUs are 4 / 5 and 3 / 4. Version 2 knows its id."""
    path = fixtures / "stored" / f"{task.name}-evaluator-{version}.pickle"
    stored, fresh = pickle.loads(path.read_bytes()), task.build()
    assert task.score(stored) == pytest.approx((4 / 5 + 3 / 4) / 2)
    strips = [task.image(np.array([[0] * car + [1] * (8 - car)])) for car in (5, 4)]
    fresh.update(*strips, image_ids=["strip"])
    assert stored.merge(fresh).compute().n_images == n_images
    assert task.score(stored) == pytest.approx((4 / 5 + 3 / 4) / 2)


def test_version_1_keeps_its_ignored_pixels_and_lowered_labels():
    evaluator = semantic.Evaluator()
    evaluator.__setstate__(
        {
            "schema": 1,
            "settings": {"names": None, "ignore": 255, "reduce_zero_label": True, "strict": False},
            "counts": [((None, None), 9), ((0, 0), 3), ((0, None), 1), ((1, 1), 2)],
            "images": 1,
            "warnings": [],
        }
    )
    result = evaluator.compute()
    assert (result.metrics["mIoU"], "9 pixels" in result.notes[0]) == ((3 / 4 + 1) / 2, True)
