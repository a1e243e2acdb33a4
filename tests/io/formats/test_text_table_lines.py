"""The lines of a text file that holds a whole set, in their usual orders and separators."""

import pytest

import deteval

ROWS = [
    ("a.jpg", (10, 20, 50, 60), 0),
    ("a.jpg", (100, 30, 190, 80), 1),
    ("b.jpg", (5, 9, 70, 90), 0),
]


@pytest.mark.parametrize(
    ("truth", "detection"),
    [
        ("{image} {joined} {name}", "{image} {joined} {name} {score}"),
        ("{image} {name} {joined}", "{image} {name} {score} {joined}"),
        ("{image}\t{joined}\t{name}", "{image}\t{joined}\t{score}\t{name}"),
        ("{image};{name};{joined}", "{image};{name};{joined};{score}"),
        ("{image} {joined} {number}", "{image} {joined} {number} {score}"),
        ("{image} {joined},{number}", "{image} {joined},{number},{score}"),
        ("{image} {joined},{name}", "{image} {joined},{score},{name}"),
        ("{image},{joined},{name}", "{image},{joined},{name},{score}"),
        ("{image} {spaced} {name}", "{image} {score} {spaced} {name}"),
        ("{image},{joined},{name}", "{image},{score},{joined},{name}"),
    ],
)
def test_layouts_of_a_line(tmp_path, truth, detection):
    for file, layout in (("gt.txt", truth), ("dt.txt", detection)):
        lines = []
        for at, (image, box, number) in enumerate(ROWS):
            cells = list(map(str, box))
            boxes = {"joined": ",".join(cells), "spaced": " ".join(cells)}
            fields = {"number": number, "name": ["cat", "dog"][number], "score": 0.9 - at / 8}
            lines.append(layout.format(image=image, **boxes, **fields))
        (tmp_path / file).write_text("\n".join(lines))
    result = deteval.evaluate(
        tmp_path / "gt.txt", tmp_path / "dt.txt", gt_box_format="xyxy", dt_box_format="xyxy"
    )
    assert result.mmap == 1


def test_several_detections_on_a_line(tmp_path):
    (tmp_path / "gt.txt").write_text("a.jpg 10,20,50,60,0 100,30,190,80,1\nb.jpg 5,9,70,90,0")
    (tmp_path / "dt.txt").write_text("a.jpg 10,20,50,60,0,0.9 100,30,190,80,1,0.8\nb.jpg")
    result = deteval.evaluate(
        tmp_path / "gt.txt", tmp_path / "dt.txt", gt_box_format="xyxy", dt_box_format="xyxy"
    )
    assert result.mmap == pytest.approx((51 / 101 + 1) / 2)
