from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from deteval.cost import tradeoff
from deteval.plots._tradeoff import plot_tradeoff


@pytest.mark.parametrize(
    ("cost", "x"), [("flops", [28.4, 86, 8.6]), ("latency", [12.8, 31.5, 6.1])]
)
def test_bubbles_have_areas_in_proportion_to_parameters(fixtures, cost, x):
    bubbles = plot_tradeoff(tradeoff(fixtures / "cost" / "models.csv", cost=cost)).collections[0]
    np.testing.assert_allclose(bubbles.get_offsets(), np.c_[x, [0.448, 0.431, 0.372]])
    areas = bubbles.get_sizes()
    np.testing.assert_allclose(areas / areas[1], np.array([11.1, 41.3, 3.2]) / 41.3)


@pytest.mark.slow
def test_long_crowded_labels_stay_apart_and_inside(tmp_path):
    random = np.random.default_rng(0)
    points = [(random.uniform(0.42, 0.44), random.uniform(80, 110)) for _ in range(14)]
    points += [(random.uniform(0.2, 0.55), 10 ** random.uniform(0, 3)) for _ in range(11)]
    rows = [
        f"{'faster_rcnn_r50_fpn_' * (n % 3)}{n}{'_mstrain' * 3 * (n % 3)},{score},{cost},{cost}"
        for n, (score, cost) in enumerate(points)
    ]
    (tmp_path / "many.csv").write_text("\n".join(["model,AP,GFLOPs,params (M)", *rows]))
    ax = plot_tradeoff(tradeoff(tmp_path / "many.csv"))
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len({text.get_text() for text in ax.texts}) == 25
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_one_model_with_an_odd_name_and_no_parameters(cli, tmp_path):
    (tmp_path / "one.csv").write_text("model,AP,latency\n$\\frac{$,0.4,3\n")
    run = cli("tradeoff", tmp_path / "one.csv", "-o", tmp_path / "chart.png")
    assert (run.status, run.err) == (0, "")
    with Image.open(tmp_path / "chart.png") as chart:
        assert chart.format == "PNG"
