import pytest
from support.benchmark_scenes import WRITERS

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture
def paths(tmp_path):
    WRITERS["widerface"](tmp_path, images=9, events=3)
    return tmp_path / "ground_truth", tmp_path / "pred"


def test_one_file_stands_for_its_folder_and_lines_may_be_in_any_order(paths):
    before = deteval.evaluate(*paths, "widerface").metrics
    for path in paths[1].glob("*/*.txt"):
        name, count, *rows = path.read_text().splitlines()
        lines = [f"{path.parent.name}/{name}.jpg", count, "", *reversed(rows)]
        path.write_text("\r\n".join(lines).replace(".", ",").replace(",jpg", ".jpg"))
    after = deteval.evaluate(paths[0] / "wider_hard_val.mat", paths[1], "widerface")
    assert after.metrics == pytest.approx(before)


def test_a_count_that_is_wrong_and_a_file_that_is_absent(paths):
    first, second, *_ = sorted(paths[1].glob("*/*.txt"))
    first.write_text("\n".join(first.read_text().splitlines()[:-3]))
    second.unlink()
    with pytest.raises(deteval.InputError, match="missing-results"):
        deteval.evaluate(*paths, "widerface")
    result = deteval.evaluate(*paths, "widerface", accept="missing-results")
    codes = {finding.code for finding in result.warnings}
    assert codes >= {"wrong-count", "missing-results"}


def test_bad_files_are_named(paths):
    result = next(paths[1].glob("*/*.txt"))
    result.write_text(result.read_text() + "1 2 3\n")
    with pytest.raises(deteval.InputError, match="expected x y w h score"):
        deteval.read(paths[1], scored=True)
    (paths[0] / "wider_hard_val.mat").write_bytes(b"MATLAB 5.0" + bytes(range(256)))
    with pytest.raises(deteval.InputError, match=r"wider_hard_val\.mat is not one of WIDER"):
        deteval.read(paths[0])
    (paths[0] / "wider_hard_val.mat").unlink()
    with pytest.raises(deteval.InputError, match=r"lacks wider_hard_val\.mat"):
        deteval.read(paths[0])


def test_its_labels_as_text_are_boxes_without_subsets(files):
    labels = (
        "0--A/a.jpg\n2\n1 2 30 40 2 0 0 0 1 0\n5 5 -1 9 0 0 0 1 0 0\n0--A/b.jpg\n0\n" + "0 " * 10
    )
    files({"gt.txt": labels, "pred/a.txt": "a\n1\n1 2 30 40 0.9\n", "pred/b.txt": "b\n0\n"})
    truth = deteval.read("gt.txt")
    assert (truth.images.ids, truth.attributes["blur"].tolist()) == (("a", "b"), [2, 0])
    assert deteval.evaluate("gt.txt", "pred", "voc12").mmap == 0.5
    with pytest.raises(deteval.InputError, match="hold the subsets"):
        deteval.evaluate("gt.txt", "pred", "widerface")
